"""`from_models`, against published optima and each library's own solve of the extensive form."""

from types import SimpleNamespace

import linopy
import numpy as np
import pandas as pd
import pulp
import pyomo.environ as pyo
import pytest
from modeling import farmers

import leopt


def solved(models, first_stage=None, weights=None):
    return leopt.solve(*leopt.from_models(models, first_stage, weights))


@pytest.mark.parametrize("build", [farmers.in_pulp, farmers.in_pyomo, farmers.in_linopy, farmers.in_cvxpy])
def test_the_farmer_has_his_published_optimum_and_only_his_yields_are_uncertain(build):
    models = {name: build(harvest) for name, harvest in farmers.YIELDS.iterrows()}
    problem, scenarios = leopt.from_models(models, "acres")
    solution = leopt.solve(problem, scenarios)
    assert solution.objective == pytest.approx(-108_390)
    assert solution.decision["acres"] == pytest.approx([170, 80, 250])
    assert (problem.uncertain.size, problem.first.matrix.shape) == (3, (1, 3))
    assert leopt.second_stage(problem, solution, scenarios, row="good").objective == pytest.approx(-167_000)


def test_mps_files_give_the_same_and_are_not_overwritten(tmp_path):
    paths = [tmp_path / f"{name}.mps" for name in farmers.YIELDS.index]
    for path, (_, harvest) in zip(paths, farmers.YIELDS.iterrows(), strict=True):
        farmers.in_pulp(harvest).writeMPS(path)
    problem, scenarios = leopt.from_models(iter(paths), "acres")
    solution = leopt.solve(problem, scenarios)
    assert (solution.objective, solution.decision["acres_sugar_beets"]) == pytest.approx((-108_390, 250))
    with pytest.raises(leopt.InputError):
        leopt.write_mps(problem, scenarios, paths[0])


def add_random_scenario(model, x, seed, tag=""):
    """Rows in a random order, with some coefficients zero and some limits absent. It returns the profit."""
    rng = np.random.default_rng(seed)
    upper = [rng.choice([None, 2.0, 5.5]), 4, 9, rng.uniform(1, 3)]
    y = [
        model.add_variable(f"y{tag}_{j}", 0, upper[j], "Integer" if j == 1 else "Continuous")
        for j in range(4)
    ]
    short = model.add_variable(f"short{tag}", 0)
    rows = []
    for i in range(4):
        used = rng.uniform(0, 2, 7) * (rng.random(7) < 0.7)
        total = pulp.lpDot(used[:4], y) - pulp.lpDot(used[4:], x) - short
        rows.append((total <= rng.uniform(0, 4), f"room{tag}_{i}" if i % 2 else None))
    rows.append((y[0] + y[2] + short == rng.uniform(1, 3) + 0.1 * x[0], None))
    rows.append((rng.uniform(1, 2) * x[0] + x[1] <= rng.uniform(4, 8), f"early{tag}"))
    rows.append((y[3] <= 1, f"flips{tag}") if rng.random() < 0.5 else (y[3] >= 0.5, f"flips{tag}"))
    for row in rng.permutation(len(rows)):
        model += rows[row]
    prices = rng.uniform(0, 5, 4) * (rng.random(4) < 0.8)
    return pulp.lpDot(prices, y) - 20 * short - pulp.lpDot(rng.uniform(0, 1, 3), x) + rng.uniform(0, 9)


@pytest.mark.parametrize("seed", range(6))
def test_random_pulp_models_give_the_optimum_of_their_extensive_form(seed):
    rng = np.random.default_rng(seed)
    weights = rng.dirichlet(np.ones(4))
    caps = [rng.choice([None, 1.5, 3.0]) for _ in weights]

    def start(cap):
        model = pulp.LpProblem("random", pulp.LpMaximize)
        x = [
            model.add_variable(f"x_{j}", 0, cap if j == 1 else 7, "Integer" if j == 2 else "Continuous")
            for j in range(3)
        ]
        return model, x

    whole, shared = start(min(filter(None, caps), default=None))
    whole += pulp.lpDot(weights, [add_random_scenario(whole, shared, [seed, s], s) for s in range(4)])
    whole.solve(pulp.HiGHS(msg=False, gapRel=0))
    models = []
    for s, cap in enumerate(caps):
        model, x = start(cap)
        model += add_random_scenario(model, x, [seed, s])
        models.append(model)
    assert solved(models, "x", weights).objective == pytest.approx(whole.objective.value(), rel=1e-6)


