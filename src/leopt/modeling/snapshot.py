"""A frozen copy of the user's model, as a list of calls to the modeling library's own numeric code."""

import pickle
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property, partial
from typing import Any, NamedTuple

import cloudpickle
import numpy as np
from scipy import sparse

from leopt.core import Block, Booleans, Floats, Integers, Layout
from leopt.core.arrays import dense
from leopt.modeling.forms import Shape
from leopt.modeling.formulation import NO_OWNER, SIDES, Columns, Formulation, Sense, Side

_ROUNDING = 1e-13  # some hundred roundings of a double
_CONE_ACCURACY = 1e-6  # ten times what the conic solver's answers are held to

Function = Callable[[list[Any]], Any]
_INPUT = 0  # the cell that holds the variables, the outcome and the known data, end to end

Step = tuple[int, Function, tuple[int, ...], tuple[int, ...], bool]
"""The cell that it writes, its function, the cells of its arguments and of its settings, and `is_conic`.

A Pyomo model has one for each term, and a plain tuple is built and pickled several times as fast as a record.
"""


class _Tape(NamedTuple):
    cells: list[Any]
    """The constants, and None in each cell that a step writes."""
    scalars: dict[int, int]
    """The cells that hold one entry of the input, each with its position."""
    steps: list[Step]
    outputs: list[int]
    places: Integers
    """Where each entry of the outputs goes. Of several slacks in one place, the least counts."""


class RecordedModel:
    """The `Snapshot` of a model that leopt compiled.

    The tape is held as a pickle. So no later change to the user's arrays can reach it, and a worker
    that never evaluates it does not import the modeling library.
    """

    def __init__(
        self, tape: _Tape, places: Layout, rows: Mapping[str, int], integer: Booleans, known: Layout
    ) -> None:
        self.places = places
        self.rows = rows
        self.integer = integer
        self._known = known
        self._pickle = cloudpickle.dumps(tape)  # the user's own atom may be a local class

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in self.__dict__.copy().items() if name != "_tape"}

    @cached_property
    def _tape(self) -> _Tape:
        return pickle.loads(self._pickle)

    def evaluate(
        self,
        variables: Floats,
        outcome: Floats,
        known: Mapping[str, Floats],
        noise: np.random.Generator | None = None,
    ) -> Floats:
        tape = self._tape
        cells = tape.cells.copy()
        data = [np.ravel(known[block.name]) for block in self._known.blocks]
        cells[_INPUT] = np.concatenate([variables, outcome, *data])
        entries = cells[_INPUT][list(tape.scalars.values())]
        for target, entry in zip(tape.scalars, entries.tolist(), strict=True):
            cells[target] = entry
        with np.errstate(all="ignore"):
            for target, function, arguments, settings, is_conic in tape.steps:
                values = [cells[cell] for cell in arguments]
                if noise is not None:
                    values = [_disturbed(value, is_conic, noise) for value in values]
                if settings:
                    values += [cells[cell] for cell in settings]
                cells[target] = function(values)
            outputs = np.concatenate([dense(cells[cell]).ravel() for cell in tape.outputs])
            found = np.full(self.places.size, np.inf)
            np.minimum.at(found, tape.places, outputs)
        return found


def _disturbed(value: Any, is_conic: bool, noise: np.random.Generator) -> Any:
    """An argument, changed by as much as rounding or a conic solver could change it."""
    if isinstance(value, float) and not is_conic:  # Pyomo has one for each term, and arrays are slow
        return value * (1 + _ROUNDING * (2 * noise.random() - 1))
    if sparse.issparse(value):
        matrix = sparse.coo_array(value, copy=True)
        matrix.data = _disturbed(matrix.data, is_conic, noise)
        return matrix.tocsr()
    size = np.where(np.isfinite(value), np.abs(value), 0.0)
    # A cone's error is relative to its largest coordinate, and most of them hold the constant 1.
    reach = _CONE_ACCURACY * (size + max(size.max(initial=0), 1) / 100) if is_conic else _ROUNDING * size
    return value + reach * noise.uniform(-1, 1, size.shape)


def _read(start: int, stop: int, shape: Shape, values: list[Floats]) -> Floats:
    return values[0][start:stop].reshape(shape)


def _excess(values: list[Any]) -> Any:
    return dense(values[0]) - dense(values[1])


