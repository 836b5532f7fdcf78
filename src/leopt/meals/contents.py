"""What the recipes of a table are made of, and for which of them that is not known."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
from scipy import sparse

from leopt.core import Booleans, Integers
from leopt.meals.parts import Part, lines, read_part, split
from leopt.meals.text import NUMBER, Phrases, plain, spellings, words
from leopt.meals.vocabulary import FLESH, Term

_AMOUNT = " 0123456789./½⅓⅔¼¾⅛⅜⅝⅞"
_ELLIPSES = ("...", "…")
_BROKEN_END = re.compile(r"(?:\b(?:and|or|of|with|plus)|(?:\band|&|\+|\d)\s*more\W*|[:&+-])$", re.IGNORECASE)
_COLUMN_WIDTHS = (100, 128, 200, 250, 254, 255, 256, 500, 512, 1000, 1024)  # usual limits of a text field
_HARMLESS = "water"


@dataclass(frozen=True, eq=False)
class Mentions:
    """A column of text, read into parts. A part that recurs is read once."""

    parts: list[Part]
    texts: list[str]
    """Each part as it is first written."""
    sequence: Integers
    """The parts of the first recipe, then those of the second, and so on."""
    starts: Integers
    """Where each recipe begins in `sequence`, and where the last one ends."""
    are_titles: bool = False

    @classmethod
    def read(cls, recipes: Iterable[Sequence[str]], are_titles: bool = False) -> Mentions:
        """From the texts of each recipe's parts."""
        texts: list[str] = []
        starts = [0]
        for parts in recipes:
            texts += parts
            starts.append(len(texts))
        sequence, written = pd.factorize(np.array(texts, object))
        merged, distinct = pd.factorize(np.array(list(map(_without_amount, written)), object))
        return cls(
            parts=[read_part(words(text), are_titles) for text in distinct],
            texts=list(written[np.unique(merged, return_index=True)[1]]),
            sequence=merged[sequence],
            starts=np.array(starts),
            are_titles=are_titles,
        )

    def allowing(self, phrases: Sequence[str]) -> Mentions:
        """As if each of these phrases named a known food that holds nothing."""
        if not phrases:
            return self
        allowed = Phrases({form: _HARMLESS for phrase in phrases for form in spellings(plain(phrase))})
        parts = []
        for part in self.parts:
            changed = tuple(harmless or word for word, harmless in allowed.read(part.words))
            parts.append(part if changed == part.words else read_part(changed, self.are_titles))
        return replace(self, parts=parts)

    @cached_property
    def _uses(self) -> sparse.csr_array:
        """Recipes by parts."""
        shape = (len(self.starts) - 1, len(self.parts))
        return sparse.csr_array((np.ones(len(self.sequence)), self.sequence, self.starts), shape, copy=True)

    @cached_property
    def foods(self) -> list[Term]:
        return list(dict.fromkeys(food for part in self.parts for food in part.foods))

    @cached_property
    def food_counts(self) -> sparse.csr_array:
        """Recipes by `foods`."""
        return self._uses @ incidence([part.foods for part in self.parts], self.foods)

    def with_part(self, is_chosen: Iterable[bool]) -> Booleans:
        """The recipes that have one of the chosen parts."""
        return self._uses @ np.fromiter(is_chosen, float) > 0

    def with_food(self, is_chosen: Callable[[Term], bool]) -> Booleans:
        return self.food_counts @ np.fromiter(map(is_chosen, self.foods), float) > 0

    def with_kind(self, kinds: Collection[str]) -> Booleans:
        return self.with_food(lambda food: not food.kinds.isdisjoint(kinds))

    def part_counts(self, recipes: Booleans) -> Integers:
        """How often these recipes have each part."""
        return (recipes.astype(float) @ self._uses).astype(np.int64)

    @cached_property
    def has_unknown_word(self) -> Booleans:
        return self.with_part(not part.is_understood for part in self.parts)

    @cached_property
    def has_line_without_food(self) -> Booleans:
        """Harmless words can add up to a food that is not listed, as in "2 pounds top end"."""
        found = self.with_part(not part.foods and not part.is_remark for part in self.parts)
        for recipe in np.flatnonzero(found):
            parts = [self.parts[one] for one in self.sequence[self.starts[recipe] : self.starts[recipe + 1]]]
            found[recipe] = not all(any(parts[one].foods for one in line) for line in lines(parts))
        return found


