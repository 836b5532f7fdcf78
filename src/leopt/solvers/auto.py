"""`method="auto"`: the method that size and structure suggest, and the next one if that fails."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from leopt.core import Problem, SolverError
from leopt.solvers.chance.method import solve_under_chance, ties_scenarios
from leopt.solvers.dual.method import DualDecomposition
from leopt.solvers.extensive.method import Extensive
from leopt.solvers.initial_point import has_long_recourse, is_nearly_smooth
from leopt.solvers.instance import Instance, Settings
from leopt.solvers.interior.method import InteriorPoint
from leopt.solvers.limits.decomposition import prices_pay
from leopt.solvers.lshaped.method import LShaped
from leopt.solvers.lshaped.pace import is_hard_in_itself
from leopt.solvers.method import Method, Result, StalledError, check_support, refusal, until_stopped
from leopt.solvers.recourse import Components, kernel_pays
from leopt.solvers.separable.method import Separable
from leopt.solvers.separable.tenders import Tenders

# Round figures for where the methods' times cross, which `benchmarks/methods.py` shows. Sizes count the rows,
# columns and coefficients of the extensive form.
_FEW_SCENARIOS = 12  # too few for splitting them to pay
_MANY_CURVES = 8  # from which tracing them beats cuts
_TINY = 2_000  # a size at which nothing beats the extensive form
_MIN_PIECES = 15_000  # the size from which cuts on pieces pay
_MIN_PIECES_SCENARIOS = 3
_CONIC_WIDTH = 4_000  # the size, for each decision that cuts hold, from which a master on Clarabel pays
_FEW_DIRECTIONS = 80  # that cuts learn in a few passes
_EFFORT_A_DIRECTION = 2_000  # the size that each further direction needs for cuts to pay

# Seconds on the machine that `InteriorPoint.seconds` was fitted on. No clock is read, so no choice varies.
_PASSES = 6e-8  # for each unit of size
_LONG_RECOURSE = 100  # rows of a component, at which its solves take twice as long for their size
_ROWS_A_DECISION = 150  # past which more rows bring no more passes, and solves are hypersparse
_SUBSAMPLED = 400  # scenarios, from which a subsample's optimum leaves ever fewer pivots to each
_PIVOTS = 1.5e-7  # for each uncertain number of each scenario, and each row of a component
_DENSE_PIVOT = 700  # rows, past which a pivot costs no more
_WIDE_DECISION = 50  # variables, below which there are fewer passes
_MASTER = 3e-5  # times the square of the decisions that cuts hold
_DENSE_MASTER = 2e-7  # times the cube of the most that one cut holds
_SMOOTH_GAIN = 3  # of quasi-Newton steps, on capacity models with 20 weather years. With 5 they gained less.
_WARM_GAIN = 4  # of cuts, from a like solve before
_LEAST_INTERIOR = 6e-7  # for each unit of size: the least of its estimates on twenty models
_MARGIN = 1.5  # in favour of cuts, which end at a vertex


class _Choice(NamedTuple):
    method: Method
    reason: str
    has_fallback: bool = False
    is_trial: bool = False


@dataclass(frozen=True)
class Auto(Method):
    """Chooses among the methods that prove an optimum, and goes on to the next if one stalls."""

    name = "auto"
    takes_risk = True
    takes_chance = True
    takes_limits = True

    def run(self, instance: Instance, settings: Settings) -> Result:
        if not instance.problem.chance:
            return _first_that_works(_choices(instance, settings), instance, settings)
        if ties_scenarios(instance):
            reason = (
                "A chance constraint ties the scenarios together, which only the extensive form can hold."
            )
            return _first_that_works([_Choice(Extensive(), reason)], instance, settings)
        width = len(instance.problem.first.cost)
        return solve_under_chance(instance, settings, partial(self._run_rewritten, width))

    def _run_rewritten(self, width: int, instance: Instance, settings: Settings) -> Result:
        """The first stage's variables past `width` stand for its chance constraints."""
        has_waivers = instance.problem.first.integer[width:].any()
        if has_waivers and instance.size <= Extensive.max_size:
            reason = "The chance constraints need binary variables, of which cuts know nothing."
            return _first_that_works([_Choice(Extensive(), reason)], instance, settings)
        return self.run(instance, settings)

    def decides_early(self, instance: Instance, settings: Settings) -> bool:
        if instance.problem.chance:
            return False
        return next(_choices(instance, settings)).method.decides_early(instance, settings)

    def fallbacks(self, instance: Instance) -> list[Method]:
        general = [Extensive()] if instance.problem.chance else [Extensive(), LShaped()]
        return [method for method in general if not refusal(method, instance)]


