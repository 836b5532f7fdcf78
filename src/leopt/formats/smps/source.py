"""The syntax that the three files share: sections of records, comments and numbers."""

import math
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from leopt.core import InputError
from leopt.formats.text import read_text

INFINITY = 1e20  # HiGHS's threshold; files usually write 1e30

_TITLES = ("NAME", "TIME", "STOCH")
_OPTIONS = "DISCRETE|NORMAL|UNIFORM|ADD|REPLACE|MULTIPLY|IMPLICIT|EXPLICIT|LP|IP|MAX|MIN"
_CHUNK = 1 << 20


class Section(NamedTuple):
    name: str
    options: list[str]
    line: int
    start: int
    end: int


class Source:
    """One file, cut into the sections that it may hold. It must end with ENDATA."""

    def __init__(self, path: Path, supported: Sequence[str]) -> None:
        self.path = path
        # Old files have Latin-1 comments. Escaping such bytes also keeps names distinct.
        self._text = "\n" + read_text(path, errors="backslashreplace")
        self.sections: list[Section] = []
        for section in self._cut(supported):
            if section.name in ("", "ENDATA", *_TITLES):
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

    def _cut(self, supported: Sequence[str]) -> Iterator[Section]:
        # Some files indent their headers, so a line of keywords alone is a header too.
        keywords = "|".join([*supported, "ENDATA"])
        headers = re.compile(
            r"\n(?!(?:MAX|MIN)(?:IMIZE)?[ \t]*+\n)"  # the word under OBJSENSE need not be indented
            rf"(?:[^\s*].*|[ \t]++(?:{keywords})(?:[ \t]++(?:{_OPTIONS}))*+[ \t]*+(?![^\n]))",
            re.IGNORECASE,
        )
        text = self._text
        section = Section("", [], 0, 0, 0)
        for match in headers.finditer(text):
            line = section.line + text.count("\n", section.start, match.end())
            if section.name == "ENDATA":
                if match.group().strip() == "\x1a":  # DOS's end of file
                    text = text[: match.start()]
                    break
                raise self.error(line, "the file goes on after ENDATA.")
            yield section._replace(end=match.start())
            name, *options = match.group().split()
            section = Section(name.upper(), options, line, match.end(), 0)
        if section.name != "ENDATA":
            raise self.error(text.rstrip().count("\n") or 1, "the file ends without ENDATA. Is it truncated?")
        yield section._replace(end=len(text))

    def _expect_no_records(self, section: Section) -> None:
        for line, fields in self.records(section):
            if section.name == "ENDATA":
                raise self.error(line, "the file goes on after ENDATA.")
            if section.name or fields[0].upper() not in _TITLES:
                raise self.error(line, "this line comes before any section.")

    def records(self, section: Section) -> Iterator[tuple[int, list[str]]]:
        """The number and the fields of each data line."""
        text, start, line = self._text, section.start, section.line
        while start < section.end:
            end = text.find("\n", start + _CHUNK, section.end)
            end = section.end if end < 0 else end
            for record in text[start + 1 : end].split("\n"):
                line += 1
                fields = record.split()
                if "$" in fields:  # MPS's comment to the end of the line
                    del fields[fields.index("$") :]
                if fields and record[0] != "*" and fields[0] != "*":
                    yield line, fields
            start = end

    def error(self, line: int, message: str) -> InputError:
        return InputError(f"{self.path}, line {line}: {message}")

    def malformed(self, line: int, fields: list[str], expected: str) -> InputError:
        return self.error(line, f"expected {expected}, but found {' '.join(fields)[:120]!r}.")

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
