import itertools

import numpy as np
import pandas as pd
import pytest

from leopt import Household, InfeasibleError, InputError, Person, plan_meals
from leopt.examples import roommates
from leopt.meals import program


def cookbook(count, seed=0):
    rng = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "name": [f"Dish {number}" for number in range(count)],
            "ingredients": rng.choice(["rice, leek", "rice, celery", "leek"], count),
            "minutes": rng.choice([10, 20, 30, 45, 60], count),
            "sodium": rng.integers(1, 10, count),
            "price": rng.integers(1, 6, count),
            "rating": rng.uniform(1, 5, count),
        }
    )


def meets(recipes, free, sodium, budget, repeats, meals, cooks):
    """The requirements of `random_case`, read directly."""
    minutes = [recipes["minutes"][meal] for meal in meals]
    loads = [sum(own for own, cook in zip(minutes, cooks, strict=True) if cook == one) for one in (0, 1)]
    return (
        all(minutes[day] <= free[cook][day] for day, cook in enumerate(cooks))
        and max(loads) <= 1.3 * sum(loads) / 2 + 1e-9
        and sum(recipes["sodium"][meal] for meal in meals) <= sodium * len(meals)
        and 2 * sum(recipes["price"][meal] for meal in meals) <= budget
        and sum("celery" in recipes["ingredients"][meal] for meal in meals) <= 1
        and max(map(list(meals).count, meals)) <= repeats
    )


@pytest.mark.parametrize("seed", range(30))
def test_plans_match_brute_force(seed, monkeypatch):
    monkeypatch.setattr(program, "_FIRST_CORE", 1)
    rng, recipes = np.random.default_rng(seed), cookbook(8, seed)
    free = rng.choice([0, 20, 30, 45, np.inf], (2, 3)) + np.array([[5, 0, 0], [0, 5, 0]])
    limits = free, rng.integers(4, 8), rng.integers(14, 26), rng.integers(1, 3)
    household = Household(
        [Person("a", free[0]), Person("b", free[1])],
        days=3,
        average={"sodium": (None, limits[1])},
        budget=limits[2],
        repeats=limits[3],
        at_most={"celery": 1},
        fair_share=0.3,
    )
    columns = recipes.to_dict("list")
    values = [
        np.mean([columns["rating"][meal] for meal in meals])
        for meals in itertools.product(range(8), repeat=3)
        if any(meets(columns, *limits, meals, cooks) for cooks in itertools.product((0, 1), repeat=3))
    ]
    if not values:
        with pytest.raises(InfeasibleError):
            plan_meals(recipes, household=household)
        return
    plan = plan_meals(recipes, household=household, tolerance=1e-8)
    assert (plan.status, plan.objective, plan.bound) == ("optimal", *[pytest.approx(max(values))] * 2)
    assert meets(columns, *limits, plan.meals.row, (plan.meals.cook == "b").astype(int))


@pytest.mark.parametrize("seed", range(4))
def test_the_core_loses_nothing(seed, monkeypatch):
    recipes = cookbook(400, seed)
    household = Household(["a", "b", "c"], average={"sodium": (3, 3)}, budget=37, fair_share=0.05)
    monkeypatch.setattr(program, "_FIRST_CORE", 1)
    rough, exact = (plan_meals(recipes, household=household, tolerance=gap) for gap in (0.05, 1e-8))
    monkeypatch.setattr(program, "_FIRST_CORE", 400)
    assert exact.objective == pytest.approx(
        plan_meals(recipes, household=household, tolerance=1e-8).objective
    )
    assert rough.objective - 1e-9 <= exact.objective <= rough.bound + 1e-9


@pytest.mark.parametrize(
    ("column", "unknown", "wishes"),
    [
        ("sodium", np.nan, {"per_meal": {"sodium": (None, 99)}}),
        ("sodium", np.nan, {"average": {"sodium": (None, 99)}}),
        ("price", np.nan, {"budget": 999}),
        ("minutes", np.nan, {"people": [Person("a", 999)]}),
        ("minutes", 0, {"people": [Person("a", 999)]}),
        ("minutes", 0, {"people": [Person("a", np.inf), Person("b", np.inf)], "fair_share": 0.9}),
        ("ingredients", None, {"exclude": ["leek"]}),
        ("ingredients", "n/a", {"at_most": {"celery": 7}}),
    ],
)
def test_an_unknown_value_meets_no_limit(column, unknown, wishes):
    recipes = cookbook(40).astype(object)
    recipes.loc[0, ["rating", "ingredients"]] = 99, "rice"
    assert 0 in plan_meals(recipes, household=Household(**wishes)).meals.row.values
    recipes.loc[0, column] = unknown
    assert 0 not in plan_meals(recipes, household=Household(**wishes)).meals.row.values


