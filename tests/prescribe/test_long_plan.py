"""The long layout says what the wide one does, in the user's keys, and is read back wherever that is."""

import io

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest

import leopt
from leopt.examples import bakery

STORES = [30, 10, 20]
PRODUCTS = ["tea", "coffee"]
PAIRS = pd.MultiIndex.from_tuples([(30, "tea"), (10, "coffee"), (10, "tea"), (20, "tea")])
KEYS = ["store", "product"]


def sales(pairs, days=12):
    """Each series sells a constant amount, which is then its best order."""
    dates = pd.date_range("2025-03-01", periods=days, tz="Europe/Paris")
    table = pd.DataFrame([(day, *pair) for day in dates for pair in pairs], columns=["day", *KEYS])
    return table.astype({"product": "category", "store": "int32"}), amount(table)


def amount(table):
    return table["store"] + (table["product"] == "tea")


def newsvendor(shape, labels, order_labels, *others):
    order = cp.Variable(shape, name="order", integer=True)
    demand = cp.Parameter(shape, name="demand")
    cost = cp.sum(cp.abs(order - demand)) + sum(cp.sum(cp.abs(one - 1.5)) for one in others)
    labels = ({"demand": labels} if labels is not None else {}) | order_labels
    return leopt.from_cvxpy(cp.Problem(cp.Minimize(cost)), [order, *others], [demand], labels=labels)


def planner(problem, X, Y, **options):
    return leopt.Prescriber(problem, leopt.Empirical(), time="day", keys=KEYS, **options).fit(X, Y)


def through_csv(plan):
    return pd.read_csv(io.StringIO(plan.sample(frac=1, random_state=0).to_csv(index=False)))


def assert_reads_back(problem, long, wide):
    for table in long, through_csv(long):
        read = leopt.Decision.parse(problem.decisions, table, problem.uncertain)
        np.testing.assert_allclose(read.vector, wide.iloc[0], atol=1e-7)


GRID = pd.MultiIndex.from_product([STORES, PRODUCTS])


@pytest.mark.parametrize(
    ("pairs", "shape", "labels", "order_labels"),
    [
        (GRID, (3, 2), [STORES, PRODUCTS], {"order": [STORES, PRODUCTS]}),
        (GRID, (3, 2), [STORES, PRODUCTS], {}),
        (GRID, (3, 2), None, {}),
        (PAIRS, 4, PAIRS, {"order": PAIRS}),
        (PAIRS, 4, PAIRS, {}),
        (PAIRS, 4, None, {}),
    ],
)
def test_each_row_has_the_users_keys_and_its_own_quantity(pairs, shape, labels, order_labels):
    X, Y = sales(pairs)
    problem = newsvendor(shape, labels, order_labels)
    fitted = planner(problem, X, Y)
    plan = fitted.decide(X.tail(2 * len(pairs)), layout="long")
    assert list(plan.columns) == ["day", *KEYS, "variable", "quantity"]
    assert plan.dtypes[:3].equals(X.dtypes)
    assert plan["quantity"].dtype == np.int64
    assert plan["quantity"].tolist() == amount(plan).tolist()
    assert len(plan.merge(X)) == 2 * len(pairs)
    assert_reads_back(problem, plan[: len(pairs)], fitted.decide(X.tail(len(pairs))))
    assert len(leopt.gap_bounds(problem, plan, np.ones((3, len(pairs))), batches=2, batch_size=2)) == 2


def test_without_rows_it_is_dated_with_the_next_period():
    X, Y = sales(PAIRS)
    later = planner(newsvendor(4, PAIRS, {}), X[:-4], Y[:-4]).append(X[-4:], Y[-4:])
    plan = later.decide(layout="long")
    assert (plan["day"] == X["day"].max() + pd.Timedelta(days=1)).all()
    assert plan["quantity"].tolist() == amount(plan).tolist()


def test_added_variables_rename_no_column():
    X, Y = sales(PAIRS)
    others = {"truck": 3, "shift": 3, "budget": (), "lane": (3, 3), "spare": 5}
    variables = [cp.Variable(shape, name=name) for name, shape in others.items()]
    labels = {"truck": STORES, "shift": pd.Index([10, 20, 30], name="start"), "lane": [STORES, STORES]}
    problem = newsvendor(4, PAIRS, labels | {"order": PAIRS}, *variables)
    fitted = planner(problem, X, Y)
    plan = fitted.decide(X.tail(4), layout="long")
    assert list(plan.columns) == ["day", *KEYS, "start", "label", "variable", "quantity"]
    filled = plan.set_index("variable").notna().groupby("variable").all()
    assert {name: list(filled.columns[own][1:-1]) for name, own in filled.iterrows()} == {
        "order": KEYS,
        "truck": ["store"],
        "shift": ["start"],
        "budget": [],
        "lane": ["store", "label"],
        "spare": ["label"],
    }
    assert plan["store"].dtype == "Int32"
    assert_reads_back(problem, plan, fitted.decide(X.tail(4)))
    alone = planner(newsvendor(4, PAIRS, {"order": PAIRS}), X, Y).decide(X.tail(4), layout="named")
    assert list(fitted.decide(X.tail(4), layout="named").columns[:4]) == list(alone.columns)


