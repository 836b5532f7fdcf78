"""Which files are opened while the user's code runs, also by a C library or by another program."""

import ctypes
import os
import select
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from leopt.core import InputError

_IN_OPEN = 0x20  # from <sys/inotify.h>


@contextmanager
def watching(paths: Iterable[Path]) -> Iterator[list[Path]]:
    """A list that holds, once the block ends, those of the files that were opened under any name."""
    watch = _by_inotify if sys.platform == "linux" else _by_access_time
    readable = [path for path in paths if os.access(path, os.R_OK)]
    opened: list[Path] = []
    with ExitStack() as stack:
        tests = {path: stack.enter_context(watch(path)) for path in readable}
        yield opened
        opened += [path for path, was_opened in tests.items() if was_opened()]


@contextmanager
def _by_inotify(path: Path) -> Iterator[Callable[[], bool]]:
    libc = ctypes.CDLL(None, use_errno=True)

    def checked(result: int) -> int:
        if result < 0:
            raise InputError(
                f"{path} will not be overwritten, since leopt cannot learn whether the model reads it "
                f"(inotify: {os.strerror(ctypes.get_errno())}). Delete it, or choose another name."
            )
        return result

    events = checked(libc.inotify_init1(os.O_CLOEXEC))
    try:
        checked(libc.inotify_add_watch(events, os.fsencode(path), _IN_OPEN))
        queue = select.poll()
        queue.register(events, select.POLLIN)
        yield lambda: bool(queue.poll(0))
    finally:
        os.close(events)


@contextmanager
def _by_access_time(path: Path) -> Iterator[Callable[[], bool]]:
    """File systems record a read only if the last one is old, so the file is first made to look unread."""
    before = path.stat()
    with suppress(PermissionError):  # only its owner may
        os.utime(path, ns=(0, before.st_mtime_ns))
    unread = path.stat().st_atime_ns
    try:
        yield lambda: path.stat().st_atime_ns != unread
    finally:
        with suppress(OSError):
            os.utime(path, ns=(before.st_atime_ns, path.stat().st_mtime_ns))
