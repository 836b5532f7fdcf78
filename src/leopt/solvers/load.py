"""`load`. It lies above the files that it reads, since a policy comes back with its solver."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from leopt.core.files import as_path
from leopt.formats.save_load import as_saved, parsed, restored
from leopt.formats.text import read_text


def load(path: str | Path) -> Any:
    """Read a saved result.

    Args:
        path: A file that `save`, a result's `to_json` or a command wrote, in any format up to today's.

    Returns:
        A record with the saved attributes under their Python names, and the result's `kind`. With one
        decision, it serves wherever a `Solution` does. A `Policy` comes back as one, ready to decide.

    Raises:
        InputError: The file is not one of leopt's, is damaged, or has a newer format.
    """
    path = as_path(path, "load")
    record = restored(path, parsed(path, read_text(path)))
    if not hasattr(record, "trained"):
        return record
    from leopt.solvers.multistage import policy, storing  # they load numba

    with as_saved(path):
        return policy.Policy(**storing.restored(record.trained))
