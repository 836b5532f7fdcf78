"""Expands Pyomo's scalar expressions into terms, visiting each node once.

A model has one small tree for each row, and array operations on each would cost more than they save.
So terms stay in dictionaries until a whole block of rows is ready.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from functools import cache, partial, reduce
from typing import Any, NamedTuple

import numpy as np
from pyomo.core.expr import numeric_expr as nodes, value
from pyomo.core.expr.numvalue import native_types

from leopt.core import Block, Floats, ModelError
from leopt.modeling import piecewise, quadratic
from leopt.modeling.algebra import is_short_product
from leopt.modeling.dynamics import STATE_PRODUCT_ADVICE
from leopt.modeling.forms import Form, Shape
from leopt.modeling.formulation import AFFINE, CONVEX, Atom, Formulation

Key = tuple[Any, int, int]
"""A variable, an entry and a factor, numbered as in a `Form`. In place of a variable, a pair of
them is their product, and a `Square` is itself."""
Terms = dict[Key, float]

ONE: Key = (0, 0, 0)
_CANCELLED = 1e-14  # what rounding leaves of terms that cancel, relative to their sizes
_ADVICE = "Write it with a variable for each side of zero, and a binary variable that keeps one at zero."


class Square(NamedTuple):
    """The square of a sum of terms. It becomes an atom once the rest of its expression is known."""

    base: frozenset[tuple[Key, float]]

    @property
    def terms(self) -> list[tuple[Key, float]]:
        return sorted(self.base)

    @property
    def has_constant_slopes(self) -> bool:
        keys = (key for key, _ in self.base if key[0])
        return all(variable > 0 and not (entry or factor) for variable, entry, factor in keys)


class WeightedSquare(NamedTuple):
    """`weight` times the entry and the factor of `key`, times the square of `base`."""

    base: Terms
    key: Key
    weight: float


def is_leaf(node: Any) -> bool:
    return node.__class__ in native_types or not node.is_expression_type()


def survey(roots: Iterable[Any]) -> tuple[list[Any], Counter[int]]:
    """The variables and mutable parameters in order of appearance, and how often each inner node is used."""
    leaves = {}
    uses = Counter[int]()
    stack = list(roots)[::-1]
    while stack:
        node = stack.pop()
        if not is_leaf(node):
            uses[id(node)] += 1
            if uses[id(node)] == 1:
                stack.extend(reversed(node.args))
        elif hasattr(node, "parent_component") and not node.is_constant():
            leaves[id(node)] = node
    return list(leaves.values()), uses


def _is_known(terms: Terms) -> bool:
    return not any(variable or entry for variable, entry, _ in terms)


def _pop_products(terms: Terms) -> Terms:
    """Take out the terms that multiply variables."""
    return {key: terms.pop(key) for key in list(terms) if isinstance(key[0], tuple)}


def _extreme(function: np.ufunc, *arguments: Floats) -> Floats:
    return reduce(function, arguments)


def add(parts: Sequence[Terms]) -> Terms:
    """Into the largest part, so that a long chain of sums takes linear time."""
    total = max(parts, key=len, default={})
    for part in parts:
        if part is not total:
            for key, coefficient in part.items():
                total[key] = total.get(key, 0.0) + coefficient
    return total


def negated(terms: Terms) -> Terms:
    return {key: -coefficient for key, coefficient in terms.items()}


class Expander:
    """`symbols`, the values of `fixed` variables and `uses` go by the `id` of a node.

    A shared node's terms are kept until its last use.
    """

    def __init__(
        self, formulation: Formulation, symbols: dict[int, Key], fixed: dict[int, float], uses: Counter[int]
    ) -> None:
        self._fixed = fixed
        self._formulation = formulation
        self._symbols = symbols
        self._uses = uses
        self._algebra = formulation.algebra
        self._ready = dict[int, Terms]()
        self._factor_product = cache(self._new_factor_product)
        self._squares: dict[tuple[int, frozenset[tuple[Key, float]]], Terms] = {}
        self.place: Any = None
        """The constraint, objective or variable that is being read."""

    def terms(self, root: Any) -> Terms:
        stack = [(root, False)]
        while stack:
            node, has_arguments = stack.pop()
            if has_arguments:
                self._ready[id(node)] = self._combine(node, [self._take(child) for child in node.args])
            elif not is_leaf(node) and id(node) not in self._ready:
                stack.append((node, True))
                stack.extend((child, False) for child in node.args if not is_leaf(child))
        return self._take(root)

    def _take(self, node: Any) -> Terms:
        """Terms that the caller may change."""
        key = id(node)
        if key in self._symbols:
            return {ONE: self._fixed[key]} if key in self._fixed else {self._symbols[key]: 1.0}
        if key not in self._ready:
            if node is None:
                raise ModelError(f"`{self.place.name}` uses an Expression that has no value.")
            return {ONE: float(value(node))}
        self._uses[key] -= 1
        return self._ready[key].copy() if self._uses[key] > 0 else self._ready.pop(key)

    def _combine(self, node: Any, parts: list[Terms]) -> Terms:
        if isinstance(node, nodes.ProductExpression):
            return self._product(node, *parts)
        if isinstance(node, nodes.SumExpression) or node.is_named_expression_type():
            return add(parts)
        if isinstance(node, nodes.NegationExpression):
            return negated(parts[0])
        if isinstance(node, nodes.DivisionExpression) and _is_known(parts[1]):
            divisor = self.form([parts[1]], ())
            if not len(divisor.coefficient):
                raise ModelError(f"`{self.place.name}` divides by zero.")
            return self._product(node, parts[0], _terms_of(self._algebra.reciprocal(divisor)))
        if all(map(_is_known, parts)):
            arguments = [self.form([part], ()) for part in parts]
            return _terms_of(self._algebra.call(self._function(node), arguments, ()))
        if isinstance(node, nodes.AbsExpression):
            return self._atom("abs", piecewise.absolute, self.form(parts, ()))
        if isinstance(node, nodes.PowExpression) and parts[1].keys() <= {ONE}:
            return self._power(node, parts[0], parts[1].get(ONE, 0.0))
        raise self._refusal(node)

    def _refusal(self, node: Any) -> ModelError:
        try:
            text = str(node)
        except RecursionError:
            text = "..."
        shown = text if len(text) <= 80 else f"{text[:80]}..."
        return ModelError(
            f"`{self.place.name}` holds `{shown}`, which from_pyomo cannot read.",
            hint="It takes sums, products with parameters, abs and convex quadratics. Compute any other "
            "function of uncertain data in the data, as an uncertain parameter. For more convex functions, "
            "use from_cvxpy.",
        )

    def _function(self, node: Any) -> Callable[..., Floats]:
        """What a node does to known data. The template keeps it, so it holds nothing of Pyomo's."""
        if isinstance(node, nodes.UnaryFunctionExpression):
            return getattr(np, node.getname())
        if isinstance(node, nodes.MaxExpression | nodes.MinExpression):
            return partial(_extreme, np.maximum if isinstance(node, nodes.MaxExpression) else np.minimum)
        if isinstance(node, nodes.PowExpression):
            return np.power
        raise self._refusal(node)

    def _power(self, node: Any, base: Terms, exponent: float) -> Terms:
        if exponent in (0, 1):
            return base if exponent else {ONE: 1.0}
        has_variables = any(variable for variable, _, _ in base)
        if exponent != 2 and (has_variables or not is_short_product(len(base), exponent)):
            raise self._refusal(node)
        if len(base) > 1 and has_variables:  # expanding it would take n² terms
            return {(Square(frozenset(self.without_products(base).items())), 0, 0): 1.0}
        return reduce(partial(self._product, node), [base] * int(exponent))

    def _product(self, node: Any, left: Terms, right: Terms) -> Terms:
        if len(right) == 1 and ONE in right:
            left, right = right, left
        if len(left) == 1 and ONE in left:
            return {key: left[ONE] * own for key, own in right.items()} if left[ONE] else {}
        # A sum of known data becomes one factor, so that it does not multiply out.
        left, right = (
            _terms_of(self.form([t], ())) if len(t) > 1 and _is_known(t) else t for t in (left, right)
        )
        monomials = self._algebra.monomials
        product = Terms()
        for (x, e, f), a in left.items():
            for (y, g, h), b in right.items():
                if x and y and (isinstance(x, tuple) or isinstance(y, tuple) or min(x, y) < 0):
                    raise self._refusal(node)
                key = (
                    (min(x, y), max(x, y)) if x and y else x or y,
                    monomials.product(e, g) if e and g else e or g,
                    self._factor_product(min(f, h), max(f, h)) if f and h else f or h,
                )
                product[key] = product.get(key, 0.0) + a * b
        return product

    def _new_factor_product(self, one: int, other: int) -> int:
        return int(self._algebra.factors.pairwise(np.multiply, np.array([one]), np.array([other]))[0])

    def _atom(self, kind: str, define: Callable[[Formulation, Block, Form], Form], argument: Form) -> Terms:
        formulation = self._formulation
        block = Block(f"{kind} in {self.place.name}", auxiliary=True)
        formulation.require(argument, AFFINE, f"the argument of `{block.name}`")
        advice = _ADVICE if kind == "abs" else "Make it piecewise linear, as with pyo.Piecewise."
        atom = Atom(block, CONVEX, define(formulation, block, argument), lambda: advice)
        return _terms_of(formulation.add_atom(atom))

    def _square(self, base: Terms) -> Terms:
        """Equal squares are one atom, so that only the sum of their weights needs a sign."""
        key = id(self.place), frozenset(base.items())
        if key not in self._squares:
            self._squares[key] = self._atom("square", quadratic.square, self.form([base.copy()], ()))
        return self._squares[key]

    def without_products(self, terms: Terms) -> Terms:
        """The products of variables, written as a weighted sum of squares."""
        products = _pop_products(terms)
        if not products:
            return terms
        squares = self._as_squares(products)
        if squares is None or len({weight > 0 for _, key, weight in squares if key == ONE}) > 1:
            # Its parts curve both ways, but their sum may not, as in `(x + y)**2 - x*y`.
            expanded = self._multiplied_out(products)
            products = _pop_products(expanded)
            terms = add([terms, expanded])
            squares = self._as_squares(products)
        if squares is None:
            raise self._saddle(products)
        parts = [terms]
        for base, (_, entry, factor), weight in squares:
            parts.append({(atom, entry, factor): weight for atom, _, _ in self._square(base)})
        return add(parts)

    def _as_squares(self, products: Terms) -> list[WeightedSquare] | None:
        squares = []
        matrix = {}
        for (pair, entry, factor), weight in products.items():
            if not weight:
                continue
            if isinstance(pair, Square):
                squares.append(WeightedSquare(base=dict(pair.terms), key=(0, entry, factor), weight=weight))
            elif not (entry or factor):
                matrix[pair] = weight
            elif pair[0] == pair[1]:
                squares.append(
                    WeightedSquare(base={(pair[0], 0, 0): 1.0}, key=(0, entry, factor), weight=weight)
                )
            else:
                return None
        found = quadratic.as_squares(matrix) if matrix else []
        if found is None:
            return None
        for weight, line in found:
            base = {(variable, 0, 0): own for variable, own in line.items()}
            squares.append(WeightedSquare(base=base, key=ONE, weight=weight))
        return squares

    def _multiplied_out(self, products: Terms) -> Terms:
        """With each square expanded whose products of variables then have plain numbers as coefficients."""
        parts = []
        sizes = Counter[Key]()
        for (pair, entry, factor), weight in products.items():
            part = {(pair, entry, factor): weight}
            if isinstance(pair, Square) and not (entry or factor) and pair.has_constant_slopes:
                base = dict(pair.terms)
                part = {key: weight * own for key, own in self._product(None, base, base).items()}
            parts.append(part)
            sizes.update({key: abs(own) for key, own in part.items()})
        return {key: own for key, own in add(parts).items() if abs(own) > _CANCELLED * sizes[key]}

    def _saddle(self, products: Terms) -> ModelError:
        state = {variable for own in self._formulation.incoming for variable in own.form.variable.tolist()}
        if any(not isinstance(pair, Square) and state.intersection(pair) for pair, _, _ in products):
            return ModelError(
                f"The model is not convex: `{self.place.name}` multiplies the state by a variable or by a "
                f"state.\n{STATE_PRODUCT_ADVICE}"
            )
        if any(entry or factor or isinstance(pair, Square) for pair, entry, factor in products):
            return ModelError(
                f"`{self.place.name}` multiplies two variables, and its quadratic terms hold a mutable "
                "parameter, so leopt cannot tell that it is convex. Write it as a sum of squares, or make "
                "the parameter immutable."
            )
        return quadratic.saddle_error(self.place.name)

    def form(self, rows: Sequence[Terms], shape: Shape) -> Form:
        """One slot for each row. Only a lone row may still hold products of variables."""
        rows = rows if shape else [self.without_products(rows[0])]
        index = np.array([(slot, *key) for slot, row in enumerate(rows) for key in row], np.int64)
        coefficient = np.array([own for row in rows for own in row.values()], float)
        return self._algebra.collect(shape, index.reshape(-1, 4).T, coefficient)


def _terms_of(form: Form) -> Terms:
    """Of a scalar."""
    return dict(zip(map(tuple, form.index[1:].T.tolist()), form.coefficient.tolist(), strict=True))
