"""From a decided plan to its `Explanation`."""

import numpy as np
import pandas as pd

from leopt.core import InputError, Layout
from leopt.core.layout import label_text
from leopt.core.long_layout import VARIABLE
from leopt.data.history import History
from leopt.prescribe.entry_keys import EntryKeys
from leopt.prescribe.explain.binding import MAX_SOLVES, binding_limits
from leopt.prescribe.explain.case import Case
from leopt.prescribe.explain.effects import Effect, effects_on
from leopt.prescribe.explain.explanation import Explanation
from leopt.prescribe.explain.override import Overrides
from leopt.prescribe.explain.shortfall import shortfall, why_no_shortfall
from leopt.prescribe.layouts import cleaned, integers_of, keys_of_decisions
from leopt.prescribe.plan import Plan
from leopt.prescribe.solving import Solving
from leopt.prescribe.tabular import Tabular

_OWN_COLUMNS = {"short", "parameter", "forecast", "low", "high", "reference", "cause", "effect", "value"}
_OWN_COLUMNS |= {"usual", "limit", "slack", "price", "step"}


def explain(adapter: Tabular, rows: History, plan: Plan, solving: Solving, confidence: float) -> Explanation:
    """`plan` has the one decision of these `rows`, as `solving` found it."""
    case = Case(plan, solving)
    problem, scenarios, _ = case.program
    keys = EntryKeys(adapter, rows, problem.uncertain)

    def dated(table: pd.DataFrame, period: np.ndarray, name: str) -> pd.DataFrame:
        table = pd.concat([keys.times.iloc[period].reset_index(drop=True), table], axis=1)
        for taken in _OWN_COLUMNS.intersection(table.columns):
            raise InputError(f"An explanation has a column {taken!r} of its own. Rename that key.")
        return table.rename(columns={VARIABLE: name})

    layout = adapter.decisions
    entries, period = keys_of_decisions(layout, problem, keys)
    decisions = dated(entries, period, VARIABLE)
    is_whole = integers_of(layout, problem)
    decisions["quantity"] = cleaned(case.decision[None], layout, is_whole)[0]
    decisions = decisions.astype({"quantity": "int64" if is_whole.all() else float})
    decisions["short"] = pd.Series(shortfall(case.program)).reindex(decisions.index).mask(case.is_control)

    forecasts = dated(*keys.of(problem.uncertain), "parameter")
    effects = effects_on(scenarios.mean, adapter, adapter.features_of(rows, case.decision), problem)
    by_cause = _by_cause(forecasts, effects)
    forecasts["forecast"] = scenarios.mean
    forecasts["low"], forecasts["high"] = np.quantile(
        scenarios.values,
        [(1 - confidence) / 2, (1 + confidence) / 2],
        axis=0,
        weights=scenarios.weights,
        method="inverted_cdf",
    )
    forecasts["reference"] = scenarios.mean - sum(effect.sizes for effect in effects)

    found = binding_limits(case, solving.risk is None or solving.risk.is_neutral)
    blocks = [(block, span) for block, span in found.rows.spans() if found.binds[span].any()]
    at = np.concatenate([np.zeros(0, int), *(np.arange(span.start, span.stop) for _, span in blocks)])
    limits = dated(*keys.of(Layout(block for block, _ in blocks)), "limit")
    limits = limits.assign(slack=found.slack[at], price=found.price[at], step=found.step[at])
    limits = limits[found.binds[at]].reset_index(drop=True)

    attrs = plan.to_frame().attrs
    notes = list(attrs["notes"])
    if reason := why_no_shortfall(problem):
        notes.append(f"The chance of falling short is left out, since {reason}.")
    if len(limits) and plan.programs.controls and not plan.programs.controls.probe:
        notes.append("The limits' prices keep the controls at their chosen values.")
    if limits["price"].isna().any():
        notes.append(f"Only {MAX_SOLVES} limits were priced, since each takes a solve of its own here.")
    texts = [label_text(tuple(filter(pd.notna, row[:-1]))) for row in entries.itertuples(index=False)]
    columns = dict.fromkeys(name for table in (decisions, forecasts, limits) for name in table)
    return Explanation(
        period=keys.times.iloc[0, 0] if keys.is_dated or rows.index.dtype.kind == "O" else None,
        status=attrs["status"][0],
        objective=attrs["objective"][0],
        maximize=problem.maximize,
        risk=solving.risk,
        decisions=decisions,
        forecasts=forecasts,
        effects=by_cause,
        limits=limits,
        confidence=confidence,
        keys=tuple(name for name in columns if name not in {*_OWN_COLUMNS, VARIABLE, "quantity"}),
        notes=tuple(notes),
        _overrides=Overrides(case, layout, texts, attrs["objective"][0]),
    )


def _by_cause(entries: pd.DataFrame, effects: list[Effect]) -> pd.DataFrame:
    """A row for each of the entries and each effect."""
    table = entries.loc[entries.index.repeat(len(effects))].reset_index(drop=True)
    cells = np.full((4, len(entries), len(effects)), None, object)
    for place, (cause, sizes, values, usual) in enumerate(effects):
        cells[:, :, place] = [[cause] * len(sizes), sizes, *([None] * len(sizes),) * 2]
        if values is not None and usual is not None:
            cells[2:, :, place] = values.astype(object), usual.astype(object)
    for name, column in zip(("cause", "effect", "value", "usual"), cells, strict=True):
        table[name] = pd.Series(column.ravel(), dtype=float if name == "effect" else object)
    return table
