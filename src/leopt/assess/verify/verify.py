"""`verify`: does an independent simulation agree with the objective that a solver predicted?"""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from leopt.assess.tolerance import Tolerance
from leopt.assess.verify.simulation import Runs, Simulator, whole
from leopt.assess.verify.verification import SimulatedIterate, Verification
from leopt.core import Decision, Evaluation, InputError, Problem, Reporter, Seed, as_distribution
from leopt.core.arguments import checked_confidence, number, whole_number
from leopt.core.distributions.base import MAX_SCENARIOS, fresh_entropy
from leopt.solvers import arguments
from leopt.solvers.evaluate import evaluate

# Round figures, which trade time against how often the verdict is "inconclusive".
_PILOT = 1_000  # draws that only choose the sample size
_MIN_DRAWS = 10_000
_MAX_DRAWS = 100_000
_MAX_VALUES = 25_000_000  # 200 MB of draws
_RUNS = 200  # of a simulator, which is far slower than a draw
_ITERATES = 20


def verify(
    problem: Problem,
    solution: Any,
    distribution: Any = None,
    samples: int | None = None,
    *,
    predicted: float | None = None,
    simulator: Simulator | None = None,
    same_units: bool = True,
    tolerance: float | None = None,
    absolute_tolerance: float | None = None,
    confidence: float = 0.95,
    iterates: bool | int | Sequence[Any] = False,
    infeasible_cost: float | None = None,
    seed: Seed = 0,
    known: Mapping[str, Any] | None = None,
    n_jobs: int | None = 1,
    client: Any = None,
    progress: Reporter | None = None,
) -> Verification:
    """Simulate the decision of `solution`, and compare with its objective or with `predicted`.

    Args:
        problem: A two-stage model.
        solution: A result with `decision` and `objective`, or a decision together with `predicted`. Its
            `risk` and its known data apply.
        distribution: The model's second stage is solved on fresh draws of it. One of at most `samples`
            scenarios is listed, which leaves no sampling error. Rows without weights count as held-out data,
            and are each used once. The very sample that was solved never agrees.
        samples: How many draws. By default a pilot of 1,000, which is not reused, picks from 10,000 to
            100,000, and at most 25 million values. A simulator is called 200 times by default.
        predicted: The objective to check, in place of the solution's.
        simulator: A function of `(decision, rng)`, in place of `distribution`. It must draw from `rng`, and
            return a number or a list of them. Values from one call may depend on each other, so their mean is
            one observation, and under a risk measure each call must return one outcome. An infinitely bad
            value means infeasible.
        same_units: False if the simulator measures something else. That turns on `iterates`, and only their
            correlation is then of use. It should be negative if one measure is a gain and the other a loss.
        tolerance: A share of the prediction. With neither tolerance, it is 1%.
        absolute_tolerance: An amount. Of the two tolerances, the larger holds.
        confidence: Of the intervals, from 0.5 to below 1.
        iterates: Also simulate the solver's path: True for up to 20 decisions, a number of them, or a list of
            solutions. They are spaced geometrically, since the first improve most, and all meet the same
            random numbers.
        infeasible_cost: As in `evaluate`. Without it, an infeasible draw disagrees.
        seed: It starts a stream of its own, so the seed that drew the solved sample does not draw it again.
        known: Values that replace the solution's known data.
        n_jobs: As in `evaluate`.
        client: As in `evaluate`.
        progress: As in `evaluate`.

    Returns:
        The comparison. It agrees when the interval for predicted less simulated lies within the tolerance.

    Raises:
        InputError: There is no prediction, or not exactly one of `distribution` and `simulator`.
        InfeasibleError: The decision breaks a first-stage constraint.

    Examples:
        >>> from leopt.examples import bakery
        >>> demand = leopt.Uniform([90, 70, 50], 120)
        >>> leopt.verify(bakery.problem, [90, 70, 50], demand, 100, predicted=600).verdict
        'disagrees'
    """
    problem = arguments.bound_problem(problem, known, solution)
    decision, predicted = _claim(problem, solution, predicted)
    margin = Tolerance.of(tolerance, absolute_tolerance).amount(predicted)
    path = _path(solution, iterates or not same_units)
    confidence = checked_confidence(confidence)
    if infeasible_cost is not None:
        number("infeasible_cost", infeasible_cost, -math.inf)
    if (distribution is None) == (simulator is None):
        raise InputError("Give a distribution or simulator=, but not both. A simulator draws for itself.")
    if not same_units and simulator is None:
        raise InputError("same_units=False is for a simulator. The model's own values share its units.")
    samples = None if samples is None else whole_number("samples", samples, 2, MAX_SCENARIOS)

    options: Any = {"confidence": confidence, "infeasible_cost": infeasible_cost, "progress": progress}
    options |= {"n_jobs": n_jobs, "client": client}
    options["risk"] = getattr(solution, "risk", None) if same_units else None

    simulate: Callable[[Decision], Evaluation]
    if simulator is None:
        source = as_distribution(distribution)
        rng = np.random.default_rng(fresh_entropy(seed, b"verify"))
        most = min(_MAX_DRAWS, _MAX_VALUES // max(source.dimension, 1))
        table = whole(source, samples or most)
        if table is None:
            pilot, fresh = rng.integers(2**63, size=2).tolist()
            if samples is None:
                trial = evaluate(problem, decision, source, samples=_PILOT, seed=pilot, **options)
                samples = _enough(trial, predicted, margin, most)
            options |= {"samples": samples, "seed": fresh}
        simulate = lambda own: evaluate(problem, own, table or source, **options)  # noqa: E731
    else:
        simulate = Runs(problem, simulator, samples or _RUNS, fresh_entropy(seed, b"verify"), **options)
    simulation = simulate(decision)

    def simulated(position: int, step: Any) -> SimulatedIterate:
        own, objective = _claim(problem, step, None)
        result = simulation if own == decision else simulate(own)
        low, high = result.interval
        return SimulatedIterate(
            iteration=getattr(step, "iteration", position),
            predicted=objective,
            simulated=result.objective,
            low=low,
            high=high,
            infeasible=result.infeasible,
        )

    return Verification(
        decision=decision,
        predicted=predicted,
        simulation=simulation,
        margin=margin,
        same_units=same_units,
        in_sample=simulator is None and _is_in_sample(solution, predicted, simulation),
        iterates=tuple(simulated(position, step) for position, step in enumerate(path, 1)),
        known=arguments.plain_known(problem),
    )


def _claim(problem: Problem, solution: Any, predicted: float | None) -> tuple[Decision, float]:
    is_result = hasattr(solution, "decision") and not hasattr(solution, "keys")
    decision = Decision.parse(problem.decisions, solution, problem.uncertain)
    if predicted is None and not (is_result and hasattr(solution, "objective")):
        raise InputError("Give the result of solve or certify, or a decision together with predicted=.")
    predicted = number("predicted", solution.objective if predicted is None else predicted, -math.inf)
    if math.isinf(predicted):
        raise InputError(f"The predicted objective is {predicted}, which no simulation can confirm.")
    return decision, predicted


def _enough(pilot: Evaluation, predicted: float, margin: float, most: int) -> int:
    """Draws for a half-width of a quarter of the room. The pilot is not reused, which avoids bias."""
    low, high = pilot.interval
    room = max(margin, abs(predicted - pilot.objective) - margin)
    wanted = _PILOT * (2 * (high - low) / room) ** 2 if 0 < room < math.inf else 0
    return max(int(min(max(round(wanted, -3), _MIN_DRAWS), most)), _PILOT)


def _path(solution: Any, wanted: Any) -> Sequence[Any]:
    if isinstance(wanted, list | tuple):
        return wanted
    if not wanted:
        return ()
    most = _ITERATES if wanted is True else whole_number("iterates", wanted, 2)
    steps = [step for step in getattr(solution, "iterates", ()) if math.isfinite(step.objective)]
    if not steps:
        raise InputError(
            "This solution has no iterates. Solve with method='lshaped' or 'sd', or give iterates= a list of "
            "solutions."
        )
    # The first iterates improve most, so the gaps grow geometrically, from one.
    count = min(most, len(steps))
    skipped = np.geomspace(1, len(steps) - count + 1, count).round().astype(int) - 1
    return [steps[i] for i in np.arange(count) + skipped]


def _is_in_sample(solution: Any, predicted: float, simulation: Evaluation) -> bool:
    """Fresh scenarios do not reproduce a prediction to eight digits, unless their values do not vary."""
    low, high = simulation.interval
    rounding = 1e-8 * max(abs(low), abs(high))
    is_as_many = getattr(solution, "scenarios", len(simulation.values)) == len(simulation.values)
    return bool(is_as_many and abs(predicted - simulation.objective) <= rounding < 1e-4 * (high - low))
