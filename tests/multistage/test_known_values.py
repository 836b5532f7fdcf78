"""Models with published optima. The numbers are those of SDDP.jl's examples."""

from itertools import product

import cvxpy as cp
import numpy as np
import pyomo.environ as pyo
import pytest

import leopt


def amount(name, shape=(), most=None):
    return cp.Variable(shape, bounds=[0, most], name=name)


def assert_proves(policy, value, digits=1e-6):
    assert policy.status == "optimal"
    assert policy.objective == pytest.approx(value, rel=digits)
    assert policy.bound == pytest.approx(value, rel=digits)


def solved(model, process, **options):
    return leopt.solve(model, process, tolerance=1e-8, **options)


def test_air_conditioning():
    stock = cp.Parameter(name="stock")
    demand = cp.Parameter(name="demand")
    made = amount("made", most=200)
    overtime = amount("overtime")
    stored = amount("stored", most=100)
    cost = 100 * made + 300 * overtime + 50 * stored
    month = cp.Problem(cp.Minimize(cost), [stored == stock + made + overtime - demand])
    model = leopt.Multistage(
        leopt.from_cvxpy(month, [], [demand], state={stock: stored}), 3, known={"stock": 0}
    )
    later = leopt.Scenarios([100, 300])
    policy = solved(model, [100, later, later])
    assert_proves(policy, 62_500)
    assert dict(policy.decide()) == pytest.approx({"made": 200, "overtime": 0, "stored": 100})


def test_air_conditioning_in_pyomo():
    m = pyo.ConcreteModel()
    m.stock = pyo.Param(mutable=True, initialize=0)
    m.demand = pyo.Param(mutable=True)
    m.made = pyo.Var(bounds=(0, 200))
    m.overtime = pyo.Var(within=pyo.NonNegativeReals)
    m.stored = pyo.Expression(expr=m.stock + m.made + m.overtime - m.demand)
    m.room = pyo.Constraint(expr=(0, m.stored, 100))
    m.cost = pyo.Objective(expr=100 * m.made + 300 * m.overtime + 50 * m.stored)
    model = leopt.Multistage(leopt.from_pyomo(m, [], [m.demand], state={"stock": m.stored}), periods=3)
    assert_proves(solved(model, leopt.ScenarioTree(list(product([100], [100, 300], [100, 300])))), 62_500)


RETURNS = np.array([[1.25, 1.14], [1.06, 1.12]])


def test_asset_management_with_random_coefficients_on_the_state():
    held = cp.Parameter(2, name="held")
    returns = cp.Parameter(2, name="returns")
    split = amount("split", 2)
    short = amount("short")
    over = amount("over")
    periods = [
        leopt.from_cvxpy(cp.Problem(cp.Minimize(0), [cp.sum(split) == 55]), [split], [], state={held: split}),
        *[
            leopt.from_cvxpy(
                cp.Problem(cp.Minimize(0), [cp.sum(split) == returns @ held]),
                [],
                [returns],
                state={held: split},
            )
        ]
        * 2,
        leopt.from_cvxpy(
            cp.Problem(cp.Minimize(4 * short - over), [over - short == returns @ held - 80]), [], [returns]
        ),
    ]
    assert_proves(solved(leopt.Multistage(periods), [None, *[leopt.Scenarios(RETURNS)] * 3]), 1.51408464)


