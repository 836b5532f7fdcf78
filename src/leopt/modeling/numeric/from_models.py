"""`from_models`."""

from collections import Counter
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from leopt.core import (
    Affine,
    Chance,
    Floats,
    InputError,
    Integers,
    Layout,
    Limit,
    ModelError,
    Problem,
    Scenarios,
    listing,
    located,
)
from leopt.modeling.formulation import Parameters, listed_chance
from leopt.modeling.limits import listed_limits
from leopt.modeling.numeric.assembly import Assembly, Coefficients
from leopt.modeling.numeric.catalog import LOWER, PRODUCT, ROW_LOWER, ROW_UPPER, Catalog
from leopt.modeling.numeric.families import Families, listed_names
from leopt.modeling.numeric.model import library, library_of, model_in


def from_models(
    models: Any,
    first_stage: Any = None,
    weights: Any = None,
    *,
    chance: Chance | Sequence[Chance] | None = None,
    limits: Limit | Sequence[Limit] | None = None,
) -> tuple[Problem, Scenarios]:
    """The two-stage program behind one deterministic model for each scenario.

    Variables and constraints meet by name. Only the numbers that differ between the models become uncertain.

    Args:
        models: PuLP, Pyomo, linopy or piecewise-linear CVXPY models, or paths of MPS files: a list, a dict by
            scenario name, or a generator, of which only one model at a time is kept in memory.
        first_stage: The names of the variables that are decided before the scenario is known. Each is one
            variable, a family such as `"order"`, or a pattern such as `"order[*,0]"` or `"order_*_0"`. By
            default they are those of the root in mpi-sppy's `_mpisppy_node_list`.
        weights: The scenarios' probabilities: a list, or a dict or Series by scenario name. By default they
            are each model's `_mpisppy_probability`, or else the models count as an equally likely sample.
        chance: Groups of constraints that need only hold with a probability. They go by name, family or
            pattern, as in `Chance("meet", 0.95)`.
        limits: Constraints on a mean or a risk measure over the scenarios. The expression of each is the name
            of a variable or a family, as in `Limit("short", at_most=5)`, a total such as `"sum(short)"`, or a
            dict of those with their weights. Its level holds only numbers.

    Returns:
        The problem and its scenarios, for `solve`. Each column of the scenarios is a number that varies.

    Raises:
        ModelError: If the models differ in their variables, constraints or sense, if one is not linear or a
            convex quadratic, or if mpi-sppy's tree has more than two stages.
        InputError: If `first_stage` names no variable or is ambiguous, or the weights do not fit.

    Examples:
        >>> import pulp
        >>> def scenario(demand):
        ...     model = pulp.LpProblem("supply")
        ...     order, rush = model.add_variable("order", 0), model.add_variable("rush", 0)
        ...     model += order + 3 * rush
        ...     model += order + rush >= demand, "meet"
        ...     return model
        >>> problem, scenarios = leopt.from_models([scenario(d) for d in (2, 5, 8)], "order", [0.5, 0.3, 0.2])
        >>> leopt.solve(problem, scenarios).decision
        Decision(order = 5)
    """
    reader = _Reader(first_stage)
    for name, model in _named(models):
        with located(f"Scenario {name}"):
            reader.add(name, model_in(model))
    if reader.catalog is None:
        raise InputError("There are no models. Give one for each scenario.")
    families = Families(reader.catalog, reader.first_stage)
    # A variable that a scenario lacks is in none of its rows, so it could meet a limit at no cost.
    at_zero = [own.members for own in families.second] if limits else []
    coefficients, uncertain, table = _varying(reader.catalog, *reader.table(reader.catalog, at_zero))
    assembly = Assembly(reader.catalog, families, coefficients, uncertain)
    problem = assembly.problem(listed_chance(chance), listed_limits(limits))
    values: Any = table
    if isinstance(models, Mapping):
        import pandas as pd

        values = pd.DataFrame(table, pd.Index(reader.names, tupleize_cols=False))
    scenarios = Scenarios(values, reader.weights(weights), columns=uncertain.layout.names)
    return replace(problem, sources=tuple(reader.files)), scenarios


def _named(models: Any) -> Iterator[tuple[Hashable, Any]]:
    if library_of(models) or not isinstance(models, Iterable):
        raise InputError(
            f"models must be a list or a dict of one model a scenario, not a {type(models).__name__}.",
            hint="For a function, pass [build(name) for name in names], or use from_builder.",
        )
    items = list(models.values()) if isinstance(models, Mapping) else models
    if isinstance(items, Sequence) and len(items) > 1 and all(one is items[0] for one in items):
        raise InputError("Every scenario is the very same model. Build a new one for each.")
    return iter(models.items()) if isinstance(models, Mapping) else enumerate(models)


