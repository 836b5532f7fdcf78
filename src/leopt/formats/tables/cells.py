"""What the text of a cell, or of a column of cells, can mean."""

import math
import re
from collections import Counter
from typing import Literal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from leopt.core import Booleans, Floats

Kind = Literal["number", "date", "category", "empty"]
DecimalMark = Literal[".", ","]

TEXT = pd.StringDtype("pyarrow")
UNNAMED = "(unnamed)"
"""The name of a first column without a header, as R and pandas write their row labels."""
FORMULA = r"'*\s*[-=+@]"
"""The start of text that a spreadsheet would run, or that an apostrophe already keeps from running."""

_SAMPLE = 1000
_NAMELESS = re.compile(r"|\(unnamed\)|unnamed: 0(\.\d+)?|\.\.\.1|_c0")
_COUNTER = re.compile(r"#|idx?|index|level_0|n[or]\.?|row[ _.]?(id|no\.?|num(ber)?|names?)?")
_MISSING = {"", "na", "n/a", "#n/a", "nan", "null", "none", "-", "?"}
_MISSING_CELLS = pa.array(_MISSING, pa.large_string())
_DECORATION = str.maketrans(
    {"−": "-", "\xa0": " ", "\u202f": " ", "’": "'", "．": "."} | dict.fromkeys("$€£¥")
)


def _number_pattern(decimal: str, group: str) -> re.Pattern[str]:
    whole = rf"(?:\d+|[1-9]\d{{0,2}}(?:[{group} ']\d{{3}})+)"
    return re.compile(rf"[-+]?(?:{whole}(?:[{decimal}]\d*)?|[{decimal}]\d+)(?:[eE][-+]?\d+)?")


_NUMBERS: dict[DecimalMark, re.Pattern[str]] = {
    ".": _number_pattern(".", ","),
    ",": _number_pattern(",", "."),
}
_PLAIN = re.compile(r"-?\d+(?:[.,]\d+)?")  # most cells, which then skip the slower tests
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


def column_readings(texts: pd.Series) -> dict[DecimalMark, Floats]:
    """The `readings` of every cell, with NaN where there is none."""
    found = {mark: np.full(len(texts), np.nan) for mark in _NUMBERS}
    cells = pa.array(texts, pa.large_string())  # pandas' own string methods would take most of the time
    for mark, pattern in _NUMBERS.items():
        fits = pc.match_substring_regex(cells, f"^(?:{pattern.pattern})$")
        plain = pc.utf8_ltrim(cells.filter(fits), "+")
        for group in " ',.".replace(mark, ""):
            plain = pc.replace_substring(plain, group, "")
        numbers = np.asarray(pc.replace_substring(plain, ",", ".").cast(pa.float64()))
        found[mark][np.asarray(fits)] = np.where(np.isinf(numbers), np.nan, numbers)
    if (rest := np.isnan(found["."]) & np.isnan(found[","])).any():  # such as money
        codes, distinct = pd.factorize(texts[rest])
        decorated = [readings(text) for text in distinct]
        for mark, numbers in found.items():
            numbers[rest] = np.array([one.get(mark, np.nan) for one in decorated])[codes]
    return found


def narrowed(numbers: pd.Series) -> pd.Series:
    """As integers, if that loses nothing."""
    is_whole = (numbers % 1 == 0).all() and numbers.abs().max() < 2**53
    return numbers.astype(np.int64) if is_whole else numbers


def are_missing(texts: pd.Series) -> Booleans:
    return np.asarray(pc.is_in(pc.utf8_lower(pa.array(texts, pa.large_string())), _MISSING_CELLS))


def is_compact_date(text: str) -> bool:
    return bool(_COMPACT_DATE.fullmatch(text))


def kind_of(text: str) -> Kind:
    """`15%` and `3 kg` count as numbers, so that they are refused and not taken for categories."""
    if _PLAIN.fullmatch(text):
        return "number"
    if is_missing(text):
        return "empty"
    if _DATE.fullmatch(text):
        return "date"
    return "number" if readings(text) or _AMOUNT.fullmatch(text.translate(_DECORATION)) else "category"


def column_kind(texts: pd.Series) -> Kind:
    """What most of the cells are, so that a stray word does not make a category."""
    filled = texts[~are_missing(texts)]
    spread = np.random.default_rng(0).integers(len(filled), size=_SAMPLE) if len(filled) > _SAMPLE else None
    counts = Counter((filled if spread is None else filled.iloc[spread]).tolist())
    if all(map(is_compact_date, counts)):
        return "date" if counts else "empty"
    kinds: Counter[Kind] = Counter()
    for text, count in counts.items():
        kinds[kind_of(text)] += count
    candidates: list[Kind] = ["number", "date", "category"]
    return max(candidates, key=lambda one: kinds[one])


def is_nameless(name: str) -> bool:
    """Whether this is what pandas, R or Spark call a first column that had no name."""
    return bool(_NAMELESS.fullmatch(name.strip().casefold()))


def may_name_rows(name: object) -> bool:
    return isinstance(name, str) and (is_nameless(name) or bool(_COUNTER.fullmatch(name.strip().casefold())))


def names_rows(column: pd.Series) -> bool:
    """Whether a column has no name, or has one such as `id` and distinct values that are no measurements."""
    if not may_name_rows(column.name) or is_nameless(column.name):
        return may_name_rows(column.name)
    has_fractions = column.astype(TEXT).str.fullmatch(r"-?\d*[.,]\d*[1-9]\d*").any()
    return column.is_unique and not has_fractions
