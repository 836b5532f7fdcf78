"""`plan_meals` and its result."""

from __future__ import annotations

import math
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from leopt.core import Exportable, Floats, InfeasibleError, InputError, counted
from leopt.core.arguments import number
from leopt.core.program import relative_gap
from leopt.meals.exclusions import describe_unknown
from leopt.meals.household import Household
from leopt.meals.program import Kitchen, Schedule, search
from leopt.meals.recipes import Recipes
from leopt.meals.requirements import Requirement, cooks, requirements, set_aside
from leopt.meals.shopping import by_aisle, in_words, purchases_by_day, shopping_list
from leopt.meals.tastes import Ratings, name_keys, predicted_ratings

_NUTRIENTS = ("calories", "protein", "fat", "carbs")
_MAX_RATERS_AT_HOME = 8  # more raters than this are taken for the public, not for the household
DETAILS = ["row", "url", "shopping"]
"""The columns of the meals that are saved, but not printed."""


@dataclass(frozen=True, eq=False)
class MealPlan(Exportable):
    """What `plan_meals` returns: a meal and a cook for each day, and what to buy.

    Attributes:
        status: `"optimal"` once `gap` is within the tolerance. After the time limit or Ctrl-C it is
            `"limit"` or `"interrupted"`, with the best plan so far, or with empty tables if there is none.
        objective: The mean predicted rating over people and days.
        bound: No plan that meets the requirements has a higher mean.
        gap: The relative distance between the two.
        meals: A row a day. `row` is the recipe's position in your table. `cost` and `shopping` are that
            day's, for everyone.
        people: The meals and minutes that each person cooks, and their mean predicted rating.
        requirements: Those that the plan meets, in words, with the defaults marked.
        notes: What was assumed, dropped or left out.
        shopping: A row for each `item` and `unit`, with its `aisle`, `amount` and the `days` that need it.
            Amounts are scaled to one serving a person, added up, and rounded up: to whole eggs and cans, and
            to a quarter of a cup or a pound. Weights and volumes of one item stay apart. A recipe without
            `servings` is listed in full, and a line that is not recognized keeps its own words.
        set_aside: How many recipes the exclusions left out only because what they hold is not known.
    """

    status: str
    objective: float
    bound: float
    gap: float
    meals: pd.DataFrame
    people: pd.DataFrame
    requirements: tuple[str, ...]
    notes: tuple[str, ...]
    shopping: pd.DataFrame
    set_aside: int

    def to_frame(self) -> pd.DataFrame:
        """A copy of `meals`."""
        return self.meals.copy()

    def _exported(self) -> dict[str, Any]:
        return super()._exported() | {"shopping": self.shopping.to_dict("records")}

    def __str__(self) -> str:
        summary = f"{self.status}: mean predicted rating {self.objective:.4g}, gap {self.gap:.2g}"
        meals = self.meals.drop(columns=DETAILS, errors="ignore").round(2).to_string()
        shopping = [f"  {aisle}: {items}" for aisle, items in by_aisle(self.shopping).items()]
        heading = ["Shopping list"] if shopping else []
        return "\n".join([summary, meals, *heading, *shopping, *(f"Note: {note}" for note in self.notes)])


