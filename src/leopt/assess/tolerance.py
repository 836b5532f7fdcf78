"""The tolerance of a certificate or a verification: a share of the objective, an amount, or both."""

from __future__ import annotations

from typing import NamedTuple

from leopt.core.arguments import number


class Tolerance(NamedTuple):
    relative: float
    absolute: float

    @staticmethod
    def of(relative: float | None, absolute: float | None) -> Tolerance:
        """With neither, it is 1%."""
        usual = 0.01 if absolute is None else 0.0
        return Tolerance(
            number("tolerance", usual if relative is None else relative, 0, 1),
            number("absolute_tolerance", 0.0 if absolute is None else absolute, 0),
        )

    def amount(self, objective: float) -> float:
        """The larger of the two, in the objective's units."""
        return max(self.relative * abs(objective), self.absolute)

    def allows(self, gap: float, absolute_gap: float) -> bool:
        return gap <= self.relative or absolute_gap <= self.absolute