def test_asset_management_with_a_chain_of_returns_and_risk_in_one_period():
    held, returns = cp.Parameter(2, name="held"), cp.Parameter(2, name="returns")
    cash, rate = cp.Parameter(name="cash"), cp.Parameter(name="rate")
    split, short, over = amount("split", 2), amount("short"), amount("over")
    first = cp.Problem(cp.Maximize(0), [cp.sum(split) == 55])
    middle = cp.Problem(cp.Maximize(rate * split[0]), [cp.sum(split) == returns @ held + cash])
    last = cp.Problem(cp.Maximize(over - 4 * short), [over - short == returns @ held - 80])
    periods = [
        leopt.from_cvxpy(first, [split], [], state={held: split}),
        *[leopt.from_cvxpy(middle, [], [returns, cash, rate], state={held: split})] * 2,
        leopt.from_cvxpy(last, [], [returns]),
    ]
    noisy = [leopt.Scenarios([[*own, -1, 0.02], [*own, 5, 0]], [0.6, 0.4]) for own in RETURNS]
    even = [[0.5, 0.5]]
    chain = leopt.MarkovChain(
        [[None], noisy, noisy, list(RETURNS)], [even, even * 2, even * 2], by_period=True
    )
    risk = [None, None, None, leopt.CVaR(0.5, weight=0.5)]
    assert_proves(leopt.solve(leopt.Multistage(periods), chain, risk=risk), 1.278410092)


def test_asset_management_that_decides_before_each_return():
    wealth = cp.Parameter(name="wealth", value=55)
    returns = cp.Parameter(2, name="returns")
    split = amount("split", 2)
    invest = cp.Problem(cp.Maximize(0), [cp.sum(split) == wealth])
    year = leopt.from_cvxpy(invest, [split], [returns], state={wealth: returns @ split})
    end = leopt.from_cvxpy(cp.Problem(cp.Maximize(cp.minimum(wealth - 80, 4 * (wealth - 80)))), [], [])
    policy = solved(leopt.Multistage([year, year, year, end]), [*[leopt.Scenarios(RETURNS)] * 3, None])
    assert_proves(policy, -1.51408464)
    assert policy.decision["split"] == pytest.approx([41.479, 13.521], abs=1e-3)


def reservoir():
    """Its outcome is the inflow and a factor on the price of fuel."""
    level = cp.Parameter(name="level", value=200)
    fuel = cp.Parameter(name="fuel")
    inflow = cp.Parameter(name="inflow")
    factor = cp.Parameter(name="factor")
    hydro = amount("hydro")
    thermal = amount("thermal")
    kept = amount("kept", most=200)
    week = cp.Problem(
        cp.Minimize(factor * fuel * thermal), [kept <= level + inflow - hydro, hydro + thermal == 150]
    )
    period = leopt.from_cvxpy(week, [], [inflow, factor], state={level: kept})
    return leopt.Multistage(period, periods=3, known={"fuel": [50, 100, 150]})


STEADY = leopt.Scenarios([[0, 1], [50, 1], [100, 1]], exact=True)
TIED = [[0, 1.5], [50, 1], [100, 0.75]]
CLIMATES = {"wet": leopt.Scenarios(TIED, [1, 2, 3]), "dry": leopt.Scenarios(TIED, [3, 2, 1])}


@pytest.mark.parametrize(
    ("process", "value"),
    [
        (STEADY, 8_333.33333),
        (leopt.Scenarios(TIED), 10_625),
        (leopt.MarkovChain(CLIMATES, [[0.75, 0.25], [0.25, 0.75]], start="wet"), 8_072.91667),
    ],
)
def test_hydro_thermal(process, value):
    assert_proves(solved(reservoir(), process), value)


@pytest.mark.parametrize(
    ("risk", "value"),
    [
        (leopt.CVaR(0.9), 15_000),  # the worst case
        (leopt.CVaR(0.5), 13_333.33333),
        (leopt.CVaR(0.75, weight=0.5), 12_500),
        (leopt.ChiSquare(3 * 0.5**2), 13_520.62073),  # a Euclidean radius of 0.5 around three weights
    ],
)
def test_hydro_thermal_under_nested_risk(risk, value):
    assert_proves(solved(reservoir(), STEADY, risk=risk), value)


