"""What the text of a cell, or of a column of cells, can mean."""

import math
import re
import unicodedata
from collections import Counter
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from leopt.core import Booleans, Floats

Kind = Literal["number", "date", "category", "empty"]
DecimalMark = Literal[".", ","]
Readings = dict[DecimalMark, Floats]
"""A column's numbers under each decimal mark, with NaN where a cell has none."""

TEXT = pd.StringDtype("pyarrow")
UNNAMED = "(unnamed)"
"""The name of a first column without a header, as R and pandas write their row labels."""
FORMULA = r"'*\s*[-=+@]"
"""The start of text that a spreadsheet would run, or that an apostrophe already keeps from running."""
NAMED_PERIOD = re.compile(r"\d{4}-?W\d\d(?:-?\d)?|\d{4}[-/ ]?Q[1-4]|Q[1-4][-/ ]?\d{4}")
"""An ISO week, perhaps with its day, or a quarter."""

_SAMPLE = 1000  # cells that decide a column's kind: more would only cost time
# By judgement: so many values such as 330ml may be a range of products, and more are measured.
_FEW_SIZES = 10
_NAMELESS = re.compile(r"|\(unnamed\)|unnamed: 0(\.\d+)?|\.\.\.1|_c0")
_COUNTER = re.compile(r"#|idx?|index|level_0|n[or]\.?|row[ _.]?(id|no\.?|num(ber)?|names?)?")
_MISSING = {"", "na", "n/a", "#n/a", "nan", "null", "none", "-", "?"}
_MISSING_CELLS = pa.array(_MISSING, pa.large_string())
_TYPOGRAPHY = str.maketrans({"−": "-", "\xa0": " ", "\u202f": " ", "’": "'", "．": "."})


def _number_pattern(decimal: str, group: str) -> re.Pattern[str]:
    whole = rf"(?:\d+|[1-9]\d{{0,2}}(?:[{group} ']\d{{3}})+)"
    return re.compile(rf"[-+]?(?:{whole}(?:[{decimal}]\d*)?|[{decimal}]\d+)(?:[eE][-+]?\d+)?")


_NUMBERS: dict[DecimalMark, re.Pattern[str]] = {
    ".": _number_pattern(".", ","),
    ",": _number_pattern(",", "."),
}
_PLAIN = re.compile(r"-?\d+(?:[.,]\d+)?")  # most cells, which then skip the slower tests
_CODE = re.compile(r"0\d+|\d{16,}")  # a float keeps 15 digits
_UNIT = r"[^-+\s\d.,'()<>~#]"
# A sign, a unit, the number and a unit. Longer words are more often labels, as in Week 3.
_AMOUNT = re.compile(
    rf"([-+]?)((?:{_UNIT}{{1,3}}(?:(?<=\w)\.)?)?) *([-+]?[.,]?\d(?:[\d.,' ]*\d)?) *((?:{_UNIT}{{1,6}}\.?)?)"
)
# As in $5k, which is not 5.
_MULTIPLIER = re.compile(r"(?<![^\W\d])(?:[kKMB]|[bm]n)\b(?!/)|^\W+m$")
_NEARLY_A_NUMBER = re.compile(
    r"[-+(<>~']?\s*[^\w\s#]?\d[\d.,' ]*(?:[-%)]|\s[^\s\d]{1,4})?|[-+]?inf(?:inity)?", re.IGNORECASE
)
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DATE = re.compile(
    r"(?:[a-z]{3,9},? )?"
    r"(?:\d{1,4}([-/.]) ?\d{1,2}\1 ?\d{1,4}|\d{4}[-/][01]\d|[01]?\d/\d{4}"
    rf"|(?:\d{{1,2}}(?:st|nd|rd|th|\.)?[-/ ]?)?{_MONTH}[-/, ]*(?:\d{{1,2}}(?:st|nd|rd|th)?,? )?\d{{2,4}})"
    r"(?:[T, ]+\d{1,2}:\d\d.*)?",
    re.IGNORECASE,
)
_COMPACT_DATE = re.compile(r"(?:19|20)\d\d(?:0[1-9]|1[0-2])(?:0[1-9]|[12]\d|3[01])")


class Amount(NamedTuple):
    """A number's text, and the currency or unit that stands around it."""

    number: str
    before: str = ""
    after: str = ""

    @classmethod
    def of(cls, text: str) -> "Amount":
        text = text.translate(_TYPOGRAPHY).strip()
        parts = _AMOUNT.fullmatch(text)
        if not parts:
            return cls(text)
        sign, before, number, after = parts.groups()
        return cls(sign + number, before, after) if before or after else cls(text)

    @property
    def unit(self) -> str:
        return self.before + self.after

    def has_symbol(self, *categories: str) -> bool:
        """Whether the unit has a character of these Unicode categories: Sc is that of currencies."""
        return any(unicodedata.category(character) in categories for character in self.unit)


def readings(text: str) -> dict[DecimalMark, float]:
    """The finite number that the text is under each decimal mark: 1,234 has two readings."""
    text = text.translate(_TYPOGRAPHY).strip()
    numbers = {
        mark: float(re.sub(rf"[^-+\deE{mark}]", "", text).replace(",", "."))
        for mark, pattern in _NUMBERS.items()
        if pattern.fullmatch(text)
    }
    return {mark: number for mark, number in numbers.items() if math.isfinite(number)}


