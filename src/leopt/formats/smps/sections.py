"""The syntax that the three files share: sections of records, comments and numbers."""

import math
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np

from leopt.core import Booleans, Floats, InputError, Integers
from leopt.formats.smps.distinct_lines import END, Batch, distinct_lines, holds, ranks
from leopt.formats.text import read_text

INFINITY = 1e20  # HiGHS's threshold; files usually write 1e30

_TITLES = ("NAME", "TIME", "STOCH")
_OPTIONS = "DISCRETE|NORMAL|UNIFORM|ADD|REPLACE|MULTIPLY|IMPLICIT|EXPLICIT|LP|IP|MAX|MIN"
_COMMENTS = {
    "*": (re.compile(r"\n(?:\*|[^\S\n]++\*(?!\S)).*"), "\n "),
    "\x1a": (re.compile(r"\n\x1a\s*\Z"), "\n "),  # DOS's end of file
}
_DOLLAR = re.compile(r"\$(?<!\S\$)\S*")
# What shows that a word with a `$` is a name: it follows the code of a row, bound, block or scenario,
# or it starts a record of a column or a right-hand side.
_DOLLAR_NAME = re.compile(
    r"^[ \t]+(?:(?:[NELG]|UP|LO|FX|FR|MI|PL|BV|LI|UI|BL|SC)[ \t]+(\$\S+)"
    r"|(\$\S+)[ \t]+\S+[ \t]+[-+]?\.?\d)",
    re.IGNORECASE | re.MULTILINE,
)
_PULP_SENSE = re.compile(r"\*SENSE:(Maximize|Minimize)[ \t]*\n")
_BATCH = 1 << 16  # records: enough to pay for array operations, while their fields take little memory


class Section(NamedTuple):
    name: str
    options: list[str]
    line: int
    start: int
    end: int


