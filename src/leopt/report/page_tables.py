"""The tables that only the page has, as text. Each is bounded, whatever the size of the study."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from leopt.report.candidates import MAX_CANDIDATES
from leopt.selection.compare import text
from leopt.selection.rounding import between, interval_format, number, number_format, percent, with_sign

if TYPE_CHECKING:
    from leopt.selection.compare.study import Study

MAX_ENTRIES = 200


def decisions(study: Study) -> pd.DataFrame:
    """A row for each entry and a column for each leading candidate. Of many entries, those not always 0."""
    means = study.decisions.iloc[:MAX_CANDIDATES].T.rename(columns=str)
    if len(means) > MAX_ENTRIES:
        means = means.iloc[np.argsort(~means.any(axis=1).to_numpy(), kind="stable")[:MAX_ENTRIES]]
    return means.map(number_format(means, 3))


def _p(value: float) -> str:
    if math.isnan(value):
        return "-"
    return "< 0.001" if value < 0.001 else f"{value:.3f}"


def tests(study: Study) -> pd.DataFrame:
    """The p-values, with a row for each candidate that could be tested."""
    rows: dict[object, dict[str, str]] = {}
    for (name, test), p, rejected, failed in study.tests[["p", "rejected", "failed"]].itertuples():
        cell = _p(p)
        if failed:
            cell += " fails"
        elif rejected:
            cell += " unconfirmed"
        rows.setdefault(name, {})[test.capitalize()] = cell
    table = pd.DataFrame(list(rows.values()), list(map(str, rows)))
    return table[(table != "-").any(axis=1)]


def pairs(study: Study) -> pd.DataFrame:
    """The best candidate against each of the others."""
    found = {pair.Index: pair for pair in study.pairs.itertuples()}
    others = study.table.index[1:]
    rows = []
    for other in others:
        sign = 1 if (study.best, other) in found else -1  # resampling may select the worse of a pair
        pair = found[(study.best, other)[::sign]]
        lower, upper = sorted([sign * pair.lower, sign * pair.upper])
        row = {
            "Behind": with_sign(sign * pair.difference, interval_format(lower, upper)),
            f"{percent(study.confidence)} interval": between(lower, upper),
            "Corrected p": _p(pair.adjusted_p),
            **({"Infeasibility p": _p(pair.infeasible_p)} if study.table["infeasible"].any() else {}),
            "Separated": "yes" if pair.separated else "no",
            "Kruskal–Wallis p": _p(pair.kruskal_p),
        }
        rows.append(row)
    return pd.DataFrame(rows, list(map(str, others)))


def _extent(values: Any) -> str:
    low = np.min(values)
    high = np.max(values)
    return number(low) if low == high else f"from {number(low)} to {number(high)}"


def facts(study: Study) -> dict[str, str]:
    return {
        **text.facts(study),
        **{f"Known: {name}": _extent(value) for name, value in study.known.items()},
        "Selection": "paired tests" if study.selection == "paired" else "resampling",
        "Confidence": percent(study.confidence),
        **({"Margin": number(study.margin)} if study.margin else {}),
        "Seed": str(study.seed),
        "Versions": ", ".join(f"{name} {version}" for name, version in study.versions.items()),
    }
