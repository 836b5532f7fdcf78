"""Outcomes that depend on the past through a few states."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from leopt.core.arguments import check_switch
from leopt.core.arrays import Floats, Integers, finite_numbers
from leopt.core.distributions.base import Distribution
from leopt.core.errors import InputError, counted, listing, located
from leopt.core.layout import Layout
from leopt.core.multistage.nodes import as_node, check_probabilities, nearest
from leopt.core.multistage.process import Layer, Process


class States(NamedTuple):
    names: list[Hashable]
    nodes: list[Distribution]

    @property
    def is_named(self) -> bool:
        return self.names != list(range(len(self.names)))


class MarkovChain(Process):
    """A process that moves between states, each with its own outcome. A period's state is seen with it.

    Args:
        states: A list, a dict by name, or a DataFrame with a row for each state. A state's outcome is a
            number, a vector, a dict by parameter name, or a distribution. States without names count from 0.
        transition: A matrix whose row holds the probabilities of the next period's states. A DataFrame or a
            dict of dicts meets the states by name. In a list of matrices, matrix `t` leads from period `t` to
            the next. In an endless horizon the list repeats, so its last matrix leads back to the start.
        start: The state of period 0, or the probabilities of its states. It is needless if there is only one.
        by_period: Whether `states` is a list with the states of each period, which may differ in number.

    Raises:
        InputError: Probabilities do not sum to 1, or a matrix does not fit the states.

    Examples:
        >>> rain = {"wet": leopt.Normal(80, 10), "dry": leopt.Normal(30, 5)}
        >>> leopt.MarkovChain(rain, [[0.75, 0.25], [0.4, 0.6]], start="wet")
        <MarkovChain: 2 states>
        >>> steps = [[[0.6, 0.4]], [[0.6, 0.4], [0.3, 0.7]]]
        >>> prices = leopt.MarkovChain([[1], [2, 1], [3, 4]], steps, by_period=True)
    """

    def __init__(self, states: Any, transition: Any, start: Any = None, *, by_period: bool = False) -> None:
        check_switch("by_period", by_period)
        if by_period and not (isinstance(states, list | tuple | np.ndarray) and len(states)):
            raise InputError("With by_period=True, states must be a list with the states of each period.")
        self._states = []
        for period, given in enumerate(states if by_period else [states]):
            with located(f"states[{period}]" if by_period else "states"):
                self._states.append(_read_states(given))
        is_listed = _is_list_of_matrices(transition)
        count = len(self._states)
        if by_period and is_listed and len(transition) not in (count - 1, count):
            raise InputError(
                f"There are states for {counted(count, 'period')}, which take {count - 1} transition "
                f"matrices, or {count} in an endless horizon, but transition has {len(transition)}."
            )
        # One matrix serves every step, but leads from the last period to the first only where it fits.
        goes_round = set(self._states[0].names) == set(self._states[-1].names)
        steps = transition if is_listed else [transition] * (count if goes_round else count - 1)
        self._matrices = []
        for period, given in enumerate(steps):
            with located(f"transition[{period}]" if is_listed else "transition"):
                self._matrices.append(_read_matrix(given, self._at(period), self._at(period + 1)))
        self._periods = len(steps) + 1 if is_listed else count if by_period else None
        self._is_listed = is_listed
        self._start = _read_start(start, self._states[0])
        self._reached = [np.flatnonzero(self._start)]

    def __repr__(self) -> str:
        return f"<MarkovChain: {counted(max(len(states.names) for states in self._states), 'state')}>"

    def _at(self, period: int) -> States:
        return self._states[period % len(self._states)]

    def _rows(self, period: int) -> Floats:
        """The probabilities of a period's states, from each state that can be reached in the one before."""
        if period == 0:
            return self._start[np.newaxis]
        return np.asarray(self._matrices[(period - 1) % len(self._matrices)][self._reachable(period - 1)])

    def _reachable(self, period: int) -> Integers:
        reached = self._reached
        for t in range(len(reached), period + 1):
            matrix = self._matrices[(t - 1) % len(self._matrices)]
            # Unlike `append`, this does no harm if another thread has just done the same.
            reached[t : t + 1] = [np.flatnonzero(matrix[reached[t - 1]].any(axis=0))]
        return reached[period]

    def layer(self, period: int) -> Layer:
        reachable = self._reachable(period)
        rows = self._rows(period)[:, reachable]
        parent, child = np.nonzero(rows)
        return Layer([self._at(period).nodes[i] for i in reachable], parent, child, rows[parent, child])

    def names(self, period: int) -> Sequence[Hashable]:
        return [self._at(period).names[i] for i in self._reachable(period)]

    def check_horizon(self, periods: int | None) -> None:
        count = len(self._states)
        if periods is None:
            if len(self._matrices) < count:
                raise InputError(
                    "An endless horizon needs a transition matrix from the chain's last period to its first."
                )
        elif self._periods not in (None, periods) and self._is_listed:
            raise InputError(
                f"The model has {counted(periods, 'period')}, so transition needs a matrix for each of the "
                f"{periods - 1:,} steps between them, but it has {len(self._matrices):,}.",
                hint="The probabilities of period 0 go in start=.",
            )
        elif self._periods is not None and count not in (1, periods):
            raise InputError(f"The chain has states for {count:,} periods, but the model has {periods:,}.")

    def repetition(self) -> tuple[int, int]:
        seen: dict[tuple[int, bytes], int] = {}
        while True:
            period = len(seen)
            key = (period % len(self._matrices), self._reachable(period).tobytes())
            if key in seen:
                return seen[key] + 1, period - seen[key]
            seen[key] = period

    def locate(self, period: int, before: Integers, outcomes: Floats, uncertain: Layout) -> Integers:
        return nearest(self.layer(period), before, outcomes, uncertain, on_arcs=False)


