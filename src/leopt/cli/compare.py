"""`leopt compare`."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from rich.console import RenderableType

from leopt.cli import terminal
from leopt.cli.arguments import Arguments, assignments, literal
from leopt.cli.forecasters import ForecastChoice, parse_candidates
from leopt.cli.history import History, known_columns
from leopt.cli.model import load_model
from leopt.cli.outputs import check_outputs, write_out
from leopt.cli.running import Result
from leopt.core import InputError, Progress, Reporter, listing
from leopt.formats.save_load import as_record
from leopt.selection.compare import text as wording
from leopt.selection.compare.candidates import defaults
from leopt.selection.compare.compare import compare
from leopt.selection.compare.study import Study


def run(given: Arguments, progress: Reporter) -> Result:
    choices = parse_candidates(given.candidate, given.seed)
    default = ForecastChoice("residuals", given.seed, calendar=given.calendar)
    default.check()
    if given.forecast and all(choice.forecaster != "given" for choice in choices.values()):
        raise InputError("--forecast needs --candidate given.")
    takes_calendar = any(choice.calendar_parts for choice in choices.values())
    if given.calendar and choices and not takes_calendar:
        raise InputError("--calendar applies to none of these candidates.")
    settings = given.keywords("gap", "test", "selection", "margin", "confidence", "risk", "infeasible_cost")
    settings |= given.keywords("seed", "hull", "pooling", "max_scenarios", "jobs", "cluster", "checkpoint")
    model = load_model(given, progress)
    check_outputs(given, *model.files)
    progress(Progress(f"Reading {given.history}", 0))
    history = History(given, model.problem.uncertain, choices.values())
    calendar = history.calendar(default.calendar_parts)
    parts = default.calendar_parts if history.dates else []
    candidates = {name: choice.build(parts, history.forecasts) for name, choice in choices.items()}
    if not choices and default.calendar_parts != ["auto"]:
        candidates = defaults(bool(history.controls), True, False, given.seed, parts)
    study = compare(
        model.problem,
        candidates or None,
        history.X,
        history.Y,
        cv=int(given.cv) if float(given.cv).is_integer() else given.cv,
        groups=history.groups,
        controls=history.controls or None,
        known=_known(given.known, history),
        progress=progress,
        **history.fitting(),
        **settings,
    )
    # For a decision that spans periods, the default candidates are time series, which take no calendar.
    if not (takes_calendar if choices else "residuals" in study.trials):
        calendar = []
    notes = [*history.notes, *(re.sub(r"give time='(.*)'", r"add --time \1", note) for note in study.notes)]
    study = replace(study, notes=tuple(dict.fromkeys(notes)))
    names = [f"{part} of {name}" for name, part in calendar]
    record = as_record(study) | {"roles": history.roles, "calendar": names}
    write_out(given.out, record, study.table.reset_index, mainly_table=True)
    if given.report:
        progress(Progress(f"Writing {given.report}", 0))
        study.to_html(given.report)
    roles = {**history.shown_roles(), "Calendar features": listing(names)}
    return Result(record, _display(study, roles, given.report))


def _known(items: Sequence[str], history: History) -> dict[str, Any]:
    known = {}
    for name, text in assignments("--known", items).items():
        if (value := literal(text)) is None:
            value = known_columns(history.table, name, text).set_axis(history.X.index).squeeze(axis="columns")
        known[name] = value
    return known


def _display(study: Study, roles: Mapping[str, str], report: Path | None) -> Iterator[RenderableType]:
    yield terminal.text(study.verdict, "bold")
    yield ""
    yield terminal.facts({**roles, **wording.facts(study), "Known": terminal.known_values(study.known)})
    for title, table in wording.tables(study).items():
        yield ""
        yield terminal.grid([title, *table.columns], table.itertuples())
    yield from terminal.notes(study.notes)
    if report:
        yield terminal.text(f"\nThe report is in {report}")