class SectionFile:
    """One file, cut into the sections that it may hold. It must end with ENDATA.

    A word that starts with `$` begins a comment, unless this file or the core's `names` has it as a name.
    """

    def __init__(self, path: Path, supported: Sequence[str], names: Iterable[str] = ()) -> None:
        self.path = path
        self.sections: list[Section] = []
        self.names = set(names)
        """Those that start with `$`."""
        for section in self._cut(self._load(supported)):
            # PuLP writes OBJSENSE before NAME.
            is_title = section.name in _TITLES and all(one.name.startswith("OBJ") for one in self.sections)
            if section.name in ("", "ENDATA") or is_title:
                self._expect_no_records(section)
            elif section.name in supported:
                self.sections.append(section)
            else:
                raise self.error(
                    section.line,
                    f"the section {section.name[:40]!r} is not supported. This file may hold "
                    f"{', '.join(supported)}, and its data lines start with a space.",
                )
        self.last_line = section.line

    def _load(self, supported: Sequence[str]) -> Integers:
        """Keep the number and the text of each line that says something. Returns which are headers."""
        # Some files indent their headers, so a line of keywords alone is a header too.
        keywords = "|".join([*supported, "ENDATA"])
        headers = re.compile(
            r"\n((?=\S)(?!(?:MAX|MIN)(?:IMIZE)?[ \t]*+(?!.)).*"  # OBJSENSE's word need not be indented
            rf"|[ \t]++(?:{keywords})(?:[ \t]++(?:{_OPTIONS}))*+[ \t]*+(?!.))",
            re.IGNORECASE,
        )
        # Old files have Latin-1 comments. Escaping such bytes also keeps names distinct.
        whole = read_text(self.path, errors="backslashreplace")
        if (at := whole.find(END)) >= 0:
            raise self.error(whole.count("\n", 0, at) + 1, "this is not text: it holds a zero byte.")
        sense = _PULP_SENSE.match(whole)
        self.commented_sense = sense[1] if sense else None
        """By default PuLP gives the objective's sense only in a comment on the first line."""
        if "$" in whole:
            self.names.update(map("".join, _DOLLAR_NAME.findall(whole)))
        self._texts: list[str] = []
        pieces = [np.zeros((2, 0), np.int32)]
        is_header = [np.zeros(0, bool)]
        for text, lines, forms in distinct_lines(whole):
            for sign, (comment, blank) in _COMMENTS.items():
                text = comment.sub(blank, text) if sign in text else text
            if "$" in text:
                text = "\n".join(map(self._without_comment, text.split("\n")))
            texts = text.split("\n")[1:]
            found = set(headers.findall(text))
            if (is_blank := holds(str.isspace, texts)).any():
                lines = lines[~is_blank[forms]]
                forms = forms[~is_blank[forms]]
            is_header.append(holds(found.__contains__, texts)[forms] if found else np.zeros(len(forms), bool))
            pieces.append(np.array([lines, forms + len(self._texts)], np.int32))
            self._texts += texts
        self._lines, self._forms = np.hstack(pieces)
        return np.flatnonzero(np.concatenate(is_header))

    def _without_comment(self, line: str) -> str:
        for word in _DOLLAR.finditer(line):
            if word[0] not in self.names:
                return line[: word.start()] + " "
        return line

    def _cut(self, headers: Integers) -> Iterator[Section]:
        section = Section(name="", options=[], line=0, start=0, end=0)
        for at in map(int, headers):
            if section.name == "ENDATA":
                break
            yield section._replace(end=at)
            name, *options = self._texts[self._forms[at]].split()
            section = Section(
                name=name.upper(), options=options, line=int(self._lines[at]), start=at + 1, end=0
            )
        if section.name != "ENDATA":
            last = int(self._lines.max(initial=1))
            raise self.error(last, "the file ends without ENDATA. Is it truncated?")
        yield section._replace(end=len(self._lines))

    def _expect_no_records(self, section: Section) -> None:
        for line, fields in self.records(section):
            if section.name == "ENDATA":
                raise self.error(line, "the file goes on after ENDATA.")
            if section.name or fields[0].upper() not in _TITLES:
                raise self.error(line, "this line comes before any section.")

    def _runs(self, section: Section) -> Iterator[tuple[Integers, Integers]]:
        for start in range(section.start, section.end, _BATCH):
            run = slice(start, min(start + _BATCH, section.end))
            yield self._lines[run], self._forms[run]

    def records(self, section: Section) -> Iterator[tuple[int, list[str]]]:
        """The number and the fields of each data line."""
        for lines, forms in self._runs(section):
            texts = map(self._texts.__getitem__, forms.tolist())
            yield from zip(lines.tolist(), map(str.split, texts), strict=True)

    def batches(self, section: Section) -> Iterator[Batch]:
        """The same in bulk."""
        for lines, forms in self._runs(section):
            least = int(forms.min())
            forms = np.subtract(forms, least, dtype=np.int64)
            used = np.flatnonzero(np.bincount(forms))
            texts = list(map(self._texts.__getitem__, (used + least).tolist()))
            yield Batch(texts, ranks(used, forms), lines)

    def error(self, line: int, message: str) -> InputError:
        return InputError(message, place=f"{self.path}, line {line}")

    def malformed(self, line: int, fields: list[str], expected: str) -> InputError:
        return self.error(line, f"expected {expected}, but found {' '.join(fields)[:120]!r}.")

    def expect(self, batch: Batch, is_right: Booleans, expected: str) -> None:
        """Refuse the first record whose form is not right."""
        if not is_right.all():
            at = is_right[batch.forms].argmin()
            raise self.malformed(batch.lines[at], batch.fields(batch.forms[at]), expected)

    def numbers(self, batch: Batch, at: int | Integers, forms: Integers) -> Floats:
        """That field of these forms, as finite numbers."""
        texts = batch.field(at, forms)
        with suppress(ValueError):
            values = np.fromiter(map(float, texts), float, len(texts))
            if (abs(values) < INFINITY).all() and "_" not in "".join(texts):
                return values
        return np.array(list(map(self.number, texts, batch.first_lines[forms].tolist())))

    def number(self, text: str, line: int) -> float:
        """A finite number."""
        try:
            value = float(text)
            if -INFINITY < value < INFINITY and "_" not in text:
                return value
        except ValueError:
            pass
        value = self.limit(text, line)
        if math.isinf(value):
            raise self.error(line, f"{text} counts as infinite, but this number must be finite.")
        return value

    def limit(self, text: str, line: int) -> float:
        """A number that may be infinite."""
        try:
            value = float(text.lower().replace("d", "e"))  # Fortran writes 1D3
        except ValueError:
            value = math.nan
        if math.isnan(value) or "_" in text:
            raise self.error(line, f"{text[:40]!r} is not a number.")
        return value if abs(value) < INFINITY else math.copysign(math.inf, value)
