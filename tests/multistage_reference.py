"""Seeded multistage models, and their extensive forms, which are built and solved without leopt.

A period is written once, against CVXPY's functions. `Program` and `NUMBERS` have the same few.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from types import SimpleNamespace
from typing import Any, NamedTuple

import cvxpy as cp
import numpy as np
from scipy import optimize, sparse

import leopt

NUMBERS = SimpleNamespace(hstack=np.hstack, abs=np.abs, square=np.square, pos=lambda v: np.maximum(v, 0))


class Linear:
    """A vector of affine functions. Column 0 of `table` is the constant, and later columns may be absent."""

    __array_ufunc__ = None

    def __init__(self, table):
        self.table = np.atleast_2d(table)

    def __add__(self, other):
        tables = _padded([self, other])
        return Linear(tables[0] + tables[1])

    __radd__ = __add__

    def __sub__(self, other):
        return self + -1.0 * other

    def __mul__(self, number):
        return Linear(self.table * number)

    __rmul__ = __mul__

    def __truediv__(self, number):
        return Linear(self.table / number)

    def __rmatmul__(self, matrix):
        return Linear(matrix @ self.table)

    def __getitem__(self, rows):
        return Linear(self.table[rows])


def _padded(parts, width=1):
    tables = [part.table if isinstance(part, Linear) else np.reshape(part, (-1, 1)) for part in parts]
    padded = [np.zeros((len(table), max(width, *(own.shape[1] for own in tables)))) for table in tables]
    for target, table in zip(padded, tables, strict=True):
        target[:, : table.shape[1]] = table
    return padded


class Variables(NamedTuple):
    lower: np.ndarray
    upper: np.ndarray
    integer: np.ndarray

    def for_cvxpy(self, name):
        marks = (np.flatnonzero(self.integer),) if self.integer.any() else False
        return cp.Variable(len(self.lower), bounds=[self.lower, self.upper], integer=marks, name=name)


class Program:
    def __init__(self):
        self.columns = [(1.0, 1.0, False)]
        self.at_most_zero = [Linear([0.0])]
        self.zero = [Linear([0.0])]
        self.squares = []

    def variables(self, own):
        count = len(own.lower)
        self.columns += zip(*own, strict=True)
        return Linear(np.eye(count, len(self.columns), len(self.columns) - count))

    def free(self, count):
        return self.variables(Variables(np.full(count, -np.inf), np.full(count, np.inf), np.zeros(count)))

    def hstack(self, parts):
        return Linear(np.vstack(_padded(parts)))

    def _maximum(self, one, other):
        value = self.free(len(one.table))
        self.at_most_zero += [one - value, other - value]
        return value

    def pos(self, argument):
        return self._maximum(argument, 0.0 * argument)

    def abs(self, argument):
        return self._maximum(argument, -1.0 * argument)

    def square(self, argument):
        self.squares.append((argument, self.free(len(argument.table))))
        return self.squares[-1][1]

    def _matrix(self, parts):
        return sparse.csr_array(np.vstack([_padded([part], len(self.columns))[0] for part in parts]))

    def minimum(self, cost):
        """Or "infeasible" or "unbounded"."""
        lower, upper, integer = np.array(self.columns, float).T
        costs = self._matrix([cost]).toarray()[0]
        below = self._matrix(self.at_most_zero)
        equal = self._matrix(self.zero)

        def solved(costs):
            rows = [(below, -np.inf, 0), (equal, 0, 0)]
            options = {"presolve": bool(integer.any()), "mip_rel_gap": 0}
            return optimize.milp(
                costs, integrality=integer, bounds=(lower, upper), constraints=rows, options=options
            )

        found = solved(costs)
        if not found.success and not solved(0 * costs).success:
            return "infeasible"
        if not self.squares:
            assert found.success or "unbounded" in found.message.lower(), found.message
            return found.fun if found.success else "unbounded"
        z = cp.Variable(len(costs), bounds=[lower, upper])
        bases, values = (self._matrix(side) @ z for side in zip(*self.squares, strict=True))
        program = cp.Problem(
            cp.Minimize(costs @ z), [below @ z <= 0, equal @ z == 0, cp.square(bases) <= values]
        )
        program.solve(cp.CLARABEL)
        return "unbounded" if "unbounded" in program.status else program.value


class Written(NamedTuple):
    cost: Any
    at_most_zero: list
    zero: list
    left: Any


class Stage(NamedTuple):
    """`write(functions, state, variables, outcome)` takes those decided before the outcome first."""

    write: Callable[..., Written]
    state: int
    variables: dict[str, Variables]
    outcome: int


class Branch(NamedTuple):
    probability: float
    outcome: np.ndarray
    node: Any


@dataclass(frozen=True)
class Case:
    stages: list[Stage]
    start: np.ndarray
    process: Any
    branches: Callable[[int, Any], list[Branch]]
    """The outcomes of a period, from a node of the period before."""
    discount: float = 1.0
    maximize: bool = False
    risk: leopt.CVaR | None = None
    plain: "Case | None" = None
    """The same model in plain units, where this one is badly scaled."""
    unit: float = 1.0
    """What the objective is then multiplied by."""
    row_unit: float = 1.0

    def model(self):
        built = {}
        for t, stage in enumerate(self.stages):
            if id(stage) not in built:
                built[id(stage)] = self._period(stage, is_last=t == len(self.stages) - 1)
        periods = [built[id(stage)] for stage in self.stages]
        return leopt.Multistage(periods, discount=self.discount, known={"state": self.start})

    def _period(self, stage, is_last):
        state = cp.Parameter(stage.state, name="state")
        outcome = cp.Parameter(stage.outcome, name="outcome")
        variables = {name: own.for_cvxpy(name) for name, own in stage.variables.items()}
        cost, below, zero, left = stage.write(cp, state, list(variables.values()), outcome)
        constraints = [row <= 0 for row in below] + [row == 0 for row in zero]
        return leopt.from_cvxpy(
            cp.Problem(cp.Maximize(-cost) if self.maximize else cp.Minimize(cost), constraints),
            first_stage=variables.get("before", []),
            uncertain=[outcome],
            state=None if is_last else {state: left},
        )

    def optimum(self):
        """Of the extensive form. Or "infeasible" or "unbounded"."""
        plain = self.plain or self
        program = Program()
        found = program.minimum(plain._least(program, 0, None, program.hstack([plain.start])))
        return found if isinstance(found, str) else found * self.unit * (-1 if self.maximize else 1)

    def _least(self, program, t, node, state):
        stage = self.stages[t]
        before = [program.variables(own) for name, own in stage.variables.items() if name == "before"]
        branches = self.branches(t, node)
        totals = []
        for branch in branches:
            after = [program.variables(own) for name, own in stage.variables.items() if name == "after"]
            cost, below, zero, left = stage.write(program, state, before + after, branch.outcome)
            program.at_most_zero += below
            program.zero += zero
            if t + 1 < len(self.stages):
                cost += self.discount * self._least(program, t + 1, branch.node, left)
            totals.append(cost)
        weights = np.array([branch.probability for branch in branches])
        totals = program.hstack(totals)
        if self.risk is None or not (t or before):
            return weights @ totals
        threshold = program.free(1)
        tail = threshold + weights @ program.pos(totals - threshold) / (1 - self.risk.level)
        return (1 - self.risk.weight) * (weights @ totals) + self.risk.weight * tail

    def played(self, policy):
        """The objective of the policy's own decisions over the whole tree, and their worst violation."""
        violations = [0.0]
        cost = self._played(policy, 0, None, self.start, violations)
        return -cost if self.maximize else cost, max(violations)

    def _played(self, policy, t, node, state, violations):
        stage = self.stages[t]
        branches = self.branches(t, node)
        asked = {"period": t, "known": {"state": state}, "node": node}
        before = [policy.decide(**asked)["before"]] if "before" in stage.variables else []
        totals = []
        for branch in branches:
            after = (
                [policy.decide(**asked, outcome=branch.outcome)["after"]]
                if "after" in stage.variables
                else []
            )
            cost, below, zero, left = stage.write(NUMBERS, state, before + after, branch.outcome)
            violations += [row / self.row_unit for row in (*below, *map(abs, zero))]
            if t + 1 < len(self.stages):
                cost += self.discount * self._played(policy, t + 1, branch.node, left, violations)
            totals.append(cost)
        weights = np.array([branch.probability for branch in branches])
        totals = np.array(totals)
        if self.risk is None or not (t or before):
            return weights @ totals
        tail = min(edge + weights @ np.maximum(totals - edge, 0) / (1 - self.risk.level) for edge in totals)
        return (1 - self.risk.weight) * (weights @ totals) + self.risk.weight * tail