@pytest.mark.parametrize(
    ("has_rain", "has_chain", "risk", "value", "digits"),
    [
        (False, False, None, 835, 1e-6),
        (True, False, None, 838.33333, 1e-6),
        (False, True, None, 851.8, 1e-6),
        (True, True, None, 855, 1e-6),
        (True, True, leopt.CVaR(0.34, weight=0.5), 828.157, 1 / 828),
        (True, True, leopt.CVaR(0.99, weight=0.5), 780.867, 1 / 780),
        (True, False, leopt.ChiSquare(3 / 6**2), 836.695, 1 / 836),
    ],
)
def test_hydro_valley(has_rain, has_chain, risk, value, digits):
    level = cp.Parameter(2, name="level", value=[200, 200])
    rain = cp.Parameter(2, name="rain")
    price = cp.Parameter(name="price")
    mix = amount("mix", (2, 3))
    spill = amount("spill", 2)
    inflow = amount("inflow", 2)
    kept = amount("kept", 2, most=200)
    released = mix @ np.array([50, 60, 70]) + spill
    rows = [
        kept == level + inflow - released + cp.hstack([0, released[0]]),
        inflow <= rain,
        cp.sum(mix, axis=1) <= 1,
    ]
    profit = price * cp.sum(mix @ np.array([55, 65, 70])) - 1000 * cp.sum(spill)
    period = leopt.from_cvxpy(cp.Problem(cp.Maximize(profit), rows), [], [rain, price], state={level: kept})
    showers = [(0, 0), (20, 0), (50, 20)] if has_rain else [(0, 0)]
    states = [[[0, 0, 1]]]
    states += [
        [leopt.Scenarios([(*fall, own) for fall in showers]) for own in pair] for pair in [(2, 1), (3, 4)]
    ]
    stays = [0.6, 0.4] if has_chain else [1, 0]
    chain = leopt.MarkovChain(states, [[stays], [stays, [0.3, 0.7]]], by_period=True)
    assert_proves(solved(leopt.Multistage(period, periods=3), chain, risk=risk), value, digits)


def test_production_that_sells_a_period_later():
    stock = cp.Parameter(2, name="stock", value=[0, 0])
    demand = cp.Parameter(name="demand")
    made = amount("made", 2)
    sold = amount("sold", 2)
    cost = made @ np.array([0.2, 0.7]) - sold @ np.array([2.33, 2.54])
    month = cp.Problem(cp.Minimize(cost), [sold <= stock, cp.sum(sold) <= demand])
    period = leopt.from_cvxpy(month, [], [demand], state={stock: made})
    later = leopt.Scenarios([2, 10])
    assert_proves(solved(leopt.Multistage(period, periods=3), [0, later, later]), -23.96)


@pytest.mark.parametrize(("periods", "penalty", "value"), [(2, 1e6, 340_315.52169), (3, 1e5, 406_712.49269)])
def test_capacity_expansion(periods, penalty, value):
    capacity = cp.Parameter(4, name="capacity", value=np.zeros(4))
    demand = cp.Parameter(3, name="demand")
    built = amount("built", 4)
    output = amount("output", (4, 3))
    shortfall = amount("shortfall")
    running = np.array([25, 80, 6.5, 160]) @ output @ np.array([8760, 7000, 1500]) / 8760
    cost = built @ np.array([16, 5, 32, 2]) + running + penalty * shortfall
    rows = [cp.sum(output, axis=1) <= capacity, cp.sum(output, axis=0) + shortfall >= demand]
    period = leopt.from_cvxpy(
        cp.Problem(cp.Minimize(cost), rows), [], [demand], state={capacity: capacity + built}
    )
    later = leopt.Scenarios([[3919, 3410, 2986], [7086, 1918, 2165]], [0.9, 0.1])
    process = [leopt.Scenarios([[0, 0, 0]]), *[later] * (periods - 1)]
    assert_proves(solved(leopt.Multistage(period, periods), process), value)


