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
    from leopt.cli.details import Details
    from leopt.cli.evaluate import run_evaluate
    from leopt.cli.running import execute
    from leopt.cli.scenarios import ScenarioChoice
    from leopt.formats.text import Spelling

    choice = ScenarioChoice(scenarios, weights, samples, seed, Spelling(encoding, separator, decimal))
    settings = {
        "risk": risk,
        "confidence": confidence,
        "infeasible_cost": infeasible_cost,
        "n_jobs": jobs,
        "client": cluster,
    }
    execute(
        lambda progress: run_evaluate(
            model, maximize, decision, choice, known or [], settings, Details(row=second_stage), out, progress
        ),
        as_json,
        model,
    )