def _choices(instance: Instance, settings: Settings) -> Iterator[_Choice]:
    """The methods to try, fastest first."""
    if instance.limits:
        yield from _under_limits(instance, settings)
        return
    is_long = has_long_recourse(instance) and kernel_pays(instance.size, settings.repeats)
    is_small = (len(instance) <= _FEW_SCENARIOS and not is_long) or instance.size <= _TINY
    if not is_small and instance.simple_recourse and not refusal(Separable(), instance):
        yield _Choice(Separable(), "The recourse is simple, so its expected cost has a closed form.")
    elif _curves_pay(instance, settings):
        yield _Choice(Separable(), "Each part of the second stage sees one number, so its cost is a curve.")
    tables = DualDecomposition("tables")
    if not is_small and not refusal(tables, instance):
        reason = "The second stage falls into parts whose whole-number solutions are few enough to list."
        yield _Choice(tables, reason, has_fallback=True)
    if _interior_pays(instance, settings):
        reason = (
            "The problem is large, and its scenarios factor side by side faster than cuts would learn it."
        )
        yield _Choice(InteriorPoint(), reason)
    fits = not refusal(Extensive(), instance)
    if fits and _pieces_pay(instance, settings):
        reason = "The second stage nearly falls into pieces, whose cuts are soon learnt."
        yield from _cuts_first(instance, reason)
        return
    if is_small and fits:
        yield _Choice(Extensive(), "The problem is small, so one program is fastest.")
        return
    obstacle = LShaped().unsupported(instance)
    if obstacle:
        yield _Choice(Extensive(), f"The L-shaped method {obstacle}.")
    elif not fits:
        yield _Choice(LShaped(), "The extensive form would be too large.")
    elif _cuts_pay(instance, settings):
        yield from _cuts_first(instance, "There are enough scenarios for cuts to beat one large program.")
    else:
        yield _Choice(Extensive(), "There are too few scenarios for cuts to beat one program.")


def _under_limits(instance: Instance, settings: Settings) -> Iterator[_Choice]:
    obstacle = LShaped().unsupported(instance)
    fits = not refusal(Extensive(), instance)
    if obstacle:
        yield _Choice(Extensive(), f"The L-shaped method {obstacle}.")
        return
    if not fits or prices_pay(instance, settings):
        yield _Choice(LShaped(), "There are enough scenarios for prices on the limits to beat one program.")
    if fits:
        yield _Choice(Extensive(), "The limits tie the scenarios together, and one program holds them best.")


def _cuts_first(instance: Instance, reason: str) -> Iterator[_Choice]:
    """With integers, no size tells which is faster. So each gets a trial, and the better bound goes on."""
    problem = instance.problem
    if (
        problem.first.integer.any()
        and problem.second.is_linear
        and not (problem.first.cones or instance.risk)
    ):
        yield _Choice(LShaped(), reason, has_fallback=True, is_trial=True)
        yield _Choice(Extensive(), reason, is_trial=True)
    # With cones, the extensive form would be the same tree with larger nodes.
    yield _Choice(LShaped(), reason, has_fallback=not problem.first.cones)
    yield _Choice(Extensive(), reason)


def _curves_pay(instance: Instance, settings: Settings) -> bool:
    problem = instance.problem
    # Each pass would be followed by a whole search under cones.
    if instance.risk or (problem.first.cones and problem.has_integers):
        return False
    return kernel_pays(instance.effort, settings.repeats) and len(Tenders.find(problem) or ()) >= _MANY_CURVES


def _pieces_pay(instance: Instance, settings: Settings) -> bool:
    """Where the scenarios are too few for other cuts."""
    if (
        not instance.problem.first.integer.any()
        or instance.size < _MIN_PIECES
        or refusal(LShaped(), instance)
    ):
        return False
    if len(instance) > _FEW_SCENARIOS and _cuts_pay(instance, settings):
        return False
    return len(instance) >= _MIN_PIECES_SCENARIOS and bool(instance.pieces(settings.deadline))


def _interior_pays(instance: Instance, settings: Settings) -> bool:
    if not kernel_pays(instance.size, settings.repeats) or refusal(InteriorPoint(), instance):
        return False
    rival = math.inf if instance.problem.second.cones else _seconds_for_cuts(instance, settings) / _MARGIN
    # The first test spares the analysis of its factors.
    return _LEAST_INTERIOR * instance.size < rival and InteriorPoint().seconds(instance, settings) < rival


