"""`from_pyomo`."""

from collections.abc import Mapping, Sequence
from importlib.util import find_spec
from typing import Any

from leopt.core import Chance, InputError, Limit, Problem


def from_pyomo(
    model: Any,
    first_stage: Any,
    uncertain: Any,
    labels: Mapping[str, Any] | None = None,
    chance: Chance | Sequence[Chance] | None = None,
    state: Mapping[Any, Any] | None = None,
    limits: Limit | Sequence[Limit] | None = None,
) -> Problem:
    """The two-stage program behind an ordinary `ConcreteModel`.

    An indexed component has an axis for each set, labelled by it. A set of tuples, or only some entries,
    gives one axis of tuples, as in `ship[north,3]`. A component of a block has its full name, such as
    `plant[2].output`. The time to read a model grows with its terms, but products that link `n` variables
    take a factorization of that size.

    Args:
        model: Its mutable parameters outside `uncertain` are known data, which keep their present values
            until `known=` gives others. A parameter's domain (`within=`) is its declared range. Immutable
            parameters and fixed variables are constants, and parts that are not active are left out. An
            entry of a variable that no active row or objective holds cannot make the model infeasible: it
            keeps only those bounds that the known data settle and that can be met.
        first_stage: The variables decided before the uncertain data are seen: a component, an entry, a
            slice such as `m.x[:, 0]`, a name, a pattern such as `"plant[*].x"`, or a list of those.
        uncertain: The uncertain parameters, given in the same ways. They must be mutable, and their values
            are ignored. An unlabelled scenario lists their entries in this order.
        labels: By name, labels for a component's entries in place of their indices.
        chance: Groups of the model's constraints that need only hold with a probability.
        state: Maps a known parameter, or its name, to its value in the next period, for `Multistage` and
            `backtest`: a variable, an expression, a name or a constant. For an indexed parameter it may also
            be a component or a dict, which meets it by index, or a slice or a list, which meets it by
            position. The keys may also be all of its entries. Pyomo lets no scalar parameter be a key, so
            give its name, as in `{"cash": m.left}`.
        limits: Constraints on a mean or a risk measure over the scenarios, such as a fill rate.

    Returns:
        The problem, for `solve`, `Prescriber` and the rest. Later changes to `model` do not reach it.

    Raises:
        ModelError: If the model is not convex, or holds something that leopt cannot read. The message names
            the constraint.
        InputError: If Pyomo is not installed, or an argument does not fit the model.

    Examples:
        >>> import pyomo.environ as pyo
        >>> m = pyo.ConcreteModel()
        >>> m.demand = pyo.Param(mutable=True)
        >>> m.order, m.sales = pyo.Var(bounds=(0, None)), pyo.Var(bounds=(0, m.demand))
        >>> m.stock = pyo.Constraint(expr=m.sales <= m.order)
        >>> m.profit = pyo.Objective(expr=3 * m.sales - m.order, sense=pyo.maximize)
        >>> problem = leopt.from_pyomo(m, first_stage=[m.order], uncertain=[m.demand])
        >>> leopt.solve(problem, leopt.Scenarios([2, 5, 6, 8])).decision
        Decision(order = 6)
    """
    if find_spec("pyomo") is None:
        raise InputError("from_pyomo needs Pyomo: pip install 'leopt[pyomo]'.")
    from leopt.modeling.pyomo.translator import Reader

    return Reader(model, first_stage, uncertain, labels, chance, state, limits).two_stages()
