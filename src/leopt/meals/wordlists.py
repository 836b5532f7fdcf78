"""Reading the files in `words/`, whose README gives their format."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from importlib.resources import files
from itertools import product
from typing import NamedTuple, TypeVar

from leopt.meals.text import plurals

_Meaning = TypeVar("_Meaning")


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
