"""A few numbers as one value, which compiled code keeps in a vector register.

`lanes(array)` views an array from `zeros` as a run of such values, without checking its indices. They take
arithmetic with each other and with floats. Numba does not vectorize loops this short by itself. The array's
type holds the number of lanes, so a function is compiled for each width that it meets.
`wide(array)` does the same for a plain array of floats, with `WIDE` of them to a value.
"""

import math
import operator
from collections.abc import Callable
from functools import cache
from itertools import product
from typing import Any

import numpy as np
from llvmlite import ir
from numba import from_dtype, types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable

from leopt.core import Floats

Lanes = np.ndarray
"""An array from `zeros`."""

WIDTHS = (4, 5)  # the second spares idle lanes, and uneven shares of a few scenarios
WIDE = 8  # a cache line, and the widest register
INDEX = 2**24 - 1
"""The low bits of a rank, which hold its place."""

_CACHE_LINE = 64  # bytes
_ALIGNMENT = 8  # all that NumPy promises
_FUSED = ("contract",)


@cache
def _cell(width: int) -> np.dtype[np.void]:
    return np.dtype([("lanes", np.float64, (width,))], align=True)


def zeros(width: int, *shape: int) -> Lanes:
    """It begins at a cache line."""
    size = math.prod(shape) * _cell(width).itemsize
    memory = np.zeros(size + _CACHE_LINE, np.uint8)
    return np.ndarray(shape, _cell(width), memory, -memory.ctypes.data % _CACHE_LINE)


def numbers(array: Lanes) -> Floats:
    """A view for NumPy, with the lanes as its last axis."""
    return array["lanes"]


class _Laned(types.Type):
    def __init__(self, width: int) -> None:
        super().__init__(f"Lane{type(self).__name__}{width}")
        self.vector = ir.VectorType(ir.DoubleType(), width)


class _Value(_Laned):
    pass


class _View(_Laned):
    pass


register_model(_Value)(lambda manager, kind: models.PrimitiveModel(manager, kind, kind.vector))
register_model(_View)(lambda manager, kind: models.PrimitiveModel(manager, kind, kind.vector.as_pointer()))


def lanes(array: Any) -> Any:
    """Compiled code has its own version of this, and of the functions that follow."""
    return array


def wide(array: Any) -> Any:
    return array


def where_positive(test: Any, a: Any, b: Any) -> Any:
    return a if test > 0 else b


def total(a: Any) -> Any:
    """The sum of the lanes."""
    return a


def ranks(scores: Any, index: int) -> Any:
    """The scores, each with its place in the array in its low bits. `index` is that of the whole value."""
    return scores


def highest(ranked: Any) -> Any:
    """The bits of the highest of these ranks, as an integer. It is negative if they all are."""
    return ranked


def larger(a: Any, b: Any) -> Any:
    return max(a, b)


def root(a: Any) -> Any:
    return math.sqrt(a)


def prefetch(view: Any, index: int) -> None:
    """Ask for a value that will soon be needed. The index may lie outside the array."""


def _vector(builder: Any, value: Any, kind: Any) -> Any:
    """A float is repeated."""
    if value.type == kind:
        return value
    vector = ir.Constant(kind, None)
    for lane in range(kind.count):
        vector = builder.insert_element(vector, value, ir.IntType(32)(lane))
    return vector


def _vectors(builder: Any, a: Any, b: Any) -> tuple[Any, Any]:
    kind = a.type if isinstance(a.type, ir.VectorType) else b.type
    return _vector(builder, a, kind), _vector(builder, b, kind)


def _define(function: Any, signatures: list[Any], build: Callable[..., Any]) -> None:
    """`build` takes LLVM's builder and the arguments, with any index as 64 bits."""
    by_arguments = {signature.args: signature for signature in signatures}

    def typed(*arguments: Any) -> Any:
        return by_arguments.get(
            tuple(types.int64 if isinstance(one, types.Integer) else one for one in arguments)
        )

    typers = [lambda a: typed(a), lambda a, b: typed(a, b), lambda a, b, c: typed(a, b, c)]
    type_callable(function)(lambda context: typers[len(signatures[0].args) - 1])
    for arguments in by_arguments:
        lower_builtin(function, *arguments)(lambda context, builder, _, values: build(builder, *values))


def _arithmetic(name: str) -> Callable[..., Any]:
    return lambda builder, a, b: getattr(builder, name)(*_vectors(builder, a, b), flags=_FUSED)


def _larger(builder: Any, a: Any, b: Any) -> Any:
    a, b = _vectors(builder, a, b)
    return builder.select(builder.fcmp_ordered(">", a, b), a, b)


