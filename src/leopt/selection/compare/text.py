"""A study in words, and its tables as text."""

from __future__ import annotations

import math
import textwrap
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from html import escape
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from leopt.core import counted, printable

if TYPE_CHECKING:
    from leopt.selection.compare.study import FinalScore, Study

MAX_ENTRIES = 8  # of a decision, as columns that fit a terminal
WIDTH = 100  # characters


def number(value: float, digits: int = 5) -> str:
    if math.isnan(value):
        return "-"
    return f"{value:,.0f}" if 10 ** (digits - 1) <= abs(value) < 1e15 else f"{value + 0.0:.{digits}g}"


def percent(share: float) -> str:
    return "-" if math.isnan(share) else f"{number(100 * share, 3)}%"


def number_format(values: Any, digits: int = 5) -> Callable[[float], str]:
    """Writes numbers with like decimals: a typical one of `values` gets `digits` digits."""
    sizes = np.abs(np.asarray(values, float))
    sizes = sizes[np.isfinite(sizes) & (sizes > 0)]
    decimals = max(0, digits - 1 - math.floor(np.log10(np.median(sizes)))) if (sizes % 1).any() else 0

    def write(value: float) -> str:
        if math.isinf(value):
            return "infeasible"
        fits = decimals <= 8 and (value == 0 or 10.0**-decimals <= abs(value) < 1e15)
        return f"{value + 0.0:,.{decimals}f}" if fits else number(value, digits if decimals > 8 else 2)

    return write


def between(lower: float, upper: float, write: Callable[[float], str] = number) -> str:
    return f"{write(lower)} to {write(upper)}" if np.isfinite([lower, upper]).any() else "-"


def _estimate(value: float, lower: float, upper: float, write: Callable[[float], str], kind: str = "") -> str:
    interval = between(lower, upper, write)
    return f"{write(value)} ({'too little data for an interval' if interval == '-' else kind + interval})"


def _names(names: Iterable[Any], last_word: str = "and") -> str:
    """Several names that would bury the sentence are counted instead."""
    *others, last = (f"'{name}'" for name in names)
    text = f"{', '.join(others)} {last_word} {last}" if others else last
    if others and (len(others) > 4 or len(text) > WIDTH):
        many = f"{len(others) + 1} others"
        return f"one of {many}" if last_word == "or" else many
    return text


def verdict(study: Study) -> Iterator[str]:
    """The finding, sentence by sentence."""
    write = number_format([*study.table["validated"], *(study.final or ())[:1]])
    yield from _selection(study)
    yield from _performance(study, write)
    if study.final:
        yield from _final_test(study.final, study.unit, write)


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
        yield f"Resampling selects {best}, which wins {percent(own.wins)} of the resamples."
        if study.tied:
            yield f"Another seed could well select {_names(study.tied, 'or')}."
        if ahead := [
            name for (name, worse), apart in study.pairs["separated"].items() if apart and worse == study.best
        ]:
            yield (
                f"But {_names(ahead)} did clearly better on held-out {study.unit}s, so the general model "
                "behind the resamples is in doubt."
            )
    elif study.tied:
        yield f"{best} did best, but the evidence cannot separate it from {_names(study.tied)}."
        if len(out):
            yield f"{_names(out)} {'is' if len(out) == 1 else 'are'} ruled out."
    else:
        yield f"{best} decides best: {_names(out)} {'is' if len(out) == 1 else 'are'} ruled out."
    is_unpriced = np.isinf(table["validated"]).any()
    if study.selection == "paired" and is_unpriced and own.infeasible < table["infeasible"].max():
        yield "Candidates rank first by how often their decisions were infeasible."


def _performance(study: Study, write: Callable[[float], str]) -> Iterator[str]:
    table = study.table
    best = _names([study.best])
    level = percent(study.confidence)
    own = table.iloc[0]
    rows = counted(len(study.baselines), f"held-out {study.unit}")
    if own.infeasible:
        yield f"The decisions of {best} were infeasible on {percent(own.infeasible)} of {rows}."
    yield from _chance_verdict(study)
    if math.isfinite(own.validated):
        reached = _estimate(own.validated, own.lower, own.upper, write, f"{level} interval ")
        yield f"On {rows}, the {study.objective_name} of {best} was {reached}."
    if len(table) > 1 and 0 < table["optimization_error"].iloc[1] < math.inf:
        yield from _lead(study)
    baseline = "using no features" if study.reference is None else "using no feature but the controls"
    if own.gap_closed >= 0.005:
        yield f"It closes {percent(own.gap_closed)} of the gap between {baseline} and perfect foresight."
    elif not math.isnan(own.gap_closed):
        yield f"It did {'worse than' if own.gap_closed <= -0.005 else 'about as well as'} {baseline}."
    if own.flagged:
        yield f"Its own predictions fail a test ({own.failed_tests}), so rely on the held-out figures."


def _final_test(final: FinalScore, unit: str, write: Callable[[float], str]) -> Iterator[str]:
    rows = f"On the final test of {counted(len(final.values), unit)}, which had no part in the choice,"
    if math.isfinite(final.objective):
        yield f"{rows} it reached {_estimate(final.objective, final.lower, final.upper, write)}."
    if final.infeasible:
        yield f"{rows} {percent(final.infeasible)} of its decisions were infeasible."
    for name, row in final.violations.iterrows():
        yield f"There `{name}` failed in {_rate(row)}."


