"""What the plots share: colours, and labels that stay text."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from leopt.core import InputError, printable

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# Okabe and Ito's colours, which stay distinct under colour blindness.
COLOURS = ("#E69F00", "#0072B2", "#56B4E9", "#CC79A7", "#009E73", "#D55E00", "#F0E442", "#999999")
ORANGE, BLUE = COLOURS[:2]
WIDTH = 4.0  # inches: a panel of this width can still be read on a phone


def check_result(result: Any, attribute: str, plot: str, maker: str) -> None:
    """Refuse what is not the result of `maker`, which an `attribute` tells without importing its class."""
    if not hasattr(result, attribute):
        raise InputError(f"{plot} takes the result of {maker}, not a {type(result).__name__}.")


def new_figure(width: float, height: float) -> Figure:
    """In inches. Only now is matplotlib loaded, and pyplot never is."""
    from matplotlib.figure import Figure

    return Figure(figsize=(width, height), layout="constrained")


def light_grid(axes: Any, axis: str = "both") -> None:
    axes.grid(axis=axis, color="0.9")
    axes.set_axisbelow(True)


def plain(label: object) -> str:
    """Matplotlib would read text between dollar signs as mathematics."""
    return printable(label).replace("$", r"\$")


def shortened(label: object, most: int) -> str:
    """On one line, and cut in the middle, since long names often differ only at the end."""
    text = " ".join(str(label).split())
    return text if len(text) <= most else f"{text[: most // 2]}…{text[1 - (most + 1) // 2 :]}"


def tidy(axes: Any, grid: str = "both") -> None:
    """A light grid, and few enough ticks for a narrow panel."""
    light_grid(axes, grid)
    axes.spines[["top", "right"]].set_visible(False)
    axes.locator_params(axis="x", nbins=4)
    axes.ticklabel_format(axis="x", useOffset=False, scilimits=(-4, 6))


def say_empty(axes: Any, reason: str) -> None:
    axes.text(0.5, 0.5, reason, ha="center", va="center", color="0.4", transform=axes.transAxes)
