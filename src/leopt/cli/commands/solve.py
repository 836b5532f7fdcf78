"""`leopt solve`."""

import math
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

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
    tolerance: Annotated[
        float | None,
        typer.Option(
            metavar="GAP",
            help="The relative gap to prove, by default 1e-6. On a large multistage tree, that to stop at.",
        ),
    ] = None,
    time_limit: options.TimeLimit = None,
    start: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A decision to begin from, such as solve saved.")
    ] = None,
    prices: Annotated[
        bool,
        typer.Option("--prices", help="Show the constraints' shadow prices, or the states' marginal values."),
    ] = False,
    second_stage: options.SecondStage = None,
    jobs: options.Jobs = 1,
    cluster: options.Cluster = None,
    checkpoint: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Keep a multistage training here, and resume from it.")
    ] = None,
    known: options.Known = (),
    out: options.SavedDecision = None,
    layout: options.DecisionLayout = "wide",
    plot: options.ConvergencePlot = None,
    maximize: options.Maximize = False,
) -> Output:
    """Find the decision with the best expected objective, or a multistage model's policy.

    For a multistage model, --out saves the whole policy as .json or .json.gz, or the decision of period 0 as
    a table, and --plot draws the bound's rise and the marginal values. A time limit or Ctrl-C gives the best
    decision or policy so far.
    """
    from leopt.cli import terminal
    from leopt.cli.details import Details
    from leopt.cli.flags import parse_method
    from leopt.cli.inputs.decision import read_decision
    from leopt.cli.inputs.known import parse_known
    from leopt.cli.inputs.model import MultistageModel, load_any_model
    from leopt.cli.inputs.scenarios import scenario_source
    from leopt.cli.saving import write_decision
    from leopt.formats.risk import parse_risk
    from leopt.solvers.method import check_size

    measure = parse_risk(risk)
    solver = parse_method(method, preset)
    values = parse_known(known)
    model = load_any_model(job, model_file, maximize, draws=not scenarios.scenarios)
    shared: dict[str, Any] = {
        "risk": measure,
        "tolerance": tolerance,
        "time_limit": time_limit,
        "n_jobs": jobs,
        "client": cluster,
        "seed": seed,
        "checkpoint": checkpoint,
        "progress": job.progress,
    }
    if isinstance(model, MultistageModel):
        from leopt.cli.inputs.process import process_source
        from leopt.cli.policy import check_table_output, policy_output

        _refuse(
            {
                "--samples": scenarios.samples,
                "--start": start,
                "--second-stage": second_stage,
                "--preset": preset,
            }
        )
        process, from_table, notes = process_source(scenarios, tables, model, values)
        periods = model.problem.given(values | from_table)
        check_table_output(out, periods, process)
        job.begin("Preparing the periods")
        policy = leopt.solve(periods, process, method, **shared)
        policy = replace(policy, notes=tuple(dict.fromkeys([*notes, *policy.notes])))
        return policy_output(
            policy, {"maximize": model.problem.maximize, "seed": seed}, prices, out, plot, layout
        )

    distribution, from_table, notes = scenario_source(scenarios, tables, model, values)
    values |= from_table
    problem = model.problem
    guess = None if start is None else read_decision(start, tables, model, notes)[0]
    if scenarios.samples is not None:
        if method == "extensive":
            check_size(problem, scenarios.samples)
        distribution = distribution.sample(scenarios.samples, seed)
    details = Details(prices=prices, row=second_stage)
    details.check(distribution, measure)

    job.begin("Solving")
    solution = leopt.solve(problem, distribution, solver, known=values, start=guess, **shared)
    if prices and solution.status in ("limit", "interrupted"):
        details = details._replace(prices=False)
        notes.append("The solve stopped short of the optimum, so there are no shadow prices.")
    more, shown, remarks = details.find(
        problem, solution.decision, distribution, values, job.progress, solution
    )
    solution = replace(solution, notes=tuple(dict.fromkeys([*notes, *solution.notes, *remarks])))

    settings = {"maximize": problem.maximize, "samples": scenarios.samples, "seed": seed}
    record = solution.as_record() | settings | more
    remarks = [*solution.notes, *write_decision(solution, record, out, plot, layout)]
    display = _display(solution, problem.maximize, scenarios.samples, seed)
    return Output(record, [*display, *shown, *terminal.notes(remarks)], exit_status([solution.status]))


def _refuse(given: Mapping[str, object]) -> None:
    for flag, value in given.items():
        if value is not None:
            raise leopt.InputError(f"{flag} is for a two-stage model, and this one is multistage.")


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
            **dict(solution.limits.rows()),
            "Scenarios": f"{solution.scenarios:,}{sampled}",
            "Method": f"{solution.method}, {steps}, {solution.seconds:.2f} s",
            "Known": terminal.known_values(solution.known),
        }
    )
    if decision is not None:
        yield ""
        yield from terminal.decision_table(decision.layout.names, decision.vector)
