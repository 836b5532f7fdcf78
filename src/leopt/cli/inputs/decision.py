"""The file of `--decision`."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from leopt.cli.inputs.model import Model
from leopt.cli.inputs.scenarios import position_notes
from leopt.cli.options import TableFormat
from leopt.core import Decision, InputError, located
from leopt.core.long_layout import QUANTITY, is_long
from leopt.formats.save_load import parsed, restored
from leopt.formats.text import PARQUET, WORKBOOKS, extension, read_text, split_sheet

if TYPE_CHECKING:  # a command that reads no table loads no pandas
    import pandas as pd

    from leopt.formats.tables import Table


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
        if is_long(table.cells, entries):
            values = _long_decision(table)
        else:
            columns = table.entry_columns(entries, table.names)
            values = table.numbers(columns).set_axis(entries.headers, axis=1)
            notes += position_notes(entries, columns)
    if saved.get("maximize") and not model.problem.maximize:
        raise InputError(f"{path} comes from maximizing, but {model.files[0]} minimizes. Add --maximize.")
    with located(str(path)):
        return Decision.parse(entries, values, model.problem.uncertain), saved


def saved_known(path: Path, saved: Mapping[str, Any], model: Model) -> dict[str, Any]:
    """The known data that a saved decision was made for, as far as this model has such parameters."""
    known = getattr(restored(path, saved), "known", None) if saved else None
    if not isinstance(known, Mapping):
        return {}
    return {name: value for name, value in known.items() if name in model.problem.parameters.by_name}


def _long_decision(table: Table) -> pd.DataFrame:
    """Keys that are all numbers become numbers, so that an axis without labels sorts them as such."""
    import pandas as pd

    rows = table.cells.where(table.cells != "")
    for name in rows:
        numbers = pd.to_numeric(rows[name], errors="coerce")
        if numbers.count() == rows[name].count() and not rows[name].str.match(r"0\d", na=False).any():
            rows[name] = numbers
    return rows.assign(**{QUANTITY: table.numbers([QUANTITY]).to_numpy()[:, 0]})


def _saved_decision(path: Path, record: Mapping[str, Any]) -> Any:
    decision = getattr(restored(path, record), "decision", None)
    if isinstance(decision, Decision) or (record.get("layout") == "long" and decision is not None):
        return decision
    found = record.get("decisions", [record.get("decision")])
    found = [one for one in found if one is not None] if isinstance(found, list) else []
    if (count := len(record["status"] if record.get("layout") == "long" else found)) != 1:
        raise InputError(f"{path} holds {count} decisions, but this command takes one.")
    return found[0]
