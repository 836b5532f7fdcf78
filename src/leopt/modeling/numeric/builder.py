"""The user's function from data to a model, and what is known about it at one value of the known data."""

from __future__ import annotations

import pickle
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from copy import copy
from typing import Any

import cloudpickle
import numpy as np

from leopt.core import Booleans, Floats, Hint, InputError, Layout, LeoptError, ModelError, Option, listing
from leopt.modeling.numeric.catalog import Catalog, StructureError
from leopt.modeling.numeric.data import Example
from leopt.modeling.numeric.model import NumericModel, library, library_of
from leopt.modeling.numeric.points import Points
from leopt.modeling.numeric.probing import Fit, Prober, Slopes, difference

_ACCURACY = 1e-11  # a slope that is less sure than this is measured again, over a longer step
_BETWEEN = 0.37  # of a step: off its middle, where an odd function would meet the line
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

    def freeze(self) -> None:
        """Keep later changes in a script or a notebook from reaching the function, if it can be copied."""
        with suppress(Exception):
            self._function = pickle.loads(cloudpickle.dumps(self._function))

    def model(self, data: Mapping[str, Floats]) -> NumericModel:
        made = self._function(**{name: own.like(np.ravel(data[name])) for name, own in self.examples.items()})
        if isinstance(made, tuple | list | dict):  # such as the model with its variables
            models = [one for one in (made.values() if isinstance(made, dict) else made) if library_of(one)]
            models = [one for one in models if library_of(one) != "mps"]
            made = models[0] if len(models) == 1 else made
        if library_of(made) is None:
            found = "None" if made is None else f"a {type(made).__name__}"
            raise InputError(f"{self.name} must return a PuLP, Pyomo, linopy or CVXPY model, not {found}.")
        return library(made).read(made)


class Dependence:
    """How the model's numbers depend on the entries of `layout`, while the other data are `fixed`."""

    def __init__(
        self, builder: Builder, layout: Layout, points: Points, fixed: Mapping[str, Floats], catalog: Catalog
    ) -> None:
        self.builder = builder
        self.layout = layout
        self.points = points
        self.fixed = fixed
        self.catalog = copy(catalog)
        self.fit = Fit(points.base, np.zeros(0), Slopes.none())

    def model_at(self, point: Floats) -> NumericModel:
        data = {**self.fixed, **{block.name: point[span] for block, span in self.layout.spans()}}
        try:
            with warnings.catch_warnings(action="ignore"):  # the first call, on the example, has shown them
                return self.builder.model(data)
        except Exception as error:
            failure = f"{type(error).__name__}: {error}"
            raise BuildError(
                f"{self.builder.name} fails at {self.layout.describe(point)}, with {failure}"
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

    def measure(self, earlier: Slopes) -> None:
        """Find the dependence near the example. `earlier` may hold slopes from other known data."""
        points = self.points
        values = self.catalog.filled(self._vector(points.base))
        stepped = self._vector(points.base + points.step)[: len(values)]
        if not len(earlier.output):
            self._check_line(values, stepped)
        self.fit = Prober(self._vector, points.base, values, points.step).fit(stepped, earlier)
        if not all(map(np.array_equal, self.fit.slopes, earlier)):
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
            prober = Prober(self._vector, points.base, self.fit.values, step)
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
        found = self._vector(point, catalog)
        fit = self.fit._replace(values=catalog.padded(self.fit.values))
        is_wrong = fit.misses(point, found)
        if not is_wrong.any():
            return
        cell = int(is_wrong.argmax())

        def fails(trial: Floats) -> bool:
            return bool(fit.misses(trial, self._vector(trial, catalog)[: len(found)])[cell])

        self._check_repeatable(fit.values, catalog)
        entries = _culprits(fails, fit.point, point)
        trial = fit.point.copy()
        trial[entries] = point[entries]
        value = self._vector(trial, catalog)[cell]
        where = self.layout.describe(trial, entries)
        evidence = f" At {where}, it is {value:.10g}, where a straight line gives {fit.at(trial)[cell]:.10g}."
        raise self._refusal(catalog.describe(cell), entries, evidence)

    def _check_line(self, values: Floats, stepped: Floats) -> None:
        """Most faults show at a point between these two, before a search that they would make long."""
        base = self.points.base

        def bent(end: Floats, at_end: Floats) -> Booleans:
            rise = np.nan_to_num(difference(at_end, values), posinf=0.0, neginf=0.0)
            cells = np.arange(len(values))
            line = Fit(np.zeros(1), values, Slopes(cells, 0 * cells, rise, 0 * rise))
            between = self._vector(base + _BETWEEN * (end - base))[: len(values)]
            return line.misses(np.array([_BETWEEN]), between)

        is_bent = bent(base + self.points.step, stepped)
        if not is_bent.any():
            return
        cell = int(is_bent.argmax())

        def fails(end: Floats) -> bool:
            return bool(bent(end, self._vector(end)[: len(values)])[cell])

        self._check_repeatable(values, self.catalog)
        raise self._refusal(self.catalog.describe(cell), _culprits(fails, base, base + self.points.step))

    def _check_repeatable(self, values: Floats, catalog: Catalog) -> None:
        again = self._vector(self.points.base, catalog)[: len(values)]
        differs = Fit(self.points.base, values, Slopes.none()).misses(self.points.base, again)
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
