import pandas as pd
import pytest

from leopt import Household, InfeasibleError, Person, plan_meals
from leopt.meals.exclusions import interpret, screen
from leopt.meals.recipes import Recipes
from leopt.meals.vocabulary import FILES, entries


def verdicts(word, lists, name="Best", allow=()):
    contents = Recipes(pd.DataFrame({"name": name, "ingredients": lists})).contents
    screening = screen(interpret(word, contents, []), contents, allow)
    return [
        "found" if found else "unknown" if unknown else "free"
        for found, unknown in zip(screening.found, screening.unknown, strict=True)
    ]


def others_than(expected, word, lists):
    found = dict(zip(lists, verdicts(word, lists), strict=True))
    return {text: verdict for text, verdict in found.items() if verdict != expected}


HOLDS = {
    "meat": "2 lb eye of round; 1 bone-in shoulder; 4 cups stock; 1 bag mini marshmallows; "
    "1 can refried beans; "
    "2 bacon-wrapped filets; 1 packet gravy mix; 3 sheets leaf gelatine; 200g lardons; head cheese; 2 wings; "
    "flour stirred into drippings",
    "beef": "1 steak or chicken; 1 lb leftovers (chicken, steak); 2 bacon-wrapped steaks; 1 lb mince; "
    "1 can French onion soup",
    "pork": "1ham hock; 4 hot dogs; 1 lb meat; 2 chicken sausages; 1 can baked beans; 4 chops",
    "fish": "1 tbsp Worcestershire; catfish; 1 cup kimchi; imitation crab; 2 cups dashi; seafood mix; "
    "2 fillets",
    "shellfish": "crabmeat; 2 tbsp red curry paste; oyster sauce; 1 cup Clamato; 12 littlenecks",
    "dairy": "grated Parmesan; 2 slices Swiss; basil pesto; 1 box yellow cake mix; non-dairy creamer; "
    "vegan butter or butter; lactose-free milk; goat cheese; almond, milk; egg-free ranch dressing",
    "eggs": "2 EGGS; ranch dressing; 1 lb tagliatelle; 1 box cake mix; marshmallow creme; "
    "dairy-free mayonnaise",
    "gluten": "1 unbaked pie shell; soy sauce; 1 cup stout; gluten-free or regular pasta; "
    "corn or flour tortillas; "
    "vegan sausages; 2 cups cornflakes; breaded shrimp; 1 cup rolled oats; rice, flour",
    "nuts": "cashews; 1 jar pesto; marzipan; almond milk; vegan cheese; 1 cup granola; satay sauce",
    "peanuts": "1 cup chopped nuts; groundnut oil; 2 Snickers; mole sauce",
    "tree nuts": "hazelnuts; pinenuts; mixed nuts; amaretto; mortadella",
    "soy": "soy-beans; miso; 1 block tofu; red bean curd; hoisin; margarine",
    "sesame seeds": "tahini; za'atar; hummus; mixed seeds",
    "celery": "Old Bay seasoning; 2 cups vegetable broth; mixed vegetables",
    "mustard": "mayonnaise; curry powder; vinaigrette",
    "sulphites": "1 cup dry white wine; dried apricots; dried mission figs; candied mixed fruit",
    "alcohol": "2 tbsp mirin; 1 bottle Guinness; vanilla extract",
    "vegetarian": "2 anchovies; fish sauce; chicken bouillon; lard; Caesar dressing; Parmigiano-Reggiano",
    "vegan": "1 tbsp honey; ghee; 1 brioche; milk chocolate; 1 egg white; vegetarian sausages",
    "pescatarian": "2 rashers; duck fat; beef stock",
    "halal": "pancetta; 1 cup sherry; gelatin",
    "kosher": "prawns; 1 lb beef, 1 cup cream",
    "berry": "strawberries",
    "anchovies": "anchovy paste; Worcestershire sauce; 1 lb fish",
    "tomatoes": "tomato; ketchup; marinara sauce",
    "mushrooms": "4 shiitakes; porcini",
    "aubergine": "2 eggplants; baba ganoush",
    "chili": "green chiles; Jalapeños; 1 can chili",
    "leaf": "bay leaves",
    "e102": "colour E102",
    "penuts": "peanut oil",
    "no dairy products": "feta",
    "vegan and gluten-free": "honey; self-rising yellow cornmeal",
    "nut allergy": "pecans",
    "raw fish and nuts": "salmon; walnuts",
}
FREE = {
    "meat": "4 salmon steaks; 1 cup crab meat; 2 celery ribs; artichoke hearts; kidney beans; goat cheese; "
    "vegetable broth; 2 beefsteak tomatoes; 1 zucchini, cut into 1/2-inch rounds; 4 hamburger buns",
    "beef": "1 lb boneless, skinless chicken thighs; 1 leg of lamb; 2 tuna steaks; pork loin roast",
    "pork": "1 flank steak; turkey bacon; graham crackers; beef short ribs",
    "shellfish": "oyster mushrooms; 1 cod fillet; crab apples",
    "dairy": "coconut milk; peanut butter; cream of tartar; butter beans; vegan cheddar cheese; "
    "butternut squash",
    "eggs": "2 eggplants; veggie broth; 1 flax egg; egg-free mayonnaise; 1 lb spaghetti",
    "gluten": "buckwheat flour; rice noodles; corn tortillas; gluten-free soy sauce; ginger ale; tamari",
    "nuts": "nutmeg, coconut; water chestnuts; macaroni; 2 doughnuts; nut-free pesto",
    "peanuts": "cashew nuts; almonds",
    "alcohol": "bread crumbs, ginger; root beer; red wine vinegar",
    "vegan": "1 cup oat milk; maple syrup; 2 (15 ounce) cans chickpeas, rinsed and drained; vegan butter",
    "pescatarian": "1 lb shrimp; 2 eggs; fish stock",
    "kosher": "1 lb beef, 1 tsp kosher salt; salmon, cream",
    "peas": "peanuts; 2 peaches",
}


