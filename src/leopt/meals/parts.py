"""Reading a list of ingredients, so that every word of it is accounted for."""

import re
from collections.abc import Sequence
from itertools import groupby, pairwise, takewhile
from typing import NamedTuple

from leopt.meals.text import NUMBER
from leopt.meals.vocabulary import (
    FLESH,
    FOOD_ROLES,
    MARKS,
    MODIFIER_ROLES,
    Term,
    is_food,
    modified,
    vocabulary,
)

# Neither a comma within brackets nor a decimal comma divides the list.
_DIVIDER = re.compile(r"[,;|\n•](?<!\d,(?=\d))(?![^()\n]{0,200}\))")
_QUOTED_LIST = re.compile(r"""c?[\[(]\s*(["'].*["'])\s*[\])]""", re.DOTALL)  # as Python, JSON and R write it
_ALSO_SHAPES = {"round", "steak", "fillet", "medallion", "cutlet"}
_LENGTHS = {"inch", "cm", "mm", "centimeter", "degree"}
# Alone on one side of "or", these stand for the ordinary kind of the food on the other.
_ORDINARY = frozenset(
    {"regular", "standard", "traditional", "real", "plain", "whole", "skim", "skimmed", "heavy", "white"}
    | {"greek", "all purpose", "self rising", "self raising", "full fat", "low fat", "lowfat", "nonfat"}
)
_WITH_SOY_SAUCE = frozenset(
    {"tablespoon", "tablespoons", "tbsp", "teaspoon", "teaspoons", "tsp", "splash", "dark", "light", "tamari"}
)

_Phrases = Sequence[tuple[str, Term | None]]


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
    phrases = vocabulary().read(words)
    terms = [term for _, term in phrases]
    known = [term for term in terms if term]
    foods, has_unknown_product = _foods(terms)
    has_unknown_product |= not foods and _offers_ordinary(phrases)  # "or regular" after a comma
    if _offers_ordinary(phrases) or _offers_another_kind(terms):
        foods += [food for food in _ordinary_foods(phrases) if food not in foods]
    if is_title:
        for claim in (term for term in known if term.role == "claim"):
            foods = [modified(food, claim) for food in foods]
    else:
        foods += [food for food in _compounds(phrases) if food not in foods]
        if _is_soy_sauce([text for text, _ in phrases if text != ")"]):
            foods.append(vocabulary().meanings["soy sauce"])
        has_unknown_product |= _names_only_its_medium(terms)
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


def _is_link(term: Term) -> bool:
    """A word such as "more", or a phrase that begins with one: "to taste"."""
    first = vocabulary().meanings.get(term.name.partition(" ")[0])
    return term.name != NUMBER and _role(first) == "link"


def _offers_ordinary(phrases: _Phrases) -> bool:
    """As in "whole or almond milk" and "oat milk (or regular)"."""
    texts = [text for text, _ in phrases]
    if "or" not in texts or _ORDINARY.isdisjoint(texts):
        return False
    choices = (dict(group) for _, group in groupby(phrases, lambda phrase: phrase[0] in ("or", "(", ")")))
    return any(not _ORDINARY.isdisjoint(one) and not any(map(is_food, one.values())) for one in choices)


def _offers_another_kind(terms: Sequence[Term | None]) -> bool:
    """As in "vegan butter or salted" and "2% or oat milk", but not "or to taste" and "2 or 3"."""
    known = [term for term in terms if term and term.name not in ("(", ")")]
    for position, term in enumerate(known[1:-1], 1):
        if term.name != "or":
            continue
        before = known[position - 1]
        after = known[position + 1 :]
        is_bare = not any(is_food(one) or _is_link(one) for one in after)
        if (is_food(before) and is_bare) or (before.name == NUMBER and is_food(after[0])):
            return True
    return False


def _ordinary_foods(phrases: _Phrases) -> list[Term]:
    """Each food without its claims, and what it stands in for: milk for "almond milk"."""
    meanings = vocabulary().meanings
    named = [(term, meanings.get(text.rpartition(" ")[2])) for text, term in phrases if is_food(term)]
    return list(dict.fromkeys(term for pair in named for term in pair if term and term.role == "food"))


def _compounds(phrases: _Phrases) -> list[Term]:
    """Foods whose name is written as two words: "fruit cake", "little necks"."""
    meanings = vocabulary().meanings
    joined = (meanings.get(first + second) for (first, _), (second, _) in pairwise(phrases))
    return [term for term in joined if is_food(term)]


def _is_soy_sauce(texts: Sequence[str]) -> bool:
    """Cooks leave out its second word: "2 tbsp dark soy"."""
    return "soy" in texts[-1:] and not _WITH_SOY_SAUCE.isdisjoint(texts)


def _names_only_its_medium(terms: Sequence[Term | None]) -> bool:
    """In "1 can chunk light in water", the food itself is missing."""
    before = [term.name for term in takewhile(lambda term: not is_food(term), terms) if term]
    is_inside = any(second == "in" and first != NUMBER for first, second in pairwise(before))  # or an inch
    return is_inside and before[0] == NUMBER and len(before) < len(terms)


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
    if _role(terms[-1]) == "shape" and all(_role(term) != "link" for term in terms):
        return False  # "hot pockets" is a thing, and "cut into rings" is not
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