def plan_meals(
    recipes: Any,
    ratings: Any = None,
    household: Household | None = None,
    *,
    tolerance: float = 1e-4,
    time_limit: float | None = 60.0,
    seed: int = 0,
) -> MealPlan:
    """A meal and a cook for each day, with the highest mean predicted rating that meets the requirements.

    A person's prediction is their own rating where there is one. Otherwise it is the public rating, shrunk
    toward the mean as if by ten more votes, plus two deviations, and kept within the scale. One is their
    liking of similar dishes, by a ridge regression on the words of the names, the ingredients and their
    kinds. The other is what is left, as `SoftImpute` completes it from everyone's ratings.

    Args:
        recipes: A DataFrame or the path of a table, with a row for each recipe. Case and spacing in column
            names do not matter, and only the first column below is required. A recipe with an unknown value
            meets no limit on that value.

            - `name` (or `recipe`, `title`, `dish`). Recipes of one name count as one for `repeats`.
            - `ingredients`, in English, divided by commas, semicolons or lines. `allergens` counts too.
            - `servings` (or `serves`, `portions`): how many the ingredients feed.
            - `course` (or `meal_type`, `dish_type`, `category`), such as "Main course" or "Dessert".
            - `total_time` (or `minutes`, `time`), in minutes, where 0 is unknown. It is never taken for less
              than `prep_time` plus `cook_time`, which can replace it.
            - `price` (or `cost`), `calories`, `protein` and any other number, each of one serving.
            - `rating` (or `avg_rating`): the public's mean, from so many `votes` (or `total_ratings`).
        ratings: A table with `user`, `recipe` and `rating`. Recipes are matched by name, or by `recipe_id`
            if they have an `id`. Of repeated ratings the last counts, and those of unknown recipes are left
            out, each with a note.
        household: The people, the days and the requirements. The default is `Household()`.
        tolerance: The relative gap at which the search stops.
        time_limit: On the search, in seconds. None is no limit.
        seed: For predicting the ratings.

    Returns:
        The meals, their cooks and the shopping list.

    Raises:
        InputError: If a requirement's column is absent, or an excluded word is not known.
        InfeasibleError: If no plan exists. Its `constraints` name requirements that cannot hold together,
            none of which is superfluous. Other conflicts may remain once that one is resolved.

    Examples:
        >>> import pandas as pd
        >>> recipes = pd.DataFrame({"name": ["Dal", "Roast"], "minutes": [30, 90], "rating": [4.5, 4.9]})
        >>> household = leopt.Household([leopt.Person("Ann", free_minutes=[45, 120])], days=2)
        >>> leopt.plan_meals(recipes, household=household).meals["recipe"].to_dict()
        {'Mon': 'Dal', 'Tue': 'Roast'}
    """
    household = Household() if household is None else household
    if not isinstance(household, Household):
        raise InputError(f"household must be a leopt.Household, not a {type(household).__name__}.")
    tolerance = number("tolerance", tolerance, 1e-9, 1)
    seconds = math.inf if time_limit is None else number("time_limit", time_limit, 0)
    notes: list[str] = []
    book = Recipes(recipes)
    rated = None if ratings is None else Ratings(ratings, book, notes)
    household = _with_people(household, rated, notes)
    wanted = requirements(book, household, notes)
    tastes = predicted_ratings(book, rated, [person.name for person in household.members], seed, notes)
    minutes = np.full(len(book), np.nan) if book.minutes is None else book.minutes
    days = len(household.day_names)
    dish = pd.factorize(name_keys(book.names))[0]
    cost = -np.nan_to_num(tastes.mean(axis=0))
    kitchen = Kitchen(cost, np.where(np.isnan(minutes), np.inf, minutes), dish, days, len(cooks(household)))
    columns = {"rating": tastes.mean(axis=0), **_columns(book, household), "row": np.arange(len(book))}
    found, kept = _best(book, kitchen, wanted, tolerance, time.monotonic() + seconds, notes)

    chosen = found.recipes
    meals = pd.DataFrame(index=pd.Index(household.day_names[: len(chosen)], name="day"))
    meals["recipe"] = book.names.to_numpy()[chosen]
    meals["cook"] = np.array(list(cooks(household)))[found.cooks]
    meals = meals.assign(**{name: values[chosen] for name, values in columns.items() if name not in meals})
    needed = purchases_by_day(book, chosen, household, notes)
    if book.find("ingredients"):
        meals["shopping"] = [in_words(shopping_list([day]), " + ") for day in needed]
    people = _people(household, meals.cook, minutes[chosen], tastes[:, chosen])
    objective = float(meals.rating.mean())
    bound = math.nan if np.isnan(tastes).any() else -found.bound / days
    gap = relative_gap(found.objective, found.bound, 0.0)
    return MealPlan(
        status=found.status,
        objective=objective,
        bound=bound,
        gap=gap,
        meals=meals,
        people=people,
        requirements=tuple(map(str, kept)),
        notes=tuple(notes),
        shopping=shopping_list(needed),
        set_aside=int(set_aside(book, wanted).sum()),
    )


