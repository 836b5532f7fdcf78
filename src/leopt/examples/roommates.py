"""Two roommates plan a week of dinners. The recipes are real; prices and personal ratings are generated."""

from pathlib import Path

import numpy as np
import pandas as pd

import leopt
from leopt.examples.findings import Findings

HOUSEHOLD = leopt.Household(
    people=[
        leopt.Person("Ann", free_minutes=[30, 0, 45, 30, 0, 120, 90], exclude=["nuts"]),
        leopt.Person("Bo", free_minutes=[20, 45, 0, 45, 60, 60, 0], exclude=["shellfish"]),
    ],
    per_meal={"calories": (400, 800)},
    average={"protein": (35, None), "fat": (None, 25)},
    budget=50,
)
FLAVOURS = ["chicken", "beef", "pork", "salmon", "cheese", "garlic", "chile", "mushroom"]


def generated_prices(recipes: pd.DataFrame, rng: np.random.Generator) -> pd.Series:
    """Of a serving: dearer with more protein."""
    return ((1 + 0.08 * recipes["protein"]) * rng.lognormal(0, 0.3, len(recipes))).round(2)


def generated_ratings(recipes: pd.DataFrame, rng: np.random.Generator) -> pd.DataFrame:
    """The roommates and 198 others each rate 60 of 400 popular main courses, by their liking of flavours."""
    popular = recipes[recipes["protein"] >= 20].nlargest(400, "total_ratings")
    flavours = np.array([popular["ingredients"].str.contains(word, na=False) for word in FLAVOURS], float)
    flavours -= flavours.mean(axis=1, keepdims=True)
    users = ["Ann", "Bo", *(f"generated {number}" for number in range(198))]
    tastes = (
        popular["avg_rating"].fillna(4).to_numpy()
        + rng.normal(0, 0.4, (len(users), len(FLAVOURS))) @ flavours
    )
    stars = np.clip(np.round(2 * rng.normal(tastes - 0.7, 0.3)) / 2, 1, 5)
    rows = [
        (user, popular["name"].iloc[recipe], own[recipe])
        for user, own in zip(users, stars, strict=True)
        for recipe in rng.permutation(len(popular))[:60]
    ]
    return pd.DataFrame(rows, columns=["user", "recipe", "rating"])


def run(path: Path, seed: int = 0) -> Findings:
    recipes = pd.read_csv(path)
    rng = np.random.default_rng(seed)
    ratings = generated_ratings(recipes, rng)
    plan = leopt.plan_meals(recipes.assign(price=generated_prices(recipes, rng)), ratings, HOUSEHOLD)
    summary = (
        f"The best week from {len(recipes):,} recipes has a mean predicted rating of {plan.objective:.2f} "
        f"(gap {plan.gap:.1g}), and costs {plan.meals.cost.sum():.2f} of a budget of {HOUSEHOLD.budget}. "
        "The prices and the personal ratings are generated."
    )
    meals = plan.meals[["recipe", "cook", "minutes", "calories", "rating", "cost"]]
    tables = {"Dinners (generated ratings and costs)": meals, "Cooks (generated ratings)": plan.people}
    return Findings(summary, {title: table.round(2) for title, table in tables.items()})
