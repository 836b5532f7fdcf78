from itertools import combinations, product

import cvxpy as cp
import numpy as np
import pytest
from scipy import stats

import leopt
from leopt import Chance, Scenarios


def covering(x, xi):
    return x @ [1, 2, 1.5], [], [[x >= xi]]


def blending(x, xi):
    return x @ [1, 2, 1.5], [], [[xi @ x >= 4, x[0] + x[2] >= xi[1]]]


def packing(x, xi):  # nothing but the chance constraint bounds x
    return -x @ [1, 2, 1.5], [], [[xi @ x <= 20]]


def portfolio(x, xi):
    return -xi @ x, [cp.sum(x) <= 4], [[(xi - 1.2) @ x >= -1]]


def shortfall(x, xi):  # nothing bounds short from above, and it costs nothing
    short = cp.Variable(3, nonneg=True)
    return x @ [1, 2, 1.5], [short >= xi - x], [[cp.sum(short) <= 0.5]]


def atoms(x, xi):
    return (
        cp.sum(x) + cp.abs(x[0] - xi[0]),
        [x <= 9],
        [[cp.abs(x[0] - xi[0]) <= 1.9, cp.sum(cp.pos(xi - x)) <= 1]],
    )


def serving(x, xi):
    y = cp.Variable(3, nonneg=True)
    return cp.sum(x) + xi[0] * y[0] + 0.3 * y[1], [y <= x], [[y[:2] >= xi[:2]], [y[2] + y[1] == xi[2] + 4]]


def mixed(x, xi):
    y = cp.Variable(nonneg=True)
    return cp.sum(x) + 2 * y, [y <= 1], [[x[0] + y >= xi[0]], [x[1:] >= xi[1:]], [xi @ x >= 9]]


def build(model, probability, unit=1.0, sign=1, integer=False, **options):
    x, xi = cp.Variable(3, nonneg=True, integer=integer, name="x"), cp.Parameter(3, name="xi")
    cost, hard, groups = model(x if integer else x / unit, xi * unit)
    objective = cp.Minimize(cost * unit) if sign == 1 else cp.Maximize(-cost * unit)
    chance = [Chance(group, probability, **options) for group in groups]
    return leopt.from_cvxpy(cp.Problem(objective, hard), x, xi, chance=chance)


def copies(model, values, integer=False):
    x = cp.Variable(3, nonneg=True, integer=integer)
    costs, hard, groups = zip(*(model(x, xi) for xi in values), strict=True)
    return cp.hstack(costs), [one for own in hard for one in own], groups


def brute_force(model, values, weights, probability, integer=False, tail=None):
    costs, hard, groups = copies(model, values, integer)
    level, every = cp.Variable(), range(len(values))
    objective = weights @ costs if tail is None else level + weights @ cp.pos(costs - level) / tail
    subsets = (set(own) for k in every for own in combinations(every, k))
    fitting = [own for own in subsets if weights[list(own)].sum() <= 1 - probability + 1e-12]
    largest, best = [own for own in fitting if not any(own < other for other in fitting)], np.inf
    for waived in product(largest, repeat=len(groups[0])):
        kept = [one for s in every for g, own in enumerate(waived) if s not in own for one in groups[s][g]]
        best = min(best, cp.Problem(cp.Minimize(objective), hard + kept).solve(cp.HIGHS))
    return best


MODELS = [covering, blending, packing, portfolio, shortfall, atoms, serving, mixed]


def case(model, seed):
    rng = np.random.default_rng(seed)
    count = {mixed: 3, serving: 4}.get(model, 6)
    weights = rng.dirichlet(np.full(count, 3)) if seed % 2 else np.full(count, 1 / count)
    return rng.uniform(0.2, 4, (count, 3)), weights, 2 / 3


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("seed", range(2))
def test_exact_solves_match_brute_force_in_any_units(model, seed):
    values, weights, probability = case(model, seed)
    best = brute_force(model, values, weights, probability)
    for unit, sign in ((1.0, 1), (1e5, -1), (1e-4, 1)):
        problem, table = build(model, probability, unit, sign), Scenarios(values / unit, weights)
        solution = leopt.solve(problem, table)
        assert solution.status == "optimal"
        assert (solution.objective, solution.bound) == pytest.approx([sign * unit * best] * 2, rel=1e-5)
        found = leopt.evaluate(problem, solution.decision, table)
        assert found.violations[0].rate <= 1 - probability + 1e-9
        assert not found.infeasible
        if model not in (serving, mixed):
            assert found.mean == pytest.approx(solution.objective, rel=1e-5)


