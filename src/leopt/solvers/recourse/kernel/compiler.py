"""How the kernel's functions are compiled and cached."""

from __future__ import annotations

import hashlib
import logging
from collections.abc import Callable
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core import event

Function = TypeVar("Function", bound=Callable[..., Any])

# No "nnan" or "ninf": bounds are often infinite, and the checks rely on NaN failing every comparison.
_OPTIONS: dict[str, Any] = {"error_model": "numpy", "fastmath": {"contract", "nsz"}}
_NO_WRAPPERS: dict[str, Any] = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True}


def inner(function: Function) -> Function:
    """Compile a function that only compiled code calls. It cannot allocate, so it counts no references."""
    return cast(Function, numba.njit(function, _nrt=False, forceinline=True, **_NO_WRAPPERS, **_OPTIONS))


def counted(function: Function) -> Function:
    """Like `inner`, for a function that returns arrays and so must count references."""
    return cast(Function, numba.njit(function, **_NO_WRAPPERS, **_OPTIONS))


def entry(function: Function) -> Function:
    """Compile a function that Python calls, and keep it on disk if any cache folder is writable."""
    try:
        return cast(Function, numba.njit(function, nogil=True, cache=True, **_OPTIONS))
    except RuntimeError:
        return cast(Function, numba.njit(function, nogil=True, **_OPTIONS))


@numba.njit(_nrt=False, forceinline=True, fastmath={"contract", "nsz", "reassoc"}, **_NO_WRAPPERS)
def dot(one: Any, other: Any) -> float:
    """Over the length of `other`. Free to reorder its sum, so that it runs in vector steps."""
    total = 0.0
    for i in range(len(other)):
        total += one[i] * other[i]
    return total


class _Announcer(event.Listener):
    has_spoken = False

    def on_start(self, _: Any) -> None:
        if not self.has_spoken:
            logging.getLogger("leopt").warning(
                "leopt is compiling its solver kernel, which it keeps wherever it can write a cache."
            )
        self.has_spoken = True

    def on_end(self, _: Any) -> None:
        pass


def announcing_compilation() -> AbstractContextManager[None]:
    """Explain the wait, if the kernel turns out not to be in the cache."""
    return event.install_listener("numba:compile", _Announcer())


def source_digest() -> str:
    """Numba's cache misses edits in other files. An entry that closes over this digest does not."""
    folder = Path(__file__).parent
    files = [*sorted(folder.glob("*.py")), folder.parent / "components.py"]
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()
