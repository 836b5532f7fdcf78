"""A model as one period of several: it is read once more, with its incoming state as variables.

So the state may stand wherever a variable may, and the same checks of convexity apply. The two-stage problem
is compiled apart, and is none the slower.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np

from leopt.core import Floats, InputError, Layout, ModelError, Problem, listing

Reader = Callable[[tuple[str, ...]], Problem]
"""Compiles the user's model with these known parameters as its incoming state."""

STATE_PRODUCT_ADVICE = (
    "If the variable is a share of the state, make the amount itself the variable, and limit it, as in "
    "`amount <= stock`. If the state is a price or a rate that no decision moves, make it an uncertain "
    "parameter, and let a MarkovChain give it."
)

_PROBE_SCALES = 1, 10, 1000  # so that the points are unlikely to lie on one side of every kink


class StateRule(Protocol):
    """Computes the state that a period leaves. It can be pickled."""

    def evaluate(self, variables: Floats, outcome: Floats, known: Mapping[str, Floats]) -> Floats: ...


@dataclass(frozen=True, eq=False)
class CompiledDynamics:
    """The `Dynamics` of a model that leopt compiled.

    Which parameters the period before sets is known only once periods are linked. So it keeps the user's
    expressions, though not through a pickle, which would make every worker import their modeling library.
    """

    state: Layout
    signature: tuple[str, ...]
    """The next values at a few points, by which a checkpoint tells their rules apart."""
    recorded: StateRule | None = field(compare=False)
    read: Reader | None = field(compare=False)
    compiled: dict[tuple[str, ...], Problem | str] = field(compare=False, default_factory=dict)
    """For each incoming state so far, the problem or why there is none."""

    @staticmethod
    def of(
        problem: Problem, variables: int, state: Layout, recorded: StateRule | None, read: Reader
    ) -> CompiledDynamics | None:
        """`variables` counts the user's own, and `recorded` evaluates the next values of `state`."""
        if recorded is None:
            return CompiledDynamics(state, (), None, read) if problem.parameters.blocks else None
        dynamics = CompiledDynamics(state, _signature(problem, variables, recorded), recorded, read)
        # Most periods receive the state that they set, and this much survives a pickle.
        dynamics._compile(tuple(name for name in problem.parameters.by_name if name in state.by_name))
        return dynamics

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"read": None}

    def next_values(self, variables: Floats, outcome: Floats, known: Mapping[str, Floats]) -> Floats:
        return self.recorded.evaluate(variables, outcome, known) if self.recorded else np.zeros(0)

    def linked(self, incoming: tuple[str, ...]) -> Problem:
        if incoming not in self.compiled:
            self._compile(incoming)
        found = self.compiled[incoming]
        if isinstance(found, str):
            raise ModelError(found)
        return found

    def _compile(self, incoming: tuple[str, ...]) -> None:
        if self.read is None:
            raise InputError(
                f"This problem came through a file or a pickle, so it can no longer be made to start from "
                f"the state {listing(incoming) or 'of none'}. Build the Multistage first, and store that."
            )
        try:
            self.compiled[incoming] = self.read(incoming)
        except (ModelError, InputError) as error:  # a backtest can still play it
            why = f"Earlier periods decide the state {listing(incoming)}, so it counts as a variable. "
            self.compiled[incoming] = f"{why if incoming and isinstance(error, ModelError) else ''}{error}"


def _signature(problem: Problem, variables: int, recorded: StateRule) -> tuple[str, ...]:
    random = np.random.default_rng(0)
    found = []
    for scale in _PROBE_SCALES:
        known = {block.name: scale * random.random(block.shape) for block in problem.parameters.blocks}
        outcome = scale * random.random(problem.uncertain.size)
        values = recorded.evaluate(scale * random.random(variables), outcome, known)
        found += [f"{value:.9g}" for value in values.tolist()]
    return tuple(found)


def state_items(state: Any) -> list[tuple[Any, Any]]:
    """The pairs of the `state=` argument."""
    if state is None:
        return []
    if not hasattr(state, "items") or hasattr(state, "ctype"):
        raise InputError(
            f"state must map known parameters to their next values, as in state={{stock: left}}, "
            f"but it is a {type(state).__name__}."
        )
    return list(state.items())


def check_state_name(name: str, taken: Mapping[str, Any], variables: Layout, uncertain: Layout) -> None:
    """`taken` holds the states so far."""
    if name in taken:
        raise InputError(f"state lists {name} more than once.")
    if name in uncertain.by_name or name in variables.by_name:
        kind = "uncertain" if name in uncertain.by_name else "a variable"
        raise InputError(
            f"state has the key {name}, which is {kind}. Each key is the known parameter that holds a state "
            "as the period begins, and each value is what the period leaves, as in state={stock: left}."
        )


def refuse_function(name: str) -> InputError:
    return InputError(
        f"state gives a function for {name}, and leopt cannot see what it computes. Give an expression "
        "of the model, or pass the function to backtest's own state=."
    )
