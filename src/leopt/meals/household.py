"""Who eats, who can cook when, and what they ask of a plan."""

import math
import tomllib
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any, Literal

import numpy as np

from leopt.core import Floats, InputError, listing
from leopt.core.arguments import number, whole_number
from leopt.core.errors import located
from leopt.formats.text import read_text

FORMAT = 1
MAX_DAYS = 92
MAX_PEOPLE = 50
_LARGEST = 1e12  # a limit is a coefficient of the integer program, so it must be far from infinite
_WEEK = ("Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun")

Range = tuple[float | None, float | None]


@dataclass(frozen=True)
class Person:
    """A member of a `Household`.

    Args:
        name: As the ratings know them.
        free_minutes: Their time to cook: one number, seven that repeat, or one for each day. For a few named
            weekdays, seven start on Monday. None is no limit, and 0 is not to cook.
        exclude: Foods, groups and diets, as in `Household`. They hold for every meal, whoever cooks.

    Raises:
        InputError: If the name or an exclusion is not text.
    """

    name: str
    free_minutes: float | Sequence[float] | None = None
    exclude: Sequence[str] = ()

    def __post_init__(self) -> None:
        if not isinstance(self.name, str) or not self.name.strip():
            raise InputError(f"A person's name must be text, not {self.name!r}.")
        _store(self, exclude=_texts(f"{self.name}'s exclude", self.exclude))

    def minutes(self, days: int) -> Floats:
        """The free minutes on each of so many `days`. Seven values repeat week after week."""
        free = math.inf if self.free_minutes is None else self.free_minutes
        given = list(free) if isinstance(free, list | tuple | np.ndarray) else [free]
        if len(given) not in (1, len(_WEEK), days):
            raise InputError(
                f"{self.name} has {len(given)} values of free_minutes, for a plan of {days} days."
            )
        return np.resize([number(f"{self.name}'s free_minutes", one, 0) for one in given], days)


@dataclass(frozen=True)
class Household:
    """Who eats and cooks, and what they ask of a plan. Everyone eats one serving of the same meal each day.

    By default a meal also has 350 to 900 calories and at least 20 g of protein, where those columns exist,
    and takes at most 60 minutes unless a cook's free time is given. A default that would leave no plan is
    dropped, with a note. What you give, and `repeats`, is never dropped. For `variety`, `fair_share` and
    `main_dishes`, None is the default and False is no requirement.

    Args:
        people: Names, or a `Person` each. Without any, the household is those who rated, if they are at most
            eight, and otherwise one person.
        days: Their number, from Monday, or a list of their names.
        per_meal: From a column of the recipes to `(least, most)` in each serving. Either end may be None.
            It replaces that column's default.
        average: The same, for the mean serving over the days.
        exclude: Foods, groups such as `"nuts"` and diets such as `"vegan"`. For an allergy, still read each
            chosen recipe and every label.
        allow: From one exclusion to the foods that you know to meet it, whether or not they are recognized.
        at_most: From a food to the most meals that contain it, or may.
        variety: The most meals with each kind of meat, with fish, and with shellfish: by default two a week.
            Stocks and sauces do not count. Dishes named for eggs, such as omelets, get the same limit as a
            default.
        repeats: The most meals of one recipe.
        fair_share: How far a cook's minutes may be from an equal share, relative to it. The default is 0.25,
            and also keeps the cooks' numbers of meals within one.
        budget: For all servings on all days.
        main_dishes: Whether to keep out desserts, drinks, breakfasts, sides and sauces. The default plans as
            many main dishes as it can. Without a `course`, the name and the ingredients tell: chicken pie
            is a main dish, and pecan pie, chicken stock and plain pasta dough are not. A recipe that gives
            no sign counts as one.

    Raises:
        InputError: If a value is out of range, two people share a name, or nobody has time to cook.
    """

    people: Sequence[Person | str] = ()
    days: int | Sequence[str] = 7
    per_meal: Mapping[str, Range] = field(default_factory=dict)
    average: Mapping[str, Range] = field(default_factory=dict)
    exclude: Sequence[str] = ()
    allow: Mapping[str, Sequence[str]] = field(default_factory=dict)
    at_most: Mapping[str, int] = field(default_factory=dict)
    variety: int | Literal[False] | None = None
    repeats: int = 1
    fair_share: float | Literal[False] | None = None
    budget: float | None = None
    main_dishes: bool | None = None

    def __post_init__(self) -> None:
        is_list = isinstance(self.people, list | tuple)
        if not is_list or not all(isinstance(one, Person | str) for one in self.people):
            raise InputError(f"people must be a list of names or of leopt.Person, not {self.people!r}.")
        if len(self.people) > MAX_PEOPLE:
            raise InputError(f"There are {len(self.people):,} people, past the limit of {MAX_PEOPLE}.")
        names = Counter(person.name.strip().casefold() for person in self.members)
        if repeated := [name for name, count in names.items() if count > 1]:
            raise InputError(f"More than one person is named {repeated[0]!r}.")
        whole_number("The number of days", len(self.day_names), 1, MAX_DAYS)
        if self.people and not np.any([self.minutes_of(person) for person in self.members]):
            raise InputError("Nobody has any free minutes to cook.")
        for name in "per_meal", "average", "at_most", "allow":
            if not isinstance(getattr(self, name), Mapping):
                raise InputError(f"{name} must be a table of names and values, not {getattr(self, name)!r}.")
        for word, count in self.at_most.items():
            whole_number(f"at_most of {word}", count, 0)
        whole_number("repeats", self.repeats, 1)
        if self.variety is True or self.fair_share is True:
            raise InputError("variety and fair_share take a number, or False for no requirement.")
        if self.main_dishes is not None and not isinstance(self.main_dishes, bool):
            raise InputError(f"main_dishes must be true or false, not {self.main_dishes!r}.")
        if self.variety is not None and self.variety is not False:
            whole_number("variety", self.variety, 1)
        for name in "fair_share", "budget":
            if getattr(self, name) is not None:
                number(name, getattr(self, name), 0, _LARGEST)
        _store(
            self,
            per_meal={name: _range(name, limits) for name, limits in self.per_meal.items()},
            average={name: _range(name, limits) for name, limits in self.average.items()},
            exclude=_texts("exclude", self.exclude),
            allow={word: _texts("allow", foods) for word, foods in self.allow.items()},
        )

    @property
    def members(self) -> list[Person]:
        return [one if isinstance(one, Person) else Person(one) for one in self.people]

    @property
    def day_names(self) -> list[str]:
        if isinstance(self.days, list | tuple):
            return list(map(str, self.days))
        count = whole_number("days", self.days, 1, MAX_DAYS)
        if count <= 7:
            return list(_WEEK[:count])
        return [f"{_WEEK[day % 7]} {day // 7 + 1}" for day in range(count)]

    def minutes_of(self, person: Person) -> Floats:
        """That person's free minutes on each of the days."""
        weekdays = [day[:3].title() for day in self.day_names]
        minutes = person.minutes(len(weekdays))
        if len(weekdays) < len(_WEEK) == np.array(person.free_minutes).size and set(weekdays) <= set(_WEEK):
            return person.minutes(len(_WEEK))[[_WEEK.index(day) for day in weekdays]]
        return minutes