def incidence(rows: Sequence[Collection[object]], columns: Sequence[object]) -> sparse.csr_array:
    """A matrix with a 1 where a row has the column's item."""
    position = {item: column for column, item in enumerate(columns)}
    indices = np.array([position[item] for row in rows for item in row], np.int64)
    starts = np.cumsum([0, *map(len, rows)])
    return sparse.csr_array((np.ones(len(indices)), indices, starts), (len(rows), len(columns)))


def _without_amount(text: str) -> str:
    """So that "1 cup milk" and "2 cups milk" are read once each, whatever the numbers are."""
    text = text.strip()
    rest = text.lstrip(_AMOUNT)
    return f"{NUMBER} {rest}" if text[: len(text) - len(rest)].strip(" ./") else rest


@dataclass(frozen=True, eq=False)
class Contents:
    titles: Mentions
    ingredients: Mentions
    allergens: Mentions
    is_listed: Booleans
    """The recipe has a list of ingredients that is not plainly cut off."""

    @classmethod
    def read(cls, titles: Sequence[str], ingredients: Sequence[str], allergens: Sequence[str]) -> Contents:
        return cls(
            titles=Mentions.read(([title] for title in titles), are_titles=True),
            ingredients=Mentions.read(map(split, ingredients)),
            allergens=Mentions.read(split(text) if text else [] for text in allergens),
            is_listed=_are_whole(ingredients),
        )

    def allowing(self, phrases: Sequence[str]) -> Contents:
        if not phrases:
            return self
        return replace(
            self,
            titles=self.titles.allowing(phrases),
            ingredients=self.ingredients.allowing(phrases),
            allergens=self.allergens.allowing(phrases),
        )

    @cached_property
    def is_complete(self) -> Booleans:
        """A beef stew whose list has no meat has lost part of that list."""
        has_flesh = self.ingredients.with_food(lambda food: not FLESH.isdisjoint(food.contents))
        may_have_flesh = has_flesh | self.ingredients.has_unknown_word
        return self.is_listed & (may_have_flesh | ~self.titles.with_kind(FLESH))

    @cached_property
    def is_known(self) -> Booleans:
        """Every ingredient is listed and recognized."""
        is_doubtful = self.ingredients.has_unknown_word | self.ingredients.has_line_without_food
        has_food = self.ingredients.with_food(lambda food: True)
        return self.is_complete & has_food & ~is_doubtful & ~self.allergens.has_unknown_word


def _are_whole(lists: Sequence[str]) -> Booleans:
    longest = max(map(len, lists))
    width = longest if longest in _COLUMN_WIDTHS else None
    # A last comma is a sign of a cut, unless it is this table's habit.
    ends_in_comma = np.array([text.endswith((",", ";")) for text in lists])
    is_habit = ends_in_comma.sum() > max(1, len(lists) / 2)
    is_whole = np.array([len(text) != width and _ends_well(text) for text in lists])
    return is_whole & (is_habit | ~ends_in_comma)


def _ends_well(text: str) -> bool:
    has_words = any(map(str.isalpha, text))
    has_open_bracket = text.rfind("(") > text.rfind(")") or text.rfind("[") > text.rfind("]")
    has_ellipsis = any(ellipsis in text for ellipsis in _ELLIPSES)
    is_broken_off = _BROKEN_END.search(text, max(0, len(text) - 12))  # a search of the end alone is quick
    return has_words and not (has_open_bracket or has_ellipsis or is_broken_off)
