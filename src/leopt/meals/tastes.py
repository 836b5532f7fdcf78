"""How each person would rate each recipe."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from leopt.core import Floats, InputError, listing
from leopt.meals.recipes import NAMES, Recipes
from leopt.meals.sheets import Sheet
from leopt.meals.similarity import features, liking

_PRIOR_VOTES = 10  # so that one vote of five stars does not beat hundreds that average 4.8
_STARS = (1.0, 5.0)
_IDS = ("recipe_id", "id")


def _public_ratings(recipes: Recipes) -> Floats | None:
    """Each recipe's mean rating, shrunk toward the mean of all by how few votes it has."""
    column = recipes.find("rating", "avg_rating", "average_rating", "stars")
    if not column or np.isnan(ratings := recipes.numbers(column, -np.inf)).all():
        return None
    trust = np.ones(len(recipes))
    if column := recipes.find("votes", "total_ratings", "rating_count"):
        votes = np.nan_to_num(recipes.numbers(column), nan=1.0)
        trust = votes / (votes + _PRIOR_VOTES)
        ratings[votes == 0] = np.nan  # sites write a rating of 0 for these
    if np.isnan(ratings).all():
        return None
    return (mean := np.nanmean(ratings)) + trust * np.nan_to_num(ratings - mean)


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
        if (ids := sheet.find("recipe_id")) and (own := recipes.find(*_IDS)):
            rated = sheet.texts(ids)
            keys = recipes.texts(own)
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
            raise InputError(
                f"{sheet.table.path} rates none of the recipes." + f" It rates {unknown}." * bool(unknown)
            )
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
        model = SoftImpute(long=list(table.columns), tolerance=0.01, seed=seed)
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