class Traits(NamedTuple):
    timing: str
    random: frozenset[str]
    """Which of the right-hand sides, costs, state coefficients, recourse matrices and drifts are random."""
    recourse: str
    boxed: bool
    kinks: bool
    squares: bool
    integers: bool
    whole_numbers: bool
    """Small whole coefficients, which make ties and degenerate vertices."""


def random_case(seed, *, squares=False, integers=False, most_periods=4, most_branches=3):
    rng = np.random.default_rng(seed)
    periods = int(
        rng.integers(1, most_periods + 1) if rng.random() < 0.2 else rng.integers(3, most_periods + 1)
    )
    parts = ("sides", "costs", "state", "recourse", "drift")
    traits = Traits(
        timing=rng.choice(["before", "after", "both", "both"]),
        random=frozenset(part for part in parts if rng.random() < (0.8 if part == "sides" else 0.3)),
        recourse=rng.choice(["complete", "partial", "none"], p=[0.5, 0.3, 0.2]),
        boxed=rng.random() < 0.6,
        kinks=rng.random() < 0.3,
        squares=squares,
        integers=integers,
        whole_numbers=rng.random() < 0.3,
    )
    is_repeated = rng.random() < 0.4
    sizes = rng.integers(1, 4, periods + 1)
    widths = rng.integers(1, 3, periods)
    kind = rng.choice(["independent", "chain", "tree"])
    if is_repeated:
        sizes[:] = sizes[0]
        widths[:] = widths[0]
    seeds = rng.integers(2**31, size=periods)
    state_unit, variable_unit, row_unit, cost_unit = 10.0 ** rng.integers(-3, 6, 4)

    def stages(units):
        made = [_stage(seeds[t], traits, sizes[t], sizes[t + 1], widths[t], units) for t in range(periods)]
        return [made[0]] * periods if is_repeated else made

    process, branches = _PROCESSES[kind](rng, widths, most_branches)
    case = Case(
        stages=stages((1.0, 1.0, 1.0, 1.0)),
        start=rng.integers(0, 3, sizes[0]).astype(float),
        process=process,
        branches=branches,
        discount=rng.choice([1.0, 1.0, 0.9, 0.5]),
        maximize=bool(rng.random() < 0.3),
        risk=leopt.CVaR(rng.choice([0.3, 0.5, 0.9]), rng.choice([0.4, 1.0])) if rng.random() < 0.3 else None,
    )
    if rng.random() < 0.75 or integers:
        return case
    scaled = stages((state_unit, variable_unit, row_unit, cost_unit))
    return replace(
        case, stages=scaled, start=case.start * state_unit, plain=case, unit=cost_unit, row_unit=row_unit
    )


