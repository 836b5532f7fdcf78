"""What a table of recipes says. An unknown value is NaN, which meets no limit."""

import re
from functools import cached_property
from typing import Any

import numpy as np

from leopt.core import Floats, InputError, Integers
from leopt.meals.contents import Contents
from leopt.meals.sheets import Sheet

NAMES = ("name", "recipe", "title", "recipe_name", "dish")
MINUTES = ("total_time", "minutes", "time", "total_minutes")
_STAGES = ("prep_time", "cook_time")
PRICES = ("price", "cost", "price_per_serving", "cost_per_serving")
_MAX_RECIPES = 500_000


class Recipes(Sheet):
    def __init__(self, source: Any) -> None:
        super().__init__(source, "recipes")
        if len(self) > _MAX_RECIPES:
            raise InputError(f"There are {len(self):,} recipes, past the limit of {_MAX_RECIPES:,}.")
        self.names = self.texts(self.require("the recipes' names", *NAMES))

    @cached_property
    def minutes(self) -> Floats | None:
        """The total time, and no less than its stages. A time of 0 stands for an unknown one."""
        total = self.find(*MINUTES)
        stages = [self.numbers(column) for name in _STAGES if (column := self.find(name))]
        if not total and not stages:
            return None
        if total:
            minutes = np.maximum(self.numbers(total), np.nansum(stages, axis=0))
        else:
            minutes = np.sum(stages, axis=0)
        return np.where(minutes > 0, minutes, np.nan)

    def required_minutes(self, purpose: str) -> Floats:
        if self.minutes is None:
            self.require(purpose, *MINUTES)
        assert self.minutes is not None
        return self.minutes

    @cached_property
    def prices(self) -> Floats | None:
        """Of a serving."""
        column = self.find(*PRICES)
        return self.numbers(column) if column else None

    def is_time(self, name: str) -> bool:
        column = self.find(name)
        return column == self.find(*MINUTES) if column else name in MINUTES

    def quantity(self, name: str) -> Floats:
        if self.is_time(name):
            return self.required_minutes("a range")
        return self.numbers(self.require("a range", name))

    def servings(self, rows: Integers) -> list[float | None]:
        """The first number in each cell, as of "4 to 6 servings"."""
        texts = self.optional_texts("servings", "serves", "portions")
        numbers = [re.search(r"[1-9]\d*(?:\.\d+)?", texts[row]) for row in rows]
        return [float(number[0]) if number else None for number in numbers]

    @cached_property
    def ingredients(self) -> list[str]:
        return self.optional_texts("ingredients")

    @cached_property
    def contents(self) -> Contents:
        return Contents.read(self.names.tolist(), self.ingredients, self.optional_texts("allergens"))

    def optional_texts(self, *names: str) -> list[str]:
        """Empty where the value or the whole column is missing."""
        column = self.find(*names)
        return self.texts(column, gaps=True).tolist() if column else [""] * len(self)
