"""Outcomes that depend on the whole past."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from leopt.core.arrays import Floats, Integers, finite_numbers, sums
from leopt.core.distributions.base import Distribution
from leopt.core.distributions.scenarios import Scenarios, names_probabilities
from leopt.core.errors import InputError, counted, listing, located
from leopt.core.multistage.graph import Graph
from leopt.core.multistage.nodes import as_node, certain, check_probabilities
from leopt.core.multistage.process import Layer


class ScenarioTree(Graph):
    """A process given by its paths. Paths that agree so far share a node, and so share their decisions.

    A path that has parted from all the others knows its own future. So sampled or historical paths, which
    part at once, make a tree with perfect foresight. Learn a process from those with `Prescriber`.

    A node goes by the number of any path through it, from 0.

    Args:
        paths: Shape `(n, periods, k)`, or `(n, periods)` for one uncertain number. In a list of paths, the
            periods may differ in width, and None stands for a period without an outcome. A DataFrame has a
            row for each path. Or it has an index or columns of `path` and `period`, and a column for each
            entry.
        weights: The paths' probabilities, which are scaled to sum to 1. By default they are equal. A Series
            meets a table's paths by label. A list follows their numbers, or else their order in the table.
        columns: Names for the `k` entries, by which they meet the model.

    Raises:
        InputError: The paths differ in length or hold a value that is not finite, or a weight is negative.

    Examples:
        >>> leopt.ScenarioTree([[100, 100, 100], [100, 100, 300], [100, 300, 300]], [0.3, 0.2, 0.5])
        <ScenarioTree: 6 nodes in 3 periods>
    """

    def __init__(self, paths: Any, weights: Any = None, *, columns: Sequence[Hashable] | None = None) -> None:
        if {"path", "period"} <= set(getattr(paths, "columns", ())):
            paths = paths.set_index(["path", "period"])
        if hasattr(paths, "iloc") and paths.index.nlevels > 1:
            tables = tables_by_period(paths)
            columns = getattr(paths, "columns", None) if columns is None else columns
            by_period = [Scenarios(table, what="The paths").values for table in tables]
            paths = tables[0]
        else:
            by_period = _read_paths(paths)
        if hasattr(weights, "iloc") and hasattr(paths, "iloc") and set(weights.index) == set(paths.index):
            weights = weights if weights.index.equals(paths.index) else weights.loc[paths.index]
        count = len(by_period[0])
        chances = Scenarios(paths if hasattr(paths, "iloc") else np.zeros(count), weights).weights
        kept = np.flatnonzero(chances)
        super().__init__([])
        self._named: list[Integers] = []  # by period, the node that each name stands for, or -1
        before = np.zeros(len(kept), np.int64)
        for outcomes in by_period:
            pasts = np.column_stack([before, outcomes.reshape(count, -1)[kept] + 0.0])  # -0.0 is 0.0
            _, first, node = np.unique(pasts, axis=0, return_index=True, return_inverse=True)
            parent = before[first]
            mass = sums(node.ravel(), chances[kept], len(first))
            nodes = [certain(outcomes[path], columns) for path in kept[first]]
            self._add(nodes, parent, mass, count, kept, node.ravel())
            before = node.ravel()

    @classmethod
    def from_parents(
        cls, outcomes: Sequence[Sequence[Any]], parents: Sequence[Any], probabilities: Sequence[Any]
    ) -> ScenarioTree:
        """A tree given node by node. Each argument has a list for each period, with an item for each node.

        Args:
            outcomes: A number, a vector or a distribution. Nodes stay apart even if these are equal.
            parents: The position of the node's parent in the period before, or 0 in period 0.
            probabilities: Of the node, once its parent is reached.

        Returns:
            The tree, in which a node goes by its position.

        Raises:
            InputError: A path ends early, or the probabilities after a parent do not sum to 1.
        """
        if not len(outcomes) == len(parents) == len(probabilities) > 0:
            raise InputError("outcomes, parents and probabilities each need one list for each period.")
        tree = cls.__new__(cls)
        tree._layers = []
        tree._named = []
        before = np.zeros(1, np.int64)
        for period, given in enumerate(outcomes):
            with located(f"Period {period} of the tree"):
                parent, chances = _read_arcs(parents[period], probabilities[period], len(given), before)
                kept = np.flatnonzero((chances > 0) & (before[parent] >= 0))
                kept = kept[np.argsort(before[parent[kept]], kind="stable")]
                nodes = [as_node(given[i]) for i in kept.tolist()]
            tree._add(nodes, before[parent[kept]], chances[kept], len(given), kept, np.arange(len(kept)))
            before = tree._named[-1]
        return tree

    def _add(
        self,
        nodes: Sequence[Distribution],
        parent: Integers,
        mass: Floats,
        names: int,
        kept: Integers,
        at: Integers,
    ) -> None:
        """Add a period. Of the `names` numbers that nodes go by, those `kept` stand for the nodes `at`."""
        probability = mass / np.bincount(parent, mass)[parent]
        self._layers.append(Layer(nodes, parent, np.arange(len(nodes)), probability))
        self._named.append(np.full(names, -1))
        self._named[-1][kept] = at

    def names(self, period: int) -> Sequence[Hashable]:
        nodes, first = np.unique(self._named[period], return_index=True)
        return list(first[nodes >= 0].tolist())

    def node(self, period: int, name: Hashable) -> int:
        named = self._named[period]
        if isinstance(name, int | np.integer) and 0 <= name < len(named) and named[name] >= 0:
            return int(named[name])
        return super().node(period, name)


def tables_by_period(table: Any) -> list[Any]:
    """From a table that is indexed by path and period. Numbered paths are sorted, and others keep order."""
    periods = table.index.unique(level=-1)
    is_text = not getattr(periods, "ordered", False) and any(isinstance(one, str) for one in periods)
    if is_text and list(periods) != sorted(periods, key=str):
        raise InputError(
            f"The periods of the paths are text, so their order is in doubt: {listing(map(repr, periods))}.",
            hint="Give them as numbers, dates or an ordered Categorical.",
        )
    paths = table.index.droplevel(-1).unique()
    paths = paths.sort_values() if paths.dtype.kind in "iuf" else paths
    tables = [own.droplevel(-1) for _, own in table.groupby(level=-1, sort=True, observed=True)]
    if not tables or table.index.has_duplicates or len(tables) * len(paths) != len(table):
        raise InputError("The table of paths needs one row for each path and period, with that index.")
    return [own.reindex(paths) for own in tables]


def _read_paths(paths: Any) -> list[Floats]:
    """For each period, a row of outcomes for each path."""
    shapes = "(n, periods, k) or (n, periods)"
    for column in filter(names_probabilities, getattr(paths, "columns", ())):
        raise InputError(
            f"Each column of the paths is a period, but one is called {column!r}.",
            hint="Take it out of the table, and give it as weights=.",
        )
    if not isinstance(paths, list | tuple):
        table = finite_numbers(paths, "The paths")
        if table.ndim < 2 or 0 in table.shape[:2]:
            raise InputError(f"The paths must have shape {shapes}, not {table.shape}.")
        return list(table.swapaxes(0, 1))
    if not paths or not all(hasattr(path, "__len__") and len(path) for path in paths):
        raise InputError(f"The paths must have shape {shapes}: a list with a list of outcomes for each path.")
    paths = [path if isinstance(path, list | tuple) else np.asarray(path) for path in paths]
    for number, path in enumerate(paths):
        if len(path) != len(paths[0]):
            raise InputError(f"Path {number} has {counted(len(path), 'period')}, and path 0 {len(paths[0])}.")
    return [
        finite_numbers(
            [[] if outcome is None else outcome for outcome in outcomes],
            f"The outcomes of period {period}",
            lambda position: f"that of path {position[0]}",
        )
        for period, outcomes in enumerate(zip(*paths, strict=True))
    ]


def _read_arcs(parents: Any, probabilities: Any, count: int, before: Integers) -> tuple[Integers, Floats]:
    given = finite_numbers(parents, "parents")
    chances = finite_numbers(probabilities, "probabilities")
    if not given.shape == chances.shape == (count,):
        raise InputError(
            f"there are {count} outcomes, {given.size} parents and {chances.size} probabilities."
        )
    is_known = np.isin(given, np.arange(len(before)))
    if not is_known.all():
        raise InputError(f"a parent is {given[is_known.argmin()]:g}, not one from 0 to {len(before) - 1}.")
    parent = given.astype(np.int64)
    childless = np.setdiff1d(np.flatnonzero(before >= 0), parent)
    if len(childless):
        raise InputError(f"no node has the parent {childless[0]}, so its path ends early.")
    totals = np.where(before >= 0, sums(parent, chances, len(before)), 1.0)[parent]
    check_probabilities(chances, totals, lambda node: f"the probabilities after parent {parent[node]}")
    return parent, chances
