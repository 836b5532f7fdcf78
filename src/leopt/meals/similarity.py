"""Carrying a person's ratings over to the dishes that are like those they rated."""

from __future__ import annotations

from collections.abc import Collection, Sequence

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import lsqr

from leopt.core import Floats, Integers
from leopt.meals.contents import Contents, Mentions, incidence
from leopt.meals.text import NUMBER
from leopt.meals.vocabulary import FLESH

# The prior variance of a person's general strictness, relative to that of the noise in one rating.
# Each of the three blocks of features has a variance of 1. These are round numbers, and were not tuned.
_STRICTNESS = 1.0


def features(contents: Contents) -> sparse.csr_array:
    """Recipes by the words of their names, their ingredients, and their kinds of meat or fish."""
    titles = contents.titles
    title_words = [set(part.words) - {NUMBER} for part in titles.parts]
    flesh = [_kinds(mentions, FLESH) for mentions in (titles, contents.ingredients)]
    blocks = [
        _matrix(title_words)[titles.sequence],
        _kinds(contents.ingredients),
        sparse.hstack(flesh, format="csr"),
    ]
    return sparse.hstack([_weighted(block) for block in blocks], format="csr")


def _matrix(rows: Sequence[Collection[str]]) -> sparse.csr_array:
    return incidence([sorted(row) for row in rows], sorted({item for row in rows for item in row}))


def _kinds(mentions: Mentions, among: Collection[str] = ()) -> sparse.csr_array:
    """Kinds let a rating of salmon say something about trout."""
    kinds = [food.kinds if not among or not food.kinds.isdisjoint(among) else () for food in mentions.foods]
    return mentions.food_counts @ _matrix(kinds)


def _weighted(counts: sparse.csr_array) -> sparse.csr_array:
    """TF-IDF with rows of length 1. What only one recipe has cannot carry over, and is left out."""
    has = (counts > 0).astype(float)
    recipes = has.sum(axis=0)
    rarity = np.where(recipes > 1, np.log(has.shape[0] / np.maximum(recipes, 1)), 0.0)
    weighted = has.multiply(rarity[None, :])
    lengths = np.sqrt(weighted.power(2).sum(axis=1))
    return sparse.csr_array(weighted.multiply(1 / np.where(lengths > 0, lengths, 1.0)[:, None]))


def liking(table: sparse.csr_array, rated: Integers, deviations: Floats) -> Floats:
    """For every recipe, how much more than usual this person likes such dishes, by ridge regression."""
    strictness = np.full((len(rated), 1), np.sqrt(_STRICTNESS))
    weights = lsqr(sparse.hstack([strictness, table[rated]]), deviations, damp=1.0)[0]
    return table @ weights[1:]