def _lead(study: Study) -> Iterator[str]:
    second = study.table.iloc[1]
    write = number_format([second.optimization_error], 3)
    lead = _estimate(second.optimization_error, second.optimization_lower, second.optimization_upper, write)
    where = " where both were feasible" if math.isinf(second.validated) else ""
    yield f"It is ahead of the next, {_names([second.name])}, by {lead}{where}."
    if study.selection == "paired" and second.status == "tied" and second.optimization_lower > 0:
        if second.optimization_error <= study.margin:
            yield f"That is within the margin of {number(study.margin)}."
        elif study.pairs["adjusted_p"].iloc[0] >= 1 - study.confidence:
            yield "With this many comparisons, such a lead can still be chance."


def _rate(row: Any) -> str:
    return f"{percent(row['rate'])} ({between(row['lower'], row['upper'], percent)})"


def _chance_verdict(study: Study) -> Iterator[str]:
    rows = study.violations.reset_index()
    breaking = list(dict.fromkeys(rows["candidate"][rows["broken"].astype(bool)]))
    if len(breaking) == len(study.table):
        yield "No candidate meets its chance constraints, so they rank by how far they miss."
    elif breaking:
        yield f"Breaking a chance constraint puts {_names(breaking)} last, whatever the {study.noun}."
    for _, row in rows.iloc[: len(rows) // len(study.table)].iterrows():
        yield (
            f"With {_names([study.best])}, `{row['constraint']}` failed in {_rate(row)}, where "
            f"{percent(row['allowed'])} is allowed."
        )


def facts(study: Study) -> dict[str, str]:
    """How the candidates were scored."""
    risk = "" if study.risk is None else f", by {study.risk!r}"
    write = number_format([study.no_features, study.perfect_foresight])
    is_unbounded = study.perfect_foresight == (math.inf if study.maximize else -math.inf)
    pairs = {
        "Objective": f"{study.objective_name}{risk}; {'higher' if study.maximize else 'lower'} is better",
        "Split": study.split,
        "Reference model": study.reference or "",
        "No features" if study.reference is None else "Controls alone": write(study.no_features),
        "Perfect foresight": "unbounded" if is_unbounded else write(study.perfect_foresight),
    }
    return {name: text for name, text in pairs.items() if text not in ("", "-")}


def decisions_vary(study: Study) -> bool:
    return any(np.ptp(trial.decisions.to_numpy(), axis=0).any() for trial in study.trials.values())


def tables(study: Study) -> dict[str, pd.DataFrame]:
    """The main figures as text, under titles. Each table has a row for each candidate."""
    table = study.table
    level = percent(study.confidence)

    def cells(write: Callable[..., str], *columns: str) -> list[str]:
        return [write(*row) for row in table[list(columns)].itertuples(index=False)]

    objective = number_format(table[["validated", "feasible_objective"]])
    behind = number_format(table["optimization_error"], 3)
    error = number_format(table["generalization_error"], 3)
    outcome = number_format(table["outcome_upper"], 4)
    tested = {name for (name, _), p in study.tests["p"].items() if not math.isnan(p)}
    results = {
        "Status": list(table["status"]),
        "Validated": cells(objective, "validated"),
        f"{level} interval": cells(partial(between, write=objective), "lower", "upper"),
        "Behind": cells(lambda value: "-" if math.isinf(value) else behind(value), "optimization_error"),
        "Gap closed": cells(lambda share: "-" if math.isnan(share) else f"{share:z,.1%}", "gap_closed"),
    }
    promises = {
        "Predicted": cells(objective, "predicted"),
        "Predicted less validated": cells(error, "generalization_error"),
        f"{level} of outcomes": cells(partial(between, write=outcome), "outcome_lower", "outcome_upper"),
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
            "Share": cells(percent, "infeasible"),
            "Objective on the others": cells(objective, "feasible_objective"),
        }
    for group, rows in study.violations.groupby(level="constraint", sort=False):
        found[f"Violations of {group}"] = {
            f"Rate ({level} interval)": [_rate(row) for _, row in rows.iterrows()],
            "Allowed": list(map(percent, rows["allowed"])),
            "Broken": ["yes" if broken else "no" for broken in rows["broken"]],
        }
    if "tolerance" in table:
        found["Statistical optimality"] = {
            "Tolerance": cells(percent, "tolerance"),
            "Probability": cells(percent, "probability"),
        }
    entries = study.decisions.columns
    some = f", the first {MAX_ENTRIES} of {len(entries):,} entries" if len(entries) > MAX_ENTRIES else ""
    found[f"{'Mean decisions' if decisions_vary(study) else 'Decisions'}{some}"] = {
        name: list(map(number_format(column), column))
        for name, column in study.decisions.iloc[:, :MAX_ENTRIES].items()
    }
    return {title: pd.DataFrame(columns, list(map(str, table.index))) for title, columns in found.items()}


def as_text(study: Study) -> str:
    parts = [
        textwrap.fill(study.verdict, WIDTH),
        "\n".join(f"{name}: {text}" for name, text in facts(study).items()),
        *(
            table.rename_axis(columns=title).to_string(line_width=WIDTH + 20)
            for title, table in tables(study).items()
        ),
        "\n".join(textwrap.fill(f"Note: {note}", WIDTH) for note in study.notes),
    ]
    return printable("\n\n".join(filter(None, parts)))


def as_html(study: Study) -> str:
    parts = [
        f"<p><b>{escape(study.verdict)}</b></p>",
        f"<p>{'<br>'.join(escape(f'{name}: {text}') for name, text in facts(study).items())}</p>",
        *(table.rename_axis(columns=title).to_html(border=0) for title, table in tables(study).items()),
        *(f"<p>Note: {escape(note)}</p>" for note in study.notes),
    ]
    # These classes keep a notebook from reading dollar signs in names as mathematics.
    return printable(f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>')
