"""The failures that leopt expects, and the wording that their messages share."""

import re
from collections.abc import Iterable, Sequence


class LeoptError(Exception):
    """Base of every error that leopt raises on purpose."""


class InputError(LeoptError, ValueError):
    """Data, a file or an argument cannot be used as given."""


class ModelError(LeoptError, ValueError):
    """The optimization model is outside what leopt, or the chosen method, can solve."""


class InfeasibleError(LeoptError):
    """No decision meets the constraints. `constraints` names those that conflict."""

    def __init__(self, message: str, constraints: Sequence[str] = ()) -> None:
        super().__init__(message)
        self.constraints = tuple(constraints)


class UnboundedError(LeoptError):
    """The objective improves without limit."""


class SolverError(LeoptError):
    """A solver failed, or its answer did not pass leopt's checks."""


class Stopped(KeyboardInterrupt):
    """Work was asked to stop: by Ctrl-C, which a solver had put off, or by the caller of a worker.

    Whatever handles Ctrl-C handles this too, and no `except Exception` swallows it.
    """


def listing(items: Iterable[object], most: int = 8) -> str:
    """The first few items, for a message."""
    texts = [str(item) for item in items]
    rest = f" and {len(texts) - most:,} more" if len(texts) > most else ""
    return ", ".join(texts[:most]) + rest


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def printable(value: object) -> str:
    """As text, without what a terminal would obey or a page could not hold."""
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]", "\ufffd", str(value))