def _where_positive(builder: Any, test: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", test, test.type(None)), a, b)


def _folded(builder: Any, vector: Any, combine: Callable[[Any, Any], Any]) -> Any:
    """Halves are combined until one lane is left."""
    index = ir.IntType(32)
    half = vector.type.count // 2
    while half:
        order = ir.VectorType(index, vector.type.count)([lane ^ half for lane in range(vector.type.count)])
        vector = combine(vector, builder.shuffle_vector(vector, vector, order))
        half //= 2
    return builder.extract_element(vector, index(0))


def _ranks(builder: Any, scores: Any, index: Any) -> Any:
    bits = ir.VectorType(index.type, WIDE)
    places = builder.add(
        _vector(builder, builder.mul(index, index.type(WIDE)), bits), bits(list(range(WIDE)))
    )
    kept = builder.and_(builder.bitcast(scores, bits), bits([~INDEX] * WIDE))
    return builder.bitcast(builder.or_(kept, places), scores.type)


def _highest(builder: Any, ranked: Any) -> Any:
    bits = builder.bitcast(ranked, ir.VectorType(ir.IntType(64), WIDE))
    return _folded(builder, bits, lambda a, b: builder.select(builder.icmp_signed(">", a, b), a, b))


def _root(builder: Any, a: Any) -> Any:
    name = f"llvm.sqrt.v{a.type.count}f64"
    return builder.call(
        cgutils.get_or_insert_function(builder.module, ir.FunctionType(a.type, [a.type]), name), [a]
    )


def _address(builder: Any, view: Any, index: Any) -> Any:
    """Counted in floats, since LLVM would pad each vector to a power of two."""
    floats = builder.bitcast(view, ir.DoubleType().as_pointer())
    place = builder.mul(index, index.type(view.type.pointee.count))
    return builder.bitcast(builder.gep(floats, [place]), view.type)


def _store(builder: Any, view: Any, index: Any, value: Any) -> None:
    vector = _vector(builder, value, view.type.pointee)
    builder.store(vector, _address(builder, view, index), align=_ALIGNMENT)


def _load(builder: Any, view: Any, index: Any) -> Any:
    return builder.load(_address(builder, view, index), align=_ALIGNMENT)


def _prefetch(builder: Any, view: Any, index: Any) -> None:
    pointer = builder.bitcast(_address(builder, view, index), ir.IntType(8).as_pointer())
    flags = [ir.IntType(32)(flag) for flag in (0, 3, 1)]  # to read, into every cache, data
    kind = ir.FunctionType(ir.VoidType(), [pointer.type, *(flag.type for flag in flags)])
    builder.call(builder.module.declare_intrinsic("llvm.prefetch", [pointer.type], kind), [pointer, *flags])


def _define_for(width: int) -> None:
    value = _Value(width)
    view = _View(width)
    pairs = [value(*pair) for pair in product([value, types.float64], repeat=2) if value in pair]
    for name, instruction in ("add", "fadd"), ("sub", "fsub"), ("mul", "fmul"), ("truediv", "fdiv"):
        _define(getattr(operator, name), pairs, _arithmetic(instruction))
        _define(getattr(operator, f"i{name}"), pairs, _arithmetic(instruction))
    _define(larger, pairs, _larger)
    _define(operator.neg, [value(value)], lambda builder, a: builder.fneg(a))
    _define(abs, [value(value)], lambda builder, a: _larger(builder, a, builder.fneg(a)))
    _define(root, [value(value)], _root)
    _define(prefetch, [types.none(view, types.int64)], _prefetch)
    _define(operator.getitem, [value(view, types.int64)], _load)
    _define(operator.setitem, [types.none(view, types.int64, one) for one in (value, types.float64)], _store)
    cell = types.float64 if width == WIDE else from_dtype(_cell(width))
    _define(
        wide if width == WIDE else lanes,
        [view(types.Array(cell, axes, "C")) for axes in (1, 2, 3)],
        lambda builder, array: builder.bitcast(builder.extract_value(array, 4), value.vector.as_pointer()),
    )


for _width in (*WIDTHS, WIDE):
    _define_for(_width)
_WIDE = _Value(WIDE)
_define(where_positive, [_WIDE(_WIDE, _WIDE, _WIDE)], _where_positive)
_define(total, [types.float64(_WIDE)], lambda builder, a: _folded(builder, a, builder.fadd))
_define(ranks, [_WIDE(_WIDE, types.int64)], _ranks)
_define(highest, [types.int64(_WIDE)], _highest)
