"""`leopt solve`."""

import math
from collections.abc import Iterator
from dataclasses import replace

from rich.console import RenderableType

from leopt.cli import terminal
from leopt.cli.arguments import Arguments
from leopt.cli.details import Details
from leopt.cli.model import load_model
from leopt.cli.outputs import check_outputs, write_decision
from leopt.cli.running import Result
from leopt.cli.scenarios import chosen_scenarios
from leopt.cli.statuses import exit_status
from leopt.cli.terminal import number
from leopt.core import Progress, Reporter, Solution, counted
from leopt.formats.save_load import as_record
from leopt.solvers.extensive.method import check_scenarios
from leopt.solvers.solve import solve


def run(given: Arguments, progress: Reporter) -> Result:
    settings = given.keywords("method", "risk", "tolerance", "time_limit", "jobs", "seed", "known")
    model = load_model(given, progress)
    check_outputs(given, *model.files)
    check = check_scenarios if given.method == "extensive" else None
    distribution, notes = chosen_scenarios(given, model, check)
    details = Details(given.prices, given.second_stage)
    details.check(distribution, settings["risk"])
    progress(Progress("Solving", 0))
    solution = solve(model.problem, distribution, progress=progress, **settings)
    if details.prices and solution.status in ("limit", "interrupted"):
        details = details._replace(prices=False)
        notes.append("The solve stopped short of the optimum, so there are no shadow prices.")
    more, shown, remarks = details.find(
        model.problem, solution.decision, distribution, settings["known"], progress
    )
    solution = replace(solution, notes=tuple(dict.fromkeys([*notes, *solution.notes, *remarks])))
    maximize = model.problem.maximize
    record = as_record(solution) | {"maximize": maximize, **given.keywords("samples", "seed"), **more}
    remarks = [*solution.notes, *write_decision(given, solution, record)]
    display = [*_display(solution, maximize, given), *shown, *terminal.notes(remarks)]
    return Result(record, display, exit_status([solution.status]))


def _display(solution: Solution, maximize: bool, given: Arguments) -> Iterator[RenderableType]:
    decision = solution.decision
    is_estimate = given.samples or solution.method == "sd"
    sampled = f", sampled with seed {given.seed}: the objective is an estimate" if is_estimate else ""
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