class _Reader:
    """Keeps the first model's numbers, and of each later one only those that differ."""

    def __init__(self, first_stage: Any) -> None:
        self.catalog: Catalog | None = None
        self.first_stage = first_stage
        self.names: list[Hashable] = []
        self.files: list[Path] = []
        self._follows_tree = first_stage is None
        self._reference = np.zeros(0)
        self._changes: list[tuple[Integers, Floats]] = []
        self._probabilities: list[Any] = []

    def add(self, name: Hashable, model: Any) -> None:
        numbers = library(model).read(model)
        self._read_tree(model)
        self.catalog = self.catalog or Catalog(numbers)
        vector = self.catalog.vector(numbers)
        self._reference = self.catalog.padded(self._reference) if self.names else vector
        cells = np.flatnonzero((vector != self._reference) & ~(np.isnan(vector) & np.isnan(self._reference)))
        self._changes.append((cells, vector[cells]))
        self.names.append(name)
        self._probabilities.append(getattr(model, "_mpisppy_probability", None))
        if library_of(model) == "mps":
            self.files.append(Path(model))

    def _read_tree(self, model: Any) -> None:
        """mpi-sppy attaches the nodes that a scenario passes through, without its leaf."""
        nodes = getattr(model, "_mpisppy_node_list", None) or []
        if len(nodes) > 1:
            raise ModelError(
                f"It passes through the nodes {listing(node.name for node in nodes)}, so it has "
                f"{len(nodes) + 1} stages, and from_models reads only two.",
                hint="Write one period with state=, and link the periods with leopt.Multistage.",
            )
        if not self._follows_tree:
            return
        if not nodes:
            raise InputError(
                "first_stage must name the variables that are decided before the scenario is known."
            )
        listed = listed_names(
            [nodes[0].nonant_vardata_list, getattr(nodes[0], "nonant_ef_suppl_vardata_list", [])]
        )
        if self.names and (odd := set(listed).symmetric_difference(self.first_stage)):
            raise ModelError(f"{listing(sorted(odd))} is in the first stage of only some scenarios.")
        self.first_stage = listed

    def table(self, catalog: Catalog, at_zero: Sequence[Integers]) -> tuple[Floats, Integers, Floats]:
        """The first model's numbers, the cells that vary, and a row of their values for each scenario.

        Where a model lacks a variable, that is zero if its column is in `at_zero`, and else keeps its bounds.
        """
        varying = np.unique(np.concatenate([cells for cells, _ in self._changes]))
        table = np.tile(self._reference[varying], (len(self.names), 1))
        for row, (cells, values) in zip(table, self._changes, strict=True):
            row[varying.searchsorted(cells)] = values
        if_absent = catalog.filled(np.full(len(self._reference), np.nan))
        if_absent[np.isin(catalog.cells()[2], np.concatenate([[], *at_zero]))] = 0.0
        table = np.where(np.isnan(table), if_absent[varying], table)
        varies = (table != table[0]).any(axis=0)
        return (
            np.where(np.isnan(self._reference), if_absent, self._reference),
            varying[varies],
            table[:, varies],
        )

    def weights(self, given: Any) -> Any:
        own = self._probabilities
        if given is None and any(one is not None for one in own):
            return [1 / len(own) if one is None or isinstance(one, str) else one for one in own]  # "uniform"
        if not hasattr(given, "keys"):
            return given
        if odd := set(given.keys()).symmetric_difference(self.names):
            raise InputError(f"Only one of weights and models has the scenario {listing(map(repr, odd))}.")
        return [given[name] for name in self.names]


def _varying(
    catalog: Catalog, reference: Floats, cells: Integers, table: Floats
) -> tuple[Coefficients, Parameters, Floats]:
    """An entry of ξ for each cell that varies, and the values of those entries."""
    kind, slot, _ = (part[cells] for part in catalog.cells())
    is_absent = table == np.where(np.isin(kind, (LOWER, ROW_LOWER)), -np.inf, np.inf)
    is_absent &= kind > PRODUCT
    table = np.where(is_absent, 0.0, table)
    if not np.isfinite(table).all():
        raise InputError(
            f"In some scenarios, {catalog.describe(cells[np.isinf(table).any(axis=0).argmax()])} is infinite."
        )

    # The two limits of an equation are one number.
    source = np.arange(len(cells))
    lower, upper = (np.flatnonzero(kind == side) for side in (ROW_LOWER, ROW_UPPER))
    _, in_lower, in_upper = np.intersect1d(slot[lower], slot[upper], return_indices=True)
    lower, upper = lower[in_lower], upper[in_upper]
    is_same = (table[:, lower] == table[:, upper]).all(axis=0)
    source[upper[is_same]] = lower[is_same]
    kept, entry = np.unique(source, return_inverse=True)

    names = catalog.short_names(cells)
    uses = Counter(names[one] for one in kept)
    for one in upper[~is_same]:
        names[one] += " (upper)" * (uses[names[one]] > 1)
    lifted = np.flatnonzero(is_absent.any(axis=0))
    layout = Layout.scalars([*(names[one] for one in kept), *(f"no {names[one]}" for one in lifted)])
    values = np.hstack([table[:, kept], is_absent[:, lifted]])

    # The sign of a square's weight is what shows that the model is convex.
    is_weight = np.append(kind[kept] == PRODUCT, np.zeros(len(lifted), bool))
    least = np.where(is_weight & (values >= 0).all(axis=0), 0.0, -np.inf)
    most = np.where(is_weight & (values <= 0).all(axis=0), 0.0, np.inf)
    base = reference.copy()
    base[cells] = 0.0
    switches = dict(zip(cells[lifted].tolist(), range(len(kept), layout.size), strict=True))
    coefficients = Coefficients(Affine(base, cells, entry, np.ones(len(cells))), switches)
    return coefficients, Parameters(layout, least, most), values
