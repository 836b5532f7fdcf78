"""`--risk`."""

from collections.abc import Mapping
from typing import Any

from leopt.formats.risk import parse_risk


def with_risk(settings: Mapping[str, Any]) -> dict[str, Any]:
    """A command's settings, with the text under "risk" read as a measure."""
    return {**settings, "risk": parse_risk(settings.get("risk"))}