def test_a_total_time_is_no_less_than_its_stages():
    recipes = pd.DataFrame({"name": list("abc"), "Prep time": [50, 5, 5], "cook_time": [20, 10, None]})
    household = Household([Person("me", 30)], days=1)
    assert plan_meals(recipes.assign(rating=[5, 1, 4]), household=household).meals.recipe.item() == "b"
    timed = recipes.assign(total_time=25, rating=[5, 1, 4])
    assert plan_meals(timed, household=household).meals.recipe.item() == "c"


def test_the_conflict_names_only_what_plays_a_part():
    recipes = cookbook(60).assign(price=lambda table: 10 - table.sodium)
    wishes = {"average": {"sodium": (None, 3)}, "budget": 40, "exclude": ["celery"]}
    with pytest.raises(InfeasibleError, match="these requirements conflict") as caught:
        plan_meals(recipes, household=Household([Person("a", 45)], **wishes))
    assert caught.value.constraints == ("sodium at most 3 on average", "a budget of 40 for 7 servings")
    with pytest.raises(InfeasibleError, match="free minutes on Tue: a 0, b 5"):
        plan_meals(recipes, household=Household([Person("a", [60, 0]), Person("b", 5)], days=2))
    with pytest.raises(InfeasibleError, match=r"from 3 recipes(.|\n)*each recipe at most once"):
        plan_meals(cookbook(3))


def test_defaults_choose_varied_main_courses_and_yield_with_a_note():
    names = ["Fudge", "Roast", "Chicken pie", "Chicken soup", "chicken SOUP", "Dal", "Stew"]
    recipes = pd.DataFrame({"name": names, "Protein (g)": [2] + [30] * 6, "minutes": [9, 300] + [30] * 5})
    recipes["rating"] = [7, 6, 3, 5, 4, 2, 1]
    assert set(plan_meals(recipes, household=Household(days=2)).meals.recipe) == {"Chicken soup", "Dal"}
    same = plan_meals(recipes, household=Household(days=2, variety=False))
    assert set(same.meals.recipe) == {"Chicken soup", "Chicken pie"}
    plan = plan_meals(recipes, household=Household(days=5))
    assert "Fudge" not in plan.meals.recipe.values
    assert plan.notes == (
        "This default would leave no plan, so it was dropped: minutes at most 60 in each meal.",
    )


def test_those_without_time_do_not_cook_and_the_rest_take_turns():
    plan = plan_meals(cookbook(30)[["name"]], household=Household(["a", Person("child", 0), "b"], days=6))
    assert plan.people.meals.to_dict() == {"a": 3, "child": 0, "b": 3}
    assert np.isnan(plan.objective)


def test_few_votes_count_for_little():
    recipes = pd.DataFrame(
        {"name": list("abcd"), "avg_rating": [5, 4.8, 3, None], "votes": [1, 200, 9, None]}
    )
    assert plan_meals(recipes, household=Household(days=1)).meals.recipe.item() == "b"


def test_like_minded_raters_steer_the_plan():
    rng, recipes = np.random.default_rng(0), cookbook(30)[["name"]]
    rows = [
        (f"u{user}", f"dish {dish}", 5 if dish % 2 == user % 2 else 1)
        for user in range(40)
        for dish in rng.permutation(30 if user > 1 else 10)[:15]
    ]
    ratings = pd.DataFrame(rows, columns=["user", "recipe", "rating"])
    for user in 0, 1:
        plan = plan_meals(recipes, ratings, Household([f"U{user}"], days=12))
        assert (plan.meals.row % 2 == user).all()


def test_a_generous_rater_still_gets_the_best_recipes():
    recipes = cookbook(50).drop(columns="ingredients").sort_values("rating", ignore_index=True)
    plan = plan_meals(recipes, pd.DataFrame({"user": ["Ann"], "recipe": recipes.name[30], "rating": 5}))
    assert set(plan.meals.row) == {30, *range(44, 50)}
    assert plan.meals.rating.max() == 5


