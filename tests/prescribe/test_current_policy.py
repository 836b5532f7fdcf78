"""`current=` in all its forms, and the saving against it, checked by costs that are worked out here."""

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from scipy import signal, stats

import leopt
from leopt.assess.statistics.dependence import Dependence
from leopt.assess.statistics.selection import Evidence, lead_of_the_best
from leopt.selection.rounding import estimate

ITEMS = ["rye", "bun", "pie"]
DATES = pd.date_range("2025-01-06", periods=40, freq="7D", name="week")
RNG = np.random.default_rng(0)
X = pd.DataFrame({"sun": RNG.normal(size=40)}, DATES)
Y = pd.DataFrame([30, 50, 70] + 8 * X.to_numpy() + RNG.normal(size=(40, 3)), DATES, ITEMS)
ORDERS = Y.shift(1).bfill() + 2
LONG = Y.rename_axis(columns="item").stack().rename("sold").reset_index().join(X, on="week")
LONG["ordered"] = ORDERS.stack().to_numpy()
BOOK = LONG[["week", "item", "ordered"]].sample(frac=1, random_state=0).reset_index(drop=True)
ROLES = {"time": "week", "keys": "item"}


def shop(shape=(3,), labels=ITEMS, rules=lambda order, demand: [], **options):
    order = cp.Variable(shape, name="order", nonneg=True)
    demand = cp.Parameter(shape, name="demand", nonneg=True)
    model = cp.Problem(
        cp.Minimize(cp.sum(3 * cp.pos(demand - order) + cp.pos(order - demand))), rules(order, demand)
    )
    return leopt.from_cvxpy(model, [order], [demand], labels={"order": labels, "demand": labels}, **options)


PROBLEM = shop()


def cost(orders):
    return np.maximum(3 * (Y - orders), orders - Y).sum(axis=1)


def compare(current, *tables, problem=PROBLEM, candidate=None, **options):
    candidates = {"line": candidate or leopt.PointForecast()}
    return leopt.compare(problem, candidates, *(tables or (X, Y)), cv=0.3, current=current, **options)


def last_week(X, Y, X_next, known):
    """Order what sold last week, and two more."""
    return Y.iloc[-1] + 2


@pytest.mark.parametrize(
    "current",
    [
        ORDERS.iloc[::-1, ::-1].assign(buyer="Sales"),
        ORDERS[20:].reset_index().astype({"week": str}),
        ORDERS.to_numpy(),
        BOOK,
        BOOK.set_index(["item", "week"])["ordered"],
        last_week,
    ],
)
def test_each_form_meets_a_wide_history(current):
    study = compare(current)
    assert study.current.rows["validated"].to_numpy() == pytest.approx(cost(ORDERS)[-12:].to_numpy())
    saving = cost(ORDERS)[-12:].mean() - study.values["line"].mean()
    assert study.savings.loc["current", "saving"] == pytest.approx(saving)


@pytest.mark.parametrize("current", ["ordered", LONG["ordered"], BOOK.assign(buyer="Sales"), ORDERS])
def test_each_form_meets_a_long_history(current):
    table = LONG.sample(frac=1, random_state=1)
    features = table[["week", "item", "sun", *["ordered"] * isinstance(current, str)]]
    study = compare(current, features, table["sold"], **ROLES)
    assert study.current.decisions.to_numpy() == pytest.approx(ORDERS[-12:].to_numpy())
    assert study.scope.features == ["sun"]


def test_columns_and_a_fixed_decision():
    study = compare({item: f"{item} made" for item in ITEMS}, X.join(ORDERS.add_suffix(" made")), Y)
    assert study.current.decisions.to_numpy() == pytest.approx(ORDERS[-12:].to_numpy())
    assert list(study.planner.decide(X[-1:])) == ITEMS
    fixed = {"pie": 75, "rye": 35, "bun": 55}
    for current in fixed, pd.Series(fixed):
        values = compare(current).current.rows["validated"]
        assert values.to_numpy() == pytest.approx(cost(pd.Series(fixed)[ITEMS])[-12:].to_numpy())


