"""`save` and `load`: results as files of versioned JSON."""

from __future__ import annotations

import json
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import is_dataclass
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np

from leopt.core import Booleans, Decision, InputError, Layout, listing
from leopt.core.layout import Block
from leopt.formats.output import CHECKPOINT_START, check_output, refuse_checkpoint, write_text
from leopt.formats.records import attributes, check_format, to_json
from leopt.formats.risk import parse_risk
from leopt.formats.text import as_path, read_text

_KINDS = ("Solution", "Certificate", "Evaluation", "Study", "Backtest")
_ARRAYS = {"values": float, "weights": float, "feasible": bool}  # of an evaluation
_OF_EDITED_ROWS = {"status": "edited"} | dict.fromkeys(
    ("objective", "gap", "reduced_objective", "hull_binds")
)


class Record(SimpleNamespace):
    """A saved result, with its attributes under their Python names. `kind` says what it was."""


def as_record(result: Any) -> dict[str, Any]:
    """What the file of a result holds. The command line adds to it."""
    if isinstance(result, Decision):
        return {"kind": "Decision", "decision": result, "labels": _labels(result.layout)}
    if "known_per_row" in getattr(result, "attrs", ()):
        return _plan_record(result)
    kind = type(result).__name__
    if kind not in _KINDS or not is_dataclass(result):
        raise InputError(
            f"save takes a Decision, {', '.join(_KINDS)} or the table that decide returns, not a {kind}."
        )
    record = {"kind": kind, **(result.to_dict() if hasattr(result, "to_dict") else attributes(result))}
    if isinstance(decision := record.get("decision"), Decision):
        record["labels"] = _labels(decision.layout)
    return record


def _plan_record(plan: Any) -> dict[str, Any]:
    from leopt.core.per_row import PerRowFrame, checksums  # it loads pandas

    if not isinstance(plan, PerRowFrame) or "status" not in plan.attrs:
        raise InputError(
            "These rows can no longer be matched with their statuses and objectives. Save the table that "
            "decide gave, or a selection of its rows. For the decisions alone, use to_csv or to_parquet."
        )
    if others := [name for name, kind in plan.dtypes.items() if kind.kind not in "fiub"]:
        raise InputError(f"A plan is saved with numbers only. Drop {listing(others)}, or use to_csv.")
    attrs = dict(plan.attrs)
    decided = attrs.pop("checksum", None)
    if decided and set(decided["columns"]) <= set(plan.columns):
        attrs |= _without_figures(attrs, np.not_equal(decided["rows"], checksums(plan[decided["columns"]])))
    labels = {str(plan.index.name or "row"): plan.index.to_flat_index().astype(str).tolist()}
    return {"kind": "Plan", "decisions": plan.to_dict("records"), **attrs, "labels": labels}


def _without_figures(attrs: Mapping[str, Any], is_edited: Booleans) -> dict[str, Any]:
    """What changes in a plan's `attrs`, since an edited decision is not the one that was solved for."""
    if not is_edited.any():
        return {}
    changes = {
        name: [blank if edited else item for item, edited in zip(attrs[name], is_edited, strict=True)]
        for name, blank in _OF_EDITED_ROWS.items()
        if name in attrs
    }
    note = f"{is_edited.sum():,} of {len(is_edited):,} rows were edited, so they have no objective or gap."
    return changes | {"notes": [*attrs["notes"], note]}


def _labels(layout: Layout) -> dict[str, Any]:
    """Each variable's labels by axis, so that a model which lists them in another order reads it rightly."""
    return {
        block.name: [Layout([Block(block.name, (len(axis),), (axis,))]).headers for axis in block.labels]
        for block in layout.blocks
        if block.labels
    }


def save(result: Any, path: str | Path) -> None:
    """Write a decision, a solution, a certificate, an evaluation, a study, a backtest or a plan as JSON."""
    json_of(result, as_path(path, "save, after the result,"))


def json_of(result: Any, path: str | Path | None) -> str:
    text = to_json(as_record(result))
    if path is not None:
        check_output(Path(path), [])
        refuse_checkpoint(Path(path))
        write_text(Path(path), text)
    return text


def load(path: str | Path) -> Record:
    """Read what `save` or `--out` wrote. With one decision, it serves wherever a `Solution` does."""
    path = as_path(path, "load")
    return restored(path, parsed(path, read_text(path)))


def parsed(path: Path, text: str) -> Any:
    if CHECKPOINT_START.match(text):
        raise InputError(f"{path} is a checkpoint, not a result. Finish its run, and save what that gives.")
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        raise InputError(f"{path}, line {error.lineno}: this is not JSON ({error.msg}).") from None
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} cannot be read as JSON: {error}.") from None


def restored(path: Path, data: Any) -> Record:
    if not isinstance(data, dict) or "format" not in data:
        raise InputError(f"{path} has no format number, so leopt did not save it.")
    check_format(path, data)
    try:
        return Record(**(data | _objects(data)))
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        raise InputError(f"{path} is not as leopt saved it: {error}") from None


def _objects(data: Mapping[str, Any]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    if isinstance(data.get("known"), Mapping):
        found["known"] = {name: _numbers(value) for name, value in data["known"].items()}
        data = {**data, **found}
    if isinstance(data.get("risk"), str):
        with suppress(InputError):  # the user's own measure, or a matrix of distances, stays text
            found["risk"] = parse_risk(data["risk"])
    if data.get("kind") == "Evaluation":
        found |= {name: np.array(data[name], kind) for name, kind in _ARRAYS.items()}
    elif data.get("kind") == "Plan":
        found |= _plan(data)
    elif "kind" in data and data.get("decision") is not None:
        values = {name: np.array(value, float) for name, value in data["decision"].items()}
        labels = {name: tuple(map(tuple, axes)) for name, axes in data["labels"].items()}
        layout = Layout(Block(name, value.shape, labels.get(name)) for name, value in values.items())
        found["decision"] = Decision(layout, np.concatenate([[], *(one.ravel() for one in values.values())]))
    return found


def _numbers(value: Any) -> Any:
    """JSON holds an infinite limit as text."""
    if isinstance(value, list):
        return [_numbers(item) for item in value]
    return float(value) if isinstance(value, str) else value


def _plan(data: Mapping[str, Any]) -> dict[str, Any]:
    import pandas as pd

    name, rows = next(iter(data["labels"].items()), (None, None))
    table = pd.DataFrame(data["decisions"], rows, dtype=float).rename_axis(name)
    if len(table) != 1:
        return {"decisions": table}
    known = {
        name: value[0] if name in data["known_per_row"] else value for name, value in data["known"].items()
    }
    return {"decisions": table, "decision": table, "known": known}
