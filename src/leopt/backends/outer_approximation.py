"""Programs with cones as a sequence of linear ones, by tangent planes (Kelley's method).

It is slower than Clarabel, but no scale upsets it and its verdicts are proved. The linear program is a
relaxation, so its bound and its infeasibility hold for the cones too.
"""

from dataclasses import replace

import numpy as np

from leopt.backends.highs import TIGHT, USUAL_CAUSE, Highs
from leopt.backends.linear import solve_loaded
from leopt.core import Booleans, Floats, Integers, SolverError
from leopt.core.program import Answer, Program

_MAX_ROUNDS = 200  # a round figure, past which the search is taken to have stalled
_FINEST = 1e-9  # the least share by which a cone counts as missed
_ZERO = 1e-12  # in scaled units, a little above what the linear programs resolve
_STEEPEST = 22.0  # the logarithm of the largest ratio between the entries of a point of contact
_FAN = np.array([-1.0, -1e-2, -1e-4, 1e-4, 1e-2, 1.0])  # around a seed, in that logarithm
_MAX_STEP = 3.0  # toward a face of a cone, in that logarithm too


class Cones:
    """Every cone as cones of three columns `(p, q, v)`, which need few tangents each.

    A power cone is `p^share q^(1 - share) >= |v|`. A sum of squares splits into one for each square
    (Vielma, Dunning, Huchette and Lubin). With a share of NaN, it is the exponential `q exp(v / q) <= p`.
    """

    def __init__(self, program: Program) -> None:
        self._original = program
        rows = program.conic_rows
        width = len(program.cost)
        triples: list[Integers] = []
        shares: list[float] = []
        self._splits: list[tuple[int, Integers]] = []
        """A column, and those into which it is split."""
        start = width
        count = width + len(rows)
        for cone in program.cones:
            own = start + np.arange(len(cone.rows))
            start += len(own)
            if cone.kind in ("power", "exponential"):
                triples.append(own[None] if cone.kind == "power" else own[None, ::-1])
                shares.append(cone.exponent if cone.kind == "power" else np.nan)
                continue
            rest = own[1:] if cone.kind == "rotated" else own
            factor = rest[0]
            squared = rest[1:]
            parts = count + np.arange(len(squared))
            count += len(parts)
            self._splits.append((own[0], parts))
            triples.append(np.column_stack([parts, np.full(len(parts), factor), squared]))
            shares += [0.5] * len(parts)
        self.columns = np.vstack(triples)
        self._share = np.array(shares)
        self._is_power = ~np.isnan(self._share)

        lower = np.full(count, -np.inf)
        lower[self.columns[:, :2]] = 0.0
        upper = program.row_upper.copy()
        upper[rows] = program.row_lower[rows]
        widened = program.with_columns(np.zeros(count - width), lower[width:]).with_slacks(rows, width)
        widened = replace(widened, row_upper=upper, cones=())
        lengths = [1 + len(parts) for _, parts in self._splits]
        columns = np.array([j for whole, parts in self._splits for j in (whole, *parts)], np.int64)
        values = np.where(columns < width + len(rows), 1.0, -1.0)
        split_rows = np.repeat(np.arange(len(lengths)), lengths)
        self.program = widened.with_entries(split_rows, columns, values, np.zeros(len(lengths)))

    def lifted(self, z: Floats) -> Floats:
        """A point of the original program, with the values of the further columns."""
        original = self._original
        point = np.zeros(len(self.program.cost))
        entries = np.append(z, (original.activities(z) - original.row_lower)[original.conic_rows])
        point[: len(entries)] = entries
        p, q, v = self.columns[self.columns[:, 0] >= len(entries)].T
        point[p] = point[v] ** 2 / np.maximum(point[q], _ZERO)
        return point

    def outside(self, point: Floats, tolerance: float, zero: float) -> Booleans:
        """The cones that `point` misses by more than this share of its entries, plus `zero`."""
        p, q, v = point[self.columns].T
        p = np.maximum(p, 0.0) * (1 + tolerance) + zero
        q = np.maximum(q, 0.0) + zero
        with np.errstate(all="ignore"):
            reach = np.where(q > 0, q * np.log(p / q), 0.0)
            by_power = abs(v) - zero > p**self._share * q ** (1 - self._share)
        return np.where(self._is_power, by_power, v - tolerance * abs(v) - zero > reach)

    def contacts(self, point: Floats) -> list[Floats]:
        """Where tangents should touch to cut `point` off, as `log(p / q)`: with `p` raised, or with `q`."""
        p, q, v = point[self.columns].T
        share = self._share
        with np.errstate(all="ignore"):
            p = np.maximum(p, 0.0)
            q = np.maximum(q, 0.0)
            raising_p = np.where(self._is_power, np.log(abs(v) / q) / share, v / q)
            other = np.where(
                self._is_power, np.log(p / abs(v)) / (1 - share), np.log(p / np.where(q > 0, q, v))
            )
        # On a face, one of the two is infinite. Step from the other toward it.
        anchor = np.where(np.isfinite(raising_p), raising_p, np.where(np.isfinite(other), other, 0.0))
        with np.errstate(invalid="ignore"):
            steps = [
                np.clip(np.nan_to_num(one - anchor), -_MAX_STEP, _MAX_STEP) for one in (raising_p, other)
            ]
        return [
            np.where(np.isfinite(raising_p) & self._is_power, raising_p, anchor + steps[0]),
            anchor + steps[1],
        ]

    def signs(self, point: Floats) -> Floats:
        return np.where(point[self.columns[:, 2]] < 0, -1.0, 1.0)

    def tangents(self, cones: Integers, contact: Floats, signs: Floats) -> Floats:
        """The coefficients `(n, 3)` of rows that are nonnegative on these cones. `signs` are those of `v`."""
        share = self._share[cones]
        is_power = self._is_power[cones]
        contact = np.clip(contact, -_STEEPEST * (1 + is_power), _STEEPEST * (1 + is_power))
        of_power = [share * np.exp((share - 1) * contact), (1 - share) * np.exp(share * contact), -signs]
        of_exponential = [np.exp(-contact), contact - 1, -np.ones(len(cones))]
        rows = np.where(is_power, of_power, of_exponential).T
        sizes = np.where(rows == 0, 1.0, abs(rows))
        return rows / np.sqrt(sizes.max(axis=1) * sizes.min(axis=1).clip(1e-10))[:, None]


