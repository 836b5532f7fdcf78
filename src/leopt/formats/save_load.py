"""`save`, and the records that `load` gives: results as files of versioned JSON."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

import numpy as np

from leopt.core import Block, Booleans, Decision, Exportable, InputError, Layout, listing
from leopt.core.export import check_format, to_json
from leopt.core.files import CHECKPOINT_START, as_path, write_json
from leopt.core.limit import LimitValue, LimitValues, Steering
from leopt.formats.risk import parse_risk

if TYPE_CHECKING:
    import pandas as pd

_DECISIONS = ("decision", "mean_decision", "mean_value_decision")  # these share the file's `labels`
_ARRAYS = {"values": float, "weights": float, "feasible": bool}  # of an evaluation
_OF_EDITED_ROWS = {"status": "edited"} | dict.fromkeys(
    ("objective", "gap", "reduced_objective", "hull_binds", "limits")
)


class Record(SimpleNamespace):
    """A saved result, with its attributes under their Python names. `kind` says what it was."""

    def to_html(self, path: str | Path | None = None, **options: Any) -> str | None:
        """Write the report of a saved study or backtest, as `Study.to_html` does."""
        from leopt.report.page import saved_page

        return saved_page(vars(self), path, **options)


def save(result: Any, path: str | Path) -> None:
    """Write a result as JSON, whole or not at all.

    The table that `decide` returns is saved with its rows' own figures, also after it was sorted, filtered or
    stacked. A row that was rounded or otherwise changed gets the status `"edited"`, and no objective or gap.
    That check needs all of the decision's columns under their own names.

    Args:
        result: Any of leopt's results, such as a `Solution` or a `Study`, or the table that `decide` returns.
            Or a fitted `Prescriber`, which is pickled for `load_planner`, under a name that ends in `.leopt`.
        path: The file. A name that ends in `.gz` is compressed.

    Raises:
        InputError: `path` is a checkpoint, has the ending of a table or a model, or cannot be written. Or
            `result` is a table with a column that is not numbers, or without its rows' figures, as is a plain
            copy from `pandas.read_parquet`.

    Examples:
        >>> from leopt.examples import bakery
        >>> leopt.save(leopt.solve(bakery.problem, [[90, 50, 40]]), "best.json.gz")
        >>> leopt.load("best.json.gz").status
        'optimal'
    """
    path = as_path(path, "save, after the result,")
    if hasattr(type(result), "fit") and hasattr(type(result), "decide"):
        from leopt.formats.planner_file import write_planner

        write_planner(path, result)
    else:
        write_json(path, to_json(as_record(result)))


def as_record(result: Exportable | pd.DataFrame) -> dict[str, Any]:
    """What the file of a result or a plan holds."""
    if isinstance(result, Exportable):
        return result.as_record()
    import pandas as pd

    if isinstance(result, pd.DataFrame) and "known_per_row" in result.attrs:
        return _plan_record(result)
    raise InputError(
        "save takes a result, such as a Solution, or the table that decide returns, "
        f"not a {type(result).__name__}."
    )


def _plan_record(plan: pd.DataFrame) -> dict[str, Any]:
    from leopt.core.per_row import PerRowFrame, checksums  # it loads pandas

    if plan.attrs.get("layout") == "long":
        from leopt.formats.long_plan import rows_record, selected_attrs

        attrs, is_edited = selected_attrs(plan)
        return {"kind": "Plan", **rows_record(plan), **attrs, **_without_figures(attrs, is_edited)}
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
    with as_saved(path):
        return Record(**(data | _objects(data)))


@contextmanager
def as_saved(path: Path) -> Iterator[None]:
    """Blames the file for whatever goes wrong in building from it."""
    try:
        yield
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
    if data.get("kind") == "Plan":
        found |= {name: list(map(read, data[name])) for name, read in _OF_LIMITS.items() if name in data}
    elif data.get("kind") in ("Solution", "Evaluation", "Backtest"):
        found |= {name: read(data[name]) for name, read in _OF_LIMITS.items() if name in data}
    if data.get("kind") == "Evaluation":
        found |= {name: np.array(data[name], kind) for name, kind in _ARRAYS.items()}
    elif data.get("kind") == "Plan":
        found |= _plan(data)
    elif "kind" in data:
        found |= {
            key: _decision(data[key], data["labels"]) for key in _DECISIONS if data.get(key) is not None
        }
    return found


def saved_limits(saved: Any) -> LimitValues:
    """From their plain form, in which null stands for NaN and for infinity."""

    def figures(value: Any, kind: type = float) -> Any:
        return np.array(value, kind) if isinstance(value, list) else np.array(value, kind).item()

    return LimitValues(
        LimitValue(
            name=one["name"],
            relation=one["relation"],
            entries=tuple(one["entries"]),
            met=figures(one["met"], bool),
            interval=(figures(one["interval"][0]), figures(one["interval"][1])),
            **{name: figures(one[name]) for name in ("value", "level", "price")},
        )
        for one in saved or ()
    )


def _steering(saved: Any) -> Steering | None:
    if saved is None:
        return None
    arrays = {name: np.array(value, float) for name, value in saved.items() if name != "risk"}
    return Steering(**arrays, risk=saved["risk"] and parse_risk(saved["risk"]))


_OF_LIMITS = {"limits": saved_limits, "steering": _steering}


def _decision(saved: Mapping[str, Any], labels: Mapping[str, Any]) -> Decision:
    values = {name: np.array(value, float) for name, value in saved.items()}
    axes = {name: tuple(map(tuple, own)) for name, own in labels.items()}
    layout = Layout(Block(name, value.shape, axes.get(name)) for name, value in values.items())
    return Decision(layout, np.concatenate([[], *(value.ravel() for value in values.values())]))


def _numbers(value: Any) -> Any:
    """JSON holds an infinite limit as text."""
    if isinstance(value, list):
        return [_numbers(item) for item in value]
    return float(value) if isinstance(value, str) else value


def _plan(data: Mapping[str, Any]) -> dict[str, Any]:
    import pandas as pd

    from leopt.formats.long_plan import saved_rows

    if data.get("layout") == "long":
        table = saved_rows(data)
        count = len(data["status"])
    else:
        name, rows = next(iter(data["labels"].items()), (None, None))
        table = pd.DataFrame(data["decisions"], rows, dtype=float).rename_axis(name)
        count = len(table)
    if count != 1:
        return {"decisions": table}
    known = {
        name: value[0] if name in data["known_per_row"] else value for name, value in data["known"].items()
    }
    return {"decisions": table, "decision": table, "known": known}
