"""The arguments of `leopt export`."""

from pathlib import Path
from typing import Annotated

import typer

from leopt.cli import options


def export(
    model: options.Model,
    out: Annotated[
        Path,
        typer.Argument(
            metavar="OUT", help="A .mps file for the extensive form, or a .cor file or folder for SMPS."
        ),
    ],
    scenarios: options.ScenarioTable = None,
    weights: options.Weights = None,
    samples: options.Samples = None,
    seed: options.Seed = 0,
    known: options.Known = None,
    maximize: options.Maximize = False,
    as_json: options.AsJson = False,
    encoding: options.Encoding = "utf-8",
    separator: options.Separator = None,
    decimal: options.Decimal = None,
) -> None:
    """Write the model as SMPS, or its extensive form as MPS."""
