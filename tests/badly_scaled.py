"""Seeded models with huge penalties, big-M rows, mixed units and constants, each with its true optimum.

A model is drawn in clean units. Its reference is exact arithmetic, a closed form under enumeration, or
CVXPY on the clean model. leopt gets it through `from_cvxpy`, in other units.
"""

import copy
import itertools
import math
from dataclasses import dataclass, field, fields, replace
from fractions import Fraction
from functools import cached_property

import cvxpy as cp
import numpy as np
from exact_programs import ExactProgram
from random_programs import DenseProgram, random_program

import leopt

INF = math.inf
LIMITS = ["lower", "upper", "row_lower", "row_upper"]
LINEAR_RISKS = ["mean", "mean", "cvar", "downside", "wasserstein"]
RISKS = [*LINEAR_RISKS, "chi-square"]


def at(array, xi):
    return array[..., 0] + array[..., 1:] @ xi


class Sketch:
    """Builds a DenseProgram term by term. A number may be `self.xi(...)`, which is uncertain."""

    def __init__(self, outcomes, weights):
        self.outcomes = outcomes
        self.weights = weights
        self.variables = []
        self.rows = []
        self.offset = self._affine(0)

    def xi(self, entry):
        return np.eye(1 + self.outcomes.shape[1])[1 + entry]

    def _affine(self, value):
        return value if np.ndim(value) else np.append(float(value), np.zeros(self.outcomes.shape[1]))

    def variable(self, stage, cost, upper=INF, integer=False):
        self.variables.append({"stage": stage, "cost": cost, "lower": 0, "upper": upper, "integer": integer})
        return len(self.variables) - 1

    def row(self, terms, lower=-INF, upper=INF):
        is_certain = not any(np.ndim(value) for value in (*terms.values(), lower, upper))
        stage = max(self.variables[j]["stage"] for j in terms) if is_certain else 2
        self.rows.append({"stage": stage, "terms": terms, "row_lower": lower, "row_upper": upper})

    def program(self):
        width = 1 + self.outcomes.shape[1]
        columns = {s: [j for j, one in enumerate(self.variables) if one["stage"] == s] for s in (1, 2)}
        rows = {s: [one for one in self.rows if one["stage"] == s] for s in (1, 2)}

        def vector(values):
            return np.reshape([self._affine(value) for value in values], (-1, width))

        def matrix(of_rows, of_columns):
            values = vector(row["terms"].get(j, 0) for row in rows[of_rows] for j in columns[of_columns])
            return values.reshape(len(rows[of_rows]), len(columns[of_columns]), width)

        def stage(s):
            arrays = {n: vector(self.variables[j][n] for j in columns[s]) for n in ("cost", "lower", "upper")}
            arrays |= {n: vector(row[n] for row in rows[s]) for n in ("row_lower", "row_upper")}
            return arrays | {"matrix": matrix(s, s)}

        whole = [np.array([self.variables[j]["integer"] for j in columns[s]], bool) for s in (1, 2)]
        return DenseProgram(
            stage(1), stage(2), matrix(2, 1), self.offset[None], self.outcomes, self.weights, *whole
        )


