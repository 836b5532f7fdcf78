"""Checks that a model only ever pushes a convex atom down and a concave one up.

Then the variables that stand for atoms reach the atoms' true values. Otherwise they would be a
relaxation, with a wrong optimum. The check is per entry, over the declared support of ξ, and where
a coefficient depends on known data it waits for their values.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from leopt.core import Floats, Integers, Layout, ModelError, listing
from leopt.modeling.forms import Form
from leopt.modeling.formulation import AFFINE, CONCAVE, CONVEX, Formulation

ROUNDING = 1e-12  # the share of its terms by which a sum that is meant to be zero may be negative
_WORDS = {
    CONVEX: ("convex", "larger", "above", "minimized"),
    CONCAVE: ("concave", "smaller", "below", "maximized"),
}


class Terms(NamedTuple):
    """Coefficients that must not be negative. Each is the sum of its terms `weight * factor * ξ[entry]`."""

    coefficient: Integers
    weight: Floats
    factor: Integers
    entry: Integers
    """The first entry of ξ in each term, counted from 1, for messages."""
    lower: Floats
    upper: Floats

    def select(self, kept: np.ndarray) -> Terms:
        return Terms(*(values[kept] for values in self))

    def least(self, factors: Floats | float) -> Floats:
        """Each term's least value over the support, given each term's factor."""
        weight = self.weight * factors
        return weight * np.where(weight > 0, self.lower, np.where(weight < 0, self.upper, 0.0))

    def negative(self, factors: Floats | float) -> Integers:
        """The coefficients that can be negative."""
        least = self.least(factors)
        return np.flatnonzero(np.bincount(self.coefficient, least * (1 + ROUNDING * np.sign(least))) < 0)


class Use(NamedTuple):
    """An atom in one place of the model."""

    atom: str
    curvature: int
    place: str
    is_exact: bool
    advice: str

    def error(self, condition: str, causes: str = "") -> ModelError:
        kind, up, side, aim = _WORDS[self.curvature]
        fault = "needs the exact value of" if self.is_exact else f"can gain from a {up}"
        return ModelError(
            f"The model is not convex{condition}: {self.place} {fault} `{self.atom}`, but a {kind} function "
            f"can only be {aim} or limited from {side}.{causes}\n{self.advice}"
        )


@dataclass(frozen=True)
class SignCheck:
    """The coefficients of atoms that depend on known data."""

    terms: Terms
    use_of_coefficient: Integers
    uses: dict[int, Use]
    uncertain: Layout

    def run(self, factors: Floats, describe: Callable[[Integers], str]) -> None:
        """`describe` words the known values behind some factors."""
        if not len(self.terms.factor):
            return
        wrong = self.terms.negative(factors[self.terms.factor])
        if wrong.size:
            terms = self.terms.select(self.terms.coefficient == wrong[0])
            causes = _uncertain_causes(terms, factors[terms.factor], self.uncertain)
            use = self.uses[self.use_of_coefficient[wrong[0]]]
            raise use.error(f" with {describe(terms.factor)}", causes)


def _uncertain_causes(terms: Terms, factors: Floats | float, uncertain: Layout) -> str:
    """Advice to declare a support, where a narrower one could give the coefficient its sign."""
    entries = dict.fromkeys(terms.entry[terms.entry > 0].tolist())
    if not entries or terms.least(-factors).sum() >= 0:
        return ""
    names = listing(uncertain.names[entry - 1] for entry in entries)
    return (
        f" Its coefficient holds the uncertain {names}, and the declared range lets that coefficient take "
        "either sign. If it never does, declare nonneg=True, nonpos=True or bounds= on the parameter."
    )


def _terms(formulation: Formulation, table: Form, coefficient: Integers, weight: Floats) -> Terms:
    monomials = formulation.algebra.monomials
    lower, upper = monomials.ranges(table.entry)
    entry = table.entry.copy()
    for term in np.flatnonzero(entry > monomials.entries):  # a product is named by its lowest part
        parts = np.array(monomials.parts(int(entry[term])))
        entry[term] = parts[monomials.ranges(parts)[0].argmin()]
    return Terms(coefficient, weight, factor=table.factor, entry=entry, lower=lower, upper=upper)


def check_convexity(formulation: Formulation, signs: Floats) -> SignCheck:
    """Raise if no known values could make the model convex. `signs` are those of the factors."""
    requirements = formulation.requirements
    atoms = formulation.atoms
    uncertain = formulation.uncertain.layout
    table = Form.stack([requirement.form for requirement in requirements])
    lengths = np.array([len(requirement.form.slot) for requirement in requirements], np.int64)
    place = np.arange(len(requirements)).repeat(lengths)
    atom = formulation.atom_of(table.variable)
    wanted = np.array([requirement.curvature for requirement in requirements], np.int64)[place]
    curvature = np.array([atom.curvature for atom in atoms], np.int64)[atom]

    def use(term: int) -> Use:
        own = atoms[atom[term]]
        requirement = requirements[place[term]]
        return Use(
            atom=own.block.name,
            curvature=own.curvature,
            place=requirement.place,
            is_exact=wanted[term] == AFFINE,
            advice=own.advice(),
        )

    exact = np.flatnonzero(wanted == AFFINE)
    if exact.size:
        raise use(exact[0]).error("")
    _, leaders, coefficient = np.unique(
        table.slot * (formulation.atom_entries + 1) - table.variable, return_index=True, return_inverse=True
    )
    terms = _terms(formulation, table, coefficient, weight=table.coefficient * wanted * curvature)

    # A coefficient with known data waits for their values, unless no term of it could ever be nonnegative.
    waits = np.bincount(terms.coefficient, terms.factor != 0, len(leaders)) > 0
    sign = signs[terms.factor]
    can_help = (sign >= 0) & (terms.least(1.0) >= 0) | (sign <= 0) & (terms.least(-1.0) >= 0)
    hopeless = np.flatnonzero(waits & (np.bincount(terms.coefficient, can_help, len(leaders)) == 0))
    settled = terms.select(~waits[terms.coefficient])
    wrong = np.concatenate([settled.negative(1.0), hopeless])
    if wrong.size:
        own = terms.select(terms.coefficient == wrong.min())
        causes = _uncertain_causes(own, np.where(signs[own.factor] < 0, -1.0, 1.0), uncertain)
        raise use(leaders[wrong.min()]).error("", causes)

    use_of_coefficient = (place * len(atoms) + atom)[leaders]
    numbers, firsts = np.unique(use_of_coefficient[waits], return_index=True)
    uses = {number: use(term) for number, term in zip(numbers.tolist(), leaders[waits][firsts], strict=True)}
    return SignCheck(terms.select(waits[terms.coefficient]), use_of_coefficient, uses, uncertain)
