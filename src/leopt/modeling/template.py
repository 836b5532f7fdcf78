"""A compiled model that takes new known data with a few array operations."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple, cast

import numpy as np

from leopt.core import Affine, Floats, InputError, Integers, Layout, Problem
from leopt.modeling.convexity import SignCheck
from leopt.modeling.factors import FactorProgram
from leopt.modeling.forms import Form
from leopt.modeling.formulation import Parameters

_HUGE = 1e30  # beyond any real limit, and yet its tenth power is finite


@dataclass(frozen=True, eq=False)
class UnboundAffine(Affine):
    """An `Affine` whose base and coefficients are still to be multiplied by known factors."""

    base_factor: Integers = field(kw_only=True)
    term_factor: Integers = field(kw_only=True)
    needs_factors: bool = field(kw_only=True)

    @staticmethod
    def of(base: Floats, slot: Integers, terms: Form) -> UnboundAffine:
        """`base` with each term added at its slot. An infinite base keeps no terms."""
        certain = (terms.entry == 0) & np.isfinite(base[slot])
        base = base.copy()
        base_factor = np.zeros(len(base), np.int64)
        base[slot[certain]] = terms.coefficient[certain]
        base_factor[slot[certain]] = terms.factor[certain]
        kept = (terms.entry > 0) & np.isfinite(base[slot])
        return UnboundAffine(
            base=base,
            slot=slot[kept],
            entry=terms.entry[kept] - 1,
            coefficient=terms.coefficient[kept],
            base_factor=base_factor,
            term_factor=terms.factor[kept],
            needs_factors=bool(terms.factor.any()),
        )

    def bound(self, factors: Floats) -> Affine:
        if not self.needs_factors:
            return Affine(self.base, self.slot, self.entry, self.coefficient)
        base = self.base * factors[self.base_factor]
        coefficient = self.coefficient * factors[self.term_factor]
        kept: Any = slice(None) if np.isfinite(base).all() else np.isfinite(base[self.slot])
        return Affine(base, self.slot[kept], self.entry[kept], coefficient[kept])


def with_factors(unbound: Problem, factors: Floats) -> Problem:
    return unbound.map(lambda vector: cast(UnboundAffine, vector).bound(factors))


class _Limits(NamedTuple):
    """The known factors in bounds and right-hand sides. An infinity of this `sign` lifts the limit."""

    factor: Integers
    sign: Floats

    @staticmethod
    def of(unbound: Problem) -> _Limits:
        factors = []
        signs = []
        for stage in (unbound.first, unbound.second):
            for vector, loose in (
                (stage.lower, -1),
                (stage.row_lower, -1),
                (stage.upper, 1),
                (stage.row_upper, 1),
            ):
                base_factor = cast(UnboundAffine, vector).base_factor
                factors.append(base_factor[base_factor > 0])
                signs.append(loose * np.sign(vector.base[base_factor > 0]))
        return _Limits(factor=np.concatenate(factors), sign=np.concatenate(signs))


def _coefficient_factors(unbound: Problem) -> Integers:
    """The known factors that must be finite: all but those of plain limits."""
    found = [cast(UnboundAffine, vector).term_factor for vector in unbound.vectors()]
    for vector in (unbound.offset, unbound.technology.values):
        found.append(cast(UnboundAffine, vector).base_factor)
    for stage in (unbound.first, unbound.second):
        found += [cast(UnboundAffine, vector).base_factor for vector in (stage.cost, stage.matrix.values)]
        found += [cast(UnboundAffine, stage.row_lower).base_factor[cone.rows] for cone in stage.cones]
    return np.concatenate(found)


def known_vector(parameters: Parameters, known: Mapping[str, Floats]) -> Floats:
    """The values end to end, checked against their declared ranges."""
    layout, lower, upper = parameters
    values = np.concatenate([[], *(np.ravel(known[block.name]) for block in layout.blocks)])
    outside = (values < lower) | (values > upper)
    if outside.any():
        entry = int(outside.argmax())
        raise InputError(
            f"The known {layout.describe(values, [entry])} lies outside its declared range "
            f"[{lower[entry]:g}, {upper[entry]:g}]."
        )
    return values


class CompiledTemplate:
    """The `Template` of a model that leopt compiled."""

    def __init__(self, unbound: Problem, known: Parameters, program: FactorProgram, signs: SignCheck) -> None:
        self.parameters: Layout = known.layout
        self.limits = known.lower, known.upper
        self._unbound = unbound
        self._known = known
        self._program = program
        self._signs = signs
        self._limits = _Limits.of(unbound)
        self._coefficients = np.unique(np.append(signs.terms.factor, _coefficient_factors(unbound)))

    def as_formerly(self) -> CompiledTemplate:
        """As leopt 0.1 recorded it. It is for a digest, and cannot be bound."""
        return CompiledTemplate(self._unbound, self._known, self._program.as_formerly(), self._signs)

    def bind(self, known: Mapping[str, Floats]) -> Problem:
        layout = self._known.layout
        values = known_vector(self._known, known)

        def describe(factors: Integers) -> str:
            return f"the known {layout.describe(values, self._program.sources(factors))}"

        factors = self._program.run(values)
        if not np.isfinite(factors).all():
            self._check_numbers(values, factors, describe)
        self._signs.run(factors, describe)
        return with_factors(self._unbound, factors)

    def check_outcomes(self, outcomes: Floats) -> None:
        """The model was read term by term, so it holds for any."""

    def _check_numbers(self, values: Floats, factors: Floats, describe: Callable[[Integers], str]) -> None:
        """Allow infinity only on the loose side of an inequality or a bound, where it means no limit."""
        limits = factors[self._limits.factor] * self._limits.sign
        # What stays infinite when the data are not comes from a division by zero or the like.
        stand_ins = self._program.run(np.nan_to_num(values, posinf=_HUGE, neginf=-_HUGE))
        is_allowed = np.isfinite(limits) | ((limits > 0) & np.isfinite(stand_ins[self._limits.factor]))
        infinite = self._coefficients[~np.isfinite(factors[self._coefficients])]
        wrong = np.append(infinite, self._limits.factor[~is_allowed])[:1]
        if not wrong.size:
            return
        if np.isfinite(stand_ins[wrong]).all():
            raise InputError(
                f"The model cannot take {describe(wrong)}. Infinity is allowed only on the loose side of an "
                "inequality or a bound, where it means 'no limit'."
            )
        raise InputError(
            f"A coefficient is infinite or undefined with {describe(wrong)}. The model "
            "divides by zero, or a function's argument is outside its domain, as for the logarithm of a "
            "negative number or a quad_form matrix that is not positive semidefinite."
        )
