"""What an excluded word stands for, and which recipes are recognized as free of it."""

import difflib
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from itertools import chain

import numpy as np

from leopt.core import Booleans, InputError, counted, listing
from leopt.meals.contents import Contents, Mentions
from leopt.meals.text import plain, spellings
from leopt.meals.vocabulary import Entry, Term, entries, is_food, vocabulary, with_plurals

_AROUND_A_FOOD = re.compile(
    r"^(no|non|without|all|any|allergic to) | (free|allergy|allergies|intolerance|intolerant|products?)$"
)
_AROUND_A_DIET = re.compile(r"^strict(ly)? | (diet|disease)$")
_CLOSE_SPELLING = 0.8  # by difflib's ratio, which takes one wrong letter in five


@dataclass(frozen=True)
class Exclusion:
    text: str
    """As the plan lists it: "no nuts", or "vegan"."""
    foods: tuple[Term, ...] = ()
    pairs: tuple[tuple[Term, ...], ...] = ()
    """Foods that may not be served together."""
    phrase: str = ""
    """Words that count wherever they stand, whatever they mean there."""
    is_diet: bool = False


@dataclass(frozen=True, eq=False)
class Screening:
    """Arrays are by recipe. One that is in neither is recognized as free of the excluded thing."""

    found: Booleans
    unknown: Booleans
    causes: list[str]
    """The foods that were found, the most frequent first."""


@cache
def _groups() -> dict[str, Entry]:
    by_name = {name: entry for entry in entries("diets.txt") for name in entry.names}
    return with_plurals(by_name, [name for name, entry in by_name.items() if entry.role == "group"])


def interpret(word: str, contents: Contents, notes: list[str]) -> Exclusion:
    """A diet, a group of foods, a food, or words that the recipes use. Anything else is refused."""
    written = _AROUND_A_DIET.sub("", plain(word))
    phrase = _AROUND_A_FOOD.sub("", written)
    entry = _groups().get(written) or _groups().get(phrase)
    if entry and entry.role == "unsupported":
        raise InputError(
            f"The diet {word!r} cannot be told from a list of foods. "
            "Exclude the foods that it rules out, or give a range for a nutrient."
        )
    if entry and entry.role == "religious diet":
        notes.append(f"{word!r} goes by ingredients alone, not by slaughter, kitchens or certificates.")
    text = word if phrase != written or (entry and entry.role != "group") else f"no {word}"
    if known := _as_known(text, phrase):
        return known

    named, unknown_words = _named_in(phrase)
    is_used = bool(phrase) and _with_phrase(contents, phrase).any()
    if is_used and not any(name in _groups() for name in named):
        return Exclusion(text=text, phrase=phrase)
    guesses = [_close_spellings(unknown) for unknown in unknown_words]
    names = [*named, *chain.from_iterable(guesses)]
    if not names or not all(guesses):
        raise InputError(
            f"{word!r} is no food or diet that leopt knows. Check the spelling, or name a food in English, "
            "a group such as nuts, dairy or gluten, or a diet such as vegan."
        )
    notes.append(f"To be safe, {word!r} was taken for {listing(names)}.")
    meanings = [meaning for name in names if (meaning := _as_known(text, name))]
    return Exclusion(
        text=text,
        foods=tuple(food for meaning in meanings for food in meaning.foods),
        pairs=tuple(pair for meaning in meanings for pair in meaning.pairs),
        phrase=phrase,
    )


def _named_in(phrase: str) -> tuple[list[str], list[str]]:
    """The foods, groups and diets among its words, and the words that are not known."""
    named = []
    unknown_words = []
    for written, term in vocabulary().read(phrase.split()):
        name = _AROUND_A_FOOD.sub("", written)
        if is_food(term) or (name in _groups() and _groups()[name].role != "unsupported"):
            named.append(name)
        elif term is None:
            unknown_words.append(written)
    return named, unknown_words


