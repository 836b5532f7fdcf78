"""The failures that leopt expects, and the wording that their messages share."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple


class Option(NamedTuple):
    """A setting that a hint names, with a value to try."""

    name: str
    value: Any = None


Spelling = Callable[[Option], str]


def as_argument(option: Option) -> str:
    return f"{option.name}=" if option.value is None else f"{option.name}={option.value!r}"


class Hint:
    """What to do about an error, as in `Hint("Draw a sample, with ", Option("samples", 1000), ".")`."""

    def __init__(self, *parts: str | Option) -> None:
        self.parts = parts

    def worded(self, spelling: Spelling) -> str:
        return "".join(part if isinstance(part, str) else spelling(part) for part in self.parts)

    def __str__(self) -> str:
        return self.worded(as_argument)


class LeoptError(Exception):
    """Base of every error that leopt raises on purpose. Its text joins `place`, `cause` and `hint`."""

    def __init__(self, cause: str = "", *, place: str | None = None, hint: Hint | str | None = None) -> None:
        super().__init__(cause)
        self.place = place
        """Where it happened, such as a file and its line, or a row of a table."""
        self.hint = Hint(hint) if isinstance(hint, str) else hint
        """What to do about it."""

    @property
    def cause(self) -> str:
        return str(self.args[0])

    def worded(self, spelling: Spelling) -> str:
        """The whole message, with options as one interface spells them."""
        text = f"{self.place}: {self.cause}" if self.place else self.cause
        return f"{text} {self.hint.worded(spelling)}" if self.hint else text

    def __str__(self) -> str:
        return self.worded(as_argument)


@contextmanager
def located(place: str) -> Iterator[None]:
    """Puts `place` before the place of any leopt error that is raised within."""
    try:
        yield
    except LeoptError as error:
        error.place = f"{place}: {error.place}" if error.place else place
        raise


class InputError(LeoptError, ValueError):
    """Data, a file or an argument cannot be used as given."""


class ModelError(LeoptError, ValueError):
    """The optimization model is outside what leopt, or the chosen method, can solve."""


class InfeasibleError(LeoptError):
    """No decision meets the constraints. `constraints` names those that conflict."""

    def __init__(
        self,
        cause: str,
        constraints: Sequence[str] = (),
        *,
        place: str | None = None,
        hint: Hint | str | None = None,
    ) -> None:
        super().__init__(cause, place=place, hint=hint)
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
