"""Sums and products of forms."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from leopt.core import Floats, Integers
from leopt.modeling.factors import Factors
from leopt.modeling.forms import ENTRY, FACTOR, SLOT, VARIABLE, Form, Shape, join

_MAX_MONOMIALS = 1000  # in one power of uncertain data. Each adds a variable and a row to every scenario.
_FEW_TERMS = 500  # that are sorted in the time it takes to make them one key


def is_short_product(terms: int, exponent: float) -> bool:
    """Whether this power of a sum of so many terms can be multiplied out."""
    is_whole = exponent > 0 and float(exponent).is_integer()
    return is_whole and math.comb(terms + int(exponent), terms) <= _MAX_MONOMIALS


def _sorting(index: Integers) -> Integers:
    """The stable order by slot, variable and entry. A sort on one key only merges runs that are in order."""
    keys = index[:FACTOR]
    if keys.shape[1] > _FEW_TERMS:
        slots, variables, entries = (np.ptp(keys, axis=1) + 1).tolist()
        if (slots + int(keys[SLOT].min())) * variables * entries < 2**62:
            return ((keys[SLOT] * variables + keys[VARIABLE]) * entries + keys[ENTRY]).argsort(kind="stable")
    return np.lexsort(keys[::-1])


class VariableProductError(Exception):
    """Two variables were multiplied. The caller knows the expression, and words the error."""

    def __init__(self, variables: Integers) -> None:
        self.variables = variables


class Monomials:
    """Numbers each product of entries of ξ as one more entry, until the compiler gives it a variable."""

    def __init__(self, lower: Floats, upper: Floats) -> None:
        self.entries = len(lower)
        self._lower = np.concatenate([[1.0], lower])
        self._upper = np.concatenate([[1.0], upper])
        self._parts: list[tuple[int, ...]] = []
        self._numbers: dict[tuple[int, ...], int] = {}

    def parts(self, number: int) -> tuple[int, ...]:
        return (number,) if number <= self.entries else self._parts[number - self.entries - 1]

    def number(self, parts: tuple[int, ...]) -> int:
        if len(parts) == 1:
            return parts[0]
        if parts not in self._numbers:
            self._parts.append(parts)
            self._numbers[parts] = self.entries + len(self._parts)
        return self._numbers[parts]

    def product(self, one: int, other: int) -> int:
        return self.number(tuple(sorted(self.parts(one) + self.parts(other))))

    def products(self, pairs: Integers) -> Integers:
        distinct, inverse = np.unique(pairs, axis=1, return_inverse=True)
        return np.array([self.product(*pair) for pair in distinct.T.tolist()])[inverse.ravel()]

    def ranges(self, numbers: Integers) -> tuple[Floats, Floats]:
        """Limits that the declared support puts on these entries."""
        plain = np.where(numbers <= self.entries, numbers, 0)
        lower = self._lower[plain]
        upper = self._upper[plain]
        for term in np.flatnonzero(numbers > self.entries):
            for part in self.parts(int(numbers[term])):
                corners = np.outer([lower[term], upper[term]], [self._lower[part], self._upper[part]])
                corners[np.isnan(corners)] = 0.0  # zero times no limit
                lower[term] = corners.min()
                upper[term] = corners.max()
        return lower, upper


class Algebra:
    """Arithmetic on forms. Sums and products of known factors become new factors."""

    def __init__(self, factors: Factors, monomials: Monomials) -> None:
        self.factors = factors
        self.monomials = monomials

    def collect(self, shape: Shape, index: Integers, coefficient: Floats) -> Form:
        """A form from terms in any order, with like terms merged and zeros dropped."""
        if len(coefficient) > 1:
            order = _sorting(index)
            index = index.take(order, axis=1)
            coefficient = coefficient[order]
            differs = (index[:FACTOR, 1:] != index[:FACTOR, :-1]).any(axis=0)
            if not differs.all():
                index, coefficient = self._merge(index, coefficient, np.concatenate([[True], differs]))
        form = Form(shape, index, coefficient)
        return form if coefficient.all() else form.terms(coefficient != 0)

    def _merge(self, index: Integers, coefficient: Floats, leads: np.ndarray) -> tuple[Integers, Floats]:
        starts = leads.nonzero()[0]
        factor = index[FACTOR]
        merged = index[:, starts]
        total = np.add.reduceat(coefficient, starts)
        mixed = np.minimum.reduceat(factor, starts) != np.maximum.reduceat(factor, starts)
        finite = np.isfinite(total)
        if not finite.all():
            # An infinite term swallows the finite ones, so that "no limit" stays a plain constant.
            swallowing = np.maximum.reduceat(np.where(np.isfinite(coefficient), 0, factor), starts)
            merged[FACTOR, ~finite] = swallowing[~finite]
            mixed = mixed & finite
        if mixed.any():
            group = leads.cumsum() - 1
            members = mixed[group]
            sum_of_term = (mixed.cumsum() - 1)[group[members]]
            merged[FACTOR, mixed] = self.factors.sums(sum_of_term, coefficient[members], factor[members])
            total[mixed] = 1.0
        return merged, total

    def add(self, forms: Sequence[Form], shape: Shape) -> Form:
        forms = [form.broadcast(shape) for form in forms]
        index = np.concatenate([form.index for form in forms], axis=1)
        return self.collect(shape, index, np.concatenate([form.coefficient for form in forms]))

    def scatter(self, form: Form, slot_of_term: Integers, shape: Shape) -> Form:
        """Each term added into another slot."""
        index = form.index.copy()
        index[SLOT] = slot_of_term
        return self.collect(shape, index, form.coefficient)

    def sum(self, form: Form, axis: int | Sequence[int] | None, shape: Shape) -> Form:
        axes = range(len(form.shape)) if axis is None else np.atleast_1d(axis) % max(len(form.shape), 1)
        kept = [1 if i in axes else length for i, length in enumerate(form.shape)]
        if not np.prod(kept) > 1:
            return self.scatter(form, 0 * form.slot, shape)
        slots = np.ravel_multi_index(np.unravel_index(form.slot, form.shape), kept, mode="clip")
        return self.scatter(form, np.asarray(slots), shape)

    def bilinear(
        self, a: Form, b: Form, pairs: tuple[Integers, Integers], slots: Integers, shape: Shape
    ) -> Form:
        """The products of these pairs of terms, each added into its slot."""
        left = a.index.take(pairs[0], axis=1)
        right = b.index.take(pairs[1], axis=1)
        index = left + right
        index[SLOT] = slots
        both = (left != 0) & (right != 0)
        meets = both.any(axis=1)
        if meets[VARIABLE]:
            term = both[VARIABLE].argmax()
            raise VariableProductError(np.array([left[VARIABLE, term], right[VARIABLE, term]]))
        if meets[ENTRY]:
            terms = both[ENTRY]
            index[ENTRY, terms] = self.monomials.products(np.array([left[ENTRY, terms], right[ENTRY, terms]]))
        if meets[FACTOR]:
            terms = both[FACTOR]
            index[FACTOR, terms] = self.factors.pairwise(
                np.multiply, left[FACTOR, terms], right[FACTOR, terms]
            )
        return self.collect(shape, index, a.coefficient[pairs[0]] * b.coefficient[pairs[1]])

    def multiply(self, a: Form, b: Form, shape: Shape) -> Form:
        a = a.broadcast(shape)
        b = b.broadcast(shape)
        pairs = join(a.slot, b.slot)
        return self.bilinear(a, b, pairs, a.slot[pairs[0]], shape)

    def matmul(self, a: Form, b: Form, shape: Shape) -> Form:
        a_shape = (1, *a.shape) if len(a.shape) == 1 else a.shape
        b_shape = (*b.shape, 1) if len(b.shape) == 1 else b.shape
        m, k = a_shape[-2:]
        n = b_shape[-1]
        batch = np.broadcast_shapes(a_shape[:-2], b_shape[:-2])
        a = a.reshape(a_shape).broadcast((*batch, m, k))
        b = b.reshape(b_shape).broadcast((*batch, k, n))
        row, inner = np.divmod(a.slot, k)
        left, right = join(row // m * k + inner, b.slot // n)
        return self.bilinear(a, b, (left, right), row[left] * n + b.slot[right] % n, shape)

    def reciprocal(self, known: Form) -> Form:
        """One over each entry of a known form without zeros."""
        index = known.index.copy()
        derived = known.factor != 0
        if derived.any():
            divisors = known.factor[derived]
            index[FACTOR, derived] = self.factors.pairwise(np.divide, 0 * divisors, divisors)
        return Form(known.shape, index, 1 / known.coefficient)

    def call(
        self, function: Callable[..., Floats], known: Sequence[Form], shape: Shape, sign: float = 0
    ) -> Form:
        """A picklable function of known forms. `sign` is that of its values, or 0 if they have either."""
        arguments = [form.dense() for form in known]
        if all(form.is_constant for form in known):
            return Form.constant(function(*(values for values, _ in arguments))).reshape(shape)
        return Form.symbols(shape, FACTOR, self.factors.call(function, arguments, int(np.prod(shape)), sign))
