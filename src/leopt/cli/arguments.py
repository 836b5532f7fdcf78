"""What a command was given, and the text of its options as values."""

import json
import shlex
from collections.abc import Mapping, Sequence
from types import SimpleNamespace
from typing import Any

from leopt.core import InputError, listing
from leopt.core.errors import Option
from leopt.formats.risk import parse_risk
from leopt.formats.text import Spelling

_KEYWORDS = {"jobs": "n_jobs", "cluster": "client", "particles": "n_particles"}


class Arguments(SimpleNamespace):
    """Under the names that the command declares in `commands/`. An absent repeatable option is `[]`."""

    def get(self, name: str) -> Any:
        """None if this command has no such option."""
        return vars(self).get(name)

    @property
    def spelling(self) -> Spelling:
        return Spelling._make(map(self.get, Spelling._fields))

    def keywords(self, *names: str) -> dict[str, Any]:
        """These options as the library's functions take them."""
        found = {_KEYWORDS.get(name, name): getattr(self, name) for name in names}
        if "risk" in found:
            found["risk"] = parse_risk(self.risk)
        if "known" in found:
            found["known"] = _known_numbers(self.known)
        if "method" in found and self.preset is not None:
            from leopt.solvers.sd.method import StochasticDecomposition

            if self.method != "sd":
                raise InputError("--preset is for --method sd.")
            found["method"] = StochasticDecomposition(self.preset)
        return found


_FLAGS = {"n_jobs": "jobs", "client": "cluster", "n_particles": "particles", "controls": "control"}


def as_flag(option: Option) -> str:
    """A setting of the library, as it is typed after a command."""
    name = _FLAGS.get(option.name, option.name).replace("_", "-")
    value = option.value
    if value is None or value is True:
        return f"--{name}"
    if value is False:
        return f"--no-{name}"
    if isinstance(value, Mapping):
        words = [f"{key}={_as_word(item)}" for key, item in value.items()]
    elif isinstance(value, list | tuple):
        words = [_as_word(item) for item in value]
    else:
        words = [_as_word(value)]
    return " ".join([f"--{name}", *map(shlex.quote, words)])


def _as_word(value: object) -> str:
    if isinstance(value, list | tuple):
        return ",".join(map(_as_word, value))
    return "..." if value is ... else str(value)


def assignments(option: str, items: Sequence[str]) -> dict[str, str]:
    pairs: dict[str, str] = {}
    for item in items:
        name, _, value = (part.strip() for part in item.partition("="))
        if not name or not value:
            raise InputError(f"{option} takes two parts joined by =, but got {item!r}.")
        if pairs.setdefault(name, value) != value:
            raise InputError(f"{option} gives {name} twice.")
    return pairs


def literal(text: str) -> Any:
    """A number, numbers with commas between them, or JSON. None if the text is none of these."""
    try:
        numbers = [float(part) for part in text.split(",")]
        return numbers if len(numbers) > 1 else numbers[0]
    except ValueError:
        pass
    try:
        value = json.loads(text)
    except ValueError:
        return None
    return value if isinstance(value, list | dict) else None


def _known_numbers(items: Sequence[str]) -> dict[str, Any]:
    known = {name: literal(value) for name, value in assignments("--known", items).items()}
    if wrong := [name for name, value in known.items() if value is None]:
        raise InputError(f"--known {listing(wrong)} needs a number, or a list such as 1,2.5,3.")
    return known
