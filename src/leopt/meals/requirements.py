"""A household's wishes as named requirements, which can be tried one by one."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from leopt.core import Booleans, Floats, InputError, counted, listing
from leopt.meals.contents import Contents
from leopt.meals.courses import main_dishes
from leopt.meals.exclusions import describe_unknown, interpret, screen
from leopt.meals.household import Household, Range
from leopt.meals.recipes import PRICES, Recipes

# What a household would take for granted. These are judgements, so each yields if it leaves no plan.
_MAIN_COURSE: dict[str, Range] = {"calories": (350, 900), "protein": (20, None)}
_USUAL_MINUTES = 60
_USUAL_SHARE = 0.25  # the default of `fair_share`
_SAME_MAIN = 2 / 7  # of the days: twice a week
_MAIN_INGREDIENTS = (
    "chicken",
    "turkey",
    "duck",
    "beef",
    "pork",
    "lamb",
    "goat",
    "venison",
    "bison",
    "rabbit",
    "fish",
    "shellfish",
)
_COURSES = ("course", "meal_type", "dish_type", "category", "recipe_category")


class Total(NamedTuple):
    """Bounds on the sum, over the plan's meals, of a value of each recipe."""

    values: Floats
    least: float
    most: float


@dataclass(frozen=True, eq=False)
class Requirement:
    text: str
    allowed: Booleans | None = None
    unknown: Booleans | None = None
    """Of an exclusion: the recipes that are not allowed because what they hold is not known."""
    totals: Sequence[Total] = ()
    repeats: float = math.inf
    free_minutes: Mapping[int, Floats] = field(default_factory=dict)
    """By day, of each cook."""
    fair_share: float | None = None
    takes_turns: bool = False
    is_default: bool = False
    weaker: Sequence[Requirement] = ()
    """What to try instead, in this order, if this default would leave no plan."""

    def __str__(self) -> str:
        remarks = ["default"] if self.is_default else []
        if self.allowed is not None and not self.allowed.all():
            if self.totals or self.fair_share is not None:
                remarks.append(f"leaves out {(~self.allowed).sum():,} with no data")
            else:
                remarks.append(f"leaves {self.allowed.sum():,} of {len(self.allowed):,}")
        return f"{self.text} ({', '.join(remarks)})" if remarks else self.text


def cooks(household: Household) -> dict[str, Floats]:
    """The free minutes, day by day, of those who have any."""
    free = {person.name: household.minutes_of(person) for person in household.members}
    return {name: minutes for name, minutes in free.items() if minutes.any()}


def requirements(recipes: Recipes, household: Household, notes: list[str]) -> list[Requirement]:
    """The household's own, followed by the defaults from the most to the least important."""
    given = [
        *_ingredients(recipes, household, notes),
        *(_per_meal(recipes, name, limits) for name, limits in household.per_meal.items()),
        *_totals(recipes, household),
        *_free_time(recipes, household),
        Requirement(f"each recipe at most {_times(household.repeats)}", repeats=household.repeats),
    ]
    defaults: list[Requirement] = []
    (defaults if household.main_dishes is None else given).extend(_main_dishes(recipes, household))
    defaults.extend(_usual_meal(recipes, household))
    (defaults if household.fair_share is None else given).extend(_sharing(recipes, household))
    (defaults if household.variety is None else given).extend(_variety(recipes, household))
    defaults.extend(_egg_dishes(recipes, household))
    return [*given, *(replace(one, is_default=True) for one in defaults)]


def _main_dishes(recipes: Recipes, household: Household) -> Iterator[Requirement]:
    if household.main_dishes is False:
        return
    is_main = main_dishes(recipes.contents, recipes.optional_texts(*_COURSES))
    days = len(household.day_names)
    weaker = [
        Requirement(
            text=f"main dishes on at least {count} of {days} days",
            totals=[Total(values=is_main.astype(float), least=count, most=days)],
            is_default=True,
        )
        for count in range(min(days - 1, is_main.sum() * household.repeats), 0, -1)
    ]
    yield Requirement(text="main dishes only", allowed=is_main, weaker=weaker)


def _usual_meal(recipes: Recipes, household: Household) -> Iterator[Requirement]:
    """Without these, the best-rated recipes are light bites and holiday roasts."""
    columns = set(map(recipes.find, household.per_meal))
    for name, limits in _MAIN_COURSE.items():
        if (column := recipes.find(name)) and column not in columns:
            yield _per_meal(recipes, name, limits)
    cooking = cooks(household)
    has_times = any(one.free_minutes is not None and one.name in cooking for one in household.members)
    if recipes.minutes is not None and not has_times and not any(map(recipes.is_time, household.per_meal)):
        yield _per_meal(recipes, "minutes", (None, _USUAL_MINUTES))


def _times(count: int) -> str:
    return {1: "once", 2: "twice"}.get(count, f"{count} times")


def _span(limits: Range) -> tuple[float, float, str]:
    least = limits[0] or 0.0
    most = math.inf if limits[1] is None else limits[1]
    if most == math.inf:
        return least, most, f"at least {least:g}"
    return least, most, f"{least:g} to {most:g}" if least else f"at most {most:g}"


def _per_meal(recipes: Recipes, name: str, limits: Range) -> Requirement:
    values = recipes.quantity(name)
    least, most, text = _span(limits)
    return Requirement(f"{name} {text} in each meal", allowed=(least <= values) & (values <= most))


def _total(text: str, values: Floats, least: float, most: float) -> Requirement:
    return Requirement(
        text=text, allowed=~np.isnan(values), totals=[Total(values=values, least=least, most=most)]
    )


