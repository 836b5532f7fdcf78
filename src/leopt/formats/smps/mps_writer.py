"""One deterministic model as free-form MPS, in spellings that readers agree on."""

import math
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import NamedTuple

import numpy as np

from leopt.core import InputError, ModelError, Problem, listing
from leopt.core.program import Program
from leopt.formats.smps.core_file import PLACEHOLDER
from leopt.formats.smps.sections import INFINITY
from leopt.formats.text import MAX_BYTES

_LONGEST = 230  # bytes: solvers take 255, and a name may still gain a number and a scenario
_UNSAFE = re.compile(r"[\s\x00-\x1f\x7f-\x9f\ud800-\udfff]+|^[*$'\"]|^$")
_KEYWORDS = re.compile(
    "NAME|OBJSENSE|OBJNAME|ROWS|COLUMNS|RHS|RANGES|BOUNDS|BND|ENDATA|MARKER|(?-i:BL|SC)|"
    f"[QC]SECTION|QC?MATRIX|QUADOBJ|{PLACEHOLDER}",
    re.IGNORECASE,
)


class Export(NamedTuple):
    """The files that were written, and how they differ from the model."""

    files: tuple[Path, ...]
    renamed: dict[str, str]
    """From each name in the file that is not the model's, to the model's."""
    notes: tuple[str, ...]


class Names:
    """Makes names that MPS can hold, and keeps the changes."""

    def __init__(self) -> None:
        self.renamed: dict[str, str] = {}

    def safe(self, names: Sequence[str], breaks: re.Pattern[str]) -> list[str]:
        """Distinct names, with `_` for what `breaks` matches. One that needs no change is never changed."""
        plain = [_UNSAFE.sub("_", breaks.sub("_", name)) for name in names]
        plain = [name.encode()[:_LONGEST].decode(errors="ignore") for name in plain]
        plain = [f"{name}_" if _KEYWORDS.fullmatch(name) else name for name in plain]
        taken = set[str]()
        uses = Counter[str]()
        result = plain.copy()
        for i in sorted(range(len(names)), key=lambda i: plain[i] != names[i]):
            while result[i] in taken:
                uses[plain[i]] += 1
                result[i] = f"{plain[i]}#{uses[plain[i]] + 1}"
            taken.add(result[i])
        self.renamed |= {new: old for new, old in zip(result, names, strict=True) if new != old}
        return result

    def rows(self, names: Sequence[str], breaks: re.Pattern[str]) -> list[str]:
        """With the objective's name last, which is where row -1 finds it."""
        safe = self.safe(names, breaks)
        objectives = (f"OBJ{number or ''}" for number in count())
        return [*safe, next(name for name in objectives if name not in safe)]

    def export(self, files: Iterable[Path], notes: Iterable[str] = ()) -> Export:
        changes = listing((f"{old!r} is {new}" for new, old in self.renamed.items()), 3)
        note = [f"Names were changed to suit MPS: {changes}."] if changes else []
        return Export(tuple(files), self.renamed, (*notes, *note))


def check_linear(problem: Problem) -> None:
    problem.refuse_chance("An MPS or SMPS export", "other solvers would read its rows as hard constraints.")
    problem.refuse_limits("An MPS or SMPS export", "other solvers would ask it of every scenario.")
    for stage in (problem.first, problem.second):
        if stage.cones:
            raise ModelError(
                f"`{stage.constraints.block_at(stage.cones[0].rows[0]).name}` is quadratic or conic, and "
                "leopt writes only linear and integer models as MPS or SMPS. Make it piecewise linear."
            )


def check_size(size: float, what: str) -> None:
    if size > MAX_BYTES:
        raise InputError(
            f"{what} would take about {size:,.0f} bytes, past the limit of {MAX_BYTES:,}.",
            hint="Use fewer scenarios.",
        )


