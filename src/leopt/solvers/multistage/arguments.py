"""Reads what users tell a policy: a period, a node, a state and outcomes."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from leopt.core import Floats, Hint, InputError, Layout, Problem, Scenarios, counted, finite_numbers, listing
from leopt.core.arguments import whole_number
from leopt.core.decision import Values
from leopt.core.layout import key_name
from leopt.core.multistage.known import arranged, by_period, check_order
from leopt.core.multistage.period import STATE_SLACK
from leopt.core.multistage.scenario_tree import tables_by_period
from leopt.solvers.multistage.graph import Graph


class Situation(NamedTuple):
    period: int
    node: int
    """That of the period before. It is -1 if there are several, and none was named."""
    state: Floats

    @staticmethod
    def parse(graph: Graph, period: Any, known: Any, node: Any) -> Situation:
        periods = graph.problem.periods
        period = whole_number(
            "period, which counts from 0,", period, 0, math.inf if periods is None else periods - 1
        )
        if not isinstance(known, Mapping | None):
            raise InputError(f"known must map names to values, but it is a {type(known).__name__}.")
        known = {key_name(key): value for key, value in (known or {}).items()}
        _check_other_data(graph, period, known)
        number = 0 if len(graph.arrivals[graph.folded(period)]) == 1 else -1
        if node is not None and not period:
            raise InputError(
                f"node={node!r} is where the process was in the period before, but period 0 has none.",
                hint="Give the period to decide, or solve again with a process that starts from that node.",
            )
        if node is not None:
            number = graph.process.node(period - 1, node)
        return Situation(period, number, _state(graph, period, known))

    def needing_node(self, graph: Graph) -> Situation:
        if self.node < 0:
            raise InputError(
                f"Period {self.period} depends on where the process was in the period before.",
                hint=f"Pass node=, one of {listing(map(repr, graph.process.names(self.period - 1)))}.",
            )
        return self


def _state(graph: Graph, period: int, known: dict[str, Any]) -> Floats:
    model = graph.periods[graph.folded(period)][0].model
    missing = [name for name in model.incoming.by_name if name not in known]
    if missing and period:
        raise InputError(
            f"Period {period} needs the state that it starts from, but {listing(missing)} has no value.",
            hint=f"Pass known={{{missing[0]!r}: ...}}.",
        )
    state = graph.start.copy() if missing else np.empty(model.incoming.size)
    for block, span in model.incoming.spans():
        if block.name in known:
            what = f"known[{block.name!r}]"
            state[span] = finite_numbers(arranged(known[block.name], block, what), what).ravel()
    lower, upper = model.state_range
    inside = state.clip(lower, upper)
    for entry in np.flatnonzero(abs(inside - state) > STATE_SLACK * (1 + abs(inside)))[:1]:
        raise InputError(
            f"The state {model.incoming.describe(state, [entry])} lies outside its declared range "
            f"[{lower[entry]:g}, {upper[entry]:g}]."
        )
    return inside


def _check_other_data(graph: Graph, period: int, known: dict[str, Any]) -> None:
    """The cuts hold for the data that they were trained on."""
    state = graph.periods[graph.folded(period)][0].model.incoming.by_name
    others = {name: value for name, value in known.items() if name not in state}
    if unknown := [name for name in others if name not in graph.problem.parameters.by_name]:
        raise InputError(
            f"known names {listing(map(repr, unknown))}, but the state is: "
            f"{listing(map(repr, state)) or 'empty'}."
        )
    for name, value in others.items():  # as the model was given it
        series = by_period(value, [graph.problem.parameters.by_name[name][0]], f"known[{name!r}]")
        others[name] = series[period % len(series)] if series else value
    if others and graph.problem.period(period, others) is not graph.problem.period(period):
        raise InputError(
            f"The policy was trained on other values of {listing(others)} in period {period}.",
            hint=Hint(f"Solve problem.following({period}, known=...) for a policy that has them."),
        )


class _Outcome(Values):
    _what = "The outcome"
    _kind = "uncertain parameter"


def one_outcome(problem: Problem, outcome: Any) -> Floats:
    """As a row."""
    if isinstance(outcome, Mapping):
        outcome = {key_name(key): value for key, value in outcome.items()}
    vector = _Outcome.parse(problem.uncertain, outcome).vector
    return problem.outcomes(Scenarios(vector[None]), "The outcome")


def given_paths(graph: Graph, period: int, paths: Any) -> list[Floats]:
    """For each period, a row for each path."""
    uncertain: Layout = graph.problem.period(period).problem.uncertain
    if isinstance(paths, Mapping):
        tables = _named_by_period(paths, uncertain)
    elif hasattr(paths, "iloc"):
        tables = _tables_by_period(paths, uncertain)
    else:
        values = finite_numbers(paths, "paths")
        is_one_path = values.ndim == 1 or (values.ndim == 2 and values.shape[1] == uncertain.size)
        if values.ndim == 0 or not values.size:
            raise InputError(f"paths must be a number of paths, or their outcomes, not {paths!r}.")
        tables = list(values[:, None] if is_one_path else values.swapaxes(0, 1))
    left = math.inf if graph.problem.periods is None else graph.problem.periods - period
    if len(tables) > left:
        raise InputError(
            f"The paths have {counted(len(tables), 'period')}, but from period {period} on there are {left}.",
            hint="An array of paths has the shape (paths, periods, entries).",
        )
    return [
        graph.problem.period(period + t).problem.outcomes(
            Scenarios(table), f"The paths in period {period + t}"
        )
        for t, table in enumerate(tables)
    ]


def _named_by_period(paths: Mapping[Any, Any], uncertain: Layout) -> list[Any]:
    """Each uncertain parameter has an array of one path, or of several as in `Simulation.outcomes`."""
    if set(paths) != set(uncertain.by_name):
        raise InputError(
            f"paths names {listing(map(repr, paths))}, but must name {listing(uncertain.by_name)}."
        )
    parts = []
    for block in uncertain.blocks:
        what = f"paths[{block.name!r}]"
        if hasattr(paths[block.name], "iloc"):
            raise InputError(f"{what} has labels. Give one table as paths, with a column for each entry.")
        values = finite_numbers(paths[block.name], what)
        leading = values.shape[: values.ndim - len(block.shape)]
        if len(leading) not in (1, 2) or values.shape[len(leading) :] != block.shape or not values.size:
            raise InputError(f"{what} has shape {values.shape}, not (paths, periods, *{block.shape}).")
        parts.append(values.reshape(-1, leading[-1], block.size))
    if len({part.shape[:2] for part in parts}) != 1:
        raise InputError("paths must give each parameter the same number of paths and of periods.")
    return list(np.concatenate(parts, axis=2).swapaxes(0, 1))


def _tables_by_period(table: Any, uncertain: Layout) -> list[Any]:
    """A table has a row for each period, or an index of two levels: path, then period."""
    if table.ndim == 2:
        if {"path", "period"} <= set(table.columns).difference(uncertain.names):
            table = table.set_index(["path", "period"])
        if "objective" in table.columns and set(uncertain.names) < set(table.columns):  # a simulation's frame
            table = table[list(uncertain.names)]
    if table.index.nlevels == 1:
        check_order(table, "The table of paths")
        return [table.iloc[[row]] for row in range(len(table))]
    return tables_by_period(table)
