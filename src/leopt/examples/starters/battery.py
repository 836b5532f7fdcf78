"""What a battery bids to buy and sell in each hour of tomorrow, at whatever price the market sets."""

import cvxpy as cp

import leopt

POWER = 1.0  # MW
ENERGY = 4.0  # MWh
EFFICIENCY = 0.94  # of charging, and again of discharging
WEAR = 8.0  # the cost of each MWh that is sold
RESERVE = 2.0  # MWh to keep for the next day, or the plan would sell all that it has
STEP = 1.0  # hours in a row of your table: 0.25 for quarters of an hour


def problem(items):  # items has a row for each hour of the day, in order
    n = len(items)
    buy = cp.Variable(n, name="buy", nonneg=True)  # MWh, decided now
    sell = cp.Variable(n, name="sell", nonneg=True)
    price = cp.Parameter(n, name="price")  # learned from history, and it may be negative
    charge = cp.Parameter(name="charge", value=RESERVE)  # MWh at the start of the day

    stored = charge + cp.cumsum(EFFICIENCY * buy - sell / EFFICIENCY)  # at the end of each hour
    constraints = [
        (buy + sell <= POWER * STEP).set_label("power"),
        (stored <= ENERGY).set_label("full"),
        (stored >= 0).set_label("empty"),
        (stored[-1] >= RESERVE).set_label("reserve"),
    ]
    model = cp.Problem(cp.Maximize(price @ (sell - buy) - WEAR * cp.sum(sell)), constraints)
    labels = dict.fromkeys(["buy", "sell", "price"], items.index)
    state = {charge: stored[-1]}  # a backtest starts each day where the last one ended
    return leopt.from_cvxpy(model, first_stage=[buy, sell], uncertain=[price], labels=labels, state=state)
