"""`load`. It lies above the files that it reads, since a policy comes back with its solver."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from leopt.core import InputError
from leopt.core.files import as_path
from leopt.formats.save_load import as_saved, parsed, restored
from leopt.formats.text import PLANNER, extension, read_text


def load(path: str | Path) -> Any:
    """Read a saved result.

    Decisions come back as `Decision`s, whose entries meet a model by their labels, in whatever order it lists
    them. An evaluation's `values`, `weights` and `feasible` are arrays, in which an infinite value becomes
    NaN. A plan's `decisions` is a DataFrame, indexed by the rows' labels as text. `risk` is the measure
    again, unless it was your own class or held a matrix of distances. Every other table stays lists and
    dicts. Finite numbers come back exactly, and others as None.

    A `Policy` comes back whole, but without any code of yours, and saving it warns of what is lost. If it was
    trained on a sampling function, a distribution of your own, or a SciPy one that is neither a named family
    nor a joint normal or Student one, `simulate` draws from the outcomes that it was trained on. If it was
    trained under a risk measure of your own, it has no marginal values. Labels that are dates come back as
    text. A later release reads the same cuts, but may choose otherwise between decisions that are equally
    good.

    Args:
        path: A file that `save`, a result's `to_json` or a command wrote, in any format up to today's.

    Returns:
        A record with the saved attributes under their Python names and the result's `kind`, without methods
        such as `plot`. With one decision, it serves wherever a `Solution` does. A `Policy` is ready to
        decide.

    Raises:
        InputError: The file is not one of leopt's, is damaged, or has a newer format. A policy that was
            changed fails its checksum.

    Examples:
        >>> from leopt.examples import bakery
        >>> leopt.save(leopt.solve(bakery.problem, [[90, 50, 40]]), "best.json")
        >>> saved = leopt.load("best.json")
        >>> saved.kind, round(saved.decision["muffin"])
        ('Solution', 40)
    """
    path = as_path(path, "load")
    if extension(path) == PLANNER:
        raise InputError(
            f"{path} is a planner, which runs code when it is opened, and load runs none.",
            hint="If you trust the file, use leopt.load_planner.",
        )
    record = restored(path, parsed(path, read_text(path)))
    if not hasattr(record, "trained"):
        return record
    from leopt.solvers.multistage import policy, storing  # they load numba

    with as_saved(path):
        return policy.Policy(**storing.restored(record.trained))
