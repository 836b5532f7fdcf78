"""`leopt solve`."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from rich.console import RenderableType

from leopt.cli import terminal
from leopt.cli.details import Details
from leopt.cli.methods import with_preset
from leopt.cli.model import load_model, parse_known
from leopt.cli.outputs import Outputs
from leopt.cli.risk import with_risk
from leopt.cli.running import Result
from leopt.cli.scenarios import ScenarioChoice
from leopt.cli.statuses import exit_status
from leopt.cli.terminal import number
from leopt.core import Progress, Reporter, Solution, counted
from leopt.formats.saving import as_record
from leopt.solvers import solve
from leopt.solvers.extensive import check_scenarios


def run_solve(
    path: Path,
    maximize: bool,
    choice: ScenarioChoice,
    known: Sequence[str],
    settings: Mapping[str, Any],
    details: Details,
    outputs: Outputs,
    progress: Reporter,
) -> Result:
    settings = with_preset(with_risk(settings))
    model = load_model(path, maximize, progress)
    outputs.check([*model.files, choice.table])
    distribution, notes = choice.load(model, check_scenarios if settings["method"] == "extensive" else None)
    details.check(distribution, settings["risk"])
    progress(Progress("Solving", 0))
    known_values = parse_known(known)
    solution = solve(
        model.problem, distribution, seed=choice.seed, known=known_values, progress=progress, **settings
    )
    if details.prices and solution.status in ("limit", "interrupted"):
        details = details._replace(prices=False)
        notes.append("The solve stopped short of the optimum, so there are no shadow prices.")
    more, shown, remarks = details.find(
        model.problem, solution.decision, distribution, known_values, progress
    )
    solution = replace(solution, notes=tuple(dict.fromkeys([*notes, *solution.notes, *remarks])))
    record = as_record(solution) | {
        "maximize": model.problem.maximize,
        "samples": choice.samples,
        "seed": choice.seed,
        **more,
    }
    remarks = [*solution.notes, *outputs.write(solution, record)]
    display = [*_display(solution, model.problem.maximize, choice), *shown, *terminal.notes(remarks)]
    return Result(record, display, exit_status([solution.status]))


def _display(solution: Solution, maximize: bool, choice: ScenarioChoice) -> Iterator[RenderableType]:
    decision = solution.decision
    is_estimate = choice.samples or solution.method == "sd"
    sampled = f", sampled with seed {choice.seed}: the objective is an estimate" if is_estimate else ""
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
