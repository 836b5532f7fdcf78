"""`leopt evaluate`."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from rich.console import RenderableType

from leopt.cli import terminal
from leopt.cli.details import Details
from leopt.cli.model import Model, load_model, parse_known, position_notes
from leopt.cli.risk import with_risk
from leopt.cli.running import Result
from leopt.cli.scenarios import ScenarioChoice
from leopt.cli.terminal import number
from leopt.core import Decision, Evaluation, InputError, Progress, Reporter
from leopt.formats.records import to_json
from leopt.formats.saving import as_record, parsed, restored
from leopt.formats.text import (
    PARQUET,
    TABLES,
    WORKBOOKS,
    Spelling,
    check_output,
    extension,
    read_text,
    split_sheet,
    write_text,
)
from leopt.solvers import evaluate
from leopt.solvers.blocks import Blocks


def run_evaluate(
    path: Path,
    maximize: bool,
    decision_path: Path,
    choice: ScenarioChoice,
    known: Sequence[str],
    settings: Mapping[str, Any],
    details: Details,
    out: Path | None,
    progress: Reporter,
) -> Result:
    settings = with_risk(settings)
    model = load_model(path, maximize, progress)
    check_output(out, [*model.files, choice.table, decision_path], tables=True)
    distribution, notes = choice.source(model)
    drawing: Any = {} if choice.samples is None else {"samples": choice.samples, "seed": choice.seed}
    decision, saved = read_decision(decision_path, model, choice.spelling, notes)
    if choice.samples and saved.get("samples") and saved.get("seed") == choice.seed:
        notes.append(
            "The decision was fitted to a sample with this seed, so the mean flatters it. Change --seed."
        )
    # Only one scenario's second stage needs them all at hand.
    listed = (
        Blocks(model.problem, distribution, **drawing).listed() if details.row is not None else distribution
    )
    details.check(listed)
    progress(Progress("Evaluating", 0))
    evaluation = evaluate(
        model.problem,
        decision,
        distribution,
        known=parse_known(known),
        progress=progress,
        **drawing,
        **settings,
    )
    made_for = saved["known"] if isinstance(saved.get("known"), dict) else {}
    for name, value in evaluation.known.items():
        # `decide` lists a value that came from a column row by row.
        if name in made_for and made_for[name] not in (used := np.asarray(value).tolist(), [used]):
            notes.append(f"The decision was made for {name} = {made_for[name]}. Repeat --known to keep it.")
    more, shown, remarks = details.find(model.problem, decision, listed, parse_known(known), progress)
    evaluation = replace(evaluation, notes=tuple(dict.fromkeys([*notes, *evaluation.notes, *remarks])))
    record = as_record(evaluation) | more
    if out and extension(out) in TABLES:
        import pandas as pd

        from leopt.formats.tables import write_table

        write_table(out, pd.DataFrame({"value": evaluation.values, "weight": evaluation.weights}))
    elif out:
        write_text(out, to_json(record))
    return Result(record, [*_display(evaluation), *shown, *terminal.notes(evaluation.notes)])


def read_decision(
    path: Path, model: Model, spelling: Spelling, notes: list[str]
) -> tuple[Decision, Mapping[str, Any]]:
    """The decision, and the rest of the record if leopt saved it. May add to `notes`."""
    entries, is_json = model.problem.decisions, extension(path) == ".json"
    is_text = extension(split_sheet(path)[0]) not in (*WORKBOOKS, *PARQUET)
    text = read_text(path, "utf-8" if is_json else spelling.encoding) if is_text else ""
    saved: Mapping[str, Any] = {}
    if is_json or text.lstrip().startswith("{"):
        given = parsed(path, text)
        if isinstance(given, dict) and "format" in given and entries.find("format") is None:
            saved, given = given, _saved_decision(path, given)
    else:
        from leopt.formats.tables import open_table

        table = open_table(path, spelling, entries)
        columns = table.entry_columns(entries, table.names)
        given = table.numbers(columns).set_axis(entries.headers, axis=1)
        notes += position_notes(entries, columns)
    if saved.get("maximize") and not model.problem.maximize:
        raise InputError(f"{path} comes from maximizing, but {model.files[0]} minimizes. Add --maximize.")
    try:
        return Decision.parse(entries, given), saved
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def _saved_decision(path: Path, record: Mapping[str, Any]) -> Any:
    if isinstance(decision := getattr(restored(path, record), "decision", None), Decision):
        return decision
    found = record.get("decisions", [record.get("decision")])
    found = [one for one in found if one is not None] if isinstance(found, list) else []
    count = len(found)
    if count != 1:
        raise InputError(f"{path} holds {count} decisions, but this command takes one.")
    return found[0]


def _display(evaluation: Evaluation) -> Iterator[RenderableType]:
    low, high = evaluation.interval
    has_interval = not evaluation.exact and np.isfinite([low, high]).all()
    seen = evaluation.values[evaluation.feasible & (evaluation.weights > 0)]
    infeasible = f"{evaluation.infeasible:,}, with probability {number(evaluation.infeasible_share, 3)}"
    yield terminal.facts(
        {
            "Mean": number(evaluation.mean) + " (exact)" * evaluation.exact,
            "Risk value": f"{number(evaluation.objective)}, by {evaluation.risk}" if evaluation.risk else "",
            f"{100 * evaluation.confidence:g}% interval": f"{number(low)} to {number(high)}"
            * int(has_interval),
            "Range": f"{number(seen.min())} to {number(seen.max())}" if seen.size else "",
            "Scenarios": f"{len(evaluation.values):,}",
            "Infeasible": infeasible if evaluation.infeasible else "none",
            "Feasible mean": number(evaluation.feasible_mean) if evaluation.infeasible else "",
            **dict(evaluation.violations.rows()),
            "Known": terminal.known_values(evaluation.known),
        }
    )
