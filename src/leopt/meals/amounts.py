"""The amount at the start of an ingredient line, as in "1 ½ cups" or "2 (15 ounce) cans"."""

import math
import re
import unicodedata
from typing import NamedTuple

from leopt.meals.text import plurals

_FRACTION = r"\d+ ?[/⁄] ?\d+|[¼-¾⅐-⅞]"
_NUMBER = rf"(?:\d+[ -]?)??(?:{_FRACTION})|\d*[.,]?\d+"
_AMOUNT = re.compile(
    rf"(?:(?:{_NUMBER}) ?(?:-|–|to|or) ?(?![\d ]+/))?(?P<number>{_NUMBER})(?![\d%]|[- ]?(?:inch|cm|minute)\b)"
    r" ?(?:\((?P<size>[^()]*)\)|[x×] ?(?P<each>\d[\d.]* ?[a-z]+))? ?"
)
_UNIT = re.compile(
    r"(?:(?:heaping|heaped|level|rounded|scant|generous) )?(fl\.? ?oz|fluid ounces?|[a-z]+)\b\.? ?(?:of )?",
    re.IGNORECASE,
)

# Each unit in the smallest of its system. Systems are kept apart, since a cup of flour has no one weight.
_SYSTEMS = (
    {"teaspoon": 1, "tablespoon": 3, "fluid ounce": 6, "cup": 48, "pint": 96, "quart": 192, "gallon": 768},
    {"ounce": 1, "pound": 16},
    {"g": 1, "kg": 1000},
    {"ml": 1, "cl": 10, "dl": 100, "l": 1000},
)
# The least amount that is written in each unit. For any other, it is 1.
_SHOWN_FROM = {"cup": 0.25} | dict.fromkeys(["fluid ounce", "pint", "quart", "cl", "dl"], math.inf)
_STEPS = {"g": 1, "ml": 1, "kg": 0.01, "l": 0.01}  # any other measure is rounded up to a quarter
PACKAGES = (
    "can",
    "tin",
    "jar",
    "bottle",
    "package",
    "packet",
    "box",
    "bag",
    "carton",
    "container",
    "envelope",
)
_PIECES = (
    "clove",
    "slice",
    "stalk",
    "sprig",
    "bunch",
    "head",
    "stick",
    "pinch",
    "dash",
    "handful",
    "sheet",
    "strip",
)
_PARTS_OF_PLANTS = ("clove", "stalk", "sprig")
_NAMES = {name: name for names in (*_SYSTEMS, PACKAGES, _PIECES) for name in names} | {
    "tsp": "teaspoon",
    "tbsp": "tablespoon",
    "tbs": "tablespoon",
    "c": "cup",
    "fl oz": "fluid ounce",
    "floz": "fluid ounce",
    "qt": "quart",
    "oz": "ounce",
    "lb": "pound",
    "gram": "g",
    "kilogram": "kg",
    "milliliter": "ml",
    "millilitre": "ml",
    "liter": "l",
    "litre": "l",
    "pkg": "package",
    "pack": "package",
}
_UNITS = {plural: unit for name, unit in _NAMES.items() for plural in plurals(name)} | _NAMES

_SIZED_PACKAGE = re.compile(rf"^(\d[\d.]* ?(?:g|kg|ml|oz)) (?=(?:{'|'.join(PACKAGES)}|pack) )")  # "400g tin"
_FROM_A_FRUIT = re.compile(r"^(?:(?:juice|zest|grated|and) )+of (?=[\d½])", re.IGNORECASE)


class Amount(NamedTuple):
    number: float
    """NaN where the line gives none."""
    unit: str
    """Empty for a count. A measure is in the smallest unit of its system, so that amounts add up."""

    def __str__(self) -> str:
        if self.unit and self.unit not in _NAMES:
            return f"{self.number:g} x {self.unit}"
        is_plural = self.number > 1 and len(self.unit) > 2  # g and ml have no plural
        return f"{self.number:g} {plurals(self.unit)[0] if is_plural else self.unit}".strip()


def read_amount(line: str) -> tuple[Amount, str]:
    """The amount, and the rest of the line. Of a range, the upper end is taken."""
    line = _FROM_A_FRUIT.sub("", _SIZED_PACKAGE.sub(r"1 (\1) ", line))
    found = _AMOUNT.match(line)
    if not found:
        return Amount(number=math.nan, unit=""), line
    number = _number(found["number"])
    rest = line[found.end() :].lstrip("-")
    unit = ""
    written = _UNIT.match(rest)
    # Without a word after it, the unit is the food: "4 cloves".
    if written and written.end() < len(rest):
        unit = _UNITS.get(written[1].lower().replace(".", ""), "")
        rest = rest[written.end() :] if unit else rest
    before, _, last = rest.rpartition(" ")
    # The unit may come last: "2 garlic cloves".
    if not unit and _UNITS.get(last.lower()) in _PARTS_OF_PLANTS and before not in ("", "whole"):
        unit = _UNITS[last.lower()]
        rest = before
    for system in _SYSTEMS:
        if unit in system:
            return Amount(number=number * system[unit], unit=next(iter(system))), rest
    if size := found["size"] or found["each"]:
        unit = f"{size} {unit}".strip()
    return Amount(number=number, unit=unit), rest


def _number(text: str) -> float:
    if not text[-1].isdecimal():
        return float(text[:-1].strip(" -") or 0) + unicodedata.numeric(text[-1])
    if fraction := re.fullmatch(r"(?:(\d+)[ -])?(\d+) ?[/⁄] ?(\d+)", text):
        whole, numerator, denominator = (float(part or 0) for part in fraction.groups())
        return whole + numerator / denominator if denominator else math.nan
    is_thousands = re.fullmatch(r"[1-9]\d*,\d{3}", text)
    return float(text.replace(",", "" if is_thousands else "."))


def to_buy(amount: Amount) -> Amount:
    """A measure in the largest unit that suits it, and anything else in whole ones. Both are rounded up."""
    if not math.isfinite(amount.number):
        return amount
    for system in _SYSTEMS:
        if amount.unit in system:
            fitting = [unit for unit in system if amount.number / system[unit] >= _SHOWN_FROM.get(unit, 1)]
            unit = fitting[-1] if fitting else amount.unit
            return Amount(number=_rounded_up(amount.number / system[unit], _STEPS.get(unit, 0.25)), unit=unit)
    return Amount(number=_rounded_up(amount.number, 1), unit=amount.unit)


def _rounded_up(number: float, step: float) -> float:
    return round(step * math.ceil(round(number / step, 6)), 6)  # three thirds are not more than one
