"""Outcomes that are independent from one period to the next."""

from __future__ import annotations

from collections.abc import Sequence

from leopt.core.distributions.base import Distribution
from leopt.core.errors import InputError, counted
from leopt.core.multistage.process import Layer, Process


class Stagewise(Process):
    """One distribution for every period, or one for each, which repeat in an endless horizon."""

    def __init__(self, distributions: Distribution | Sequence[Distribution]) -> None:
        self._is_by_period = not isinstance(distributions, Distribution)
        listed = [distributions] if isinstance(distributions, Distribution) else distributions
        self._layers = [Layer.single(distribution) for distribution in listed]

    def __repr__(self) -> str:
        return f"<Independent periods: {counted(len(self._layers), 'distribution')}>"

    def layer(self, period: int) -> Layer:
        return self._layers[period % len(self._layers)]

    def check_horizon(self, periods: int | None) -> None:
        if self._is_by_period and periods not in (None, len(self._layers)):
            raise InputError(
                f"The process lists {counted(len(self._layers), 'distribution')}, but the model has "
                f"{counted(periods or 0, 'period')}.",
                hint="A list has one for each period, the first too: a number if its outcome is certain. For "
                "the same in every period, give one leopt.Scenarios(rows) or leopt.Independent(entries).",
            )

    def repetition(self) -> tuple[int, int]:
        return 0, len(self._layers)
