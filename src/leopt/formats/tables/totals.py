"""Finding rows of totals among the data: by their arithmetic, and by a label that does not fit its column."""

import math
import re
from collections import defaultdict
from collections.abc import Iterator

import numpy as np
import pandas as pd

from leopt.core import Floats, InputError
from leopt.formats.tables.cells import column_readings, kind_of
from leopt.formats.tables.table import Table

# Round figures, by judgement. Three trade missed totals against refused data, and three against time.
_COINCIDENCE = 1e-4  # sums that are less likely than this by chance are totals
_ODD_LABEL = 5e-4  # the chance that only the rows that add up have an odd label
_OWN_LABEL = 0.01  # the same for one row that merely has a label of its own
_ROWS = 2000
_COLUMNS = 24
_BLOCKS = 20
_FEW_SCENARIOS = 8  # about the most that people write by hand
_CAPTION = re.compile(r"(?:(?:grand |sub-?)?totals?|sum|average)(?: ?:)?", re.IGNORECASE)


def refuse_totals(table: Table) -> None:
    """They are refused and not dropped, so that no true row can go missing."""
    cells = table.cells
    lines = list(cells.index[-1:]) if _ends_in_caption(cells) else []
    if not lines and len(cells) > 3:  # one row of three is too often the sum of the others
        spread = cells.iloc[:, :: math.ceil(cells.shape[1] / _COLUMNS)]
        lines = next(filter(None, map(_total_lines, _stretches(spread))), [])
    if lines:
        hint = f"Remove all such rows, as on {table.origin.unit} {lines[1]}." if lines[1:] else "Remove it."
        raise InputError("this looks like a row of totals.", place=table.origin.at(lines[0]), hint=hint)


def _ends_in_caption(cells: pd.DataFrame) -> bool:
    """A last row called a total need not add up. As a category, the word repeats or its row is full."""
    last = cells.iloc[-1]
    above = cells.iloc[:-1]
    is_partial = any((above[name] != "").all() for name in last.index[last == ""])
    labels = last if is_partial else last.iloc[:1]
    return any(_CAPTION.fullmatch(text) and (above[name] != text).all() for name, text in labels.items())


