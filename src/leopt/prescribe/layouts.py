"""The tables that `Prescriber.decide` can return."""

from typing import Any

import numpy as np
import pandas as pd

from leopt.core import Booleans, Floats, Integers, Layout, Problem
from leopt.core.long_layout import QUANTITY
from leopt.data.history import History
from leopt.formats.long_plan import fingerprints
from leopt.prescribe.adapter import Adapter
from leopt.prescribe.entry_keys import EntryKeys

LAYOUTS = ("wide", "named", "long")
# A solver's noise is about 1e-8 of a variable's largest entry. The limits keep it from taking a true small
# entry for noise, and from leaving noise where all entries are zero.
_NOISE = 1e-8
_LEAST_NOISE = 1e-9
_MOST_NOISE = 1e-6
_DIGITS = 12


class Arrangement:
    """Puts the plan for these coming rows in one of the `LAYOUTS`."""

    def __init__(self, layout: str, adapter: Adapter, problem: Problem, rows: History) -> None:
        self._layout = layout
        self._problem = problem
        self._keys = None
        if layout == "long":
            self._keys = EntryKeys(adapter, rows, problem.uncertain)

    def __call__(self, plan: pd.DataFrame, decisions: Layout) -> pd.DataFrame:
        """`plan` is wide, and its columns are `decisions`."""
        if self._keys:
            return long_plan(plan, decisions, self._problem, self._keys)
        if self._layout == "named":
            plan.columns = pd.Index(decisions.names)
            plan.attrs["checksum"]["columns"] = list(decisions.names)
        return plan


def long_plan(plan: pd.DataFrame, decisions: Layout, problem: Problem, keys: EntryKeys) -> pd.DataFrame:
    """A row for each decision and entry of a wide plan, whose columns are `decisions`."""
    table, period = keys_of_decisions(decisions, problem, keys)
    count = len(plan)
    entry = np.tile(np.arange(decisions.size), count)
    times = keys.times.iloc[np.arange(count).repeat(decisions.size) + period[entry]]
    long = pd.concat([part.reset_index(drop=True) for part in (times, table.iloc[entry])], axis=1)
    is_whole = integers_of(decisions, problem)
    quantities = cleaned(plan.to_numpy(float), decisions, is_whole).ravel()
    long[QUANTITY] = quantities
    if is_whole.all():
        long[QUANTITY] = long[QUANTITY].astype("Int64" if np.isnan(quantities).any() else "int64")
    long = long.iloc[np.argsort(np.arange(len(long)) - entry + period[entry], kind="stable")]
    long = long.reset_index(drop=True)
    attrs = _plain(plan.attrs)
    by = list(keys.times.columns) if count > 1 else []
    long.attrs = attrs | {"layout": "long", "checksum": {"by": by, **fingerprints(long, by)}}
    return long


def keys_of_decisions(decisions: Layout, problem: Problem, keys: EntryKeys) -> tuple[pd.DataFrame, Integers]:
    """As `EntryKeys.of`. A known parameter that is a control gets the keys of its own axes."""
    parameters = problem.parameters
    controls = [block.name for block in decisions.blocks[len(problem.decisions.blocks) :]]
    controls = [name for name in controls if name in parameters.names]
    if not controls:
        return keys.of(decisions)
    blocks = dict.fromkeys(parameters.block_at(parameters.names.index(name)) for name in controls)
    whole = Layout([*problem.decisions.blocks, *blocks])
    table, period = keys.of(whole)
    at = pd.Index(whole.names).get_indexer(decisions.names)
    return table.iloc[at].reset_index(drop=True), period[at]


def integers_of(decisions: Layout, problem: Problem) -> Booleans:
    """Which of a plan's columns are integer variables."""
    is_whole = np.zeros(decisions.size, bool)
    for block, span in decisions.spans():
        for stage in (problem.first, problem.second):
            if block.name in stage.variables.by_name:
                is_whole[span] = stage.integer[stage.variables.by_name[block.name][1]]
    return is_whole


def cleaned(values: Floats, decisions: Layout, is_whole: Booleans) -> Floats:
    """Decisions `(n, entries)` without the solver's noise, and without negative zeros."""
    noise = np.empty_like(values)
    for _, span in decisions.spans():
        noise[:, span] = _NOISE * np.abs(values[:, span]).max(axis=1, keepdims=True, initial=0)
    is_near = np.abs(values - values.round()) <= noise.clip(_LEAST_NOISE, _MOST_NOISE)
    values = np.where(is_whole | is_near, values.round(), values) + 0.0
    rest = ~(is_whole | is_near)
    values[rest] = [float(f"{value:.{_DIGITS}g}") for value in values[rest].tolist()]
    return values


def _plain(attrs: dict[Any, Any]) -> dict[Any, Any]:
    """Its lists have an item for each decision, and so do not follow the rows."""
    return {
        name: _plain(value) if isinstance(value, dict) else list(value) if isinstance(value, list) else value
        for name, value in attrs.items()
    }
