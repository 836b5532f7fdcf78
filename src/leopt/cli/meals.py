"""`leopt meals`."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd
from rich.console import RenderableType

from leopt.cli import terminal
from leopt.cli.running import Result
from leopt.cli.statuses import exit_status
from leopt.core import InputError, Progress, Reporter
from leopt.formats.records import attributes, to_json
from leopt.formats.tables import open_table, write_table
from leopt.formats.text import TABLES, Spelling, check_output, extension, write_text
from leopt.meals import Household, MealPlan, Person, plan_meals, read_household

_NAME_WIDTH = 24  # the least that is left for the recipes' names


class Files(NamedTuple):
    recipes: Path
    ratings: Path | None
    household: Path | None
    out: Path | None
    spelling: Spelling


def run_meals(
    files: Files, wishes: Mapping[str, Any], settings: Mapping[str, Any], progress: Reporter
) -> Result:
    check_output(files.out, [files.recipes, files.ratings, files.household], tables=True)
    household = _household(read_household(files.household) if files.household else Household(), wishes)
    progress(Progress("Planning", 0))
    recipes, ratings = (path and open_table(path, files.spelling) for path in (files.recipes, files.ratings))
    plan = plan_meals(recipes, ratings, household, **settings)
    tables = {name: getattr(plan, name).reset_index() for name in ("meals", "people")}
    record = attributes(plan) | {name: table.to_dict("records") for name, table in tables.items()}
    if files.out and extension(files.out) not in TABLES:
        write_text(files.out, to_json(record))
    elif files.out and len(plan.meals):
        write_table(files.out, tables["meals"].round(4))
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
        option, is_range = f"--{name.replace('_', '-')} {text}", name != "at_most"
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
            raise InputError(f"--allow {text}: name the exclusion too, as in egg=eggplant.")
        allow[excluded] = [*allow.get(excluded, ()), foods]
    return allow


def _person(text: str) -> Person:
    name, has_minutes, minutes = text.partition("=")
    return Person(
        name, [_number(one, f"--person {text}") for one in minutes.split(",")] if has_minutes else None
    )


def _household(stored: Household, wishes: Mapping[str, Any]) -> Household:
    """Lists add to the stored ones, so that no option drops an exclusion."""
    changes = {name: value for name, value in wishes.items() if value is not None}
    for name, value in changes.items():
        if name in ("people", "exclude"):
            changes[name] = [*getattr(stored, name), *(map(_person, value) if name == "people" else value)]
        elif name == "allow":
            changes[name] = _exceptions(stored.allow, value)
        elif name in ("per_meal", "average", "at_most"):
            changes[name] = getattr(stored, name) | _limits(value, name)
        elif name in ("variety", "fair_share"):
            changes[name] = value != "off" and _number(value, f"--{name.replace('_', '-')}")
    return replace(stored, **changes)


def _grid(table: pd.DataFrame) -> RenderableType:
    def cell(value: Any) -> str:
        return (
            value
            if isinstance(value, str)
            else "-"
            if math.isnan(value)
            else terminal.number(round(value, 2))
        )

    flat = table.reset_index()
    grid = terminal.grid(list(flat.columns), (list(map(cell, row)) for row in flat.itertuples(index=False)))
    grid.collapse_padding = True
    for column, name in zip(grid.columns, flat.columns, strict=True):
        column.no_wrap = name != "recipe"
        column.justify = "left" if name in ("recipe", "cook") else column.justify
    return grid


def _display(plan: MealPlan) -> Iterator[RenderableType]:
    meals = plan.meals.drop(columns=["row", "url"], errors="ignore").dropna(axis=1, how="all")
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
    yield from terminal.notes(plan.notes)
