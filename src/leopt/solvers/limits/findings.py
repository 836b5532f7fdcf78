"""What a solution says about its limits."""

from __future__ import annotations

from contextlib import suppress
from typing import NamedTuple

import numpy as np

from leopt.core import Floats, Risk, SolverError
from leopt.core.limit import LimitValues, Steering
from leopt.solvers.chance.sides import without
from leopt.solvers.evaluate import total_costs
from leopt.solvers.gate.gate import Gate
from leopt.solvers.instance import Instance, Settings
from leopt.solvers.limits.steering import Played, fitted, steered
from leopt.solvers.method import Result

_NOTABLE = 1e-4  # of the objective: a hundred times the usual tolerance


class Findings(NamedTuple):
    values: LimitValues = LimitValues()
    steering: Steering | None = None
    notes: tuple[str, ...] = ()


def findings(gate: Gate, result: Result | None, risk: Risk | None, settings: Settings) -> Findings:
    """`result` is the one that the gate's decision came from, if a method gave it."""
    rows = gate.instance.limits
    measured = gate.score.limits
    if rows is None or gate.x is None or measured is None:
        return Findings()
    instance = without(gate.instance, gate.instance.problem.chance)
    x = gate.x
    steering = None
    notes: tuple[str, ...] = ()
    with suppress(TimeoutError, KeyboardInterrupt, SolverError):
        # A limit with room to spare has any value in a solver's answer, so the rule's own is reported.
        played = steered(instance, x[None], None, settings)
        if not played.meets(instance, x) and result and result.prices is not None:
            assert result.thresholds is not None
            steering = fitted(instance, x, result.prices, result.thresholds, risk, settings)
            played = steered(instance, x[None], steering, settings)
        shortcoming = _shortcoming(gate, instance, x, played)
        if shortcoming:
            notes = (
                "The objective counts on second stages that are chosen together. Chosen one scenario at a "
                f"time, as second_stage and held-out rows do, they {shortcoming}.",
            )
        else:
            measured = played.measured(instance, x)
    prices = None
    if result and result.prices is not None:
        prices = -instance.problem.sign * np.sign(rows.unit) * result.prices
    return Findings(rows.reported(measured, prices), steering, notes)


def _shortcoming(gate: Gate, instance: Instance, x: Floats, played: Played) -> str | None:
    if not played.meets(instance, x):
        return "miss a limit on these scenarios"
    objective = instance.objective(total_costs(instance, x[None], played))
    if objective - gate.score.objective <= _NOTABLE * gate.magnitude(gate.score):
        return None
    return f"reach {instance.problem.sign * instance.scaling.cost * (objective + instance.constant):.6g}"