def column_readings(texts: pd.Series, beside_numbers: bool = False) -> Readings:
    """The `readings` of every cell, without the column's unit. `beside_numbers` says it has bare ones."""
    found = {mark: np.full(len(texts), np.nan) for mark in _NUMBERS}
    cells = pa.array(texts, pa.large_string())  # pandas' own string methods would take most of the time
    if pc.all(pc.ascii_is_decimal(cells)).as_py():  # counts, the commonest kind, need no pattern
        numbers = np.asarray(cells.cast(pa.float64()))
        return {mark: np.where(np.isinf(numbers), np.nan, numbers) for mark in _NUMBERS}
    for mark, pattern in _NUMBERS.items():
        fits = pc.match_substring_regex(cells, f"^(?:{pattern.pattern})$")
        plain = pc.utf8_ltrim(cells.filter(fits), "+")
        for group in " ',.".replace(mark, ""):
            plain = pc.replace_substring(plain, group, "")
        numbers = np.asarray(pc.replace_substring(plain, ",", ".").cast(pa.float64()))
        found[mark][np.asarray(fits)] = np.where(np.isinf(numbers), np.nan, numbers)
    rest = np.isnan(found["."]) & np.isnan(found[","])
    if rest.any():
        codes, distinct = pd.factorize(texts[rest])
        amounts = _amount_readings(list(map(Amount.of, distinct)), beside_numbers or not rest.all())
        for mark, numbers in found.items():
            numbers[rest] = np.array([one.get(mark, np.nan) for one in amounts])[codes]
    return found


def _amount_readings(amounts: list[Amount], beside_numbers: bool) -> list[dict[DecimalMark, float]]:
    """Only the commonest unit is read. A bare number may be money, but need not be in kilograms."""
    units = Counter(one.unit for one in amounts if one.unit)
    unit = max(units, key=units.__getitem__, default="")
    is_usable = not _MULTIPLIER.search(unit) and (not beside_numbers or Amount("", unit).has_symbol("Sc"))
    accepted = ("", unit) if is_usable else ("",)
    found = [readings(one.number) if one.unit in accepted else {} for one in amounts]
    if is_usable and unit == "%":  # as a workbook stores it
        return [{mark: number / 100 for mark, number in one.items()} for one in found]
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
    """`<5` and `(1.5)` count as numbers, so that they are refused and not taken for categories."""
    if _PLAIN.fullmatch(text):
        return "number"
    if text.casefold() in _MISSING:
        return "empty"
    if _DATE.fullmatch(text) or NAMED_PERIOD.fullmatch(text):
        return "date"
    amount = Amount.of(text)
    has_cents = re.search(r"\d[.,]\d\d$", amount.number)
    if readings(amount.number) and (not amount.unit or has_cents or amount.has_symbol("Sc", "So")):
        return "number"
    return "number" if _NEARLY_A_NUMBER.fullmatch(text.translate(_TYPOGRAPHY)) else "category"


def column_kind(texts: pd.Series) -> Kind:
    """What most of the cells are, so that a stray word does not make a category. Codes are categories."""
    sample = _sample(texts)
    filled = sample[~are_missing(sample)]
    if len(filled) < len(sample) / 2:
        filled = _sample(texts[~are_missing(texts)])
    counts = Counter(filled.tolist())
    if all(map(is_compact_date, counts)):
        return "date" if counts else "empty"
    kinds: dict[Kind, int] = {"number": 0, "date": 0, "category": 0}
    for text, count in counts.items():
        kinds[kind_of(text)] += count
    kind = max(kinds, key=kinds.__getitem__)
    if kind == "category" and _are_measured(list(counts)):
        return "number"
    is_digits = kind == "number" and all(text.isdigit() or kind_of(text) != "number" for text in counts)
    return "category" if is_digits and _has_code(texts) else kind


def _sample(texts: pd.Series) -> pd.Series:
    return texts.sample(_SAMPLE, replace=True, random_state=0) if len(texts) > _SAMPLE else texts


def _are_measured(distinct: list[str]) -> bool:
    """Whether many values look like `3kg` or `kr 1.200`, and not like `Day 3` or `12B`."""
    amounts = [one for one in map(Amount.of, distinct) if readings(one.number)]
    if len(amounts) <= max(_FEW_SIZES, len(distinct) / 2):
        return False
    has_one_suffix = len({one.after for one in amounts}) == 1 and not any(one.before for one in amounts)
    return has_one_suffix or any(re.search(r"\d[.,]\d", one.number) for one in amounts)


def _has_code(texts: pd.Series) -> bool:
    """Whether any cell would lose a digit as a number. Lengths rule out most, faster than the pattern."""
    cells = pa.array(texts, pa.large_string())
    suspects = cells.filter(pc.or_(pc.starts_with(cells, "0"), pc.greater(pc.binary_length(cells), 15)))
    return any(map(_CODE.fullmatch, suspects.unique().to_pylist()))


def is_nameless(name: str) -> bool:
    """Whether this is what pandas, R or Spark call a first column that had no name."""
    return bool(_NAMELESS.fullmatch(name.strip().casefold()))


def may_name_rows(name: object) -> bool:
    return isinstance(name, str) and (is_nameless(name) or bool(_COUNTER.fullmatch(name.strip().casefold())))


def names_rows(column: pd.Series) -> bool:
    """Whether a column has no name, or has one such as `id` and distinct values that are no measurements."""
    if not may_name_rows(column.name):
        return False
    if is_nameless(column.name):
        return True
    has_fractions = column.astype(TEXT).str.fullmatch(r"-?\d*[.,]\d*[1-9]\d*").any()
    return column.is_unique and not has_fractions
