"""`write_smps`: a problem and its distribution as the three files."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from leopt.core import (
    Affine,
    Distribution,
    Independent,
    InputError,
    Integers,
    Normal,
    Problem,
    Scenarios,
    Uniform,
    as_distribution,
    listing,
)
from leopt.core.distributions.base import USE_A_SAMPLE
from leopt.core.distributions.scipy_stats import Univariate
from leopt.core.files import as_path
from leopt.core.program import Program
from leopt.formats.output import check_output, write_texts
from leopt.formats.smps.core_file import OBJECTIVE, PLACEHOLDER, Coefficient
from leopt.formats.smps.files import LIST, files_to_write, find_files
from leopt.formats.smps.mps_writer import Export, Names, check_linear, check_size, core_lines, number
from leopt.formats.smps.reformulation import Reformulation
from leopt.formats.text import extension

Part = Scenarios | Normal | Uniform
_NUMBER_WIDTH = 20  # characters, about, of a double in full

# SCIP's reader of stoch files goes by parts of names. These match the place where a `_` breaks them.
_TAKEN_FOR_RHS = re.compile(r"^(?=RHS|rhs|RIGHT$)")
_TAKEN_FOR_OBJECTIVE = re.compile("(?<=O)(?=BJ)|(?<=o)(?=bj)|(?<=M)(?=INI)")


class _StochBlock(NamedTuple):
    """The coefficients of one part: how their lines start, and their values in the part's own entries."""

    part: Part
    starts: list[str]
    values: Affine


def write_smps(
    problem: Problem,
    distribution: Distribution,
    path: str | os.PathLike[str],
    *,
    known: Mapping[str, Any] | None = None,
) -> Export:
    """Write the core, time and stoch files, so that `read_smps(path)` gives the same program.

    The files hold the values of the coefficients, so the uncertain vector reads back as those, in place of
    the model's parameters. No file takes its place until all are complete.

    Args:
        problem: A linear or integer two-stage model, without chance constraints.
        distribution: Finite, normal or uniform. Independent parts stay independent, so their combinations are
            never listed. A sample reads back as exact.
        path: Any of the three files, a `.smps` file that will list them, or else their folder. A name that
            ends in `.gz` is compressed.
        known: Values of the known parameters, by name. They are written as numbers.

    Returns:
        The `files` that were written, `renamed` from each changed name to the model's own, and `notes`.

    Raises:
        ModelError: The model has a quadratic or conic term, or a coefficient of magnitude 1e20 or more. Or a
            continuous entry multiplies two different variables, or one and a constant: write a sample.
        InputError: The distribution is another continuous one, or a file would be too large or would replace
            one that the problem was read from.

    Examples:
        >>> from leopt.examples import bakery
        >>> written = leopt.write_smps(bakery.problem, [[90, 50, 40], [120, 60, 50]], "bakery")
        >>> [file.name for file in written.files]
        ['bakery.cor', 'bakery.tim', 'bakery.sto']
    """
    if not isinstance(problem, Problem):
        raise InputError(f"write_smps takes a leopt.Problem first, not a {type(problem).__name__}.")
    sources = problem.sources
    problem = problem.given(known)
    distribution = as_distribution(distribution)
    check_linear(problem)
    parts = list(_parts(distribution))
    names = Names()
    places = distribution.as_sample(np.arange(distribution.dimension, dtype=float)[None])
    order = places.arranged(problem.uncertain, "The distribution")[0].astype(np.int64)
    sizes = np.array([part.dimension for part in parts], np.int64)
    part_of = np.repeat(np.arange(len(parts)), sizes)[order]
    is_continuous = np.array([not isinstance(part, Scenarios) for part in parts], bool)[part_of]
    notes = _check_support(problem, distribution, order)

    reformulated = Reformulation(problem, part_of, is_continuous)
    columns = names.safe(reformulated.columns, breaks=_TAKEN_FOR_RHS)
    rows = names.rows(reformulated.rows, breaks=_TAKEN_FOR_OBJECTIVE)
    if not columns:
        raise InputError("The model has no variables, and an MPS file needs one.")
    place_in_part = order - (sizes.cumsum() - sizes)[part_of]
    groups = _groups(reformulated, parts, part_of, place_in_part, problem.sign, columns, rows)
    lines = [(len(start) + _NUMBER_WIDTH) * group.part.size for group in groups for start in group.starts]
    check_size(sum(size for size in lines if size < np.inf), "The stoch file")
    if added := reformulated.rows[len(problem.first.row_lower) + len(problem.second.row_lower) :]:
        notes.append(f"Rows were added, so that any reader can take the random numbers: {listing(added, 3)}.")
    if any(isinstance(part, Scenarios) and not part.exact for part in parts):
        notes.append("SMPS cannot mark scenarios as a sample, so they read back as the whole distribution.")

    model = reformulated.at(distribution.mean[order])
    first_rows, first_columns = problem.first.matrix.shape
    if not first_rows:  # SCIP needs one
        model = _with_free_row(model)
        rows = [PLACEHOLDER, *rows]
        first_rows = 1
    core = list(core_lines(model, columns, rows, problem.maximize))
    time = list(_time_lines(first_rows, first_columns, columns, rows))
    written = _write(as_path(path, "write_smps"), [core, time, _stoch_lines(groups)], sources, notes)
    return names.export(written, notes)


