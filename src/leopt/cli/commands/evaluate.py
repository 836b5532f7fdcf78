"""The arguments of `leopt evaluate`."""

from pathlib import Path
from typing import Annotated

import typer

from leopt.cli import options


def evaluate(
    model: options.Model,
    decision: options.DecisionFile,
    scenarios: options.ScenarioTable = None,
    weights: options.Weights = None,
    samples: options.Samples = None,
    seed: options.Seed = 1,
    risk: options.Risk = None,
    confidence: options.Confidence = 0.95,
    infeasible_cost: options.InfeasibleCost = None,
    second_stage: options.SecondStage = None,
    jobs: options.Jobs = 1,
    cluster: options.Cluster = None,
    known: options.Known = None,
    maximize: options.Maximize = False,
    out: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE", help="Save the result as JSON, or the values as .csv, .xlsx or .parquet."
        ),
    ] = None,
    as_json: options.AsJson = False,
    encoding: options.Encoding = "utf-8",
    separator: options.Separator = None,
    decimal: options.Decimal = None,
) -> None:
    """Find what a given decision costs or earns."""