@dataclass
class Case:
    """A clean model that minimizes, and the way in which its user writes it."""

    program: DenseProgram
    penalty: float = 1.0
    squares: tuple = (0.0, 0.0)
    """The cost of each variable's square, by stage."""
    risk: tuple = ("mean",)
    units: dict = field(default_factory=dict)
    constant: float = 0.0
    sign: float = 1.0
    declares_bounds: bool = False
    """Whether they are attributes of the variables too, or only constraints."""

    @property
    def weights(self):
        return self.program.weights / self.program.weights.sum()

    @property
    def distances(self):
        return abs(self.program.outcomes[:, None] - self.program.outcomes).sum(axis=2)

    def disguise(self, rng):
        """Draw the units, a constant and the sense."""
        program = self.program
        style = rng.choice(["clean", "one unit", "mixed", "mixed"])
        common = 10.0 ** rng.integers(-6, 10) if style == "one unit" else 1.0

        def units(count):
            return 10.0 ** rng.integers(-6, 10, count) if style == "mixed" else np.full(count, common)

        self.units = {
            "x": np.where(program.integer, 1.0, units(len(program.integer))),
            "y": np.where(program.recourse_integer, 1.0, units(len(program.recourse_integer))),
            "first": units(len(program.first["matrix"])),
            "second": units(len(program.second["matrix"])),
            "cost": 1.0 if style == "clean" else 10.0 ** rng.integers(-6, 10),
        }
        self.constant = rng.choice([0, 0, 1, -1]) * 10.0 ** rng.integers(0, 10)
        self.sign = rng.choice([1.0, -1.0])
        self.declares_bounds = rng.random() < 0.5

    def model(self, x, y, xi, units):
        """The cost and constraints of one scenario, for variables in these units."""
        program = self.program
        clean = {"first": cp.multiply(1 / units["x"], x), "second": cp.multiply(1 / units["y"], y)}

        def times(array, variable):
            uncertain = [k for k in range(1, array.shape[-1]) if array[..., k].any()]
            return array[..., 0] @ variable + sum(xi[k - 1] * (array[..., k] @ variable) for k in uncertain)

        def within(expression, lower, upper, unit):
            is_equal = (lower == upper).all(axis=1)
            for sign, limit, kept in ((1, lower, ~is_equal), (-1, upper, ~is_equal), (0, lower, is_equal)):
                rows = np.flatnonzero(kept & np.isfinite(limit[:, 0]))
                if len(rows):
                    level = limit[rows, 0] + (limit[rows, 1:] @ xi if limit[rows, 1:].any() else 0)
                    excess = cp.multiply(unit[rows], expression[rows] - level)
                    yield sign * excess >= 0 if sign else excess == 0

        cost = program.offset[0, 0] + program.offset[0, 1:] @ xi
        constraints = []
        for name, unit, squares in zip(clean, (units["x"], units["y"]), self.squares, strict=True):
            stage = getattr(program, name)
            cost += times(stage["cost"], clean[name])
            own = x if name == "first" else y
            cost += sum(squares[j] / unit[j] ** 2 * cp.square(own[j]) for j in np.flatnonzero(squares))
            constraints += within(clean[name], stage["lower"], stage["upper"], unit)
            if len(stage["matrix"]):
                activity = times(stage["matrix"], clean[name])
                if name == "second":
                    activity += times(program.technology, clean["first"])
                constraints += within(activity, stage["row_lower"], stage["row_upper"], units[name])
        return cost, constraints

    @cached_property
    def problem(self):
        def variable(name, stage, whole):
            sides = [
                np.where(stage[side][:, 1:].any(axis=1), far, stage[side][:, 0]) * self.units[name]
                for side, far in (("lower", -INF), ("upper", INF))
            ]
            integer = np.nonzero(whole) if whole.any() else False
            is_declared = self.declares_bounds and (sides[0] <= sides[1]).all()
            return cp.Variable(len(whole), name=name, integer=integer, bounds=sides if is_declared else None)

        x = variable("x", self.program.first, self.program.integer)
        y = variable("y", self.program.second, self.program.recourse_integer)
        xi = cp.Parameter(self.program.outcomes.shape[1], name="xi")
        cost, constraints = self.model(x, y, xi, self.units)
        sense = cp.Minimize if self.sign > 0 else cp.Maximize
        return leopt.from_cvxpy(cp.Problem(sense(self.in_user_units(cost)), constraints), [x], [xi])

    def in_user_units(self, cost):
        return self.sign * self.units["cost"] * (cost + self.constant)

    def in_clean_units(self, objective):
        return self.sign * objective / self.units["cost"] - self.constant

    @property
    def measure(self):
        name, *numbers = self.risk
        if name == "downside":
            return leopt.Downside(self.in_user_units(numbers[0]), numbers[1])
        if name == "wasserstein":
            return leopt.Wasserstein(numbers[0], "cityblock")
        return {"mean": lambda: None, "cvar": leopt.CVaR, "chi-square": leopt.ChiSquare}[name](*numbers)

    @cached_property
    def optimum(self):
        return self.value(None)

    @property
    def has_unbounded_scenario(self):
        """Whether its second stage has no optimum, by any decision. Only a risk measure can hide that."""
        alone = copy.deepcopy(self.program)
        for limit in (alone.first["lower"], alone.first["upper"]):
            limit[:, 0] = np.clip(limit[:, 0], -1e3, 1e3)
        cases = (
            replace(self, program=replace(alone, weights=weights), risk=("mean",))
            for weights in np.eye(len(alone.weights))[alone.weights > 0]
        )
        return any(case.optimum == -INF for case in cases)

    def value(self, x):
        """Of a clean decision, or the optimum for None."""
        raise NotImplementedError

    def draw_risk(self, rng, names, target):
        name = rng.choice(names)
        numbers = {
            "mean": (),
            "cvar": (rng.choice([0.5, 0.75, 0.875]), rng.choice([0.5, 1.0])),
            "downside": (target, rng.choice([0.5, 4.0])),
            "wasserstein": (rng.choice([0.125, 0.5]) * np.ceil(self.distances.mean() + 0.1),),
            "chi-square": (rng.choice([0.1, 0.5, 2.0]),),
        }
        self.risk = (str(name), *map(float, numbers[name]))


