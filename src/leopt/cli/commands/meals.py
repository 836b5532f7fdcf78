"""`leopt meals`."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import leopt
from leopt.cli import options
from leopt.cli.job import Display, Job, Output, exit_status

if TYPE_CHECKING:
    import pandas as pd
    from rich.console import RenderableType


_NAME_WIDTH = 24  # the least that is left for the recipes' names


def _wish(metavar: str, help: str) -> typer.models.OptionInfo:
    return options.option("Household", metavar, help)


@options.group
class Wishes:
    """Who eats and cooks, and what they ask of the plan."""

    household: Annotated[Path | None, _wish("FILE.toml", "The options below add to it.")] = None
    person: Annotated[
        Sequence[str], _wish("NAME[=MINUTES]", "With free time to cook: Ann=45, or Bo=30,0,30,30,0,90,90.")
    ] = ()
    days: Annotated[int | None, _wish("N", "By default 7, from Monday.")] = None
    exclude: Annotated[
        Sequence[str], _wish("FOOD", "Or a group or diet: nuts, dairy, gluten, vegetarian, vegan.")
    ] = ()
    allow: Annotated[
        Sequence[str], _wish("FOOD=WORDS", "Foods that you know to meet one exclusion: gluten=oats.")
    ] = ()
    per_meal: Annotated[Sequence[str], _wish("COL=MIN:MAX", "For each serving: calories=400:800.")] = ()
    average: Annotated[Sequence[str], _wish("COL=MIN:MAX", "For the mean serving: protein=30:")] = ()
    at_most: Annotated[Sequence[str], _wish("FOOD=N", "Meals with this ingredient: cheese=2.")] = ()
    variety: Annotated[str | None, _wish("N|off", "Meals of one meat or fish. By default 2 a week.")] = None
    repeats: Annotated[int | None, _wish("N", "Meals of one recipe. By default 1.")] = None
    fair_share: Annotated[
        str | None, _wish("SHARE|off", "How far a cook's minutes may be from equal. By default 0.25.")
    ] = None
    budget: Annotated[float | None, _wish("AMOUNT", "For all people and days.")] = None
    any_course: Annotated[
        bool, typer.Option("--any-course", help="Not only main dishes.", rich_help_panel="Household")
    ] = False


def meals(
    job: Job,
    recipes: Annotated[
        Path,
        typer.Argument(
            metavar="RECIPES",
            help="A table of names, and any of ingredients, minutes, rating, nutrients and price.",
        ),
    ],
    wishes: Wishes,
    tables: options.TableFormat,
    ratings: Annotated[Path | None, typer.Option(metavar="TABLE", help="Of user, recipe and rating.")] = None,
    tolerance: Annotated[float, typer.Option(metavar="GAP", help="The relative gap to prove.")] = 1e-4,
    time_limit: options.TimeLimit = 60,
    seed: Annotated[int, typer.Option(metavar="S", help="Of the model of the ratings.")] = 0,
    out: Annotated[Path | None, options.saving("meals")] = None,
    shopping: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Save the shopping list as .csv, .xlsx, .parquet or .json."),
    ] = None,
) -> Output:
    """Plan a week of meals, who cooks them and what to buy, from a table of recipes."""
    from leopt.cli.saving import check_outputs, write_out

    check_outputs(job)
    household = _household(wishes)
    job.begin("Planning")
    plan = leopt.plan_meals(
        tables.open(recipes),
        tables.open(ratings) if ratings else None,
        household,
        tolerance=tolerance,
        time_limit=time_limit,
        seed=seed,
    )
    if shopping and "shopping" not in plan.meals:
        raise leopt.InputError(f"--shopping needs a column named ingredients, which {recipes} does not have.")

    record = plan.to_dict()
    write_out(out, record, lambda: plan.meals.reset_index().round(4) if len(plan.meals) else None)
    to_buy = {name: record[name] for name in ("status", "objective", "gap", "shopping")}
    write_out(shopping, to_buy, lambda: plan.shopping if len(plan.meals) else None, mainly_table=True)
    return Output(record, _display(plan), exit_status([plan.status]))


def _number(text: str, option: str) -> Any:
    """`Household` checks its kind and its range."""
    try:
        return int(text) if text.strip().isdecimal() else float(text)
    except ValueError:
        raise leopt.InputError(f"{option}: {text!r} is not a number.") from None


def _number_or_off(text: str | None, option: str) -> Any:
    if text is None:
        return None
    return False if text == "off" else _number(text, option)


def _limits(texts: Sequence[str], name: str) -> dict[str, Any]:
    limits: dict[str, Any] = {}
    for text in texts:
        key, _, value = text.rpartition("=")
        option = f"--{name.replace('_', '-')} {text}"
        is_range = name != "at_most"
        if not key or value.count(":") != is_range:
            raise leopt.InputError(
                f"{option}: write {'COL=MIN:MAX, COL=MIN: or COL=:MAX' if is_range else 'FOOD=N'}."
            )
        if key in limits:
            raise leopt.InputError(f"{option}: {key} is given twice.")
        numbers = [_number(part, option) if part or not is_range else None for part in value.split(":")]
        limits[key] = numbers if is_range else numbers[0]
    return limits


def _exceptions(stored: Mapping[str, Sequence[str]], texts: Sequence[str]) -> dict[str, Sequence[str]]:
    allow = dict(stored)
    for text in texts:
        excluded, _, foods = text.partition("=")
        if not foods:
            raise leopt.InputError(f"--allow {text}: name the exclusion too, as in gluten=oats.")
        allow[excluded] = [*allow.get(excluded, ()), foods]
    return allow


def _person(text: str) -> "leopt.Person":
    name, has_minutes, minutes = text.partition("=")
    return leopt.Person(
        name, [_number(one, f"--person {text}") for one in minutes.split(",")] if has_minutes else None
    )


def _household(wishes: Wishes) -> "leopt.Household":
    """Lists add to the stored ones, so that no option drops an exclusion."""
    stored = leopt.read_household(wishes.household) if wishes.household else leopt.Household()
    changes: dict[str, Any] = {
        "people": [*stored.people, *map(_person, wishes.person)],
        "exclude": [*stored.exclude, *wishes.exclude],
        "allow": _exceptions(stored.allow, wishes.allow),
        "main_dishes": False if wishes.any_course else None,
        "days": wishes.days,
        "repeats": wishes.repeats,
        "budget": wishes.budget,
        "per_meal": {**stored.per_meal, **_limits(wishes.per_meal, "per_meal")},
        "average": {**stored.average, **_limits(wishes.average, "average")},
        "at_most": {**stored.at_most, **_limits(wishes.at_most, "at_most")},
        "variety": _number_or_off(wishes.variety, "--variety"),
        "fair_share": _number_or_off(wishes.fair_share, "--fair-share"),
    }
    return replace(stored, **{name: value for name, value in changes.items() if value is not None})


def _grid(table: "pd.DataFrame") -> "RenderableType":
    from leopt.cli import terminal

    grid = terminal.frame(table, lambda value: terminal.number(round(value, 2)))
    grid.collapse_padding = True
    for column in grid.columns:
        column.no_wrap = str(column.header) != "recipe"
        column.justify = "left" if str(column.header) in ("recipe", "cook") else column.justify
    return grid


def _display(plan: "leopt.MealPlan") -> Display:
    import pandas as pd

    from leopt.cli import terminal
    from leopt.meals.plan_meals import DETAILS
    from leopt.meals.shopping import by_aisle

    meals = plan.meals.drop(columns=DETAILS, errors="ignore").dropna(axis=1, how="all")
    rating = f"{plan.objective:.4g} predicted on average; no plan beats {plan.bound:.4g} (gap {plan.gap:.2g})"
    yield terminal.facts(
        {
            "Status": plan.status + (", before any plan was found" if meals.empty else ""),
            "Rating": "" if math.isnan(plan.objective) else rating,
            "Cost": f"{meals.cost.sum():.2f}" if "cost" in meals and not meals.cost.hasnans else "",
            "Requires": "\n".join(plan.requirements),
        }
    )
    if not meals.empty:
        is_shared = len(plan.people) > 1
        meals = meals if is_shared else meals.drop(columns="cook")
        widths = pd.Series({name: max(len(name), 5) + 2 for name in meals.columns[1:]}).cumsum()
        hidden = list(widths.index[widths > terminal.console().width - _NAME_WIDTH - 6])
        yield from ("", _grid(meals.drop(columns=hidden)))
        if hidden:
            yield terminal.text(f"Not shown: {', '.join(hidden)}. --out and --json give them.", "dim")
        if is_shared:
            yield from ("", _grid(plan.people.dropna(axis=1, how="all")))
    if len(plan.shopping):
        yield from ("", terminal.text("Shopping list", "bold"), terminal.facts(by_aisle(plan.shopping)))
    yield from terminal.notes(plan.notes)
