"""The numbers that coefficients take from known data, and the program that computes them.

Factor 0 is the number 1. The entries of the known parameters follow, and then whatever the model
derives from them.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from leopt.core import Floats, Integers, sums


class Arithmetic(NamedTuple):
    """Each target is the sum over its terms of `coefficient * operation(left, right)`."""

    targets: Integers
    operation: np.ufunc
    target_of_term: Integers
    coefficient: Floats
    left: Integers
    right: Integers

    def compute(self, factors: Floats) -> Floats:
        terms = self.coefficient * self.operation(factors[self.left], factors[self.right])
        return sums(self.target_of_term, terms, len(self.targets))

    def inputs(self, wanted: Integers | slice = slice(None)) -> Integers:
        """The factors that the `wanted` ones among the targets are computed from."""
        used = np.zeros(len(self.targets), bool)
        used[wanted] = True
        return np.concatenate([self.left[used[self.target_of_term]], self.right[used[self.target_of_term]]])

    def signs(self, signs: Floats) -> Floats:
        terms = np.sign(self.coefficient) * signs[self.left] * signs[self.right]
        return np.trunc(np.bincount(self.target_of_term, terms) / np.bincount(self.target_of_term))

    @staticmethod
    def batch(steps: Sequence[Arithmetic]) -> Arithmetic:
        starts = np.cumsum([0, *(len(step.targets) for step in steps)])
        shifted = [step.target_of_term + start for step, start in zip(steps, starts, strict=False)]
        return Arithmetic(
            targets=np.concatenate([step.targets for step in steps]),
            operation=steps[0].operation,
            target_of_term=np.concatenate(shifted),
            coefficient=np.concatenate([step.coefficient for step in steps]),
            left=np.concatenate([step.left for step in steps]),
            right=np.concatenate([step.right for step in steps]),
        )


class Former(NamedTuple):
    """What leopt 0.1 recorded for a `Call`."""

    function: Any
    sign: float


@dataclass(frozen=True)
class Revised:
    """A function that leopt 0.1 recorded in another way, by which its checkpoints know the model."""

    function: Callable[..., Floats]
    former: Former = field(compare=False)

    def __call__(self, *arguments: Floats) -> Floats:
        return self.function(*arguments)


class Call(NamedTuple):
    """The targets are the flattened value of a function, whose arguments are coefficients times factors."""

    targets: Integers
    function: Callable[..., Floats]
    arguments: Sequence[tuple[Floats, Integers]]
    sign: float

    def compute(self, factors: Floats) -> Floats:
        return np.ravel(self.function(*(scale * factors[factor] for scale, factor in self.arguments)))

    def inputs(self, wanted: Integers | slice = slice(None)) -> Integers:
        return np.concatenate([factor.ravel() for _, factor in self.arguments])

    def signs(self, signs: Floats) -> Floats:
        return np.full(len(self.targets), self.sign)


class FactorProgram(NamedTuple):
    """From the known parameters' entries to every factor."""

    entries: int
    steps: Sequence[Arithmetic | Call]
    signs: Floats
    """1 for a factor that is never negative, -1 for one that is never positive, and otherwise 0."""

    def run(self, known: Floats) -> Floats:
        factors = np.ones(len(self.signs))
        factors[1 : 1 + self.entries] = known
        with np.errstate(all="ignore"):
            for step in self.steps:
                factors[step.targets] = step.compute(factors)
        return factors

    def as_formerly(self) -> FactorProgram:
        """As leopt 0.1 recorded it. It is for a digest, and cannot be run."""
        steps = []
        signs = self.signs.copy()
        for step in self.steps:
            if isinstance(step, Call) and isinstance(step.function, Revised):
                step = step._replace(**step.function.former._asdict())
            signs[step.targets] = step.signs(signs)
            steps.append(step)
        return self._replace(steps=steps, signs=signs)

    def sources(self, factors: Integers) -> Integers:
        """The known entries that these factors depend on."""
        needed = np.zeros(len(self.signs), bool)
        needed[factors] = True
        for step in reversed(self.steps):
            wanted = np.flatnonzero(needed[step.targets])
            if wanted.size:
                needed[step.inputs(wanted)] = True
        return np.flatnonzero(needed[1 : 1 + self.entries])


class Factors:
    """Records the steps of a `FactorProgram`, and numbers their results."""

    def __init__(self, lower: Floats, upper: Floats) -> None:
        self._declared = np.concatenate([[1.0], np.where(lower >= 0, 1.0, np.where(upper <= 0, -1.0, 0.0))])
        self._size = len(self._declared)
        self._steps: list[Arithmetic | Call] = []

    def _targets(self, count: int) -> Integers:
        self._size += count
        return np.arange(self._size - count, self._size)

    def sums(self, sum_of_term: Integers, coefficient: Floats, factor: Integers) -> Integers:
        targets = self._targets(int(sum_of_term[-1]) + 1)
        one = np.zeros_like(factor)  # factor 0
        self._steps.append(Arithmetic(targets, np.multiply, sum_of_term, coefficient, left=factor, right=one))
        return targets

    def pairwise(self, operation: np.ufunc, left: Integers, right: Integers) -> Integers:
        """Products or quotients."""
        count = len(left)
        targets = self._targets(count)
        self._steps.append(Arithmetic(targets, operation, np.arange(count), np.ones(count), left, right))
        return targets

    def call(
        self,
        function: Callable[..., Floats],
        arguments: Sequence[tuple[Floats, Integers]],
        size: int,
        sign: float,
    ) -> Integers:
        targets = self._targets(size)
        self._steps.append(Call(targets, function, arguments, sign))
        return targets

    def program(self) -> FactorProgram:
        """The steps, with those of equal depth batched: a model written with loops has thousands."""
        depth = np.zeros(self._size, np.int64)
        signs = np.zeros(self._size)
        signs[: len(self._declared)] = self._declared
        batches: defaultdict[tuple[int, np.ufunc], list[Arithmetic]] = defaultdict(list)
        leveled: list[tuple[int, Arithmetic | Call]] = []
        for step in self._steps:
            level = int(depth[step.inputs()].max(initial=0)) + 1
            depth[step.targets] = level
            signs[step.targets] = step.signs(signs)
            if isinstance(step, Call):
                leveled.append((level, step))
            else:
                batches[level, step.operation].append(step)
        leveled += [(level, Arithmetic.batch(steps)) for (level, _), steps in batches.items()]
        leveled.sort(key=lambda pair: pair[0])
        return FactorProgram(len(self._declared) - 1, [step for _, step in leveled], signs)
