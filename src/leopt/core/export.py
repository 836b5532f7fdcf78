"""How every result becomes plain data, JSON and a table."""

from __future__ import annotations

import json
import math
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import fields
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from leopt.core.chance import Violation
from leopt.core.errors import InputError
from leopt.core.files import as_path, write_json
from leopt.core.limit import LimitValue
from leopt.core.risk.base import Risk

if TYPE_CHECKING:
    import pandas as pd

FORMAT = 1


class Exportable(ABC):
    """The base of every result. `leopt.save` takes any of them."""

    def to_dict(self) -> dict[str, Any]:
        """The attributes under their Python names, as dicts, lists, numbers and text."""
        return {name: plain(value) for name, value in self._exported().items()}

    def to_json(self, path: str | Path | None = None) -> str:
        """`to_dict` as JSON, with the `format` number and the result's `kind`.

        Args:
            path: A file to write it to as well, which `leopt.load` opens.

        Returns:
            The text. A number that is not finite is `null`.
        """
        text = to_json(self.as_record())
        if path is not None:
            write_json(as_path(path, "to_json"), text)
        return text

    @abstractmethod
    def to_frame(self) -> pd.DataFrame:
        """The result's main table, as a new DataFrame."""

    def as_record(self) -> dict[str, Any]:
        """What its file holds, before it is made plain. The command line adds keys of its own."""
        record = {"kind": type(self).__name__, **self._exported()}
        if record.get("decision") is not None:
            record["labels"] = record["decision"].axis_labels()
        return record

    def _exported(self) -> dict[str, Any]:
        """The values to export, by name. `plain` converts them."""
        return attributes(self)


def attributes(result: Any) -> dict[str, Any]:
    """A dataclass's public fields and properties. A field that is kept out of its repr stays out."""
    names = [field.name for field in fields(result) if field.repr]
    names += [name for name, member in vars(type(result)).items() if isinstance(member, property)]
    return {name: getattr(result, name) for name in names if not name.startswith("_")}


def plain(value: Any) -> Any:
    """As dicts, lists, numbers and text. A table becomes a list of its rows, each with its label."""
    if value is None or isinstance(value, int):
        return value
    if isinstance(value, str):
        return str(value)
    if isinstance(value, float | np.floating):
        return float(value)
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist() if value.dtype.kind in "biuf" else plain(value.tolist())
    if isinstance(value, Exportable):
        return value.to_dict()
    if isinstance(value, Violation | LimitValue):
        return plain(attributes(value))
    if isinstance(value, Risk):
        return repr(value)
    if isinstance(value, Mapping):
        return {str(name): plain(item) for name, item in value.items()}
    if hasattr(value, "_asdict"):  # named tuples have no common base
        return plain(value._asdict())
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    import pandas as pd  # only tables and their labels are left, so it is loaded already

    if isinstance(value, pd.Series | pd.DataFrame):
        return plain(_labelled_rows(pd.DataFrame(value)))
    return str(value).removesuffix(" 00:00:00")


def _labelled_rows(table: pd.DataFrame) -> list[dict[Any, Any]]:
    if {*table.index.names} & {*table.columns}:  # a decision may be called "candidate"
        table = table.rename_axis([f"{name} name" for name in table.index.names])
    return table.reset_index().to_dict("records")


def to_json(record: Mapping[str, Any]) -> str:
    """Strict JSON with a `format` number, and one line for each key."""
    lines = [
        # An infinite known value is an absent limit, which must come back as it was.
        f"  {json.dumps(name)}: {_strict_json(plain(value), spells_infinity=name == 'known')}"
        for name, value in {"format": FORMAT, **record}.items()
    ]
    return "{\n" + ",\n".join(lines) + "\n}\n"


def check_format(path: object, record: Mapping[str, Any], newest: int = FORMAT) -> None:
    found = record.get("format")
    is_number = type(found) is int
    if not (is_number and 1 <= record["format"] <= newest):
        hint = "A newer leopt wrote it, so upgrade." if is_number and record["format"] > newest else None
        raise InputError(f"{path} has format {found!r}, but this leopt reads format {newest}.", hint=hint)


def _strict_json(data: Any, spells_infinity: bool) -> str:
    try:
        return json.dumps(data, allow_nan=False)
    except ValueError:  # some number is not finite. Looking for one first would be far slower.
        return json.dumps(_finite(data, spells_infinity))


def _finite(data: Any, spells_infinity: bool) -> Any:
    if isinstance(data, dict):
        return {name: _finite(item, spells_infinity) for name, item in data.items()}
    if isinstance(data, list):
        return [_finite(item, spells_infinity) for item in data]
    if not isinstance(data, float) or math.isfinite(data):
        return data
    return str(data) if spells_infinity and math.isinf(data) else None