def _with_people(household: Household, rated: Ratings | None, notes: list[str]) -> Household:
    if household.people:
        return household
    if not rated or len(rated.users) > _MAX_RATERS_AT_HOME:
        return replace(household, people=["you"])
    notes.append(f"No people were named, so the plan is for those who rated: {', '.join(rated.users)}.")
    return replace(household, people=rated.users)


def _people(household: Household, cook: pd.Series, minutes: Floats, tastes: Floats) -> pd.DataFrame:
    """From each meal's cook and minutes, and its `(people, meals)` ratings. Empty without meals."""
    rows = []
    if len(cook):
        for person, taste in zip(household.members, tastes, strict=True):
            own = cook == person.name
            rows.append((person.name, own.sum(), minutes[own].sum(), taste.mean()))
    return pd.DataFrame(rows, columns=["person", "meals", "minutes", "rating"]).set_index("person")


def _columns(book: Recipes, household: Household) -> dict[str, Any]:
    """What the plan shows of each recipe."""
    columns: dict[str, Any] = {} if book.minutes is None else {"minutes": book.minutes}
    for name in (*_NUTRIENTS, *household.per_meal, *household.average):
        if (column := book.find(name)) and not book.is_time(name):
            columns[column] = book.numbers(column)
    if book.prices is not None:
        columns["cost"] = len(household.people) * book.prices
    if column := book.find("url", "link"):
        columns["url"] = book.texts(column, gaps=True).to_numpy()
    return columns


def _best(
    book: Recipes,
    kitchen: Kitchen,
    wanted: Sequence[Requirement],
    tolerance: float,
    deadline: float,
    notes: list[str],
) -> tuple[Schedule, Sequence[Requirement]]:
    """The plan, and the requirements that it meets: all but the defaults that would leave no plan."""
    found = search(kitchen, wanted, tolerance, deadline)
    if found.status != "infeasible":
        return found, wanted
    kept = [one for one in wanted if not one.is_default]
    found = search(kitchen, kept, tolerance, deadline)
    if found.status == "infeasible":
        raise _conflict(book, kitchen, kept, deadline)
    for default in wanted[len(kept) :]:
        trial = None
        for version in [default, *default.weaker] if found.status == "optimal" else []:
            trial = search(kitchen, [*kept, version], tolerance, deadline)
            if trial.status != "infeasible":
                break
        if trial and len(trial.recipes):
            found = trial
            kept.append(version)
            if version is not default:
                notes.append(
                    f"The default {default.text!r} would leave no plan, so there are {version.text}."
                )
        elif trial and trial.status == "infeasible":
            notes.append(f"This default would leave no plan, so it was dropped: {default.text}.")
        else:
            found = found._replace(status=(trial or found).status)
            notes.append(f"The search stopped before it could add this default: {default.text}.")
    return found, kept


def _conflict(book: Recipes, kitchen: Kitchen, needed: list[Requirement], deadline: float) -> InfeasibleError:
    """Leave out each requirement without which there is still no plan."""
    is_least = True
    for one in needed[::-1]:
        others = [other for other in needed if other is not one]
        status = search(kitchen, others, math.inf, deadline).status
        needed = others if status == "infeasible" else needed
        if status in ("limit", "interrupted"):
            is_least = False
            break
    cause = "these requirements conflict" if len(needed) > 1 else "this requirement cannot be met"
    lines = "".join(f"\n  - {one}" for one in needed)
    advice = "" if is_least else "\nThe search stopped early, so some of them may play no part."
    unknown = set_aside(book, needed)
    if unknown.any():
        advice += (
            f"\n{describe_unknown(book.contents, unknown)} Use allow for foods that you know to be safe."
        )
    size = f"{counted(kitchen.days, 'day')} from {counted(len(kitchen.cost), 'recipe')}"
    message = f"There is no plan for {size}, because {cause}:"
    return InfeasibleError(message + lines + advice, [one.text for one in needed])