def number(value: float) -> str:
    """The shortest text that reads back as the same number."""
    if abs(value) >= INFINITY:
        raise ModelError(
            f"The model holds the number {value:g}, which MPS counts as infinite. Change its units."
        )
    return repr(value + 0.0).removesuffix(".0")


def core_lines(model: Program, columns: Sequence[str], rows: Sequence[str], maximize: bool) -> Iterator[str]:
    """`rows` ends with the objective's name. No row's lower limit may be above its upper one."""
    sign = -1.0 if maximize else 1.0
    has_lower = model.row_lower > -INFINITY
    has_upper = model.row_upper < INFINITY
    kinds = np.where(model.row_lower == model.row_upper, "E", np.where(has_lower, "G", "L"))
    yield "NAME leopt\n"
    if maximize:
        yield "OBJSENSE\n    MAX\n"
    yield f"ROWS\n N  {rows[-1]}\n"
    yield from (f" {kind}  {name}\n" for kind, name in zip(kinds.tolist(), rows, strict=False))
    yield "COLUMNS\n"
    yield from _column_lines(replace(model, cost=sign * model.cost), columns, rows)
    yield "RHS\n"
    # The objective's right-hand side is its constant with the sign turned.
    sides = np.append(np.where(has_lower, model.row_lower, model.row_upper), -sign * model.offset)
    is_free = np.append(~has_lower & ~has_upper, False)
    for i in np.flatnonzero(sides).tolist():
        yield f"    RHS  {rows[i]}  {'1e30' if is_free[i] else number(float(sides[i]))}\n"
    if ranged := np.flatnonzero((kinds == "G") & has_upper).tolist():
        yield "RANGES\n"
        for i in ranged:
            yield f"    RANGE  {rows[i]}  {number(float(model.row_upper[i] - model.row_lower[i]))}\n"
    yield "BOUNDS\n"
    limits = model.lower.tolist(), model.upper.tolist(), model.integer.tolist()
    for name, lower, upper, integer in zip(columns, *limits, strict=True):
        for kind, value in _bounds(lower, upper, integer):
            yield f" {kind} BND  {name}" + ("\n" if value is None else f"  {number(value)}\n")
    yield "ENDATA\n"


def _column_lines(model: Program, columns: Sequence[str], rows: Sequence[str]) -> Iterator[str]:
    order = np.lexsort([model.row, model.column])
    starts = np.searchsorted(model.column[order], np.arange(len(columns) + 1)).tolist()
    row = model.row[order]
    value = model.value[order]
    marked = False
    records = zip(columns, model.cost.tolist(), model.integer.tolist(), strict=True)
    for j, (name, cost, integer) in enumerate(records):
        if integer != marked:
            yield f"    MARKER  'MARKER'  '{'INTORG' if integer else 'INTEND'}'\n"
            marked = integer
        yield f"    {name}  {rows[-1]}  {number(cost)}\n"  # even a zero, so that no column goes missing
        own = slice(starts[j], starts[j + 1])
        for i, coefficient in zip(row[own].tolist(), value[own].tolist(), strict=True):
            yield f"    {name}  {rows[i]}  {number(coefficient)}\n"
    if marked:
        yield "    MARKER  'MARKER'  'INTEND'\n"


def _bounds(lower: float, upper: float, integer: bool) -> list[tuple[str, float | None]]:
    """Readers disagree on an integer without bounds and on a negative upper one, so neither is left open."""
    upper = math.inf if upper >= INFINITY else upper
    if lower == upper:
        return [("FX", lower)]
    if lower <= -INFINITY:
        return [("FR", None)] if upper == math.inf else [("MI", None), ("UP", upper)]
    above: list[tuple[str, float | None]] = []
    if upper < math.inf:
        above = [("UP", upper)]
    elif integer:
        above = [("PL", None)]
    # SCIP takes a marked integer for binary until its first bound, and an LO then lifts the upper one.
    return [("LO", lower), *above] if lower or upper < 0 else above