def _store(frozen: Any, **values: Any) -> None:
    for name, value in values.items():
        object.__setattr__(frozen, name, value)


def _texts(name: str, given: Any) -> tuple[str, ...]:
    """One text is a list of one, and commas separate."""
    texts = [given] if isinstance(given, str) else given
    if not isinstance(texts, list | tuple | set) or not all(isinstance(one, str) for one in texts):
        raise InputError(f"{name} must be a list of ingredients, not {given!r}.")
    ordered = sorted(texts) if isinstance(texts, set) else texts
    return tuple(part.strip() for one in ordered for part in one.replace(";", ",").split(",") if part.strip())


def _range(name: str, limits: Any) -> Range:
    if not isinstance(limits, list | tuple) or len(limits) != 2:
        raise InputError(f"The range of {name} must be a least and a most value, not {limits!r}.")
    least, most = limits
    least = None if least in (None, -math.inf) else number(f"The least {name}", least, 0, _LARGEST)
    most = None if most in (None, math.inf) else number(f"The most {name}", most, least or 0, _LARGEST)
    return least, most


def read_household(path: str | Path) -> Household:
    """Read a `Household` from a TOML file.

    Args:
        path: A file whose keys are the arguments of `Household`, with a `[[people]]` table for each
            `Person`. It may state `format = 1`. Write `inf` for the open end of a range.

    Returns:
        The household.

    Raises:
        InputError: If the file cannot be read, or has an unknown key or a value that is out of range.

    Examples:
        >>> from pathlib import Path
        >>> _ = Path("home.toml").write_text('''
        ... format = 1
        ... exclude = ["pescatarian", "gluten"]
        ... allow = {gluten = ["oats"]}
        ... average = {protein = [30, inf]}
        ... [[people]]
        ... name = "Ann"
        ... free_minutes = [30, 0, 45, 30, 0, 120, 90]
        ... ''')
        >>> leopt.read_household("home.toml").exclude
        ('pescatarian', 'gluten')
    """
    text = read_text(Path(path))
    with located(str(path)):
        try:
            given = tomllib.loads(text)
        except tomllib.TOMLDecodeError as error:
            raise InputError(str(error)) from None
        if (version := given.pop("format", FORMAT)) != FORMAT:
            raise InputError(f"This leopt reads format {FORMAT}, not {version!r}.")
        if isinstance(given.get("people"), list):
            given["people"] = [
                Person(**_known(Person, {"name": ""} | one)) if isinstance(one, dict) else one
                for one in given["people"]
            ]
        return Household(**_known(Household, given))


def _known(kind: type, given: dict[str, Any]) -> dict[str, Any]:
    """A misspelt `exclude` must not pass unnoticed."""
    names = [one.name for one in fields(kind)]
    if unknown := [name for name in given if name not in names]:
        raise InputError(f"A {kind.__name__.lower()} has no {unknown[0]!r}. It has: {listing(names, 20)}.")
    return given
