"""The checkpoint of `certify`, and how format 1 spells its tasks and records."""

from dataclasses import fields, is_dataclass, replace
from functools import partial
from numbers import Integral
from typing import Any

from leopt.assess.certify.runs import Run, Sampled, Score, Task
from leopt.core import Decision, Distribution, Iterate, Scenarios, Seed, Solution
from leopt.core.problem import Cone
from leopt.core.program import Program
from leopt.runtime.checkpoint import Checkpoint
from leopt.runtime.fingerprint import fingerprint
from leopt.runtime.threads import one_blas_thread
from leopt.solvers.auto import Auto
from leopt.solvers.cuts.model import CutModel, Cuts
from leopt.solvers.method import Method
from leopt.solvers.scaling.units import Scaling

_DRAWS = 4096  # by which a distribution is known. They are part of format 1.
_MAX_VALUES = 2**22  # in those draws


class CertifyCheckpoint(Checkpoint):
    """Its `notes` are the entropy of the run that began it, which is how one without a seed resumes."""

    def __init__(
        self, path: Any, sampled: Sampled, seed: Seed, method: Method, options: dict[str, Any]
    ) -> None:
        problem = sampled.problem
        inputs = {
            "the problem, with its known data,": problem,
            "the distribution": _behaviour(sampled.distribution),
            "seed": seed if seed is None or isinstance(seed, Integral) else sampled.entropy,
            "risk": sampled.risk,
            "method": None if method == Auto() else method,
            **options,
        }
        classes = Score, Solution, Iterate, CutModel, Program, Cone, Cuts, Scaling
        kinds: dict[str, Any] = {kind.__name__: kind for kind in classes}
        kinds |= {"Decision": partial(Decision, problem.decisions), "Risk": lambda: sampled.risk}
        kinds |= {"Run": _run, "Minorant": CutModel}
        super().__init__(path, "certify", inputs, kinds, sampled.entropy)
        self.sampled = replace(sampled, entropy=self.notes)
        """With the entropy of the run that is resumed."""

    def find(self, task: tuple[Any, ...]) -> list[Any] | None:
        return super().find(_as_stored(task))

    def add(self, task: tuple[Any, ...], results: list[Any]) -> None:
        super().add(_as_stored(task), results)

    def _evidence(self, task: tuple[Any, ...], results: list[Any]) -> str:
        """The task's own scenarios, since drawing them is little work beside solving for them."""
        with one_blas_thread():
            match task:
                case (Task() as solve, number, *_):
                    drawn = self.sampled.drawn(solve, number, results[0].solution)
                case (_, size, number):  # a check of feasibility
                    drawn = self.sampled.batch(number, size).values
        return fingerprint(drawn)

    def _holds_without_evidence(self, task: Any) -> bool:
        return True  # the header holds thousands of draws, and these were the same


def _run(
    solution: Solution,
    score: Score | None,
    cut_model: CutModel | None = None,
    minorant: CutModel | None = None,
) -> Run:
    """leopt 0.1 called the cut model a minorant."""
    return Run(solution=solution, cut_model=cut_model or minorant, score=score)


def _as_stored(numbered: tuple[Any, ...]) -> tuple[Any, ...]:
    """Format 1 knows "auto" by its name, and a least sample as the method's own option where it has one."""
    task, *rest = numbered
    if not isinstance(task, Task):
        return numbered
    method: Any = task.method
    if method == Auto():
        task = replace(task, method=method.name)
    elif is_dataclass(task.method) and "least_observations" in [field.name for field in fields(method)]:
        least = min(max(task.size, method.least_observations), method.most_observations)
        task = replace(task, method=replace(method, least_observations=least), size=0)
    return task, *rest, *task.rare.events, *task.levels  # format 1 has neither


def _behaviour(distribution: Distribution) -> Any:
    """Any distribution but a table may hold code and caches, so it is known by what it does."""
    if isinstance(distribution, Scenarios):
        return distribution
    with one_blas_thread():
        sample = distribution.sample(max(min(_DRAWS, _MAX_VALUES // (1 + distribution.dimension)), 1), 0)
        if None in (sample.columns or ()):  # format 1 keeps names only if all entries have one
            sample = Scenarios(sample.values)
        return sample, distribution.size, distribution.mean if distribution.has_mean else None