def _write(
    path: Path, texts: Sequence[Iterable[str]], sources: Sequence[Path], notes: list[str]
) -> list[Path]:
    """`texts` are the lines of the core, time and stoch files. None of `sources` is overwritten."""
    files = files_to_write(path)
    contents = dict(zip(files, texts, strict=True))
    if files.core.parent == path:
        _make_folder(path)
    elif extension(path) == LIST:
        contents[path] = [f"{file.name}\n" for file in files]
    for file in contents:
        check_output(file, sources)
    write_texts(contents)
    try:
        find_files(path)
    except InputError:
        notes.append(f"The folder holds other SMPS files, so read this instance as {files.core}.")
    return list(contents)


def _make_folder(path: Path) -> None:
    try:
        path.mkdir(exist_ok=True)
    except OSError as error:
        raise InputError(f"Cannot make the folder {path}: {error.strerror}.") from None


def _parts(distribution: Distribution) -> Iterator[Part]:
    """The independent parts, in order. A continuous one has one entry."""
    distribution = distribution.in_own_terms() if isinstance(distribution, Univariate) else distribution
    if isinstance(distribution, Independent):
        for part in distribution.parts:
            yield from _parts(part)
    elif isinstance(distribution, Normal):
        yield from map(Normal, distribution.mean, distribution.deviation)
    elif isinstance(distribution, Uniform):
        yield from map(Uniform, *distribution.support)
    elif distribution.size < np.inf:
        yield distribution.enumerate()
    else:
        raise InputError(
            f"SMPS holds finite, independent normal and uniform distributions, but not {distribution!r}.",
            hint=USE_A_SAMPLE,
        )


def _check_support(problem: Problem, distribution: Distribution, order: Integers) -> list[str]:
    """Refuse values outside the declared range, as `solve` would. A normal's tails get a note."""
    if problem.support is None:
        return []
    lower, upper = problem.support
    ends = np.array(distribution.support)[:, order]
    outside = (ends < lower) | (ends > upper)
    for side, entry in np.argwhere(outside & np.isfinite(ends))[:1]:
        raise InputError(
            f"The distribution reaches {problem.uncertain.describe(ends[side], [entry])}, outside its "
            f"declared range [{lower[entry]:g}, {upper[entry]:g}]."
        )
    tails = listing(problem.uncertain.names[entry] for entry in np.flatnonzero(outside.any(axis=0)))
    return [f"SMPS does not keep the declared range of {tails}, which a normal can leave."] if tails else []


