"""What `compare` found, as plain data in the user's own sense of the objective."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from leopt.core import Risk
from leopt.data.features import label_text
from leopt.formats.output import check_page, write_text
from leopt.formats.save_load import json_of
from leopt.selection.compare import text as wording

TITLE = "Which candidate decides best?"


class Trial(NamedTuple):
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
class Study:
    """A comparison of candidates on held-out rows. docs/compare.md explains each table's columns."""

    best: Any
    tied: list[Any]
    """The other candidates that the evidence does not rule out, from better to worse."""
    table: pd.DataFrame
    """A row for each candidate, from best to worst."""
    tests: pd.DataFrame
    """A row for each candidate and validation test: the tutorial's `statistic`, `p` and `rejected`, and
    the misfit's `size` and `checked_p`, which say whether it `failed`."""
    violations: pd.DataFrame
    """A row for each candidate and chance constraint: `rate`, `lower`, `upper`, `allowed` and `broken`."""
    pairs: pd.DataFrame
    """A row for each pair of candidates, the `better` and the `worse`."""
    trials: Mapping[Any, Trial]
    baselines: pd.DataFrame
    """Each held-out row's objective with `no_features` and with `perfect_foresight`."""
    no_features: float
    perfect_foresight: float
    final: FinalScore | None
    planner: Any
    """The winner, fitted to every row but those of the final test."""
    maximize: bool
    risk: Risk | None
    """What the objectives measure, if not the mean."""
    selection: str
    confidence: float
    margin: float
    split: str
    unit: str
    """What one held-out decision is: a "row", a "date" of a long table, or a "horizon"."""
    reference: str | None
    """With controls, the model that says what each row would have shown under another decision."""
    known: Mapping[str, Any]
    """The known data. One that differs by row has a value for each held-out row."""
    notes: tuple[str, ...]
    seed: int
    versions: Mapping[str, str]

    @property
    def verdict(self) -> str:
        """The finding in plain words."""
        return " ".join(wording.verdict(self))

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

    def to_dict(self) -> dict[str, Any]:
        """Everything but `planner` as dicts, lists, numbers and text. A table is a list of its rows."""
        names = ["verdict", *(field.name for field in fields(self) if field.name != "planner"), "decisions"]
        return {name: _plain(getattr(self, name)) for name in names}

    def to_json(self, path: str | Path | None = None) -> str:
        """`to_dict` as JSON with a `format` number, also saved to any `path`. Infinities become null."""
        return json_of(self, path)

    def to_html(self, path: str | Path | None = None, *, title: str = TITLE) -> str | None:
        """Save the report, one page that works offline, to `path`. Without a path, return its text."""
        from leopt.report.page import study_page

        if path is None:
            return study_page(self, title)
        check_page(Path(path), [])
        write_text(Path(path), study_page(self, title))
        return None

    def __repr__(self) -> str:
        return wording.as_text(self)

    def _repr_html_(self) -> str:
        return wording.as_html(self)


def _plain(value: Any) -> Any:
    if isinstance(value, Trial):  # its tables are long, and have the rows of `baselines`
        tables = {name: getattr(value, name).to_dict("list") for name in value._fields[:-1]}
        return tables | {"notes": list(value.notes)}
    if isinstance(value, pd.Series | pd.DataFrame):
        table = pd.DataFrame(value)
        if {*table.index.names} & {*table.columns}:  # a decision may be called "candidate"
            table = table.rename_axis([f"{name} name" for name in table.index.names])
        return _plain(table.reset_index().to_dict("records"))
    if isinstance(value, Mapping | FinalScore):
        items = value._asdict() if isinstance(value, FinalScore) else value
        return {str(name): _plain(item) for name, item in items.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if hasattr(value, "tolist"):
        return value.tolist()
    return value if value is None or isinstance(value, str | int | float) else label_text(value)
