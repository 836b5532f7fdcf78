"""A policy as plain data: its periods, its process, the samples that it was trained on, and its cuts."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import fields
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from leopt.core import Distribution, InputError, Scenarios
from leopt.core.export import plain
from leopt.core.multistage.multistage import Multistage
from leopt.formats.archive import Archive, UnstorableError, unpacked
from leopt.runtime.jit import source_digest
from leopt.solvers.multistage.extensive.plan import Plan
from leopt.solvers.multistage.graph import Graph
from leopt.solvers.multistage.outcomes import Outcomes
from leopt.solvers.multistage.stored_kinds import KINDS

if TYPE_CHECKING:
    from leopt.solvers.multistage.policy import Policy

_ON_SAMPLE = (
    "A saved policy cannot hold a sampling function or a distribution of your own, so it keeps the outcomes "
    "that it was trained on. Once loaded, it decides as before, but simulate draws from those alone."
)
_WITHOUT_RISK = (
    "A saved policy cannot hold a risk measure of your own. Once loaded, it decides and simulates as before, "
    "but has no marginal values."
)


@cache
def solver_digest() -> str:
    """What tells this solver from that of any other release, whose bases and counters mean other things."""
    return source_digest(Path(__file__).parent.rglob("*.py"))[:32]


def stored(policy: Policy) -> tuple[dict[str, Any], list[str]]:
    """What `restored` needs, and notes on what was lost."""
    graph = policy.graph
    trained = _trained_on(graph)
    notes = [_ON_SAMPLE] if trained else []
    result = {field.name: getattr(policy, field.name) for field in fields(policy) if field.name != "graph"}
    if not _can_store(policy.risk):
        result["risk"] = repr(policy.risk)
        notes.append(_WITHOUT_RISK)
    result["known"] = {name: one if _can_store(one) else plain(one) for name, one in policy.known.items()}
    result["notes"] = (*policy.notes, *notes)

    def stand_in(value: Any) -> Any:
        """None for a state of a chain that is never reached."""
        return trained.get(id(value)) if isinstance(value, Distribution) and not _can_store(value) else value

    try:
        return Archive(KINDS, stand_in).record({"result": result, **_graph_parts(graph)}), notes
    except UnstorableError as error:
        raise InputError(
            f"This policy cannot be saved, since its model or process holds a {error}."
        ) from None


def _can_store(value: Any) -> bool:
    return Archive(KINDS).can_store(value)


def _trained_on(graph: Graph) -> dict[int, Scenarios]:
    """By the id of each distribution that cannot be stored, the outcomes that stood for it."""
    nodes = {id(node.distribution): node for node in reversed(graph.nodes)}
    return {
        key: Scenarios(
            node.outcomes.values, node.outcomes.weights, columns=node.position.model.problem.uncertain.names
        )
        for key, node in nodes.items()
        if not _can_store(node.distribution)
    }


def _graph_parts(graph: Graph) -> dict[str, Any]:
    problem = graph.problem
    return {
        "model": {
            "periods": [problem.period(t) for t in range(problem.cycle)],
            "start": problem.start,
            "discount": problem.discount,
            "notes": problem.notes,
            "is_endless": graph.is_endless,
            "parameters": problem.parameters,
        },
        "process": graph.process,
        "outcomes": {
            (node.position.period, node.number): (
                node.outcomes.values,
                node.outcomes.weights,
                node.outcomes.is_sample,
            )
            for node in graph.nodes
            if node.distribution is not None and node.distribution.size > 1
        },
        "unit": graph.unit,
        "plan": graph.plan and graph.plan.parts(),
        "cuts": [
            (future.cuts.table, future.cuts.selection.chosen, future.cuts.is_bounded, future.cuts.box)
            for future in graph.futures
        ],
        # These two only settle ties between decisions that are equally good.
        "solver": solver_digest(),
        "bases": [node.basis for node in graph.nodes],
        "work": [position.work for position in graph.positions],
    }


def restored(record: Mapping[str, Any]) -> dict[str, Any]:
    """The fields of the policy."""
    parts = unpacked(record, KINDS)
    outcomes = {place: Outcomes.listed(*own) for place, own in parts["outcomes"].items()}
    graph = Graph(
        Multistage.of_periods(**parts["model"]), parts["process"], np.random.default_rng(0), outcomes
    )
    for future, (table, chosen, is_bounded, box) in zip(graph.futures, parts["cuts"], strict=True):
        future.cuts.restore(table, chosen, is_bounded, box, scale=parts["unit"] / graph.unit)
    if parts.get("plan"):
        graph.follow(Plan.of_parts(graph, parts["plan"], scale=parts["unit"] / graph.unit))
    if parts["solver"] == solver_digest() and parts["unit"] == graph.unit:
        for node, basis in zip(graph.nodes, parts["bases"], strict=True):
            node.basis = basis
        for position, work in zip(graph.positions, parts["work"], strict=True):
            position.work = work
    return {**parts["result"], "graph": graph}
