"""Results as strict JSON."""

import json
import math
from collections.abc import Mapping
from dataclasses import fields
from typing import Any

import numpy as np

from leopt.core import InputError, Risk, Violation

FORMAT = 1


def check_format(path: object, record: Mapping[str, Any], newest: int = FORMAT) -> None:
    if type(found := record.get("format")) is not int or not 1 <= found <= newest:
        advice = " A newer leopt wrote it, so upgrade." * (type(found) is int and found > newest)
        raise InputError(f"{path} has format {found!r}, but this leopt reads format {newest}.{advice}")


def attributes(result: Any) -> dict[str, Any]:
    """A result's fields and properties, under their Python names. What its repr leaves out stays out."""
    properties = [name for name, member in vars(type(result)).items() if isinstance(member, property)]
    names = [*(field.name for field in fields(result) if field.repr), *properties]
    return {name: getattr(result, name) for name in names if not name.startswith("_")}


def to_json(record: Mapping[str, Any]) -> str:
    """One line per attribute. A number that is not finite becomes null, but an absent known limit "inf"."""
    lines = (
        f"  {json.dumps(name)}: {json.dumps(_plain(value, keeps_infinity=name == 'known'), allow_nan=False)}"
        for name, value in {"format": FORMAT, **record}.items()
    )
    return "{\n" + ",\n".join(lines) + "\n}\n"


def _plain(value: Any, keeps_infinity: bool = False) -> Any:
    if isinstance(value, float):
        if math.isfinite(value):
            return value
        return str(value) if keeps_infinity and math.isinf(value) else None
    if isinstance(value, np.ndarray | np.generic):
        is_plain = value.dtype.kind in "biuf" and np.isfinite(value).all()
        return value.tolist() if is_plain else _plain(value.tolist(), keeps_infinity)
    if isinstance(value, Violation):
        return _plain(attributes(value))
    if isinstance(value, Mapping):
        return {str(name): _plain(item, keeps_infinity) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item, keeps_infinity) for item in value]
    return repr(value) if isinstance(value, Risk) else value
