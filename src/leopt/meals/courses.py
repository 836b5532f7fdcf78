"""Telling main dishes from desserts, drinks, sides and sauces."""

from collections.abc import Sequence
from functools import cache

import numpy as np

from leopt.core import Booleans
from leopt.meals.contents import Contents
from leopt.meals.text import NUMBER, Phrases, words
from leopt.meals.vocabulary import FLESH, FOOD_ROLES, Term, entries, vocabulary, with_plurals

_PROTEINS = FLESH | {"pasta", "tofu", "tempeh", "seitan", "paneer", "bean", "lentil", "quinoa"}
_GARNISHES = frozenset({"bacon", "pancetta", "prosciutto", "anchovy", "bean sprout"})
_ACCOMPANIMENTS = frozenset(
    {"vegetable", "fruit", "grain", "legume", "nut", "seed", "bread", "egg", "dairy", "alcohol"}
)
_SWEET = frozenset({"sweetener", "confection", "fruit", "alcohol"})
_SAVORY = (_PROTEINS - {"quinoa"}) | {"allium", "nightshade", "mushroom", "greens", "cabbage", "broccoli"}
_SAVORY_CHEESES = frozenset({"cheddar", "mozzarella", "feta", "parmesan", "gruyere", "swiss", "gouda"})
_FLOURS = frozenset({"flour", "semolina"})
_IN_DOUGH = _FLOURS | {"wheat", "egg", "milk", "butter", "oil", "olive", "water", "yeast", "baking powder"}
_SEASONINGS = frozenset({"salt", "spice", "sweetener", "vinegar", "food coloring"})
_MIN_FOODS = 3  # a shorter list does not show that a dish is sweet, or a mere seasoning
_ENDS_OF_THE_DISH = {"with", "w", "in", "on", "over", "for", "from", "without", "(", ":"}
_NUMERALS = {NUMBER, "i", "ii", "iii", "iv", "v", "vi", "recipe"}
_NO_DINNER = ("other", "occasion")
_UNTOLD = "unless sweet"


def _is_protein(food: Term) -> bool:
    return not food.kinds.isdisjoint(_PROTEINS) and food.kinds.isdisjoint(_GARNISHES)


@cache
def _dishes() -> Phrases[str]:
    courses = {name: entry.role for entry in entries("courses.txt") for name in entry.names}
    return Phrases(with_plurals(courses, courses))


@cache
def _dishes_and_foods() -> Phrases[str]:
    courses = {}
    for name, term in vocabulary().meanings.items():
        if term.role not in FOOD_ROLES:
            continue
        if "confection" in term.kinds:
            courses[name] = "with protein"
        elif _is_protein(term) and term.kinds.isdisjoint({"bean", "quinoa"}):
            courses[name] = "main"
        elif not term.kinds.isdisjoint(_ACCOMPANIMENTS):
            courses[name] = "accompaniment"
    return Phrases(courses | dict(_dishes().meanings))


def _course_of_title(title: Sequence[str]) -> str:
    """An English name ends in its dish: "chicken stock" is a stock, and so is "stock for chicken"."""
    read = _dishes_and_foods().read(title)
    if any(course == "occasion" for _, course in read):
        return "occasion"
    found = _UNTOLD
    previous = ""
    for word, course in read:
        if word in _ENDS_OF_THE_DISH and found != _UNTOLD:
            break
        if previous == "and" and found == "main" and course == "other":
            break  # as in "turkey and gravy"
        previous = word
        if course:
            found = course
        elif found == "accompaniment" and word not in _NUMERALS:
            found = _UNTOLD  # the dish is this unknown word, as in "mushroom bourguignon"
    return found


def _course_of_label(label: str) -> str:
    """Empty where the label tells none, as "Italian" does."""
    courses = {course for _, course in _dishes().read(words(label))}
    if "main" in courses:
        return "main"
    return "" if courses.isdisjoint(_NO_DINNER) else "other"


def _is_bare(contents: Contents) -> Booleans:
    """Dough, such as homemade pasta, or nothing but seasonings."""
    ingredients = contents.ingredients
    has_food = ingredients.with_food(lambda food: food.kinds.isdisjoint(_SEASONINGS))
    has_filling = ingredients.with_food(lambda food: food.kinds.isdisjoint(_IN_DOUGH | _SEASONINGS))
    is_spice_mix = ~has_food & (ingredients.food_counts.sum(axis=1) >= _MIN_FOODS)
    return contents.is_known & (is_spice_mix | ingredients.with_kind(_FLOURS) & ~has_filling)


def main_dishes(contents: Contents, labels: Sequence[str]) -> Booleans:
    """By the table's own label, or else by name and ingredients. Without any sign, a dish is a main dish."""
    titles = contents.titles
    ingredients = contents.ingredients
    course = np.array([_course_of_title(part.words) for part in titles.parts])[titles.sequence]
    has_protein = titles.with_food(_is_protein) | ingredients.with_food(_is_protein)
    savory = _SAVORY | _SAVORY_CHEESES
    is_savory = titles.with_kind(savory) | ingredients.with_kind(savory)
    is_sweetened = ingredients.with_kind(_SWEET) & (ingredients.food_counts.sum(axis=1) >= _MIN_FOODS)
    is_sweet = (is_sweetened | titles.with_kind({"confection", "ice cream"})) & ~is_savory
    is_main = np.select(
        [
            np.isin(course, _NO_DINNER),
            np.isin(course, ("with protein", "accompaniment")),
            course == "if savory",
        ],
        [False, has_protein, is_savory],
        default=True,
    )
    told = {label: _course_of_label(label) for label in set(labels)}
    labelled = np.array([told[label] for label in labels])
    return np.where(labelled == "", is_main & ~is_sweet & ~_is_bare(contents), labelled == "main")
