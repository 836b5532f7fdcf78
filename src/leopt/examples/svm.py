"""The support vector machine as a stochastic program (Deng, Liu and Sen, Example 3).

The hyperplane is the decision, a labelled point is a scenario, and its hinge loss is the recourse cost.
"""

from pathlib import Path

import cvxpy as cp
import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from sklearn.svm import SVC

import leopt
from leopt.core import Floats, Problem
from leopt.examples.findings import Findings, panel
from leopt.report.style import BLUE, ORANGE

FEATURES = ["variance", "skewness", "kurtosis", "entropy"]


def svm_problem(features: int) -> Problem:
    """Minimize `|slope|² / 2 + gamma E max(0, 1 - label (slope · point + intercept))`."""
    slope = cp.Variable(features, name="slope")
    intercept = cp.Variable(name="intercept")
    signed = cp.Parameter(features, name="signed")  # label times point: a model is affine in its data
    label = cp.Parameter(name="label", bounds=[-1, 1])
    gamma = cp.Parameter(name="gamma", nonneg=True, value=1)
    hinge = cp.pos(1 - signed @ slope - label * intercept)
    model = cp.Problem(cp.Minimize(cp.sum_squares(slope) / 2 + gamma * hinge))
    return leopt.from_cvxpy(model, first_stage=[slope, intercept], uncertain=[signed, label])


problem = svm_problem(len(FEATURES))


def scenarios(points: Floats, labels: Floats) -> leopt.Scenarios:
    """From `(n, features)` points and `(n,)` labels of -1 and 1."""
    return leopt.Scenarios(np.column_stack([labels[:, None] * points, labels]))


def banknotes(path: str | Path) -> tuple[Floats, Floats]:
    """The points and labels in UCI's banknote authentication data, which has no header."""
    table = pd.read_csv(path, header=None).set_axis([*FEATURES, "class"], axis=1).astype(float)
    return table[FEATURES].to_numpy(), np.where(table["class"] > 0, 1.0, -1.0)


def run(path: Path) -> Findings:
    points, labels = banknotes(path)
    gamma = len(points)  # scikit-learn sums the losses, so this is its C = 1
    solution = leopt.solve(problem, scenarios(points, labels), known={"gamma": gamma})
    assert solution.decision
    svc = SVC(kernel="linear", C=1, tol=1e-8).fit(points, labels)

    rows = {}
    for name, plane in ("leopt", solution.decision.vector), ("SVC", np.append(svc.coef_, svc.intercept_)):
        margins = labels * (points @ plane[:-1] + plane[-1])
        objective = plane[:-1] @ plane[:-1] / 2 + gamma * np.maximum(1 - margins, 0).mean()
        rows[name] = [*plane, objective, np.mean(margins > 0)]
    table = pd.DataFrame(
        rows, pd.Index([*FEATURES, "intercept", "objective", "training accuracy"], name="of")
    )
    summary = (
        f"With a scenario for each of {len(points):,} banknotes, the optimum is {solution.objective:.6f}. "
        f"scikit-learn's SVC with C = 1 reaches {table.SVC['objective']:.6f}."
    )
    scores = points @ solution.decision["slope"] + solution.decision["intercept"]
    return Findings(summary, {"Hyperplanes": table}, lambda: _plot(scores, labels))


def _plot(scores: Floats, labels: Floats) -> Figure:
    axes = panel(xlabel="slope · point + intercept", ylabel="Banknotes")
    classes = [scores[labels < 0], scores[labels > 0]]
    axes.hist(classes, 60, stacked=True, color=[BLUE, ORANGE], label=["label -1", "label 1"])
    axes.axvspan(-1, 1, color="0.88", zorder=0, label="margin")
    axes.legend(frameon=False)
    return axes.figure
