"""How functions are compiled by numba, and cached."""

from __future__ import annotations

import hashlib
import logging
import os
import stat
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core import event

from leopt.runtime.compiled import fresh_modules

Function = TypeVar("Function", bound=Callable[..., Any])

# No "nnan" or "ninf": bounds are often infinite, and the checks rely on NaN failing every comparison.
_OPTIONS: dict[str, Any] = {"error_model": "numpy", "fastmath": {"contract", "nsz"}}
_NO_WRAPPERS: dict[str, Any] = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True}
_AMPLE_SECONDS = 100.0  # four times what the recourse kernel takes to compile
_MAY_COMPILE = ContextVar("may_compile", default=True)


def inner(function: Function) -> Function:
    """Compile a function that only compiled code calls. It cannot allocate, so it counts no references."""
    return cast(Function, numba.njit(function, _nrt=False, forceinline=True, **_NO_WRAPPERS, **_OPTIONS))


def apart(function: Function) -> Function:
    """Like `inner`, for a function too large to copy into each of its callers."""
    return cast(Function, numba.njit(function, _nrt=False, **_NO_WRAPPERS, **_OPTIONS))


def spliced(function: Function) -> Function:
    """For a large function with one `inner` caller, which would otherwise optimize all its code again."""
    return cast(Function, numba.njit(function, inline="always", **_OPTIONS))


def counted(function: Function) -> Function:
    """Like `inner`, for a function that returns arrays and so must count references."""
    return cast(Function, numba.njit(function, **_NO_WRAPPERS, **_OPTIONS))


def entry(function: Function) -> Function:
    """Compile a function that Python calls, and keep it on disk if any cache folder is writable."""
    compiled: Any = numba.njit(function, nogil=True, **_OPTIONS)
    if numba.config.DISABLE_JIT:
        return function
    try:
        compiled.enable_caching()
    except RuntimeError:  # neither the installation nor the home folder is writable
        usual = numba.config.CACHE_DIR
        with suppress(RuntimeError, OSError):
            numba.config.CACHE_DIR = _private_folder()
            compiled.enable_caching()
        numba.config.CACHE_DIR = usual
    return cast(Function, compiled)


def _private_folder() -> str:
    """A temporary folder that no other user can write to, since the cache holds code."""
    if not hasattr(os, "geteuid"):
        raise OSError
    folder = Path(tempfile.gettempdir(), f"leopt-cache-{os.geteuid()}")
    folder.mkdir(0o700, exist_ok=True)
    found = folder.lstat()
    if not stat.S_ISDIR(found.st_mode) or found.st_uid != os.geteuid() or found.st_mode & 0o077:
        raise PermissionError(folder)
    return str(folder)


def reordering(function: Function) -> Function:
    """Like `inner`, and free to reorder sums."""
    options = _OPTIONS | {"fastmath": _OPTIONS["fastmath"] | {"reassoc"}}
    return cast(Function, numba.njit(function, _nrt=False, forceinline=True, **_NO_WRAPPERS, **options))


class NoTimeToCompileError(TimeoutError):
    pass


@contextmanager
def until(deadline: float, ample: float = _AMPLE_SECONDS) -> Iterator[None]:
    """Within it, a function that is not in the cache is compiled only if the deadline leaves ample time."""
    token = _MAY_COMPILE.set(deadline - time.monotonic() > ample)
    try:
        yield
    finally:
        _MAY_COMPILE.reset(token)


class _Announcer(event.Listener):
    """Explains the wait when one of leopt's kernels turns out not to be in the cache."""

    has_spoken = False
    has_declined = False

    def on_start(self, started: Any) -> None:
        compiled = started.data["dispatcher"]
        if not str(getattr(compiled, "__module__", "")).startswith("leopt"):
            return
        if not _MAY_COMPILE.get():
            if not self.has_declined:
                self.has_declined = True
                logging.getLogger("leopt").warning(
                    "leopt's solver kernel is not compiled yet, and the time limit leaves no room for that. "
                    "Solves are slower until you have run `leopt compile`, or one of them with no time limit."
                )
            raise NoTimeToCompileError
        if compiled.stats.cache_path:
            fresh_modules.add(compiled.__module__)
        if not self.has_spoken:
            self.has_spoken = True
            logging.getLogger("leopt").warning(
                "leopt is compiling its kernels. %s",
                "This happens once."
                if compiled.stats.cache_path
                else "To keep it for the next run, set NUMBA_CACHE_DIR to a writable folder.",
            )

    def on_end(self, _: Any) -> None:
        pass


event.register("numba:compile", _Announcer())


def source_digest(files: Iterable[Path]) -> str:
    """Numba's cache misses edits in other files. An entry that closes over their digest does not."""
    own = Path(__file__), Path(__file__).with_name("lanes.py")
    contents = (file.read_bytes() for file in [*own, *sorted(files)])
    return hashlib.sha256(b"".join(contents)).hexdigest()
