"""The role of each column of HISTORY: those that the options state, and a guess for the rest."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Any

import pandas as pd

from leopt.cli.flags import as_flag, assignments, literal
from leopt.cli.inputs.given import Forecasts, given_forecasts, missing_forecasts
from leopt.cli.inputs.items import Items
from leopt.cli.inputs.join import joined
from leopt.cli.inputs.known_files import known_by_series
from leopt.cli.inputs.masks import Mask, read_masks
from leopt.cli.inputs.scenarios import is_named_probabilities, position_notes, sums_to_one
from leopt.cli.inputs.source import Source
from leopt.cli.options import TableFormat
from leopt.cli.planner_options import ForecastChoice, HistoryTable
from leopt.core import InputError, Layout, Problem, finite_numbers, listing
from leopt.forecast.default_pipeline import is_identifier
from leopt.formats.tables import Table
from leopt.formats.tables.cells import are_missing, column_kind

ROLES = {
    "target": "Targets",
    "control": "Controls",
    "number": "Numeric features",
    "flag": "Yes or no features",
    "category": "Category features",
    "attribute": "Attributes",
    "forecast": "Forecasts",
    "time": "Time order",
    "key": "Keys",
    "group": "Groups",
    "mask": "Observed, by",
    "censored": "Censored, by",
    "weight": "Row weights",
    "date": "Dates",
    "label": "Row labels (not features)",
    "unused": "Not used",
}
_FEW_DATES = 10  # a round figure: fewer, if they repeat, are batches of rows and no timeline


@dataclass(frozen=True, kw_only=True)
class Columns:
    given: HistoryTable
    tables: TableFormat
    table: Table
    fitted_on: Table
    """The table that gave the columns their roles. For a saved planner, `table` is a later one."""
    outcomes: Table
    """The table that holds the targets, with its rows in the order of `table`. It may be the same."""
    roles: dict[str, str]
    """Each column's key in `ROLES`."""
    targets: dict[str, str]
    """The column of each uncertain entry or series, by the model's name for it."""
    masks: dict[str, list[Mask]]
    keys: list[str]
    numeric_keys: list[str]
    """Those that are read as numbers. The others meet the model's labels as they are written."""
    spellings: dict[str, dict[str, Any]]
    """For each category feature, the history's value for each of its `Table.categories`."""
    items: Items | None
    attributes: dict[str, pd.Series]
    """The features that have one value for each of the `items`."""
    known: dict[str, Any]
    """The known parameters that the attributes set."""
    controls: dict[Any, Any]
    """As `Prescriber` takes them."""
    forecasts: Forecasts
    dates: list[str]
    """The columns of dates that may give calendar features, besides the time."""
    is_path: bool
    """Whether the rows are the periods of time series."""
    spans_periods: bool
    """Whether one decision takes the rows of several periods."""
    is_time_guessed: bool
    is_time_index: bool = False
    """Whether the planner was fitted in Python with its times as the index."""
    notes: list[str]

    def named(self, *roles: str) -> list[str]:
        return [name for name, role in self.roles.items() if role in roles]

    @property
    def time(self) -> str | None:
        return next(iter(self.named("time")), None)

    @property
    def not_known(self) -> list[str]:
        """Those whose role rules out that they hold a known parameter."""
        return self.named("target", "control", "time", "key", "mask", "censored", "weight")

    def without_rows(self) -> "Columns":
        """What a saved planner keeps, by which it reads later tables."""
        empty = self.fitted_on.without_rows()
        return replace(self, table=empty, fitted_on=empty, outcomes=empty, masks={})

    def of_later(self, source: Source) -> "Columns":
        """The same roles, for the columns of a later table."""
        table = source.table
        table.date_formats |= {
            table.find(name) or name: one for name, one in self.fitted_on.date_formats.items()
        }
        given = source.given
        outcomes = source.tables.open(given.targets) if given.targets else table
        targets = {entry: outcomes.require(name, "the target") for entry, name in self.targets.items()}
        if given.targets:
            shared = [table.require(name, "the keys") for name in self.named("time", "key")]
            outcomes = joined(table, outcomes, shared, targets.values())
        masks = read_masks(source, outcomes, list(targets.values()))
        return replace(
            self,
            given=given,
            tables=source.tables,
            table=table,
            outcomes=outcomes,
            targets=targets,
            masks=masks,
        )

    def shown(self) -> dict[str, str]:
        """The columns of each role, under its title."""
        shown = {name: f"{name} ({_control_text(sets)})" for name, sets in self.controls.items()}
        return {
            title: listing((shown.get(name, name) for name in self.named(role)), 200)
            for role, title in ROLES.items()
        }


