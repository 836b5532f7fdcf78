"""How periods hand on their state: which parameters each receives, and what it passes to the next."""

from __future__ import annotations

from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property

import numpy as np

from leopt.core.affine import Affine, AffineMatrix
from leopt.core.arrays import Floats, Integers
from leopt.core.errors import InputError, ModelError, listing, located
from leopt.core.layout import Block, Layout
from leopt.core.multistage.free_state import check_balances
from leopt.core.multistage.period import Period
from leopt.core.problem import Problem, next_value_name


@dataclass(frozen=True, eq=False)
class Link:
    """A period at its place in the horizon, before its known data are set."""

    problem: Problem
    """The user's own."""
    incoming: Layout
    outgoing: Layout
    linked: Problem
    """As `Dynamics.linked` gives it."""
    next_rows: Integers
    """For each entry of `outgoing`, the row of the second stage that holds its value."""

    @cached_property
    def parameters(self) -> Layout:
        """Its known parameters, apart from the state."""
        return self.linked.parameters

    def period(self, known: Mapping[str, Floats]) -> Period:
        """`known` has a rightly shaped value for each of its `parameters`."""
        bound = self._bound(known)
        second = bound.second
        constraints, kept = self._constraints
        width = len(bound.first.cost)
        before = bound.technology.take_rows(self.next_rows)
        after = second.matrix.take_rows(self.next_rows)
        transition = AffineMatrix(
            shape=(len(self.next_rows), width + len(second.cost)),
            row=np.concatenate([before.row, after.row]),
            column=np.concatenate([before.column, width + after.column]),
            values=Affine.join([before.values, after.values]),
        )
        stage = replace(
            second,
            constraints=constraints,
            matrix=second.matrix.take_rows(kept),
            row_lower=second.row_lower.take(kept),
            row_upper=second.row_upper.take(kept),
            cones=tuple(cone._replace(rows=kept.searchsorted(cone.rows)) for cone in second.cones),
        )
        technology = bound.technology.take_rows(kept)
        period = Period(
            # Only a builder's problem has a template once it is bound, which goes on checking its outcomes.
            problem=replace(bound, second=stage, technology=technology, known=known, dynamics=None),
            incoming=self.incoming,
            outgoing=self.outgoing,
            transition=transition,
            drift=second.row_lower.take(self.next_rows).times(-1.0),
        )
        check_balances(period)
        return period

    def as_written(self, known: Mapping[str, Floats]) -> Problem:
        """For a check against its snapshot, in which the state and its next values are the user's own."""
        bound = self._bound(known)
        names = set(map(next_value_name, self.problem.state.by_name))
        first = replace(bound.first, variables=_as_own(bound.first.variables, self.incoming.by_name))
        second = replace(bound.second, constraints=_as_own(bound.second.constraints, names))
        return replace(bound, first=first, second=second, known=known).with_snapshot(self.linked.snapshot)

    def _bound(self, known: Mapping[str, Floats]) -> Problem:
        template = self.linked.template
        return template.bind(known) if template else self.linked

    @cached_property
    def _constraints(self) -> tuple[Layout, Integers]:
        """The blocks and rows of the second stage that hold no next value."""
        names = set(map(next_value_name, self.problem.state.by_name))
        blocks = self.linked.second.constraints.blocks
        is_kept = np.array([block.name not in names for block in blocks], bool)
        rows = np.flatnonzero(is_kept.repeat([block.size for block in blocks]))
        return Layout(block for block in blocks if block.name not in names), rows


@dataclass(frozen=True, eq=False)
class ReadyLink(Link):
    """A period that came linked. Its known parameters can take no other values."""

    ready: Period
    fixed: Layout

    @staticmethod
    def of(period: Period, parameters: Layout) -> ReadyLink:
        """`parameters` has the labels of its known data."""
        problem = period.problem
        blocks = {(block.name, block.shape): block for block in parameters.blocks}
        shapes = [(name, value.shape) for name, value in problem.known.items()]
        fixed = Layout(blocks.get(key, Block(*key)) for key in shapes)
        no_rows = np.zeros(0, np.int64)
        return ReadyLink(problem, period.incoming, period.outgoing, problem, no_rows, period, fixed)

    @cached_property
    def parameters(self) -> Layout:
        return self.fixed

    def period(self, known: Mapping[str, Floats]) -> Period:
        if others := [name for name in known if not np.array_equal(known[name], self.problem.known[name])]:
            raise InputError(f"It was saved with other values of {listing(others)}, which cannot change now.")
        return self.ready


