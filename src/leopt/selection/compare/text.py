"""A study in words, and its tables as text."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from leopt.core import counted
from leopt.selection.rounding import (
    between,
    estimate,
    interval_format,
    number,
    number_format,
    percent,
    rate,
    with_sign,
)
from leopt.selection.savings import Advice
from leopt.selection.summary import WIDTH, Summary

if TYPE_CHECKING:
    from leopt.selection.compare.study import FinalScore, Study

MAX_ENTRIES = 8  # of a decision, as columns that fit a terminal


def summary(study: Study) -> Summary:
    return Summary(list(sentences(study)), list(details(study)), facts(study), tables(study), study.notes)


def _names(names: Iterable[Any], last_word: str = "and") -> str:
    """Several names that would bury the sentence are counted instead."""
    *others, last = (f"'{name}'" for name in names)
    text = f"{', '.join(others)} {last_word} {last}" if others else last
    if others and (len(others) > 4 or len(text) > WIDTH):
        many = f"{len(others) + 1} others"
        return f"one of {many}" if last_word == "or" else many
    return text


def sentences(study: Study) -> Iterator[str]:
    """The finding for any reader, with the recommendation first."""
    own = study.table.iloc[0]
    best = _names([study.best])
    if _leads_with_the_next(study):
        yield f"Use {best}, which did best of the {len(study.table):,} candidates."
        yield from _lead(study)
    elif own.infeasible < 1:
        yield from Advice(
            name=best,
            savings=study.savings,
            scope=study.scope,
            scored=len(study.baselines),
            maximize=study.maximize,
            confidence=study.confidence,
            is_by_risk=study.risk is not None,
            is_met=_met(study),
            broken=study.broken.get(study.best, ()),
        ).sentences()
    yield from _selection(study)
    rows = counted(len(study.baselines), f"held-out {study.scope.step}")
    if own.infeasible:
        count = round(own.infeasible * len(study.baselines))
        yield f"The decisions of {best} were infeasible on {count:,} of {rows}."
    yield from _chance_verdict(study)
    if math.isfinite(own.validated):
        level = percent(study.confidence)
        reached = estimate(own.validated, own.lower, own.upper, level, study.scope.units or "")
        yield f"On {rows}, the {study.objective_name} of {best} was {reached}."
    if study.final:
        yield from _final_test(study.final, study.scope.step)


def _own_violations(study: Study) -> pd.DataFrame:
    return study.violations.reset_index().iloc[: len(study.violations) // len(study.table)]


def _met(study: Study) -> dict[str, bool]:
    rows = _own_violations(study)
    met = dict(zip(rows["constraint"], rows["rate"] <= rows["allowed"], strict=True))
    return met | (study.limits[study.best].met() if study.limits else {})


def _leads_with_the_next(study: Study) -> bool:
    """Whether the winner is sound, and has only the other candidates to be held against."""
    is_sound = not (study.table["infeasible"].iloc[0] or study.best in study.broken)
    return study.savings.empty and is_sound and len(study.table) > 1


def _selection(study: Study) -> Iterator[str]:
    table = study.table
    best = _names([study.best])
    own = table.iloc[0]
    out = table.index[table["status"] == "ruled out"]
    if table["infeasible"].min() == 1:
        yield "No candidate made a feasible decision."
    elif len(table) == 1:
        yield f"{best} is the only candidate."
    elif study.selection == "resampling":
        yield f"Resampling selects {best}, which wins {percent(own.wins, 2)} of the resamples."
        if study.tied:
            yield f"Another seed could well select {_names(study.tied, 'or')}."
        if ahead := [
            name for (name, worse), apart in study.pairs["separated"].items() if apart and worse == study.best
        ]:
            yield (
                f"But {_names(ahead)} did clearly better on held-out {study.scope.step}s, so the general "
                "model behind the resamples is in doubt."
            )
    elif study.tied:
        yield f"{best} did best, but the evidence cannot separate it from {_names(study.tied)}."
        if len(out):
            yield f"{_names(out)} {'is' if len(out) == 1 else 'are'} ruled out."
    else:
        yield f"{best} decides best: {_names(out)} {'is' if len(out) == 1 else 'are'} ruled out."


def details(study: Study) -> Iterator[str]:
    """What a statistician would add."""
    table = study.table
    own = table.iloc[0]
    is_unpriced = np.isinf(table["validated"]).any()
    if study.selection == "paired" and is_unpriced and own.infeasible < table["infeasible"].max():
        yield "Candidates rank first by how often their decisions were infeasible."
    if len(table) > 1 and not _leads_with_the_next(study):
        yield from _lead(study)
    if own.gap_closed >= 0.005 and not study.scope.has_only_controls:
        baseline = "history alone" if study.reference is None else "the controls alone"
        yield f"It closes {own.gap_closed:.0%} of the gap between {baseline} and perfect foresight."
    if own.flagged:
        yield f"Its own predictions fail a test ({own.failed_tests}), so rely on the held-out figures."


def _final_test(final: FinalScore, step: str) -> Iterator[str]:
    rows = f"On the final test of {counted(len(final.values), step)}, which had no part in the choice,"
    if math.isfinite(final.objective):
        yield f"{rows} it reached {estimate(final.objective, final.lower, final.upper)}."
    if final.infeasible:
        yield f"{rows} {percent(final.infeasible, 2)} of its decisions were infeasible."
    for name, row in final.violations.iterrows():
        yield f"There `{name}` failed in {_rate(row)}."
    for limit in final.limits:
        yield f"There, {limit.finding()}."


def _lead(study: Study) -> Iterator[str]:
    second = study.table.iloc[1]
    if not 0 < second.optimization_error < math.inf:
        return
    lead = estimate(
        second.optimization_error,
        second.optimization_lower,
        second.optimization_upper,
        units=study.scope.rate,
    )
    where = " where both were feasible" if math.isinf(second.validated) else ""
    yield f"{_names([study.best])} is ahead of the next, {_names([second.name])}, by {lead}{where}."
    if study.selection == "paired" and second.status == "tied" and second.optimization_lower > 0:
        if second.optimization_error <= study.margin:
            yield f"That is within the margin of {number(study.margin)}."
        elif study.pairs["adjusted_p"].iloc[0] >= 1 - study.confidence:
            yield "With this many comparisons, such a lead can still be chance."


def _rate(row: Any) -> str:
    return rate(row["rate"], row["lower"], row["upper"])


def _chance_verdict(study: Study) -> Iterator[str]:
    rows = study.violations.reset_index()
    breaking = list(study.broken)
    kind = " or ".join(["chance constraint"] * (len(rows) > 0) + ["limit"] * bool(study.limits))
    if len(breaking) == len(study.table):
        yield f"No candidate meets its {kind}s, so they rank by how far they miss."
    elif breaking:
        yield f"Breaking a {kind} puts {_names(breaking)} last, whatever the {study.noun}."
    for _, row in _own_violations(study).iterrows():
        yield (
            f"With {_names([study.best])}, `{row['constraint']}` failed in {_rate(row)}, where "
            f"{percent(row['allowed'])} is allowed."
        )
    for limit in study.limits.get(study.best, ()):
        yield f"With {_names([study.best])}, {limit.finding()}."


def facts(study: Study) -> dict[str, str]:
    """How the candidates were scored."""
    risk = "" if study.risk is None else f", by {study.risk!r}"
    write = interval_format(*study.table[["lower", "upper"]].iloc[0])
    is_unbounded = study.perfect_foresight == (math.inf if study.maximize else -math.inf)
    pairs = {
        "Objective": f"{study.objective_name}{risk}; {'higher' if study.maximize else 'lower'} is better",
        "Split": study.split,
        "Reference model": study.reference or "",
        "No features" if study.reference is None else "Controls alone": ""
        if study.scope.has_only_controls
        else write(study.no_features),
        "Perfect foresight": "unbounded" if is_unbounded else write(study.perfect_foresight),
    }
    return {name: text for name, text in pairs.items() if text not in ("", "-")}


def decisions_vary(study: Study) -> bool:
    return any(np.ptp(trial.decisions.to_numpy(), axis=0).any() for trial in study.trials.values())


def tables(study: Study) -> dict[str, pd.DataFrame]:
    """The main figures as text, under titles. Each table has a row for each candidate."""
    table = study.table
    level = percent(study.confidence)

    def cells(write: Any, *columns: str) -> list[str]:
        return [write(*row) for row in table[list(columns)].itertuples(index=False)]

    def supported(value: float, lower: float, upper: float) -> str:
        return with_sign(value, interval_format(lower, upper))

    tested = {name for (name, _), p in study.tests["p"].items() if not math.isnan(p)}
    behind = cells(supported, "optimization_error", "optimization_lower", "optimization_upper")
    results = {
        "Status": list(table["status"]),
        "Validated": cells(supported, "validated", "lower", "upper"),
        f"{level} interval": cells(between, "lower", "upper"),
        "Behind": [cell.replace("infeasible", "-") for cell in behind],
    }
    if not study.scope.has_only_controls:
        results["Gap closed"] = cells(
            lambda share: "-" if math.isnan(share) else f"{share:z,.0%}", "gap_closed"
        )
    promises = {
        "Predicted": cells(supported, "predicted", "lower", "upper"),
        "Predicted less validated": cells(
            supported, "generalization_error", "generalization_lower", "generalization_upper"
        ),
        f"{level} of outcomes": cells(between, "outcome_lower", "outcome_upper"),
        "Failed tests": [
            text or ("none" if name in tested else "not tested")
            for name, text in table["failed_tests"].items()
        ],
    }
    found = {"Held out": results, "Predictions": promises}
    if "leftover" in table:
        results["Leftover"] = cells(number_format(table["leftover"], 3), "leftover")
    if "wins" in table:
        results["Wins"] = cells(percent, "wins")
    if table["infeasible"].any():
        found["Infeasible rows"] = {
            "Share": [percent(share, 2) for share in table["infeasible"]],
            "Objective on the others": cells(
                number_format(table["feasible_objective"], 3), "feasible_objective"
            ),
        }
    for group, rows in study.violations.groupby(level="constraint", sort=False):
        found[f"Violations of {group}"] = {
            f"Rate ({level} interval)": [_rate(row) for _, row in rows.iterrows()],
            "Allowed": list(map(percent, rows["allowed"])),
            "Broken": ["yes" if broken else "no" for broken in rows["broken"]],
        }
    for limit in study.limits.get(study.best, ()):
        entries, values = zip(*(own[limit.name].worst() for own in study.limits.values()), strict=True)
        found[f"Limit {limit.name}"] = {
            **({"Worst entry": list(entries)} if len(limit.entries) > 1 else {}),
            "Value": list(values),
            "Broken": ["yes" if limit.name in study.broken.get(name, ()) else "no" for name in study.limits],
        }
    if "tolerance" in table:
        found["Statistical optimality"] = {
            "Tolerance": [percent(share, 2) for share in table["tolerance"]],
            "Probability": cells(percent, "probability"),
        }
    entries = study.decisions.columns
    some = f", the first {MAX_ENTRIES} of {len(entries):,} entries" if len(entries) > MAX_ENTRIES else ""
    found[f"{'Mean decisions' if decisions_vary(study) else 'Decisions'}{some}"] = {
        name: list(map(number_format(column, 3), column))
        for name, column in study.decisions.iloc[:, :MAX_ENTRIES].items()
    }
    return {title: pd.DataFrame(columns, list(map(str, table.index))) for title, columns in found.items()}