def test_unnamed_rows_in_another_order_add_nothing_uncertain():
    def scenario(demand, order):
        model = pulp.LpProblem("supply")
        x, y, z = (model.add_variable(name, 0) for name in "xyz")
        model += x + 3 * y + 4 * z
        for row in [x + y + z >= demand, x <= 6, y - z <= 1][::order]:
            model += row
        return model

    problem, _ = leopt.from_models([scenario(2, 1), scenario(9, -1)], "x")
    assert (problem.uncertain.names, problem.first.matrix.shape) == (("RHS:_C1",), (1, 1))


def plant(block, x, demand, is_down, weight):
    block.y = pyo.Var([1, 2], bounds=(0, None))
    block.spare = pyo.Var(bounds=(3, demand))  # no row holds it, so its bounds may cross
    block.meet = pyo.Constraint(expr=(demand, x[0, "a"] + x[1, "a"] + sum(block.y.values()), demand + 2))
    if is_down:
        block.y[1].fix(0.5)
    return (
        2
        + x[0, "a"]
        + 1.2 * x[1, "a"]
        + 1.5 * block.y[1]
        + weight * block.y[2] ** 2
        + 0.1 * (x[0, "a"] - x[1, "a"]) ** 2
    )


PLANTS = [(2, False, 0.5), (5, True, 1.0), (8, False, 2.0)]


def creator(name):
    """As mpi-sppy's users write it."""
    m = pyo.ConcreteModel()
    m.x = pyo.Var([0, 1], ["a"], bounds=(0, 10))
    m.cost = pyo.Objective(expr=plant(m, m.x, *PLANTS[name]))
    m._mpisppy_probability = [0.5, 0.3, 0.2][name]
    m._mpisppy_node_list = [SimpleNamespace(name="ROOT", nonant_vardata_list=list(m.x.values()))]
    return m


def test_a_scenario_creator_with_fixed_variables_ranges_and_squares():
    whole = pyo.ConcreteModel()
    whole.x = pyo.Var([0, 1], ["a"], bounds=(0, 10))
    whole.s = pyo.Block(range(3))
    whole.cost = pyo.Objective(
        expr=sum(p * plant(whole.s[s], whole.x, *PLANTS[s]) for s, p in enumerate([0.5, 0.3, 0.2]))
    )
    pyo.SolverFactory("highs").solve(whole)
    assert solved(map(creator, range(3))).objective == pytest.approx(pyo.value(whole.cost), rel=1e-5)
    for name in ("x[0,*]", "x[0, :]", "x[0,'a']", creator(0).x[0, :]):
        assert leopt.from_models([creator(0), creator(1)], name)[0].decisions.names == ("x[0,a]",)


def test_linopy_with_masks_integers_and_a_quadratic_cost():
    stores, days = pd.Index(["north", "south"], name="store"), pd.RangeIndex(2, name="day")
    is_open = pd.DataFrame([[True, False], [True, True]], stores, days)
    demands = [pd.DataFrame(np.random.default_rng(s).uniform(2, 9, (2, 2)), stores, days) for s in range(3)]

    def add(model, stock, demand, tag=""):
        short = model.add_variables(0, coords=[stores, days], name=f"short{tag}", mask=is_open)
        model.add_constraints(stock + short.fillna(0) >= demand, name=f"meet{tag}", mask=is_open)
        return (short.fillna(0) * short.fillna(0)).sum() + 2 * stock.sum()

    def start():
        model = linopy.Model()
        return model, model.add_variables(0, coords=[stores], name="stock")

    whole, shared = start()
    whole.add_objective(sum(add(whole, shared, demand, s) * (1 / 3) for s, demand in enumerate(demands)))
    whole.solve("highs", io_api="direct", output_flag=False)
    models = []
    for demand in demands:
        model, stock = start()
        model.add_objective(add(model, stock, demand))
        models.append(model)
    solution = solved(models, "stock")
    assert solution.objective == pytest.approx(whole.objective.value, rel=1e-5)
    assert solution.decision["south"] == pytest.approx(float(shared.solution.loc["south"]), abs=1e-2)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (
            lambda m: m.meet.deactivate(),
            "Scenario 1: Unlike the first model, this one lacks the constraint `meet`",
        ),
        (lambda m: m.add_component("z", pyo.Var()), "this one has the variable `z`"),
        (lambda m: setattr(m.y[2], "domain", pyo.Integers), r"y\[2\] is an integer in one model"),
        (lambda m: setattr(m.cost, "sense", pyo.maximize), "One model maximizes"),
        (lambda m: m.cost.set_value(pyo.exp(m.y[2])), "`cost` is neither linear nor quadratic"),
        (lambda m: m.cost.set_value(m.y[2] * np.nan), r"missing.*coefficient of y\[2\] in the objective"),
        (
            lambda m: m._mpisppy_node_list.append(SimpleNamespace(name="ROOT_0")),
            "ROOT, ROOT_0, so it has 3 stages",
        ),
        (lambda m: m._mpisppy_node_list[0].nonant_vardata_list.pop(), "first stage of only some scenarios"),
    ],
)
def test_a_model_that_differs_is_refused_by_name(change, message):
    other = creator(1)
    change(other)
    with pytest.raises(leopt.LeoptError, match=message):
        leopt.from_models([creator(0), other])


