"""How many packs of each item to order now. Demand that finds no stock is lost."""

import cvxpy as cp
import numpy as np

import leopt

LEAD_TIME = 2  # periods until an order arrives: 1 or more
HOLDING = 0.2  # the cost of a unit that is left at the end of a period
LOST_SALE = 1.0  # the margin and goodwill lost with a unit that could not be sold
PACK = 1  # units in a pack, unless your --attributes have a column "pack"
CAPACITY = np.inf  # units in all of one period's orders together


def problem(items):  # items has a row for each series of your table
    n, pack = len(items), np.array(items.get("pack", PACK), float)
    packs = cp.Variable(n, name="packs", integer=True, nonneg=True)  # decided now
    demand = cp.Parameter((LEAD_TIME + 1, n), name="demand", nonneg=True)  # the order serves the last row
    stock = cp.Parameter(n, name="stock", nonneg=True, value=np.zeros(n))  # on hand now
    arriving = cp.Parameter((LEAD_TIME, n), name="arriving", nonneg=True, value=np.zeros((LEAD_TIME, n)))
    capacity = cp.Parameter(name="capacity", value=CAPACITY)
    missed, lost, left = (cp.Variable(n, name=name, nonneg=True) for name in ("missed", "lost", "left"))
    order = cp.multiply(pack, packs)
    constraints = [  # sales are missed before the order arrives, and lost or left over after that
        *(missed >= cp.sum(demand[:t] - arriving[:t], axis=0) - stock for t in range(1, LEAD_TIME + 1)),
        left - lost == stock + cp.sum(arriving, axis=0) + order - (cp.sum(demand, axis=0) - missed),
        (cp.sum(order) <= capacity).set_label("capacity"),
    ]
    cost = cp.sum(LOST_SALE * (missed + lost) + 2 * HOLDING * left)  # a surplus stays about two periods
    state = {stock: cp.pos(stock + arriving[0] - demand[0]), arriving: cp.vstack([arriving, order])[1:]}
    labels = {"packs": items.index, "stock": items.index}
    labels |= {"demand": [range(LEAD_TIME + 1), items.index], "arriving": [range(LEAD_TIME), items.index]}
    model = cp.Problem(cp.Minimize(cost), constraints)
    return leopt.from_cvxpy(model, first_stage=[packs], uncertain=[demand], labels=labels, state=state)


def score(period):  # what one period of a backtest costs
    net = period["stock"] + period["arriving"][0] - period["demand"][0]
    return np.maximum(HOLDING * net, -LOST_SALE * net).sum()
