"""Writing files whole or not at all. It is in `core` because a result writes its own JSON."""

import gzip
import os
import re
import sys
from collections.abc import Iterable, Mapping
from contextlib import ExitStack, closing, nullcontext, suppress
from pathlib import Path
from typing import IO

from leopt.core.errors import InputError

CHECKPOINT_START = re.compile(r'{"format": \d+, "checkpoint":')
_TABLE_OR_MODEL = re.compile(r"(\.(?:csv|tsv|xls[xmb]?|ods|parquet|pq|feather|zip|py|leopt))(?:#.+|\.gz)?$")
_OPEN_FILES = Path("/proc/self/fd")
_NAME = ".leopt-{}.tmp"
_DIGITS = 12
_GZIP_LEVEL = 6  # the gzip program's default. Python's own, 9, is slower for little gain.


def as_path(path: object, function: str) -> Path:
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"{function} takes a path, not a {type(path).__name__}.")
    return Path(path)


def real_path(path: Path) -> Path:
    """Where a write lands: a symbolic link stays, and the file behind it is replaced."""
    return Path(os.path.realpath(path))


def check_writable(path: Path) -> None:
    needed = [real_path(path).parent]
    if os.path.exists(path):
        if _is_printed_to(path):
            raise InputError(f"Cannot write {path}: leopt prints there.", hint="Name a file.")
        if not path.is_file():
            raise InputError(f"Cannot write {path}: it is a folder or a device, not a file.")
        needed.append(path)
    if not os.path.isdir(path.parent):
        raise InputError(f"Cannot write {path}: there is no folder {path.parent}.")
    if not all(os.access(one, os.W_OK) for one in needed):
        raise InputError(f"Cannot write {path}: it or its folder is read-only.")


def _is_printed_to(path: Path) -> bool:
    """/dev/stdout leads to the file behind it, which a write would replace."""
    for stream in (1, 2):
        with suppress(OSError):
            if os.path.samestat(path.stat(), os.fstat(stream)):
                return True
    return False


def refuse_checkpoint(path: Path) -> None:
    """A checkpoint may hold hours of work, so no other output replaces one."""
    with suppress(OSError), path.open("rb") as file:
        if CHECKPOINT_START.match(file.read(64).decode("latin-1")):
            raise InputError(
                f"{path} is a checkpoint, so it will not be overwritten.", hint="Choose another name."
            )


def write_json(path: Path, text: str) -> None:
    """Write a result. A slip in the name cannot cost a table, a model or a checkpoint."""
    check_writable(path)
    if ending := _TABLE_OR_MODEL.search(path.name.lower()):
        raise InputError(f"Cannot write {path}: this output is not saved as {ending[1]}.")
    refuse_checkpoint(path)
    write_files({path: [text.encode()]})


def write_files(files: Mapping[Path, Iterable[bytes]]) -> None:
    """Write each file from its pieces. None takes its place until all are complete."""
    try:
        with ExitStack() as stack:
            drafts = {}
            for path, pieces in files.items():
                drafts[path] = stack.enter_context(closing(Draft(real_path(path))))
                _fill(drafts[path].file, pieces, compress=path.suffix.lower() == ".gz")
                drafts[path].finish()
            for path in files:
                drafts[path].publish()
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}.") from None


def _fill(file: IO[bytes], pieces: Iterable[bytes], compress: bool) -> None:
    with gzip.GzipFile("", "wb", _GZIP_LEVEL, file) if compress else nullcontext(file) as stream:
        for piece in pieces:
            stream.write(piece)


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