def _mismatch(values: list[Any]) -> Any:
    return -abs(_excess(values))


class Recorder:
    """Builds the snapshot of the model that `formulation` holds. Each value is known by its cell.

    It takes names and positions from the formulation, but no coefficient.
    """

    def __init__(self, formulation: Formulation) -> None:
        self._formulation = formulation
        self.columns = [own for own in formulation.columns if own.owner == NO_OWNER]
        self._count = sum(own.block.size for own in self.columns)
        self._cells: list[Any] = [None]
        self._scalars: dict[int, int] = {}
        self._steps: list[Step] = []
        self._outputs: list[int] = []
        self._output_places: list[Integers] = []
        self._blocks = [Block("the objective")]
        self._size = 1 + 2 * self._count
        self._rows: dict[str, int] = {}
        for side in SIDES:
            for own in self.columns:
                self._blocks.append(own.block._replace(name=f"the {side} bound of {own.block.name}"))
                self._rows |= dict.fromkeys(own.bound_rows[side], self._first_bound(side) + own.start - 1)

    def _first_bound(self, side: Side) -> int:
        return 1 if side == "lower" else 1 + self._count

    def constant(self, value: Any) -> int:
        self._cells.append(value)
        return len(self._cells) - 1

    def apply(
        self,
        function: Function,
        arguments: Sequence[int],
        settings: Sequence[int] = (),
        is_conic: bool = False,
    ) -> int:
        """A call. Noise disturbs its `arguments`, but not its `settings`, such as an exponent."""
        target = self.constant(None)
        self._steps.append((target, function, tuple(arguments), tuple(settings), is_conic))
        return target

    def read(self, start: int, size: int = 1, shape: Shape = ()) -> int:
        """A variable or a parameter, by its position among the variables, the outcome and the known data."""
        if not shape:
            target = self.constant(None)
            self._scalars[target] = start
            return target
        return self.apply(partial(_read, start, start + size, shape), (), settings=[_INPUT])

    def variables(self, columns: Columns) -> int:
        """A block of variables, flattened."""
        size = columns.block.size
        return self.read(columns.start - 1, size, (size,))

    def slack(self, left: int, sense: Sense, right: int) -> int:
        """By how much a comparison holds. It is negative where it fails."""
        arguments = [right, left] if sense == "<=" else [left, right]
        return self.apply(_mismatch if sense == "==" else _excess, arguments)

    def _output(self, cell: int, places: Integers) -> None:
        self._outputs.append(cell)
        self._output_places.append(places)

    def objective(self, cell: int) -> None:
        self._output(cell, np.zeros(1, np.int64))

    def bound(self, slack: int, side: Side, variables: Integers) -> None:
        """A limit on these variables, which count from 1."""
        self._output(slack, self._first_bound(side) + variables - 1)

    def limit(self, columns: Columns, side: Side, limits: int) -> None:
        """A limit on a whole block. The cell `limits` holds one number, or one for each entry, flattened."""
        slack = self.slack(self.variables(columns), ">=" if side == "lower" else "<=", limits)
        self.bound(slack, side, columns.start + np.arange(columns.block.size))

    def constraint(self, slack: int, block: Block) -> None:
        """A constraint that the rows of this name should hold."""
        self._rows[block.name] = self._size
        self._blocks.append(block._replace(name=f"the constraint `{block.name}`"))
        self._output(slack, self._size + np.arange(block.size))
        self._size += block.size

    def finish_values(self, cells: Sequence[int], layout: Layout) -> RecordedModel:
        """A snapshot of these cells alone, which fill the `layout`."""
        self._outputs = list(cells)
        self._output_places = [np.arange(layout.size)]
        self._blocks = list(layout.blocks)
        return self.finish([])

    def finish(self, integer: Sequence[Booleans]) -> RecordedModel:
        """`integer` marks the whole-number entries of each block of variables."""
        tape = _Tape(
            cells=self._cells,
            scalars=self._scalars,
            steps=self._steps,
            outputs=self._outputs,
            places=np.concatenate(self._output_places),
        )
        return RecordedModel(
            tape=tape,
            places=Layout(self._blocks),
            rows=self._rows,
            integer=np.concatenate([np.zeros(0, bool), *integer]),
            known=self._formulation.known.layout,
        )
