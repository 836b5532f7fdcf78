"""Weekly orders for the store-products of the VN2 inventory challenge, against an analyst's own rule.

An order arrives two weeks after it is placed. A unit left at the end of a week costs 0.2, and a sale that is
lost costs 1. A week out of stock says nothing of demand, so the fits leave it out, and the replay plays it
at its recorded sales of zero. Demand that is missed before an order arrives is not made up from it.

A replay starts with stock of twice the 13-week mean, and one mean on its way, both rounded up. A stock
balance for each week would give the same orders as the one balance below, but more slowly.
"""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import cvxpy as cp
import numpy as np
import pandas as pd
from scipy import stats

import leopt
from leopt.examples.findings import Findings

HOLDING = 0.2
LOST_SALE = 1
LEAD_TIME = 2
WEEKS = LEAD_TIME + 1  # this one, the next, and the one that an order serves
# A surplus is taken to stay a second week. On two replays of 2022, that saved 9 and 12% against one week,
# and half a week more would have saved another 1 and 2%.
LINGERING = HOLDING
ORDERS = 26
RECENT_WEEKS = 13
KEYS = ["Store", "Product"]


def model(series: pd.MultiIndex) -> tuple[leopt.Problem, dict[str, Any]]:
    """The problem, and the `state` and `score` by which a backtest carries out its first week."""
    count = len(series)
    stock = cp.Parameter(count, name="stock", nonneg=True)  # with this week's delivery
    pipeline = cp.Parameter(count, name="pipeline", nonneg=True)  # next week's delivery
    demand = cp.Parameter((WEEKS, count), name="demand", nonneg=True)
    order = cp.Variable(count, name="order", integer=True, nonneg=True)
    missed = cp.Variable(count, name="missed", nonneg=True)  # the sales lost before the order arrives
    left = cp.Variable(count, name="left", nonneg=True)  # after the week that it serves
    lost = cp.Variable(count, name="lost", nonneg=True)  # in that week

    # One balance over all three weeks, and not one a week, makes this simple recourse, which a sort solves.
    constraints = [
        missed >= demand[0] - stock,
        missed >= demand[0] + demand[1] - stock - pipeline,
        left - lost == stock + pipeline + order - (cp.sum(demand, axis=0) - missed),
    ]
    cost = cp.sum(LOST_SALE * (missed + lost) + (HOLDING + LINGERING) * left)
    labels = {"demand": [range(WEEKS), series]} | {name: [series] for name in ("order", "stock", "pipeline")}
    problem = leopt.from_cvxpy(cp.Problem(cp.Minimize(cost), constraints), [order], [demand], labels=labels)

    net = stock - demand[0]
    state = {stock: cp.pos(net) + pipeline, pipeline: order}
    return problem, {"state": state, "score": cp.sum(HOLDING * cp.pos(net) + LOST_SALE * cp.neg(net))}


def read(sales: Path, in_stock: Path, groups: Path) -> pd.DataFrame:
    """A row for each week and series, from the challenge's files, which have a column for each week."""
    sold = pd.read_csv(sales).melt(KEYS, var_name="week", value_name="sales")
    stocked = pd.read_csv(in_stock).melt(KEYS, var_name="week", value_name="in_stock")
    table = sold.merge(stocked).merge(pd.read_csv(groups)[[*KEYS, "Department"]])
    return table.astype({"week": "datetime64[s]", "Department": "category"})


def generated_table(seed: int = 0) -> pd.DataFrame:
    """Three years of twelve series that share a season, and whose levels wander."""
    rng = np.random.default_rng(seed)
    weeks = pd.date_range("2021-04-12", periods=157, freq="7D")
    table = pd.MultiIndex.from_product([weeks, range(3), range(4)], names=["week", *KEYS]).to_frame(
        index=False
    )
    season = 1 + 0.4 * np.cos(2 * np.pi * weeks.day_of_year.to_numpy() / 365)
    level = np.exp(rng.normal(1, 1, 12) + rng.normal(0, 0.05, (len(weeks), 12)).cumsum(axis=0))
    demand = rng.poisson(rng.gamma(4, season[:, None] * level / 4)).ravel()
    in_stock = rng.random(len(table)) > 0.03
    return table.assign(sales=demand * in_stock, in_stock=in_stock)


def seasonal_rule(X: pd.DataFrame, Y: pd.Series, X_next: pd.DataFrame, known: Mapping[str, Any]) -> Any:
    """Order up to the 5/6 quantile of Poisson demand, from the stock as projected to the day of delivery.

    Each series is forecast by its 13-week mean, and a seasonal index that all series share.
    """
    sales = pd.DataFrame(Y.to_numpy().reshape(X["week"].nunique(), -1))  # NaN where out of stock
    past, coming = (pd.DatetimeIndex(rows["week"].unique()).isocalendar().week for rows in (X, X_next))
    index = sales.mean(axis=1).groupby(past.to_numpy()).mean()
    level = sales.div(index[past].to_numpy(), axis=0).tail(RECENT_WEEKS).mean().fillna(0)
    now, then, served = np.outer(index.reindex(coming, fill_value=index.mean()), level)
    left = np.maximum(np.maximum(known["stock"] - now, 0) + known["pipeline"] - then, 0)
    wanted = stats.poisson.ppf(LOST_SALE / (LOST_SALE + HOLDING), served)
    return np.maximum(wanted - left, 0).round()


def replay(table: pd.DataFrame, start: str, forecaster: Any = None, orders: int = ORDERS) -> leopt.Backtest:
    """So many weeks from `start` on, played on the recorded sales, with the seasonal rule as the baseline."""
    first = pd.Timestamp(start)
    table = table[table["week"] < first + pd.Timedelta(weeks=orders)]
    sales = table.assign(sales=table["sales"].where(table["in_stock"])).pivot(
        index="week", columns=KEYS, values="sales"
    )
    recent = sales[sales.index < first].tail(RECENT_WEEKS).mean().fillna(0).to_numpy()
    problem, week = model(sales.columns)
    planner = leopt.Prescriber(
        problem, forecaster, time="week", keys=KEYS, observed="in_stock", horizon=WEEKS
    )
    return leopt.backtest(
        planner,
        table.drop(columns="sales"),
        table["sales"],
        baseline=seasonal_rule,
        history_alone=False,
        start=first,
        known={"stock": np.ceil(2 * recent), "pipeline": np.ceil(recent)},
        replay="recorded",
        **week,
    )


def weekly_cost(result: leopt.Backtest) -> float:
    """The mean over the weeks that its orders could reach."""
    return float(result.values.iloc[LEAD_TIME:].mean())


def run(*files: Path) -> Findings:
    from leopt.report import backtest_plot

    table = read(*files) if files else generated_table()
    result = replay(table, "2023-10-02")
    assert result.baseline
    costs = {"leopt": weekly_cost(result), "seasonal rule": weekly_cost(result.baseline)}
    low, high = result.difference_interval
    summary = (
        f"{ORDERS} weekly orders for {result.decisions.shape[1]} series of {'VN2' if files else 'generated'} "
        f"sales. Over all the weeks, leopt's cost less the rule's is {result.difference:.1f} a week (95% "
        f"interval {low:.1f} to {high:.1f})."
    )
    frame = pd.Series(costs, name="cost").rename_axis("policy").to_frame().round(1)
    return Findings(
        summary, {"Weekly cost, from the first delivery on": frame}, lambda: backtest_plot(result)
    )
