"""The columns that hold the user's own forecasts: one number, quantiles or sample paths."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

from leopt.cli.flags import assignments, literal
from leopt.cli.planner_options import ForecastChoice
from leopt.core import InputError, listing
from leopt.formats.tables import Table


@dataclass(frozen=True, kw_only=True)
class Forecasts:
    """Each list has a column for each target."""

    values: list[str] = field(default_factory=list)
    """Those of one number, or of a sample's values."""
    quantiles: dict[float, list[str]] = field(default_factory=dict)
    sample: str | None = None
    """The column that numbers sample paths."""

    @property
    def columns(self) -> list[str]:
        by_level = [name for names in self.quantiles.values() for name in names]
        return [*self.values, *by_level, *filter(None, [self.sample])]


def given_forecasts(
    choices: Collection[ForecastChoice], history: Table, upcoming: Table | None, targets: Sequence[str]
) -> Forecasts:
    """Forecasts that bring their own spread may be missing from the history, if `upcoming` has them."""
    values: list[str] = []
    quantiles: dict[float, list[str]] = {}
    sample = None
    either = [history, upcoming] if upcoming else [history]
    for choice in choices:
        if choice.quantile:
            quantiles = _quantiles(choice.quantile, either, targets)
        elif choice.paths:
            if upcoming is None:
                raise InputError("--paths needs --for TABLE, with a row for each sample.")
            sample = _column(either, choice.paths, "--paths")
            if not (choice.forecast or all(map(upcoming.find, targets))):
                raise InputError(
                    f"--paths needs --forecast COL, to say which column holds the samples of "
                    f"{listing(targets)}. {upcoming.path} has: {listing(upcoming.names, 20)}."
                )
            values = _values(choice.forecast, either, targets)
        elif choice.forecaster == "given":
            values = _values(choice.forecast, [history], targets)
    return Forecasts(values=values, quantiles=quantiles, sample=sample)


def missing_forecasts(targets: Sequence[str]) -> InputError:
    return InputError(
        f"--forecaster given needs a column of forecasts for each of {listing(targets)}. Repeat "
        "--forecast COL in that order, or give a pattern such as --forecast '{}_forecast'."
    )


def _column(tables: Sequence[Table], name: str, option: str) -> str:
    """As the first table that has it spells it."""
    return tables[0].find(name) or tables[-1].require(name, option)


def _for_targets(names: Sequence[str], targets: Sequence[str]) -> Sequence[str]:
    if len(names) == 1 and "{}" in names[0]:
        return [names[0].replace("{}", target) for target in targets]
    return names


def _values(forecast: Sequence[str], tables: Sequence[Table], targets: Sequence[str]) -> list[str]:
    names = _for_targets(forecast or ["{}"], targets)
    if len(names) != len(targets) or not (forecast or all(map(tables[-1].find, names))):
        raise missing_forecasts(targets)
    return [_column(tables, name, "--forecast") for name in names]


def _quantiles(
    items: Sequence[str], tables: Sequence[Table], targets: Sequence[str]
) -> dict[float, list[str]]:
    quantiles: dict[float, list[str]] = {}
    for text, given in assignments("--quantile", items).items():
        level = literal(text)
        if not (isinstance(level, float) and 0 < level < 1) or level in quantiles:
            raise InputError(
                f"--quantile {text}={given}: each level must be a different number between 0 and 1.",
                hint="Write the 90% quantile as --quantile 0.9=COL.",
            )
        names = _for_targets(given.split(",") if len(targets) > 1 else [given], targets)
        if len(names) != len(targets):
            raise InputError(
                f"--quantile {text}={given} needs a column for each of {listing(targets)}.",
                hint=f"Put commas between them, or give a pattern such as --quantile '{text}={{}}_{given}'.",
            )
        quantiles[level] = [_column(tables, name.strip(), "--quantile") for name in names]
    if len(quantiles) < 2:
        raise InputError("--quantile needs two levels or more, as in --quantile 0.1=p10 0.9=p90.")
    columns = Forecasts(quantiles=quantiles).columns
    if twice := [name for name in columns if columns.count(name) > 1]:
        raise InputError(f"--quantile names the column {twice[0]!r} twice. Each level needs its own.")
    return quantiles