@pytest.mark.parametrize("tables", [(X, Y), (X.reset_index(drop=True), Y.reset_index(drop=True))])
def test_a_long_plan_of_the_winner_saves_nothing(tables):
    planner = leopt.Prescriber(PROBLEM, leopt.PointForecast()).fit(*(table[:28] for table in tables))
    study = compare(planner.decide(tables[0][28:], layout="long"), *tables)
    assert study.verdict.startswith("Keep your current policy: nothing that was tried did better.")


@pytest.mark.parametrize("current", [ORDERS, BOOK])
def test_a_plan_for_a_horizon_takes_each_period_from_its_date(current):
    problem = shop((2, 3), [range(2), ITEMS])
    study = compare(current, problem=problem, horizon=2)
    expected = cost(ORDERS)[-12:].to_numpy().reshape(-1, 2).sum(axis=1)
    assert study.current.rows["validated"].to_numpy() == pytest.approx(expected)
    assert "per 2-week plan" in study.verdict


def test_absent_orders_are_zeros_only_where_the_history_says_so():
    book = BOOK[(BOOK["week"] != DATES[-3]) | (BOOK["item"] != "bun")]
    tables = LONG[["week", "item", "sun"]], LONG["sold"]
    with pytest.raises(leopt.InputError, match=r"no decision on order\[bun\] for 2025-09-22"):
        compare(book, *tables, **ROLES)
    assert compare(book, *tables, **ROLES, missing="zero").current.decisions.loc[DATES[-3], "bun"] == 0


def test_an_undated_table_is_one_decision_that_must_cover_every_series():
    standing = pd.DataFrame({"item": ITEMS[::-1], "ordered": [70, 50, 30]})
    problem = shop(labels=pd.Index(ITEMS, name="item"))
    assert (compare(standing, problem=problem).current.decisions == [30, 50, 70]).all(axis=None)
    with pytest.raises(leopt.InputError, match=r"no row for order\[rye\]"):
        compare(standing[:2], problem=problem)


@pytest.mark.parametrize(
    ("current", "message"),
    [
        ("made", "current.*'made'"),
        (ORDERS[-5:], "no decision for 2025-07-21, nor for 6 more"),
        (ORDERS.drop(columns="pie"), "no column for 'pie'"),
        (pd.concat([BOOK, BOOK[:1]]), "more than one row for 2025"),
        (ORDERS.astype(object).mask(ORDERS > 80, "n/a"), "'n/a' in 'pie', which is no quantity"),
        (ORDERS.reset_index(drop=True), "none of the dates or the row labels"),
        (BOOK.rename(columns={"week": "sent"}).assign(due=DATES[0]), "which column of current has the time"),
        (lambda X: 0, "current must be a function policy"),
    ],
)
def test_what_cannot_be_matched_is_named(current, message):
    with pytest.raises(leopt.InputError, match=message):
        compare(current)


def test_the_recommendation_follows_the_evidence():
    def first(current, **options):
        return compare(current, units="EUR", **options).summary().sentences[0]

    assert first(ORDERS).startswith("Switch to 'line': it saves ")
    assert " EUR a week against your current policy (95% interval " in first(ORDERS)
    assert first(Y).startswith("Keep your current policy: it does better than 'line' by ")
    near = compare(None).trials["line"].decisions + RNG.normal(0, 0.1, (12, 3))
    assert first(near).startswith("No saving is shown against your current policy")
    strict = shop(rules=lambda order, demand: [order >= demand])
    assert first(Y + 1, problem=strict).startswith("Do not use 'line'")


def test_a_past_decision_that_breaks_the_model_is_counted_and_explained():
    problem = shop(rules=lambda order, demand: [cp.sum(order) <= 400])
    study = compare(ORDERS.mul(1 + 9 * (DATES[-2] == DATES), axis=0), problem=problem)
    assert "your current policy were infeasible on 1 of 12 weeks" in study.verdict
    assert any("first infeasible decision is that for 2025-09-29" in note for note in study.notes)


