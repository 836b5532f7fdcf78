"""When each random entry of a multistage file is revealed and when it acts, and the process that follows.

A group that is revealed in the one period where it acts is independent of the past. Any other group links
periods: it has a node in each for whatever is known of it, and the process has one for each combination.
"""

import math
from collections.abc import Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np

from leopt.core import Booleans, Distribution, Floats, Independent, Integers, Scenarios, listing, sums
from leopt.core.multistage.graph import Graph
from leopt.core.multistage.process import Layer, Process
from leopt.core.multistage.scenario_tree import ScenarioTree
from leopt.formats.smps.build_problem import RandomEntry
from leopt.formats.smps.stoch_file import StochFile
from leopt.formats.smps.time_file import StageSplit

MAX_ARCS = 2_000_000


class Group(NamedTuple):
    """Entries of ξ that vary together, each with the line that first names it."""

    line: int
    entries: Integers
    lines: list[int]
    distribution: Distribution


class _Step(NamedTuple):
    """A period of some linked groups: a row of values for each node, and the arcs that reach them."""

    values: Floats
    parent: Integers
    child: Integers
    probability: Floats


class _Linked(NamedTuple):
    group: Group
    table: Scenarios
    nodes: Integers
    """By period and realization: a number that those share which cannot yet be told apart."""


def jointly(parts: Sequence[Distribution]) -> Distribution:
    if not parts:
        return Scenarios(np.zeros((1, 0)), exact=True)
    return parts[0] if len(parts) == 1 and isinstance(parts[0], Scenarios) else Independent(parts)


