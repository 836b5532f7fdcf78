import pandas as pd
import pytest

from leopt import Household, plan_meals


def plan_of(lists, people=1, **columns):
    recipes = pd.DataFrame({"name": [f"Dish {number}" for number in range(len(lists))], "ingredients": lists})
    household = Household(list("abcd"[:people]), days=len(lists), variety=False)
    return plan_meals(recipes.assign(**columns), household=household)


def rows(plan):
    return list(plan.shopping.fillna(0)[["item", "amount", "unit"]].itertuples(index=False, name=None))


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("1 ½ cups milk", ("milk", 1.5, "cup")),
        ("1 1/2 tsp. salt", ("salt", 1.5, "teaspoon")),
        ("1-1/2 cups rice", ("rice", 1.5, "cup")),
        ("11/2 cups rice", ("rice", 5.5, "cup")),
        ("1,5 kg potatoes", ("potatoes", 1.5, "kg")),
        ("250g of flour", ("flour", 250, "g")),
        ("2-3 large carrots, peeled, cut into 1-inch pieces", ("carrots", 3, "")),
        ("2 (14.5 ounce) cans diced tomatoes, drained", ("diced tomatoes", 2, "14.5 ounce can")),
        ("2 x 400g tins chickpeas", ("chickpeas", 2, "400g tin")),
        ("1 pound skinless, boneless chicken thighs", ("skinless boneless chicken thighs", 1, "pound")),
        ("3 garlic cloves, minced", ("garlic", 3, "clove")),
        ("400g tin chopped tomatoes", ("chopped tomatoes", 1, "400g tin")),
        ("juice of 2 limes", ("limes", 2, "")),
        ("4 cloves", ("cloves", 4, "")),
        ("1 cup wine, or chicken broth", ("wine", 1, "cup")),
        ("oil for frying", ("oil", 0, "")),
        ("2 cups zorblat", ("zorblat", 2, "cup")),
    ],
)
def test_a_line_is_read(line, expected):
    assert rows(plan_of([line])) == [expected]


def test_amounts_are_scaled_to_the_household_and_added_up():
    lists = ["1 onion, 1 cup milk, 8 oz beef, 2 cups water", "3 onions, chopped, 4 tbsp milk, 2 lb beef"]
    plan = plan_of(lists, people=2, servings=["4 servings", 2])
    found = {item.removesuffix("s"): (amount, unit) for item, amount, unit in rows(plan)}
    assert found == {"onion": (4, ""), "milk": (0.75, "cup"), "beef": (2.25, "pound")}
    assert list(plan.shopping.aisle) == ["produce", "meat and fish", "dairy and eggs"]
    assert set(plan.shopping.days) == {"Mon, Tue"}
    assert "Dairy and eggs: milk (0.75 cup)" in str(plan)
    assert sorted(plan.meals.shopping.str.contains(r"beef \(4 ounces\)")) == [False, True]


def test_peppers_are_not_pepper():
    assert rows(plan_of(["2 peppers, pepper to taste"])) == [("peppers", 2, ""), ("pepper", 0, "")]


def test_weights_and_volumes_stay_apart():
    plan = plan_of(["1 cup flour, salt and pepper to taste", "100 g flour, 1 tsp salt"])
    assert set(rows(plan)) == {
        ("flour", 1, "cup"),
        ("flour", 100, "g"),
        ("salt", 1, "teaspoon"),
        ("pepper", 0, ""),
    }


def test_no_ingredient_is_lost_after_one_that_is_not_recognized():
    plan = plan_of(["rice, zorblat with blips, dried quux, chopped fnord, leek"])
    assert all(food in str(plan) for food in ("rice", "zorblat with blips", "quux", "fnord", "leek"))


def test_notes_say_where_the_list_falls_short():
    notes = " ".join(plan_of(["2 leeks", None], people=2).notes)
    assert "has those recipes in full" in notes
    assert "incomplete, and so is the shopping list" in notes
