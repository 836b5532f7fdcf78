"""What a command is handed, and what it hands back."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import leopt

if TYPE_CHECKING:
    from rich.console import RenderableType

    from leopt.core import Reporter

Display = Iterable["RenderableType"]

DONE, FAILED, BAD_INPUT, NO_OPTIMUM, STOPPED = range(5)


class Job(NamedTuple):
    """One run of a command."""

    progress: Reporter
    outputs: Mapping[str, Path]
    """The files that it was asked to write, by the option's name."""
    inputs: Sequence[Path]
    """Every other path among its arguments."""

    def begin(self, task: str) -> None:
        self.progress(leopt.Progress(task, 0))


class Output(NamedTuple):
    """What a command found: `record` for programs, and `display` for people."""

    record: Mapping[str, Any]
    display: Display
    status: int = DONE


def exit_status(statuses: Iterable[str]) -> int:
    return STOPPED if {"limit", "interrupted"} & set(statuses) else DONE
