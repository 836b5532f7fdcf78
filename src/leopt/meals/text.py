"""Free text as words, and the search for phrases among them."""

import re
import unicodedata
from collections.abc import Mapping, Sequence
from typing import Generic, TypeVar

NUMBER = "0"
"""The word that stands for every number."""

_Meaning = TypeVar("_Meaning")
_INVISIBLE = re.compile(r"[\u0300-\u036f\xad\u200b-\u200d\ufe0f'’`]")
_TRADEMARKS = re.compile("[®™℠©]")
# A code such as E120, letters, a number, a mark that divides a line, or a pictogram: 🥜 is an ingredient too.
_WORD = re.compile(r"\b[a-z]\d+\b|[^\W\d_]+|\d[\d.,/⁄]*|[():,;&+/—]|[\u2700-\u27bf\U0001f300-\U0001faff]")
_SPELLED = {"&": "and", "+": "and", "/": "or", ";": ",", "—": ","}


def words(text: str) -> tuple[str, ...]:
    """In lower case, without accents, hyphens or apostrophes."""
    if text.isascii():
        text = text.lower().replace("'", "")
    else:
        text = unicodedata.normalize("NFKD", _TRADEMARKS.sub(" ", text)).casefold()
        text = _INVISIBLE.sub("", text)
    return tuple([NUMBER if word[0].isdigit() else _SPELLED.get(word, word) for word in _WORD.findall(text)])


def plain(text: str) -> str:
    return " ".join(words(text))


def plurals(phrase: str) -> list[str]:
    """What its plural may be."""
    if phrase.endswith(("s", "x", "z", "ch", "sh")):
        return [phrase + "es"]
    if phrase.endswith(("o", "i")):
        return [phrase + "s", phrase + "es"]
    if phrase.endswith("y"):
        return [phrase + "s", phrase[:-1] + "ies"]
    if phrase.endswith("f"):
        return [phrase + "s", phrase[:-1] + "ves"]
    return [phrase + "s"]


def spellings(phrase: str) -> set[str]:
    """The phrase, its plural, and whatever it is the plural of."""
    stems = (phrase[:-1], phrase[:-2], phrase[:-3] + "y", phrase[:-3] + "f")
    singulars = [stem for stem in stems if len(stem) > 1 and phrase in plurals(stem)]
    return {phrase, *plurals(phrase), *singulars}


class Phrases(Generic[_Meaning]):
    """Phrases of one word or more, each with a meaning."""

    def __init__(self, meanings: Mapping[str, _Meaning]) -> None:
        self.meanings = meanings
        self._beginnings: set[str] = set()
        for phrase in meanings:
            while (phrase := phrase.rpartition(" ")[0]) and phrase not in self._beginnings:
                self._beginnings.add(phrase)

    def read(self, text: Sequence[str]) -> list[tuple[str, _Meaning | None]]:
        """From left to right, the longest phrase that fits. A word that is in none has no meaning.

        Phrases that overlap both count: "red bean curd" is "red bean", but also "bean curd".
        """
        found = []
        covered = 0
        for start, phrase in enumerate(text):
            longest = phrase
            end = reach = start + 1
            while phrase in self._beginnings and reach < len(text):
                phrase = f"{phrase} {text[reach]}"
                reach += 1
                if phrase in self.meanings:
                    longest = phrase
                    end = reach
            if end > covered:
                found.append((longest, self.meanings.get(longest)))
                covered = end
        return found