def _as_own(layout: Layout, names: Container[str]) -> Layout:
    return Layout(
        block._replace(auxiliary=False) if block.name in names else block for block in layout.blocks
    )


def link(problems: Sequence[Problem], is_endless: bool) -> list[Link]:
    """One for each period. Periods that are alike, and lie between like neighbours, share theirs."""
    names = _incoming_names(problems, is_endless)
    layout = cache(lambda problem, own: Layout(problem.parameters.by_name[name][0] for name in own))
    incoming = [layout(problem, own) for problem, own in zip(problems, names, strict=True)]
    closing = incoming[0] if is_endless else _closing(problems[-1].state, incoming[-1])
    links: dict[tuple[Problem, Layout, Layout], Link] = {}
    keys = list(zip(problems, incoming, [*incoming[1:], closing], strict=True))
    for t, key in enumerate(keys):
        if key not in links:
            with located(f"Period {t}"):
                links[key] = _link(*key)
    return [links[key] for key in keys]


def _closing(state: Layout, incoming: Layout) -> Layout:
    """What the last period leaves. If that is like what it receives, the same declared range holds for it."""
    values = {block.name: block for block in state.blocks}
    fits = [own.name in values and _fits(values[own.name], own) for own in incoming.blocks]
    return incoming if fits and all(fits) else state


def _fits(value: Block, parameter: Block) -> bool:
    return value.shape == parameter.shape or value.size == parameter.size == 1


def _incoming_names(problems: Sequence[Problem], is_endless: bool) -> list[tuple[str, ...]]:
    """For each period, the parameters that are states. Those of period 0 take the start."""
    distinct = list(dict.fromkeys(problems))
    states = dict.fromkeys(name for problem in distinct for name in problem.state.by_name)
    parameters = dict.fromkeys(name for problem in distinct for name in problem.parameters.by_name)
    if unused := [name for name in states if name not in parameters]:
        raise InputError(
            f"state sets {listing(map(repr, unused))}, but no period uses a known parameter of that name. "
            f"They have: {listing(map(repr, parameters), 20) or 'none'}."
        )
    held = {own: tuple(name for name in own.parameters.by_name if name in states) for own in distinct}
    found = []
    begun = set(states) if is_endless else set()
    for t, problem in enumerate(problems):
        if t == 0 and not is_endless:
            found.append(held[problem])
            continue
        handed = problems[t - 1].state.by_name
        begun.update(handed)
        if dropped := [name for name in held[problem] if name in begun and name not in handed]:
            name = dropped[0]
            raise InputError(
                f"Period {t} starts from the state {name}, but period {(t - 1) % len(problems)} does not set "
                f"it. To hand it on unchanged, add {{{name}: {name}}} to that period's state=."
            )
        found.append(tuple(name for name in held[problem] if name in handed))
    return found


def _link(problem: Problem, incoming: Layout, outgoing: Layout) -> Link:
    problem.refuse_chance("Multistage", "each period's constraints must hold whatever happens.")
    problem.refuse_limits("Multistage", "each period's constraints must hold whatever happens.")
    if problem.dynamics is not None and (incoming.blocks or problem.state.blocks):
        linked = problem.dynamics.linked(tuple(incoming.by_name))
    elif incoming.blocks:
        raise ModelError(
            f"It cannot start from the state {listing(incoming.by_name)}.",
            hint="Build it with from_cvxpy or from_pyomo.",
        )
    else:
        linked = problem
    rows = [np.zeros(0, np.int64)]
    for block in outgoing.blocks:
        start = linked.second.constraints.by_name[next_value_name(block.name)][1].start
        rows.append(start + _order(problem.state.by_name[block.name][0], block))
    return Link(problem, incoming, outgoing, linked, np.concatenate(rows))


def _order(value: Block, parameter: Block) -> Integers:
    """For each entry of the next period's parameter, its place in the next value."""
    if not _fits(value, parameter):
        raise InputError(
            f"The next value of {value.name} has shape {value.shape}, but the parameter that the next period "
            f"takes it in has shape {parameter.shape}."
        )
    if not (value.labels and parameter.labels) or value.labels == parameter.labels or value.size == 1:
        return np.arange(value.size)
    what = f"The next value of {value.name} and the next period's parameter have different labels"
    return Layout([parameter]).match(Layout([value]).names, what)
