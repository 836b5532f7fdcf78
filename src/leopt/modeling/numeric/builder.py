"""The user's function from data to a model, and what is known about it at one value of the known data."""

from __future__ import annotations

import io
import pickle
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from copy import copy
from typing import Any

import cloudpickle
import numpy as np

from leopt.core import Floats, Hint, InputError, Layout, LeoptError, ModelError, Option, listing
from leopt.modeling.numeric.catalog import Catalog, StructureError
from leopt.modeling.numeric.data import Example
from leopt.modeling.numeric.idle import idle_cells
from leopt.modeling.numeric.model import NumericModel, library, library_of, model_in
from leopt.modeling.numeric.points import Points
from leopt.modeling.numeric.probing import Fit, Prober, Slopes, line_noise

_ACCURACY = 1e-11  # a slope that is less sure than this is measured again, over a longer step
_FROM_MODELS = "For any other dependence, build a model for each scenario, and use leopt.from_models."


class BuildError(InputError):
    """The user's function failed on data that leopt gave it."""


class Builder:
    """Calls the function with data in the form of the examples."""

    def __init__(self, function: Callable[..., Any], examples: Mapping[str, Example]) -> None:
        self._function = function
        self.examples = examples
        self.name = getattr(function, "__name__", "build")

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_function": cloudpickle.dumps(self._function)}  # it may be a closure

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _function=pickle.loads(state["_function"]))

    def __deepcopy__(self, memo: Any) -> Builder:
        return self

    def freeze(self) -> None:
        """Keep later changes in a script or a notebook from reaching the function, if it can be copied."""
        with suppress(Exception):
            self._function = _with_own_globals(self._function)

    def model(self, data: Mapping[str, Floats]) -> NumericModel:
        arguments = {name: own.like(np.ravel(data[name])) for name, own in self.examples.items()}
        made = model_in(self._function(**arguments))
        if library_of(made) is None:
            found = "None" if made is None else f"a {type(made).__name__}"
            raise InputError(f"{self.name} must return a PuLP, Pyomo, linopy or CVXPY model, not {found}.")
        return library(made).read(made)


def _with_own_globals(function: Any) -> Any:
    """A copy that shares only its classes, since unpickling a class replaces the methods of the original."""
    classes: dict[int, type] = {}

    class Pickler(cloudpickle.Pickler):
        def persistent_id(self, value: Any) -> int | None:
            return id(classes.setdefault(id(value), value)) if isinstance(value, type) else None

    class Unpickler(pickle.Unpickler):
        def persistent_load(self, key: int) -> type:
            return classes[key]

    file = io.BytesIO()
    Pickler(file).dump(function)
    file.seek(0)
    return Unpickler(file).load()


