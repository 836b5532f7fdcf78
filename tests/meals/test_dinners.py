"""Main dishes, variety, and ratings that carry over."""

import numpy as np
import pandas as pd
import pytest

from leopt import Household, InfeasibleError, plan_meals

MAINS = [
    "Chicken Pot Pie",
    "Crab Cakes",
    "Coffee-Rubbed Brisket",
    "Salmon with Lemon Butter Sauce",
    "Spinach Pie",
    "Turkey and Gravy",
    "Mushroom Bourguignon",
    "Coconut Curry",
    "Pork Chops and Apples",
    "Black Bean Salad",
    "Grandma's Special",
]
OTHERS = [
    "Key Lime Pie",
    "Carrot Cake",
    "Mango Lassi",
    "Chicken Stock",
    "Marinade for Steak",
    "Garlic Mashed Potatoes",
    "Green Salad",
    "Ice Cream Sandwiches",
    "Breakfast Burrito",
    "Beef Stew for Dogs",
    "Banana Bread II",
]


def served(recipes, ratings=None, **wishes):
    return set(plan_meals(recipes, ratings, Household(**wishes)).meals.recipe)


def test_dinners_are_main_dishes_however_well_the_rest_is_rated():
    recipes = pd.DataFrame({"name": MAINS + OTHERS, "rating": [3] * len(MAINS) + [5] * len(OTHERS)})
    assert served(recipes, days=len(MAINS), variety=False) == set(MAINS)
    assert served(recipes, days=len(OTHERS), variety=False, main_dishes=False) == set(OTHERS)


def test_ingredients_and_labels_tell_what_a_name_does_not():
    recipes = pd.DataFrame(
        [
            ("Heaven", "sugar, butter, cream, cocoa", None, 5),
            ("Cobb Salad", "lettuce, chicken, egg", "American", 4),
            ("Wings", "chicken wings", "Appetizers", 5),
            ("Pancakes", "flour, milk, egg", "Main course", 3),
            ("Soup", "leek", None, 1),
        ],
        columns=["name", "ingredients", "Course", "rating"],
    )
    assert served(recipes, days=2) == {"Cobb Salad", "Pancakes"}


def test_too_few_main_dishes_are_all_served():
    recipes = pd.DataFrame(
        {"name": ["Fudge", "Brownies", "Sorbet", "Dal", "Stew"], "rating": [5, 4, 3, 2, 1]}
    )
    plan = plan_meals(recipes, household=Household(days=3))
    assert set(plan.meals.recipe) == {"Fudge", "Dal", "Stew"}
    assert "main dishes on at least 2 of 3 days" in plan.notes[0]
    with pytest.raises(InfeasibleError, match="main dishes only"):
        served(recipes, days=3, main_dishes=True)


def test_variety_counts_ingredients_but_not_stock_or_sauce():
    recipes = pd.DataFrame(
        [
            ("Sunday special", "2 lb sirloin", 5.0),
            ("Monday special", "1 lb ground chuck", 4.9),
            ("Risotto", "rice, beef broth", 4.8),
            ("Chicken meatballs", "ground chicken", 4.7),
            ("Dal", "lentils", 1.0),
        ],
        columns=["name", "ingredients", "rating"],
    )
    assert served(recipes, days=3, variety=1) == {"Sunday special", "Risotto", "Chicken meatballs"}


def cookbook(foods):
    """Names say nothing, and the public likes the first food best."""
    rows = [
        (f"Dish {10 * rank + number}", f"1 lb {food}, salt, olive oil", 4.8 - 0.05 * rank)
        for rank, food in enumerate(foods)
        for number in range(10)
    ]
    return pd.DataFrame(rows, columns=["name", "ingredients", "rating"])


def rate(recipes, food, stars, user="Ann"):
    names = recipes.name[recipes.ingredients.str.contains(food)][:3]
    return pd.DataFrame({"user": user, "recipe": names, "rating": stars})


def test_a_dislike_carries_over_to_related_foods():
    recipes = cookbook(["cod", "haddock", "tofu", "rice"])
    plan = plan_meals(recipes, rate(recipes, "cod", 1))
    assert not recipes.ingredients[plan.meals.row].str.contains("cod|haddock").any()


def test_favourites_alone_are_enough_and_stay_with_their_owner():
    recipes = cookbook(["rice", "tofu", "lentils"]).drop(columns="rating")
    ratings = pd.concat([rate(recipes, "lentils", 5), rate(recipes, "tofu", 5, "Bo")])
    for person, food in ("Ann", "lentils"), ("Bo", "tofu"):
        plan = plan_meals(recipes, ratings, Household([person]))
        assert recipes.ingredients[plan.meals.row].str.contains(food).all()
        assert np.all(plan.meals.rating <= 5)


def test_dough_and_roasted_seeds_are_no_dinner():
    recipes = pd.DataFrame(
        [
            ("Homemade Pasta", "2 cups flour, 3 eggs, 1 tbsp olive oil, salt", 5),
            ("Maryland Pumpkin Seeds", "2 cups pumpkin seeds, Old Bay seasoning", 5),
            ("Ravioli", "2 cups flour, 3 eggs, spinach, ricotta", 3),
            ("Omelet", "3 eggs, butter, salt", 3),
        ],
        columns=["name", "ingredients", "rating"],
    )
    assert served(recipes, days=2) == {"Ravioli", "Omelet"}


def test_a_week_is_not_all_omelets():
    eggs = ["Cheese Omelette", "Herb Omelet", "Greek Omelet", "Kale Frittata", "Egg Curry"]
    others = ["Dal", "Chili", "Risotto", "Pizza", "Minestrone"]
    recipes = pd.DataFrame({"name": eggs + others, "rating": [5] * 5 + [3] * 5})
    assert served(recipes) > set(others)
    assert served(recipes, variety=False) > set(eggs)


def test_a_spice_mix_is_no_dinner_but_one_listed_spice_shows_nothing():
    recipes = pd.DataFrame(
        [("Magic", "cumin, turmeric, salt", 5), ("Special", "1 tsp cumin", 4), ("Soup", "leek", 1)],
        columns=["name", "ingredients", "rating"],
    )
    assert served(recipes, days=1) == {"Special"}
