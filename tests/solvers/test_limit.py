"""Limits, against extensive forms that are written out in CVXPY."""

import re

import cvxpy as cp
import numpy as np
import pytest
from scipy import stats
from solvers.limit_models import Dispatch, FillRates, Offsets, Sharing, Shortfall, Squares, WholeDispatch

import leopt
from leopt import CVaR, Downside, Limit

METHODS = "extensive", "lshaped"
CASES = [
    (FillRates, {}, None),
    (FillRates, {"integer": True}, CVaR(0.5, 0.7)),
    (Dispatch, {}, CVaR(0.8)),
    (Dispatch, {"risk": Downside(75, 0.5), "integer": True}, None),
    (Offsets, {"risk": CVaR(0.7)}, None),
    (Sharing, {"risk": CVaR(0.6, 0.5)}, Downside(-200, 2)),
    (Shortfall, {"risk": CVaR(0.7)}, None),
    (Squares, {"count": 6, "size": 2}, None),
]


@pytest.mark.parametrize(("kind", "options", "risk"), CASES)
def test_each_method_and_evaluate_reach_the_optimum(kind, options, risk):
    model = kind(1, **options)
    problem = model.problem()
    optimum = model.optimum(risk)
    for method in METHODS:
        solution = leopt.solve(problem, model.table, method, risk=risk)
        assert (solution.status, solution.method, solution.notes) == ("optimal", method, ())
        assert solution.objective == pytest.approx(optimum, rel=3e-6)
        assert model.sign * solution.bound <= model.sign * optimum + 1e-7 * abs(optimum)
    result = leopt.evaluate(problem, solution.decision, model.table, risk=risk)
    assert result.objective == pytest.approx(optimum, rel=3e-5)
    assert result.limits.to_frame()["met"].all()


@pytest.mark.parametrize(("kind", "risk"), [(WholeDispatch, None), (Dispatch, leopt.ChiSquare(0.2))])
def test_what_only_the_extensive_form_takes(kind, risk):
    model = kind(2, count=3)
    solution = leopt.solve(model.problem(), model.table, risk=risk)
    assert solution.objective == pytest.approx(model.optimum(risk), rel=3e-6)
    with pytest.raises(leopt.ModelError, match="takes limits"):
        leopt.solve(model.problem(), model.table, "lshaped", risk=risk)


@pytest.mark.parametrize("kind", [Dispatch, Sharing])
def test_a_price_is_the_slope_of_the_optimum(kind):
    model = kind(3)
    problem = model.problem()
    slope = (model.optimum(shift=1e-3) - model.optimum(shift=-1e-3)) / 2e-3
    assert abs(slope) > 0.1
    for method in METHODS:
        solution = leopt.solve(problem, model.table, method, tolerance=1e-8)
        assert np.sum(solution.limits[0].price) == pytest.approx(slope, rel=1e-3)
    prices = leopt.shadow_prices(problem, solution, model.table)
    assert np.sum(prices[solution.limits[0].name]) == pytest.approx(slope, rel=1e-3)


@pytest.mark.parametrize(
    ("model", "risk"),
    [(Dispatch(4), None), (Offsets(4), None), (Dispatch(4, risk=CVaR(0.7)), CVaR(0.5, 0.5))],
)
def test_scenarios_played_one_at_a_time_retrace_a_saved_solution(model, risk, tmp_path):
    problem = model.problem()
    solution = leopt.solve(problem, model.table, risk=risk)
    leopt.save(solution, tmp_path / "solution.json")
    saved = leopt.load(tmp_path / "solution.json")
    assert saved.limits.to_frame().equals(solution.limits.to_frame())
    days = [leopt.second_stage(problem, saved, outcome) for outcome in model.outcomes]

    def measure(values, risk):
        return (risk or CVaR(0)).value(values, model.weights)

    assert measure([day.objective for day in days], risk) == pytest.approx(solution.objective, rel=1e-4)
    assert measure([day.limits["emissions"] for day in days], model.risk) == pytest.approx(70, rel=1e-4)