def _groups(
    reformulated: Reformulation,
    parts: Sequence[Part],
    part_of: Integers,
    place_in_part: Integers,
    sign: float,
    columns: Sequence[str],
    rows: Sequence[str],
) -> list[_StochBlock]:
    members: defaultdict[int, list[Coefficient]] = defaultdict(list)
    for coefficient in sorted(reformulated.random, key=lambda one: min(reformulated.random[one])):
        members[int(part_of[min(reformulated.random[coefficient])])].append(coefficient)

    def start(coefficient: Coefficient) -> str:
        kind, row, column = coefficient
        return f"    {columns[column] if kind == 'entry' else kind}  {rows[row]}  "

    def group(part: Part, own: list[Coefficient]) -> _StochBlock:
        terms = [(slot, *term) for slot, one in enumerate(own) for term in reformulated.random[one].items()]
        slot, entry, factor = map(np.array, zip(*terms, strict=True))
        values = Affine(np.array([reformulated.base(one) for one in own]), slot, place_in_part[entry], factor)
        signs = [sign if one.row == OBJECTIVE else 1.0 for one in own]
        return _StochBlock(part=part, starts=list(map(start, own)), values=values.times(np.array(signs)))

    return [group(parts[part], members[part]) for part in sorted(members)]


def _with_free_row(model: Program) -> Program:
    """With an empty row without limits before the others."""
    return replace(
        model,
        row=model.row + 1,
        row_lower=np.append(-np.inf, model.row_lower),
        row_upper=np.append(np.inf, model.row_upper),
    )


def _time_lines(m: int, n: int, columns: Sequence[str], rows: Sequence[str]) -> Iterator[str]:
    """The first stage has `m` rows and `n` columns."""
    yield "TIME leopt\n"
    if 0 < n < len(columns) and m < len(rows) - 1:
        yield f"PERIODS IMPLICIT\n    {columns[0]}  {rows[0]}  STAGE1\n"
        yield f"    {columns[n]}  {rows[m]}  STAGE2\n"
    else:  # a stage has no column or row to start at
        yield "PERIODS EXPLICIT\n    STAGE1\n    STAGE2\n"
        for section, names, count in (("ROWS", rows[:-1], m), ("COLUMNS", columns, n)):
            yield f"{section}\n"
            yield from (f"    {name}  STAGE{1 + (i >= count)}\n" for i, name in enumerate(names))
    yield "ENDATA\n"


def _stoch_lines(groups: Sequence[_StochBlock]) -> Iterator[str]:
    sections: defaultdict[str, list[_StochBlock]] = defaultdict(list)
    # SCIP reads only one section, so all finite parts share it. In INDEP it merges the entries of a row.
    rows = [
        start.split()[1] for group in groups if isinstance(group.part, Scenarios) for start in group.starts
    ]
    is_joint = len(set(rows)) < len(rows) or any(len(group.starts) > 1 for group in groups)
    joint = "BLOCKS" if len(groups) > 1 else "SCENARIOS"
    for group in groups:
        if not isinstance(group.part, Scenarios):
            sections["INDEP NORMAL" if isinstance(group.part, Normal) else "INDEP UNIFORM"].append(group)
        else:
            sections[f"{joint if is_joint else 'INDEP'} DISCRETE"].append(group)
    yield "STOCH leopt\n"
    for section, own in sections.items():
        yield f"{section}\n"
        for block, group in enumerate(own, 1):
            yield from _group_lines(group, section, block)
    yield "ENDATA\n"


def _group_lines(group: _StochBlock, section: str, block: int) -> Iterator[str]:
    part, starts, values = group

    def independent(one: float, other: float) -> str:
        return f"{starts[0]}{number(float(one))}  STAGE2  {number(float(other))}\n"

    if isinstance(part, Normal):
        yield independent(values.at(part.mean)[0], (values.coefficient[0] * part.deviation[0]) ** 2)
    elif isinstance(part, Uniform):
        yield independent(*np.sort(values.at(np.array(part.support))[:, 0]))
    else:
        weights = (float(f"{weight:.15g}") for weight in part.weights)  # 0.4, not 0.4000000000000001
        for s, (xi, weight) in enumerate(zip(part.values, weights, strict=True), 1):
            if not weight:  # other solvers would still demand that it be feasible
                continue
            if section.startswith("INDEP"):
                yield independent(values.at(xi)[0], weight)
                continue
            if section.startswith("BLOCKS"):
                yield f" BL BLOCK{block}  STAGE2  {number(weight)}\n"
            else:
                yield f" SC SCEN{s}  ROOT  {number(weight)}  STAGE2\n"
            yield from (
                f"{start}{number(value)}\n"
                for start, value in zip(starts, values.at(xi).tolist(), strict=True)
            )
