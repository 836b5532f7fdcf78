"""`leopt meals`."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import pandas as pd
from rich.console import RenderableType

from leopt.cli import terminal
from leopt.cli.arguments import Arguments
from leopt.cli.outputs import check_outputs, write_out
from leopt.cli.running import Result
from leopt.cli.statuses import exit_status
from leopt.core import InputError, Progress, Reporter
from leopt.formats.records import attributes
from leopt.formats.tables import open_table
from leopt.meals import Household, MealPlan, Person, plan_meals, read_household
from leopt.meals.plan_meals import DETAILS
from leopt.meals.shopping import by_aisle

_NAME_WIDTH = 24  # the least that is left for the recipes' names


def run(given: Arguments, progress: Reporter) -> Result:
    check_outputs(given)
    household = _household(read_household(given.household) if given.household else Household(), given)
    progress(Progress("Planning", 0))
    recipes, ratings = (path and open_table(path, given.spelling) for path in (given.recipes, given.ratings))
    plan = plan_meals(recipes, ratings, household, **given.keywords("tolerance", "time_limit", "seed"))
    if given.shopping and "shopping" not in plan.meals:
        raise InputError(f"--shopping needs a column named ingredients, which {given.recipes} does not have.")
    tables = {name: getattr(plan, name).reset_index() for name in ("meals", "people")}
    tables["shopping"] = plan.shopping
    record = attributes(plan) | {name: table.to_dict("records") for name, table in tables.items()}
    write_out(given.out, record, lambda: tables["meals"].round(4) if len(plan.meals) else None)
    shopping = {name: record[name] for name in ("status", "objective", "gap", "shopping")}
    write_out(given.shopping, shopping, lambda: plan.shopping if len(plan.meals) else None, mainly_table=True)
    return Result(record, _display(plan), exit_status([plan.status]))


def _number(text: str, option: str) -> Any:
    """`Household` checks its kind and its range."""
    try:
        return int(text) if text.strip().isdecimal() else float(text)
    except ValueError:
        raise InputError(f"{option}: {text!r} is not a number.") from None


def _limits(texts: list[str], name: str) -> dict[str, Any]:
    limits: dict[str, Any] = {}
    for text in texts:
        key, _, value = text.rpartition("=")
        option = f"--{name.replace('_', '-')} {text}"
        is_range = name != "at_most"
        if not key or value.count(":") != is_range:
            raise InputError(
                f"{option}: write {'COL=MIN:MAX, COL=MIN: or COL=:MAX' if is_range else 'FOOD=N'}."
            )
        if key in limits:
            raise InputError(f"{option}: {key} is given twice.")
        numbers = [_number(part, option) if part or not is_range else None for part in value.split(":")]
        limits[key] = numbers if is_range else numbers[0]
    return limits


def _exceptions(stored: Mapping[str, Sequence[str]], texts: list[str]) -> dict[str, Sequence[str]]:
    allow = dict(stored)
    for text in texts:
        excluded, _, foods = text.partition("=")
        if not foods:
            raise InputError(f"--allow {text}: name the exclusion too, as in gluten=oats.")
        allow[excluded] = [*allow.get(excluded, ()), foods]
    return allow


def _person(text: str) -> Person:
    name, has_minutes, minutes = text.partition("=")
    return Person(
        name, [_number(one, f"--person {text}") for one in minutes.split(",")] if has_minutes else None
    )


def _household(stored: Household, given: Arguments) -> Household:
    """Lists add to the stored ones, so that no option drops an exclusion."""
    changes = {
        "people": [*stored.people, *map(_person, given.person)],
        "exclude": [*stored.exclude, *given.exclude],
        "allow": _exceptions(stored.allow, given.allow),
        "main_dishes": False if given.any_course else None,
        **given.keywords("days", "repeats", "budget"),
    }
    for name in ("per_meal", "average", "at_most"):
        changes[name] = getattr(stored, name) | _limits(given.get(name), name)
    for name, option in ("variety", "--variety"), ("fair_share", "--fair-share"):
        if (text := given.get(name)) is not None:
            changes[name] = text != "off" and _number(text, option)
    return replace(stored, **{name: value for name, value in changes.items() if value is not None})


def _grid(table: pd.DataFrame) -> RenderableType:
    grid = terminal.frame(table, lambda value: terminal.number(round(value, 2)))
    grid.collapse_padding = True
    for column in grid.columns:
        column.no_wrap = str(column.header) != "recipe"
        column.justify = "left" if str(column.header) in ("recipe", "cook") else column.justify
    return grid


def _display(plan: MealPlan) -> Iterator[RenderableType]:
    meals = plan.meals.drop(columns=DETAILS, errors="ignore").dropna(axis=1, how="all")
    rating = f"{plan.objective:.4g} predicted on average; no plan beats {plan.bound:.4g} (gap {plan.gap:.2g})"
    yield terminal.facts(
        {
            "Status": plan.status + ", before any plan was found" * meals.empty,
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
