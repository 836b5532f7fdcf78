"""The checkpoint of `certify`."""

from dataclasses import replace
from functools import partial
from numbers import Integral
from typing import Any

from leopt.assess.certify.runs import Run, Sampled, Score, Task
from leopt.backends.program import Program
from leopt.core import Decision, Distribution, Iterate, Scenarios, Seed, Solution
from leopt.core.problem import Cone
from leopt.runtime.checkpoint import Checkpoint
from leopt.runtime.fingerprint import fingerprint
from leopt.runtime.threads import one_blas_thread
from leopt.solvers.cuts.model import Cuts, CutModel
from leopt.solvers.scaling.units import Scaling

_DRAWS = 4096
_MAX_VALUES = 2**22


class CertifyCheckpoint(Checkpoint):
    """Its `notes` are the entropy of the run that began it, which is how one without a seed resumes."""

    def __init__(self, path: Any, sampled: Sampled, seed: Seed, options: dict[str, Any]) -> None:
        problem = sampled.problem
        inputs = {
            "the problem, with its known data,": problem,
            "the distribution": _behaviour(sampled.distribution),
            "seed": seed if seed is None or isinstance(seed, Integral) else sampled.entropy,
            "risk": sampled.risk,
            **options,
        }
        classes = Run, Score, Solution, Iterate, CutModel, Program, Cone, Cuts, Scaling
        kinds: dict[str, Any] = {kind.__name__: kind for kind in classes}
        kinds |= {"Decision": partial(Decision, problem.decisions), "Risk": lambda: sampled.risk}
        super().__init__(path, "certify", inputs, kinds, sampled.entropy)
        self.sampled = replace(sampled, entropy=self.notes)
        """With the entropy of the run that is resumed."""

    def _evidence(self, task: tuple[Any, ...], results: list[Any]) -> str:
        """The task's own scenarios, since drawing them is little work beside solving for them."""
        with one_blas_thread():
            match task:
                case (Task() as solve, number):
                    drawn = self.sampled.drawn(solve, number, results[0].solution)
                case (_, size, number):  # a check of feasibility
                    drawn = self.sampled.batch(number, size).values
        return fingerprint(drawn)

    def _holds_without_evidence(self, task: Any) -> bool:
        return True  # the header holds thousands of draws, and these were the same


def _behaviour(distribution: Distribution) -> Any:
    """Any distribution but a table may hold code and caches, so it is known by what it does."""
    if isinstance(distribution, Scenarios):
        return distribution
    with one_blas_thread():
        sample = distribution.sample(max(min(_DRAWS, _MAX_VALUES // (1 + distribution.dimension)), 1), 0)
        return sample, distribution.size, distribution.mean if distribution.has_mean else None
