"""Finished tasks, kept in a file of JSON lines: first what the inputs were, then one line a task."""

import base64
import hashlib
import io
import json
import math
import os
import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import fields, is_dataclass
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from leopt.core import Decision, InputError, Risk, listing
from leopt.core.export import check_format
from leopt.formats.output import check_output, write_text
from leopt.runtime.fingerprint import fingerprint

FORMAT = 1
_MAX_HEADER = 2**20  # bytes
_WITH_EVIDENCE = "with evidence"  # part of a line's key, so that leopt 0.1 passes over such lines


class Checkpoint(ABC):
    """The file at `path`, which is begun if absent and refused if `work` or any of `inputs` differs.

    `kinds` builds, by name, each class that results may hold. Nothing else in a file is ever called.
    `notes` are plain data that a new file keeps, and an old one gives back.

    The user's code may read more than `inputs` shows, such as a file. So each task is kept with evidence of
    how that code behaved, and is done again if it now behaves otherwise.
    """

    def __init__(
        self,
        path: Any,
        work: str,
        inputs: Mapping[str, Any],
        kinds: Mapping[str, Callable[..., Any]],
        notes: Any = None,
    ) -> None:
        if not isinstance(path, str | os.PathLike) or Path(path).suffix.lower() == ".gz":
            raise InputError(f"checkpoint must be the path of a file that is not compressed, not {path!r}.")
        self._path = Path(path)
        self._kinds = {**_KINDS, **kinds}
        self.notes = notes
        self._places: dict[str, int] = {}
        self._has_warned = False
        self._inputs = inputs
        header = {"format": FORMAT, "checkpoint": work, "notes": notes}
        header["inputs"] = {name: _described(value) for name, value in inputs.items()}
        self._header = header
        check_output(self._path, [])
        if self._path.exists():
            self._read(header)
        else:
            write_text(self._path, json.dumps(header) + "\n")

    def _read(self, wanted: Mapping[str, Any]) -> None:
        with self._open("rb") as file:
            self.notes = self._checked(file.readline(_MAX_HEADER), wanted).get("notes")
            place = file.tell()
            for line in file:
                # A line that a kill cut short fails its check, and its task is done again.
                # Each is ["key", "check", body], where both digests have 32 digits.
                key = line[2:34]
                check = line[38:70]
                body = line[73:].rstrip()[:-1]
                if _check(key + body).encode() == check:
                    self._places[key.decode()] = place
                place += len(line)

    def _checked(self, line: bytes, wanted: Mapping[str, Any]) -> Any:
        try:
            header = json.loads(line)
        except (ValueError, RecursionError):
            header = None
        advice = "It was left as it is. Name another file, or delete this one to start again."
        if not (isinstance(header, dict) and "checkpoint" in header):
            raise InputError(f"{self._path} is not a checkpoint.", hint=advice)
        check_format(self._path, header, FORMAT)
        if header["checkpoint"] != wanted["checkpoint"] or not isinstance(header.get("inputs"), dict):
            raise InputError(f"{self._path} is not a checkpoint of {wanted['checkpoint']}.", hint=advice)
        then = header["inputs"]
        now = wanted["inputs"]
        changes = [
            _change(name, then.get(name), now.get(name))
            for name in now | then
            if then.get(name) != now.get(name) and not self._is_former(name, then.get(name))
        ]
        if changes:
            raise InputError(
                f"{self._path} is a checkpoint from other inputs: {listing(changes)}.", hint=advice
            )
        return header

    def _is_former(self, name: str, described: Any) -> bool:
        """Whether this is how leopt 0.1 described the same input."""
        return name in self._inputs and described == f"#{fingerprint(self._inputs[name], as_formerly=True)}"

    def _open(self, mode: str) -> Any:
        try:
            return self._path.open(mode)
        except OSError as error:
            raise InputError(f"Cannot open {self._path}: {error.strerror}.") from None

    @abstractmethod
    def _evidence(self, task: Any, results: list[Any]) -> str:
        """A digest of what the user's code gives today, as far as this task depends on it."""

    @abstractmethod
    def _holds_without_evidence(self, task: Any) -> bool:
        """Whether to take a task that leopt 0.1 stored, which kept no evidence."""

    def find(self, task: Any) -> list[Any] | None:
        """The task's results, if it was finished before and would give them again."""
        if stored := self._stored((_WITH_EVIDENCE, task)):
            results, evidence = stored
            holds = evidence == self._evidence(task, results)
        else:
            results = self._stored(task)
            if results is None:
                return None
            holds = self._holds_without_evidence(task)
        if not holds and not self._has_warned:
            self._has_warned = True
            warnings.warn(
                f"Some work in the checkpoint {self._path} does not come out the same today, so it is done "
                "again. Has a file or a model that your code uses changed, or does it lack a seed?",
                stacklevel=1,
            )
        return results if holds else None

    def _stored(self, key: Any) -> Any:
        place = self._places.get(fingerprint(key))
        if place is None:
            return None
        with self._open("rb") as file:
            file.seek(place)
            line = file.readline()
        try:
            return json.loads(line, object_hook=lambda one: self._kinds[one.pop("is")](**one))[2]
        except (KeyError, TypeError, ValueError):  # another release stored other fields, so do it again
            return None

    def _line(self, task: Any, results: list[Any]) -> str:
        key = fingerprint((_WITH_EVIDENCE, task))
        body = json.dumps(_data([results, self._evidence(task, results)]), separators=(",", ":"))
        # The first line break ends a line that was cut short.
        return f'\n["{key}", "{_check((key + body).encode())}", {body}]\n'

    def replace(self, task: Any, results: list[Any]) -> None:
        """Keep this task alone, for work whose latest results make all earlier ones needless."""
        write_text(self._path, json.dumps(self._header | {"notes": self.notes}) + self._line(task, results))
        self._places = {}

    def add(self, task: Any, results: list[Any]) -> None:
        line = self._line(task, results)
        try:
            with self._open("ab") as file:
                file.write(line.encode())
                file.flush()
                os.fsync(file.fileno())
        except OSError as error:
            raise InputError(f"Cannot write {self._path}: {error.strerror}.") from None


