"""The arguments of `leopt solve`."""

from typing import Annotated

import typer

from leopt.cli import options


def solve(
    model: options.Model,
    scenarios: options.ScenarioTable = None,
    weights: options.Weights = None,
    samples: options.Samples = None,
    seed: options.Seed = 0,
    method: options.Method = "auto",
    preset: options.Preset = None,
    risk: options.Risk = None,
    tolerance: Annotated[float, typer.Option(metavar="GAP", help="The relative gap to prove.")] = 1e-6,
    time_limit: options.TimeLimit = None,
    prices: Annotated[bool, typer.Option("--prices", help="Show the constraints' shadow prices.")] = False,
    second_stage: options.SecondStage = None,
    jobs: options.Jobs = 1,
    known: options.Known = None,
    maximize: options.Maximize = False,
    out: options.SavedDecision = None,
    plot: options.ConvergencePlot = None,
    as_json: options.AsJson = False,
    encoding: options.Encoding = "utf-8",
    separator: options.Separator = None,
    decimal: options.Decimal = None,
) -> None:
    """Find the decision with the best expected objective."""
