"""Recognize a second stage in which each component sees the decision through one number, its tender."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from leopt.core import AffineMatrix, Floats, Integers, Problem, sums
from leopt.solvers.recourse import Components

_ROUNDING = 1e-14  # of a coefficient


@dataclass(frozen=True)
class Tenders:
    matrix: tuple[Integers, Integers, Floats]
    """Tender, variable and coefficient. Components that see the same single variable share a tender."""
    technology: AffineMatrix
    """With a column for each tender, in place of the variables."""
    of_row: Integers
    of_column: Integers
    """The tender that each row and each variable of the second stage belongs with."""

    def __len__(self) -> int:
        return self.technology.shape[1]

    @staticmethod
    def find(problem: Problem) -> Tenders | None:
        """None unless the second stage is linear, and each component's technology matrix has rank one."""
        technology = problem.technology
        if not problem.second.is_linear or not len(technology.row):
            return None
        parts = Components.find(problem)
        link = parts.link_of_coefficient
        component = parts.link_component[link]
        width = np.diff(parts.link_start)
        # A tender counts in units of its component's first variable, the lead.
        lead = np.flatnonzero(link == parts.link_start[component])
        ratio = np.ones(len(parts.link_variable))
        others = np.flatnonzero(link != parts.link_start[component])
        if len(others):
            value = technology.values.base
            leading = sums(technology.row[lead], value[lead], technology.shape[0])[technology.row[others]]
            length = np.bincount(link)
            if (
                (technology.values.varies & (width[component] > 1)).any()
                or (length != length[parts.link_start[parts.link_component]]).any()
                or not (leading.all() and value[others].all())
            ):
                return None
            ratio[link[others]] = value[others] / leading
            if (abs(ratio[link[others]] * leading - value[others]) > _ROUNDING * abs(value[others])).any():
                return None

        key = technology.shape[1] + np.arange(parts.count)
        key[width == 1] = parts.link_variable[parts.link_start[:-1][width == 1]]
        keys, earliest, tender = np.unique(key, return_index=True, return_inverse=True)
        own = np.isin(parts.link_component, earliest)
        return Tenders(
            matrix=(tender[parts.link_component[own]], parts.link_variable[own], ratio[own]),
            technology=AffineMatrix(
                (technology.shape[0], len(keys)),
                technology.row[lead],
                tender[component[lead]],
                technology.values.take(lead),
            ),
            of_row=tender[parts.of_row],
            of_column=tender[parts.of_column],
        )
