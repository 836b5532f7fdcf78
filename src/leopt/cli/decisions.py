"""The file of `--decision`."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from leopt.cli.arguments import Arguments
from leopt.cli.model import Model
from leopt.cli.scenarios import position_notes
from leopt.core import Decision, InputError
from leopt.formats.save_load import parsed, restored
from leopt.formats.text import PARQUET, WORKBOOKS, extension, read_text, split_sheet


def read_decision(given: Arguments, model: Model, notes: list[str]) -> tuple[Decision, Mapping[str, Any]]:
    """The decision, and the rest of the record if leopt saved it. May add to `notes`."""
    path = given.decision
    entries = model.problem.decisions
    is_text = extension(split_sheet(path)[0]) not in (*WORKBOOKS, *PARQUET)
    text = read_text(path, errors="replace") if is_text else ""  # a table is read again, in its encoding
    saved: Mapping[str, Any] = {}
    if extension(path) == ".json" or text.lstrip().startswith("{"):
        values = parsed(path, text)
        if isinstance(values, dict) and "format" in values and entries.find("format") is None:
            saved = values
            values = _saved_decision(path, values)
    else:
        from leopt.formats.tables import open_table

        table = open_table(path, given.spelling, entries)
        columns = table.entry_columns(entries, table.names)
        values = table.numbers(columns).set_axis(entries.headers, axis=1)
        notes += position_notes(entries, columns)
    if saved.get("maximize") and not model.problem.maximize:
        raise InputError(f"{path} comes from maximizing, but {model.files[0]} minimizes. Add --maximize.")
    try:
        return Decision.parse(entries, values), saved
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def _saved_decision(path: Path, record: Mapping[str, Any]) -> Any:
    if isinstance(decision := getattr(restored(path, record), "decision", None), Decision):
        return decision
    found = record.get("decisions", [record.get("decision")])
    found = [one for one in found if one is not None] if isinstance(found, list) else []
    if len(found) != 1:
        raise InputError(f"{path} holds {len(found)} decisions, but this command takes one.")
    return found[0]
