"""One number for each of a few scenarios, as a value that compiled code keeps in a vector register.

`lanes(array)` views an array of shape `(n, LANES)` as `n` such values, without checking its indices. They
take arithmetic with each other and with floats. Numba does not vectorize loops this short by itself.
"""

import operator
from collections.abc import Callable
from itertools import product
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import lower_builtin, models, register_model, type_callable

LANES = 4

_VECTOR = ir.VectorType(ir.DoubleType(), LANES)
_ALIGNMENT = 8  # all that NumPy promises
_FUSED = ("contract",)


class _Value(types.Type):
    pass


class _View(types.Type):
    pass


_VALUE = _Value("LaneValue")
_VIEW = _View("LaneView")
register_model(_Value)(lambda manager, kind: models.PrimitiveModel(manager, kind, _VECTOR))
register_model(_View)(lambda manager, kind: models.PrimitiveModel(manager, kind, _VECTOR.as_pointer()))


def lanes(array: Any) -> Any:
    """Compiled code has its own version of this, and of the next two."""
    return array


def larger(a: Any, b: Any) -> Any:
    return max(a, b)


def repeated(number: float) -> Any:
    return number


def _vector(builder: Any, value: Any) -> Any:
    """A float is repeated."""
    if value.type == _VECTOR:
        return value
    vector = ir.Constant(_VECTOR, None)
    for lane in range(LANES):
        vector = builder.insert_element(vector, value, ir.IntType(32)(lane))
    return vector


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
    return lambda builder, a, b: getattr(builder, name)(
        _vector(builder, a), _vector(builder, b), flags=_FUSED
    )


def _choice(comparison: str) -> Callable[..., Any]:
    def build(builder: Any, a: Any, b: Any) -> Any:
        a = _vector(builder, a)
        b = _vector(builder, b)
        return builder.select(builder.fcmp_ordered(comparison, a, b), a, b)

    return build


def _store(builder: Any, view: Any, index: Any, value: Any) -> None:
    builder.store(_vector(builder, value), builder.gep(view, [index]), align=_ALIGNMENT)


def _load(builder: Any, view: Any, index: Any) -> Any:
    return builder.load(builder.gep(view, [index]), align=_ALIGNMENT)


def _data(builder: Any, array: Any) -> Any:
    return builder.bitcast(builder.extract_value(array, 4), _VECTOR.as_pointer())


_PAIRS = [_VALUE(*pair) for pair in product([_VALUE, types.float64], repeat=2) if _VALUE in pair]
for _name, _instruction in ("add", "fadd"), ("sub", "fsub"), ("mul", "fmul"), ("truediv", "fdiv"):
    _define(getattr(operator, _name), _PAIRS, _arithmetic(_instruction))
    _define(getattr(operator, f"i{_name}"), _PAIRS, _arithmetic(_instruction))
_define(larger, _PAIRS, _choice(">"))
_define(operator.neg, [_VALUE(_VALUE)], lambda builder, a: builder.fneg(a))
_define(abs, [_VALUE(_VALUE)], lambda builder, a: _choice(">")(builder, a, builder.fneg(a)))
_define(operator.getitem, [_VALUE(_VIEW, types.int64)], _load)
_define(operator.setitem, [types.none(_VIEW, types.int64, one) for one in (_VALUE, types.float64)], _store)
_define(repeated, [_VALUE(types.float64)], _vector)
_define(lanes, [_VIEW(types.float64[:, ::1]), _VIEW(types.float64[:, :, ::1])], _data)
