"""What to charge for each item, and how much of it to order, where the price moves demand.

The model is written for given prices. `--ladder price=2,2.5,3` lets leopt choose among those, and
`--control price=price` anywhere in their past range.
"""

import cvxpy as cp
import numpy as np

import leopt

COST = 1.2  # of a unit, unless the table has a column "cost"
SALVAGE = 0.25  # the share of its cost that an unsold unit brings back
SHELF = np.inf  # units of all items together


def problem(items):  # items has a row for each series of your table
    n = len(items)
    cost = np.broadcast_to(items.get("cost", COST), n)
    order = cp.Variable(n, name="order", integer=True, nonneg=True)  # decided now
    price = cp.Parameter(n, name="price", nonneg=True)  # decided now too, as a control
    demand = cp.Parameter(n, name="demand", nonneg=True)  # learned from history, at each price
    shelf = cp.Parameter(name="shelf", value=SHELF)
    sold = cp.Variable(n, name="sold", nonneg=True)  # follows from the demand

    profit = price @ sold + SALVAGE * cost @ (order - sold) - cost @ order
    constraints = [sold <= order, sold <= demand, (cp.sum(order) <= shelf).set_label("shelf")]
    labels = dict.fromkeys(["order", "price", "demand", "sold"], items.index)
    model = cp.Problem(cp.Maximize(profit), constraints)
    return leopt.from_cvxpy(model, first_stage=[order], uncertain=[demand], labels=labels)
