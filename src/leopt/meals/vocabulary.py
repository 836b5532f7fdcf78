"""What each known word of an ingredient list means. The README in `words/` gives the files' format."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cache
from importlib.resources import files
from itertools import product
from typing import NamedTuple, TypeGuard, TypeVar

from leopt.meals.text import NUMBER, Phrases, plurals

FILES = ("animals.txt", "plants.txt", "products.txt", "other_words.txt")
FOOD_ROLES = ("food", "general", "cut")
MODIFIER_ROLES = ("claim", "process")
"""Their kinds are those of the foods that they change, and their contents are what they add."""
FLESH = frozenset({"meat", "seafood"})
MARKS = (NUMBER, "(", ")", ":", ",")
_NOUN_ROLES = (*FOOD_ROLES, "shape", "measure")
_Meaning = TypeVar("_Meaning")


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


def is_food(term: Term | None) -> TypeGuard[Term]:
    return term is not None and term.role in FOOD_ROLES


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


class Entry(NamedTuple):
    names: list[str]
    """Of one thing. The first is the one that other entries know it by."""
    kinds: list[str]
    contents: list[str]
    role: str
    aisle: str


def entries(file: str) -> Iterator[Entry]:
    text = (files("leopt.meals") / "words" / file).read_text(encoding="utf-8")
    role = aisle = ""
    for line in re.sub(r"\n +", " ", text).splitlines():
        if line.startswith("["):
            role, _, aisle = line.strip("[]").partition(": ")
        elif line and not line.startswith("#"):
            line, _, contents = line.partition("+")
            things, _, kinds = line.partition(":")
            for thing in _items(things):
                for word, names in _variants(thing):
                    yield Entry(
                        names=names,
                        kinds=_items(kinds.replace("*", word)),
                        contents=_items(contents.replace("*", word)),
                        role=role,
                        aisle=aisle,
                    )


def with_plurals(meanings: dict[str, _Meaning], nouns: Iterable[str]) -> dict[str, _Meaning]:
    """A plural that has an entry of its own keeps it: bitters are not bitter."""
    return {plural: meanings[noun] for noun in nouns for plural in plurals(noun)} | meanings


def _items(text: str) -> list[str]:
    return [item.strip() for item in text.split(",")] if text.strip() else []


def _variants(thing: str) -> Iterator[tuple[str, list[str]]]:
    """For each word in its braces, all the names."""
    before, _, rest = thing.partition("{")
    choices, _, after = rest.partition("}")
    for word in choices.split("|"):
        synonyms = (before + word + after).split(" = ")
        yield word, [name for synonym in synonyms for name in _names(synonym)]


def _names(pattern: str) -> list[str]:
    if "(" not in pattern:
        return [pattern]
    choices = [piece.split("|") for piece in re.split(r"[()]", pattern)]
    return [" ".join("".join(pieces).split()) for pieces in product(*choices)]
