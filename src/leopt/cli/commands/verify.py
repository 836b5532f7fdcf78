"""`leopt verify`."""

from types import SimpleNamespace
from typing import Annotated

import typer

import leopt
from leopt.cli import options
from leopt.cli.job import DONE, STOPPED, Job, Output


def verify(
    job: Job,
    model_file: options.Model,
    decision: options.DecisionFile,
    scenarios: options.ScenarioChoice,
    tables: options.TableFormat,
    predicted: Annotated[
        float | None, typer.Option(metavar="VALUE", help="The objective to check. By default, the saved one.")
    ] = None,
    tolerance: Annotated[
        float | None, typer.Option(metavar="SHARE", help="Of the prediction. By default, 0.01.")
    ] = None,
    absolute_tolerance: options.AbsoluteTolerance = None,
    simulator: Annotated[
        bool,
        typer.Option(
            "--simulator", help="Call the model file's simulator(decision, rng) in place of the second stage."
        ),
    ] = False,
    seed: options.Seed = 0,
    confidence: options.Confidence = 0.95,
    infeasible_cost: options.InfeasibleCost = None,
    jobs: options.Jobs = 1,
    cluster: options.Cluster = None,
    known: options.Known = (),
    maximize: options.Maximize = False,
) -> Output:
    """Check a predicted objective against an independent simulation.

    The objective, the known data and the risk measure are those that solve saved with the decision. The exit
    status is 4 unless the simulation agrees.
    """
    from leopt.cli import terminal
    from leopt.cli.inputs.decision import read_decision
    from leopt.cli.inputs.known import parse_known
    from leopt.cli.inputs.model import load_model
    from leopt.cli.inputs.scenarios import scenario_source
    from leopt.formats.risk import parse_risk

    values = parse_known(known)
    model = load_model(job, model_file, maximize)
    if simulator and model.simulator is None:
        raise leopt.InputError(f"--simulator needs a function simulator(decision, rng) in {model_file}.")
    if simulator and (scenarios.scenarios or scenarios.weights):
        raise leopt.InputError("Give --scenarios or --simulator, not both.")
    notes: list[str] = []
    chosen, saved = read_decision(decision, tables, model, notes)
    claimed = ("objective", "scenarios", "known") if "decision" in saved else ()
    claim = {name: saved[name] for name in claimed if name in saved}
    if predicted is None and claim.get("objective") is None:
        raise leopt.InputError(f"{decision} holds no predicted objective. Give it with --predicted.")
    distribution = None
    if not simulator:
        stated = [*values, *(claim.get("known") or ())]
        distribution, in_table, remarks = scenario_source(scenarios, tables, model, stated)
        values |= in_table
        notes += remarks

    result = leopt.verify(
        model.problem,
        SimpleNamespace(decision=chosen, risk=parse_risk(saved.get("risk")), **claim),
        distribution,
        simulator=model.simulator if simulator else None,
        predicted=predicted,
        tolerance=tolerance,
        absolute_tolerance=absolute_tolerance,
        confidence=confidence,
        infeasible_cost=infeasible_cost,
        samples=scenarios.samples,
        seed=seed,
        known=values,
        n_jobs=jobs,
        client=cluster,
        progress=job.progress,
    )
    notes += result.notes
    record = result.to_dict() | {"notes": notes}
    facts = dict(result.rows()) | {"Known": terminal.known_values(result.known)}
    return Output(record, [terminal.facts(facts), *terminal.notes(notes)], DONE if result.passed else STOPPED)