@pytest.mark.parametrize(("size", "integer"), [(40, False), (5, True)])
def test_slow_movers_share_a_fill_rate_in_few_rounds(size, integer):
    random = np.random.default_rng(0)
    days = random.poisson(random.gamma(0.5, 2, size), (15, size)).astype(float)
    stock = cp.Variable(size, nonneg=True, integer=integer)
    demand = cp.Parameter(size)
    limit = Limit(cp.sum(cp.minimum(stock, demand) - 0.95 * demand), at_least=0)
    model = cp.Problem(cp.Minimize(cp.sum(cp.pos(stock - demand))))
    problem = leopt.from_cvxpy(model, stock, demand, limits=limit)
    whole, priced = (leopt.solve(problem, days, method) for method in METHODS)
    assert (priced.status, priced.objective) == ("optimal", pytest.approx(whole.objective))
    assert priced.iterations < 25


def test_with_a_chance_constraint_on_the_decision():
    model = FillRates(5, size=2)
    x = model.x
    demand = cp.Parameter(2, name="demand")
    cost, constraints, limits = model.scenario(demand)
    cover = leopt.Chance(x[0] >= demand[0], 0.8)
    problem = leopt.from_cvxpy(
        cp.Problem(cp.Minimize(cost), constraints), x, demand, chance=cover, limits=limits
    )
    quantile = np.quantile(model.outcomes[:, 0], 0.8, weights=model.weights, method="inverted_cdf")
    for method in METHODS:
        solution = leopt.solve(problem, model.table, method)
        assert solution.objective == pytest.approx(model.optimum(more=[x[0] >= quantile]), rel=3e-6)
    result = leopt.evaluate(problem, solution, model.table)
    assert 0 < result.violations[0].rate <= 0.2
    assert result.limits["fill"].value == pytest.approx(solution.limits["fill"].value, abs=1e-6)


def newsvendor(limits, most=np.inf):
    order = cp.Variable(2, bounds=[0, most], name="order")
    sold = cp.Variable(2, nonneg=True, name="sold")
    demand = cp.Parameter(2, name="demand")
    model = cp.Problem(cp.Minimize(cp.sum(order)), [sold <= order, sold <= demand])
    labels = dict.fromkeys(("order", "sold", "demand"), ["tea", "jam"])  # noqa: RUF024
    return leopt.from_cvxpy(model, order, demand, labels, limits=limits(order, sold, demand))


DAYS = np.array([[10.0, 20], [20, 40], [30, 60], [40, 80]])


@pytest.mark.parametrize("method", METHODS)
def test_an_infeasible_limit_is_named_with_its_best_level(method):
    problem = newsvendor(lambda _, sold, __: Limit(sold, at_least={"jam": 45, "tea": 20}, name="sales"), 50)
    with pytest.raises(leopt.InfeasibleError, match=r"`sales\[jam\]` must be at least 45, .* is 40 while"):
        leopt.solve(problem, DAYS, method)


def test_a_level_may_be_known_data_or_absent():
    target = cp.Parameter(2, name="target")
    problem = newsvendor(lambda _, sold, __: Limit(sold, at_least=target))
    solution = leopt.solve(problem, DAYS, known={"target": [20, -np.inf]})
    assert solution.decision["order"] == pytest.approx([25, 0])
    assert solution.limits["sold"].price == pytest.approx([2, 0])


def test_evaluate_shows_a_miss_and_room_to_spare():
    problem = newsvendor(lambda _, sold, demand: Limit(sold, at_least=0.9 * demand, name="fill"))
    found = leopt.evaluate(problem, [40, 20], leopt.Scenarios(DAYS, exact=True)).limits["fill"]
    assert found.value == pytest.approx([25 - 22.5, 20 - 45])
    assert (found.met.tolist(), found.broken.tolist()) == ([True, False], [False, True])


def test_the_interval_of_an_objective_counts_what_meeting_the_limit_takes():
    reserve = cp.Variable(bounds=[0, 0])
    coal = cp.Variable(nonneg=True)
    load = cp.Parameter()
    model = cp.Problem(cp.Minimize(reserve + coal + 3 * cp.pos(load - coal)))
    problem = leopt.from_cvxpy(model, reserve, load, limits=Limit(coal, at_most=30))
    loads = np.random.default_rng(0).uniform(50, 150, 40)
    # Whatever the sample, the optimum is three times its mean load, less 60.
    expected = stats.ttest_1samp(3 * loads - 60, 0).confidence_interval()
    assert leopt.evaluate(problem, [0], loads[:, None]).interval == pytest.approx(expected, rel=1e-4)