class ExactCase(Case):
    def value(self, x):
        if x is None:
            return self._minimum(None, 0.0)
        # A decision is rounded to floats, and may miss a hard constraint by the stated tolerance.
        value = self._minimum(x, 1e-14)
        return value if value < INF else self._minimum(x, 1e-6)

    def _minimum(self, decision, room):
        program = self.program
        exact = ExactProgram()

        def variables(stage, whole, xi):
            limits = zip(at(stage["lower"], xi), at(stage["upper"], xi), whole, strict=True)
            return [exact.variable(*one) for one in limits]

        def constrain(stage, columns, matrix, xi):
            for row, lower, upper in zip(matrix, stage["row_lower"], stage["row_upper"], strict=True):
                exact.constrain(zip(columns, at(row, xi), strict=True), at(lower, xi), at(upper, xi))

        x = variables(program.first, program.integer, program.outcomes[0])
        constrain(program.first, x, program.first["matrix"], program.outcomes[0])
        for j, value in enumerate([] if decision is None else decision):
            reach = 0 if program.integer[j] else room * (1 + abs(value) + abs(program.outcomes).max())
            exact.constrain([(x[j], 1)], value - reach, value + reach)
        one = exact.variable(1, 1)
        kept = np.flatnonzero(program.weights)
        totals = []
        for xi in program.outcomes[kept]:
            columns = x + variables(program.second, program.recourse_integer, xi)
            constrain(program.second, columns, np.hstack([program.technology, program.second["matrix"]]), xi)
            costs = at(np.vstack([program.first["cost"], program.second["cost"], program.offset]), xi)
            totals.append([(j, Fraction(c)) for j, c in zip([*columns, one], costs, strict=True) if c])
        weights = [Fraction(program.weights[s]) / Fraction(program.weights.sum()) for s in kept]
        return float(exact.minimum(self._objective(exact, totals, weights, self.distances[kept][:, kept])))

    def _objective(self, exact, totals, weights, distances):
        name, *numbers = self.risk
        numbers = list(map(Fraction, numbers))
        mean = [(j, weight * c) for weight, total in zip(weights, totals, strict=True) for j, c in total]
        if name == "mean":
            return mean
        excess = [exact.variable(-INF if name == "wasserstein" else 0) for _ in totals]
        if name == "wasserstein":
            price = exact.variable(0)
            for s, t in itertools.product(range(len(totals)), repeat=2):
                exact.constrain([*totals[t], (price, -distances[s, t]), (excess[s], -1)], upper=0)
            return [(price, numbers[0]), *zip(excess, weights, strict=True)]
        edge = exact.variable() if name == "cvar" else exact.variable(numbers[0], numbers[0])
        for total, own in zip(totals, excess, strict=True):
            exact.constrain([*total, (edge, -1), (own, -1)], upper=0)
        share = numbers[1]
        tail = [(own, share * weight) for own, weight in zip(excess, weights, strict=True)]
        if name == "downside":
            return mean + tail
        tail = [(own, c / (1 - numbers[0])) for own, c in tail]
        return [(j, (1 - share) * c) for j, c in mean] + [(edge, share), *tail]


