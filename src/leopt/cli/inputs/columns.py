"""The role of each column of HISTORY: those that the options state, and a guess for the rest."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

from leopt.cli.flags import as_flag, assignments
from leopt.cli.inputs.join import joined
from leopt.cli.inputs.scenarios import is_named_probabilities, position_notes, sums_to_one
from leopt.cli.options import ForecastChoice, HistoryTable, TableFormat
from leopt.core import InputError, Layout, listing
from leopt.forecast.default_pipeline import is_identifier
from leopt.formats.tables import Table
from leopt.formats.tables.cells import column_kind

ROLES = {
    "target": "Targets",
    "control": "Controls",
    "number": "Numeric features",
    "category": "Category features",
    "forecast": "Forecasts",
    "time": "Time order",
    "key": "Keys",
    "group": "Groups",
    "mask": "Observed, by",
    "date": "Dates",
    "label": "Row labels (not features)",
    "unused": "Not used",
}


@dataclass(frozen=True, kw_only=True)
class Columns:
    table: Table
    outcomes: Table
    """The table that holds the targets, with its rows in the order of `table`. It may be the same."""
    roles: dict[str, str]
    """Each column's key in `ROLES`."""
    targets: dict[str, str]
    """The column of each uncertain entry or series, by the model's name for it."""
    keys: list[str]
    controls: dict[Any, str]
    """The first-stage variable of each control."""
    forecasts: list[str]
    """For a given forecast, the column that goes with each target."""
    dates: list[str]
    """The columns of dates that may give calendar features, besides the time."""
    is_path: bool
    """Whether the rows are the periods of time series."""
    is_labelled: bool
    """Whether the model has labels, which keys then meet as they are written."""
    notes: list[str]

    def named(self, *roles: str) -> list[str]:
        return [name for name, role in self.roles.items() if role in roles]

    @property
    def time(self) -> str | None:
        return next(iter(self.named("time")), None)

    @property
    def not_known(self) -> list[str]:
        """Those whose role rules out that they hold a known parameter."""
        return self.named("target", "control", "time", "key", "mask")

    def shown(self) -> dict[str, str]:
        """The columns of each role, under its title."""
        shown = {name: f"{name} ({variable})" for name, variable in self.controls.items()}
        return {
            title: listing((shown.get(name, name) for name in self.named(role)), 200)
            for role, title in ROLES.items()
        }


def choose_columns(
    given: HistoryTable,
    tables: TableFormat,
    uncertain: Layout,
    choices: Collection[ForecastChoice],
    *,
    forecast: Sequence[str],
    groups: str | None = None,
    upcoming: Table | None = None,
) -> Columns:
    """Open the history for these forecasters, or with no `choices`, for the default candidates."""
    if given.keys and not given.time:
        raise InputError("--keys needs --time COL, to say which rows are one decision.")
    kinds = {choice.forecaster for choice in choices}
    uses_features = not choices or any(choice.uses_features for choice in choices)
    is_path = "series" in kinds
    table = tables.open(given.history, None if given.targets else uncertain)
    outcomes = tables.open(given.targets, uncertain) if given.targets else table

    entries = uncertain
    if given.keys:
        entries = Layout.scalars(block.name for block in uncertain.blocks)
    elif is_path:
        entries = _series(uncertain, outcomes, given)
    targets = _target_columns(outcomes, given, entries)
    notes = position_notes(entries, targets)

    keys = [table.require(name.strip(), "--keys") for item in given.keys for name in item.split(",")]
    controls = assignments("--control", given.control)
    controls = {table.require(column, "--control"): variable for column, variable in controls.items()}
    forecasts = _forecast_columns(table, given, forecast, targets) if "given" in kinds else []
    stated = _stated_roles(table, given, targets, keys, list(controls), groups)
    stated |= dict.fromkeys(forecasts, "forecast")
    guessed = {
        name: _guess_role(table, name, uses_features, upcoming) for name in table.names if name not in stated
    }
    roles = dict.fromkeys([*table.names, *targets], "target") | guessed | stated
    if not uses_features:
        roles = {name: "unused" if role == "category" else role for name, role in roles.items()}

    dates = [name for name, role in roles.items() if role == "date"]
    if is_path and dates and not given.time:
        raise InputError(f"--forecaster series needs the time order: add --time {dates[0]}.")
    dates = _readable_dates(table, dates, notes) if uses_features and not is_path else []
    if given.targets:
        outcomes = joined(
            table, outcomes, [name for name in stated if roles[name] in ("time", "key")], targets
        )
    _refuse_probabilities(table, guessed)
    return Columns(
        table=table,
        outcomes=outcomes,
        roles=roles,
        targets=dict(zip(entries.headers, targets, strict=True)),
        keys=keys,
        controls=controls,
        forecasts=forecasts,
        dates=dates,
        is_path=is_path,
        is_labelled=uncertain.is_labelled,
        notes=notes,
    )


def _stated_roles(
    table: Table,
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
        ("category", "--category", given.category),
        ("unused", "--drop", given.drop),
    ]:
        for name in (table.require(name, option) for name in names):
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
            f"Name the targets with --target COL or --targets TABLE. It has: {listing(outcomes.names, 20)}."
        )
    return outcomes.entry_columns(entries, outcomes.names)


def _guess_role(table: Table, name: str, uses_features: bool, upcoming: Table | None) -> str:
    kind = table.kind(name)
    if kind == "date":
        return kind
    if (kind == "category" and is_identifier(table.cells[name])) or table.is_row_label(name, upcoming):
        return "label"
    return kind if uses_features and kind != "empty" else "unused"


def _forecast_columns(
    table: Table, given: HistoryTable, forecast: Sequence[str], targets: Sequence[str]
) -> list[str]:
    """For --forecaster given, the column that forecasts each target."""
    names = forecast or ["{}"]
    if len(names) == 1 and "{}" in names[0]:
        names = [names[0].replace("{}", target) for target in targets]
    found = [table.require(name, "--forecast") for name in names]
    if len(found) != len(targets) or (not given.targets and set(found) & set(targets)):
        raise InputError(
            f"--forecaster given needs a column of forecasts for each of {listing(targets)}. Repeat "
            "--forecast COL in that order, or give a pattern such as --forecast '{}_forecast'."
        )
    return found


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
                hint=f"Use leopt solve --scenarios {table.path} --weights {name}, or add --drop {name}.",
            )
