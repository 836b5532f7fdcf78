"""LEO-Wyndor (Deng, Liu and Sen, Example 7): buy advertising now, then make the doors that it sells.

Money is in thousands of dollars. The plant capacities are those that the authors solved with, twice the
ones in their table 4.

The forecasters have the paper's names. DF is the point forecast, NDC has random coefficients, and EAE adds
empirical residuals. No row is removed as an outlier. One reference model, OLS, says what each held-out row
would have sold under a candidate's advertising.
"""

from pathlib import Path

import cvxpy as cp
import pandas as pd

import leopt
from leopt.examples.findings import Findings
from leopt.report import distribution_plot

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


def study(path: str | Path, seed: int = 0) -> "leopt.Study":
    """The paper's three error models, trained on the first half of the rows and validated on the rest."""
    candidates = {
        "DF": leopt.PointForecast(),
        "NDC": leopt.RandomCoefficients(seed=seed),
        "EAE": leopt.Residuals(kind="empirical"),
    }
    return leopt.compare(problem, candidates, *history(path), controls=CONTROLS, cv=0.5, seed=seed)


def run(path: Path, seed: int = 0) -> Findings:
    found = study(path, seed)
    order = ["DF", "NDC", "EAE"]
    figures = found.table.drop(columns=["status", "flagged", "failed_tests"])
    tables = {
        "Table 5: decisions and objectives": found.decisions.join(figures).T[order].rename_axis("of"),
        "Table 6: validation tests": found.tests.loc[order, ["statistic", "p", "rejected", "failed"]],
        "Table 7: pairs": found.pairs[["kruskal_p", "paired_p", "adjusted_p", "difference", "wins"]],
    }
    return Findings(found.verdict, tables, lambda: distribution_plot(found))