def risk_values(risk, costs, weights, distances):
    """Of each row of `costs`, from the measure's definition."""
    name, *numbers = risk
    mean = costs @ weights
    if name == "mean":
        return mean
    if name == "downside":
        return mean + numbers[1] * np.maximum(costs - numbers[0], 0) @ weights
    if name == "cvar":
        tails = costs + np.maximum(costs[:, None] - costs[:, :, None], 0) @ weights / (1 - numbers[0])
        return (1 - numbers[1]) * mean + numbers[1] * tails.min(axis=1)
    if name == "wasserstein":  # the best price of distance is zero, or ties two moves from one scenario
        steps = distances[:, :, None] - distances[:, None]
        _, far, near = np.nonzero(steps > 0)
        prices = np.maximum((costs[:, far] - costs[:, near]) / steps[steps > 0], 0)
        prices = np.column_stack([prices, 0 * mean])
        moved = (costs[:, None, None] - prices[..., None, None] * distances).max(axis=3) @ weights
        return (numbers[0] * prices + moved).min(axis=1)
    worst = costs.max(axis=1)
    costs = costs - worst[:, None]  # so that ties stay exact
    best = costs @ weights  # the worst weights leave out the best scenarios, and are linear on the rest
    for edge in costs.T:
        inside = weights * (costs >= edge[:, None])
        mass = inside.sum(axis=1)
        centre = (inside * costs).sum(axis=1) / mass
        spread = np.sqrt((inside * (costs - centre[:, None]) ** 2).sum(axis=1))
        room = numbers[0] - (1 - mass) / mass + 1e-15
        reach = np.sqrt(np.maximum(room, 0))
        is_valid = (room >= 0) & (reach * (centre - edge) * mass <= spread * (1 + 1e-12))
        best = np.maximum(best, np.where(is_valid, centre + reach * spread, best))
    return worst + best


@dataclass
class DispatchCase(Case):
    """Decisions are binaries and then one capacity. `recourse` gives the second stages' costs."""

    recourse: object = None
    big_m: float = INF

    def _values(self, binaries, capacities):
        first = self.program.first["cost"][:, 0]
        costs = first[:-1] @ binaries + first[-1] * capacities + self.squares[0][-1] * capacities**2
        totals = costs[:, None] + self.recourse(binaries, capacities[:, None])
        return risk_values(self.risk, totals, self.weights, self.distances)

    def value(self, x):
        if x is not None:
            if x[-1] > 1e-9 and self.big_m < INF and not x[0]:
                return INF
            return self._values(x[:-1], x[-1] * (1 + np.array([-1e-14, 1e-14]))).min()
        best = INF
        for binaries in itertools.product([0.0, 1.0], repeat=len(self.program.integer) - 1):
            grid = np.linspace(0, 0 if self.big_m < INF and not binaries[0] else 1000, 9)
            for _ in range(32):  # it is convex in the capacity
                values = self._values(np.array(binaries), grid)
                k = values.argmin()
                grid = np.linspace(grid[max(k - 1, 0)], grid[min(k + 1, 8)], 9)
            best = min(best, values.min())
        return best


class CleanCase(Case):
    far = INF
    """Its user bounds every variable by this, if the model has an optimum without."""

    @cached_property
    def problem(self):
        written = Case(**{one.name: copy.deepcopy(getattr(self, one.name)) for one in fields(self)})
        if math.isfinite(self.optimum):
            _loosely_bounded(written.program, self.far)
        return written.problem

    def value(self, x):
        program = self.program
        ones = {name: np.ones_like(unit) for name, unit in self.units.items()}
        first = cp.Variable(len(program.integer))
        kept = np.flatnonzero(program.weights)
        weights = self.weights[kept]
        totals = cp.Variable(len(kept))
        # Clarabel needs an interior to be accurate.
        constraints = [] if x is None else [cp.abs(first - x) <= 1e-5 * (1 + abs(x))]
        for s, xi in enumerate(program.outcomes[kept]):
            cost, own = self.model(first, cp.Variable(len(program.recourse_integer)), xi, ones)
            constraints += [*own, totals[s] >= cost]
        name, *numbers = self.risk
        objective = weights @ totals
        if name == "chi-square":
            objective += math.sqrt(numbers[0]) * cp.norm(cp.multiply(weights**0.5, totals - cp.Variable()))
        elif name == "downside":
            objective += numbers[1] * weights @ cp.pos(totals - numbers[0])
        elif name == "cvar":
            edge = cp.Variable()
            tail = edge + weights @ cp.pos(totals - edge) / (1 - numbers[0])
            objective = (1 - numbers[1]) * objective + numbers[1] * tail
        elif name == "wasserstein":
            price = cp.Variable(nonneg=True)
            moved = [cp.max(totals - price * own) for own in self.distances[kept][:, kept]]
            objective = numbers[0] * price + weights @ cp.hstack(moved)
        model = cp.Problem(cp.Minimize(objective), constraints)
        try:
            return model.solve(solver="CLARABEL")
        except cp.SolverError:
            return model.solve(solver="SCS", eps=1e-9)


