"""A compiled model that takes new known data with a few array operations."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import cast

import numpy as np

from leopt.core import Affine, Floats, InputError, Integers, Layout, Problem
from leopt.modeling.convexity import SignCheck
from leopt.modeling.factors import FactorProgram
from leopt.modeling.forms import Form
from leopt.modeling.formulation import Parameters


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
        base, base_factor = base.copy(), np.zeros(len(base), np.int64)
        base[slot[certain]], base_factor[slot[certain]] = terms.coefficient[certain], terms.factor[certain]
        kept = (terms.entry > 0) & np.isfinite(base[slot])
        return UnboundAffine(
            base,
            slot[kept],
            terms.entry[kept] - 1,
            terms.coefficient[kept],
            base_factor=base_factor,
            term_factor=terms.factor[kept],
            needs_factors=bool(terms.factor.any()),
        )

    def bound(self, factors: Floats) -> Affine:
        if not self.needs_factors:
            return Affine(self.base, self.slot, self.entry, self.coefficient)
        base = self.base * factors[self.base_factor]
        return Affine(base, self.slot, self.entry, self.coefficient * factors[self.term_factor])


def with_factors(unbound: Problem, factors: Floats) -> Problem:
    return unbound.map(lambda vector: cast(UnboundAffine, vector).bound(factors))


class CompiledTemplate:
    """The `Template` of a model that leopt compiled."""

    def __init__(self, unbound: Problem, known: Parameters, program: FactorProgram, signs: SignCheck) -> None:
        self.parameters: Layout = known.layout
        self.limits = known.lower, known.upper
        self._unbound, self._known, self._program, self._signs = unbound, known, program, signs
        vectors = cast(list[UnboundAffine], unbound.vectors())
        used = (factor for vector in vectors for factor in (vector.base_factor, vector.term_factor))
        self._used = np.unique(np.concatenate([signs.terms.factor, *used]))

    def bind(self, known: Mapping[str, Floats]) -> Problem:
        layout, lower, upper = self._known
        values = np.concatenate([np.ravel(known[block.name]) for block in layout.blocks])
        if (outside := (values < lower) | (values > upper)).any():
            entry = int(outside.argmax())
            raise InputError(
                f"The known {layout.describe(values, [entry])} lies outside its declared range "
                f"[{lower[entry]:g}, {upper[entry]:g}]."
            )

        def describe(factors: Integers) -> str:
            return f"the known {layout.describe(values, self._program.sources(factors))}"

        factors = self._program.run(values)
        if not (finite := np.isfinite(factors[self._used])).all():
            raise InputError(
                f"A coefficient is infinite or undefined with {describe(self._used[~finite][:1])}. The model "
                "divides by zero, or a function's argument is outside its domain, as for the logarithm of a "
                "negative number or a quad_form matrix that is not positive semidefinite."
            )
        self._signs.run(factors, describe)
        return with_factors(self._unbound, factors)
