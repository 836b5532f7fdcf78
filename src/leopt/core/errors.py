"""The failures that leopt expects, and the wording that their messages share."""

import math
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple, Self


class Option(NamedTuple):
    """A setting that a hint names, with a value to try."""

    name: str
    value: Any = None
    """`...` stands for a value that only the user knows."""
    in_python: str | None = None
    """The code that does the same, where Python has no such argument."""


Spelling = Callable[[Option], str]


def as_argument(option: Option) -> str:
    if option.in_python:
        return option.in_python
    value = "" if option.value is None else repr(option.value).replace("Ellipsis", "...")
    return f"{option.name}={value}"


class Hint(str):
    """Advice that names settings, as in `Hint("Draw a sample, with ", Option("samples", 1000), ".")`.

    As a string it spells them as Python's arguments, so it also serves as one of a result's `notes`.
    """

    parts: tuple[str | Option, ...]

    def __new__(cls, *parts: str | Option) -> Self:
        hint = super().__new__(cls, "".join(worded(part, as_argument) for part in parts))
        hint.parts = parts
        return hint

    def worded(self, spelling: Spelling) -> str:
        return "".join(worded(part, spelling) for part in self.parts)


def worded(text: str | Option, spelling: Spelling) -> str:
    """A note, or part of a hint, with any options as one interface spells them."""
    if isinstance(text, Option):
        return spelling(text)
    return text.worded(spelling) if isinstance(text, Hint) else text


class LeoptError(Exception):
    """Base of every error that leopt raises on purpose. Its text joins `place`, `cause` and `hint`.

    Args:
        cause: What went wrong.
        place: Where it happened, such as a file and its line, or a row of a table.
        hint: What to do about it.
    """

    def __init__(self, cause: str = "", *, place: str | None = None, hint: Hint | str | None = None) -> None:
        super().__init__(cause)
        self.place = place
        self.hint = hint if hint is None or isinstance(hint, Hint) else Hint(hint)

    @property
    def cause(self) -> str:
        return str(self.args[0])

    def advise(self, *parts: str | Option) -> None:
        """Add advice that only a caller can give, after the error's own."""
        self.hint = Hint(*self.hint.parts, " ", *parts) if self.hint else Hint(*parts)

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
    """No decision meets the constraints.

    Args:
        cause: What went wrong. It takes `place` and `hint` too, as every `LeoptError` does.
        constraints: The names of those that conflict, which are kept as an attribute.
    """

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


def spelled(value: float, digits: int = 8) -> str:
    """A number for people: with these significant digits, but a large one in full."""
    if not math.isfinite(value):
        return "none" if math.isnan(value) else str(value)
    return f"{value:.0f}" if 10**digits <= abs(value) + 0.5 < 1e15 else f"{value + 0.0:.{digits}g}"


def counted(count: int, noun: str) -> str:
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"


def printable(value: object) -> str:
    """As text, without what a terminal would obey or a page could not hold."""
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]", "\ufffd", str(value))