def decided(names, first_stage):
    model = pulp.LpProblem("names")
    model += pulp.lpSum(model.add_variable(name, 0) for name in names.split())
    return " ".join(leopt.from_models([model], first_stage)[0].decisions.names)


@pytest.mark.parametrize(
    ("names", "first_stage", "expected"),
    [
        ("x_2 x_10 x_max_2 x_max_10 xy_2", "x", "x[2] x[10]"),
        ("x_2 x_10 x_max_2 x_max_10", "x_max", "x_max[2] x_max[10]"),
        ("x x_1 x_2", "x", "x"),
        ("x_a_1 x_a_2 x_b_1 x_b_2", "x", "x[a,1] x[a,2] x[b,1] x[b,2]"),
        ("x_a_1 x_a_2 x_b_1 x_b_2", "x_*_1", "x[a,1] x[b,1]"),
        ("x_('a',_1) x_('b_c',_2) x_max_1", "x", "x[a,1] x[b_c,2]"),
        ("x_('a',_1) x_('b_c',_2) y_1", "x", "x[a,1] x[b_c,2]"),
        ("x_York x_New_York x_Rome y_York y_New_York y_Rome", "x", "x[York] x[New_York] x[Rome]"),
        ("x_New_York x_San_Jose", "x", "x[New_York] x[San_Jose]"),
        ("x_a x_b x_rush_a x_rush_b y_a y_b", "x", "x[a] x[b]"),
        ("x_a x_b x_short_('a',_1) x_short_('b',_1)", "x", "x[a] x[b]"),
        ("x_1 x__1 y_1 y__1", "x_*", "x[1] x[_1]"),
        ("extra_cook my_x_1 my_x_2", ["extra cook", "my-x"], "extra_cook my_x[1] my_x[2]"),
        ("x_('a',_1) x_('a',_2) x_('b',_1) x_('b',_2)", "x[*, 1]", "x[a,1] x[b,1]"),
        ("x1 x2 xy", "x", "x1 x2"),
        ("x_1 x_2 x_total", ["x_1", "x_2"], "x_1 x_2"),
    ],
)
def test_a_family_of_flat_names(names, first_stage, expected):
    assert decided(names, first_stage) == expected


@pytest.mark.parametrize(
    "names",
    ["x_1 x_2 x_total y_total", "x_1 x_2 x_max_1", "x_a x_b x_total y_a y_b", "x_a_1 x_b_1 x_max_1 y_a y_b"],
)
def test_a_doubtful_family_is_refused(names):
    with pytest.raises(leopt.InputError, match=r"do not tell whether x_(total|max_1) belongs"):
        decided(names, "x")


@pytest.mark.parametrize(
    "names",
    [
        "x_van x_big_van",
        "x_van x_car x_big_van x_big_car y_van y_car y_big_van y_big_car",
        "x_van x_car x_big_van y_van y_car cap_big_van",
        "x_1 x_2 x__1 x__2",
    ],
)
def test_a_label_inside_another_is_not_guessed(names):
    with pytest.raises(leopt.InputError, match=r"do not tell whether x_(big_van|_1)\b"):
        decided(names, "x")


def test_a_limit_on_their_total_shows_that_variables_are_one_family():
    model = pulp.LpProblem("farm")
    acres = model.add_variable_dicts("x", ["wheat", "corn", "sugar beets"], 0)
    model += model.add_variable("y_wheat", 0) + model.add_variable("y_corn", 0)
    model += pulp.lpSum(acres.values()) <= 500
    assert leopt.from_models([model], "x")[0].decisions.names == ("x[wheat]", "x[corn]", "x[sugar_beets]")


def test_a_variable_that_a_scenario_lacks_does_not_count_towards_a_limit():
    def build(demand):
        model = pulp.LpProblem("shop")
        x = model.add_variable("x", 0)
        model += x
        model += pulp.lpSum(model.add_variable(f"sell_{p}", 0, d) for p, d in enumerate(demand) if d) <= x
        return model, x

    for days in [(10, 10), (10, 0)], [(10, 0), (10, 10)]:
        limit = leopt.Limit("sum(sell)", at_least=10)
        assert leopt.solve(
            *leopt.from_models(map(build, days), "x", limits=limit)
        ).objective == pytest.approx(10)
