"""`leopt compare`."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd
from rich.console import RenderableType

from leopt.cli import terminal
from leopt.cli.forecasters import ForecastChoice, parse_candidates
from leopt.cli.history import History, HistoryChoice
from leopt.cli.model import assignments, literal, load_model
from leopt.cli.risk import with_risk
from leopt.cli.running import Result
from leopt.core import InputError, Progress, Reporter
from leopt.formats.records import to_json
from leopt.formats.saving import as_record
from leopt.formats.tables import write_table
from leopt.formats.text import check_distinct, check_output, check_page, extension, write_text
from leopt.prescribe.comparison import Study, compare, wording


def run_compare(
    path: Path,
    maximize: bool,
    columns: HistoryChoice,
    specs: Sequence[str],
    known_items: Sequence[str],
    settings: Mapping[str, Any],
    out: Path | None,
    report: Path | None,
    progress: Reporter,
) -> Result:
    choices, settings = parse_candidates(specs, settings["seed"]), with_risk(settings)
    model = load_model(path, maximize, progress)
    inputs = [*model.files, columns.path, columns.targets_path]
    check_output(out, inputs, tables=True)
    check_page(report, inputs)
    check_distinct(out, report, "--out and --report")
    for output in (out, report):
        check_distinct(output, settings["checkpoint"], "--checkpoint and another option")
    progress(Progress(f"Reading {columns.path}", 0))
    kinds = {choice.forecaster for choice in choices.values()}
    if "given" in kinds:
        columns = columns._replace(forecasts=columns.forecasts or [])
    elif columns.forecasts:
        raise InputError("--forecast needs --candidate given.")
    uses_features = not choices or any(choice.uses_features for choice in choices.values())
    history = History(columns, model.problem.uncertain, uses_features, "series" in kinds)
    # A time series would take the files' line numbers for periods.
    index = pd.RangeIndex(len(history.X)) if "series" in kinds else history.X.index
    study = compare(
        model.problem,
        {name: _built(choice, history) for name, choice in choices.items()} or None,
        history.X.set_axis(index),
        history.Y.set_axis(index),
        time=history.time,
        groups=history.groups,
        keys=history.keys or None,
        controls=history.controls or None,
        observed=None if history.observed.all() else history.observed,
        known=_known(known_items, history, index),
        progress=progress,
        **settings,
    )
    notes = [*history.notes, *(re.sub(r"give time='(.*)'", r"add --time \1", note) for note in study.notes)]
    study = replace(study, notes=tuple(dict.fromkeys(notes)))
    record = as_record(study) | {"roles": history.roles}
    if out and extension(out) == ".json":
        write_text(out, to_json(record))
    elif out:
        write_table(out, study.table.reset_index())
    if report:
        progress(Progress(f"Writing {report}", 0))
        study.to_html(report)
    return Result(record, _display(study, history, report))


def _built(choice: ForecastChoice, history: History) -> Any:
    return choice.build(choice.calendar_parts if history.dates else [], history.forecasts)


def _known(items: Sequence[str], history: History, index: pd.Index) -> dict[str, Any]:
    known = {}
    for name, text in assignments("--known", items).items():
        if (value := literal(text)) is None:
            parts = [text] if history.table.find(text) else text.split(",")
            found = [history.table.require(part.strip(), f"--known {name}") for part in parts]
            value = history.table.numbers(found).set_axis(index).squeeze(axis="columns")
        known[name] = value
    return known


def _display(study: Study, history: History, report: Path | None) -> Iterator[RenderableType]:
    yield terminal.text(study.verdict, "bold")
    yield ""
    yield terminal.facts(
        {**history.shown_roles(), **wording.facts(study), "Known": terminal.known_values(study.known)}
    )
    for title, table in wording.tables(study).items():
        yield ""
        yield terminal.grid([title, *table.columns], table.itertuples())
    yield from terminal.notes(study.notes)
    if report:
        yield terminal.text(f"\nThe report is in {report}")