def _stage(seed, traits, incoming, outgoing, width, units):
    rng = np.random.default_rng(seed)
    state_unit, variable_unit, row_unit, cost_unit = units

    def numbers(*shape, density=0.7):
        values = rng.integers(-2, 3, shape) if traits.whole_numbers else rng.normal(size=shape)
        return values * (rng.random(shape) < density)

    def coefficient(part, *shape):
        base = numbers(*shape)
        slopes = [0.5 * numbers(*shape, density=0.5) for _ in range(width if part in traits.random else 0)]
        return lambda outcome: sum((outcome[i] * slope for i, slope in enumerate(slopes)), base + 0.0)

    def limited(count):
        is_limited = rng.random((2, count)) < (1.0 if traits.boxed else np.array([[0.7], [0.5]]))
        lower = np.where(is_limited[0], rng.choice([0.0, 0.0, -2.0, 1.0], count), -np.inf)
        upper = np.where(is_limited[1], rng.integers(1, 6, count), np.inf)
        integer = (rng.random(count) < 0.5) & is_limited.all(axis=0) & traits.integers
        return Variables(lower * variable_unit, upper * variable_unit, integer)

    variables = {
        name: limited(rng.integers(1, 4)) for name in ("before", "after") if traits.timing in (name, "both")
    }
    is_open = np.concatenate([np.isinf(own.upper - own.lower) for own in variables.values()])
    count = len(is_open)
    count_before = len(variables["before"].lower) if "before" in variables else 0
    height = int(rng.integers(1, 4))
    matrix = coefficient("recourse", height, count)
    linking = coefficient("state", height, incoming)
    sides = coefficient("sides", height)
    prices = coefficient("costs", count)
    state_prices = coefficient("costs", incoming)
    moves = coefficient("recourse", outgoing, count)
    carries = coefficient("state", outgoing, incoming)
    drift = coefficient("drift", outgoing)
    is_equation = rng.random(height) < (0.3 if "after" in variables else 0.0)
    is_soft = rng.random(height) < {"complete": 1.0, "partial": 0.5, "none": 0.0}[traits.recourse]
    is_soft |= is_equation & (rng.random(height) < 0.5)
    room = rng.choice([1.0, 3.0])
    penalty = rng.choice([3.0, 10.0, 1000.0], p=[0.45, 0.45, 0.1])
    friction = rng.choice([0.0, 3.0, 10.0], p=[0.2, 0.3, 0.5])
    has_own_row = count_before and rng.random() < 0.4
    own_row = numbers(count_before + incoming, density=1.0)
    offset = rng.choice([0.0, 5.0, -100.0])

    def write(f, state, parts, outcome):
        state = state / state_unit
        z = f.hstack(parts) / variable_unit
        excess = matrix(outcome) @ z + linking(outcome) @ state - sides(outcome) - room * ~is_equation
        cost = prices(outcome) @ z + state_prices(outcome) @ state + offset
        below = []
        zero = []
        for row in range(height):
            if is_soft[row]:
                cost += penalty * (f.abs(excess[row]) if is_equation[row] else f.pos(excess[row]))
            else:
                (zero if is_equation[row] else below).append(row_unit * excess[row])
        if has_own_row:
            below.append(row_unit * (own_row @ f.hstack([parts[0] / variable_unit, state]) - 4))
        if friction and is_open.any():
            cost += np.full(is_open.sum(), friction) @ f.abs(z[np.flatnonzero(is_open)])
        if traits.kinks:
            cost += np.ones(incoming) @ f.pos(-1.0 * state) + f.abs(z[0] - state[0])
        if traits.squares:
            cost += np.full(incoming, 0.3) @ f.square(state) + f.square(z[-1] - outcome[0])
        left = moves(outcome) @ z + 0.5 * carries(outcome) @ state + drift(outcome)
        return Written(cost_unit * cost, below, zero, state_unit * left)

    return Stage(write, int(incoming), variables, int(width))


