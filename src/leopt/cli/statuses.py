"""Exit statuses."""

from collections.abc import Iterable

DONE, FAILED, BAD_INPUT, NO_OPTIMUM, STOPPED = range(5)


def exit_status(statuses: Iterable[str]) -> int:
    return STOPPED if {"limit", "interrupted"} & set(statuses) else DONE
