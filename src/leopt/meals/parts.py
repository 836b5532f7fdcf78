"""Reading a list of ingredients, so that every word of it is accounted for."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import NamedTuple

from leopt.meals.text import NUMBER
from leopt.meals.vocabulary import FLESH, FOOD_ROLES, MARKS, MODIFIER_ROLES, Term, modified, vocabulary

# Neither a comma within brackets nor a decimal comma divides the list.
_DIVIDER = re.compile(r"[,;|\n•](?<!\d,(?=\d))(?![^()\n]{0,200}\))")
_QUOTED_LIST = re.compile(r"""c?[\[(]\s*(["'].*["'])\s*[\])]""", re.DOTALL)  # as Python, JSON and R write it
_ALSO_SHAPES = {"round", "steak", "fillet", "medallion", "cutlet"}
_LENGTHS = {"inch", "cm", "mm", "centimeter", "degree"}


class Part(NamedTuple):
    """What stands between two commas."""

    words: Sequence[str]
    foods: tuple[Term, ...]
    is_understood: bool
    """Each of its words is known."""
    is_remark: bool
    """It names no food, and describes the one before it: "finely chopped"."""
    is_opening: bool
    """It names no food, and may describe the one after it: "2 pounds skinless"."""


def split(ingredients: str) -> list[str]:
    if quoted := _QUOTED_LIST.fullmatch(ingredients):
        ingredients = re.sub(r"""^["']|["']$|["'](, *)["']""", lambda hit: hit[1] or "", quoted[1])
    return _DIVIDER.split(ingredients)


def read_part(words: Sequence[str], is_title: bool = False) -> Part:
    """A claim such as "vegan" holds for the next food, or for all of a title."""
    terms = [term for _, term in vocabulary().read(words)]
    known = [term for term in terms if term]
    foods, has_unknown_product = _foods(terms)
    if is_title:
        for claim in (term for term in known if term.role == "claim"):
            foods = [modified(food, claim) for food in foods]
    is_understood = len(known) == len(terms) and not has_unknown_product
    if words and words[-1] == ":" and NUMBER not in words:
        # A heading such as "Sauce:" needs no meaning, since the lines below it say what it is made of.
        return Part(words=words, foods=tuple(foods), is_understood=True, is_remark=True, is_opening=False)
    return Part(
        words=words,
        foods=tuple(foods),
        is_understood=is_understood,
        is_remark=not foods and _is_remark(terms),
        is_opening=not foods and bool(terms) and _role(terms[-1]) == "preparation",
    )


def _role(term: Term | None) -> str:
    """A process such as "dried" is a preparation too."""
    if term is None:
        return "unknown"
    return "preparation" if term.role == "process" else term.role


def _is_remark(terms: Sequence[Term | None]) -> bool:
    if not terms:
        return True
    if terms[0] is None:
        return False
    if terms[0].name == "(":
        return terms[-1] is not None and terms[-1].name == ")"
    if terms[0].name == NUMBER:
        # An amount needs a food, but "1 inch thick" is no amount.
        return any(term.name in _LENGTHS for term in terms[:3] if term) and _role(terms[-1]) == "preparation"
    return any(_role(term) in ("link", "preparation") and term.name not in MARKS for term in terms if term)


def _foods(terms: Sequence[Term | None]) -> tuple[list[Term], bool]:
    """The foods that are named, and whether a shape makes an unknown product of one: "cheese sticks"."""
    foods: list[Term] = []
    modifiers: list[Term] = []
    subject = None  # the food that the next word may say more about
    is_result = False  # after "cut into", rounds and steaks are only shapes
    has_unknown_product = False
    for position, term in enumerate(terms):
        if term is None or term.role == "link":
            modifiers = []
            subject = None
            if term is None or term.name != NUMBER:
                is_result = term is not None and term.name == "into"
        elif term.role in FOOD_ROLES:
            if term.role == "general" and subject and term.name in subject.kinds:
                continue
            if term.role == "cut" and (_is_flesh(subject) or _is_of_flesh(terms, position)):
                continue
            if is_result and term.name in _ALSO_SHAPES:
                continue
            subject = term
            for modifier in modifiers:
                term = modified(term, modifier)
            foods.append(term)
        elif term.role in MODIFIER_ROLES:
            modifiers.append(term)
            subject = None
        elif term.role == "shape":
            has_unknown_product |= subject is not None
        elif term.role == "preparation":
            subject = None
    return foods, has_unknown_product


def _is_flesh(term: Term | None) -> bool:
    return term is not None and not FLESH.isdisjoint(term.kinds)


def _is_of_flesh(terms: Sequence[Term | None], position: int) -> bool:
    """As in "leg of lamb"."""
    after = terms[position + 1 : position + 3]
    return len(after) == 2 and after[0] is not None and after[0].name == "of" and _is_flesh(after[1])


def lines(parts: Sequence[Part]) -> list[list[int]]:
    """The positions of the parts of each ingredient, as in "2 skinless, boneless breasts, diced"."""
    found: list[list[int]] = []
    is_open = False
    for position, part in enumerate(parts):
        has_amount = NUMBER in part.words[:1]
        if is_open and not has_amount:
            found[-1].append(position)
            is_open = part.is_opening
        elif found and part.is_remark:
            found[-1].append(position)
        elif part.words and part.words[-1] != ":":
            found.append([position])
            is_open = part.is_opening
    return found