@pytest.mark.parametrize("model", [covering, portfolio, serving])
def test_with_integers_and_risk(model):
    values, weights, probability = case(model, 3)
    problem, table = build(model, probability, integer=True), Scenarios(values, weights)
    best = brute_force(model, values, weights, probability, integer=True, tail=0.4)
    assert leopt.solve(problem, table, risk=leopt.CVaR(0.6)).objective == pytest.approx(best, 1e-5, 1e-7)
    robust = leopt.solve(problem, table, risk=leopt.ChiSquare(0.2))
    assert robust.status == "optimal"
    assert robust.objective >= leopt.solve(problem, table).objective - 1e-7


@pytest.mark.parametrize(
    ("model", "count"), [*((model, 20) for model in (blending, shortfall, mixed)), (packing, 1)]
)
def test_cvar_approximation_matches_its_definition(model, count):
    rng = np.random.default_rng(1)
    values, weights = rng.uniform(0.2, 4, (count, 3)), rng.dirichlet(np.ones(count))
    costs, hard, groups = copies(model, values)
    for group in zip(*groups, strict=True):
        worst = cp.hstack([cp.max(cp.hstack([cp.vec(one.expr, "C") for one in own])) for own in group])
        level = cp.Variable()
        hard.append(level + weights @ cp.pos(worst - level) / 0.25 <= 0)
    best = cp.Problem(cp.Minimize(weights @ costs), hard).solve(cp.HIGHS)
    problem, table = build(model, 0.75, 1e3, -1, approximation="cvar"), Scenarios(values / 1e3, weights)
    solution = leopt.solve(problem, table)
    assert solution.objective == pytest.approx(-1e3 * best, rel=1e-5)
    assert "CVaR approximation" in solution.notes[0]


@pytest.mark.parametrize("model", [covering, blending, packing, portfolio])
def test_clusters_of_scenarios_reach_the_whole_program(model, monkeypatch):
    table = Scenarios(np.random.default_rng(2).uniform(0.2, 4, (1200, 3)))
    problem = build(model, 0.9, approximation="cvar")
    clustered = leopt.solve(problem, table)
    monkeypatch.setattr("leopt.solvers.chance.method._FEW", 10_000)
    assert clustered.objective == pytest.approx(leopt.solve(problem, table).objective, rel=1e-5)
    assert leopt.evaluate(problem, clustered.decision, table).violations[0].rate <= 0.1


def test_big_m_leaves_room_for_a_cvar_margin():
    """The CVaR needs more of y than any one of its rows asks, so y is not capped at that."""
    x, y, xi = cp.Variable(name="x"), cp.Variable(nonneg=True, name="y"), cp.Parameter(2, name="xi")
    chance = [Chance(y >= xi[0], 0.25, approximation="cvar"), Chance(y <= x, 0.5)]
    model = cp.Problem(cp.Minimize(x + y), [y <= xi[1], x >= 0])
    table = Scenarios([[1, 0], [0, 9], [0, 0], [-9, 9]])
    assert leopt.solve(leopt.from_cvxpy(model, x, xi, chance=chance), table).objective == pytest.approx(0.25)


def stocking(probability=0.9, most=None, **options):
    x, demand = cp.Variable(nonneg=True, name="stock"), cp.Parameter(name="demand")
    cap = cp.Parameter(value=most or 1e6, name="cap")
    model = cp.Problem(cp.Minimize(x + 0.1 * cp.pos(demand - x)), [(x <= cap).set_label("shelf")])
    chance = [Chance((x >= demand).set_label("service"), probability, **options)]
    return leopt.from_cvxpy(model, x, demand, chance=chance)


@pytest.mark.parametrize("method", ["auto", "lshaped", "separable"])
def test_normal_quantile_and_tail_mean(method):
    table = Scenarios(stats.norm.ppf((np.arange(20_000) + 0.5) / 20_000, 100, 20))
    exact = leopt.solve(stocking(), table, method).decision["stock"]
    assert (
        exact == pytest.approx(table.values[17_999, 0]) == pytest.approx(stats.norm.ppf(0.9, 100, 20), 1e-4)
    )
    if method != "separable":
        safe = leopt.solve(stocking(approximation="cvar"), table, method).decision["stock"]
        assert safe == pytest.approx(100 + 20 * stats.norm.pdf(stats.norm.ppf(0.9)) / 0.1, 1e-4)


def test_violation_rates_and_intervals():
    values = np.random.default_rng(0).normal(100, 20, 400)
    found = leopt.evaluate(stocking(), {"stock": 110}, Scenarios(values), confidence=0.9)
    one, count = found.violations["service"], int((values > 110).sum())
    assert (one.count, one.rate, one.broken, found.infeasible) == (count, count / 400, True, 0)
    assert one.interval == pytest.approx(tuple(stats.binomtest(count, 400).proportion_ci(0.9)))
    assert found.mean == pytest.approx(110 + 0.1 * (values - 110).clip(0).mean())
    (never,) = leopt.evaluate(stocking(), {"stock": 999}, Scenarios(values)).violations
    assert never.interval == pytest.approx((0, 1 - 0.025 ** (1 / 400)))
    (exact,) = leopt.evaluate(stocking(), {"stock": 2}, Scenarios([1, 2, 3], [0.5, 0.4, 0.1])).violations
    assert (exact.rate, exact.interval, exact.broken) == (0.1, (0.1, 0.1), False)


