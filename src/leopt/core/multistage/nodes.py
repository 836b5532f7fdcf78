"""What chains and trees share: the outcomes and probabilities of nodes, and the node nearest an outcome."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from numbers import Real
from typing import Any

import numpy as np

from leopt.core.arrays import Floats, Integers, finite_numbers
from leopt.core.distributions.as_distribution import as_distribution
from leopt.core.distributions.base import Distribution
from leopt.core.distributions.scenarios import Scenarios
from leopt.core.errors import InputError
from leopt.core.layout import Layout
from leopt.core.multistage.process import Layer

_ROUNDING = 2e-3  # of probabilities written with three digits, such as 0.333
_MOST_POINTS = 10_000  # a node with more outcomes is known by its mean
_PIECE = 2**22  # differences held at once: 32 MB


def as_outcome(anything: Any) -> Distribution:
    """As `as_distribution`, but a number is certain, and None has no entries."""
    if anything is None or isinstance(anything, Real):
        return certain(anything)
    return as_distribution(anything)


def as_node(anything: Any) -> Distribution:
    """As `as_outcome`, but plain values are the entries of one certain outcome."""
    if hasattr(anything, "iloc"):
        return certain(anything, list(anything.index)) if anything.ndim == 1 else as_distribution(anything)
    is_listed = isinstance(anything, list | tuple)
    is_plain = is_listed and all(isinstance(item, Real | list | tuple | np.ndarray) for item in anything)
    if is_plain or anything is None or isinstance(anything, Real | np.ndarray):
        return certain(anything)
    return as_distribution(anything)


def certain(values: Any, columns: Sequence[Hashable] | None = None) -> Scenarios:
    row = finite_numbers([] if values is None else values, "An outcome")
    return Scenarios(row[np.newaxis], exact=True, columns=columns if row.size else None)


def check_probabilities(values: Floats, totals: Floats, what: Callable[[int], str]) -> None:
    """`totals` has the sum of each value's group, and `what` names the group of a value."""
    if (values < 0).any():
        wrong = int(values.argmin())
        raise InputError(f"{what(wrong)} cannot be negative, but one is {values[wrong]:g}.")
    if (abs(totals - 1) > _ROUNDING).any():
        wrong = int(abs(totals - 1).argmax())
        raise InputError(f"{what(wrong)} sum to {totals[wrong]:.6g}, not to 1.")


def nearest(
    layer: Layer, before: Integers, outcomes: Floats, uncertain: Layout, *, on_arcs: bool
) -> Integers:
    """The node that has the outcome nearest each row, and the likeliest of those that are as near.

    Each entry counts in units of its spread over the nodes. `on_arcs` allows only the children of `before`.
    """
    found = np.zeros(len(outcomes), np.int64)
    if len(layer.nodes) == 1:
        return found
    tables = [_points(node) for node in layer.nodes]
    points = np.concatenate([table.arranged(uncertain, "The process") for table in tables])
    weights = np.concatenate([table.weights for table in tables])
    owner = np.repeat(np.arange(len(tables)), [len(table) for table in tables])
    spread = np.ptp(points, axis=0)
    scale = np.divide(1, spread, out=np.zeros_like(spread), where=spread > 0)
    for parent in np.unique(before):
        arcs = (layer.parent == parent) | (parent < 0)
        chance = np.bincount(layer.child[arcs], layer.probability[arcs], len(tables))[owner] * weights
        allowed = np.flatnonzero((chance if on_arcs else weights) > 0)
        allowed = allowed[np.argsort(-chance[allowed], kind="stable")]
        rows = np.flatnonzero(before == parent)
        step = max(_PIECE // max(points[allowed].size, 1), 1)
        for piece in np.split(rows, range(step, len(rows), step)):
            distance = (((outcomes[piece, np.newaxis] - points[allowed]) * scale) ** 2).sum(axis=2)
            found[piece] = owner[allowed[distance.argmin(axis=1)]]
    return found


def _points(node: Distribution) -> Scenarios:
    if node.size <= _MOST_POINTS:
        return node.enumerate()
    centre = node.mean if node.has_mean else np.median(node.sample(1000, rng=0).values, axis=0)
    return node.as_sample(centre[np.newaxis])
