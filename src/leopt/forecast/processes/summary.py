"""What was learned about each entry, in plain words."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from leopt.core import listing
from leopt.data.features import label_text
from leopt.forecast.auto.covariates import Covariates
from leopt.forecast.processes.base import Entries
from leopt.forecast.processes.choosing import Choice
from leopt.forecast.processes.seasons import Seasons

SHOWN = 12  # entries
_ROWS_FOR_OUTLIERS = 30  # among which a normal error is hardly ever most of the spread
_ERRORS = {0.0: "additive", 0.5: "partly multiplicative", 1.0: "multiplicative"}


def summary(
    choices: Sequence[Choice], entries: Entries, seasons: Seasons, labels: pd.Index, encoding: Covariates
) -> str:
    names = entries.layout.names
    lines = []
    for name, choice in zip(names[:SHOWN], choices, strict=False):
        causes = [
            *_calendar(choice, seasons, labels),
            *_covariates(choice, encoding),
            *_memory(choice, names),
        ]
        equation = choice.equation
        line = f"{name} follows {', '.join(causes)}" if causes else f"{name} is independent by period"
        is_chain = choice.limits.is_discrete and equation.slots
        ending = ", as a Markov chain" if is_chain else ""
        lines.append(f"{line}, with {_ERRORS[equation.spread.share]} errors{ending}.")
    if len(names) > SHOWN:
        lines.append(f"The other {len(names) - SHOWN:,} entries have equations of their own.")
    return "\n".join(lines)


def outlier_notes(choices: Sequence[Choice], names: Sequence[str], labels: pd.Index) -> Iterator[str]:
    for name, choice in zip(names, choices, strict=True):
        squares = np.nan_to_num(choice.equation.errors * choice.sizes) ** 2
        worst = int(squares.argmax())
        if choice.rows.sum() >= _ROWS_FOR_OUTLIERS and squares[worst] > squares.sum() / 2:
            yield (
                f"{name} is {choice.series.outcomes[worst]:g} at {label_text(labels[worst])}, which "
                "makes up most of its spread. If that is a slip, correct it or mark it as unobserved."
            )


def _calendar(choice: Choice, seasons: Seasons, labels: pd.Index) -> Iterator[str]:
    equation = choice.equation
    shape = choice.series.shape
    is_used = (equation.coefficients["seasons"] != 0) | (shape.profile != 0)
    families = choice.series.calendar.columns.family[is_used]
    for family, (season, closed) in enumerate(zip(seasons.all, shape.closed, strict=True), 1):
        if family in families or closed.any():
            yield f"the {season.name}"
    if equation.uses("trend"):
        yield "a trend"
    shifts = np.array(equation.form.shifts, np.int64)[equation.coefficients["shifts"] != 0]
    if len(shifts):
        yield f"a new level from {label_text(labels[shifts[-1]])}"


def _covariates(choice: Choice, encoding: Covariates) -> Iterator[str]:
    read = np.array(encoding.sources, object)[choice.equation.is_read]
    if len(read):
        yield listing(map(repr, dict.fromkeys(read)))


def _memory(choice: Choice, names: Sequence[str]) -> Iterator[str]:
    equation = choice.equation
    for (entry, trace), slope in zip(equation.form.slots, equation.coefficients["memory"], strict=True):
        if slope:
            owner = "its" if entry == equation.form.entry else f"{names[entry]}'s"
            what = ("recent level", "last value", "value before that")[trace.lag]
            yield f"{owner} {what} ({slope:.2f})"