def test_the_second_stage_meets_the_earlier_group_first():
    x, y, demand = cp.Variable(name="x"), cp.Variable(2, nonneg=True, name="y"), cp.Parameter(2, name="d")
    model = cp.Problem(cp.Minimize(x + cp.sum(y)), [cp.sum(y) <= x])
    chance = [Chance(y[i] >= demand[i], 0.5, name=name) for i, name in enumerate("ab")]
    problem = leopt.from_cvxpy(model, x, demand, chance=chance)
    table = Scenarios([[1, 2], [3, 4], [6, 4], [6, 7]])
    found = leopt.evaluate(problem, [5], table)
    assert found.violated.tolist() == [[False, False], [False, True], [True, False], [True, True]]
    assert found.values == pytest.approx([8, 8, 9, 5])
    after = leopt.second_stage(problem, [5], table, row=2)
    assert (after.violated, after.objective, list(after["y"])) == (("a",), 9, [0, 4])
    assert leopt.evaluate(problem, [-1], table).infeasible == 4


def test_a_solve_says_when_it_waives_what_could_be_met():
    x, y, price = cp.Variable(nonneg=True, name="x"), cp.Variable(nonneg=True), cp.Parameter(name="price")
    model = cp.Problem(cp.Minimize(x + price * y), [y <= x])
    solution = leopt.solve(leopt.from_cvxpy(model, x, price, chance=Chance(y >= 1, 0.5)), Scenarios([2, 4]))
    assert solution.objective == pytest.approx(2)
    assert "finds 4." in solution.notes[-1]


def test_known_data_and_infeasibility():
    problem, table = stocking(), Scenarios(np.arange(1.0, 11))
    assert leopt.solve(problem, table, known={"cap": 9}).decision["stock"] == pytest.approx(9)
    with pytest.raises(leopt.InfeasibleError, match=r"`service` with probability 0.9.*demand = ") as error:
        leopt.solve(problem, table, known={"cap": 8})
    assert set(error.value.constraints) == {"shelf", "service"}
    with pytest.raises(leopt.InfeasibleError, match="approximation is stricter"):
        leopt.solve(stocking(approximation="cvar"), table, known={"cap": 9})
    with pytest.raises(leopt.InfeasibleError, match="first-stage constraints admit no"):
        leopt.solve(problem, table, known={"cap": -1})


def test_no_big_m_is_guessed():
    x, xi = cp.Variable(2, name="x"), cp.Parameter(2, name="xi")
    model, table = (
        cp.Problem(cp.Maximize(cp.sum(x))),
        Scenarios(np.random.default_rng(0).normal(size=(30, 2))),
    )
    with pytest.raises(leopt.ModelError, match=r"bounds to x\[0\], x\[1\], or use .*cvar"):
        leopt.solve(leopt.from_cvxpy(model, x, xi, chance=Chance(xi @ x <= 1, 0.9)), table)
    with pytest.raises(leopt.UnboundedError, match=r"x\[.\] grows"):
        leopt.solve(leopt.from_cvxpy(model, x, xi, chance=Chance(x >= xi, 0.9)), table)
    with pytest.raises(leopt.ModelError, match=r"bounds to x\[0\], x\[1\], or use"):
        leopt.solve(leopt.from_cvxpy(model, x, xi, chance=Chance(cp.abs(x - xi) <= 3, 0.9)), table)
    near = cp.norm(x - xi) <= 3
    with pytest.raises(leopt.ModelError, match="no valid big-M"):
        leopt.solve(leopt.from_cvxpy(model, x, xi, chance=Chance(near, 0.9)), table)
    problem = leopt.from_cvxpy(model, x, xi, chance=Chance(near, 0.9, approximation="cvar"))
    decision = leopt.solve(problem, table).decision
    distances = np.linalg.norm(decision["x"] - table.values, axis=1)
    assert np.sort(distances)[-3:].mean() == pytest.approx(3, 1e-5)
    assert leopt.evaluate(problem, decision, table).violations[0].count == (distances > 3).sum()