def _control_text(sets: Any) -> str:
    if isinstance(sets, str):
        return sets
    name, ladder = sets
    return f"{name}, one of {listing(f'{value:g}' for value in ladder)}"


def choose_columns(
    source: Source,
    problem: Problem,
    choices: Collection[ForecastChoice],
    *,
    groups: str | None = None,
    upcoming: Table | None = None,
) -> Columns:
    """The roles for these forecasters, or with no `choices`, for the default candidates."""
    given = source.given
    table = source.table
    uncertain = problem.uncertain
    _check_horizon(uncertain, given.horizon)
    kinds = {choice.forecaster for choice in choices}
    uses_features = not choices or any(choice.uses_features for choice in choices)
    is_path = "series" in kinds
    spans_periods = is_path or given.horizon is not None
    outcomes = source.tables.open(given.targets, uncertain) if given.targets else table

    entries = uncertain
    if given.keys:
        entries = Layout.scalars(block.name for block in uncertain.blocks)
    elif spans_periods:
        entries = _series(uncertain, outcomes, given)
    targets = _target_columns(outcomes, given, entries)
    notes = [] if table.origin.dates else position_notes(entries, targets)

    keys = list(given.keys)
    items = source.items
    described = {name.casefold(): name for name in items.attributes} if items else {}
    codes = [described[name.casefold()] for name in given.category if name.casefold() in described]
    controls = _controls(table, given, problem)
    forecasts = given_forecasts(choices, table, upcoming, targets)
    own = replace(given, category=[name for name in given.category if name.casefold() not in described])
    stated = _stated_roles(table, outcomes, own, targets, keys, list(controls), groups)
    for name in forecasts.columns:
        if name in targets and forecasts.sample:  # the samples of --for may be named as the targets are
            continue
        if name in targets and not given.targets:
            if name in forecasts.values:
                raise missing_forecasts(targets)
            raise InputError(f"--quantile names {name!r}, which is a target and no forecast of it.")
        stated[name] = "forecast"
    guessed = {
        name: _guess_role(table, name, uses_features, upcoming) for name in table.names if name not in stated
    }
    roles = dict.fromkeys([*table.names, *targets], "target") | guessed | stated
    if not uses_features:
        roles = {name: "unused" if role == "category" else role for name, role in roles.items()}

    dates = [name for name, role in roles.items() if role == "date"]
    if is_path and dates and not given.time:
        raise InputError(f"--forecaster series needs the time order: add --time {dates[0]}.")
    has_auto = not (choices or controls)  # among the default candidates
    needs_time = has_auto or any(choice.follows_time or choice.paths for choice in choices)
    wants_time = (needs_time or spans_periods) and not (given.time or groups)
    dates = _readable_dates(table, dates, notes) if (uses_features or wants_time) and not is_path else []
    is_time_guessed = wants_time and len(dates) == 1 and _is_timeline(table, dates[0], upcoming)
    if is_time_guessed:
        roles[dates.pop()] = "time"
    if given.targets:
        outcomes = joined(
            table, outcomes, [name for name in stated if roles[name] in ("time", "key")], targets
        )
    _refuse_probabilities(table, guessed)
    known: dict[str, Any] = {}
    attributes = {}
    if items and described:
        known, used = _known_attributes(items, problem, notes)
        features = [name for name in items.attributes if name not in used and uses_features]
        attributes = {name: items.feature(name, name in codes) for name in features}
        roles |= dict.fromkeys(items.attributes, "attribute")
    roles |= dict.fromkeys(source.ignored, "unused")
    return Columns(
        given=given,
        tables=source.tables,
        table=table,
        fitted_on=table,
        outcomes=outcomes,
        roles=roles,
        targets=dict(zip(entries.headers, targets, strict=True)),
        masks=read_masks(source, outcomes, targets),
        keys=keys,
        numeric_keys=_numeric_keys(source, uncertain),
        spellings={name: _spellings(table, name) for name, role in roles.items() if role == "category"},
        items=items,
        attributes=attributes,
        known=known,
        controls=controls,
        forecasts=forecasts,
        dates=dates if uses_features else [],
        is_path=is_path,
        spans_periods=spans_periods,
        is_time_guessed=is_time_guessed,
        notes=notes,
    )


