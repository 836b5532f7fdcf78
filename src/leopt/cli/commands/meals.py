"""The arguments of `leopt meals`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from leopt.cli import options


def _wish(metavar: str, help: str) -> Any:
    return typer.Option(metavar=metavar, help=help, rich_help_panel="Household")


def meals(
    recipes: Annotated[
        Path,
        typer.Argument(
            metavar="RECIPES",
            help="A table of names, and any of ingredients, minutes, rating, nutrients and price.",
        ),
    ],
    ratings: Annotated[Path | None, typer.Option(metavar="TABLE", help="Of user, recipe and rating.")] = None,
    household: Annotated[Path | None, _wish("FILE.toml", "The options below add to it.")] = None,
    person: Annotated[
        list[str] | None, _wish("NAME[=MINUTES]", "With free time to cook: Ann=45, or Bo=30,0,30,30,0,90,90.")
    ] = None,
    days: Annotated[int | None, _wish("N", "By default 7, from Monday.")] = None,
    exclude: Annotated[
        list[str] | None, _wish("FOOD", "Or a group or diet: nuts, dairy, gluten, vegetarian, vegan.")
    ] = None,
    allow: Annotated[
        list[str] | None, _wish("FOOD=WORDS", "Foods that you know to meet one exclusion: gluten=oats.")
    ] = None,
    per_meal: Annotated[list[str] | None, _wish("COL=MIN:MAX", "For each serving: calories=400:800.")] = None,
    average: Annotated[list[str] | None, _wish("COL=MIN:MAX", "For the mean serving: protein=30:")] = None,
    at_most: Annotated[list[str] | None, _wish("FOOD=N", "Meals with this ingredient: cheese=2.")] = None,
    variety: Annotated[str | None, _wish("N|off", "Meals of one meat or fish. By default 2 a week.")] = None,
    repeats: Annotated[int | None, _wish("N", "Meals of one recipe. By default 1.")] = None,
    fair_share: Annotated[
        str | None, _wish("SHARE|off", "How far a cook's minutes may be from equal. By default 0.25.")
    ] = None,
    budget: Annotated[float | None, _wish("AMOUNT", "For all people and days.")] = None,
    any_course: Annotated[
        bool, typer.Option("--any-course", help="Not only main dishes.", rich_help_panel="Household")
    ] = False,
    tolerance: Annotated[float, typer.Option(metavar="GAP", help="The relative gap to prove.")] = 1e-4,
    time_limit: options.TimeLimit = 60,
    seed: Annotated[int, typer.Option(metavar="S", help="Of the model of the ratings.")] = 0,
    out: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE", help="Save the result as JSON, or the meals as .csv, .xlsx or .parquet."
        ),
    ] = None,
    shopping: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Save the shopping list as .csv, .xlsx, .parquet or .json."),
    ] = None,
    as_json: options.AsJson = False,
    encoding: options.Encoding = "utf-8",
    separator: options.Separator = None,
    decimal: options.Decimal = None,
) -> None:
    """Plan a week of meals, who cooks them and what to buy, from a table of recipes."""
