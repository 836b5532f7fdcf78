"""The arguments of `leopt verify`."""

from typing import Annotated

import typer

from leopt.cli import options


def verify(
    model: options.Model,
    decision: options.DecisionFile,
    predicted: Annotated[
        float | None, typer.Option(metavar="VALUE", help="The objective to check. By default, the saved one.")
    ] = None,
    tolerance: Annotated[
        float | None, typer.Option(metavar="SHARE", help="Of the prediction. By default, 0.01.")
    ] = None,
    absolute_tolerance: options.AbsoluteTolerance = None,
    simulator: Annotated[
        bool, typer.Option("--simulator", help="Call the model file's simulator(decision, rng).")
    ] = False,
    scenarios: options.ScenarioTable = None,
    weights: options.Weights = None,
    samples: options.Samples = None,
    seed: options.Seed = 0,
    confidence: options.Confidence = 0.95,
    infeasible_cost: options.InfeasibleCost = None,
    jobs: options.Jobs = 1,
    cluster: options.Cluster = None,
    known: options.Known = None,
    maximize: options.Maximize = False,
    as_json: options.AsJson = False,
    encoding: options.Encoding = "utf-8",
    separator: options.Separator = None,
    decimal: options.Decimal = None,
) -> None:
    """Check a predicted objective against an independent simulation."""
