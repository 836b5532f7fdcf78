"""An explanation as a short text."""

from __future__ import annotations

import math
from collections.abc import Iterator
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from leopt.assess.text import aligned
from leopt.core import printable
from leopt.core.layout import label_text

if TYPE_CHECKING:
    from leopt.prescribe.explain.explanation import Explanation

# Round figures that keep the text to a screen.
_WHOLE = 14  # rows of a table that is shown in full
_SHOWN = 9  # of a longer one
_CAUSES = 5


def as_text(found: Explanation) -> str:
    what = (
        f"the objective under {found.risk}"
        if found.risk
        else f"the expected {'profit' if found.maximize else 'cost'}"
    )
    status = "" if found.status == "optimal" else f" The status is {found.status!r}."
    when = "" if found.period is None else f" for {label_text(found.period)}"
    decisions = _largest(found.decisions, found.decisions["quantity"].abs())
    parts = [
        f"Decision{when}: {what} is {_figure(found.objective, 4)}.{status}",
        *_decisions(found, decisions),
        *_forecasts(found, decisions),
        *_limits(found),
    ]
    if found.notes:
        parts.append("\n".join(f"Note: {note}" for note in found.notes))
    return printable("\n\n".join(parts))


def _largest(table: pd.DataFrame, sizes: pd.Series) -> pd.DataFrame:
    """Of a long table, the rows with the largest sizes, in their own order."""
    if len(table) <= _WHOLE:
        return table
    return table.loc[sizes.sort_values(ascending=False, kind="stable").index[:_SHOWN].sort_values()]


def _decisions(found: Explanation, shown: pd.DataFrame) -> Iterator[str]:
    columns = _keys(found, shown) | {"variable": shown["variable"].tolist()}
    columns["quantity"] = [_figure(value, 4) for value in shown["quantity"]]
    if found.decisions["short"].notna().any():
        columns["falls short"] = ["" if math.isnan(share) else f"{share:.0%}" for share in shown["short"]]
    yield _table(columns, len(found.decisions), "entries")


def _forecasts(found: Explanation, decisions: pd.DataFrame) -> Iterator[str]:
    table = found.forecasts
    keys = [key for key in found.keys if key in table]
    sizes = table["forecast"].abs()
    shared = [key for key in keys if key in decisions and decisions[key].nunique() > 1]
    if shared:  # those of the largest decisions come first
        own = decisions.groupby(shared, observed=True)["quantity"].max().rename("rank")
        sizes = table[shared].join(own, on=shared)["rank"].fillna(-np.inf) if len(own) else sizes
    shown = _largest(table, sizes)
    if shown.empty:
        return
    on = [*keys, "parameter"]
    effects = shown[on].reset_index(names="place of the row").merge(found.effects, on=on)
    causes = pd.unique(effects["cause"])
    by_cause = effects["effect"].to_numpy().reshape(len(shown), len(causes))
    scales = shown[["low", "high", "reference"]].abs().max(axis=1).tolist()

    def figures(values: Any, sign: str = "") -> list[str]:
        return [_figure(value, 3, scale, sign) for value, scale in zip(values, scales, strict=True)]

    columns = _keys(found, shown)
    if table["parameter"].nunique() > 1 or not columns:
        columns["parameter"] = shown["parameter"].tolist()
    columns["forecast"] = figures(shown["forecast"])
    ends = zip(figures(shown["low"]), figures(shown["high"]), strict=True)
    columns[f"{found.confidence:.0%} range"] = [f"{low} to {high}" for low, high in ends]
    ranked = np.argsort(-np.abs(by_cause).sum(axis=0), kind="stable")
    moving = [cause for cause in ranked if set(figures(by_cause[:, cause])) != {"0"}]
    if moving:
        columns["reference"] = figures(shown["reference"])
    for cause in sorted(moving[:_CAUSES]):
        columns[f"{causes[cause]} "] = figures(by_cause[:, cause], "+")  # the space keeps it from any key
    if moving[_CAUSES:]:
        columns["others"] = figures(by_cause[:, moving[_CAUSES:]].sum(axis=1), "+")
    names = ", ".join(pd.unique(table["parameter"]))
    how = ": the reference, plus each effect" if moving else ""
    lines = [f"Forecast of {names}{how}.", _table(columns, len(table), "forecasts")]
    lines += [line for cause in sorted(moving[:_CAUSES]) for line in _values(effects, causes[cause])]
    yield "\n".join(lines)


def _values(effects: pd.DataFrame, cause: Any) -> Iterator[str]:
    """What a feature is now and usually."""
    own = effects[effects["cause"] == cause]

    def span(values: pd.Series) -> str:
        distinct = values.dropna().unique().tolist()
        if not all(isinstance(value, Real) and not isinstance(value, bool) for value in distinct):
            return " or ".join(map(label_text, distinct[:3])) + " or others" * (len(distinct) > 3)
        ends = (_figure(end(distinct), 4) for end in (min, max)) if distinct else ["missing"]
        return " to ".join(dict.fromkeys(ends))

    if own["usual"].notna().any():
        yield f"{cause} is {span(own['value'])}, and usually {span(own['usual'])}."


def _limits(found: Explanation) -> Iterator[str]:
    if found.limits.empty:
        yield "No limit binds."
        return
    shown = _largest(found.limits, found.limits["price"])
    columns = {"limit": shown["limit"].tolist()} | _keys(found, shown)
    if (shown["slack"] > 0).any():
        columns["unused"] = [_figure(value, 3) for value in shown["slack"]]
    columns["gain per unit"] = [_figure(value, 3) for value in shown["price"]]
    yield "Limits that bind, and what easing each would gain.\n" + _table(
        columns, len(found.limits), "limits"
    )


def _keys(found: Explanation, table: pd.DataFrame) -> dict[str, list[str]]:
    """The key columns, without the date where it is the decision's own."""
    texts = {
        str(key): ["" if pd.isna(value) else label_text(value) for value in table[key]]
        for key in found.keys
        if key in table
    }
    time = str(found.keys[0])
    if found.period is None or set(texts.get(time, ())) <= {label_text(found.period)}:
        texts.pop(time, None)
    return {key: own for key, own in texts.items() if any(own)}


def _table(columns: dict[str, list[str]], count: int, noun: str) -> str:
    rows = [[name.rstrip() for name in columns], *map(list, zip(*columns.values(), strict=True))]
    left = count - len(rows) + 1
    return aligned(rows) + (f"\n... and {left:,} more {noun}" if left else "")


def _figure(value: float, digits: int, scale: float | None = None, sign: str = "") -> str:
    """Rounded at so many digits of `scale`, or else of the value itself."""
    if not math.isfinite(value):
        return ""
    scale = scale or abs(value) or 1
    decimals = max(digits - 1 - math.floor(math.log10(scale)), 0)
    if not round(value, decimals):
        return "0"
    text = f"{value:{sign},.{decimals}f}"
    return text.rstrip("0").rstrip(".") if decimals else text