class Timing:
    def __init__(
        self, stoch: StochFile, split: StageSplit, randoms: Sequence[RandomEntry], groups: Sequence[Group]
    ) -> None:
        self._stoch = stoch
        self._split = split
        self._randoms = randoms
        self._stages = {name.casefold(): stage for stage, name in enumerate(split.names)}
        self._alone: list[Group] = []
        self._linked: list[_Linked] = []
        self.notes: list[str] = []
        self.acts = np.array([max(split.stage(random.coefficient), 1) for random in randoms], np.int64)
        """Each entry's period: that of its row or column, or a later one that reveals a cost."""
        self._first_seen = self.acts.copy()
        for group in groups:
            if stoch.branches and group.line == stoch.branches[0].line:
                self._add_tree(group)
            else:
                self._add_block(group)
        if early := np.flatnonzero(self._first_seen < self.acts).tolist():
            names = listing((randoms[entry].name for entry in early), 4)
            self.notes.append(f"These are revealed in an earlier period than they act in: {names}.")

    def seen(self, period: int) -> Booleans:
        """Which entries are in a period's outcome."""
        return (self._first_seen <= period) & (period <= self.acts)

    def _reveal(self, group: Group, revealed: Integers) -> None:
        """Only a cost can wait for its value."""
        for slot in np.flatnonzero(revealed > self.acts[group.entries]).tolist():
            entry = group.entries[slot]
            random = self._randoms[entry]
            if not random.coefficient.is_cost:
                names = self._split.names
                raise self._stoch.source.error(
                    group.lines[slot],
                    f"{random.name} is needed in period {names[self.acts[entry]]!r}, but this file reveals "
                    f"it only in {names[revealed[slot]]!r}.",
                )
            self.acts[entry] = self._first_seen[entry] = revealed[slot]

    def _add_block(self, group: Group) -> None:
        source = self._stoch.source
        earliest = int(self.acts[group.entries].min())
        revealed = self._stages.get(self._stoch.periods.get(group.line, "").casefold(), earliest)
        if revealed == 0 and earliest > 1:
            raise source.error(group.line, "nothing random can be revealed in the first period.")
        revealed = max(revealed, 1)
        self._reveal(group, np.full(len(group.entries), revealed))
        self._first_seen[group.entries] = revealed
        last = self.acts[group.entries].max()
        if last == revealed:
            self._alone.append(group)
            return
        if group.distribution.size == math.inf:
            raise source.error(
                group.line,
                f"{self._randoms[group.entries[0]].name} is continuous, so it must be revealed in the period "
                f"of its row or column, {self._split.names[last]!r}.",
            )
        table = group.distribution.enumerate()
        periods = np.arange(len(self._split.names))
        nodes = np.outer((revealed <= periods) & (periods <= last), np.arange(len(table)))
        self._linked.append(_Linked(group, table, nodes))

    def _add_tree(self, group: Group) -> None:
        table = group.distribution.enumerate()
        branches = self._stoch.branches
        stages = self._branching(group, table.values)
        nodes = np.full((len(branches) + 1, len(self._split.names)), -1)  # the last row is the core's
        for scenario, branch in enumerate(branches):
            nodes[scenario] = nodes[branch.parent]
            nodes[scenario, max(stages[scenario], 1) :] = scenario
        nodes = nodes[:-1].T
        possible = table.weights > 0
        values = table.values[possible]
        revealed = np.zeros(len(group.entries), np.int64)
        for shared in nodes[:, possible]:
            _, first, node = np.unique(shared, return_index=True, return_inverse=True)
            revealed += (values != values[first[node]]).any(axis=0)
        self._reveal(group, revealed)
        self._linked.append(_Linked(group, table, nodes))

    def _branching(self, group: Group, values: Floats) -> list[int]:
        """The period in which each scenario parts from its parent.

        A name that the time file lacks means the first period in which any scenario of that name differs.
        """
        branches = self._stoch.branches
        keys = [branch.period.casefold() or f"line {branch.line}" for branch in branches]
        in_core = [self._stoch.core.value(self._randoms[entry].coefficient) for entry in group.entries]
        last = len(self._split.names) - 1
        guessed: dict[str, int] = {}
        for own, branch, key in zip(values, branches, keys, strict=True):
            if key not in self._stages:
                differs = own != (values[branch.parent] if branch.parent >= 0 else in_core)
                guessed[key] = int(self.acts[group.entries[differs]].min(initial=guessed.get(key, last)))
        if guessed:
            self.notes.append(
                "Scenarios name periods that the time file lacks, so they branch where they first differ."
            )
        stages = self._stages | guessed
        return [stages[key] for key in keys]

    def process(self) -> Process | list[Distribution]:
        periods = range(len(self._split.names))
        independent: list[list[Group]] = [[] for _ in periods]
        for group in self._alone:
            independent[self.acts[group.entries[0]]].append(group)
        if not self._linked:
            return [jointly([group.distribution for group in groups]) for groups in independent]
        layers = [self._layer(period, independent[period]) for period in periods]
        if any(len(layer.child) > len(layer.nodes) for layer in layers):
            return Graph(layers)
        orders = [(layer, np.argsort(layer.child)) for layer in layers]
        return ScenarioTree.from_parents(
            [layer.nodes for layer in layers],
            [layer.parent[order] for layer, order in orders],
            [layer.probability[order] for layer, order in orders],
        )

    def _layer(self, period: int, independent: Sequence[Group]) -> Layer:
        seen = self.seen(period)
        steps = [_step(linked, period, seen[linked.group.entries]) for linked in self._linked]
        if math.prod(len(step.child) for step in steps) > MAX_ARCS:
            raise self._stoch.source.error(
                self._linked[-1].group.line,
                f"what is known in period {self._split.names[period]!r} of the later ones takes more than "
                f"{MAX_ARCS:,} combinations of values, which is the limit.",
            )
        step = reduce(_product, steps)
        linked = [entry for one in self._linked for entry in one.group.entries.tolist() if seen[entry]]
        entries = [*linked, *(entry for group in independent for entry in group.entries.tolist())]
        names = [self._randoms[entry].name for entry in entries]
        rest = [group.distribution for group in independent]
        nodes: list[Distribution] = []
        for values in step.values:
            known = Scenarios(values[np.newaxis], exact=True, columns=names[: len(linked)])
            nodes.append(Independent([known, *rest] if linked else rest, names) if rest else known)
        order = np.argsort(step.parent, kind="stable")
        return Layer(nodes, step.parent[order], step.child[order], step.probability[order])


def _step(linked: _Linked, period: int, seen: Booleans) -> _Step:
    possible = np.flatnonzero(linked.table.weights)
    _, before = np.unique(linked.nodes[max(period - 1, 0), possible], return_inverse=True)
    _, first, after = np.unique(linked.nodes[period, possible], return_index=True, return_inverse=True)
    arcs, arc = np.unique(before * len(first) + after, return_inverse=True)
    parent, child = np.divmod(arcs, len(first))
    mass = sums(arc, linked.table.weights[possible], len(arcs))
    values = linked.table.values[np.ix_(possible[first], np.flatnonzero(seen))]
    return _Step(values, parent, child, mass / np.bincount(parent, mass)[parent])


def _product(one: _Step, other: _Step) -> _Step:
    count = len(other.values)
    return _Step(
        values=np.hstack([one.values.repeat(count, axis=0), np.tile(other.values, (len(one.values), 1))]),
        parent=np.add.outer(one.parent * (other.parent.max() + 1), other.parent).ravel(),
        child=np.add.outer(one.child * count, other.child).ravel(),
        probability=np.outer(one.probability, other.probability).ravel(),
    )