def _sketch(rng, entries, most_scenarios):
    count = rng.integers(2, most_scenarios + 1)
    weights = rng.integers(1, 5, count) if rng.random() < 0.4 else np.ones(count)
    return Sketch(np.round(8 * rng.gamma(5, 10, (count, entries))) / 8, 1.0 * weights)


def _penalty(rng):
    return 10.0 ** rng.choice([2, 4, 6, 7, 8, 9, 9])


def _big_m(rng):
    return 10.0 ** rng.choice([3, 5, 7, 9, 10, 12, 12])


def _serve(rng, sketch, supply, demand, penalty):
    """Supply meets demand, in one of the ways in which people write that."""
    style = rng.choice(
        ["at least", "equal", "lost sales", "unserved", "hard"], p=[0.35, 0.25, 0.15, 0.1, 0.15]
    )
    if style == "unserved":
        sketch.row(supply, upper=demand)
        for j, share in supply.items():
            sketch.variables[j]["cost"] -= penalty * share
        sketch.offset = sketch.offset + penalty * demand
    elif style == "hard":
        sketch.row(supply, lower=demand)
    elif style == "lost sales":
        sales = sketch.variable(2, -penalty, upper=demand)
        sketch.row(supply | {sales: -1}, lower=0)
        sketch.offset = sketch.offset + penalty * demand
    else:
        sketch.row(supply | {sketch.variable(2, penalty): 1}, demand, demand if style == "equal" else INF)


def depots(rng):
    """Sites open under a big-M, and ship to customers."""
    sketch = _sketch(rng, 2, 5)
    penalty, big_m = _penalty(rng), _big_m(rng)
    supplies = [{}, {}]
    has_capacity = rng.random() < 0.5
    for _ in range(rng.integers(2, 4)):
        limit = {sketch.variable(1, rng.integers(50, 400), 1, integer=True): -big_m}
        if has_capacity:
            capacity = sketch.variable(1, rng.integers(0, 5), rng.choice([INF, INF, 60, 1e10]))
            sketch.row(limit | {capacity: 1}, upper=0)
            limit = {capacity: -1}
        flows = [sketch.variable(2, rng.integers(0, 12)) for _ in supplies]
        sketch.row(limit | dict.fromkeys(flows, 1), upper=0)
        for supply, flow in zip(supplies, flows, strict=True):
            supply[flow] = 1
    for entry, supply in enumerate(supplies):
        _serve(rng, sketch, supply, sketch.xi(entry), penalty)
    return ExactCase(sketch.program(), penalty)


def trucks(rng):
    """Whole numbers in the second stage: trucks, or a rush order with a fixed cost."""
    sketch = _sketch(rng, 1, 4)
    penalty = _penalty(rng)
    supply = {sketch.variable(1, rng.integers(20, 50), 1, True): rng.integers(10, 40) for _ in range(2)}
    if rng.random() < 0.4:
        supply[sketch.variable(1, rng.integers(1, 3))] = 1
    if rng.random() < 0.5:
        supply[sketch.variable(2, rng.integers(8, 30), rng.choice([2, 20]), integer=True)] = 12
    else:
        rush = sketch.variable(2, rng.integers(0, 4))
        sketch.row({rush: 1, sketch.variable(2, rng.integers(10, 60), 1, True): -_big_m(rng)}, upper=0)
        supply[rush] = 1
    _serve(rng, sketch, supply, sketch.xi(0), penalty)
    return ExactCase(sketch.program(), penalty)