def solve_by_tangents(program: Program, tolerance: float, deadline: float, seed: Floats | None) -> Answer:
    """`seed` is a rough optimum. The status "unbounded" leaves open whether any point is feasible."""
    cones = Cones(program)
    every = np.arange(len(cones.columns))
    linear = cones.program
    openings = [(np.zeros(len(every)), np.full(len(every), sign)) for sign in (1.0, -1.0)]
    if seed is not None:
        point = cones.lifted(seed)
        signs = cones.signs(point)
        contact = np.clip(cones.contacts(point)[0], -_STEEPEST, _STEEPEST)
        openings += [(contact + step, signs) for step in _FAN]
    for contact, signs in openings:
        linear = linear.with_rows(cones.columns, cones.tangents(every, contact, signs), np.zeros(len(every)))
    highs = Highs(linear, presolve="off", **TIGHT)
    width = len(program.cost)
    last = None
    for _ in range(_MAX_ROUNDS):
        answer = solve_loaded(highs, linear, tolerance / 10, deadline)
        if answer.status == "unbounded":
            assert answer.ray is not None
            point = answer.ray
            missed = np.flatnonzero(cones.outside(point, _FINEST, 0.0))
            if not len(missed):
                return replace(answer, ray=point[:width])
        elif answer.status == "optimal":
            assert answer.z is not None
            assert answer.duals is not None
            point = answer.z
            missed = np.flatnonzero(cones.outside(point, tolerance / 10, _ZERO))
            is_stuck = last is not None and np.array_equal(point, last)
            if (is_stuck or not len(missed)) and program.admits(point[:width]):
                return replace(answer, z=point[:width], duals=answer.duals[: len(program.row_lower)])
            missed = missed if len(missed) else np.flatnonzero(cones.outside(point, _FINEST, _ZERO))
        else:
            return Answer(answer.status)
        if last is not None and np.array_equal(point, last):
            break
        last = point
        signs = np.sign(point[cones.columns[missed, 2]])
        for contact in cones.contacts(point):
            values = cones.tangents(missed, contact[missed], signs)
            zeros = np.zeros(len(missed))
            linear = linear.with_rows(cones.columns[missed], values, zeros)
            starts = 3 * np.arange(len(missed) + 1)
            highs.add_rows(starts, cones.columns[missed].ravel(), values.ravel(), zeros)
    raise SolverError(
        f"Neither Clarabel nor tangent planes found an answer that passed leopt's checks. {USUAL_CAUSE}"
    )
