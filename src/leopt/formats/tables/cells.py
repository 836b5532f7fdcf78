"""What the text of one cell can mean."""

import math
import re
from typing import Literal

Kind = Literal["number", "date", "category", "empty"]
DecimalMark = Literal[".", ","]

_MISSING = {"", "na", "n/a", "#n/a", "nan", "null", "none", "-", "?"}
_DECORATION = str.maketrans({"−": "-", "\xa0": " ", "\u202f": " ", "’": "'"} | dict.fromkeys("$€£¥"))


def _number_pattern(decimal: str, group: str) -> re.Pattern[str]:
    whole = rf"(?:\d+|[1-9]\d{{0,2}}(?:[{group} ']\d{{3}})+)"
    return re.compile(rf"[-+]?(?:{whole}(?:[{decimal}]\d*)?|[{decimal}]\d+)(?:[eE][-+]?\d+)?")


_NUMBERS: dict[DecimalMark, re.Pattern[str]] = {
    ".": _number_pattern(".", ","),
    ",": _number_pattern(",", "."),
}
_AMOUNT = re.compile(r"[-+(<>~']?\s*\d[\d.,' ]*(?:[-%)]|\s[^\s\d]{1,4})?|[-+]?inf(?:inity)?", re.IGNORECASE)
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DATE = re.compile(
    r"(?:[a-z]{3,9},? )?"
    r"(?:\d{1,4}([-/.]) ?\d{1,2}\1 ?\d{1,4}|\d{4}[-/][01]\d|[01]?\d/\d{4}"
    rf"|(?:\d{{1,2}}(?:st|nd|rd|th|\.)?[-/ ]?)?{_MONTH}[-/, ]*(?:\d{{1,2}}(?:st|nd|rd|th)?,? )?\d{{2,4}})"
    r"(?:[T, ]+\d{1,2}:\d\d.*)?",
    re.IGNORECASE,
)
_COMPACT_DATE = re.compile(r"(?:19|20)\d\d(?:0[1-9]|1[0-2])(?:0[1-9]|[12]\d|3[01])")


def is_missing(text: str) -> bool:
    return text.casefold() in _MISSING


def readings(text: str) -> dict[DecimalMark, float]:
    """The finite number that the text is under each decimal mark: 1,234 has two readings."""
    text = text.translate(_DECORATION).strip()
    numbers = {
        mark: float(re.sub(rf"[^-+\deE{mark}]", "", text).replace(",", "."))
        for mark, pattern in _NUMBERS.items()
        if pattern.fullmatch(text)
    }
    return {mark: number for mark, number in numbers.items() if math.isfinite(number)}


def is_compact_date(text: str) -> bool:
    return bool(_COMPACT_DATE.fullmatch(text))


def kind_of(text: str) -> Kind:
    """`15%` and `3 kg` count as numbers, so that they are refused and not taken for categories."""
    if is_missing(text):
        return "empty"
    if _DATE.fullmatch(text):
        return "date"
    return "number" if readings(text) or _AMOUNT.fullmatch(text.translate(_DECORATION)) else "category"