def _known_attributes(items: Items, problem: Problem, notes: list[str]) -> tuple[dict[str, Any], list[str]]:
    """The known parameters that attributes are named for, and those attributes."""
    keys = list(items.frame.index.names)
    known, used = known_by_series(problem, items.as_table(), keys)
    notes += [f"The known parameter {name} is read from the attributes." for name in known]
    return known, used


def _numeric_keys(source: Source, uncertain: Layout) -> list[str]:
    if source.items and source.is_for_function:
        index = source.items.frame.index
        return [name for name in index.names if index.get_level_values(name).dtype.kind == "i"]
    keys = source.given.keys
    return [] if uncertain.is_labelled else [name for name in keys if source.table.kind(name) == "number"]


def _spellings(table: Table, name: str) -> dict[str, Any]:
    """A category goes by its first spelling, as in `read_table`."""
    first = table.distinct(name)[1]
    return dict(reversed(list(zip(first.categories(name), first.cells[name], strict=True))))


def _controls(table: Table, given: HistoryTable, problem: Problem) -> dict[str, Any]:
    """A ladder alone makes its column the control of the same name."""
    names = assignments("--control", given.control)
    controls: dict[str, Any] = {table.require(column, "--control"): name for column, name in names.items()}
    for column, text in assignments("--ladder", given.ladder).items():
        values = literal(text)
        if values is None or isinstance(values, dict):
            raise InputError(f"--ladder {column}={text} needs a list of numbers, such as 2,2.5,3.")
        own = table.require(column, "--ladder")
        ladder = finite_numbers(values, f"--ladder {column}").ravel().tolist()
        controls[own] = (controls.get(own, column), ladder)
    layouts = problem.decisions, problem.parameters
    for column, sets in controls.items():
        name = sets if isinstance(sets, str) else sets[0]
        if all(one.find(name) is None and not (given.keys and name in one.by_name) for one in layouts):
            raise InputError(
                f"--control {column}=NAME must name one first-stage variable, known parameter or entry, not "
                f"{name!r}. They are: {listing(entry for one in layouts for entry in one.names)}."
            )
    return controls


def _check_horizon(uncertain: Layout, horizon: int | None) -> None:
    for block in uncertain.blocks:
        if horizon not in (None, 1, *block.shape):
            raise InputError(
                f"--horizon is {horizon}, but {block.name} has no axis of that length: {block.shape}.",
                hint="Each uncertain parameter needs an axis for the coming periods.",
            )


def _is_timeline(table: Table, name: str, upcoming: Table | None) -> bool:
    later = upcoming.find(name) if upcoming else None
    if upcoming and later and are_missing(upcoming.cells[later]).any():
        return False
    dates = table.times(name, gaps=True)
    return not dates.hasnans and dates.nunique() >= min(len(dates), _FEW_DATES)


