"""`leopt solve`."""

import math
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

import leopt
from leopt.cli import options
from leopt.cli.job import Display, Job, Output, exit_status


def solve(
    job: Job,
    model_file: options.Model,
    scenarios: options.ScenarioChoice,
    tables: options.TableFormat,
    seed: options.Seed = 0,
    method: options.Method = "auto",
    preset: options.Preset = None,
    risk: options.Risk = None,
    tolerance: Annotated[float, typer.Option(metavar="GAP", help="The relative gap to prove.")] = 1e-6,
    time_limit: options.TimeLimit = None,
    start: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A decision to begin from, such as solve saved.")
    ] = None,
    prices: Annotated[bool, typer.Option("--prices", help="Show the constraints' shadow prices.")] = False,
    second_stage: options.SecondStage = None,
    jobs: options.Jobs = 1,
    cluster: options.Cluster = None,
    known: options.Known = (),
    out: options.SavedDecision = None,
    plot: options.ConvergencePlot = None,
    maximize: options.Maximize = False,
) -> Output:
    """Find the decision with the best expected objective."""
    from leopt.cli import terminal
    from leopt.cli.details import Details
    from leopt.cli.flags import parse_method
    from leopt.cli.inputs.decision import read_decision
    from leopt.cli.inputs.scenarios import load_instance
    from leopt.cli.saving import write_decision
    from leopt.formats.risk import parse_risk
    from leopt.solvers.method import check_size

    measure = parse_risk(risk)
    solver = parse_method(method, preset)
    model, distribution, values, notes = load_instance(job, model_file, maximize, scenarios, tables, known)
    problem = model.problem
    guess = None if start is None else read_decision(start, tables, model, notes)[0]
    if scenarios.samples is not None:
        if method == "extensive":
            check_size(problem, scenarios.samples)
        distribution = distribution.sample(scenarios.samples, seed)
    details = Details(prices=prices, row=second_stage)
    details.check(distribution, measure)

    job.begin("Solving")
    solution = leopt.solve(
        problem,
        distribution,
        method=solver,
        risk=measure,
        tolerance=tolerance,
        time_limit=time_limit,
        n_jobs=jobs,
        client=cluster,
        seed=seed,
        known=values,
        start=guess,
        progress=job.progress,
    )
    if prices and solution.status in ("limit", "interrupted"):
        details = details._replace(prices=False)
        notes.append("The solve stopped short of the optimum, so there are no shadow prices.")
    more, shown, remarks = details.find(problem, solution.decision, distribution, values, job.progress)
    solution = replace(solution, notes=tuple(dict.fromkeys([*notes, *solution.notes, *remarks])))

    settings = {"maximize": problem.maximize, "samples": scenarios.samples, "seed": seed}
    record = solution.as_record() | settings | more
    remarks = [*solution.notes, *write_decision(solution, record, out, plot)]
    display = _display(solution, problem.maximize, scenarios.samples, seed)
    return Output(record, [*display, *shown, *terminal.notes(remarks)], exit_status([solution.status]))


def _display(solution: "leopt.Solution", maximize: bool, samples: int | None, seed: int) -> Display:
    from leopt.cli import terminal
    from leopt.cli.terminal import number
    from leopt.core import counted

    decision = solution.decision
    is_estimate = samples or solution.method == "sd"
    sampled = f", sampled with seed {seed}: the objective is an estimate" if is_estimate else ""
    objective = f"{number(solution.objective)} ({'maximized' if maximize else 'minimized'})"
    bound = f"{number(solution.bound)} (gap {number(solution.gap, 2)})"
    steps = counted(solution.iterations, "iteration")
    yield terminal.facts(
        {
            "Status": solution.status + (", before any decision was found" if decision is None else ""),
            "Objective": "" if decision is None else objective,
            "Risk": str(solution.risk or ""),
            "Bound": bound if math.isfinite(solution.bound) else "none proved",
            "Scenarios": f"{solution.scenarios:,}{sampled}",
            "Method": f"{solution.method}, {steps}, {solution.seconds:.2f} s",
            "Known": terminal.known_values(solution.known),
        }
    )
    if decision is not None:
        yield ""
        yield from terminal.decision_table(decision.layout.names, decision.vector)