def test_a_backtest_plays_past_orders_and_history_alone_with_their_own_stock():
    stock, demand = (cp.Parameter(name=name, nonneg=True) for name in ("stock", "demand"))
    order = cp.Variable(name="order", nonneg=True)
    net = stock + order - demand
    problem = leopt.from_cvxpy(cp.Problem(cp.Minimize(cp.pos(net) + 3 * cp.neg(net))), [order], [demand])
    options = {"start": -8, "refit": None, "known": {"stock": 5}, "state": {stock: cp.pos(net)}}
    result, alone = (
        leopt.backtest(leopt.Prescriber(problem, one), X, Y["rye"], current=ORDERS["rye"], **options)
        for one in (leopt.Residuals(), leopt.Empirical())
    )
    left = 5
    costs = []
    for change in (ORDERS - Y)["rye"][-8:]:
        costs.append(max(left + change, -3 * (left + change)))
        left = max(left + change, 0)
    assert result.current.values.to_numpy() == pytest.approx(costs)
    assert result.history_alone.values.to_numpy() == pytest.approx(alone.values.to_numpy())
    assert result.savings["saving"].tolist() == pytest.approx(
        [np.mean(costs) - result.mean, alone.mean - result.mean]
    )
    assert list(alone.savings.index) == ["current"]


def test_history_alone_never_stops_a_backtest():
    """It must cover the largest demand on record, for which the coming weeks have no room."""
    room = cp.Parameter(name="room", nonneg=True)
    problem = shop(rules=lambda order, demand: [order >= demand - 5, order <= room])
    planner = leopt.Prescriber(problem, leopt.PointForecast(), known={"room": "room"})
    rooms = X.assign(room=Y["pie"] + 1)
    result = leopt.backtest(planner, rooms, Y, start=-5, refit=None, on_infeasible="raise")
    assert (result.infeasible, result.history_alone.infeasible > 0) == (0, True)


@pytest.mark.parametrize("memory", [0, 0.6])
def test_the_saving_of_a_lucky_winner_keeps_its_level(memory):
    """Six equal candidates save nothing. An interval that ignores the choice shows a saving far too often."""
    rng = np.random.default_rng(0)
    evidence = Evidence(Dependence.in_order(100))
    shown = []
    for _ in range(200):
        rival, *costs = signal.lfilter([1], [1, -memory], rng.normal(size=(7, 100)))
        best, *others = sorted(costs, key=np.mean)
        shown.append([lead_of_the_best(rival, best, own, evidence, 0.9)[1] > 0 for own in (others, [])])
    honest, naive = np.mean(shown, axis=0)
    assert honest < 0.085 < 0.12 < naive


def test_copies_of_the_winner_cost_nothing_and_strangers_cost_bonferroni():
    rng = np.random.default_rng(0)
    evidence = Evidence(Dependence(np.arange(4000)))
    best, *others = rng.normal(size=(4, 4000))
    rival = np.zeros(4000)
    value, lower, upper = lead_of_the_best(rival, best, [best, best], evidence, 0.95)
    assert (lower, upper) == pytest.approx(stats.ttest_1samp(-best, 0).confidence_interval(), abs=1e-4)
    wider = lead_of_the_best(rival, best, others, evidence, 0.95)[1]
    assert (value - wider) / stats.sem(best) == pytest.approx(stats.norm.isf(0.025 / 4), rel=0.01)


@pytest.mark.parametrize(
    ("figures", "text"),
    [
        ((516.37, 486.2, 546.9), "520 (490 to 550)"),
        ((12.34, 7.8, 16.9), "12 (8 to 17)"),
        ((4.6, 0.031, 9.2), "5 (0.03 to 9)"),
        ((1234567.8, 1234566.1, 1234569.9), "1,234,567.8 (1,234,566.1 to 1,234,569.9)"),
        ((0.00012345, 0.0001, 0.00016), "0.00012 (0.00010 to 0.00016)"),
        ((3.14159, -np.inf, np.inf), "3.142 (too little data for an interval)"),
    ],
)
def test_a_figure_has_the_digits_that_its_interval_supports(figures, text):
    assert estimate(*figures) == text
