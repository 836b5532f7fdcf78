"""What the command line keeps with a saved planner, and how it opens one."""

import hashlib
import os
import shlex
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any, TypeVar

import leopt
from leopt.cli.fitting import Setup
from leopt.cli.flags import as_flag, file_and_columns
from leopt.cli.inputs.from_python import setup_of
from leopt.cli.inputs.masks import OPTIONS as MASKS
from leopt.cli.job import Job
from leopt.cli.planner_options import Fitting, HistoryTable
from leopt.cli.saving import check_outputs
from leopt.core import InputError, Option
from leopt.formats.planner_file import read_planner, refit_advice
from leopt.formats.text import split_sheet

_Group = TypeVar("_Group")
_OF_EACH_TABLE = ("history", "targets", *MASKS)  # the options that a later run may give anew


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """The command that fitted a planner. In a saved one, paths start from the planner's folder."""

    model_file: Path
    given: HistoryTable
    others: tuple[str, ...]
    """The options that name no file, as they are typed."""
    upcoming: Path | None
    digests: Mapping[Path, str]
    """Of the files that the model was made from."""
    mask_files: frozenset[str]
    """The options among `MASKS` that name files, and no columns."""

    def moved(self, move: Callable[[Path], Path]) -> "Recipe":
        def moved_mask(text: str) -> str:
            return str(move(Path(text)))

        paths = {name: move(path) for name, path in vars(self.given).items() if isinstance(path, Path)}
        masks = {name: list(map(moved_mask, getattr(self.given, name))) for name in self.mask_files}
        return replace(
            self,
            model_file=move(self.model_file),
            given=replace(self.given, **paths, **masks),  # type: ignore[arg-type]
            upcoming=self.upcoming and move(self.upcoming),
            digests={move(path): digest for path, digest in self.digests.items()},
        )

    def command(self, out: Path) -> str:
        files = map(str, (self.model_file, self.given.history))
        options = [*_typed(self.given), *self.others, as_flag(Option("out", out))]
        if self.upcoming:
            options.insert(-1, as_flag(Option("for", self.upcoming)))
        return " ".join(["leopt fit", *map(shlex.quote, files), *options])


@dataclass(frozen=True)
class Kept:
    """What a planner's adapter holds for the command line."""

    setup: Setup
    """Without its planner, and without rows."""
    recipe: Recipe

    def command(self, path: Path) -> str:
        """What fits the planner again, in the folder of this file."""
        return self.recipe.command(Path(path.name))


@dataclass(frozen=True, kw_only=True)
class Opened:
    path: Path
    setup: Setup
    recipe: Recipe | None
    """None for a planner that was fitted in Python."""

    def advice(self, **today: Any) -> str:
        """How to fit it again, with `today`'s files in place of the first ones."""
        if self.recipe is None:
            return refit_advice(self.path, None)
        recipe = replace(self.recipe, given=replace(self.recipe.given, **today))
        return refit_advice(Path(), recipe.command(self.path))


def _changed(group: Any) -> dict[str, Any]:
    """The options of a group that were given."""
    values = {field.name: getattr(group, field.name) for field in fields(group)}
    defaults = {field.name: field.default for field in fields(group)}
    return {name: value for name, value in values.items() if value not in (defaults[name], [], None)}


def _typed(*groups: Any) -> list[str]:
    options = (item for group in groups for item in _changed(group).items())
    return [as_flag(Option(name, value)) for name, value in options if name != "history"]