def _seconds_for_cuts(instance: Instance, settings: Settings) -> float:
    parts = Components.find(instance.problem)
    rows = min(np.bincount(parts.of_row).max(initial=0), _ROWS_A_DECISION * instance.linked.sum())
    thinning = math.sqrt(max(len(instance) / _SUBSAMPLED, 1))
    passes = _PASSES * instance.size * (1 + rows / thinning / _LONG_RECOURSE)
    # Each uncertain number moves a scenario's basis by about a pivot, in each of the first passes.
    uncertain = min(instance.outcomes.shape[1], len(parts.of_row)) * min(len(instance), _SUBSAMPLED)
    pivots = _PIVOTS * uncertain * min(rows, _DENSE_PIVOT) * min(instance.linked.sum() / _WIDE_DECISION, 1)
    is_smooth = len(instance) > _FEW_SCENARIOS and is_nearly_smooth(instance)
    seconds = max(passes, pivots) / (_SMOOTH_GAIN if is_smooth else 1)
    seconds += _MASTER * instance.linked.sum() ** 2 + _DENSE_MASTER * np.diff(parts.link_start).max() ** 3
    return float(seconds / (_WARM_GAIN if settings.is_warm else 1))


def _cuts_pay(instance: Instance, settings: Settings) -> bool:
    problem = instance.problem
    if problem.second.cones:  # each scenario then starts afresh in each pass
        return False
    if instance.risk and is_hard_in_itself(problem.first):  # its cuts are too dense to learn so many
        return False
    if problem.second.integer.any() or (problem.first.cones and problem.has_integers):
        return True
    # A master on Clarabel takes as long as a fair extensive form, and longer the more variables cuts hold.
    if problem.first.cones and instance.effort < _CONIC_WIDTH * instance.linked.sum():
        return False
    if not kernel_pays(instance.effort, settings.repeats):
        return False
    parts = Components.find(problem)
    # With many directions and few scenarios, cuts take hundreds of passes under an ever larger master.
    if instance.effort < _EFFORT_A_DIRECTION * (_dimension(problem, parts) - _FEW_DIRECTIONS):
        return False
    # A risk measure ties the components together, and cuts then need several scenarios for each.
    return not (instance.risk and parts.count > len(instance) / 2)


def _dimension(problem: Problem, parts: Components) -> int:
    """In how many directions the decision moves the component that it moves in most."""
    rows = np.bincount(parts.of_row[np.unique(problem.technology.row)], minlength=parts.count)
    return int(np.minimum(rows, np.diff(parts.link_start)).max())


def _first_that_works(choices: Iterable[_Choice], instance: Instance, settings: Settings) -> Result:
    earlier = Result("limit")
    failed = ""
    trial_bounds: dict[str, float] = {}
    for method, first_reason, has_fallback, is_trial in choices:
        if has_fallback and trial_bounds.get(method.name, math.inf) < earlier.bound:
            continue
        check_support(method, instance, hint=None)
        reason = f"It took over from {failed!r}, which stalled." if failed else first_reason
        if method.name in trial_bounds and (has_fallback or failed == method.name):
            reason = "It proved the better bound in a short trial."
        own = replace(settings, has_fallback=has_fallback or settings.has_fallback, is_trial=is_trial)
        try:
            result = until_stopped(method.run, instance, own)
        except StalledError as error:
            failure = error.failure
            earlier = _with_earlier(error.result, earlier)
            if is_trial:
                trial_bounds[method.name] = error.result.bound
        except SolverError as error:
            failure = error
        else:
            return replace(_with_earlier(result, earlier), method=method.name, method_reason=reason)
        failed = method.name
        if earlier.x is not None:
            settings = replace(settings, in_hand=(earlier.x, earlier.responses))
    raise StalledError(replace(earlier, method=failed, method_reason=reason), failure)


def _with_earlier(result: Result, earlier: Result) -> Result:
    """A run that was stopped keeps the decision and the bound of the one before, where those are better."""
    if not earlier.iterations:
        return result
    if result.status != "optimal":
        best = min(result, earlier, key=lambda one: one.objective)
        result = replace(best, status=result.status, bound=max(result.bound, earlier.bound))
    return replace(result, cut_model=result.cut_model or earlier.cut_model)
