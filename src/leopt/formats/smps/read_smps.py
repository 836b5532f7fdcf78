"""`read_smps`: the three files as a problem and its distribution."""

import math
import os
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from leopt.core import Chance, Distribution, Independent, Problem, Scenarios
from leopt.core.files import as_path
from leopt.formats.smps.build_problem import RandomEntry, build_problem
from leopt.formats.smps.core_file import Coefficient, CoreFile
from leopt.formats.smps.files import find_files
from leopt.formats.smps.stoch_file import StochFile
from leopt.formats.smps.time_file import StageSplit, read_time_file


def read_smps(path: str | os.PathLike[str], *, maximize: bool | None = None) -> tuple[Problem, Distribution]:
    """Read a two-stage instance in SMPS.

    Args:
        path: Any of its three files, their folder or a `.smps` list of them.
        maximize: Overrides the core's OBJSENSE. With neither, the model minimizes.

    Returns:
        The problem, and the distribution of ξ. That holds the actual value of each random coefficient,
        under a name such as `RHS:DEMAND` or `X1:ROW2`.
    """
    path = as_path(path, "read_smps")
    files, notes = find_files(path)
    core = CoreFile(files.core)
    split = read_time_file(files.time, core)
    stoch = StochFile(files.stoch, core)
    _check_overlaps(stoch, core)
    if split.stages == 1 and stoch.groups:
        raise stoch.source.error(
            stoch.groups[0].line, f"this is random, but {files.time.name} gives the model only 1 stage."
        )
    randoms, parts = _random_entries(stoch, core, split)
    sense = core.maximize if maximize is None else bool(maximize)
    problem = build_problem(core, split, randoms, sense, [*notes, *core.notes, *stoch.notes])
    sources = dict.fromkeys(file.resolve() for file in (*files, path) if file.is_file())
    problem = replace(problem, sources=tuple(sources), chance=tuple(_chance(stoch, core, split)))
    if not parts:
        return problem, Scenarios(np.zeros((1, 0)), exact=True)
    if len(parts) == 1 and isinstance(parts[0], Scenarios):
        return problem, parts[0]
    return problem, Independent(parts)


def _chance(stoch: StochFile, core: CoreFile, split: StageSplit) -> Iterator[Chance]:
    for row, (probability, line) in stoch.chance.items():
        name = core.row_names[row]
        if not split.late_rows[row]:
            raise stoch.source.error(
                line, f"{name} is a first-stage row, so it cannot be a chance constraint."
            )
        yield Chance((name,), probability, name=name)


def _check_overlaps(stoch: StochFile, core: CoreFile) -> None:
    lines: dict[Coefficient, int] = {}
    for group in stoch.groups:
        for one, line in zip(group.coefficients, group.lines, strict=True):
            for side in [one._replace(kind="LO"), one._replace(kind="UP")] if one.kind == "FX" else [one]:
                if side in lines:
                    raise stoch.source.error(
                        line, f"{core.name(side)} is already random, by line {lines[side]}."
                    )
                lines[side] = line


def _random_entries(
    stoch: StochFile, core: CoreFile, split: StageSplit
) -> tuple[list[RandomEntry], list[Distribution]]:
    """The entries of ξ and its independent parts. First-stage data that never vary go into the core."""
    randoms: dict[str, RandomEntry] = {}
    parts: list[Distribution] = []
    for _, coefficients, lines, (least, most), distribution in stoch.groups:
        kept: dict[str, int] = {}
        for slot, coefficient in enumerate(coefficients):
            name = core.name(coefficient)
            if fault := _fault(coefficient, least[slot], most[slot], core, split):
                raise stoch.source.error(lines[slot], f"{name} {fault}.")
            if not split.may_vary(coefficient):
                core.set(coefficient, float(least[slot]))
                continue
            while name in randoms:  # a column may be called UP, or hold a colon
                name += "'"
            randoms[name] = RandomEntry(coefficient, name, negative=bool(least[slot] < 0))
            kept[name] = slot
        if kept and isinstance(distribution, Distribution):
            parts.append(distribution)
        elif isinstance(distribution, tuple) and kept:
            values, probabilities = distribution
            if len(kept) < len(coefficients):
                values = values[:, list(kept.values())]
            parts.append(Scenarios(values, probabilities, columns=list(kept)))
    return list(randoms.values()), parts


def _fault(
    coefficient: Coefficient, least: float, most: float, core: CoreFile, split: StageSplit
) -> str | None:
    kind, row, column = coefficient
    if kind == "entry" and split.anticipates(row, column) and (least or most):
        return "puts a second-stage column in a first-stage row"
    if not split.may_vary(coefficient) and least != most:
        return "is in a first-stage row or bound, so it must be the same in every scenario"
    if kind == "RANGE" and least < 0 < most:
        return "is a range that changes sign, which is not supported"
    if kind == "RANGE" and math.isinf(core.rhs.get(row, 0.0)):
        return "is the range of a row without a finite right-hand side"
    return None
