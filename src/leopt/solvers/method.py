"""`Method`, the base class of everything that `solve` can run, and the `Result` that a method gives back."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

from leopt.core import Floats, InputError, LeoptError, ModelError, Problem, SolverError, Status
from leopt.core.errors import Hint, Option
from leopt.core.program import recourse_size, stop_status

if TYPE_CHECKING:
    from leopt.solvers.cuts.model import CutModel
    from leopt.solvers.instance import Instance, Responses, Settings

MAX_SIZE = 50_000_000  # of an extensive form. A round figure, to refuse before memory runs out.
USE_AUTO = Hint("Use ", Option("method", "auto"), ".")
SAMPLE_WITH_AUTO = Hint("Use ", Option("method", "auto"), ", to certify or to solve a sample.")
TRY_EXTENSIVE = Hint("Try ", Option("method", "extensive"), ".")


class Incumbent(NamedTuple):
    """A decision that was the best for a time, in the instance's scaled units. Users see an `Iterate`."""

    iteration: int
    scenarios: int
    x: Floats
    objective: float
    bound: float = -math.inf


@dataclass(frozen=True)
class Result:
    """What a method claims, in the instance's scaled units. The gate checks it before any user sees it."""

    status: Status
    x: Floats | None = None
    """The best decision: a value for each variable of the first stage."""
    objective: float = math.inf
    bound: float = -math.inf
    """No decision costs less."""
    gap: float = math.inf
    """As the method measures it. If the gate finds it larger, the method runs with a tighter tolerance."""
    iterations: int = 0
    incumbents: tuple[Incumbent, ...] = ()
    responses: Responses | None = None
    """Spares the gate the solving of every second stage."""
    sample: Instance | None = None
    """What a method that `draws_samples` has drawn."""
    cut_model: CutModel | None = None
    """From a method that `gives_cut_model`, for a compromise with other solves."""
    method: str = ""
    """From a method that chooses among others: the name of the one that did the work."""
    method_reason: str = ""
    """And a sentence on why that one."""
    duals: Floats | None = None
    """Of a continuous program that ties the scenarios together, for its own rows."""
    prices: Floats | None = None
    """For each entry of the limits: what a unit more room would save, in the user's units."""
    thresholds: Floats | None = None
    """Those of a `Steering`, which go with the `prices`."""


class StalledError(SolverError):
    """A method gave up, with the decision and the bound that it had."""

    def __init__(self, result: Result, failure: SolverError) -> None:
        super().__init__(failure.cause, hint=failure.hint)
        self.result = result
        self.failure = failure


class Method(ABC):
    """The base class of solution methods. Write `run`, and declare what else the method supports.

    A method is handed only what it declares, and `solve` refuses the rest with the reason. Its result is
    a claim: the decision is scored again on the user's own data, a bound that any scored decision beats is
    thrown out, and an `InfeasibleError` or `UnboundedError` stands only if leopt finds a certificate.
    Those checks can refute a bound but not prove it, so return only one that your solver has proved.

    A wrapper that forwards `run` and every declaration behaves exactly as the method that it wraps.

    Attributes:
        name: What `Solution.method` and messages call it.
        takes_risk: Whether `run` optimizes `instance.risk`, where there is one, in place of the mean.
        takes_chance: Whether `run` honours `instance.problem.chance`, whose rows are not hard.
        takes_limits: Whether `run` honours `instance.limits`, which are no rows of `instance.problem`.
        max_size: The most rows, columns and coefficients that it takes, over all scenarios.
        gives_cut_model: Whether its results hold a `cut_model` of a linear model, which `replicate` needs.
        draws_samples: Whether it draws from `instance.source`, and so takes any distribution. It should
            draw at least `settings.least_observations`, and return them as its result's `sample`.
        sampling: How they are drawn: `"sobol"`, `"independent"`, or `"auto"` for the caller's choice.
        most_observations: The most that it ever draws.
    """

    name: str = "custom"
    takes_risk: bool = False
    takes_chance: bool = False
    takes_limits: bool = False
    max_size: float = math.inf
    gives_cut_model: bool = False
    draws_samples: bool = False
    sampling: str = "auto"
    most_observations: float = math.inf

    Result = Result

    def unsupported(self, instance: Instance) -> str | None:
        """Why it cannot solve the instance, in words that follow its name: "needs a linear model"."""
        return None

    @abstractmethod
    def run(self, instance: Instance, settings: Settings) -> _Result:
        """Solve an instance that it supports.

        Args:
            instance: The `problem`, scaled and always a minimization, with its `outcomes` of shape `(n, k)`
                and their `weights`. `extensive_form()` gives them as one program.
            settings: The relative `tolerance` to prove, the `deadline` on the clock of `time.monotonic`,
                and `n_jobs`. Calling `report` with a `Progress` also lets the caller stop the work.

        Returns:
            A `Method.Result(status, x, objective, bound)`, in the instance's units.
        """

    def decides_early(self, instance: Instance, settings: Settings) -> bool:
        """Whether it will have a decision well before the deadline. If not, an easy one is found first."""
        return False

    def fallbacks(self, instance: Instance) -> Sequence[Method]:
        """The methods that take over, in turn, if its result does not pass the checks. By default none."""
        return ()


_Result = Result  # within `Method`, that name is its attribute


def size_error(problem: Problem, scenarios: int, limit: float = MAX_SIZE) -> InputError | None:
    """It needs only the number of scenarios, so they can be refused before they take any memory."""
    if limit == math.inf:
        return None
    each = recourse_size(problem)
    if scenarios * each <= limit:
        return None
    return InputError(
        f"The extensive form of {scenarios:,} scenarios would hold {scenarios * each:,} rows, columns and "
        f"coefficients, past the limit of {limit:,}.",
        hint=Hint(
            f"Use at most {int(limit // each):,} scenarios or, for a linear second stage, ",
            Option("method", "lshaped"),
            ".",
        ),
    )


def check_size(problem: Problem, scenarios: int, limit: float = MAX_SIZE) -> None:
    error = size_error(problem, scenarios, limit)
    if error:
        raise error


def refusal(method: Method, instance: Instance, hint: Hint | None = USE_AUTO) -> LeoptError | None:
    """The error for an instance that is beyond what the method declares. None if it may run."""
    problem = instance.problem
    reason: str | None
    if problem.chance and not method.takes_chance:
        reason = f"cannot take the chance constraint `{problem.chance[0].name}`"
    elif instance.limits and not method.takes_limits:
        reason = f"cannot take the limit `{instance.limits.limits[0].block.name}`"
    elif instance.risk and not method.takes_risk:
        reason = "takes no risk measure"
    else:
        reason = method.unsupported(instance)
    if not reason:
        return size_error(problem, len(instance), method.max_size)
    if hint and method.draws_samples:
        hint = SAMPLE_WITH_AUTO
    return ModelError(f"The method {method.name!r} {reason.rstrip('.')}.", hint=hint)


def check_support(method: Method, instance: Instance, hint: Hint | None = USE_AUTO) -> None:
    error = refusal(method, instance, hint)
    if error:
        raise error


def until_stopped(
    run: Callable[[Instance, Settings], Result], instance: Instance, settings: Settings
) -> Result:
    """Where the deadline or Ctrl-C ends the run, the result has only a status."""
    try:
        return run(instance, settings)
    except (TimeoutError, KeyboardInterrupt) as stop:
        return Result(stop_status(stop))