def _draws(rng, width, most, mark=0):
    """They differ from each other, and from those of another `mark`, so that an outcome tells its node."""
    count = rng.integers(1, most + 1)
    outcomes = rng.integers(-4, 5, (count, width)) / 2
    outcomes[:, 0] = (rng.permutation(9)[:count] - 4) / 2 + mark / 8
    return rng.dirichlet(np.full(count, 2.0)), outcomes


def _independent(rng, widths, most):
    draws = [_draws(rng, width, most) for width in widths]
    process = [leopt.Scenarios(outcomes, weights) for weights, outcomes in draws]
    return process, lambda t, node: [Branch(*pair, None) for pair in zip(*draws[t], strict=True)]


def _chain(rng, widths, most):
    counts = rng.integers(1, most + 1, len(widths))
    draws = [
        [_draws(rng, width, 1 + (count < most), mark) for mark in range(count)]
        for count, width in zip(counts, widths, strict=True)
    ]
    matrices = []
    for rows, columns in zip([1, *counts], counts, strict=False):
        matrix = rng.random((rows, columns)) * (rng.random((rows, columns)) < 0.7)
        matrix[np.arange(rows), rng.integers(columns, size=rows)] += 0.2
        matrices.append(matrix / matrix.sum(axis=1, keepdims=True))
    states = [[leopt.Scenarios(outcomes, weights) for weights, outcomes in own] for own in draws]
    transition = matrices[1:] or np.eye(counts[0])

    def branches(t, node):
        return [
            Branch(chance * weight, outcome, child)
            for child, chance in enumerate(matrices[t][node or 0])
            for weight, outcome in zip(*draws[t][child], strict=True)
            if chance
        ]

    return leopt.MarkovChain(states, transition, start=matrices[0][0], by_period=True), branches


def _tree(rng, widths, most):
    levels = []
    for width in widths:
        draws = [_draws(rng, width, most) for _ in (levels[-1] if levels else [None])]
        levels.append(
            [(parent, *pair) for parent, own in enumerate(draws) for pair in zip(*own, strict=True)]
        )
    parents, chances, outcomes = ([[node[part] for node in level] for level in levels] for part in range(3))

    def branches(t, node):
        return [Branch(*own[1:], child) for child, own in enumerate(levels[t]) if own[0] == (node or 0)]

    return leopt.ScenarioTree.from_parents(outcomes, parents, chances), branches


_PROCESSES = {"independent": _independent, "chain": _chain, "tree": _tree}
