"""LEO-Wyndor (Deng, Liu and Sen, Example 7): buy advertising now, then make the doors that it sells.

Money is in thousands of dollars. The plant capacities are those that the authors solved with, twice the
ones in their table 4.
"""

from pathlib import Path

import cvxpy as cp
import pandas as pd

import leopt

tv = cp.Variable(name="tv", bounds=[0.7, 296.4])  # advertising slots
radio = cp.Variable(name="radio", bounds=[0, 49.6])
aluminium = cp.Variable(name="aluminium", nonneg=True)  # batches of doors, made once sales are known
wood = cp.Variable(name="wood", nonneg=True)
sales = cp.Parameter(name="sales")

model = cp.Problem(
    cp.Maximize(3 * aluminium + 5 * wood - 0.1 * tv - 0.5 * radio),
    [
        tv + radio <= 200,
        tv >= 0.5 * radio,
        aluminium <= 8,
        2 * wood <= 24,
        3 * aluminium + 2 * wood <= 36,
        aluminium + wood <= sales,
    ],
)
problem = leopt.from_cvxpy(model, first_stage=[tv, radio], uncertain=[sales])

CONTROLS = {"TV": "tv", "Radio": "radio"}
TRAINING_ROWS = 100


def history(path: str | Path) -> tuple[pd.DataFrame, pd.Series]:
    """The features and the sales in Advertising.csv, from An Introduction to Statistical Learning."""
    table = pd.read_csv(path)
    return table[list(CONTROLS)], table["Sales"]
