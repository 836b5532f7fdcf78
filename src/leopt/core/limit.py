"""Limits on a mean or a risk measure over the scenarios, and the values that a decision gives them."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from leopt.core.affine import Affine
from leopt.core.arrays import Floats
from leopt.core.by_name import ByName
from leopt.core.errors import InputError
from leopt.core.layout import Block, Layout
from leopt.core.risk.base import Risk, checked_risk
from leopt.core.risk.measures import TailRisk

if TYPE_CHECKING:
    import pandas as pd

_NOISE = 1e-7  # what rounding leaves of a level of zero, which is no figure to show


@dataclass(frozen=True, eq=False)
class Limit:
    """A constraint on the mean of an expression over the scenarios, or on a risk measure of it.

    It is also known as an expected-value constraint or a CVaR constraint. Give it in `limits=[...]` to
    `from_cvxpy`, `from_pyomo`, `from_builder` or `from_models`. The last two take names for its expression.
    A fill rate of 95% is `Limit(sold - 0.95 * demand, at_least=0)`.

    Args:
        expression: Of the model's variables and parameters, from either stage. It must be convex with
            `at_most` and concave with `at_least`. Each of its entries is limited on its own. In Pyomo, give
            several entries as an indexed variable or `Expression`, a list, or a dict by label. For
            `from_builder` and `from_models`, give names, such as `"short"` or `"sum(short)"`.
        at_most: The highest level, in the expression's units: a number, an array, a Series or dict by
            label, or an expression of known parameters. An infinite entry is no limit. Without `risk`, it
            may hold variables and uncertain parameters too. It is then subtracted from the expression, and
            the level becomes 0.
        at_least: The lowest level, in the same forms. Give either this or `at_most`.
        risk: A `CVaR` or a `Downside`, to limit in place of the mean. It looks at the high values with
            `at_most`, and at the low values with `at_least`.
        name: What results and errors call it. By default, the text of the expression.

    Raises:
        InputError: It has no level or two, or `risk` is a measure that cannot be limited.
    """

    expression: Any
    _: KW_ONLY
    at_most: Any = None
    at_least: Any = None
    risk: Risk | None = None
    name: str | None = None

    def __post_init__(self) -> None:
        if (self.at_most is None) == (self.at_least is None):
            raise InputError(
                "A Limit takes the expression and one level: at_most= or at_least=. For both, give two."
            )
        if checked_risk(self.risk) and not isinstance(self.risk, TailRisk):
            raise InputError(
                f"A Limit cannot take the measure {type(self.risk).__name__}. It takes CVaR, Downside, or "
                "risk=None for the mean."
            )
        if not isinstance(self.name, str | None):
            raise InputError(f"The name of a Limit must be a string, not {self.name!r}.")

    @property
    def level(self) -> Any:
        """`at_most` or `at_least`, whichever was given."""
        return self.at_most if self.at_least is None else self.at_least


@dataclass(frozen=True, eq=False)
class CompiledLimit:
    """A limit inside a `Problem`. The second-stage rows of its `block` read `sign * expression <= 0`.

    Those rows are no constraints: their activity less their upper side is what is measured.
    """

    block: Block
    at_least: bool
    level: Affine
    """In the user's own sense. It has no uncertain terms."""
    risk: TailRisk | None = None

    @property
    def sign(self) -> float:
        return -1.0 if self.at_least else 1.0

    @property
    def relation(self) -> str:
        return "at least" if self.at_least else "at most"

    @property
    def entries(self) -> tuple[str, ...]:
        """Their names. One that is an expression's text takes brackets before its index."""
        name = self.block.name
        is_formula = self.block.shape and any(sign in name for sign in ("+", " - ", "*", "@", "/"))
        return Layout([self.block._replace(name=f"({name})" if is_formula else name)]).names

    def influence(self, values: Floats, weights: Floats) -> Floats:
        """Each row's first-order effect on what `measure` gives."""
        if self.risk is None:
            return values - weights @ values
        return np.column_stack([self.risk.influence(column, weights, self.at_least) for column in values.T])

    def measure(self, values: Floats, weights: Floats) -> Floats:
        """Of `(n, entries)` values of the expression, in the user's own sense."""
        if self.risk is None:
            return weights @ values
        return np.array([self.risk.value(column, weights, self.at_least) for column in values.T])


def spans(limits: Sequence[CompiledLimit]) -> Iterator[tuple[CompiledLimit, slice]]:
    """Each limit with its place among the entries of all."""
    places = Layout(limit.block for limit in limits).spans()
    return ((limit, span) for limit, (_, span) in zip(limits, places, strict=True))


class Steering(NamedTuple):
    """How a second stage serves the limits while it sees only its own scenario. All is in the user's units.

    It minimizes its cost plus each limit's expression at a price. The responses to a few prices are blended,
    since at the optimal ones a second stage is often torn between two plans.
    """

    prices: Floats
    """Shape `(responses, entries)`."""
    shares: Floats
    """Shape `(responses, variables)`: the weights of the blend."""
    thresholds: Floats
    """Where the tail of each entry with a `CVaR` begins, and then that of the objective."""
    reach: Floats
    """For each variable, how far it goes where a price would drive it without end."""
    risk: Risk | None = None
    """Of the objective."""


