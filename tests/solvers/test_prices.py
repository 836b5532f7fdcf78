import copy

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from random_programs import random_program

import leopt
from leopt.solvers import shadow_prices as prices_module

DAYS = pd.DataFrame(
    {"soup": [10, 15, 30], "fish": [20, 35, 25]}, index=pd.date_range("2024-01-01", periods=3)
)


@pytest.fixture(scope="module")
def kitchen():
    order, sales = cp.Variable(2, name="order", nonneg=True), cp.Variable(2, name="sales", nonneg=True)
    demand, oven = cp.Parameter(2, name="demand", nonneg=True), cp.Parameter(name="oven", value=100)
    constraints = [
        (cp.sum(order) <= oven).set_label("oven"),
        (sales <= demand).set_label("market"),
        sales <= order,
    ]
    model = cp.Problem(cp.Maximize(np.array([12, 6]) @ sales - 3 * cp.sum(order)), constraints)
    labels = dict.fromkeys(["order", "sales", "demand"], ("fish", "soup"))
    return leopt.from_cvxpy(model, order, demand, labels)


@pytest.mark.parametrize(
    ("scenario", "row"),
    [
        ([35, 15], None),
        ({"demand": [35, 15]}, None),
        ({"soup": 15, "fish": 35}, None),
        (DAYS.iloc[1], None),
        (DAYS.iloc[[1]], None),
        (DAYS, 1),
        (DAYS, "2024-01-02"),
        (DAYS.set_axis([7, 0, 1]), 0),
        (leopt.Scenarios(DAYS, [1, 0, 1]), 1),
    ],
)
def test_one_scenario_in_any_form(kitchen, scenario, row):
    result = leopt.second_stage(kitchen, {"order": [30, 20]}, scenario, row=row)
    assert result.variables == {"sales": [30, 15]}
    assert (result["fish"], result.objective) == (30, 300)
    assert result.prices == {"market": [0, 6], "sales <= order": [12, 0]}


@pytest.mark.parametrize(
    ("scenario", "row", "message"),
    [
        (DAYS, None, "row="),
        (DAYS, 3, "from 0 to 2"),
        (DAYS, "2025-01-01", "0 scenarios are labelled"),
        ({"lamb": 1}, None, "'lamb'"),
        ([1, -1], None, "declared range"),
        ([1, np.nan], None, "NaN"),
    ],
)
def test_bad_scenarios_are_named(kitchen, scenario, row, message):
    with pytest.raises(leopt.InputError, match=message):
        leopt.second_stage(kitchen, [30, 20], scenario, row=row)


def test_an_infeasible_scenario_names_its_constraint():
    x, need = cp.Variable(name="x"), cp.Parameter(name="need")
    problem = leopt.from_cvxpy(cp.Problem(cp.Minimize(2 * x), [(x >= need).set_label("cover")]), x, need)
    with pytest.raises(leopt.InfeasibleError, match=r"need = 3.*cover"):
        leopt.second_stage(problem, [2], 3)
    with pytest.raises(leopt.InfeasibleError, match=r"scenario 1 \(need = 3.*cover"):
        leopt.shadow_prices(problem, [2], [1, 3])
    # Alone, no scenario has a variable to price. The whole program has.
    assert leopt.second_stage(problem, [3], 3).prices["cover"] == 0
    assert leopt.shadow_prices(problem, [3], [1, 3])["cover"] == pytest.approx(2)


def test_prices_at_a_kink_and_the_solutions_known_data(kitchen):
    solution = leopt.solve(kitchen, DAYS, known={"oven": 40})
    prices = leopt.shadow_prices(kitchen, solution, DAYS)
    # The 40th unit is the 30th fish or the 15th soup, and either earns 4 and costs 3.
    assert prices["oven"] == pytest.approx(1)
    assert prices["sales <= order"] == pytest.approx([4, 4])
    assert prices.second["market[fish]"] == pytest.approx(8)
    assert prices.notes == ()
    assert "The decision reaches" in leopt.shadow_prices(kitchen, [1, 1], DAYS).notes[0]


def shifted(program, first, second):
    moved = copy.deepcopy(program)
    for stage, shift in ((moved.first, first), (moved.second, second)):
        stage["row_lower"][:, 0] += shift
        stage["row_upper"][:, 0] += shift
    return moved


