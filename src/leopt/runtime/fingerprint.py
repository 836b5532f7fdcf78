"""A digest of any input that is the same in every process, as that of a pickle is not."""

import hashlib
import os
import sys
import sysconfig
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import fields, is_dataclass
from datetime import date, timedelta
from functools import cached_property, partial
from numbers import Number
from types import CodeType, FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import Any

import numpy as np

from leopt.core import Problem

_NEWER = (
    "paths",
    "quantiles",
    "missing",
    "censored",
    "Prescriber.horizon",  # TimeSeries has had one all along
)
_PLACES = ("n_jobs", "client", "verbose")  # an estimator's parameters that change no result
_TEMPLATE = ("parameters", "limits", "_unbound", "_known", "_program", "_signs")
_LIBRARIES = tuple(os.path.join(sysconfig.get_path(kind), "") for kind in ("stdlib", "purelib", "platlib"))


def fingerprint(value: Any, as_formerly: bool = False) -> str:
    """`as_formerly` gives that of leopt 0.1, where it translated any model within into the same arrays."""
    digest = hashlib.sha256()
    for part in _parts(value, (), as_formerly):
        digest.update(len(part).to_bytes(8) + part)
    return digest.hexdigest()[:32]


def decisive(parameters: Mapping[str, Any], owners: Sequence[str] = ("Prescriber",)) -> dict[str, Any]:
    """Those that can change a result. One that is newer than format 1 counts only where it is set."""
    newer = {name.removeprefix(f"{owner}.") for name in _NEWER for owner in owners}
    if isinstance(parameters.get("problem"), Problem) and parameters.get("tolerance", 0) is None:
        parameters = {**parameters, "tolerance": 1e-6}  # what it means, and what format 1 recorded
    return {
        name: value
        for name, value in parameters.items()
        if name not in _PLACES and not (name in newer and value is None)
    }


def _parts(value: Any, within: tuple[int, ...], as_formerly: bool) -> Iterator[bytes]:
    value = value.item() if isinstance(value, np.number | np.bool_ | np.str_) else value
    if value is None or isinstance(value, Number | str | bytes):
        yield ascii(value).encode()
    elif isinstance(value, np.ndarray) and not value.dtype.hasobject:
        yield from (f"{value.dtype.str}{value.shape}".encode(), value.tobytes())
    elif id(value) in within:
        yield b"cycle"
    else:
        yield b"("
        for item in _contents(value.as_formerly() if as_formerly and _is_template(value) else value):
            yield from _parts(item, (*within, id(value)), as_formerly)
        yield b")"


def _contents(value: Any) -> Any:
    """What makes the value what it is. Caches, addresses and the names of files are left out."""
    if isinstance(value, list | tuple):
        return value
    if isinstance(value, np.ndarray):
        return value.tolist() if value.ndim else [value.item()]
    if isinstance(value, Mapping):
        return value.items()
    if isinstance(value, set | frozenset):
        return sorted(map(fingerprint, value))
    if isinstance(value, type | FunctionType | MethodType | CodeType | ModuleType):
        return _code(value)
    kind = type(value)
    if kind.__module__.startswith("pandas") and hasattr(value, "shape"):
        return _table(value)
    if hasattr(value, "get_params"):
        return kind, decisive(value.get_params(deep=False), [base.__name__ for base in kind.__mro__])
    if kind.__module__.startswith("leopt.") and hasattr(value, "__dict__"):
        return kind, sorted(_own_state(value).items())
    try:
        state = value.__reduce_ex__(4)
    except Exception:  # such as a lock or a connection
        return kind, getattr(value, "__name__", None)
    if isinstance(state, str):
        return kind, state
    return kind, [list(part) if isinstance(part, Iterator) else part for part in state]


def _own_state(value: Any) -> dict[str, Any]:
    """Of one of leopt's objects. Checkpoints keep its digest, so a new attribute must not count."""
    kind = type(value)
    if _is_template(value):
        return _template_state(value)
    skipped = {name for name in vars(value) if isinstance(getattr(kind, name, None), cached_property)}
    if kind is Problem:
        skipped |= {"sources", "notes"} if value.state.blocks else {"sources", "notes", "dynamics"}
        skipped |= set() if value.limits else {"limits"}
    if is_dataclass(value):
        skipped |= {field.name for field in fields(value) if not field.compare}
    return {name: one for name, one in vars(value).items() if name not in skipped}


def _is_template(value: Any) -> bool:
    return type(value).__name__ == "CompiledTemplate"


def _template_state(template: Any) -> dict[str, Any]:
    """What it was built from. Format 1 also counts the list of the factors that are in use."""
    state = {name: getattr(template, name) for name in _TEMPLATE}
    vectors = state["_unbound"].vectors()
    used = (factor for vector in vectors for factor in (vector.base_factor, vector.term_factor))
    return state | {"_used": np.unique(np.concatenate([state["_signs"].terms.factor, *used]))}


def _table(table: Any) -> Any:
    import pandas as pd

    if isinstance(table, pd.DataFrame):
        return table.index, [(name, column.array) for name, column in table.items()]
    if isinstance(table, pd.Series):
        return table.name, table.index, table.array
    values = np.asarray(table)
    texts = [ascii(values.tolist())] if values.dtype.hasobject else [values]
    return str(table.dtype), list(getattr(table, "names", ())), getattr(table, "categories", None), texts


def _code(value: Any) -> Any:
    """A library's function or class is known by its name, and the user's own by what it does."""
    if isinstance(value, CodeType):
        return value.co_code, value.co_consts, value.co_names
    if isinstance(value, MethodType):
        return value.__func__, value.__self__
    if isinstance(value, ModuleType):
        return [value.__name__]
    module = str(value.__module__)
    if _is_installed(module):
        captured = _captured(value) if isinstance(value, FunctionType) else ()
        return module.partition(".")[0], value.__qualname__, captured
    if isinstance(value, type):
        members = {
            name: getattr(one, "__func__", getattr(one, "fget", one))
            for name, one in vars(value).items()
            if name[:2] != "__" or isinstance(one, FunctionType)
        }
        return value.__name__, value.__bases__, sorted(_readable(members))
    names = _names(value.__code__)
    modules = [one for one in map(value.__globals__.get, sorted(names)) if isinstance(one, ModuleType)]
    spaces = [value.__globals__, *(vars(one) for one in modules if not _is_installed(one.__name__))]
    used = [sorted(_readable({name: space[name] for name in names & space.keys()})) for space in spaces]
    return value.__code__, value.__defaults__, value.__kwdefaults__, _captured(value), used


def _is_installed(module: str) -> bool:
    file = getattr(sys.modules.get(module), "__file__", None) or ""
    return module.partition(".")[0] in ("leopt", *sys.stdlib_module_names) or (
        file.startswith(_LIBRARIES) and module != "__main__"
    )


def _names(code: CodeType) -> set[str]:
    return set(code.co_names).union(*(_names(one) for one in code.co_consts if isinstance(one, CodeType)))


def _captured(function: FunctionType) -> list[tuple[str, Any]]:
    cells = {}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # it has no value yet
            cells[name] = cell.cell_contents
    return _readable(cells)


def _readable(names: Mapping[str, Any]) -> list[tuple[str, Any]]:
    """The data and code among them. A library's other objects, such as a logger, differ from run to run."""
    kinds = Number | Collection | date | timedelta | SimpleNamespace | partial | FunctionType | type
    return [
        (name, value)
        for name, value in names.items()
        if isinstance(value, kinds)
        or hasattr(value, "get_params")
        or not _is_installed(type(value).__module__)
    ]