@dataclass(frozen=True, eq=False, repr=False)
class LimitValue:
    """What a decision achieves against one `Limit`.

    The figures are numbers for a scalar expression, and otherwise arrays of its shape.

    Attributes:
        name: The limit's name.
        value: The mean of the expression, or its risk value. In an evaluation, over the feasible scenarios.
        level: The limit's `at_most` or `at_least`. Where known data move it from row to row, its mean.
        relation: `"at most"` or `"at least"`.
        met: Whether `value` is within `level`, up to rounding.
        interval: The lower and the upper end for the true `value`, in an evaluation on a sample.
            Otherwise `value` twice.
        price: In a solution, the shadow price: the change in the objective for each unit added to the
            level. Whole-number decisions are held at their values. In an evaluation, NaN.
        entries: The name of each entry, row by row.
    """

    name: str
    value: Any
    level: Any
    relation: str
    met: Any
    interval: tuple[Any, Any]
    price: Any
    entries: tuple[str, ...] = field(default=())

    @staticmethod
    def of(
        limit: CompiledLimit,
        *,
        value: Floats,
        level: Floats,
        met: np.ndarray,
        interval: tuple[Floats, Floats] | None = None,
        price: Floats | None = None,
    ) -> LimitValue:
        """From flat arrays."""

        def shaped(figures: np.ndarray) -> Any:
            return figures.reshape(limit.block.shape) if limit.block.shape else figures.item()

        low, high = interval or (value, value)
        return LimitValue(
            name=limit.block.name,
            value=shaped(value + 0.0),
            level=shaped(level + 0.0),
            relation=limit.relation,
            met=shaped(met),
            interval=(shaped(low + 0.0), shaped(high + 0.0)),
            price=shaped(np.full(len(value), math.nan) if price is None else price + 0.0),
            entries=limit.entries,
        )

    @property
    def broken(self) -> Any:
        """Whether it is not `met`, and the whole `interval` lies on the wrong side of `level` too."""
        low, high = self.interval
        is_clear = np.greater(low, self.level) if self.relation == "at most" else np.less(high, self.level)
        broken = is_clear & np.logical_not(self.met)
        return broken if broken.ndim else bool(broken)

    def finding(self) -> str:
        """In plain words, for a report.

        Returns:
            A clause that names the limit.
        """
        return f"the limit `{self.name}` {'came to' if len(self.entries) == 1 else 'was'} {self}"

    def worst(self) -> tuple[str, str]:
        """The entry that is furthest past its level, or nearest to it.

        Returns:
            Its name, and its figures as text.
        """
        parts = self.value, self.level, *self.interval, self.price, self.met
        figures = np.array([np.ravel(part) for part in parts], float)
        excess = (figures[0] - figures[1]) * (1 if self.relation == "at most" else -1)
        worst = int(np.nan_to_num(excess).argmax())
        value, level, low, high, price, met = figures[:, worst]
        shown = level if met and abs(value - level) < _NOISE else value
        # An estimate is rounded to two digits of its interval's width.
        is_estimate = 0 < high - low < math.inf
        digits = f".{max(1 - math.floor(math.log10(high - low)), 0)}f" if is_estimate else ".6g"
        text = f"{shown:{digits}}" + (f" (interval {low:{digits}} to {high:{digits}})" if low < high else "")
        text += f", against {self.relation} {level:.6g}"
        return self.entries[worst], text + ("" if math.isnan(price) else f", at a price of {price:.4g}")

    def __repr__(self) -> str:
        entry, figures = self.worst()
        share = f"{np.sum(self.met):,} of {len(self.entries):,} entries"
        return figures if len(self.entries) == 1 else f"met for {share}, and at worst {entry} is {figures}"


class LimitValues(ByName[LimitValue]):
    """One for each `Limit`, by position or by name."""

    _kind = "limit"

    def met(self) -> dict[str, bool]:
        """By name, whether all of a limit's entries are."""
        return {one.name: bool(np.all(one.met)) for one in self}

    def rows(self) -> list[tuple[str, str]]:
        """As pairs of a name and a text."""
        return [
            (f"Limit {i}" if self[1:] else "Limit", f"{one.name}: {one}") for i, one in enumerate(self, 1)
        ]

    def to_frame(self) -> pd.DataFrame:
        """A row for each entry: `value`, `lower`, `upper`, `relation`, `level`, `met`, `broken`, `price`."""
        import pandas as pd

        names = "value", "lower", "upper", "relation", "level", "met", "broken", "price"
        rows = [
            row
            for one in self
            for row in np.broadcast(
                one.value, *one.interval, one.relation, one.level, one.met, one.broken, one.price
            )
        ]
        index = pd.Index([entry for one in self for entry in one.entries], name="limit")
        return pd.DataFrame(rows, index, list(names))

    def __repr__(self) -> str:
        return f"({'; '.join(f'{one.name}: {one}' for one in self)})"