def test_only_a_limit_bounds_the_model_or_fails_to():
    x = cp.Variable(name="x")
    gain = cp.Parameter(name="gain")

    def solved(gains, method):
        limit = Limit(gain * x, at_least=-3, risk=CVaR(0.5))
        return leopt.solve(leopt.from_cvxpy(cp.Problem(cp.Maximize(x)), x, gain, limits=limit), gains, method)

    for method in METHODS:
        assert solved([[-1], [5]], method).objective == pytest.approx(3)
        with pytest.raises(leopt.UnboundedError):
            solved([[1], [5]], method)


def test_the_gate_rejects_a_method_that_ignores_a_limit():
    class Careless(leopt.Method):
        def run(self, instance, settings):
            return self.Result("optimal", np.zeros(2), objective=0.0, bound=0.0)

    problem = newsvendor(lambda _, sold, __: Limit(sold, at_least=20))
    with pytest.raises(leopt.ModelError, match="cannot take the limit `sold`"):
        leopt.solve(problem, DAYS, Careless())
    Careless.takes_limits = True
    with pytest.raises(leopt.SolverError, match="passed leopt's checks"):
        leopt.solve(problem, DAYS, Careless())


@pytest.mark.parametrize(
    "use",
    [
        *(
            lambda p, _, name=name: leopt.solve(p, DAYS, name)
            for name in ("sd", "interior", "dual", "separable")
        ),
        lambda p, _: leopt.certify(p, DAYS),
        lambda p, _: leopt.gap_bound(p, [30, 30], leopt.Uniform([0, 0], 50)),
        lambda p, _: leopt.replicate(p, leopt.Uniform([0, 0], 50)),
        lambda p, _: leopt.value_of_information(p, DAYS),
        lambda p, path: leopt.write_mps(p, DAYS, path / "a.mps"),
        lambda p, path: leopt.write_smps(p, DAYS, path / "a"),
        lambda p, _: leopt.Multistage(p, periods=2),
        lambda p, _: leopt.SPORegressor(p).fit(DAYS, DAYS),
        lambda p, _: leopt.Prescriber(p, leopt.Empirical(), max_scenarios=2).fit(None, DAYS),
    ],
)
def test_what_cannot_take_a_limit_says_so(use, tmp_path):
    with pytest.raises(leopt.ModelError, match="cannot take the limit `sold`"):
        use(newsvendor(lambda _, sold, __: Limit(sold, at_least=20)), tmp_path)


@pytest.mark.parametrize(
    ("limits", "message"),
    [
        (
            lambda _, s, d: Limit(cp.sum(s) / cp.sum(d), at_least=0.95),
            "Limit(sold - 0.95 * demand, at_least=0)",
        ),
        (lambda _, s, d: Limit(s), "one level"),
        (lambda _, s, d: Limit(s >= 3, at_least=0), "takes a CVXPY expression"),
        (lambda _, s, d: s >= 3, "limits takes a list"),
        (lambda _, s, d: Limit(s, at_least=[1, 2, 3]), "has shape (3,)"),
        (lambda _, s, d: Limit(s, at_least=np.nan), "level of the limit"),
        (lambda _, s, d: Limit(s, at_least=np.inf), "infinite"),
        (lambda _, s, d: Limit(d, at_least=1), "holds no variable"),
        (lambda _, s, d: Limit(cp.abs(s - d), at_least=1), "not convex"),
        (lambda _, s, d: Limit(s, at_least=d, risk=CVaR(0.9)), "ambiguous"),
        (lambda _, s, d: Limit(s, at_least=1, risk=leopt.Wasserstein(1)), "measure Wasserstein"),
        (lambda o, s, d: [Limit(s, at_least=1, name="a"), Limit(o, at_most=9, name="a")], "Two limits"),
    ],
)
def test_a_faulty_limit_is_refused(limits, message):
    with pytest.raises(leopt.LeoptError, match=re.escape(message)):
        newsvendor(limits)