def test_what_cannot_honour_them_refuses(tmp_path):
    problem, table, normal = stocking(), Scenarios(np.arange(1.0, 11)), stats.norm(100, 20)
    tied, small = build(serving, 0.7), Scenarios(np.ones((4, 3)))
    for call in (
        lambda: leopt.solve(problem, table, "sd"),
        lambda: leopt.solve(tied, small, "lshaped"),
        lambda: leopt.solve(build(serving, 0.7, approximation="cvar"), small),
        lambda: leopt.frontier(tied, small, leopt.CVaR(0.5)),
        lambda: leopt.gap_bound(problem, [130], normal),
        lambda: leopt.replicate(problem, normal),
        lambda: leopt.value_of_information(problem, table),
        lambda: leopt.shadow_prices(problem, [9], table),
        lambda: leopt.write_smps(problem, table, tmp_path / "a"),
        lambda: leopt.write_mps(problem, table, tmp_path / "a.mps"),
    ):
        with pytest.raises(leopt.ModelError, match="chance constraint"):
            call()


def test_a_whole_distribution_is_certified():
    table = Scenarios(np.arange(1.0, 11), np.ones(10))
    assert leopt.certify(stocking(), table).objective == pytest.approx(9.01)
    cheat = leopt.certify(stocking(), table, decision=[5])
    assert not cheat.certified
    assert "breaks `service`" in " ".join(cheat.notes)
    assert leopt.frontier(stocking(), table, leopt.CVaR(0.9)) is not None


def test_bad_input():
    x, xi = cp.Variable(name="x"), cp.Parameter(name="xi")
    for probability in (0, 95, float("nan"), "0.9"):
        with pytest.raises(leopt.InputError, match="probability"):
            Chance(x >= xi, probability)
    twice = [Chance(x >= xi, 0.9, name="a")] * 2
    for chance in ([x >= xi], [Chance([], 0.9)], [Chance(x - xi, 0.9)], [Chance(True, 0.9)], twice):
        with pytest.raises(leopt.InputError, match=r"[Cc]hance"):
            leopt.from_cvxpy(cp.Problem(cp.Minimize(x)), x, xi, chance=chance)


def test_a_constraint_that_the_model_lists_too_is_not_hard():
    x, xi = cp.Variable(name="x"), cp.Parameter(name="xi")
    enough = x >= xi
    for probability, expected in ((0.5, 2), (1, 4), (1e-9, 1)):
        problem = leopt.from_cvxpy(
            cp.Problem(cp.Minimize(x), [enough]), x, xi, chance=Chance(enough, probability)
        )
        assert leopt.solve(problem, Scenarios([1, 2, 3, 4])).objective == pytest.approx(expected)


def test_pyomo():
    pyo = pytest.importorskip("pyomo.environ")
    m = pyo.ConcreteModel()
    m.x, m.xi = pyo.Var(range(3), within=pyo.NonNegativeReals), pyo.Param(range(3), mutable=True)
    m.cost = pyo.Objective(expr=m.x[0] + 2 * m.x[1] + 1.5 * m.x[2])
    m.enough = pyo.Constraint(range(3), rule=lambda m, i: (m.xi[i], m.x[i], 10))
    values, weights, probability = case(covering, 1)
    table = Scenarios(values, weights)
    joint = leopt.from_pyomo(m, m.x, m.xi, chance=[Chance(m.enough, probability)])
    assert leopt.solve(joint, table).objective == pytest.approx(
        brute_force(covering, values, weights, probability)
    )
    single = leopt.from_pyomo(m, m.x, m.xi, chance=[Chance(m.enough[1], 0.5)])
    median = float(np.quantile(values[:, 1], 0.5, weights=weights, method="inverted_cdf"))
    assert leopt.solve(single, table).decision["x"] == pytest.approx(
        [values[:, 0].max(), median, values[:, 2].max()]
    )


def test_smps_chance_section(data):
    problem, table = leopt.read_smps(data / "smps" / "dakota-cc", maximize=True)
    solution = leopt.solve(problem, table)
    needs, prices = np.array([[8, 6, 1], [4, 2, 1.5], [2, 1.5, 0.5]]), np.array([60, 40, 10])
    demands = np.array([[50, 20, 200], [150, 110, 225], [250, 250, 500]])
    bought, made, best = cp.Variable(3), cp.Variable((3, 3), nonneg=True), -np.inf
    profit = [0.3, 0.4, 0.3] @ cp.minimum(made, demands) @ prices - bought @ [2, 4, 5.2]
    for waived in product(range(3), repeat=3):  # each product may fall short in any one scenario
        least = demands * (np.arange(3)[:, None] != waived)
        rows = [made >= least, *(needs @ made[s] <= bought for s in range(3))]
        best = max(best, cp.Problem(cp.Maximize(profit), rows).solve(cp.HIGHS))
    assert solution.objective == pytest.approx(best)
    assert max(one.rate for one in leopt.evaluate(problem, solution.decision, table).violations) <= 0.4
