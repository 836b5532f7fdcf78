"""A file that is written out of sight, and takes its place only once it is whole."""

import os
import sys
from contextlib import suppress
from pathlib import Path
from typing import IO

_OPEN_FILES = Path("/proc/self/fd")
_NAME = ".leopt-{}.tmp"
_DIGITS = 12


class Draft:
    """The future content of `target`, to be written to `file`. Close it, whether or not it was published.

    On Linux it has no name while it is written, so not even a kill leaves it behind. Where it needs one,
    the next draft in the folder removes what a killed process left.
    """

    def __init__(self, target: Path) -> None:
        _remove_abandoned(target.parent)
        self._target = target
        self._name = target.with_name(_NAME.format(os.urandom(_DIGITS // 2).hex()))
        nameless = _nameless(target.parent)
        self._is_named = nameless is None
        self.file = nameless or self._name.open("xb")
        _lock(self.file)

    def finish(self) -> None:
        """Put it on the disk, with the permissions of the file that it will replace."""
        self.file.flush()
        os.fsync(self.file.fileno())
        if self._target.exists():
            os.chmod(self._name if self._is_named else self.file.fileno(), self._target.stat().st_mode)

    def publish(self) -> None:
        if self._is_named:
            self.file.close()  # Windows renames no open file
        else:
            with suppress(FileExistsError):
                self._link(self._target)
                return
            self._link(self._name)  # a link replaces nothing, so it takes a name for one instant
        self._name.replace(self._target)

    def _link(self, path: Path) -> None:
        # Python follows the source's symbolic link only if it is given some descriptor of a folder,
        # which the kernel then ignores for an absolute path.
        descriptor = self.file.fileno()
        os.link(_OPEN_FILES / str(descriptor), path, src_dir_fd=descriptor)

    def close(self) -> None:
        try:
            self.file.close()
        finally:
            self._name.unlink(missing_ok=True)


def _nameless(folder: Path) -> IO[bytes] | None:
    """None on other systems, and on file systems such as NFS."""
    if sys.platform == "linux" and _OPEN_FILES.is_dir():
        with suppress(OSError):
            return open(os.open(folder, os.O_TMPFILE | os.O_WRONLY, 0o666), "wb")
    return None


def _lock(file: IO[bytes]) -> bool:
    """Mark a draft as in use until its process ends. False if another process has."""
    if sys.platform == "win32":
        return True  # it deletes no open file
    import fcntl

    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError:
        return False
    return True


def _remove_abandoned(folder: Path) -> None:
    for path in folder.glob(_NAME.format("[0-9a-f]" * _DIGITS)):
        with suppress(OSError):
            with path.open("r+b") as file:
                is_abandoned = _lock(file)
            if is_abandoned:
                path.unlink()
