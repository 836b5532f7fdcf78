"""What `leopt decide` reads for a multistage model: the coming periods, and the outcome just seen."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import pandas as pd

from leopt.cli.flags import assignments, literal
from leopt.cli.inputs.columns import Columns
from leopt.cli.inputs.history import indexed, read_features
from leopt.cli.inputs.known import read_known
from leopt.cli.inputs.upcoming import Upcoming, by_columns
from leopt.cli.planner_options import ForecastChoice
from leopt.core import InputError, Problem
from leopt.formats.tables import Table


def reads_calendar(choice: ForecastChoice) -> bool:
    """Whether it stands for a process that finds its seasons itself."""
    return choice.forecaster in ("auto", "empirical") or (
        choice.forecaster == "point" and not choice.regressor
    )


def as_read(choice: ForecastChoice) -> ForecastChoice:
    """The forecaster whose columns the process takes: as `auto` does, it needs the time."""
    return replace(choice, forecaster="auto") if reads_calendar(choice) else choice


def read_periods(table: Table | None, columns: Columns, problem: Problem, known: Sequence[str]) -> Upcoming:
    """`--for` has the rows of the first periods. It may leave out all the features, but not only some."""
    X = pd.DataFrame()
    if table:
        features = [*columns.named("number", "flag", "category"), *columns.forecasts.columns, *columns.dates]
        names = [*features, *columns.attributes] if any(map(table.find, features)) else []
        names += [name for name in columns.named("time", "key") if columns.keys or table.find(name)]
        X = read_features(columns, table, list(dict.fromkeys(names)))
    values, notes = read_known(known, problem, table, columns)
    values = by_columns(values, X)
    return Upcoming(X=indexed(columns, X) if table else None, known=values, notes=notes)


def parse_outcome(items: Sequence[str]) -> dict[str, Any] | None:
    outcome = {name: literal(text) for name, text in assignments("--outcome", items).items()}
    for name, value in outcome.items():
        if value is None:
            raise InputError(f"--outcome {name} needs a number, or a list such as 1,2.5,3.")
    return outcome or None