def _check(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:32]


def _described(value: Any) -> str:
    """A short value is kept as text, so that a refusal can quote it."""
    value = value.item() if isinstance(value, np.generic) else value
    return repr(value) if value is None or isinstance(value, int | float | str) else f"#{fingerprint(value)}"


def _change(name: str, then: Any, now: str | None) -> str:
    if then is None or now is None:
        return f"{name} {'is new' if then is None else 'is missing'}"
    return f"{name} differs" if "#" in (str(then)[:1], now[0]) else f"{name} was {then} and is now {now}"


def _data(value: Any) -> Any:
    """Strict JSON that loses nothing. Each object says what it `is`."""
    if isinstance(value, float) and not math.isfinite(value):
        return {"is": "float", "text": str(value)}
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, np.generic):
        return _data(value.item())
    if isinstance(value, list):
        return list(map(_data, value))
    kind, parts = _taken_apart(value)
    return {"is": kind, **{name: _data(part) for name, part in parts.items()}}


def _taken_apart(value: Any) -> tuple[str, Mapping[str, Any]]:
    if isinstance(value, np.ndarray):
        stream = io.BytesIO()
        np.save(stream, value, allow_pickle=False)
        return "array", {"npy": base64.b64encode(stream.getvalue()).decode()}
    if isinstance(value, sparse.csr_array):
        return "csr", {"arrays": (value.data, value.indices, value.indptr), "shape": value.shape}
    if isinstance(value, Decision):  # its names, like a risk measure, come from the inputs
        return "Decision", {"vector": value.vector}
    if isinstance(value, Risk):
        return "Risk", {}
    if is_dataclass(value):
        return type(value).__name__, {field.name: getattr(value, field.name) for field in fields(value)}
    if hasattr(value, "_asdict"):
        return type(value).__name__, value._asdict()
    if isinstance(value, Mapping):
        return "dict", {"items": list(value.items())}
    return "tuple", {"items": list(value)}


_KINDS: dict[str, Callable[..., Any]] = {
    "float": lambda text: float(text),
    "array": lambda npy: np.load(io.BytesIO(base64.b64decode(npy)), allow_pickle=False),
    "csr": lambda arrays, shape: sparse.csr_array(arrays, shape),
    "dict": lambda items: dict(items),
    "tuple": lambda items: tuple(items),
}
