"""The arguments of `leopt certify`."""

from pathlib import Path
from typing import Annotated

import typer

from leopt.cli import options


def certify(
    model: options.Model,
    tolerance: Annotated[
        float | None, typer.Option(metavar="GAP", help="The relative gap to certify. By default, 0.01.")
    ] = None,
    absolute_tolerance: options.AbsoluteTolerance = None,
    confidence: options.Confidence = 0.95,
    decision: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Bound the gap of this decision, and seek no other.")
    ] = None,
    method: options.Method = "auto",
    preset: options.Preset = None,
    risk: options.Risk = None,
    time_limit: options.TimeLimit = 600,
    scenarios: options.ScenarioTable = None,
    weights: options.Weights = None,
    sampling: Annotated[
        str,
        typer.Option(
            metavar="KIND",
            help="auto, sobol, latin_hypercube or independent.",
            rich_help_panel=options.SCENARIOS,
        ),
    ] = "auto",
    seed: options.Seed = 0,
    jobs: options.Jobs = 1,
    cluster: options.Cluster = None,
    checkpoint: options.Checkpoint = None,
    known: options.Known = None,
    maximize: options.Maximize = False,
    out: options.SavedDecision = None,
    plot: options.ConvergencePlot = None,
    as_json: options.AsJson = False,
    encoding: options.Encoding = "utf-8",
    separator: options.Separator = None,
    decimal: options.Decimal = None,
) -> None:
    """Find a decision, and bound how far from optimal it can be."""
