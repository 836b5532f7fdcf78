"""What a plan's notes say about the level of its chance constraints."""

import math
from collections.abc import Sequence

from leopt.core import Chance, counted, listing

_NO_ROOM = "The model's limits leave too little room"


def falls_short(note: str) -> bool:
    """Whether the note says that a level is out of reach."""
    return _NO_ROOM in note


def supported(group: Chance, size: int, unit: str) -> str:
    """A fresh outcome lies beyond all of `size` others once in `size + 1` times."""
    scale = 10 ** (len(str(size)) + 1)
    most = _percent(scale * size // (size + 1) / scale)
    level = _percent(group.probability)
    basis = f"The {counted(size, unit)} behind the forecast can support"
    needed = math.ceil(1 / group.allowed - 1 - 1e-9) if group.allowed else math.inf
    if size >= needed:
        return f"`{group.name}` is calibrated to hold with {level} on fresh data. {basis} up to {most}."
    opening = f"`{group.name}` asks for {level}. {basis} only {most}"
    if not group.allowed:
        return f"{opening}, though it is met in every scenario."
    return f"{opening}, so the rest of the margin is extrapolated. That level needs {needed:,}."


def without_spread(group: Chance) -> str:
    return (
        f"The forecast is a single scenario, so `{group.name}` is met in that alone, and at no level on "
        "fresh data. Use a forecaster with a spread, such as the default."
    )


def overruled(groups: Sequence[Chance]) -> str:
    return f"{_refutation(groups)} So its errors there were taken as the scenarios."


def not_overruled(groups: Sequence[Chance]) -> str:
    return (
        f"{_refutation(groups)} {_NO_ROOM} to allow for that, so expect it to fail more often than allowed."
    )


def loosened(groups: Sequence[Chance]) -> str:
    levels = " and ".join(f"`{group.name}` with about {_percent(group.probability)}" for group in groups)
    return f"{_NO_ROOM} for the level asked. On fresh data, the decision meets {levels}."


def on_sample(groups: Sequence[Chance]) -> str:
    return f"{_NO_ROOM} for the level asked. The decision meets {_names(groups)} on the scenarios only."


def _refutation(groups: Sequence[Chance]) -> str:
    return (
        f"Fitted to the first half of the history, the forecast was too narrow or too far off for "
        f"{_names(groups)} on the second half."
    )


def _names(groups: Sequence[Chance]) -> str:
    return listing(f"`{group.name}`" for group in groups)


def _percent(share: float) -> str:
    return f"{100 * share:.6g}%"
