"""How a history, or tables of predicted and true costs, meet the oracle."""

from collections.abc import Hashable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from leopt.core import Floats, InputError, Integers, Problem, Scenarios
from leopt.core.per_row import PerRowFrame
from leopt.data.features import Features, label_text
from leopt.data.history import History
from leopt.data.known import Known, KnownData
from leopt.data.screening import refuse_stray_words
from leopt.data.targets import Targets, named_table
from leopt.forecast.default_pipeline import table_encoder
from leopt.spo.oracle import LinearOracle


class FeatureEncoder:
    """Learns from the history how to encode its features."""

    def __init__(self, problem: Problem, X: Any, costs: Any, time: Hashable, keys: Any) -> None:
        given = History.of(X, costs, time=time, keys=keys, what="costs")
        given = replace(given, unused=(*given.unused, *given.copied_targets))
        refuse_stray_words(given.X, [given.time, *given.key_names, *given.unused])
        self.history = history = given.for_entries(problem).learnable()
        table = history.features.drop(columns=history.key_names)
        self.features = Features(table)
        self._encoder = table_encoder("auto", standardize=False).fit(self.features.select(table))

    @property
    def names(self) -> list[str]:
        return [name.split("__", 1)[-1] for name in self._encoder.get_feature_names_out()]

    def with_costs(self, X: Any, costs: Any, known: Known, defaults: Known) -> History:
        """Rows whose costs are all there, in their own order."""
        rows = self.history.later(X, costs, known=known, defaults=defaults, what="costs").requiring_targets()
        if not rows.is_whole.all():
            date = label_text(rows.labels[rows.is_whole.argmin()])
            raise InputError(f"The costs of {date} lack some series, and a decision's loss needs them all.")
        return rows

    def matrix(self, rows: History) -> Floats:
        """Shape `(n, series, p)`. Only a long table has more than one series."""
        table = self.features.select(rows.features.drop(columns=rows.key_names))
        return self._encoder.transform(table).reshape(len(rows), rows.width, -1)

    def as_costs(self, xi: Floats, index: pd.Index) -> Any:
        """With the columns that the history's costs had, if they had any."""
        history = self.history
        table: Any = named_table(xi, index, history.outcome_names)
        return table if history.columns is None or history.is_long else table[list(history.columns)]

    def column_entries(self, size: int) -> Integers:
        """The entry of ξ in each column of `as_costs`."""
        return np.ravel(self.as_costs(np.arange(size, dtype=float)[None], pd.RangeIndex(1))).astype(np.int64)


def paired(problem: Problem, predicted: Any, costs: Any, X: Any = None) -> tuple[Floats, Floats, History]:
    """Both as `(n, k)` in the order of ξ. An array of predictions has the columns of a table of costs."""
    guess = _table(problem, predicted, "predicted")
    truth = _table(problem, costs, "costs")
    if len(guess) != len(truth):
        raise InputError(f"predicted has {len(guess):,} rows but costs has {len(truth):,}.")
    index = pd.RangeIndex(len(truth)) if truth.index is None else pd.Index(truth.index)
    if guess.index is not None and truth.index is not None and not index.equals(guess.index):
        raise InputError(
            "predicted and costs have different indexes. Pass an array to pair them by position."
        )
    if guess.columns is None and truth.columns is not None and guess.dimension == truth.dimension:
        guess = Scenarios(guess.values, columns=truth.columns)
    outcomes = truth.arranged(problem.uncertain, "costs")
    table = X if isinstance(X, pd.DataFrame) else pd.DataFrame(index=index)
    return (
        Targets(problem.uncertain, truth.columns).values(guess, "predicted"),
        outcomes,
        History.coming(table),
    )


def _table(problem: Problem, values: Any, what: str) -> Scenarios:
    is_flat = np.asarray(values, object if isinstance(values, list) else None).ndim == 1
    if is_flat and problem.uncertain.size > 1:  # one row
        values = values.to_frame().T if isinstance(values, pd.Series) else [values]
    return Scenarios(values, what=what)


def oracle_for(known: KnownData, relax: bool = False) -> LinearOracle:
    problems = [known.problem(group) for group in range(known.group.max() + 1)]
    return LinearOracle(problems, known.group, known.index, relax)


def decision_table(problem: Problem, known: KnownData, values: Floats, notes: list[str]) -> pd.DataFrame:
    frame = PerRowFrame(values, known.index, list(problem.decisions.headers))
    frame.attrs = {"known": known.as_attrs(), "notes": [*problem.notes, *known.notes, *notes]}
    return frame
