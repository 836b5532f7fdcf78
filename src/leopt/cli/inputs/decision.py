"""The file of `--decision`."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from leopt.cli.inputs.model import Model
from leopt.cli.inputs.scenarios import position_notes
from leopt.cli.options import TableFormat
from leopt.core import Decision, InputError, located
from leopt.formats.save_load import parsed, restored
from leopt.formats.text import PARQUET, WORKBOOKS, extension, read_text, split_sheet


def read_decision(
    path: Path, tables: TableFormat, model: Model, notes: list[str]
) -> tuple[Decision, Mapping[str, Any]]:
    """The decision, and the rest of the record if leopt saved it. May add to `notes`."""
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
        table = tables.open(path, entries)
        columns = table.entry_columns(entries, table.names)
        values = table.numbers(columns).set_axis(entries.headers, axis=1)
        notes += position_notes(entries, columns)
    if saved.get("maximize") and not model.problem.maximize:
        raise InputError(f"{path} comes from maximizing, but {model.files[0]} minimizes. Add --maximize.")
    with located(str(path)):
        return Decision.parse(entries, values), saved


def _saved_decision(path: Path, record: Mapping[str, Any]) -> Any:
    decision = getattr(restored(path, record), "decision", None)
    if isinstance(decision, Decision):
        return decision
    found = record.get("decisions", [record.get("decision")])
    found = [one for one in found if one is not None] if isinstance(found, list) else []
    if len(found) != 1:
        raise InputError(f"{path} holds {len(found)} decisions, but this command takes one.")
    return found[0]