class Dependence:
    """How the model's numbers depend on the entries of `layout`, while the other data are `fixed`."""

    def __init__(
        self,
        builder: Builder,
        layout: Layout,
        points: Points,
        fixed: Mapping[str, Floats],
        catalog: Catalog | None,
    ) -> None:
        self.builder = builder
        self.layout = layout
        self.points = points
        self.fixed = fixed
        # No entry is zero at the base, so a builder that skips zeros has all its rows there.
        self.catalog = copy(catalog) if catalog else Catalog(self.model_at(points.base))
        self.fit = Fit(points.base, np.zeros(0), Slopes.none())

    def model_at(self, point: Floats) -> NumericModel:
        data = {**self.fixed, **{block.name: point[span] for block, span in self.layout.spans()}}
        try:
            with warnings.catch_warnings(action="ignore"):  # the first call, on the example, has shown them
                return self.builder.model(data)
        except Exception as error:
            failure = f"{type(error).__name__}: {error}"
            raise BuildError(
                f"{self.builder.name} fails at {self.layout.describe(point)}, with {failure}",
                hint="If the data cannot take these values, say so with ranges=.",
            ) from error

    def _vector(self, point: Floats, catalog: Catalog | None = None) -> Floats:
        try:
            return (catalog or self.catalog).vector(self.model_at(point))
        except StructureError as error:
            raise StructureError(
                f"The structure of the model changes with the data, as at {self.layout.describe(point)}. "
                f"{error.cause}",
                hint="Add every variable and constraint whatever the values are, even where one is zero. "
                "If the data cannot take these values, say so with ranges=.",
            ) from None

    def measure(self, earlier: Fit | None = None) -> None:
        """Find the dependence near the example. `earlier` is that at other known data."""
        points = self.points
        values = self._vector(points.base)
        values[np.isnan(values)] = 0.0  # the bounds of a variable that these known data leave out
        stepped = self._vector(points.base + points.step)[: len(values)]
        self.fit = earlier._replace(values=values) if earlier else Fit(points.base, values, Slopes.none())
        if earlier is None or self.fit.misses(points.base + points.step, stepped).any():
            start = self.fit._replace(noise=self._noise(stepped))
            self.fit = Prober(self._vector, start, points.step).fit(stepped, start.slopes)
            self.check(points.near)

    def check_widely(self) -> None:
        """At the example and far from it. Then sharpen the slopes that large constants have blurred."""
        self.check(self.points.example)
        self.check_if_built(self.points.far())
        slopes = self.fit.slopes
        is_blurred = np.isin(slopes.output, slopes.output[slopes.error > _ACCURACY * abs(slopes.value)])
        if is_blurred.any():
            points = self.points
            stride = points.distant - points.base
            step = np.where(abs(stride) > abs(points.step), stride, points.step)
            prober = Prober(self._vector, self.fit, step)
            with suppress(BuildError):
                sharp = prober.slopes(slopes.output[is_blurred], slopes.entry[is_blurred])
                self.fit = self.fit._replace(slopes=slopes.where(~is_blurred).joined(sharp))
                self.check(points.near)

    def check_if_built(self, points: Iterable[Floats]) -> None:
        """At those of these made-up points that the function takes."""
        for point in points:
            with suppress(BuildError):
                self.check(point)

    def check(self, point: Floats) -> None:
        """Refuse a model that is not what the fit says, at this point."""
        catalog = copy(self.catalog)
        try:
            found = self._vector(point, catalog)
        except StructureError:
            if self._lacks_only_idle_parts(point):
                return
            raise
        fit = self.fit._replace(values=catalog.padded(self.fit.values))
        is_wrong = fit.misses(point, found)
        if not is_wrong.any() or self._lacks_only_idle_parts(point):
            return
        cell = int(is_wrong.argmax())

        def fails(trial: Floats) -> bool:
            return bool(fit.misses(trial, self._vector(trial, catalog)[: len(found)])[cell])

        self.check_repeatable()
        entries = _culprits(fails, fit.point, point)
        trial = fit.point.copy()
        trial[entries] = point[entries]
        value = self._vector(trial, catalog)[cell]
        where = self.layout.describe(trial, entries)
        evidence = f" At {where}, it is {value:.10g}, where a straight line gives {fit.at(trial)[cell]:.10g}."
        raise self._refusal(catalog.describe(cell), entries, evidence)

    def _lacks_only_idle_parts(self, point: Floats) -> bool:
        """Whether the model differs from the fit as `if demand[p] > 0` makes it: in what has no effect."""
        catalog = copy(self.catalog)
        try:
            found = catalog.vector(self.model_at(point), may_lack=True)
        except StructureError:
            return False
        fit = self.fit._replace(values=catalog.filled(self.fit.values))
        is_idle = idle_cells(catalog, fit.affine().at(point), np.isnan(found))
        return is_idle is not None and not (fit.misses(point, found) & ~is_idle).any()

    def _noise(self, stepped: Floats) -> Floats:
        """Most faults show on the way to `stepped`, before a search that they would make long."""
        base = self.points.base
        noise, is_bent = line_noise(self._vector, self.fit, self.points.step, stepped)
        if not is_bent.any():
            return noise
        cell = int(is_bent.argmax())

        def fails(end: Floats) -> bool:
            at_end = self._vector(end)[: len(stepped)]
            return bool(line_noise(self._vector, self.fit, end - base, at_end)[1][cell])

        self.check_repeatable()
        raise self._refusal(self.catalog.describe(cell), _culprits(fails, base, base + self.points.step))

    def check_repeatable(self) -> None:
        """Refuse a function that no longer gives the model that was measured."""
        catalog = copy(self.catalog)
        again = self._vector(self.points.base, catalog)
        differs = self.fit._replace(values=catalog.padded(self.fit.values)).misses(self.points.base, again)
        if differs.any():
            place = catalog.describe(int(differs.argmax()))
            raise ModelError(
                f"{self.builder.name} gave two models for the same data: {place} differs. "
                "It draws random numbers, or reads something that has changed since from_builder."
            )

    def _refusal(self, place: str, entries: Sequence[int], evidence: str = "") -> ModelError:
        names = listing(self.layout.names[entry] for entry in entries)
        parameter = self.layout.block_at(entries[0]).name
        return ModelError(
            f"{place[0].upper()}{place[1:]} is not affine in {names}.{evidence}",
            hint=Hint(
                f"{self.builder.name} may add uncertain data and multiply them by constants or known data, "
                "but not by each other, and not pass them through max, min, round, int or if. Use a constant "
                "for a big-M. If it is affine where the data can be, declare that with ",
                Option("ranges", {parameter: (..., ...)}),
                f". {_FROM_MODELS}",
            ),
        )


def _culprits(fails: Callable[[Floats], bool], start: Floats, end: Floats) -> list[int]:
    """A few entries whose move from `start` to `end` is enough to make it fail.

    Bisection finds the shortest run of entries that fails. Its last is needed, and the search repeats.
    """
    needed: list[int] = []

    def fails_with(count: int) -> bool:
        moved = [*needed, *range(count)]
        trial = start.copy()
        trial[moved] = end[moved]
        try:
            return fails(trial)
        except LeoptError:
            return False

    most = len(start)
    while most and not (needed and fails_with(0)):
        if len(needed) == 3:
            return sorted([*needed, *range(most)])
        least = 0
        while most - least > 1:
            middle = (least + most) // 2
            least, most = (least, middle) if fails_with(middle) else (middle, most)
        most -= 1
        needed.append(most)
    return sorted(needed)
