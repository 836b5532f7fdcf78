"""The checkpoint of `certify`."""

from functools import partial
from numbers import Integral
from typing import Any

from leopt.assess.certification.runs import Run, Sampled, Score
from leopt.core import Decision, Distribution, Iterate, Scenarios, Seed, Solution
from leopt.core.problem import Cone
from leopt.formats.checkpoint import Checkpoint
from leopt.solvers.cuts import Cuts, Minorant
from leopt.solvers.program import Program
from leopt.solvers.scaling import Scaling
from leopt.solvers.threads import one_blas_thread

_DRAWS, _MOST_VALUES = 4096, 2**22


def checkpoint_of(path: Any, sampled: Sampled, seed: Seed, options: dict[str, Any]) -> Checkpoint:
    """Its `notes` are the entropy of the run that began it, which is how one without a seed resumes."""
    problem = sampled.problem
    inputs = {
        "the problem, with its known data,": problem,
        "the distribution": _behaviour(sampled.distribution),
        "seed": seed if seed is None or isinstance(seed, Integral) else sampled.entropy,
        "risk": sampled.risk,
        **options,
    }
    classes = Run, Score, Solution, Iterate, Minorant, Program, Cone, Cuts, Scaling
    kinds: dict[str, Any] = {kind.__name__: kind for kind in classes}
    kinds |= {"Decision": partial(Decision, problem.decisions), "Risk": lambda: sampled.risk}
    return Checkpoint(path, "certify", inputs, kinds, sampled.entropy)


def _behaviour(distribution: Distribution) -> Any:
    """Any distribution but a table may hold code and caches, so it is known by what it does."""
    if isinstance(distribution, Scenarios):
        return distribution
    with one_blas_thread():
        sample = distribution.sample(max(min(_DRAWS, _MOST_VALUES // (1 + distribution.dimension)), 1), 0)
        return sample, distribution.size, distribution.mean if distribution.has_mean else None