@pytest.mark.parametrize("labels", [[PAIRS, ["now", "later"]], None])
def test_an_axis_of_periods_gives_each_row_its_date(labels):
    X, Y = sales(PAIRS)
    Y = Y + X["day"].dt.day
    problem = newsvendor((4, 2), labels, {})
    fitted = leopt.Prescriber(problem, leopt.PointForecast(), time="day", keys=KEYS, horizon=2)
    X = X.assign(number=X["day"].dt.day)
    plan = fitted.fit(X[:-8], Y[:-8]).decide(X[-8:], layout="long")
    assert plan["day"].tolist() == X["day"][-8:].tolist()
    assert plan["quantity"].tolist() == (amount(plan) + plan["day"].dt.day).tolist()
    assert_reads_back(problem, plan, fitted.decide(X[-8:]))


def test_a_wide_table_gives_its_columns_name_and_no_noise():
    X, Y = bakery.generated_history(30)
    fitted = leopt.Prescriber(bakery.problem, leopt.Empirical()).fit(X, Y.rename_axis(columns="bread"))
    plan = fitted.decide(X[-2:], known={"oven": [0, 100]}, layout="long")
    assert list(plan.columns) == ["date", "bread", "variable", "quantity"]
    assert plan["quantity"][:3].map(repr).tolist() == ["0.0"] * 3
    assert plan["quantity"].sum() == pytest.approx(100)
    assert fitted.decide(X[:0], layout="long").columns.equals(plan.columns)
    with pytest.raises(leopt.InputError, match="layout"):
        fitted.decide(X, layout="tall")


def test_a_known_parameter_that_is_a_control_has_its_keys():
    X, _ = sales(PAIRS, 30)
    X["price"] = np.random.default_rng(0).choice([2.0, 3.0], len(X))
    order = cp.Variable(4, name="order", nonneg=True)
    price = cp.Parameter(4, name="price", nonneg=True)
    demand = cp.Parameter(4, name="demand", nonneg=True)
    model = cp.Problem(cp.Maximize(price @ cp.minimum(order, demand) - cp.sum(order)))
    problem = leopt.from_cvxpy(model, [order], [demand], labels={"demand": PAIRS, "price": PAIRS})
    controls = {"price": ("price", [2, 3])}
    fitted = leopt.Prescriber(problem, leopt.PointForecast(), controls, time="day", keys=KEYS)
    plan = fitted.fit(X, amount(X) - X["price"]).decide(X.tail(4), layout="long")
    table = plan.pivot(index=KEYS, columns="variable", values="quantity").reset_index()
    assert (table["price"] == 3).all()
    np.testing.assert_allclose(table["order"], amount(table) - 3, atol=1e-3)
    read = leopt.Decision.parse(fitted.adapter_.decisions, through_csv(plan), problem.uncertain)
    np.testing.assert_allclose(read.vector, fitted.decide(X.tail(4)).iloc[0])


def test_a_multistage_plan_keeps_its_policy():
    order = cp.Variable(name="order", nonneg=True)
    stock = cp.Parameter(name="stock")
    demand = cp.Parameter(name="demand")
    left = stock + order - demand
    period = leopt.from_cvxpy(cp.Problem(cp.Minimize(cp.abs(left))), [order], [demand], state={stock: left})
    history = pd.Series(7.0, pd.period_range("2024-01", periods=12, freq="M", name="month"))
    fitted = leopt.Prescriber(leopt.Multistage(period, 2), leopt.Empirical()).fit(None, history)
    plan = fitted.decide(known={"stock": 2}, layout="long")
    assert plan.to_csv(index=False).split() == ["month,variable,quantity", "2025-01,order,5.0"]
    assert plan.policy.decision["order"] == pytest.approx(5)


def test_it_is_saved_with_its_types_and_an_edit_loses_its_figures(tmp_path):
    X, Y = sales(PAIRS)
    problem = newsvendor(4, PAIRS, {}, cp.Variable(name="budget"))
    plan = planner(problem, X, Y).decide(X.tail(12), layout="long")
    path = tmp_path / "plan.json"
    leopt.save(plan, path)
    pd.testing.assert_frame_equal(leopt.load(path).decisions, plan, check_categorical=False)
    plan.loc[14, "quantity"] = 99
    leopt.save(plan[5:].assign(note="sent"), path)
    assert leopt.load(path).status == ["optimal", "edited"]
    leopt.save(plan[:5], path)
    assert leopt.evaluate(problem, leopt.load(path), [[31, 10, 11, 21]]).mean == pytest.approx(0)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda plan: plan[1:], r"no row for order\[30,tea\]"),
        (lambda plan: plan.iloc[[0, 0, 1, 2]], r"more than one row for order\[30,tea\]"),
        (lambda plan: pd.concat([plan, plan]), "Select the rows of one date"),
        (lambda plan: plan.replace({"store": {30: 31}}), "'31,tea' in store, product"),
        (lambda plan: plan.drop(columns="store"), "no column with the labels of order"),
        (lambda plan: plan.assign(variable="buy"), "'buy', but the variables are 'order'"),
        (lambda plan: plan.assign(quantity=[1, None, 2, 3]), "row 1 is missing"),
    ],
)
def test_a_long_decision_that_does_not_fit_is_refused(change, message):
    X, Y = sales(PAIRS)
    problem = newsvendor(4, PAIRS, {"order": PAIRS})
    plan = planner(problem, X, Y).decide(X.tail(4), layout="long")
    assert leopt.evaluate(problem, plan.drop(columns="variable"), [[31, 10, 11, 21]]).mean == 0
    with pytest.raises(leopt.InputError, match=message):
        leopt.evaluate(problem, change(plan), [[31, 10, 11, 21]])