def _stated_roles(
    table: Table,
    outcomes: Table,
    given: HistoryTable,
    targets: Sequence[str],
    keys: Sequence[str],
    controls: Sequence[str],
    groups: str | None,
) -> dict[str, str]:
    # A copy of a target that --targets also holds must not forecast itself.
    stated = {table.find(name) or name: "target" for name in targets}
    for role, option, names in [
        ("control", "--control", controls),
        ("time", "--time", [given.time] if given.time else []),
        ("key", "--keys", keys),
        ("group", "--groups", [groups] if groups else []),
        ("mask", "--observed", given.observed),
        ("mask", "--unobserved", given.unobserved),
        ("censored", "--censored", given.censored),
        ("weight", "--weights", [given.weights] if given.weights else []),
        ("category", "--category", given.category),
        ("unused", "--drop", given.drop),
    ]:
        beside = outcomes if role in ("mask", "censored", "weight") else table
        for text in names:
            is_file = role in ("mask", "censored") and not beside.find(text)
            name = table.find(text) or (text if is_file else beside.require(text, option))
            if stated.setdefault(name, role) != role:
                raise InputError(f"{option} {name}: that column already has the role {stated[name]!r}.")
    return stated


def _series(entries: Layout, outcomes: Table, given: HistoryTable) -> Layout:
    """The series of a path: the entries of one period, the labels of one axis, or the parameters."""
    if given.target:
        return Layout.scalars(given.target)
    axes = [tuple(map(str, axis)) for block in entries.blocks for axis in block.labels or ()]
    named = (names for names in (entries.headers, *axes) if all(map(outcomes.find, names)))
    return Layout.scalars(next(named, [block.name for block in entries.blocks]))


def _target_columns(outcomes: Table, given: HistoryTable, entries: Layout) -> list[str]:
    if not entries.size:
        raise InputError(
            "The model has no uncertain parameter, so there is nothing to learn. Use leopt solve."
        )
    if given.target:
        named = [outcomes.require(name, "--target") for name in given.target]
        return [named[position] for position in entries.match(named, "--target")]
    if not given.targets and all(entries.find(name) is None for name in outcomes.names):
        raise InputError(
            f"{outcomes.path} has no column for the uncertain {listing(map(repr, entries.headers))}. "
            f"Name the targets with --target COL or --targets TABLE. It has: {listing(outcomes.names, 20)}.",
            hint=_horizon_hint(entries, outcomes),
        )
    marks = [*given.observed, *given.unobserved, *given.censored, *filter(None, [given.weights])]
    taken = {outcomes.find(name) for name in marks if entries.find(name) is None}
    return outcomes.entry_columns(entries, [name for name in outcomes.names if name not in taken])


def _horizon_hint(entries: Layout, outcomes: Table) -> str | None:
    """Where the table has a column for each label of one axis, the other is probably the periods."""
    for block in entries.blocks:
        for axis in block.labels or ():
            if all(outcomes.find(str(label)) for label in axis):
                return f"If one decision spans coming periods, add --horizon {block.size // len(axis)}."
    return None


def _guess_role(table: Table, name: str, uses_features: bool, upcoming: Table | None) -> str:
    kind = table.kind(name)
    if kind == "date":
        return kind
    if (kind == "category" and is_identifier(table.cells[name])) or table.is_row_label(name, upcoming):
        return "label"
    return kind if uses_features and kind != "empty" else "unused"


def _readable_dates(table: Table, names: Sequence[str], notes: list[str]) -> list[str]:
    """A column that is only called `date` may hold anything. It then adds to `notes`."""
    readable = []
    for name in names:
        try:
            if table.times(name, gaps=True).dtype.kind == "M":
                readable.append(name)
        except InputError as error:
            if column_kind(table.cells[name]) == "date":
                error.advise(f"To do without its calendar, add --drop {name}.")
                raise
            notes.append(f"{name!r} gives no calendar features. {error.worded(as_flag)}")
    return readable


def _refuse_probabilities(table: Table, guessed: dict[str, str]) -> None:
    """A table of scenarios is no history, whose rows count alike."""
    for name, role in guessed.items():
        is_suspect = role == "unused" or is_named_probabilities(table, name)
        if is_suspect and sums_to_one(table, name) and table.cells[name].nunique() > 1:
            raise InputError(
                f"the column {name!r} seems to hold probabilities, but every row of a history counts alike.",
                place=table.path,
                hint=f"Use leopt solve --scenarios {table.path} --weights {name}. To weigh the rows of a "
                f"history, add --weights {name}, or else --drop {name}.",
            )