@pytest.mark.parametrize("word", HOLDS)
def test_a_food_is_found_by_what_it_is_or_usually_holds(word):
    assert others_than("found", word, HOLDS[word].split("; ")) == {}


@pytest.mark.parametrize("word", FREE)
def test_a_safe_food_passes_whatever_its_spelling_contains(word):
    assert others_than("free", word, FREE[word].split("; ")) == {}


@pytest.mark.parametrize("word", ["meat", "nuts", "dairy", "gluten-free", "leek"])
def test_what_is_not_recognized_is_unknown(word):
    lists = [
        "rice, 1 lb zorblat",
        "1 cup rice with zorblat",
        "1 cup rice (such as Zorblat®)",
        "rice, 200 г свинины",
        "rice, 🥜",
        "rice, 2 tbsp secret sauce",
        "1 cup orange sauce",
        "12 stuffed tomatoes",
        "12 rice balls",
        "1 lemon tart",
        "2 pounds top end, salt to taste",
        "4 slices American, tomato",
        "rice, Italian",
        "2 pounds boneless, 1 cup rice",
    ]
    assert others_than("unknown", word, lists) == {}


def test_a_missing_or_truncated_list_is_unknown():
    lists = [None, "n/a", "123", "rice, carrots...", "rice, …", "rice, carrots,", "rice and", "rice, 1 cup"]
    lists += ["rice, 1 (15 ounce", "rice, etc.", "rice, +3 more", "see recipe", "rice, For the sauce:"]
    assert others_than("unknown", "nuts", lists) == {}
    assert verdicts("nuts", [("1 cup rice, " * 30)[:250], "rice"]) == ["unknown", "free"]
    assert verdicts("nuts", ["onions, carrots"], name="Beef stew") == ["unknown"]


def test_lists_may_be_written_in_the_usual_ways():
    lists = [
        "['1 cup rice', '2 leeks']",
        'c("rice", "leek")',
        "Sauce:\n- 1,5 kg tomatoes\n- salt",
        "rice|leek",
    ]
    assert others_than("free", "nuts", lists) == {}
    assert verdicts("nuts", ["rice,", "leek,", "pecans,"]) == ["free", "free", "found"]


def test_the_name_and_the_allergens_count():
    assert verdicts("peanuts", ["stock"], name="Peanut stew") == ["found"]
    assert verdicts("vegan", ["tofu, cashews"], name="Vegan mac and cheese") == ["free"]
    assert verdicts("gluten", ["zucchini"], name="Zucchini bread") == ["free"]
    recipes = pd.DataFrame({"name": list("abc"), "ingredients": "rice", "rating": [5, 4, 3]})
    recipes["allergens"] = ["may contain nuts", "H", "none"]
    assert plan_meals(recipes, household=Household(days=1, exclude="nuts")).meals.recipe.item() == "c"