@pytest.mark.parametrize("block", [1, 20_000])
def test_prices_are_a_subgradient_of_the_optimum(block, monkeypatch):
    monkeypatch.setattr(prices_module, "_BLOCK", block)
    checked = 0
    for seed in range(40):
        program, rng = random_program(seed, most_scenarios=30), np.random.default_rng(seed)
        if not np.isfinite(optimum := program.optimum()):
            continue
        solution = leopt.solve(program.problem, program.scenarios, "lshaped")
        prices = leopt.shadow_prices(program.problem, solution, program.scenarios)
        assert prices.objective == pytest.approx(optimum, abs=1e-6)
        first, second = (1e-2 * rng.normal(size=len(own)) for own in (prices.first, prices.second))
        for sign in (1, -1):
            change = sign * (prices.first.vector @ first + prices.second.vector @ second)
            assert shifted(program, sign * first, sign * second).optimum() >= optimum + change - 1e-6
        each = leopt.second_stage(program.problem, solution, program.scenarios, row=0)
        assert each.objective == pytest.approx(program.optimum(solution.decision.vector, 0), abs=1e-5)
        checked += 1
    assert checked > 15


@pytest.mark.parametrize("kind", ["linear", "square", "norm"])
@pytest.mark.parametrize(("sign", "unit"), [(1, 1.0), (-1, 1e4)])
def test_prices_equal_the_duals_of_cvxpys_extensive_form(kind, sign, unit, monkeypatch):
    monkeypatch.setattr(prices_module, "_BLOCK", 100)
    demands = np.random.default_rng(0).uniform(20, 60, (40, 2))

    def recourse(x, y, demand):
        extra = {"linear": 0, "square": 0.1 * cp.sum_squares(y), "norm": cp.norm(y + 1)}[kind]
        return 5 * cp.sum(y) + extra, (unit * (x + y) >= unit * demand).set_label("meet")

    x, y, demand = cp.Variable(2, name="x"), cp.Variable(2, nonneg=True), cp.Parameter(2)
    room, (cost, meet) = (x[0] + 2 * x[1] <= 90).set_label("room"), recourse(x, y, demand)
    sense = cp.Minimize if sign > 0 else cp.Maximize
    problem = leopt.from_cvxpy(cp.Problem(sense(sign * (cp.sum(x) + cost)), [room, meet]), x, demand)
    prices = leopt.shadow_prices(problem, leopt.solve(problem, demands), demands)

    costs, meets = zip(*(recourse(x, cp.Variable(2, nonneg=True), row) for row in demands), strict=True)
    cp.Problem(cp.Minimize(cp.sum(x) + sum(costs) / 40), [room, *meets]).solve("CLARABEL")
    assert prices["room"] == pytest.approx(-sign * room.dual_value, rel=1e-3)
    assert prices["meet"] == pytest.approx(sign * sum(one.dual_value for one in meets), rel=1e-3)


def test_integers_are_held():
    x, trucks = cp.Variable(name="x", integer=True), cp.Variable(name="trucks", integer=True, nonneg=True)
    post, load = cp.Variable(name="post", nonneg=True), cp.Parameter(name="load")
    constraints = [(10 * (x + trucks) + post >= load).set_label("carry"), x >= 0]
    problem = leopt.from_cvxpy(cp.Problem(cp.Minimize(8 * x + 9 * trucks + 2 * post), constraints), x, load)
    day = leopt.second_stage(problem, [1], 23)
    assert (day.variables, day.prices["carry"]) == ({"trucks": 1, "post": 3}, 2)
    prices = leopt.shadow_prices(problem, leopt.solve(problem, [23, 28]), [23, 28])
    assert prices["carry"] == pytest.approx(1)  # only the first day posts anything
    assert "integer" in prices.notes[0]


def test_a_solution_brings_its_known_data():
    x, d = cp.Variable(name="x", nonneg=True), cp.Parameter(name="d")
    price, cost = cp.Parameter(name="price", value=2), cp.Parameter(name="cost", value=1)
    model = cp.Problem(cp.Maximize(price * cp.minimum(x, d) - cost * x))
    problem = leopt.from_cvxpy(model, x, d)
    solution = leopt.solve(problem, [10], known={"price": 9})
    assert leopt.evaluate(problem, solution, [10]).mean == pytest.approx(80)
    assert leopt.second_stage(problem, solution, [10]).objective == pytest.approx(80)
    assert leopt.shadow_prices(problem, solution, [10], known={"cost": 2}).objective == pytest.approx(70)
    assert leopt.evaluate(problem, solution, [10], known={"price": 3}).mean == pytest.approx(20)
    assert leopt.evaluate(problem, solution.decision, [10]).mean == pytest.approx(10)
