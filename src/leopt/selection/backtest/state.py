"""What a period leaves behind: the realized values of the model's own quantities."""

from collections.abc import Iterator, Mapping
from operator import methodcaller
from typing import Any

import numpy as np

from leopt.core import Block, Floats, InputError, Layout, Problem, finite_numbers, listing
from leopt.core.decision import Values
from leopt.core.layout import key_name
from leopt.core.multistage.period import STATE_SLACK


class Realized(Mapping[str, Any]):
    """One period's variables and parameters, by name or as CVXPY objects, and their entries by name."""

    def __init__(self, *parts: Values, problem: Problem | None = None) -> None:
        self._parts = parts
        self._dynamics = problem.dynamics if problem else None
        self._sliced = (problem.sliced if problem else None) or {}

    def __getitem__(self, key: Any) -> Any:
        if (in_first := self._sliced.get(name := key_name(key))) is not None:
            whole = np.empty(in_first.shape)
            whole[in_first] = np.ravel(self._parts[1][name])
            whole[~in_first] = np.ravel(self._parts[3][name])
            return whole
        # A whole variable comes before another's entry that has its name as a label.
        found = [part for part in self._parts if isinstance(key, str) and key in list(part)]
        found = found or [part for part in self._parts if key in part]
        if len(found) > 1:
            raise InputError(f"{key!r} labels more than one entry. Give a full name, such as order[{key}].")
        if not found:
            raise KeyError(key)
        return found[0][key]

    def __iter__(self) -> Iterator[str]:
        return (name for part in self._parts for name in part)

    def __len__(self) -> int:
        return sum(map(len, self._parts))

    def read(self, rule: Any, what: str) -> Any:
        """The value of a name, a CVXPY expression, a function of this mapping, or a constant."""
        try:
            if hasattr(rule, "is_dcp"):
                from leopt.modeling.cvxpy.values import value_of

                return value_of(rule, dict(self))
            return self[rule] if isinstance(rule, str) else rule(self) if callable(rule) else rule
        except KeyError as error:
            raise InputError(
                f"{what} needs {error}, but the period has values for {listing(map(repr, self), 20)}."
            ) from error

    def left(self, name: str) -> Any:
        """A state's next value by the period's own rule. A last period may have none, and then it stays."""
        known, decision, outcome, recourse = self._parts
        dynamics = self._dynamics
        if dynamics is None or name not in dynamics.state.by_name:
            return known[name]
        values = dynamics.next_values(np.append(decision.vector, recourse.vector), outcome.vector, known)
        return Values(dynamics.state, values)[name]

    def number(self, rule: Any, what: str) -> float:
        value = finite_numbers(self.read(rule, what), what)
        if value.size != 1:
            raise InputError(f"{what} must be one number, but it has shape {value.shape}.")
        return float(value.item())


def known_values(problem: Problem) -> Values:
    parts = [np.ravel(problem.known[block.name]) for block in problem.parameters.blocks]
    return Values(problem.parameters, np.concatenate([[], *parts]))


def own_rules(problem: Problem) -> dict[str, Any]:
    """The `state=` that the problem was built with, as functions of a feasible period's `Realized`."""
    return {name: methodcaller("left", name) for name in problem.state.by_name}


class Transition:
    """The known parameters that each period sets for the next. `what` is the argument that gave `rules`."""

    def __init__(self, problem: Problem, rules: Any, what: str) -> None:
        if not isinstance(rules, Mapping):
            raise InputError(f"{what} must map known parameters to their next values, not {rules!r}.")
        self._rules = {key_name(key): rule for key, rule in rules.items()}
        spans = {block.name: (block, span) for block, span in problem.parameters.spans()}
        if unknown := [name for name in self._rules if name not in spans]:
            raise InputError(
                f"{what} names {listing(map(repr, unknown))}, but the known parameters are: "
                f"{listing(map(repr, spans)) or 'none'}."
            )
        self._what = what
        self._spans = {name: spans[name] for name in self._rules}
        self._limits = getattr(problem.template, "limits", None)
        self.layout = Layout(block for block, _ in self._spans.values())

    def after(self, realized: Realized) -> dict[str, Floats]:
        return {name: self._next(realized, *self._spans[name]) for name in self._rules}

    def _next(self, realized: Realized, block: Block, span: slice) -> Floats:
        what = f"{self._what}[{block.name!r}]"
        rule = self._rules[block.name]
        value = np.full(block.shape, rule) if isinstance(rule, int | float) else realized.read(rule, what)
        value = block.arrange(value, what)
        if self._limits is None:
            return value
        inside = np.clip(value, *(limit[span].reshape(block.shape) for limit in self._limits))
        return np.where(np.abs(inside - value) <= STATE_SLACK * (1 + np.abs(inside)), inside, value)
