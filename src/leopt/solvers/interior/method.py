"""The interior-point method, as `solve` runs it."""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from leopt.core import Progress, SolverError
from leopt.core.program import stop_status
from leopt.runtime.threads import one_blas_thread
from leopt.solvers.instance import Instance, Settings
from leopt.solvers.method import MAX_SIZE, USE_AUTO, Method, Result, StalledError, check_support, refusal
from leopt.solvers.squares import squares_of

if TYPE_CHECKING:
    from leopt.solvers.interior.form import Form
    from leopt.solvers.interior.path import Path

MAX_MEMORY = 8_000_000_000  # bytes, as estimated. A round figure.
_GAP_SHARE = 0.5  # of the tolerance, from which an iterate is checked
_NEARLY_MET = 1e-4  # and the most that it may miss an equation by, in scaled units
# Without an optimum, or past the precision of floats, the iterates stop improving.
_PATIENCE = 25
_MIN_PROGRESS = 0.8
_DIVERGED = 1e4  # times the first gap
_MAX_CHECKS = 12
_MAX_POLISH = 4  # steps past the tolerance, each of which gains about two digits
_EARLY_SHARE = 0.2  # of the time limit, within which it should end for no easy decision to be needed
_AMPLE_SECONDS = 20.0  # four times what it takes to compile


@dataclass(frozen=True)
class InteriorPoint(Method):
    """An interior-point method that factors the scenarios side by side, in time linear in their number.

    It suits hundreds of decisions that interact, second stages of thousands of hours, and quadratic costs, on
    which cuts are slow. It takes 15 to 150 steps whatever the number of decisions. Time and memory grow with
    the cube of the decisions that one connected part of the second stage ties together.

    A quadratic cost is a sum of squares in the objective, such as `sum_squares` or `quad_form`, with a
    certain factor. It takes no other cones, integers, risk measures or chance constraints.

    Its bound comes from its duals, by the same test as for the extensive form. Where several decisions are
    optimal, it gives one between them, while the other methods give a corner. It goes a few steps past the
    tolerance on a small problem, and to put a decision that nearly touches a bound on it.

    Attributes:
        name: `"interior"`, by which `solve` also takes it.
    """

    name = "interior"
    max_size = MAX_SIZE

    def unsupported(self, instance: Instance) -> str | None:
        if instance.problem.has_integers:
            return "takes no integers"
        if squares_of(instance.problem) is None:
            return "takes no cones other than squares with certain factors in the objective"
        return None

    def seconds(self, instance: Instance, settings: Settings) -> float:
        """About how long it takes on an instance that it supports. Infinite if it cannot run."""
        try:
            with _compiling(settings):
                return _form(instance).seconds
        except SolverError:
            return math.inf

    def decides_early(self, instance: Instance, settings: Settings) -> bool:
        if refusal(self, instance):
            return False
        return self.seconds(instance, settings) < _EARLY_SHARE * settings.time_left

    def run(self, instance: Instance, settings: Settings) -> Result:
        check_support(self, instance)
        with _compiling(settings), np.errstate(all="ignore"):
            form = _form(instance)  # it may load SciPy's BLAS
            with one_blas_thread():
                return _follow(form.path(settings), form, settings)


@contextmanager
def _compiling(settings: Settings) -> Iterator[None]:
    from leopt.runtime import jit  # it loads numba, which small solves do without

    try:
        with jit.until(settings.deadline, _AMPLE_SECONDS):
            yield
    except jit.NoTimeToCompileError:
        raise SolverError("The time limit leaves no room to compile the method.", hint=USE_AUTO) from None


def _form(instance: Instance) -> Form:
    form = instance.interior_form
    if form is None or form.memory > MAX_MEMORY:
        raise SolverError(f"The method's factors would take over {MAX_MEMORY / 1e9:.0f} GB.", hint=USE_AUTO)
    return form


def _follow(path: Path, form: Form, settings: Settings) -> Result:
    """Until an iterate proves the tolerance."""
    best = Result("limit")
    errors: list[float] = []
    checks = proofs = 0
    first_gap = path.measures.gap
    try:
        while checks < _MAX_CHECKS and not _has_stalled(errors):
            if settings.is_late:
                raise TimeoutError
            path.step()
            found = path.measures
            objective = found.objective + form.offset
            gap = found.gap / form.magnitude(objective, 0.0) / (_GAP_SHARE * settings.tolerance)
            if found.gap > _DIVERGED * first_gap:
                break
            errors.append(
                float(np.max([gap, found.primal_miss / _NEARLY_MET, found.dual_miss / _NEARLY_MET]))
            )
            if errors[-1] <= 1:
                checks += 1
                path.restore()
                latest = path.checked(settings.tolerance)
                best = latest if latest.gap <= settings.tolerance else _better(best, latest)
                proofs += best.gap <= settings.tolerance
                if proofs > _MAX_POLISH or (proofs and not form.repays_polish(best.x)):
                    break
            is_feasible = found.primal_miss <= _NEARLY_MET
            settings.report(Progress("Solving", len(errors), objective=objective if is_feasible else None))
    except (TimeoutError, KeyboardInterrupt) as stop:
        best = _better(best, path.checked(math.inf))
        return replace(_detached(best, settings), status=stop_status(stop), iterations=len(errors))
    best = _detached(best, settings)
    if best.gap <= settings.tolerance:
        return replace(best, status="optimal", iterations=len(errors))
    failure = SolverError("The interior-point method stalled.", hint=USE_AUTO)
    raise StalledError(replace(best, iterations=len(errors)), failure)


def _detached(result: Result, settings: Settings) -> Result:
    """With its second stages in hand, so that the factors can be freed."""
    if result.responses is None:
        return result
    blocks = list(result.responses(settings))
    return replace(result, responses=lambda _: blocks)


def _has_stalled(errors: list[float]) -> bool:
    if errors and not math.isfinite(errors[-1]):
        return True
    return len(errors) > 2 * _PATIENCE and min(errors[-_PATIENCE:]) > _MIN_PROGRESS * min(errors[:-_PATIENCE])


def _better(one: Result, other: Result) -> Result:
    return min(other, one, key=lambda result: (result.gap, result.objective))
