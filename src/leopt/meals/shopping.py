"""The shopping list of a plan."""

import math
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from typing import Any, NamedTuple

import pandas as pd

from leopt.core import Integers, listing
from leopt.meals.amounts import PACKAGES, Amount, read_amount, to_buy
from leopt.meals.household import Household
from leopt.meals.parts import Part, lines, read_part, split
from leopt.meals.recipes import Recipes
from leopt.meals.text import plain, spellings, words

_AISLES = (
    "produce",
    "meat and fish",
    "dairy and eggs",
    "bakery",
    "pantry",
    "spices",
    "drinks",
    "frozen",
    "other",
)
_KITCHEN_WORK = re.compile(
    r"^(?:(?:and|finely|coarsely|roughly|thinly|freshly|lightly|firmly|loosely|packed|chopped|diced|minced|"
    r"sliced|cubed|grated|squeezed|drained|pitted|uncooked|crumbled|peeled|melted|softened|beaten|sifted|"
    r"large|medium|small|cold|warm|lukewarm|boiling),? )+",
    re.IGNORECASE,
)
_PURPOSE = re.compile(
    r" (?:(?:or )?to taste|(?:or )?as needed|for \w+ing|for garnish|to serve|to cover)\b.*", re.I
)
_SALT_AND_PEPPER = re.compile(r"[a-z ]*salt and [a-z ]*pepper", re.IGNORECASE)
_LEAD_IN = re.compile(r"^(?:[-*] ?|and |plus |for [a-z ]+: )+", re.IGNORECASE)
_BRACKETS = re.compile(r"\([^()]*\)")
_FROM_THE_TAP = ("water", "hot water", "ice water")


class Purchase(NamedTuple):
    item: str
    amount: Amount
    aisle: str
    day: str


def purchases_by_day(
    recipes: Recipes, chosen: Integers, household: Household, notes: list[str]
) -> list[list[Purchase]]:
    """For one serving a person."""
    by_day = []
    unscaled = []
    incomplete = []
    for day, recipe, servings in zip(household.day_names, chosen, recipes.servings(chosen), strict=False):
        scale = len(household.people) / servings if servings else 1.0
        by_day.append(list(_purchases(recipes.ingredients[recipe], day, scale)))
        if not servings and any(one.amount.number > 0 for one in by_day[-1]):
            unscaled.append(day)
        if not recipes.contents.is_complete[recipe]:
            incomplete.append(day)
    if unscaled:
        notes.append(
            f"The number of servings is not known for {listing(unscaled)}, "
            "so the shopping list has those recipes in full."
        )
    if incomplete and recipes.find("ingredients"):
        notes.append(
            f"The ingredients for {listing(incomplete)} are incomplete, and so is the shopping list."
        )
    return by_day


def _purchases(ingredients: str, day: str, scale: float) -> Iterator[Purchase]:
    """One for each ingredient. A line that is not understood is kept in its own words."""
    texts = [_LEAD_IN.sub("", " ".join(text.split())) for text in split(ingredients)]
    parts = [read_part(words(text)) for text in texts]
    for line in lines(parts):
        last = next((position for position in line if not parts[position].is_opening), line[-1])
        amount, item = read_amount(" ".join(texts[line[0] : last + 1]))
        # What looks like a remark may be an ingredient that is not recognized, so it is kept.
        doubtful = [
            texts[position] for position in line if position > last and not parts[position].is_understood
        ]
        item = ", ".join([_item(item, amount), *doubtful])
        if plain(item) in _FROM_THE_TAP or _is_choice(parts[line[0]]):
            continue
        # So that they add up with the salt and the pepper of other recipes.
        names = item.split(" and ") if _SALT_AND_PEPPER.fullmatch(item) else [item]
        for name in names:
            yield Purchase(
                item=_item(name, amount),
                amount=Amount(number=scale * amount.number, unit=amount.unit),
                aisle=_aisle(parts[last], amount),
                day=day,
            )


def _is_choice(part: Part) -> bool:
    """It only says more about the ingredient before it: "or chicken broth"."""
    return part.words[0] in ("or", "such", "preferably")


def _item(text: str, amount: Amount) -> str:
    bare = " ".join(_PURPOSE.sub("", _BRACKETS.sub(" ", text)).split())
    if not amount.unit.endswith(PACKAGES):  # diced tomatoes are sold so
        bare = _KITCHEN_WORK.sub("", bare)
    return bare or text


def _aisle(part: Part, amount: Amount) -> str:
    if not part.foods:
        return "other"
    if "frozen" in part.words:
        return "frozen"
    # "Tuna in olive oil" is tuna, and "garlic salt" is salt.
    food = part.foods[-1] if {"with", "in", "or", "("}.isdisjoint(part.words[2:]) else part.foods[0]
    is_dried = not {"dried", "ground", "powder", "granulated"}.isdisjoint(part.words)
    if food.aisle == "produce" and is_dried and ("powder" in part.words or "vegetable" not in food.kinds):
        return "spices"
    is_canned = amount.unit.endswith(("can", "tin", "jar")) or "canned" in part.words
    return "pantry" if is_canned or (food.aisle == "produce" and is_dried) else food.aisle


def shopping_list(by_day: Iterable[Sequence[Purchase]]) -> pd.DataFrame:
    """A row for each item and unit, aisle by aisle."""
    by_item: dict[tuple[str, str], list[Purchase]] = {}
    for purchase in chain.from_iterable(by_day):
        name = plain(purchase.item)
        # Onions are an onion, but peppers are not pepper: their aisles tell.
        keys = [(purchase.aisle, form) for form in (name, *sorted(spellings(name)))]
        key = next((key for key in keys if key in by_item), keys[0])
        by_item.setdefault(key, []).append(purchase)
    rows = [row for same in by_item.values() for row in _rows(same)]
    rows.sort(key=lambda row: (_AISLES.index(row["aisle"]), row["item"].casefold()))
    return pd.DataFrame(rows, columns=["aisle", "item", "amount", "unit", "days"]).astype({"amount": float})


def _rows(same: Sequence[Purchase]) -> Iterator[dict[str, Any]]:
    """What has no amount, such as salt to taste, goes with the first that has one."""
    units = [one.amount.unit for one in same if not math.isnan(one.amount.number)] or [""]
    by_unit: dict[str, list[Purchase]] = {}
    for one in same:
        by_unit.setdefault(units[0] if math.isnan(one.amount.number) else one.amount.unit, []).append(one)
    for unit, group in by_unit.items():
        total = pd.Series([one.amount.number for one in group]).sum(min_count=1)
        amount = to_buy(Amount(number=float(total), unit=unit))
        yield {
            "aisle": group[0].aisle,
            "item": group[0].item,
            "amount": amount.number,
            "unit": amount.unit,
            "days": ", ".join(dict.fromkeys(one.day for one in group)),
        }


def in_words(shopping: pd.DataFrame, separator: str = "; ") -> str:
    """These rows of a list, on one line."""
    texts = []
    for row in shopping.itertuples():
        amount = Amount(number=row.amount, unit=row.unit)
        texts.append(row.item if math.isnan(amount.number) else f"{row.item} ({amount})")
    return separator.join(texts)


def by_aisle(shopping: pd.DataFrame) -> dict[str, str]:
    return {aisle.capitalize(): in_words(rows) for aisle, rows in shopping.groupby("aisle", sort=False)}
