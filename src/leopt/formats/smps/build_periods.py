"""From a core with more than two stages to its periods. The state is the columns that later stages use."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import compress

import numpy as np

from leopt.core import Affine, AffineMatrix, Block, Booleans, Layout, Problem, Stage
from leopt.core.multistage.period import Period
from leopt.formats.smps.build_problem import AffineCore, RandomEntry
from leopt.formats.smps.core_file import CoreFile
from leopt.formats.smps.time_file import StageSplit
from leopt.formats.smps.timing import Timing


def build_periods(
    core: CoreFile, split: StageSplit, randoms: Sequence[RandomEntry], maximize: bool, timing: Timing
) -> list[Period]:
    """Period 0 decides before any outcome, and every later one after its own."""
    whole = AffineCore(core, randoms, maximize)
    last_use = split.columns.copy()
    np.maximum.at(last_use, whole.entries.column, split.rows[whole.entries.row])
    for random, period in zip(randoms, timing.acts.tolist(), strict=True):
        if (column := random.coefficient.column) >= 0:  # a cost is paid once it is known
            last_use[column] = max(last_use[column], period)

    periods = []
    for period in range(len(split.names)):
        rows = (split.rows == period) & ~whole.is_placeholder
        columns = split.columns == period
        incoming = (split.columns < period) & (last_use >= period)
        outgoing = (split.columns <= period) & (last_use > period)
        own = whole.stage(rows, columns)
        carried = whole.stage(np.zeros_like(rows), incoming)
        seen = timing.seen(period)
        problem = Problem(
            first=_as_state(carried) if period else own,
            second=own if period else carried,
            technology=whole.matrix(rows, incoming) if period else whole.matrix(np.zeros_like(rows), columns),
            uncertain=Layout.scalars(random.name for random in compress(randoms, seen)),
            offset=replace(whole.offset, base=np.zeros(1)) if period else whole.offset,
            maximize=maximize,
        )
        variables = np.r_[np.flatnonzero(incoming), np.flatnonzero(columns)]
        order = np.argsort(variables)
        sources = order[outgoing[variables[order]]]
        size = len(sources)
        periods.append(
            Period(
                problem=problem.map(partial(_in_period, acts=timing.acts == period, seen=seen)),
                incoming=carried.variables,
                outgoing=Layout.scalars(core.column_names[column] for column in np.flatnonzero(outgoing)),
                transition=AffineMatrix(
                    (size, len(variables)), np.arange(size), sources, Affine(np.ones(size))
                ),
                drift=Affine(np.zeros(size)),
            )
        )
    return periods


def _as_state(carried: Stage) -> Stage:
    """Earlier columns keep their certain bounds. Their certain costs are already paid."""
    return replace(
        carried,
        variables=Layout(Block(name, auxiliary=True) for name in carried.variables.names),
        cost=replace(carried.cost, base=np.zeros(len(carried.cost))),
        lower=Affine(np.where(carried.lower.varies, -np.inf, carried.lower.base)),
        upper=Affine(np.where(carried.upper.varies, np.inf, carried.upper.base)),
        integer=np.zeros_like(carried.integer),
    )


def _in_period(vector: Affine, acts: Booleans, seen: Booleans) -> Affine:
    """With only the random terms that act in a period, whose ξ is the entries that are seen in it."""
    kept = acts[vector.entry]
    entry = np.cumsum(seen)[vector.entry[kept]] - 1
    return Affine(vector.base, vector.slot[kept], entry, vector.coefficient[kept])
