"""What the `run` of every example returns."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

    from leopt import Backtest, Evaluation


class Findings(NamedTuple):
    summary: str
    tables: Mapping[str, pd.DataFrame]
    """By title. Each index has a name."""
    plot: Callable[[], Figure] | None = None


def panel(**labels: str) -> Any:
    """The axes of a new figure, with `xlabel` and `ylabel`."""
    from matplotlib.figure import Figure

    axes = Figure(figsize=(6, 3.4), layout="constrained").subplots()
    axes.set(**labels)
    axes.spines[["top", "right"]].set_visible(False)
    return axes


def means(results: Mapping[str, Evaluation | Backtest]) -> pd.DataFrame:
    """Each forecaster's mean, with its interval."""
    import pandas as pd

    rows = [[name, result.mean, *result.interval] for name, result in results.items()]
    return pd.DataFrame(rows, columns=["forecaster", "mean", "low", "high"]).set_index("forecaster").round(2)
