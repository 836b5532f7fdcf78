"""How the kernel's functions are compiled and cached."""

from __future__ import annotations

import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., Any])

# No "nnan" or "ninf": bounds are often infinite, and the checks rely on NaN failing every comparison.
_OPTIONS: dict[str, Any] = {"error_model": "numpy", "fastmath": {"contract", "nsz"}}


def inner(function: Function) -> Function:
    """Compile a function that only compiled code calls. It cannot allocate, so it counts no references."""
    wrappers = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True}
    return cast(Function, numba.njit(function, _nrt=False, forceinline=True, **wrappers, **_OPTIONS))


def entry(function: Function) -> Function:
    """Compile a function that Python calls, and keep it on disk if any cache folder is writable."""
    try:
        return cast(Function, numba.njit(function, nogil=True, cache=True, **_OPTIONS))
    except RuntimeError:
        return cast(Function, numba.njit(function, nogil=True, **_OPTIONS))


def source_digest() -> str:
    """Numba's cache misses edits in other files. An entry that closes over this digest does not."""
    folder = Path(__file__).parent
    files = [*sorted(folder.glob("*.py")), folder.parent / "components.py", folder.parents[1] / "program.py"]
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()