def _read_states(given: Any) -> States:
    if hasattr(given, "columns") and hasattr(given, "iloc"):
        items = [(name, given.iloc[row]) for row, name in enumerate(given.index)]
    elif hasattr(given, "items"):
        items = list(given.items())
    elif isinstance(given, list | tuple | range) or np.ndim(given):
        items = list(enumerate(given))
    else:
        raise InputError(f"expected a list, a dict or a DataFrame of states, but got {given!r}.")
    names = [name for name, _ in items]
    if not names or len(set(names)) < len(names):
        raise InputError("two states have the same name." if names else "there are none.")
    nodes = []
    for name, value in items:
        with located(f"state {name!r}"):
            nodes.append(as_node(value))
    return States(names, nodes)


def _is_list_of_matrices(given: Any) -> bool:
    def depth(item: Any) -> int:
        if isinstance(item, Mapping):
            return 1 + depth(next(iter(item.values()), None))
        if isinstance(item, list | tuple):
            return 1 + depth(item[0] if item else None)
        return int(getattr(item, "ndim", 0))

    return isinstance(given, list | tuple | np.ndarray) and depth(given) == 3


def _by_name(given: Any, states: States, absent: Any) -> list[Any]:
    unknown = [name for name in given.keys() if name not in states.names]  # noqa: SIM118
    if unknown:
        raise InputError(
            f"there is no state {unknown[0]!r}. The states are {listing(map(repr, states.names))}."
        )
    return [given.get(name, absent) for name in states.names]


def _read_row(given: Any, states: States, what: str) -> Floats:
    row = finite_numbers(_by_name(given, states, 0.0) if hasattr(given, "keys") else given, what)
    if row.shape != (len(states.names),):
        raise InputError(f"{what} have shape {row.shape}, but there are {len(states.names)} states.")
    check_probabilities(row, np.full(len(row), row.sum()), lambda _: what)
    return np.asarray(row / row.sum())


def _read_matrix(given: Any, before: States, after: States) -> Floats:
    if hasattr(given, "iloc") and given.ndim == 2:
        is_counted = [list(axis) == list(range(len(axis))) for axis in given.axes]
        by_position = all(is_counted) and before.is_named and set(before.names) != set(given.index)
        given = given.to_numpy() if by_position else dict(given.iterrows())
    if isinstance(given, Mapping):
        given = _by_name(given, before, {})
    if not (isinstance(given, list | tuple) or np.ndim(given)):
        raise InputError(f"expected a matrix of probabilities, but got {given!r}.")
    if len(given) != len(before.names):
        raise InputError(
            f"the matrix has {counted(len(given), 'row')}, for {counted(len(before.names), 'state')}.",
            hint="If states lists the states of each period, say so with by_period=True.",
        )
    rows = zip(before.names, given, strict=True)
    return np.array([_read_row(row, after, f"the probabilities from state {name!r}") for name, row in rows])


def _read_start(start: Any, states: States) -> Floats:
    if start is None and len(states.names) > 1:
        raise InputError("Give start=: the chain's state in period 0, or the probabilities of its states.")
    if start is None:
        return np.ones(1)
    is_name = np.isscalar(start) or (isinstance(start, Hashable) and start in states.names)
    if isinstance(start, Real) and not states.is_named:
        for name, node in zip(states.names, states.nodes, strict=True):
            if name != start and node.size == 1 and node.mean.tolist() == [start]:
                raise InputError(
                    f"start={start} is the outcome of state {name}, but states without names go by position.",
                    hint="Name the states in a dict, or give start as their probabilities.",
                )
    with located("start"):
        return _read_row({start: 1.0} if is_name else start, states, "the probabilities")
