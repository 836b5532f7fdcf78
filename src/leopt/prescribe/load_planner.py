"""`load_planner`."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, cast

from leopt.core.files import as_path
from leopt.formats.planner_file import read_planner

if TYPE_CHECKING:
    from leopt.prescribe.prescriber import Prescriber


def load_planner(path: str | Path) -> Prescriber:
    """Open a planner that `save` or `leopt fit` wrote.

    The file is a pickle, so opening it runs whatever code it holds. Trust it as you would a Python script
    from the same source. It also holds the history that it learned from.

    Args:
        path: The file, whose name ends in `.leopt`.

    Returns:
        The fitted `Prescriber`, ready to `append` and `decide`.

    Raises:
        InputError: The file is damaged, or comes from another version of leopt, of Python or of a library
            whose objects it holds. Nothing in it has then been run.

    Examples:
        >>> from leopt.examples import bakery
        >>> X, Y = bakery.generated_history(days=30)
        >>> leopt.save(leopt.Prescriber(bakery.problem, leopt.Empirical()).fit(X, Y), "bakery.leopt")
        >>> leopt.load_planner("bakery.leopt").decide().shape
        (1, 3)
    """
    return cast("Prescriber", read_planner(as_path(path, "load_planner")))