def _totals(recipes: Recipes, household: Household) -> Iterator[Requirement]:
    days = len(household.day_names)
    people = len(household.people)
    for name, limits in household.average.items():
        least, most, text = _span(limits)
        yield _total(f"{name} {text} on average", recipes.quantity(name), days * least, days * most)
    if household.budget is not None:
        prices = people * recipes.numbers(recipes.require("the budget", *PRICES))
        text = f"a budget of {household.budget:g} for {counted(days * people, 'serving')}"
        yield _total(text, prices, 0, household.budget)


def _ingredients(recipes: Recipes, household: Household, notes: list[str]) -> list[Requirement]:
    excluded = [*household.exclude, *(word for person in household.members for word in person.exclude)]
    limits = {**household.at_most} | dict.fromkeys(excluded, 0)
    if stray := [word for word in household.allow if word not in limits]:
        raise InputError(f"allow makes an exception to {stray[0]!r}, which is not excluded under that name.")
    if limits:
        recipes.require("the ingredients to limit", "ingredients")
    wanted = [
        _ingredient(recipes.contents, str(word), most, household.allow.get(word, ()), notes)
        for word, most in limits.items()
    ]
    if 0 in limits.values():
        notes.append(describe_unknown(recipes.contents, set_aside(recipes, wanted)))
        notes.append(
            "A bought product counts for what it usually holds. Brands differ, and traces are not known. "
            "For an allergy, read each recipe and every label."
        )
    return wanted


def _ingredient(
    contents: Contents, word: str, most: int, allow: Sequence[str], notes: list[str]
) -> Requirement:
    exclusion = interpret(word, contents, notes)
    if most and exclusion.is_diet:
        raise InputError(
            f"at_most counts the meals with a food, and {word!r} is a diet. Name a food, such as meat."
        )
    screening = screen(exclusion, contents, allow)
    if screening.found.any():
        causes = f", as: {listing(screening.causes)}" if screening.causes else ""
        verb = "rules out" if exclusion.text == word else "was found in"
        notes.append(f"{word!r} {verb} {screening.found.sum():,} of the recipes{causes}.")
    elif exclusion.is_diet:
        notes.append(f"No recipe is known to break {word!r}.")
    else:
        notes.append(f"No recipe mentions {word!r}.")
    may_hold = screening.found | screening.unknown
    if most:
        counts = np.where(contents.is_complete, may_hold, np.nan)
        return _total(f"{word} at most {_times(most)}", counts, 0, most)
    return Requirement(text=exclusion.text, allowed=~may_hold, unknown=screening.unknown)


def set_aside(recipes: Recipes, wanted: Sequence[Requirement]) -> Booleans:
    """The recipes that the exclusions leave out only because what they hold is not known."""
    is_unknown = np.zeros(len(recipes), bool)
    is_found = np.zeros(len(recipes), bool)
    for one in wanted:
        if one.unknown is not None and one.allowed is not None:
            is_unknown |= one.unknown
            is_found |= ~one.allowed & ~one.unknown
    return is_unknown & ~is_found


def _free_time(recipes: Recipes, household: Household) -> Iterator[Requirement]:
    free = cooks(household)
    for day, name in enumerate(household.day_names):
        minutes = np.array([own[day] for own in free.values()])
        if np.isinf(minutes).all():
            continue
        if ((minutes > 0) & (minutes < np.inf)).any():
            recipes.required_minutes("the free time")
        each = ", ".join(
            f"{cook} {own:g}".replace(" inf", " any") for cook, own in zip(free, minutes, strict=True)
        )
        yield Requirement(f"free minutes on {name}: {each}", free_minutes={day: minutes})


def _sharing(recipes: Recipes, household: Household) -> Iterator[Requirement]:
    share = household.fair_share
    if share is False or len(cooks(household)) < 2:
        return
    if share is None:
        yield Requirement("the cooks' numbers of meals differ by at most one", takes_turns=True)
    if share is not None or recipes.minutes is not None:
        share = _USUAL_SHARE if share is None else share
        is_timed = ~np.isnan(recipes.required_minutes("a fair share"))
        text = f"each cook's minutes within {100 * share:g}% of an equal share"
        yield Requirement(text, allowed=is_timed, fair_share=share)


def _most_alike(household: Household) -> int:
    return household.variety or math.ceil(_SAME_MAIN * len(household.day_names))


def _egg_dishes(recipes: Recipes, household: Household) -> Iterator[Requirement]:
    """They lead the ratings among quick meals without meat. The name tells, as eggs bind many a dish."""
    most = _most_alike(household)
    is_egg_dish = recipes.contents.titles.with_kind({"egg"})
    if household.variety is not False and is_egg_dish.sum() * household.repeats > most:
        total = Total(values=is_egg_dish.astype(float), least=0, most=most)
        yield Requirement(f"egg dishes at most {_times(most)}", totals=[total])


def _variety(recipes: Recipes, household: Household) -> Iterator[Requirement]:
    if household.variety is False:
        return
    most = _most_alike(household)
    contents = recipes.contents
    totals = []
    for kind in _MAIN_INGREDIENTS:
        # The name speaks only where the ingredients cannot: chicken meatballs are no beef.
        is_named = contents.titles.with_kind({kind}) & ~contents.is_known
        has_kind = contents.ingredients.with_kind({kind}) | is_named
        if has_kind.any():
            totals.append(Total(values=has_kind.astype(float), least=0, most=most))
    yield Requirement(f"each kind of meat or fish at most {_times(most)}", totals=totals)
