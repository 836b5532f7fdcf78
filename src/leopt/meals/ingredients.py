"""Finding an ingredient in free text. In doubt it is found: a lost recipe costs less than an allergen."""

from __future__ import annotations

import difflib
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from leopt.core import Booleans, InputError
from leopt.meals.families import FAMILIES, WHOLE_WORDS

_ENDINGS = [
    ("ies", "y"),
    ("ies", "ie"),
    ("ies", "i"),
    ("ves", "f"),
    ("ves", "fe"),
    ("oes", "o"),
    ("(?<=[sxzh])es", ""),
    ("(?<!s)s", ""),
]
_NOT_ONE_FOOD = re.compile(
    r"vegan|vegetarian|pesc[ae]tarian|halal|^kosher$|co?eliac|allerg|intoleran"
    r"|^no | free$| or |(?<!half) and |,"
)


class Found(NamedTuple):
    recipes: Booleans
    words: list[str]
    """Those that matched, the most frequent first."""


def plain(text: str) -> str:
    """Lower case words without accents. Between them stands a space, or a comma where an item may end."""
    bare = re.sub(r"[\u0300-\u036f\xad\u200b-\u200d]", "", unicodedata.normalize("NFKD", text).casefold())
    items = (re.sub(r"[\W_]+|(?<=\d)(?=[a-z])", " ", item).strip() for item in re.split(r"[,;/|+\n]+", bare))
    return " , ".join(filter(None, items))


def _singulars(phrase: str) -> set[str]:
    """The phrase, and whatever it may be the plural of."""
    return {phrase, *(re.sub(rf"(?<=\w\w){plural}\b", singular, phrase) for plural, singular in _ENDINGS)}


def _forms(phrase: str) -> set[str]:
    """With the plurals that do not contain their singular."""
    singulars = _singulars(phrase)
    changes = [(r"(?<=[^aeiou])y$", "ies"), (r"fe?$", "ves")]
    return {*singulars, *(re.sub(ending, plural, one) for one in singulars for ending, plural in changes)}


def _whole(form: str) -> str:
    return f"{form}(?<= {form})(?:e?s)?(?= )"  # led by the letters, which `re` finds fastest


def _anywhere(form: str) -> str:
    """Its words may be plurals, and may be written as one."""
    return form.replace(" ", "(?:e?s)? ?")


def _patterns(words: Iterable[str]) -> list[str]:
    return [(_whole if word in WHOLE_WORDS else _anywhere)(form) for word in words for form in _forms(word)]


def _family(phrase: str) -> list[str]:
    names = {one.replace(" ", "") for one in _singulars(re.sub(r"^(all|any) | products?$", "", phrase))}
    return [word for name, words in FAMILIES.items() if name.replace(" ", "") in names for word in words]


class Texts:
    """One text a recipe."""

    def __init__(self, texts: Iterable[str]) -> None:
        lines = [f" {plain(text)} \n" for text in texts]
        self._text, self._ends = "".join(lines), np.cumsum(list(map(len, lines)))

    def find(self, ingredient: str, allow: Sequence[str] = ()) -> Found:
        """Within any word, singular or plural, or by a member of its family; but not within `allow`."""
        phrase = plain(ingredient)
        if not phrase or _NOT_ONE_FOOD.search(phrase):
            raise InputError(
                f"{ingredient!r} is not one ingredient. Name each food on its own, or a family such as "
                "meat, seafood, dairy, eggs, gluten or nuts."
            )
        patterns = _patterns(_family(phrase))
        for form in _forms(phrase):
            # Pine nuts are also pinenuts, and soybeans are also soy beans.
            patterns += [_anywhere(form), " " + " ?".join(form.replace(" ", ""))]
        return self._search(patterns, allow)

    def find_words(self, words: Iterable[str]) -> Found:
        return self._search(_patterns(words))

    def similar(self, ingredient: str) -> list[str]:
        """What it may be a misspelling of, and the families that it names among other words."""
        phrase, known = plain(ingredient), {*self._text.split(), *FAMILIES}
        if _family(phrase):
            return []
        close = [
            one for one in difflib.get_close_matches(phrase, known, 5, 0.8) if not _NOT_ONE_FOOD.search(one)
        ]
        return list(dict.fromkeys([*close, *filter(_family, phrase.split())]))

    def _search(self, patterns: Iterable[str], allow: Sequence[str] = ()) -> Found:
        text, spans = self._text, set()
        for form in sorted({form for phrase in allow for form in _forms(plain(phrase)) if form}):
            text = re.sub(_whole(form), lambda hit: "_" * len(hit[0]), text)
        for pattern in set(patterns):  # far quicker than one alternation of them all
            for hit in re.finditer(pattern, text):
                spans.add((text.rfind(" ", 0, hit.start() + 1), text.find(" ", hit.end())))
        recipes = np.zeros(len(self._ends), bool)
        recipes[np.searchsorted(self._ends, [start for start, _ in spans], "right")] = True
        words = Counter(text[start + 1 : end] for start, end in sorted(spans))
        return Found(recipes, [word for word, _ in words.most_common()])
