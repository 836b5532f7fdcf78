"""What `compare` found, as plain data in the user's own sense of the objective."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from leopt.core import Exportable, Risk
from leopt.formats.output import check_page, write_text
from leopt.selection.compare import text

TITLE = "Which candidate decides best?"


class HeldOutRows(NamedTuple):
    """One candidate on the held-out rows. Each table has a row for each, indexed as `Study.values` is."""

    rows: pd.DataFrame
    """`fold`, the `validated` and `predicted` objective, `simulated` (the objective in one scenario drawn
    from the row's own forecast) and `feasible`."""
    decisions: pd.DataFrame
    """A column for each first-stage entry."""
    forecasts: pd.DataFrame
    """A column for each uncertain entry: the scenarios' mean, at the controls that the row really had."""
    residuals: pd.DataFrame
    """The outcomes less the forecasts. Both are NaN for a candidate that only decides."""
    notes: tuple[str, ...]
    """Those of its last fold."""


class FinalScore(NamedTuple):
    """The winner on rows that had no part in the selection."""

    objective: float
    lower: float
    upper: float
    infeasible: float
    """The share of the rows."""
    values: pd.Series
    violations: pd.DataFrame
    """As `Study.violations`, with a row for each chance constraint."""


@dataclass(frozen=True, eq=False, repr=False)
class Study(Exportable):
    """A comparison of candidates on held-out rows, as `compare` returns it.

    Print it for the finding, or call `to_html` for the report. docs/compare.md explains each table's columns.
    """

    best: Any
    """The name of the candidate that was selected."""
    tied: list[Any]
    """The other candidates that the evidence does not rule out, from better to worse."""
    table: pd.DataFrame
    """A row for each candidate, from best to worst."""
    tests: pd.DataFrame
    """A row for each candidate and validation test: the classical `statistic`, `p` and `rejected`, and
    the misfit's `size` and `checked_p`, which say whether it `failed`."""
    violations: pd.DataFrame
    """A row for each candidate and chance constraint: `rate`, `lower`, `upper`, `allowed` and `broken`."""
    pairs: pd.DataFrame
    """A row for each pair of candidates, the `better` and the `worse`."""
    trials: Mapping[Any, HeldOutRows]
    """Each candidate's figures row by row, from best to worst."""
    baselines: pd.DataFrame
    """Each held-out row's objective with `no_features` and with `perfect_foresight`."""
    no_features: float
    """The objective of deciding from the outcomes alone."""
    perfect_foresight: float
    """The objective of deciding with each outcome known."""
    final: FinalScore | None
    """The winner's score on the final test, if rows were kept for one."""
    planner: Any
    """The winner, fitted to every row but those of the final test."""
    maximize: bool
    risk: Risk | None
    """What the objectives measure, if not the mean."""
    selection: str
    """How `best` was chosen: "paired" or "resampling"."""
    confidence: float
    margin: float
    """A lead of at most this rules no candidate out."""
    split: str
    """How the rows were held out, in words."""
    unit: str
    """What one held-out decision is: a "row", a "date" of a long table, or a "horizon"."""
    reference: str | None
    """With controls, the model that says what each row would have shown under another decision."""
    known: Mapping[str, Any]
    """The known data. One that differs by row has a value for each held-out row."""
    notes: tuple[str, ...]
    seed: int
    versions: Mapping[str, str]
    """Of leopt and the libraries that it ran on."""

    @property
    def verdict(self) -> str:
        """The finding in plain words."""
        return " ".join(text.verdict(self))

    @property
    def noun(self) -> str:
        return "profit" if self.maximize else "cost"

    @property
    def objective_name(self) -> str:
        return f"{'mean' if self.risk is None else 'risk-adjusted'} {self.noun}"

    @property
    def values(self) -> pd.DataFrame:
        """The validated objective of each held-out row, with a column for each candidate."""
        columns = [trial.rows["validated"].to_numpy() for trial in self.trials.values()]
        return pd.DataFrame(columns, self.table.index, self.baselines.index).T

    @property
    def decisions(self) -> pd.DataFrame:
        """Each candidate's mean decision over the held-out rows."""
        return pd.DataFrame([trial.decisions.mean() for trial in self.trials.values()], self.table.index)

    def to_frame(self) -> pd.DataFrame:
        """A copy of `table`."""
        return self.table.copy()

    def _exported(self) -> dict[str, Any]:
        """Everything but `planner`."""
        names = ["verdict", *(field.name for field in fields(self) if field.name != "planner"), "decisions"]
        trials = {name: _by_column(trial) for name, trial in self.trials.items()}
        return {name: getattr(self, name) for name in names} | {"trials": trials}

    def to_html(self, path: str | Path | None = None, *, title: str = TITLE) -> str | None:
        """Save the report, one page that works offline, to `path`. Without a path, return its text."""
        from leopt.report.page import study_page

        if path is None:
            return study_page(self, title)
        check_page(Path(path), [])
        write_text(Path(path), study_page(self, title))
        return None

    def __repr__(self) -> str:
        return text.as_text(self)

    def _repr_html_(self) -> str:
        return text.as_html(self)


def _by_column(trial: HeldOutRows) -> dict[str, Any]:
    """Its tables are long, and have the rows of `Study.baselines`, so each is a list for each column."""
    tables = ("rows", "decisions", "forecasts", "residuals")
    return {name: getattr(trial, name).to_dict("list") for name in tables} | {"notes": trial.notes}
