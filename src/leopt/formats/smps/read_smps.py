"""`read_smps`: the three files as a problem and its distribution."""

import math
import os
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from leopt.core import Chance, Distribution, Problem, Scenarios
from leopt.core.files import as_path
from leopt.core.multistage.multistage import Multistage
from leopt.core.multistage.process import Process
from leopt.formats.smps.build_periods import build_periods
from leopt.formats.smps.build_problem import RandomEntry, build_problem
from leopt.formats.smps.core_file import Coefficient, CoreFile
from leopt.formats.smps.files import find_files
from leopt.formats.smps.stoch_file import StochFile
from leopt.formats.smps.time_file import StageSplit, read_time_file
from leopt.formats.smps.timing import Group, Timing, jointly


def read_smps(
    path: str | os.PathLike[str], *, maximize: bool | None = None
) -> tuple[Problem, Distribution] | tuple[Multistage, Process | list[Distribution]]:
    """Read an instance in SMPS.

    Each column is a scalar variable and each row a scalar constraint, under its name in the file. The
    problem's `notes` report the conventions that readers disagree on, and results repeat them.

    Args:
        path: Any of its three files, their folder or a `.smps` list of them.
        maximize: Overrides the core's OBJSENSE. With neither, the model minimizes.

    Returns:
        The problem, and the distribution of its random coefficients. That is `Independent`, with a part for
        each INDEP entry, each block, and the scenarios. A single discrete part is exact `Scenarios`, and a
        file without randomness gives one scenario with no columns. With more than two stages, a `Multistage`
        and its process, which is a list of distributions if the periods are independent.

    Raises:
        InputError: A file is missing, malformed or not supported. It names the file and the line.

    Examples:
        >>> from leopt.examples import bakery
        >>> _ = leopt.write_smps(bakery.problem, [[90, 50, 40], [120, 60, 50]], "bakery")
        >>> problem, distribution = leopt.read_smps("bakery")
        >>> distribution
        <Scenarios: 2 x 3, exact>
    """
    path = as_path(path, "read_smps")
    files, notes = find_files(path)
    core = CoreFile(files.core)
    split = read_time_file(files.time, core)
    stoch = StochFile(files.stoch, core, with_periods=len(split.names) > 2)
    _check_overlaps(stoch, core)
    if len(split.names) == 1 and stoch.groups:
        raise stoch.source.error(
            stoch.groups[0].line, f"this is random, but {files.time.name} gives the model only 1 stage."
        )
    randoms, groups = _random_entries(stoch, core, split)
    sense = core.maximize if maximize is None else bool(maximize)
    notes += [*core.notes, *stoch.notes]
    sources = tuple(dict.fromkeys(file.resolve() for file in (*files, path) if file.is_file()))
    if len(split.names) <= 2:
        problem = build_problem(core, split, randoms, sense, notes)
        problem = replace(problem, sources=sources, chance=tuple(_chance(stoch, core, split)))
        return problem, jointly([group.distribution for group in groups])
    for _, line in stoch.chance.values():
        raise stoch.source.error(line, "chance constraints are supported only with two stages.")
    timing = Timing(stoch, split, randoms, groups)
    periods = build_periods(core, split, randoms, sense, timing)
    model = Multistage.of_periods(periods, np.zeros(0), notes=(*notes, *timing.notes), sources=sources)
    return model, timing.process()


def _chance(stoch: StochFile, core: CoreFile, split: StageSplit) -> Iterator[Chance]:
    for row, (probability, line) in stoch.chance.items():
        name = core.row_names[row]
        if not split.rows[row]:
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
) -> tuple[list[RandomEntry], list[Group]]:
    """The entries of ξ and its independent groups.

    Data that never vary go into the core: those of the first stage, or all with more than two stages.
    """
    randoms: dict[str, RandomEntry] = {}
    groups: list[Group] = []
    for line, coefficients, lines, (least, most), distribution in stoch.groups:
        kept: dict[str, int] = {}
        for slot, coefficient in enumerate(coefficients):
            name = core.name(coefficient)
            if fault := _fault(coefficient, least[slot], most[slot], core, split):
                raise stoch.source.error(lines[slot], f"{name} {fault}.")
            if not split.may_vary(coefficient) or (len(split.names) > 2 and least[slot] == most[slot]):
                core.set(coefficient, float(least[slot]))
                continue
            while name in randoms:  # a column may be called UP, or hold a colon
                name += "'"
            randoms[name] = RandomEntry(coefficient, name, negative=bool(least[slot] < 0))
            kept[name] = slot
        if not kept:
            continue
        if isinstance(distribution, tuple):
            values, probabilities = distribution
            if len(kept) < len(coefficients):
                values = values[:, list(kept.values())]
            distribution = Scenarios(values, probabilities, columns=list(kept))
        entries = np.arange(len(randoms) - len(kept), len(randoms))
        groups.append(Group(line, entries, [lines[slot] for slot in kept.values()], distribution))
    return list(randoms.values()), groups


def _fault(
    coefficient: Coefficient, least: float, most: float, core: CoreFile, split: StageSplit
) -> str | None:
    kind, row, column = coefficient
    if kind == "entry" and split.anticipates(row, column) and (least or most):
        later = split.ordinal(split.columns[column])
        return f"puts a {later}-stage column in a {split.ordinal(split.rows[row])}-stage row"
    if not split.may_vary(coefficient) and least != most:
        return "is in a first-stage row or bound, so it must be the same in every scenario"
    if kind == "RANGE" and least < 0 < most:
        return "is a range that changes sign, which is not supported"
    if kind == "RANGE" and math.isinf(core.rhs.get(row, 0.0)):
        return "is the range of a row without a finite right-hand side"
    return None
