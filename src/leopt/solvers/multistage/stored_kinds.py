"""The classes that a saved policy may hold. A change to their attributes needs a new format number."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np

from leopt.core import (
    Affine,
    AffineMatrix,
    Block,
    ChiSquare,
    Cone,
    CVaR,
    Decision,
    Downside,
    Independent,
    Layout,
    Normal,
    Problem,
    Progress,
    Scenarios,
    Stage,
    Uniform,
    Wasserstein,
)
from leopt.core.distributions.scipy_stats import Elliptical, Univariate
from leopt.core.layout import Entry
from leopt.core.multistage.autoregression import Autoregression
from leopt.core.multistage.graph import Graph
from leopt.core.multistage.lattice import Lattice
from leopt.core.multistage.markov_chain import MarkovChain, States
from leopt.core.multistage.period import Period
from leopt.core.multistage.process import Layer
from leopt.core.multistage.scenario_tree import ScenarioTree
from leopt.core.multistage.stagewise import Stagewise
from leopt.formats.archive import Kind, UnstorableError

_MODEL = Affine, AffineMatrix, Block, Cone, Stage, Period
_DISTRIBUTIONS = Normal, Uniform, Independent, Elliptical
_PROCESSES = Layer, Stagewise, MarkovChain, States, Graph, ScenarioTree, Lattice, Autoregression
_RESULTS = CVaR, Downside, ChiSquare, Wasserstein, Progress


def _entry(text: str, **attributes: Any) -> Entry:
    entry = Entry(text)
    vars(entry).update(attributes)
    return entry


def _family(name: str) -> Any:
    from scipy import stats

    family = vars(stats).get(name)
    return family if isinstance(family, stats.rv_continuous | stats.rv_discrete) else None


def _univariate_parts(distribution: Univariate) -> dict[str, Any]:
    """Only SciPy's own families can be made again from their name."""
    frozen = distribution.source
    family = getattr(frozen, "dist", None)
    name = getattr(family, "name", "")
    if family is None or type(family) is not type(_family(name)):
        raise UnstorableError(type(frozen).__name__)
    return {
        "family": name,
        "arguments": [np.asarray(value) for value in frozen.args],
        "options": {key: np.asarray(value) for key, value in frozen.kwds.items()},
    }


def _univariate(family: str, arguments: Iterable[Any], options: dict[str, Any]) -> Univariate:
    return Univariate(_family(family)(*arguments, **options))


KINDS = (
    *map(Kind.of, (*_MODEL, *_DISTRIBUTIONS, *_PROCESSES, *_RESULTS)),
    Kind.of(Problem, without=("template", "dynamics", "sources", "sliced")),
    Kind.of(Scenarios)._replace(parts=lambda table: vars(table) | {"index": None}),
    Kind("Layout", Layout, lambda layout: {"blocks": layout.blocks}, Layout),
    Kind("Decision", Decision, lambda one: {"layout": one.layout, "vector": one.vector}, Decision),
    Kind("Entry", Entry, lambda entry: {"text": str(entry), **vars(entry)}, _entry),
    Kind("Univariate", Univariate, _univariate_parts, _univariate),
)