def recipe_of(setup: Setup, inputs: Fitting, upcoming: Path | None, count: int) -> Recipe:
    """A model may read the history for its labels, and that file is meant to grow."""
    model_file = inputs.model_file
    given = inputs.source
    others = _typed(inputs.forecast, inputs.tables, inputs.solving)
    others += ["--maximize"] * inputs.maximize + [f"--next {count}"] * (count > 1)
    table = setup.columns.table
    growing = {split_sheet(path)[0].resolve() for path in (given.history, given.targets) if path}
    own = [path for path in setup.files if _is_users(path, model_file) and path.resolve() not in growing]
    own += [split_sheet(given.attributes)[0]] if given.attributes else []
    in_files = {
        name
        for name in MASKS
        for text in getattr(given, name)
        if not table.find(text) and file_and_columns(text)
    }
    return Recipe(
        model_file=model_file,
        given=given,
        others=tuple(others),
        upcoming=upcoming,
        digests={path: _digest(path) for path in own if path.is_file()},
        mask_files=frozenset(in_files),
    )


def _is_users(path: Path, model_file: Path) -> bool:
    """Libraries open files of their own as they load."""
    path = path.resolve()
    libraries = (Path(sys.prefix), Path(sys.base_prefix), Path(__file__).parents[1])
    is_near = any(map(path.is_relative_to, (Path.cwd(), model_file.resolve().parent)))
    return path == model_file.resolve() or (is_near and not any(map(path.is_relative_to, libraries)))


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def save_planner(path: Path, setup: Setup, recipe: Recipe | None) -> None:
    """With a `recipe`, later runs read their tables as this one did."""
    planner = setup.planner
    if recipe:
        bare = replace(setup, planner=None, columns=setup.columns.without_rows(), files=())  # type: ignore[arg-type]
        planner.adapter_.kept = Kept(bare, recipe.moved(lambda one: Path(os.path.relpath(one, path.parent))))
    leopt.save(planner, path)


def open_planner(job: Job, inputs: Fitting) -> Opened:
    """The planner, set to read this run's tables. What was settled by its fit cannot be changed."""
    path = inputs.model_file
    given = inputs.source
    job.begin(f"Reading {path}")
    planner = read_planner(path)
    kept = planner.adapter_.kept
    recipe = kept and kept.recipe.moved(lambda one: Path(os.path.relpath(path.parent / one)))
    setup = replace(kept.setup, planner=planner) if kept else setup_of(planner, path)
    opened = Opened(path=path, setup=setup, recipe=recipe)
    settled = setup.columns.given
    today = {name: value for name, value in _changed(given).items() if name in _OF_EACH_TABLE}
    for own, *fitted in (given, settled, recipe and recipe.given), (inputs.forecast, setup.forecast):
        for name, value in _changed(own).items():
            is_free = name in (*today, "seed") or (name == "horizon" and setup.is_multistage)
            if not is_free and all(getattr(one, name, None) != value for one in fitted):
                raise InputError(
                    f"{as_flag(Option(name, value))} cannot be changed in a saved planner.",
                    hint=f"Leave it out, or add it to the fit. {opened.advice()}",
                )
    if recipe:
        today = {name: getattr(recipe.given, name) for name in _OF_EACH_TABLE} | today
        _require_unchanged(opened, recipe)
        masks = (file_and_columns(text) for name in recipe.mask_files for text in today[name])
        also_read = [recipe.model_file, today["history"], *recipe.digests, *(one[0] for one in masks if one)]
        check_outputs(job, *also_read, *filter(None, [today["targets"], recipe.given.history]))
    else:
        check_outputs(job)
    columns = setup.columns
    columns = replace(columns, given=replace(settled, **today), tables=_merged(columns.tables, inputs.tables))
    return replace(opened, setup=replace(setup, columns=columns))


def _merged(saved: _Group, given: _Group) -> _Group:
    return replace(given, **_changed(saved) | _changed(given))  # type: ignore[type-var]


def _require_unchanged(opened: Opened, recipe: Recipe) -> None:
    """A file that is gone is no matter, since the planner holds the model."""
    for path, digest in recipe.digests.items():
        if path.is_file() and _digest(path) != digest:
            raise InputError(
                f"{path} has changed since {opened.path} was fitted, and the planner holds it as it was.",
                hint=opened.advice(),
            )