def lots(rng):
    """Production over three periods, with stock and, at times, set-ups."""
    sketch = _sketch(rng, 3, 4)
    penalty, big_m = _penalty(rng), _big_m(rng)
    has_setups = rng.random() < 0.6
    carried = {}
    for period in range(3):
        made = sketch.variable(1, rng.integers(0, 5), rng.choice([INF, INF, 70]))
        if has_setups:
            sketch.row({made: 1, sketch.variable(1, rng.integers(20, 200), 1, True): -big_m}, upper=0)
        left = sketch.variable(2, rng.integers(0, 3))
        _serve(rng, sketch, carried | {made: 1, left: -1}, sketch.xi(period), penalty)
        carried = {left: rng.choice([1, 0.875])}
    return ExactCase(sketch.program(), penalty)


def products(rng):
    """Newsvendors with simple recourse, on many scenarios. At times they share a budget."""
    count = rng.integers(1, 4)
    sketch = _sketch(rng, count, 14 // count)
    penalty = _penalty(rng)
    is_whole = rng.random() < 0.3
    orders = [sketch.variable(1, rng.integers(1, 9), rng.choice([INF, 1e9]), is_whole) for _ in range(count)]
    if rng.random() < 0.5:
        sketch.row({order: rng.integers(1, 4) for order in orders}, upper=count * rng.integers(80, 250))
    for entry, order in enumerate(orders):
        _serve(rng, sketch, {order: 1}, sketch.xi(entry), rng.choice([penalty, penalty, 12]))
    return ExactCase(sketch.program(), penalty)


def chain(rng):
    """Each step converts its input by a large or a small factor."""
    sketch = _sketch(rng, 1, 5)
    factor, steps = rng.choice([1 / 128, 1 / 8, 10, 100, 1000]), rng.integers(2, 7)
    penalty = rng.choice([4, _penalty(rng)])
    amounts = [sketch.variable(2, 1e-3 * (step == 0)) for step in range(steps + 1)]
    for before, after in itertools.pairwise(amounts):
        sketch.row({after: 1, before: -factor}, 0, 0)
    sketch.row(
        {amounts[-1]: 1, sketch.variable(1, rng.choice([1, 1, 1, 1, -1]) / factor**steps): -1}, upper=0
    )
    _serve(rng, sketch, {amounts[0]: 1}, sketch.xi(0), penalty)
    return ExactCase(sketch.program(), penalty)


def _small_program(rng, **options):
    """A degenerate program whose data are exact in binary, with at least one second-stage variable."""
    while True:
        program = random_program(rng.integers(2**32), most_rows=4, most_scenarios=4, **options)
        arrays = [*program.first.values(), *program.second.values(), program.outcomes]
        lower = np.append(program.first["lower"][:, 0], program.second["lower"][:, 0])
        upper = np.append(program.first["upper"][:, 0], program.second["upper"][:, 0])
        is_boxed = np.isfinite(upper - lower)[np.append(program.integer, program.recourse_integer)].all()
        is_exact = all((8 * array == np.round(8 * array)).all() for array in arrays)
        if is_exact and is_boxed and len(program.recourse_integer) and program.recourse_integer.sum() < 4:
            return program


def _loosely_bounded(program, far):
    for stage in (program.first, program.second):
        for side, sign in (("lower", -1), ("upper", 1)):
            stage[side][np.isinf(stage[side][:, 0]), 0] = sign * far


def tangle(rng):
    """Random signs and limits, so that many are infeasible or unbounded."""
    kind = rng.choice(["linear", "linear", "simple", "integers", "integer_recourse"])
    program = _small_program(rng, **({} if kind == "linear" else {kind: True}))
    penalty = _penalty(rng)
    costs = program.second["cost"]
    costs[costs[:, 0] == 20, 0] = penalty
    if rng.random() < 0.3:
        _loosely_bounded(program, _big_m(rng) + 1e6)
    return ExactCase(program, penalty)


def bowl(rng):
    """The same with squares, and with no penalty, so that CVXPY can be trusted on the clean model."""
    program = _small_program(rng)
    squares = [rng.choice([0, 0, 0.25, 2], len(stage["cost"])) for stage in (program.first, program.second)]
    if rng.random() < 0.3:  # only the costs then say how large the answer is
        for limit in (stage[name] for stage in (program.first, program.second) for name in LIMITS):
            limit[np.isfinite(limit[:, 0])] = 0
    case = CleanCase(program, squares=squares)
    case.far = 10.0 ** rng.choice([6, 9, INF, INF])
    return case


def dispatch(rng):
    """A capacity with quadratic costs, under a big-M at times, beside blocks of firm supply."""
    sketch = _sketch(rng, 1, 8)
    penalty = _penalty(rng)
    blocks = rng.integers(5, 30, rng.choice([0, 0, 1, 2]))
    supply = {sketch.variable(1, rng.integers(50, 900), 1, True): size for size in blocks}
    big_m = _big_m(rng) if supply and rng.random() < 0.6 else INF
    capacity = sketch.variable(1, rng.integers(1, 12), rng.choice([INF, 1000, 1e9]))
    if big_m < INF:
        sketch.row({capacity: 1, 0: -big_m}, upper=0)
    price, square = rng.integers(0, 20), rng.choice([0, 1e-3, 0.1, 0.1])
    output, shed = sketch.variable(2, price), sketch.variable(2, penalty)
    sketch.row({output: 1, capacity: -1}, upper=0)
    sketch.row(supply | {output: 1, shed: 1}, sketch.xi(0), INF if supply else sketch.xi(0))

    def recourse(binaries, capacities):
        need = np.maximum(sketch.outcomes[:, 0] - blocks @ binaries, 0)
        made = np.minimum(np.minimum(need, capacities), (penalty - price) / (2 * square) if square else INF)
        return price * made + square * made**2 + penalty * (need - made)

    squares = np.append(0.0 * blocks, rng.choice([0, 0, 0.05])), np.array([square, 0])
    return DispatchCase(sketch.program(), penalty, squares, recourse=recourse, big_m=big_m)


METHODS = {
    "auto": "auto",
    "extensive": "extensive",
    "lshaped": leopt.LShaped(recourse="highs"),
    "kernel": leopt.LShaped(recourse="kernel"),
    "interior": "interior",
    "dual": leopt.DualDecomposition("tables"),
    "separable": "separable",
    "sd": leopt.StochasticDecomposition("loose", most_observations=2000),
}
FAMILIES = [depots, trucks, lots, products, chain, tangle, tangle, bowl, dispatch, dispatch]


def draw(seed):
    rng = np.random.default_rng([seed, 1])
    family = FAMILIES[seed % len(FAMILIES)]
    case = family(rng)
    target = rng.integers(-5, 6) if family in (tangle, bowl) else rng.integers(50, 2000)
    case.draw_risk(rng, RISKS if family in (bowl, dispatch) else LINEAR_RISKS, target)
    case.disguise(rng)
    return case


def judge(case, method):
    """One of "right", "refused", "unproved", "error" and "false", and what was found."""
    program = case.program
    try:
        found = leopt.solve(case.problem, program.scenarios, method, risk=case.measure, seed=0)
    except leopt.ModelError as error:
        return "refused", error
    except leopt.SolverError as error:
        return "error", error
    except (leopt.InfeasibleError, leopt.UnboundedError) as error:
        claimed = INF if isinstance(error, leopt.InfeasibleError) else -INF
        # leopt refuses a scenario without an optimum, even where the measure gives it no weight.
        is_of_scenario = claimed < 0 and math.isfinite(case.optimum) and case.has_unbounded_scenario
        return "right" if claimed == case.optimum or is_of_scenario else "false", error
    if found.decision is None or (found.status == "converged" and math.isfinite(case.optimum)):
        return "unproved", found
    if not math.isfinite(case.optimum):
        return "false" if found.status == "optimal" or case.optimum > 0 else "unproved", found
    # Beside the tolerance: the rounding of the constant, and that of the data under the penalty.
    rounding = 1e-15 * abs(case.constant) + 1e-14 * case.penalty * (1 + abs(program.outcomes).max())
    room = 2e-6 * max(abs(case.optimum), 1) + rounding
    objective = case.in_clean_units(found.objective)
    true = case.value(found.decision.vector / case.units["x"])
    report = f"{found.status} {objective}, bound {case.in_clean_units(found.bound)}, truly {true}"
    if (
        case.in_clean_units(found.bound) > case.optimum + room
        or objective + 1e-7 * abs(objective) < true - room
    ):
        return "false", report
    if found.status != "optimal":
        return "unproved", report
    return "right" if abs(objective - case.optimum) <= room else "false", report
