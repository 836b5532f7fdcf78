"""`read_smps`: the three files as a problem and its distribution."""

import math
import os
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from leopt.core import Chance, Distribution, Independent, Problem, Scenarios
from leopt.formats.smps.files import find_files
from leopt.formats.smps.mps import Coefficient, Core
from leopt.formats.smps.periods import Periods, read_periods
from leopt.formats.smps.stages import Random, build_problem
from leopt.formats.smps.stoch import Stoch
from leopt.formats.text import as_path


def read_smps(path: str | os.PathLike[str], *, maximize: bool | None = None) -> tuple[Problem, Distribution]:
    """Read a two-stage instance, given any of its three files, their folder or a `.smps` list of them.

    ξ holds the actual value of each random coefficient, under a name such as `RHS:DEMAND` or `X1:ROW2`.
    `maximize` overrides the core's OBJSENSE; with neither, the model minimizes.
    """
    path = as_path(path, "read_smps")
    files, notes = find_files(path)
    core = Core(files.core)
    periods = read_periods(files.time, core)
    stoch = Stoch(files.stoch, core)
    _check_overlaps(stoch, core)
    if periods.stages == 1 and stoch.groups:
        raise stoch.source.error(
            stoch.groups[0].line, f"this is random, but {files.time.name} gives the model only 1 stage."
        )
    randoms, parts = _random_entries(stoch, core, periods)
    sense = core.maximize if maximize is None else bool(maximize)
    problem = build_problem(core, periods, randoms, sense, [*notes, *core.notes, *stoch.notes])
    sources = dict.fromkeys(file.resolve() for file in (*files, path) if file.is_file())
    problem = replace(problem, sources=tuple(sources), chance=tuple(_chance(stoch, core, periods)))
    if not parts:
        return problem, Scenarios(np.zeros((1, 0)), exact=True)
    return problem, parts[0] if len(parts) == 1 and isinstance(parts[0], Scenarios) else Independent(parts)


def _chance(stoch: Stoch, core: Core, periods: Periods) -> Iterator[Chance]:
    for row, (probability, line) in stoch.chance.items():
        name = core.row_names[row]
        if not periods.late_rows[row]:
            raise stoch.source.error(
                line, f"{name} is a first-stage row, so it cannot be a chance constraint."
            )
        yield Chance((name,), probability, name=name)


def _check_overlaps(stoch: Stoch, core: Core) -> None:
    lines: dict[Coefficient, int] = {}
    for group in stoch.groups:
        for one, line in zip(group.coefficients, group.lines, strict=True):
            for side in [one._replace(kind="LO"), one._replace(kind="UP")] if one.kind == "FX" else [one]:
                if side in lines:
                    raise stoch.source.error(
                        line, f"{core.name(side)} is already random, by line {lines[side]}."
                    )
                lines[side] = line


def _random_entries(stoch: Stoch, core: Core, periods: Periods) -> tuple[list[Random], list[Distribution]]:
    """The entries of ξ and its independent parts. First-stage data that never vary go into the core."""
    randoms: dict[str, Random] = {}
    parts: list[Distribution] = []
    for _, coefficients, lines, (least, most), distribution in stoch.groups:
        kept: dict[str, int] = {}
        for slot, coefficient in enumerate(coefficients):
            name = core.name(coefficient)
            if fault := _fault(coefficient, least[slot], most[slot], core, periods):
                raise stoch.source.error(lines[slot], f"{name} {fault}.")
            if not periods.may_vary(coefficient):
                core.set(coefficient, float(least[slot]))
                continue
            while name in randoms:  # a column may be called UP, or hold a colon
                name += "'"
            randoms[name] = Random(coefficient, name, bool(least[slot] < 0))
            kept[name] = slot
        if kept and isinstance(distribution, Distribution):
            parts.append(distribution)
        elif isinstance(distribution, tuple) and kept:
            values, probabilities = distribution
            if len(kept) < len(coefficients):
                values = values[:, list(kept.values())]
            parts.append(Scenarios(values, probabilities, columns=list(kept)))
    return list(randoms.values()), parts


def _fault(coefficient: Coefficient, least: float, most: float, core: Core, periods: Periods) -> str | None:
    kind, row, column = coefficient
    if kind == "entry" and periods.anticipates(row, column) and (least or most):
        return "puts a second-stage column in a first-stage row"
    if not periods.may_vary(coefficient) and least != most:
        return "is in a first-stage row or bound, so it must be the same in every scenario"
    if kind == "RANGE" and least < 0 < most:
        return "is a range that changes sign, which is not supported"
    if kind == "RANGE" and math.isinf(core.rhs.get(row, 0.0)):
        return "is the range of a row without a finite right-hand side"
    return None
