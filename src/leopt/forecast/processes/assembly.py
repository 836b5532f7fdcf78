"""From the steps of the coming periods to a process that SDDP can solve."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import groupby

import numpy as np

from leopt.core import Block, Booleans, Floats, Layout, Scenarios
from leopt.core.multistage.autoregression import Autoregression, Recall
from leopt.core.multistage.lattice import Lattice
from leopt.core.multistage.process import Layer, Process
from leopt.forecast.processes.base import Entries
from leopt.forecast.processes.chain import States, chain
from leopt.forecast.processes.condense import condensed
from leopt.forecast.processes.equation import Slot
from leopt.forecast.processes.lines import Lines, Reach
from leopt.forecast.processes.steps import Step

_SETTLING = 100  # periods of an endless horizon over which the reach of the memory is followed


def assembled(
    steps: Sequence[Step],
    slots: Sequence[Slot],
    start: Floats,
    usual: tuple[Floats, Floats],
    entries: Entries,
    declared: Entries,
    repeats_from: int | None,
) -> Process:
    """`usual` bounds the memory that the history had. `entries` may have a narrower range than `declared`."""
    source = steps[0].recall.source
    is_chained = entries.is_discrete & any(entries.is_discrete[source])
    if is_chained.any():
        periods = chain(steps, start, entries, is_chained, repeats_from)
    else:
        rows = {id(step.errors): step.errors for step in steps}
        singles = {key: States.single(condensed(errors)) for key, errors in rows.items()}
        periods = [singles[id(step.errors)] for step in steps]
    kept = np.flatnonzero(~is_chained[source])
    steps = [_restricted(step, kept, is_chained) for step in steps]
    reach = Reach(start[kept], (usual[0][kept], usual[1][kept]), entries)
    lines = _lines(steps, periods, reach, entries, is_chained, repeats_from)
    slopes = np.array([step.slopes for step in steps])
    is_scaled = np.array([(own.multipliers != 1).any(axis=0) for own in lines]) & slopes.any(axis=2)
    scaled = np.flatnonzero(is_scaled.any(axis=0))
    lattice = Lattice(
        layers=[
            _layer(np.hstack([own.intercepts, own.multipliers[:, scaled]]), states)
            for own, states in zip(lines, periods, strict=True)
        ],
        repeats_from=repeats_from,
        centres=[states.centres for states in periods],
        weights=[states.weights for states in periods],
        carried=[states.carried for states in periods],
    )
    if not len(kept):
        return lattice
    slots = [slots[slot] for slot in kept.tolist()]
    is_lag = np.array([trace.lag > 0 for _, trace in slots])
    lower = declared.lower[source[kept]]
    upper = declared.upper[source[kept]]
    # A level is free of the seasons, so of the declared range it only keeps the sign.
    lower = np.where(is_lag, lower, np.where(lower >= 0, 0, -np.inf))
    upper = np.where(is_lag, upper, np.inf)
    return Autoregression(
        lattice=lattice,
        memory=_named(slots, entries.layout),
        initial=start[kept],
        limits=(np.maximum(lower, reach.limits[0]), np.minimum(upper, reach.limits[1])),
        scaled=scaled,
        slopes=slopes,
        older=steps[0].recall.older,
        keep=np.array([step.recall.keep for step in steps]),
        source=source[kept],
        gain=np.array([step.recall.gain for step in steps]),
    )


def _restricted(step: Step, kept: np.ndarray, is_chained: Booleans) -> Step:
    """With only the memory that joins the state."""
    older, keep, source, gain = (part[kept] for part in step.recall)
    recall = Recall(np.searchsorted(kept, older), keep, source, gain)
    return step._replace(slopes=step.slopes[:, kept], share=step.share * ~is_chained, recall=recall)


def _lines(
    steps: Sequence[Step],
    periods: Sequence[States],
    reach: Reach,
    entries: Entries,
    is_chained: Booleans,
    repeats_from: int | None,
) -> list[Lines]:
    """The periods that repeat are gone through again, until the memory has spread as far as it will."""
    order = list(range(len(steps)))
    if repeats_from is not None and len(reach.mean):
        cycle = order[repeats_from:]
        order += cycle * (_SETTLING // len(cycle) + 1)
    found = {}
    for period in order:
        step = steps[period]
        rows = np.vstack(periods[period].rows)
        values = np.where(is_chained, entries.inside(rows), step.outcomes(reach.mean, rows, entries))
        found[period] = reach.lines(step, values, rows)
    return list(found.values())


def _layer(innovations: Floats, states: States) -> Layer:
    tables = np.split(innovations, np.cumsum([len(rows) for rows in states.rows])[:-1])
    distinct = [np.unique(table, axis=0, return_counts=True) for table in tables]
    parent, child = np.nonzero(states.moves)
    return Layer([Scenarios(*own) for own in distinct], parent, child, states.moves[parent, child])


def _named(slots: Sequence[Slot], uncertain: Layout) -> Layout:
    """As `demand_lag1`, in the parameter's shape or else with the labels of the entries that have it."""
    blocks = []
    for (block, name), own in groupby(slots, lambda slot: (uncertain.block_at(slot[0]), slot[1].name)):
        first = uncertain.by_name[block.name][1].start
        keys = list(block.keys())
        labels = tuple(key[0] if len(key) == 1 else key for key in (keys[entry - first] for entry, _ in own))
        part = block if len(labels) == block.size else Block("", (len(labels),), (labels,))
        blocks.append(part._replace(name=f"{block.name}_{name}"))
    return Layout(blocks)
