import json

import openpyxl
import pytest

RECIPES = """\
Name;Ingredients;Minutes;Calories;Protein;Price;Rating
Omelette;3 eggs;10;400;25;1,5;4,9
=Ratatouille [red];eggplant, tomatoes;50;450;20;2,5;4,8
Satay;chicken, peanuts;30;600;40;3;4,7
Dal;lentils;40;500;22;1;4,1
Toast;bread;10;360;20;0,5;2
"""
HOUSEHOLD = """\
format = 1
days = ["Sat", "Sun"]
allow = {egg = ["eggplant"]}
per_meal = {calories = [0, inf]}

[[people]]
name = "Ann"
free_minutes = [0, 60]
exclude = ["egg"]
"""


@pytest.fixture
def kitchen(leopt):
    leopt.write("recipes.csv", RECIPES)
    leopt.write("home.toml", HOUSEHOLD)
    return leopt


def test_a_recipes_file_is_enough(kitchen):
    assert "=Ratatouille [red]" in kitchen("meals recipes.csv --days 2").stdout
    record = kitchen.json("meals recipes.csv --days 2 --out plan.json")
    assert (record["format"], record["status"], record["objective"]) == (1, "optimal", pytest.approx(4.85))
    assert json.loads(kitchen.read("plan.json")) == record


def test_options_add_to_the_file_and_the_table_stays_text(kitchen):
    record = kitchen.json(
        "meals recipes.csv --household home.toml --person Bo=45,0 --exclude nuts --out plan.csv"
    )
    assert [(meal["day"], meal["recipe"], meal["cook"], meal["cost"]) for meal in record["meals"]] == [
        ("Sat", "Dal", "Bo", 2),
        ("Sun", "=Ratatouille [red]", "Ann", 5),
    ]
    assert "Sun,'=Ratatouille [red],Ann" in kitchen.read("plan.csv")


def test_ratings_are_read(kitchen):
    kitchen.write("ratings.csv", "user,recipe,rating\nAnn,toast,5\nAnn,Omelette,1\nAnn,Satay,1\n")
    command = "meals recipes.csv --days 1 --ratings ratings.csv"
    assert kitchen.json(f"{command} --any-course")["meals"][0]["recipe"] == "Toast"
    assert kitchen.json(command)["meals"][0]["recipe"] != "Toast"


def test_the_shopping_list_is_printed_and_saved_as_text(leopt):
    leopt.write(
        "recipes.csv",
        'name,ingredients,servings\nStew,"=1+1 [red]beans, 2 onions",2\nDal,"1 cup lentils, 1 onion",1\n',
    )
    command = "meals recipes.csv --days 2 --person Ann Bo"
    printed = leopt(f"{command} --out week.csv --shopping list.csv").stdout
    assert "lentils (2 cups)" in printed
    assert "=1+1 [red]beans" in printed
    assert "lentils (2 cups)" in leopt.read("week.csv")
    assert "'=1+1 [red]beans" in leopt.read("list.csv")

    record = leopt.json(f"{command} --shopping list.xlsx")
    assert [(row["amount"], row["unit"]) for row in record["shopping"]] == [(4, ""), (None, ""), (2, "cup")]
    cell = openpyxl.load_workbook("list.xlsx").active["B3"]
    assert (cell.value, cell.data_type) == ("=1+1 [red]beans", "s")


def test_a_shopping_list_needs_ingredients(leopt):
    leopt.write("recipes.csv", "name,rating\nDal,4\n")
    assert "needs a column named ingredients" in leopt.error("meals recipes.csv --days 1 --shopping list.csv")


def test_a_search_without_a_plan_leaves_the_last_shopping_list(kitchen):
    kitchen.write("list.csv", "last week")
    kitchen("meals recipes.csv --days 2 --time-limit 0 --shopping list.csv", status=4)
    assert kitchen.read("list.csv") == "last week"


def test_a_diet_is_planned_and_unknown_recipes_are_counted(kitchen):
    kitchen.write("recipes.csv", RECIPES + "Special;house sauce;10;400;25;1;5\n")
    record = kitchen.json("meals recipes.csv --days 2 --exclude vegan")
    assert {meal["recipe"] for meal in record["meals"]} == {"Dal", "=Ratatouille [red]"}
    assert record["set_aside"] == 1


def test_no_plan_and_no_time_have_their_statuses(kitchen):
    message = kitchen.error(
        "meals recipes.csv --days 1 --budget 2 --average protein=35: --variety off", status=3
    )
    assert "protein at least 35 on average" in message
    assert "a budget of 2" in message
    assert "before any plan" in kitchen("meals recipes.csv --days 2 --time-limit 0", status=4).stdout


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--per-meal calories=400", "COL=MIN:MAX"),
        ("--person Ann=soon", "'soon' is not a number"),
        ("--at-most egg=1.5", "whole number"),
        ("--exclude egg --allow eggplant", "gluten=oats"),
        ("--out recipes.csv", "is an input"),
        ("--shopping recipes.csv", "is an input"),
        ("--out week.csv --shopping week.csv", "--out and --shopping both name"),
    ],
)
def test_bad_options(kitchen, options, message):
    assert message in kitchen.error(f"meals recipes.csv {options}")


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("home.toml", HOUSEHOLD.replace("exclude", "excludes"), "home.toml: A person has no 'excludes'"),
        ("home.toml", "format = 2", "reads format 1"),
        ("home.toml", "days =", "home.toml: Invalid value"),
        ("recipes.csv", "name,minutes\n", "no rows"),
        ("recipes.csv", RECIPES.replace(";50;", ";-1;"), "line 3, column 'Minutes': -1 is negative"),
    ],
)
def test_bad_files(kitchen, name, text, message):
    kitchen.write(name, text)
    assert message in kitchen.error("meals recipes.csv --household home.toml")


def test_the_example_labels_what_it_generates(leopt, data):
    record = leopt.json("example roommates", data)
    assert "generated" in record["summary"]
    assert len(record["tables"]["Dinners (generated ratings and costs)"]) == 7
