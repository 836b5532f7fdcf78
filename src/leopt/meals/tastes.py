"""How each person would rate each recipe: from public ratings, similar dishes and other people's ratings."""

from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse.linalg import lsqr

from leopt.core import Floats, InputError, Integers, listing
from leopt.meals.contents import Contents, Mentions, incidence
from leopt.meals.recipes import NAMES, Recipes
from leopt.meals.sheets import Sheet
from leopt.meals.text import NUMBER
from leopt.meals.vocabulary import FLESH

_PRIOR_VOTES = 10  # so that one vote of five stars does not beat hundreds that average 4.8
_STARS = (1.0, 5.0)
_IDS = ("recipe_id", "id")
_COMPLETION_GAP = 0.01  # looser than SoftImpute's default, for speed: the ratings only rank the recipes
# The prior variance of a person's general strictness, relative to that of the noise in one rating.
# Each of the three blocks of features has a variance of 1. These are round numbers, and were not tuned.
_STRICTNESS = 1.0


def _public_ratings(recipes: Recipes) -> Floats | None:
    """Each recipe's mean rating, shrunk toward the mean of all by how few votes it has."""
    column = recipes.find("rating", "avg_rating", "average_rating", "stars")
    if not column:
        return None
    ratings = recipes.numbers(column, -np.inf)
    if np.isnan(ratings).all():
        return None
    trust = np.ones(len(recipes))
    if column := recipes.find("votes", "total_ratings", "rating_count"):
        votes = np.nan_to_num(recipes.numbers(column), nan=1.0)
        trust = votes / (votes + _PRIOR_VOTES)
        ratings[votes == 0] = np.nan  # sites write a rating of 0 for these
    if np.isnan(ratings).all():
        return None
    mean = np.nanmean(ratings)
    return mean + trust * np.nan_to_num(ratings - mean)


def name_keys(texts: pd.Series) -> Any:
    return texts.str.normalize("NFKC").str.casefold().str.split().str.join(" ").to_numpy(object)


def _scale(ratings: Floats, public: Floats | None) -> tuple[float, float]:
    """The least and the most rating. Where all are the same, they are taken to be stars."""
    seen = np.concatenate([ratings, [] if public is None else public])
    if seen.min() == seen.max():
        seen = np.append(seen, _STARS)
    return seen.min(), seen.max()


def _within(predicted: Floats, least: float, most: float) -> Floats:
    """Bent under the top of the scale. Clipping would make a generous rater's best recipes all tie."""
    excess = np.maximum(predicted.max(axis=1, keepdims=True) - most, 0.0)
    return np.maximum((predicted + most - np.hypot(predicted - most, excess)) / 2, least)


class Ratings:
    """A table of user, recipe and rating, matched to the recipes by id or else by name."""

    def __init__(self, source: Any, recipes: Recipes, notes: list[str]) -> None:
        sheet = Sheet(source, "ratings")
        users = sheet.texts(sheet.require("who rated", "user", "person", "user_id"))
        rated_ids = sheet.find("recipe_id")
        recipe_ids = rated_ids and recipes.find(*_IDS)
        if rated_ids and recipe_ids:
            rated = sheet.texts(rated_ids)
            keys = recipes.texts(recipe_ids)
        else:
            column = sheet.require("what was rated", "recipe", *NAMES, "item")
            rated = sheet.texts(column)
            keys = recipes.names
        values = sheet.numbers(sheet.require("the ratings", "rating", "stars", "score"), -np.inf)
        table = pd.DataFrame({"user": name_keys(users), "recipe": name_keys(rated), "rating": values})
        self._recipes = recipes
        self._keys = name_keys(keys)
        is_known = table.recipe.isin(self._keys).to_numpy()
        unknown = listing(map(repr, rated[~is_known].unique()), 3)
        is_used = is_known & ~np.isnan(values)
        if not is_used.any():
            instead = f" It rates {unknown}." if unknown else ""
            raise InputError(f"{sheet.table.path} rates none of the recipes.{instead}")
        if unknown:
            notes.append(f"Ratings of recipes that are not in the table were left out: {unknown}.")
        self._table = table[is_used].drop_duplicates(["user", "recipe"], keep="last")
        if repeats := is_used.sum() - len(self._table):
            notes.append(
                f"Where someone rated a recipe again, the last rating counts ({repeats:,} replaced)."
            )
        self.users = list(users.iloc[self._table.user.drop_duplicates().index])

    def predict(self, people: Sequence[str], public: Floats | None, seed: int, notes: list[str]) -> Floats:
        """`(people, recipes)`: one's own rating, or else the public one plus two deviations from it.

        One is the person's liking of similar dishes. The other completes what is left from all who rated.
        """
        from leopt.meals.completion.soft_impute import SoftImpute

        table = self._table
        keys = name_keys(pd.Series(people))
        least, most = _scale(table.rating.to_numpy(), public)
        # The middle of the scale counts as one more rating, so that a list of favourites alone stands out.
        usual = np.append(table.rating, (least + most) / 2).mean()
        baseline = np.full(len(self._keys), usual) if public is None else public
        by_key = pd.Series(baseline).groupby(self._keys).mean()
        deviations = (table.rating - table.recipe.map(by_key)).to_numpy(copy=True)
        rows = pd.Series(range(len(self._keys))).groupby(self._keys).first()
        dishes = features(self._recipes.contents)
        likings = np.zeros((len(keys), len(baseline)))
        for person, key in enumerate(keys):
            if (is_own := (table.user == key).to_numpy()).any():
                rated = rows[table.recipe[is_own]].to_numpy()
                likings[person] = liking(dishes, rated, deviations[is_own])
                deviations[is_own] -= likings[person, rated]
        model = SoftImpute(long=list(table.columns), tolerance=_COMPLETION_GAP, seed=seed)
        model.fit(table.assign(rating=deviations))
        predicted = baseline + likings + model.predict_pairs(keys[:, None], self._keys)
        own = [table[table.user == key].set_index("recipe").rating.reindex(self._keys) for key in keys]
        if new := [name for name, key in zip(people, keys, strict=True) if key not in model.users_]:
            notes.append(f"There are no ratings by {listing(new)}, so the average taste stands in.")
        return np.where(np.isnan(own), _within(predicted, least, most), own)


def predicted_ratings(
    recipes: Recipes, rated: Ratings | None, people: Sequence[str], seed: int, notes: list[str]
) -> Floats:
    """`(people, recipes)`, and NaN without ratings of any kind."""
    public = _public_ratings(recipes)
    if rated:
        return rated.predict(people, public, seed, notes)
    if public is None:
        notes.append("There are no ratings, so any plan that meets the requirements is as good.")
    return np.broadcast_to(np.nan if public is None else public, (len(people), len(recipes)))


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
