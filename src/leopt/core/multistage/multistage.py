"""`Multistage`."""

from __future__ import annotations

import copy
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any
from weakref import WeakValueDictionary

import numpy as np

from leopt.core.arguments import number, whole_number
from leopt.core.arrays import Floats
from leopt.core.errors import InputError, ModelError, counted, located
from leopt.core.layout import Block, Layout
from leopt.core.multistage.known import arranged, by_period, check_same_dates, row_labels
from leopt.core.multistage.links import Link, ReadyLink, link
from leopt.core.multistage.period import Period
from leopt.core.problem import Problem, check_known_names, no_known_value

MAX_PERIODS = 100_000  # over ten years of hours
_CHECKED_AT_ONCE = 500  # periods whose known data are tried as the model is built: about 0.1 s
_CACHES = "_alike", "_periods", "_blocks"


class Multistage:
    """A model that is decided again and again, each period from the state that the one before left.

    Periods count from 0. The objective is the sum of theirs, with period `t` weighed by `discount ** t`.

    Args:
        period: A problem built with `state=`, or a list of them, which repeats if there are more periods.
            Its `first_stage` is decided before that period's outcome, and its other variables after.
        periods: How many. A list has its own length by default. None is an endless horizon, which needs a
            discount.
        discount: What a unit of the objective is worth one period earlier, above 0 and at most 1.
        known: Values by parameter name. That of a state is its start. Any other may have a leading axis of
            periods, as an array, a list, a Series, or a DataFrame with a row for each period. A value of
            the parameter's own shape holds for all periods.

    Raises:
        InputError: The periods' states do not meet, or a known value does not fit.
        ModelError: A period is not convex in its state and variables together, or has a chance constraint.

    Attributes:
        periods: How many, or None for an endless horizon.
        maximize: Whether the periods maximize.
        notes: What the user should hear about how the model was read.
        sources: The files that it was read from.
        row_labels: By name, the index of each known table by period. Its dates tie the periods to a history.
    """

    periods: int | None
    discount: float
    maximize: bool
    notes: tuple[str, ...]
    sources: tuple[Path, ...]
    row_labels: dict[str, Any]

    def __init__(
        self,
        period: Problem | Sequence[Problem],
        periods: int | None = ...,  # type: ignore[assignment]
        discount: float = 1.0,
        known: Mapping[str, Any] | None = None,
    ) -> None:
        problems = _listed(period)
        if periods is ...:
            periods = None if isinstance(period, Problem) else len(problems)
        self._set_horizon(periods, discount, len(problems))
        horizon = [problems[t % len(problems)] for t in range(self.periods or len(problems))]
        self._set_links(link(horizon, is_endless=self.periods is None), len(problems))
        self._set_known(known)
        for t in range(min(self.cycle, _CHECKED_AT_ONCE)):
            if not self._missing(t):
                self.period(t)

    @classmethod
    def of_periods(
        cls,
        periods: Sequence[Period],
        start: Floats,
        discount: float = 1.0,
        notes: Iterable[str] = (),
        sources: Iterable[Path] = (),
        is_endless: bool = False,
        parameters: Layout | None = None,
    ) -> Multistage:
        """From periods that are linked already, as files hold them. Only their start can be set."""
        model = cls.__new__(cls)
        model._set_horizon(None if is_endless else len(periods), discount, len(periods))
        links = {period: ReadyLink.of(period, parameters or Layout()) for period in periods}
        model._set_links([links[period] for period in periods], len(periods))
        spans = periods[0].incoming.spans()
        model._set_known({block.name: np.reshape(start[span], block.shape) for block, span in spans})
        model.notes = tuple(dict.fromkeys([*notes, *model.notes]))
        model.sources = tuple(dict.fromkeys([*sources, *model.sources]))
        return model

    def _set_horizon(self, periods: Any, discount: Any, listed: int) -> None:
        if isinstance(periods, bool):
            raise InputError(f"periods must be a whole number or None, not {periods}.")
        self.periods = None if periods is None else whole_number("periods", periods, 1, MAX_PERIODS)
        self.discount = number("discount", discount, 0, 1)
        if self.discount == 0:
            raise InputError("discount is the weight of the next period, such as 0.99, and cannot be 0.")
        if self.periods is None and self.discount == 1:
            raise InputError(
                "An endless horizon has no finite total without a discount. Give a number of periods, as in "
                "periods=12, or a discount below 1, as in periods=None, discount=0.95."
            )
        if listed > (self.periods or MAX_PERIODS):
            raise InputError(
                f"The list has {listed:,} periods, but only {self.periods or MAX_PERIODS:,} fit."
            )

    def _set_links(self, links: list[Link], listed: int) -> None:
        problems = [own.problem for own in dict.fromkeys(links)]
        self.maximize = problems[0].maximize
        if others := [t for t, own in enumerate(links) if own.problem.maximize != self.maximize]:
            senses = ("maximizes", "minimizes") if self.maximize else ("minimizes", "maximizes")
            raise ModelError(
                f"Period 0 {senses[0]}, but period {others[0]} {senses[1]}. Negate one of the objectives."
            )
        self.notes = tuple(dict.fromkeys(note for problem in problems for note in problem.notes))
        self.sources = tuple(dict.fromkeys(source for problem in problems for source in problem.sources))
        self._links = links
        self._listed = listed
        self._constant: dict[str, Any] = {}
        self._varying: dict[str, list[Any]] = {}
        self.row_labels = {}

    def _set_known(self, known: Mapping[str, Any] | None) -> None:
        """In new dictionaries, since a copy shares the old ones."""
        check_known_names(known, self._blocks)
        self._constant = dict(self._constant)
        self._varying = dict(self._varying)
        self.row_labels = dict(self.row_labels)
        states = {name for own in dict.fromkeys(self._links) for name in own.incoming.by_name}
        for name, value in (known or {}).items():
            what = f"known[{name!r}]"
            blocks = self._blocks[name]
            series = None if name in states else by_period(value, blocks, what)
            self._constant.pop(name, None)
            self._varying.pop(name, None)
            self.row_labels.pop(name, None)
            if series is None:
                self._constant[name] = self._checked_constant(name, value, name in states)
            else:
                self._varying[name] = self._checked_series(copy.deepcopy(series), what)
                if (labels := row_labels(value)) is not None:
                    self.row_labels[name] = labels
        check_same_dates(self.row_labels)
        if self.cycle > MAX_PERIODS:
            raise InputError(
                f"The periods and their known data repeat only after {self.cycle:,} periods, and the limit "
                f"is {MAX_PERIODS:,}. Give them all the same length."
            )
        if not set(self._links[0].incoming.by_name).intersection(self._missing(0, with_state=True)):
            self._check_start()

    def _checked_constant(self, name: str, value: Any, is_state: bool) -> Any:
        """A copy that later changes to the user's array do not reach."""
        what = f"known[{name!r}]"
        blocks = self._blocks[name]
        if not is_state:
            values = [arranged(value, block, what) for block in blocks]
            return values[0] if len(blocks) == 1 else copy.deepcopy(value)
        first = next(t for t, own in enumerate(self._links) if _has(own, name))
        if first and name in self._links[first].incoming.by_name:
            raise InputError(
                f"{what} has no effect: period {first - 1} sets {name} before any period uses it."
            )
        try:
            return arranged(value, blocks[0], what)
        except InputError as error:
            error.advise(f"{name} is a state, so give only the value that it starts from.")
            raise

    def _checked_series(self, series: list[Any], what: str) -> list[Any]:
        if not series or (self.periods is not None and len(series) not in (self.periods, self._listed)):
            raise InputError(
                f"{what} has values for {counted(len(series), 'period')}, but the model has "
                f"{self.periods or 'no end'}. Give one value for all periods, or one for each."
            )
        return series

    def _check_start(self) -> None:
        start = self.start
        own = self._links[0]
        first = own.linked.first
        lower, upper = (limits.base[len(limits) - len(start) :] for limits in (first.lower, first.upper))
        outside = np.flatnonzero((start < lower) | (start > upper) | np.isinf(start))
        if outside.size:
            entry = outside[0]
            raise InputError(
                f"The start {own.incoming.describe(start, [entry])} must be finite, and within its declared "
                f"range [{lower[entry]:g}, {upper[entry]:g}]."
            )

    def __repr__(self) -> str:
        horizon = "endless" if self.periods is None else counted(self.periods, "period")
        discount = f", discount {self.discount:g}" if self.discount < 1 else ""
        size = max(own.incoming.size for own in self._links)
        sense = "maximize" if self.maximize else "minimize"
        return f"<Multistage: {sense}, {horizon}{discount}, state of {size}>"

    def __deepcopy__(self, memo: object) -> Multistage:
        return self

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name not in _CACHES}

    @cached_property
    def _alike(self) -> WeakValueDictionary[tuple[Any, ...], Period]:
        """The periods in use, by their link and known data. Models that derive from this one share it."""
        return WeakValueDictionary()

    @cached_property
    def _periods(self) -> dict[int, Period]:
        return {}

    @cached_property
    def _blocks(self) -> dict[str, list[Block]]:
        """The shapes and labels that each known parameter has in some period, the earliest first."""
        found: dict[str, dict[Block, None]] = {}
        for own in dict.fromkeys(self._links):
            for block in (*own.incoming.blocks, *own.parameters.blocks):
                found.setdefault(block.name, {})[block] = None
        return {name: list(blocks) for name, blocks in found.items()}

    @property
    def cycle(self) -> int:
        """The number of periods, or that after which an endless horizon repeats."""
        return self.periods or math.lcm(len(self._links), *map(len, self._varying.values()))

    @property
    def parameters(self) -> Layout:
        """The known parameters that `given` can set, the state among them."""
        return Layout(blocks[0] for blocks in self._blocks.values())

    @property
    def known(self) -> dict[str, Any]:
        """The known data that it was given. One that changes has a list, with a value for each period."""
        return self._constant | self._varying

    @property
    def start(self) -> Floats:
        """The state that period 0 starts from, flattened."""
        values = self._values(0, self._links[0].incoming, {})
        return np.concatenate([[], *(value.ravel() for value in values.values())])

    def problem(self, t: int) -> Problem:
        """One period as a two-stage problem with its known data.

        Args:
            t: The period, from 0.

        Returns:
            The problem. Its state is a known parameter, which holds the start until `given` sets another.
            While a known value is missing, it has only its names and shapes. A period that was read from a
            file has its state among its variables instead.
        """
        own = self._link(t)
        with located(f"Period {t}"):
            parameters = own.problem.parameters.blocks
            absent = self._missing(t, with_state=True)
            values = self._values(t, Layout(block for block in parameters if block.name not in absent), {})
            if absent and parameters:
                return replace(own.problem, known=values).with_snapshot(own.problem.snapshot)
            return own.problem.given(values)

    def period(self, t: int, known: Mapping[str, Any] | None = None) -> Period:
        """Period `t` as solvers see it. Periods that are alike give the same object.

        `known` replaces this period's known data. Any state in it is passed over.
        """
        own = self._link(t)
        check_known_names(known, self._blocks)
        is_plain = not known or own.parameters.by_name.keys().isdisjoint(known)
        if is_plain and t % self.cycle in self._periods:
            return self._periods[t % self.cycle]
        with located(f"Period {t}"):
            values = self._values(t, own.parameters, known or {})
            key = own, *(value.tobytes() for value in values.values())
            period = self._alike.get(key) or own.period(values)
        self._alike[key] = period
        if is_plain:
            self._periods[t % self.cycle] = period
        return period

    def as_written(self) -> dict[int, Problem]:
        """The first period of each of the user's models, in a form to compare with its snapshot."""
        firsts: dict[Problem, int] = {}
        for t, own in enumerate(self._links):
            if own.linked.snapshot is not None:
                firsts.setdefault(own.linked, t)
        links = {t: self._links[t] for t in firsts.values()}
        return {t: own.as_written(self._values(t, own.parameters, {})) for t, own in links.items()}

    def given(self, known: Mapping[str, Any] | None = None) -> Multistage:
        """The model with other known data.

        Args:
            known: Values by name, as the class takes them. A parameter that is left out keeps its value.

        Returns:
            A new model.

        Raises:
            InputError: A name is unknown, or a value does not fit.
        """
        if known is None:
            return self
        model = self._copy()
        model._set_known(known)
        return model

    def following(
        self, t: int, periods: int | None = None, known: Mapping[str, Any] | None = None
    ) -> Multistage:
        """The model from period `t` on, which becomes its period 0.

        Args:
            t: The first period to keep.
            periods: How many to keep. By default it keeps all that are left.
            known: The state that period `t` starts from, and any known data to replace.

        Returns:
            A new model.

        Raises:
            InputError: The model has no such periods, or a known value does not fit.
        """
        self._link(t)
        left = None if self.periods is None else self.periods - t
        model = self._copy()
        model.periods = left if periods is None else whole_number("periods", periods, 1, left or MAX_PERIODS)

        def shifted(series: list[Any]) -> list[Any]:
            return [series[(t + step) % len(series)] for step in range(model.periods or len(series))]

        model._links = shifted(self._links)
        model._listed = len(model._links)
        model.row_labels = {}  # the caller has said which period comes first
        model._varying = {name: shifted(series) for name, series in self._varying.items()}
        # The start is no guess at a later state, if that has another shape.
        model._constant = {name: value for name, value in self._constant.items() if self._has_start(t, name)}
        # Data for periods that were cut off are no mistake.
        model._set_known(
            {
                name: value
                for name, value in (known or {}).items()
                if name in model._blocks or name not in self._blocks
            }
        )
        return model

    def _copy(self) -> Multistage:
        model = copy.copy(self)
        vars(model)["_alike"] = self._alike
        return model

    def _link(self, t: int) -> Link:
        last = math.inf if self.periods is None else self.periods - 1
        return self._links[whole_number("period", t, 0, last) % len(self._links)]

    def _has_start(self, t: int, name: str) -> bool:
        """Whether the one value that was given for this parameter can stand for it in period `t`."""
        state = self._link(t).incoming.by_name.get(name)
        return name in self._constant and (state is None or state[0] == self._blocks[name][0])

    def _missing(self, t: int, with_state: bool = False) -> list[str]:
        own = self._link(t)
        names = [*own.parameters.by_name, *(own.incoming.by_name if with_state else ())]
        return [
            name
            for name in names
            if not (name in self._varying or self._has_start(t, name) or name in own.problem.known)
        ]

    def _values(self, t: int, parameters: Layout, known: Mapping[str, Any]) -> dict[str, Floats]:
        """Of these parameters in period `t`: from `known`, or else as given, or else the problem's own."""
        own = self._link(t).problem.known
        values = {}
        for block in parameters.blocks:
            name = block.name
            if name in known:
                value = known[name]
            elif name in self._varying:
                value = self._varying[name][t % len(self._varying[name])]
            elif self._has_start(t, name):
                value = self._constant[name]
            elif name in own:
                value = own[name]
            else:
                continue
            values[name] = arranged(value, block, f"known[{name!r}]")
        if missing := [name for name in parameters.by_name if name not in values]:
            raise no_known_value(missing)
        return values


def _has(own: Link, name: str) -> bool:
    return name in own.incoming.by_name or name in own.parameters.by_name


def _listed(period: Any) -> list[Problem]:
    problems = list(period) if isinstance(period, list | tuple) else [period]
    if not problems:
        raise InputError("Multistage needs at least one period, but the list is empty.")
    for problem in problems:
        if not isinstance(problem, Problem):
            kind = f"{type(problem).__module__}.{type(problem).__name__}"
            raise InputError(
                f"Each period must be a leopt.Problem, but one is a {kind}. Build it with "
                "leopt.from_cvxpy(model, first_stage, uncertain, state=...)."
            )
    return problems