def stocks(count, sign):
    """Each level moves by `sign` times the control less the noise."""
    level = cp.Parameter(count, name="level", value=np.full(count, 0.5))
    noise = cp.Parameter(count, name="noise")
    price = cp.Parameter(name="price")
    control = amount("control", count, most=0.5)
    left = level + sign * (control - noise)
    model = cp.Problem(cp.Minimize(price * cp.sum(control)), [left >= 0, left <= 1])
    period = leopt.from_cvxpy(model, [], [noise], state={level: left})
    return leopt.Multistage(period, periods=5, known={"price": np.sin(3 * np.arange(1, 6)) - 1})


def test_one_stock():
    policy = leopt.solve(stocks(1, -1), leopt.Scenarios(np.linspace(0, 0.3, 10), exact=True))
    assert -1.471074918 - 2e-3 <= policy.bound <= -1.471074918 + 1e-8


def test_three_stocks():
    policy = leopt.solve(stocks(3, 1), leopt.Scenarios(list(product([0, 0.15, 0.3], repeat=3)), exact=True))
    assert policy.bound == pytest.approx(-4.349, abs=0.01)


def test_an_endless_horizon():
    level = cp.Parameter(name="level", value=10)
    inflow = cp.Parameter(name="inflow")
    demand = cp.Parameter(name="demand")
    hydro = amount("hydro")
    thermal = amount("thermal")
    spill = amount("spill")
    kept = cp.Variable(bounds=[5, 15], name="kept")
    rows = [kept == level + inflow - hydro - spill, hydro + thermal == demand]
    week = cp.Problem(cp.Minimize(thermal + 10 * spill), rows)
    model = leopt.Multistage(leopt.from_cvxpy(week, [], [inflow, demand], state={level: kept}), None, 0.9)
    policy = leopt.solve(model, leopt.Scenarios([[0, 7.5], [5, 5], [10, 2.5]], exact=True))
    assert 119.16667 - 0.1 <= policy.bound <= 119.16667 + 1e-5


@pytest.mark.parametrize("method", ["auto", "sddp"])
def test_generation_expansion(method):
    built = cp.Parameter(5, name="built", value=np.zeros(5))
    worth = cp.Parameter(name="worth")
    demand = cp.Parameter(name="demand")
    standing = cp.Variable(5, boolean=True, name="standing")
    output = amount("output")
    unmet = amount("unmet")
    cost = worth * (1e4 * cp.sum(standing - built) + 4 * output) + 5e5 * unmet
    rows = [standing >= built, output <= cp.sum(standing), output + unmet >= demand]
    period = leopt.from_cvxpy(cp.Problem(cp.Minimize(cost), rows), [], [demand], state={built: standing})
    draws = [
        [5],
        [4, 3, 1, 3, 0, 9, 8, 17],
        [0, 9, 4, 2, 19, 19, 13, 7],
        [25, 11, 4, 14, 4, 6, 15, 12],
        [6, 7, 5, 3, 8, 4, 17, 13],
    ]
    model = leopt.Multistage(period, periods=5, known={"worth": 0.99 ** np.arange(5)})
    policy = leopt.solve(model, [leopt.Scenarios(np.divide(own, 2), exact=True) for own in draws], method)
    assert_proves(policy, 2_078_860, 1000 / 2_078_860)


@pytest.mark.parametrize("method", ["auto", "sddp"])
def test_seat_sales(method):
    free = cp.Parameter(2, name="free", value=np.ones(2))
    price = cp.Parameter(name="price")
    offered = cp.Parameter(2, name="offered")
    sold = cp.Variable(2, boolean=True, name="sold")
    day = cp.Problem(cp.Maximize(price * cp.sum(sold)), [sold <= free, sold <= offered])
    period = leopt.from_cvxpy(day, [], [offered], state={free: free - sold})
    offers = [[(1, 1), (0, 0), (1, 1)], [(1, 0), (0, 0), (0, 0)], [(0, 1), (1, 0), (1, 1)]]
    model = leopt.Multistage(period, periods=3, known={"price": [3, 3, 6]})
    assert_proves(solved(model, [leopt.Scenarios(own) for own in offers], method=method), 8)