def _as_known(text: str, phrase: str) -> Exclusion | None:
    terms = vocabulary().meanings
    if entry := _groups().get(phrase):
        rules = [tuple(terms[name] for name in rule.split(" with ")) for rule in entry.contents]
        return Exclusion(
            text=text,
            foods=tuple(rule[0] for rule in rules if len(rule) == 1),
            pairs=tuple(rule for rule in rules if len(rule) > 1),
            is_diet=entry.role != "group",
        )
    # Both numbers count, where they differ: "chili" is a stew, and "chilies" are peppers.
    foods = tuple(terms[form] for form in sorted(spellings(phrase)) if is_food(terms.get(form)))
    return Exclusion(text=text, foods=foods, phrase=phrase) if foods else None


def _close_spellings(phrase: str) -> list[str]:
    foods = [name for name, term in vocabulary().meanings.items() if is_food(term)]
    groups = [name for name, entry in _groups().items() if entry.role != "unsupported"]
    return difflib.get_close_matches(phrase, sorted({*foods, *groups}), 3, _CLOSE_SPELLING)


def _with_phrase(contents: Contents, phrase: str) -> Booleans:
    """As whole words, in the singular or the plural, and with or without their spaces."""
    forms = (" ?".join(map(re.escape, form.split())) for form in sorted(spellings(phrase)))
    pattern = re.compile(rf"\b(?:{'|'.join(forms)})\b")
    columns = (contents.titles, contents.ingredients, contents.allergens)
    found = [
        one.with_part(bool(pattern.search(" ".join(part.words))) for part in one.parts) for one in columns
    ]
    return np.any(found, axis=0)


def _with_any(contents: Contents, foods: Sequence[Term]) -> Booleans:
    def may_hold(term: Term) -> bool:
        return any(map(term.may_hold, foods))

    # What a dish usually holds is not read into its title, since its own ingredients say that better.
    in_title = contents.titles.with_kind({food.name for food in foods})
    return in_title | contents.ingredients.with_food(may_hold) | contents.allergens.with_food(may_hold)


def screen(exclusion: Exclusion, contents: Contents, allow: Sequence[str] = ()) -> Screening:
    """The phrases in `allow` are taken to be known, and free of what is excluded."""
    contents = contents.allowing(allow)
    found = _with_any(contents, exclusion.foods)
    for pair in exclusion.pairs:
        found |= np.all([_with_any(contents, [food]) for food in pair], axis=0)
    if exclusion.phrase:
        found |= _with_phrase(contents, exclusion.phrase)
    causes: Counter[str] = Counter()
    ingredients = contents.ingredients
    for term, count in zip(ingredients.foods, ingredients.food_counts.sum(axis=0), strict=True):
        if any(map(term.may_hold, exclusion.foods)):
            causes[term.name] += count
    return Screening(
        found=found,
        unknown=~found & ~contents.is_known,
        causes=[name for name, _ in causes.most_common()],
    )


def describe_unknown(contents: Contents, unknown: Booleans) -> str:
    """How many recipes were set aside, and why."""
    incomplete = unknown & ~contents.is_complete
    unrecognized = unknown & contents.is_complete
    reasons = []
    if incomplete.any():
        reasons.append(f"{incomplete.sum():,} with a missing or incomplete list of ingredients")
    if unrecognized.any():
        examples = _unrecognized(contents.ingredients, unrecognized)
        examples = examples or _unrecognized(contents.allergens, unrecognized)
        such_as = f", such as {', '.join(map(repr, examples[:3]))}" if examples else ""
        reasons.append(f"{unrecognized.sum():,} with an ingredient that is not recognized{such_as}")
    verb = "was" if unknown.sum() == 1 else "were"
    summary = f"{counted(int(unknown.sum()), 'recipe')} {verb} set aside as unknown"
    return f"{summary}: {', and '.join(reasons)}." if reasons else f"{summary}."


def _unrecognized(mentions: Mentions, recipes: Booleans) -> list[str]:
    """The most frequent first."""
    counts = mentions.part_counts(recipes)
    texts = []
    for position in np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)]:
        part = mentions.parts[position]
        if not part.is_understood or not (part.foods or part.is_remark or part.is_opening):
            texts.append(mentions.texts[position].strip())
    return texts
