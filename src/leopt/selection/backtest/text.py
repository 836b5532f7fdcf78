"""A backtest in words, and its tables as text."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import TYPE_CHECKING

import pandas as pd

from leopt.core import counted, listing
from leopt.data.features import label_text
from leopt.selection.rounding import Writer, between, common_format, estimate, number, percent, rate
from leopt.selection.savings import BASELINE, Advice, rival_name
from leopt.selection.summary import Summary

if TYPE_CHECKING:
    from leopt.selection.backtest.result import Backtest


def summary(result: Backtest) -> Summary:
    tables = {"Policies": policies(result)} if result.rivals else {}
    return Summary(list(_sentences(result)), [], _facts(result), tables, result.notes)


def _noun(result: Backtest) -> str:
    return "profit" if result.maximize else "cost"


def _writer(result: Backtest) -> Writer:
    """For the policies' means, which then differ by the savings that are stated beside them."""
    means = [one.objective for one in (result, *result.rivals.values())]
    savings = result.savings[["lower", "upper"]].to_numpy().tolist()
    return common_format([result.mean, *means], [result.interval, *savings])


def _sentences(result: Backtest) -> Iterator[str]:
    scope = result.scope
    own = result.evaluation
    if not len(own.values):
        yield "No period was observed, so nothing was scored."
        return
    yield from Advice(
        name="the planner",
        savings=result.savings,
        scope=scope,
        scored=len(own.values),
        maximize=result.maximize,
        confidence=own.confidence,
        is_by_risk=own.risk is not None,
        is_met={one.name: one.rate <= one.allowed for one in own.violations} | own.limits.met(),
        broken=own.broken(),
    ).sentences()
    periods = counted(len(own.values), scope.step)
    if result.infeasible:
        yield f"The planner's decisions were infeasible on {result.infeasible:,} of {periods}."
    if math.isfinite(result.mean):
        reached = estimate(
            result.mean, *result.interval, percent(own.confidence), scope.units or "", _writer(result)
        )
        yield f"Over {periods}, the planner's mean {_noun(result)} was {reached}."
    if scope.controls:
        yield (
            f"These are estimates: a regression says what another {listing(scope.controls)} would have "
            "brought, since the history cannot."
        )
    for one in result.violations:
        failed = rate(one.rate, *one.interval)
        yield f"With the planner, `{one.name}` failed in {failed}, where {percent(one.allowed)} is allowed."
    for limit in result.limits:
        yield f"With the planner, {limit.finding()}."


def _facts(result: Backtest) -> dict[str, str]:
    own = result.evaluation
    level = percent(own.confidence)
    write = _writer(result)
    first, last = map(label_text, result.periods.index[[0, -1]])
    horizon = f"horizon {result.horizon}" if result.horizon else "endless horizon"
    counts = result.periods["status"].value_counts()
    facts = {
        "Backtest": f"from {first} to {last}, {horizon}",
        "Periods": ", ".join(f"{count:,} {status}" for status, count in counts.items()),
        "Fits": f"{result.periods['refitted'].sum():,}",
        f"Mean {_noun(result)}": estimate(result.mean, *result.interval, level, write=write),
    }
    if result.infeasible:
        facts["Mean if feasible"] = number(own.feasible_mean, 3)
    if own.risk:
        facts["Risk objective"] = (
            f"{estimate(result.objective, *own.interval, level, write=write)}, by {own.risk!r}"
        )
    facts["Total"] = number(result.total, 4)
    if result.baseline and math.isfinite(result.difference):
        lower, upper = result.savings.loc[BASELINE, ["lower", "upper"]].tolist()
        better = "the planner does better" if lower > 0 else "the baseline does better"
        difference = estimate(result.difference, *result.difference_interval, level)
        facts["Difference"] = f"{difference}: {better if lower > 0 or upper < 0 else 'no clear difference'}"
    if len(result.final_state):
        facts["Final state"] = listing(
            (f"{name} = {value:.4g}" for name, value in result.final_state.items()), 3
        )
    return facts


def policies(result: Backtest) -> pd.DataFrame:
    """A row for the planner, and for each policy that it was played against."""
    played = {"The planner": result}
    played |= {rival_name(name, result.scope).capitalize(): one for name, one in result.rivals.items()}
    write = _writer(result)
    rows = []
    for one in played.values():
        own = one.evaluation
        kind = "Risk-adjusted" if own.risk else "Mean"
        row = {
            f"{kind} {_noun(result)}": write(one.objective),
            f"{percent(own.confidence)} interval": between(*own.interval),
        }
        if any(other.infeasible for other in played.values()):
            row["Infeasible"] = f"{one.infeasible:,}"
            row["Mean if feasible"] = number(own.feasible_mean, 3)
        row |= {f"Fails {fault.name}": rate(fault.rate, *fault.interval) for fault in one.violations}
        if not math.isnan(result.leftover):
            row["Leftover"] = number(one.leftover, 3)
        rows.append(row)
    return pd.DataFrame(rows, list(played))