def _stretches(cells: pd.DataFrame) -> Iterator[pd.DataFrame]:
    """A long table's start shows any short blocks. The total of a long block stands out at one end."""
    if len(cells) <= _ROWS:
        yield cells
        return
    ends = pd.concat([cells[: _ROWS // 2], cells[-_ROWS // 2 :]])
    sizes = (np.nan_to_num(abs(values)) for values in _number_columns(ends))
    stands_out = any(size[[0, 1, -2, -1]].max() > 3 * size[2:-2].max() for size in sizes)
    if stands_out or _have_odd_label(ends.iloc[:, :1], (len(ends) - 1,)):
        yield cells
    yield cells[:_ROWS]


def _number_columns(cells: pd.DataFrame) -> Iterator[Floats]:
    """Under each decimal mark that reads as many cells as the other."""
    for _, texts in cells.items():
        if "number" not in map(kind_of, texts.array[:: max(1, len(texts) // 8)]):
            continue
        point, comma = column_readings(texts).values()
        lead = np.isfinite(point).sum() - np.isfinite(comma).sum()
        yield point if lead >= 0 else comma
        if lead == 0 and not np.array_equal(point, comma, equal_nan=True):
            yield comma


def _total_lines(cells: pd.DataFrame) -> list[int]:
    columns = [values for values in _number_columns(cells) if np.nan_to_num(values).any()]
    if any(map(_are_probabilities, columns)):  # with a total they would sum to two
        return []
    chances: dict[tuple[int, ...], float] = defaultdict(lambda: len(columns))  # any column might have matched
    for values in columns:
        for rows, chance in dict(_sums(np.nan_to_num(values))).items():
            chances[rows] *= chance
    for rows, chance in chances.items():
        # Past the last block that was followed, more totals may share the label.
        seen = cells.iloc[: rows[-1] + 1] if len(rows) == _BLOCKS else cells
        if chance * _ODD_LABEL < _COINCIDENCE and chance * _label_chance(seen, rows) < _COINCIDENCE:
            return list(cells.index[list(rows)])
    # A base case is often the mean of a few scenarios, or stands above them.
    is_dated = kind_of(cells.iloc[1, 0]) == "date"
    last = len(cells) - 1
    suspects = [0] if is_dated else []
    if is_dated or last > _FEW_SCENARIOS:
        suspects.append(last)
    for row in suspects:
        if kind_of(cells.iloc[row, 0]) == "category":
            means = [_is_mean(values, row) for values in columns if np.isfinite(values[row])]
            if sum(means) > len(means) / 2 and _have_odd_label(cells.iloc[:, :1], (row,)):
                return [cells.index[row]]
    return []


def _are_probabilities(values: Floats) -> bool:
    return bool(((values >= 0) & (values < 1)).all() and math.isclose(values.sum(), 1, abs_tol=1e-6))


def _sums(values: Floats) -> Iterator[tuple[tuple[int, ...], float]]:
    """Rows that sum the blocks above them, or below them, and roughly the chance of that in plain data."""
    digits = np.round(values / 10 ** (np.floor(np.log10(abs(values).max())) - 9))
    steps = digits / np.gcd.reduce(digits.astype(np.int64))
    positions = np.arange(len(values))
    # The second start passes over a grand total that stands before the subtotals.
    for order in positions, positions[1:], positions[::-1], positions[-2::-1]:
        ends, chance = _blocks(steps[order])
        is_most = bool(ends) and ends[-1] >= max(3, len(order) // 2)
        if is_most or len(ends) > 2:
            yield tuple(sorted(order[ends].tolist())), chance


def _blocks(steps: Floats) -> tuple[list[int], float]:
    """Cuts whole numbers, from their start, into blocks that end in their own sum."""
    running = np.cumsum(steps) - steps
    slack = np.minimum(abs(steps) // 1000, 3)  # the parts may have been rounded for show
    ends: list[int] = []
    chance = 1.0
    repeats = 0
    start = 0
    while start < len(steps) and len(ends) < _BLOCKS:
        closes = abs(running[start:] - running[start] - steps[start:]) <= slack[start:]
        found = np.flatnonzero(closes & (steps[start:] != 0))
        if not found.size:
            break
        end = start + int(found[-1])
        parts = abs(steps[start:end])
        if np.count_nonzero(parts) > 1:  # a value that merely repeats shows nothing
            # The sum is one of so many values, and each part past the second makes it more of an outlier.
            further_parts = max(0, abs(steps[end]) / parts.max() - 2)
            chance *= (2 * slack[end] + 1) / abs(steps[end]) * 0.1**further_parts
        else:
            repeats += 1
        ends.append(end)
        start = end + 1
    # A level series falls into blocks of one repeated value, and a peak among those is no total.
    return (ends, chance) if 2 * repeats <= len(ends) else ([], 1.0)


def _is_mean(values: Floats, row: int) -> bool:
    others = np.delete(values, row)
    others = others[np.isfinite(others)]
    decimals = len(f"{values[row]:.6f}".rstrip("0").partition(".")[2])
    varies = others.size > 2 and np.ptp(others) > 0
    return bool(varies and abs(others.mean() - values[row]) <= 10.0**-decimals / 2)


def _label_chance(cells: pd.DataFrame, rows: tuple[int, ...]) -> float:
    if _have_odd_label(cells, rows):
        return _ODD_LABEL
    labels = cells.iloc[:, 0]
    is_end = rows in ((0,), (len(cells) - 1,))
    label = labels.iloc[rows[0]]
    return _OWN_LABEL if is_end and kind_of(label) == "category" and (labels == label).sum() == 1 else 1.0


def _have_odd_label(cells: pd.DataFrame, rows: tuple[int, ...]) -> bool:
    """Whether only these rows break a column of dates or labels like `Day 3`, or a first one of numbers."""
    others = cells.drop(cells.index[list(rows)]).head(_ROWS)
    for position, (name, texts) in enumerate(others.items()):
        own = set(map(_pattern, cells[name].iloc[list(rows)]))
        usual = _pattern(texts.iloc[0])
        is_label = usual == "<date>" or "0" in usual or (usual == "<number>" and position == 0)
        if is_label and usual not in own and all(_pattern(text) == usual for text in texts.unique()):
            return True
    return False


def _pattern(text: str) -> str:
    kind = kind_of(text)
    return re.sub(r"\d+", "0", text) if kind == "category" else f"<{kind}>"