def test_an_exception_is_narrow_and_can_name_an_unknown_food():
    lists = ["1 cup oats", "oats, barley", "2 tbsp Zorblat sauce", "Zorblat"]
    assert verdicts("gluten", lists, allow=["oat", "zorblat sauce"]) == ["free", "found", "free", "unknown"]
    recipes = pd.DataFrame({"name": ["a", "b"], "ingredients": ["pesto", "rice"], "rating": [5, 1]})
    for exclude, served in (["dairy"], "a"), (["dairy", "nuts"], "b"):
        household = Household(days=1, exclude=exclude, allow={"dairy": "pesto"})
        assert plan_meals(recipes, household=household).meals.recipe.item() == served


MIXED = pd.DataFrame(
    {
        "name": list("abcde"),
        "ingredients": ["1 lb zorblat", None, "zorblat, milk", "ham", "rice"],
        "rating": [5, 4, 3, 2, 1],
    }
)


def test_the_plan_counts_the_recipes_that_only_doubt_left_out():
    plan = plan_meals(MIXED, household=Household([Person("me", exclude="vegetarian")], 1, exclude="dairy"))
    assert plan.meals.recipe.item() == "e"
    assert plan.set_aside == 2
    assert "2 recipes were set aside as unknown: 1 with a missing" in str(plan)
    assert "such as '1 lb zorblat'" in str(plan)
    assert "read each recipe" in str(plan)
    assert plan_meals(MIXED, household=Household(days=1)).set_aside == 0


def test_an_exclusion_is_never_dropped_and_the_error_names_the_unknown_food():
    with pytest.raises(InfeasibleError, match=r"set aside as unknown.*zorblat") as caught:
        plan_meals(MIXED, household=Household(days=2, exclude="vegan"))
    assert "vegan" in caught.value.constraints


def test_an_unknown_recipe_counts_toward_a_limit_on_a_food():
    plan = plan_meals(MIXED, household=Household(days=2, at_most={"meat": 1}))
    assert set(plan.meals.recipe) == {"a", "e"}


@pytest.mark.parametrize("files", [FILES, ["diets.txt"], ["courses.txt"]])
def test_no_name_is_defined_twice(files):
    names = pd.Series([name for file in files for entry in entries(file) for name in entry.names])
    assert list(names[names.duplicated()]) == []


def test_every_diet_and_group_lets_plain_rice_pass():
    names = [entry.names[0] for entry in entries("diets.txt") if entry.role != "unsupported"]
    assert {verdicts(name, ["rice"])[0] for name in names} == {"free"}


INDIRECT = {
    "dairy": "whole or almond milk; oat milk (or regular); soy milk, or regular; 1 cup 2% or oat milk; "
    "vegan butter or salted; coconut cream or double; hazelnut creamer; peanut butter chips",
    "eggs": "1 flax egg or 1 large; white barbecue sauce",
    "gluten": "rice flour or all-purpose; rice flour or 00; mixed whole grains; 2 tbsp dark soy; "
    "tamari (or soy)",
    "nuts": "fruit cake; carrot cake",
    "fish": "1 can chunk light in water; Chicken of the Sea",
    "shellfish": "12 little necks; soft shells",
    "meat": "hot pockets; pan juices; tofu—bacon",
}
ONLY_ALIKE = {
    "dairy": "peanut butter or to taste; almond milk or as needed; smooth or crunchy peanut butter; "
    "peanut butter (smooth or crunchy); almond or soy milk; soy creamer",
    "gluten": "3 tbsp soy milk; 2 or 3 corn tortillas; whole grain rice",
    "meat": "2 leeks, cut into rings; 2 carrots, chopped fine; 1 can beans in water; 1 (9 in) corn tortilla",
}


@pytest.mark.parametrize("word", INDIRECT)
def test_a_food_that_is_only_implied_does_not_pass(word):
    lists = [f"1 onion, {line}, 2 carrots" for line in INDIRECT[word].split("; ")]
    assert "free" not in verdicts(word, lists)


@pytest.mark.parametrize("word", ONLY_ALIKE)
def test_lines_that_imply_no_other_food_pass(word):
    assert not others_than("free", word, ONLY_ALIKE[word].split("; "))
