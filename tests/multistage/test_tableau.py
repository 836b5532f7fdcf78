"""The compiled simplex method, against HiGHS on random programs with random cuts."""

import math
from dataclasses import replace

import numpy as np
import pytest

from leopt.core import Affine, AffineMatrix, Block, Layout, Problem, Stage
from leopt.solvers.multistage.backends import BackendPrograms
from leopt.solvers.multistage.cuts import Cuts
from leopt.solvers.multistage.programs import INFEASIBLE, SOLVED, Batch
from leopt.solvers.multistage.steps import Step
from leopt.solvers.multistage.tableau import TableauPrograms

ENTRIES = 3


def moving(rng, base, share):
    slot = np.flatnonzero((rng.random(len(base)) < share) & np.isfinite(base))
    return Affine(base, slot, rng.integers(ENTRIES, size=len(slot)), rng.integers(1, 3, len(slot)) / 2)


def random_step(rng):
    """Whole numbers make many ties, and half of the columns are singletons."""
    rows, columns, given = rng.integers(1, 9), rng.integers(3, 16), rng.integers(1, 4)
    dense = rng.integers(-2, 4, (rows, columns)) * (rng.random((rows, columns)) < 0.5)
    dense[:, columns // 2 :] *= np.arange(rows)[:, None] == rng.integers(rows, size=columns - columns // 2)
    matrix = AffineMatrix.constant(dense)
    lower = rng.choice([0.0, 0.0, -3.0, -np.inf], columns, p=[0.4, 0.3, 0.25, 0.05])
    upper = rng.choice([0.0, 4.0, 9.0, np.inf], columns)
    level = dense @ rng.uniform(0, 3, columns).clip(lower, upper)
    row_lower = moving(rng, level - rng.choice([0, 2, np.inf], rows), 0.5)
    row_upper = replace(
        row_lower, base=np.where(row_lower.varies, row_lower.base, level) + rng.choice([0, 3], rows)
    )
    if rng.random() < 0.4:
        row_upper = moving(rng, level + rng.choice([3, np.inf], rows), 0.5)
    stage = Stage(
        variables=Layout([Block("z", (columns,))]),
        cost=moving(rng, rng.integers(-1, 6, columns) * 1.0, rng.choice([0, 0.3])),
        lower=Affine(lower),
        upper=Affine(upper),
        integer=np.zeros(columns, bool),
        constraints=Layout([Block("row", (rows,))]),
        matrix=matrix.with_values(moving(rng, matrix.values.base, rng.choice([0, 0, 0.2]))),
        row_lower=row_lower,
        row_upper=row_upper,
    )
    links = AffineMatrix.constant(rng.integers(-1, 2, (rows, given)))
    state = replace(stage, cost=moving(rng, rng.normal(size=given), 0.3))
    technology = links.with_values(moving(rng, links.values.base, 0.2))
    problem = Problem(state, stage, technology, Layout([Block("xi", (ENTRIES,))]))
    return Step(problem, int(rng.integers(3)), np.arange(columns), np.ones(columns))


def random_cuts(rng, size):
    cuts = Cuts(size, -50.0)
    states = rng.uniform(0, 8, (40, size))
    cuts.add(states, np.column_stack([((states - 4) ** 2).sum(axis=1), 2 * (states - 4)]))
    if size and rng.random() < 0.3:
        cuts.add(np.full((1, size), 6.0), np.ones((1, size + 1)), is_feasibility=True)
    return cuts


def check(seed):
    """Returns how many answers were compared."""
    rng = np.random.default_rng(seed)
    step = random_step(rng)
    tableau = TableauPrograms.of(step, 0.9)
    if tableau is None:
        return 0
    cuts = random_cuts(rng, step.outgoing)
    batch = Batch(rng.normal(size=(2, step.incoming)), rng.normal(size=(3, ENTRIES)), cuts.selection)
    backend = BackendPrograms(step, 0.9)
    expected = backend.solve(batch, math.inf)
    basis = tableau.solve(batch._replace(is_for_cuts=True), math.inf).basis
    found = tableau.solve(batch._replace(basis=basis, wants_points=True), math.inf)
    assert found.status.tolist() == expected.status.tolist()
    is_solved = expected.status == SOLVED
    assert found.planes[is_solved, 0] == pytest.approx(expected.planes[is_solved, 0], abs=1e-6)
    for row, status in enumerate(found.status):
        state, outcome = divmod(row, 3)
        other = 3 * (1 - state) + outcome
        at_other = found.planes[row] @ np.append(1, batch.states[1 - state] - batch.states[state])
        if status == SOLVED:
            program = backend.program(batch.states[state], batch.outcomes[outcome], cuts.selected())
            point = np.append(found.points[row], found.future[row])
            assert program.admits(point)
            assert program.objective(point) == pytest.approx(found.planes[row, 0], abs=1e-6)
        if is_solved[other] and status in (SOLVED, INFEASIBLE):
            assert at_other <= (expected.planes[other, 0] if status == SOLVED else 0) + 1e-6
    return is_solved.sum()


def test_values_points_and_planes_are_those_of_highs():
    assert sum(map(check, range(120))) > 200


def test_a_tie_falls_the_same_way_in_any_batch():
    for seed in range(40):
        rng = np.random.default_rng(seed)
        step = random_step(rng)
        free = replace(step.problem.second, cost=Affine(np.zeros(len(step.units))))
        tableau = TableauPrograms.of(replace(step, problem=replace(step.problem, second=free)), 1.0)
        states = rng.normal(size=(3, step.incoming))
        batch = Batch(
            states, rng.normal(size=(3, ENTRIES)), Cuts(step.outgoing, 0.0).selection, wants_points=True
        )
        together = tableau.solve(batch, math.inf)
        for row in np.flatnonzero(together.status == SOLVED):
            alone = tableau.solve(batch.part(np.array([row])), math.inf)
            assert alone.points[0] == pytest.approx(together.points[row], abs=1e-9)


def test_the_selected_cuts_are_as_high_as_all_of_them_at_each_visited_state():
    rng = np.random.default_rng(0)
    cuts = Cuts(3, 0.0)
    for share in np.linspace(0.3, 1, 30):
        states = rng.normal(size=(5, 3))
        cuts.add(states, share * np.column_stack([(states**2).sum(axis=1), 2 * states]))
    visited = cuts.visited.T
    highest = -(visited @ cuts.table[:, :3].T + cuts.table[:, -1]).min(axis=1)
    assert cuts.at(visited) == pytest.approx(highest)
    assert len(cuts.selected()) < 0.8 * cuts.count
