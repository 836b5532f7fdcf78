"""`from_builder`."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from leopt.core import Chance, Floats, InputError, Layout, Limit, Problem, listing
from leopt.core.problem import known_value
from leopt.modeling.dynamics import CompiledDynamics
from leopt.modeling.formulation import Parameters, listed_chance
from leopt.modeling.limits import listed_limits
from leopt.modeling.numeric.builder import Builder
from leopt.modeling.numeric.data import Example
from leopt.modeling.numeric.families import Families
from leopt.modeling.numeric.state import NextValues
from leopt.modeling.numeric.template import BuiltTemplate, Recipe


def from_builder(
    build: Callable[..., Any],
    first_stage: Any,
    uncertain: Mapping[str, Any],
    *,
    known: Mapping[str, Any] | None = None,
    ranges: Mapping[str, tuple[Any, Any]] | None = None,
    state: Mapping[str, str] | None = None,
    chance: Chance | Sequence[Chance] | None = None,
    limits: Limit | Sequence[Limit] | None = None,
) -> Problem:
    """The two-stage program behind a function from data to a deterministic model.

    leopt calls the function some tens of times to find how each number in the model depends on the uncertain
    data. It checks that this is affine, near the example and far from it, and again on the scenarios that it
    is later given.

    Args:
        build: Takes each name of `uncertain` and `known` as a keyword argument. It returns a PuLP, Pyomo,
            linopy or piecewise-linear CVXPY model, or a tuple that holds one, and need not solve it.
        first_stage: The names of the variables that are decided before the uncertain data are seen, as in
            `from_models`.
        uncertain: A typical value of each uncertain argument: a number, an array, a list, a dict, a Series, a
            DataFrame or a DataArray. `build` gets floats in that same form, and the keys become labels.
            Tuples as keys have an axis for each part if they are complete and in order, as if sorted.
        known: The same for data that are known when the decision is made, such as prices or stock. These
            values hold until `known=` of a solve gives others. They may enter the model in any way that
            leaves its variables the same.
        ranges: By name, the least and the greatest value of an argument: each None, a number, or one for each
            entry. Learned scenarios are kept inside, and `build` need be affine only there. By default, an
            uncertain entry cannot be negative if that alone would make the model infeasible.
        state: For `Multistage` and `backtest`, maps a known argument to the name of the variables that hold
            its next value, as in `{"stock": "left"}`.
        chance: As in `from_models`.
        limits: As in `from_models`. The names may also be those of uncertain arguments, so a fill rate of 95%
            is `Limit({"sum(sold)": 1, "sum(demand)": -0.95}, at_least=0)`.

    Returns:
        The problem, for `solve`, `Prescriber` and the rest.

    Raises:
        ModelError: If a number in the model is not affine in the uncertain data, or its structure changes
            with them. The message names the row, the variable and the parameter.
        InputError: If an example is not made of numbers, `build` fails near it, or `first_stage` names no
            variable or is ambiguous.

    Examples:
        >>> import pulp
        >>> def build(demand):
        ...     model = pulp.LpProblem("supply")
        ...     order, rush = model.add_variable("order", 0), model.add_variable("rush", 0)
        ...     model += order + 3 * rush
        ...     model += order + rush >= demand, "meet"
        ...     return model
        >>> problem = leopt.from_builder(build, first_stage="order", uncertain={"demand": 5})
        >>> leopt.solve(problem, leopt.Scenarios([2, 5, 6, 8])).decision
        Decision(order = 6)
    """
    random = _examples(uncertain, "uncertain")
    given = _examples({} if known is None else known, "known")
    _check_arguments(build, random, given)
    if ranges is not None and (not isinstance(ranges, Mapping) or not set(ranges) <= {*random, *given}):
        raise InputError(f"ranges must map some of {listing(map(repr, random | given))} to (least, most).")
    builder = Builder(build, random | given)
    values = {name: own.values.reshape(own.block.shape) for name, own in builder.examples.items()}
    recipe = Recipe(
        builder=builder,
        uncertain=_parameters(list(random.values()), ranges or {}),
        known=_parameters(list(given.values()), ranges or {}),
        declared=frozenset(ranges or ()),
        chance=listed_chance(chance),
        limits=listed_limits(limits),
    )
    fixed = {name: values[name] for name in given}
    try:
        builder.model(values)  # so that its own errors and warnings show as they are
    except TypeError as error:
        error.add_note(
            f"leopt called {builder.name} with the examples, and with floats for the uncertain data."
        )
        raise
    dependence = recipe.explored(fixed)
    axes = [axis for own in builder.examples.values() for axis in own.block.labels or ()]
    families = Families(dependence.catalog, first_stage, axes)
    template = BuiltTemplate(recipe.with_natural_signs(dependence), families, dependence)
    problem = replace(template.problem(), known=fixed)
    rules = NextValues.of(state, recipe.known.layout, families)
    variables = len(dependence.catalog.column)
    read = partial(template.linked, rules)
    dynamics = CompiledDynamics.of(problem, variables, rules.layout, rules if state else None, read)
    builder.freeze()
    return replace(problem, dynamics=dynamics)


def _examples(given: Any, argument: str) -> dict[str, Example]:
    if not isinstance(given, Mapping) or not all(isinstance(name, str) for name in given):
        raise InputError(
            f"{argument} must map the names of the function's arguments to examples of their values, "
            f"as in {argument}={{'demand': {{'fish': 20, 'lamb': 30}}}}."
        )
    return {name: Example(name, example, argument == "known") for name, example in given.items()}


def _check_arguments(build: Any, random: Mapping[str, Example], given: Mapping[str, Example]) -> None:
    if not callable(build):
        raise InputError(f"build must be the function that makes the model, not a {type(build).__name__}.")
    if not random:
        raise InputError("uncertain must name at least one argument of the function.")
    if both := [name for name in random if name in given]:
        raise InputError(f"{listing(both)} cannot be both uncertain and known.")
    signature = inspect.signature(build)
    try:
        signature.bind(**random, **given)
    except TypeError as error:
        raise InputError(
            f"{getattr(build, '__name__', 'build')}{signature} cannot be called with "
            f"{listing([*random, *given])}: {error}.",
            hint="uncertain and known go by its arguments' names. Fix any others with functools.partial.",
        ) from None


def _parameters(examples: Sequence[Example], ranges: Mapping[str, Any]) -> Parameters:
    ends = [_range(own, ranges.get(own.block.name, (None, None))) for own in examples]
    lower, upper = (np.concatenate([[], *(pair[side] for pair in ends)]) for side in (0, 1))
    return Parameters(Layout(own.block for own in examples), lower, upper)


def _range(example: Example, given: Any) -> tuple[Floats, Floats]:
    block = example.block
    what = f"ranges[{block.name!r}]"
    if not isinstance(given, tuple | list) or len(given) != 2:
        raise InputError(f"{what} must be (least, most), such as (0, None), not {given!r}.")
    lower, upper = (
        known_value(block, absent if end is None else end, what).ravel()
        for end, absent in zip(given, (-np.inf, np.inf), strict=True)
    )
    is_wrong = (example.values < lower) | (example.values > upper)
    if is_wrong.any():
        entry = int(is_wrong.argmax())
        raise InputError(
            f"{what} is [{lower[entry]:g}, {upper[entry]:g}], but it must be an interval that holds "
            f"the example {Layout([block]).describe(example.values, [entry])}."
        )
    return lower, upper