def test_odd_ratings_have_a_defined_result():
    recipes = cookbook(5).assign(id=range(5))
    ratings = pd.DataFrame({"user": "Ann", "recipe_id": [2, 3, 2, 77], "rating": [1, 1, 9, 5]})
    plan = plan_meals(recipes, ratings, Household(days=1))
    assert (plan.meals.recipe.item(), plan.meals.cook.item(), plan.objective) == ("Dish 2", "Ann", 9)
    assert "left out: '77'" in plan.notes[0]
    assert "last rating counts" in plan.notes[1]
    assert "no ratings by Bo" in plan_meals(recipes, ratings, Household(["Bo"], days=1)).notes[-1]
    for table, message in (ratings[3:], "rates none"), (ratings[:0], "ratings has no rows"):
        with pytest.raises(InputError, match=message):
            plan_meals(recipes, table)


def test_a_time_limit_is_reported():
    plan = plan_meals(cookbook(500), household=Household(["a", "b"], budget=30), time_limit=0)
    assert (plan.status, len(plan.meals), plan.gap) == ("limit", 0, np.inf)


@pytest.mark.parametrize(
    ("wishes", "message"),
    [
        ({"people": ["a", "A"]}, "More than one person"),
        ({"people": [Person("a", 0)]}, "Nobody"),
        ({"people": [Person("a", [1, 2])]}, "2 values of free_minutes"),
        ({"people": [Person("a", np.nan)]}, "a's free_minutes"),
        ({"days": 10**9}, "days must be"),
        ({"per_meal": {"sodium": (5, 1)}}, "The most sodium"),
        ({"per_meal": {"fibre": (5, None)}}, "no column 'fibre'"),
        ({"budget": -1}, "budget must be"),
        ({"exclude": ["keto"]}, "'keto' cannot be told from a list of foods"),
        ({"exclude": ["Meeresfrüchte"]}, "'Meeresfrüchte' is no food or diet"),
        ({"exclude": ["--"]}, "is no food or diet"),
        ({"at_most": {"vegan": 2}}, "'vegan' is a diet"),
        ({"main_dishes": "no"}, "main_dishes must be true or false"),
        ({"exclude": ["egg"], "allow": {"nut": ["nutmeg"]}}, "exception to 'nut'"),
    ],
)
def test_bad_wishes_are_named(wishes, message):
    with pytest.raises(InputError, match=message):
        plan_meals(cookbook(9), household=Household(**wishes))


@pytest.mark.parametrize(
    ("column", "wishes"),
    [
        ("price", {"budget": 9}),
        ("ingredients", {"exclude": "egg"}),
        ("minutes", {"people": [Person("a", 9)]}),
    ],
)
def test_a_limit_needs_its_column(column, wishes):
    with pytest.raises(InputError, match="recipes has no column"):
        plan_meals(cookbook(9).drop(columns=column), household=Household(**wishes))


def test_the_roommates_get_what_they_ask_from_all_recipes(data):
    recipes = pd.read_csv(data / "recipes" / "allrecipes.csv")
    recipes["price"] = roommates.generated_prices(recipes, np.random.default_rng(0))
    plan = plan_meals(recipes, household=roommates.HOUSEHOLD)
    chosen, free = (
        recipes.iloc[plan.meals.row],
        {one.name: one.free_minutes for one in roommates.HOUSEHOLD.people},
    )
    assert (plan.status, plan.gap <= 1e-4) == ("optimal", True)
    assert not chosen.ingredients.str.contains(r"nuts?\b|almond|pecan|shrimp|crab", case=False).any()
    assert all(0 < chosen.total_time.iloc[day] <= free[cook][day] for day, cook in enumerate(plan.meals.cook))
    assert chosen.calories.between(400, 800).all()
    assert chosen.protein.mean(skipna=False) >= 35
    assert 2 * chosen.price.sum(skipna=False) <= 50 + 1e-6


def test_a_weekend_takes_its_own_days_from_a_week_of_free_minutes():
    recipes = pd.DataFrame({"name": ["Dal", "Stew", "Roast"], "minutes": [20, 60, 120], "rating": [3, 4, 5]})
    household = Household([Person("Ann", [20, 20, 0, 0, 0, 60, 120])], days=["saturday", "Sun"])
    assert plan_meals(recipes, household=household).meals["recipe"].tolist() == ["Stew", "Roast"]


def test_a_polars_table_gives_the_same_plan():
    table = pytest.importorskip("polars").from_pandas(cookbook(20))
    assert plan_meals(table).meals.equals(plan_meals(cookbook(20)).meals)


def test_with_more_cooks_than_days_the_fair_share_of_minutes_is_dropped():
    plan = plan_meals(cookbook(500), household=Household([f"Cook {number}" for number in range(9)]))
    assert plan.status == "optimal"
    assert plan.meals["cook"].is_unique
    assert any("dropped: each cook's minutes" in note for note in plan.notes)
