"""What each known word of an ingredient list means."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cache

from leopt.meals.text import NUMBER, Phrases
from leopt.meals.wordlists import Entry, entries, with_plurals

FILES = ("animals.txt", "plants.txt", "products.txt", "other_words.txt")
FOOD_ROLES = ("food", "general", "cut")
MODIFIER_ROLES = ("claim", "process")
"""Their kinds are those of the foods that they change, and their contents are what they add."""
FLESH = frozenset({"meat", "seafood"})
MARKS = (NUMBER, "(", ")", ":", ",")
_NOUN_ROLES = (*FOOD_ROLES, "shape", "measure")


@dataclass(frozen=True, eq=False)
class Term:
    """A word or a phrase. The sets hold the names of foods, and are empty for other words."""

    name: str
    role: str
    aisle: str = ""
    kinds: frozenset[str] = frozenset()
    """What it is: albacore is albacore, tuna, fish, seafood and animal."""
    contents: frozenset[str] = frozenset()
    """Its kinds, and all that it usually holds."""
    any_of: frozenset[str] = frozenset()
    """The general foods of which it may hold any kind: granola holds nuts, so perhaps walnuts."""

    def may_hold(self, food: Term) -> bool:
        return food.name in self.contents or not self.any_of.isdisjoint(food.kinds)


@cache
def vocabulary() -> Phrases[Term]:
    listed = [entry for file in FILES for entry in entries(file)]
    by_name = {name: entry for entry in listed for name in entry.names}
    built: dict[str, Term] = {}

    def term(name: str) -> Term:
        entry = by_name[name]
        if entry.names[0] not in built:
            kinds = [term(kind) for kind in entry.kinds]
            contents = [term(food) for food in entry.contents]
            built[entry.names[0]] = _inherit(entry, kinds, contents)
        return built[entry.names[0]]

    terms = {name: term(name) for name in by_name}
    terms |= {mark: Term(name=mark, role="link") for mark in MARKS}
    return Phrases(with_plurals(terms, [name for name in terms if terms[name].role in _NOUN_ROLES]))


def _inherit(entry: Entry, kinds: list[Term], contents: list[Term]) -> Term:
    name = entry.names[0]
    if entry.role in MODIFIER_ROLES:
        own_kinds = frozenset(kind.name for kind in kinds)
        kinds = []
    elif entry.role in FOOD_ROLES:
        own_kinds = frozenset([name]).union(*(kind.kinds for kind in kinds))
    else:
        return Term(name=name, role=entry.role)
    # To be a kind of fish is not to be any fish.
    sources = [*contents, *(kind for kind in kinds if kind.role != "general")]
    any_of = frozenset([name] if entry.role == "general" else []).union(*(one.any_of for one in sources))
    held = frozenset().union(*(one.contents for one in sources))
    return Term(
        name=name,
        role=entry.role,
        aisle=entry.aisle,
        kinds=own_kinds,
        contents=held if entry.role in MODIFIER_ROLES else held | own_kinds,
        any_of=any_of,
    )


@cache
def modified(food: Term, modifier: Term) -> Term:
    """Vegan butter is no dairy product, but may hold what replaces one. Dried apricots gain sulfites."""
    terms = vocabulary().meanings
    affected = {name for name in food.contents if not modifier.kinds.isdisjoint(terms[name].kinds)}
    if not affected:
        return food
    lacking = affected if modifier.role == "claim" else set()
    return replace(
        food,
        kinds=food.kinds - lacking,
        contents=(food.contents - lacking) | modifier.contents,
        any_of=(food.any_of - lacking) | modifier.any_of,
    )
