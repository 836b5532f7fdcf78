"""The format number of a saved result or a checkpoint."""

from collections.abc import Mapping
from typing import Any

from leopt.core import InputError
from leopt.core.export import FORMAT, attributes, to_json

__all__ = ["attributes", "check_format", "to_json"]


def check_format(path: object, record: Mapping[str, Any], newest: int = FORMAT) -> None:
    found = record.get("format")
    is_number = type(found) is int
    if not (is_number and 1 <= record["format"] <= newest):
        hint = "A newer leopt wrote it, so upgrade." if is_number and record["format"] > newest else None
        raise InputError(f"{path} has format {found!r}, but this leopt reads format {newest}.", hint=hint)
