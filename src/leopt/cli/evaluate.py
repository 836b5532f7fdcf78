"""`leopt evaluate`."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from rich.console import RenderableType

from leopt.cli import terminal
from leopt.cli.arguments import Arguments
from leopt.cli.decisions import read_decision
from leopt.cli.details import Details
from leopt.cli.model import load_model
from leopt.cli.outputs import check_outputs, write_out
from leopt.cli.running import Result
from leopt.cli.scenarios import scenario_source
from leopt.cli.terminal import number
from leopt.core import Evaluation, Progress, Reporter
from leopt.formats.save_load import as_record
from leopt.solvers.evaluate import evaluate
from leopt.solvers.scenario_blocks import Blocks


def run(given: Arguments, progress: Reporter) -> Result:
    settings = given.keywords("risk", "confidence", "infeasible_cost", "known", "jobs", "cluster")
    model = load_model(given, progress)
    check_outputs(given, *model.files)
    distribution, notes = scenario_source(given, model)
    drawing = {} if given.samples is None else given.keywords("samples", "seed")
    decision, saved = read_decision(given, model, notes)
    if given.samples and saved.get("samples") and saved.get("seed") == given.seed:
        notes.append(
            "The decision was fitted to a sample with this seed, so the mean flatters it. Change --seed."
        )
    details = Details(row=given.second_stage)
    listed = distribution
    if details.row is not None:  # only this needs all the scenarios at hand
        listed = Blocks(model.problem, distribution, **drawing).listed()
    details.check(listed)
    progress(Progress("Evaluating", 0))
    evaluation = evaluate(model.problem, decision, distribution, progress=progress, **drawing, **settings)
    made_for = saved["known"] if isinstance(saved.get("known"), dict) else {}
    for name, value in evaluation.known.items():
        # `decide` lists a value that came from a column row by row.
        if name in made_for and made_for[name] not in (used := np.asarray(value).tolist(), [used]):
            notes.append(f"The decision was made for {name} = {made_for[name]}. Repeat --known to keep it.")
    more, shown, remarks = details.find(model.problem, decision, listed, settings["known"], progress)
    evaluation = replace(evaluation, notes=tuple(dict.fromkeys([*notes, *evaluation.notes, *remarks])))
    record = as_record(evaluation) | more
    write_out(given.out, record, lambda: _values(evaluation))
    return Result(record, [*_display(evaluation), *shown, *terminal.notes(evaluation.notes)])


def _values(evaluation: Evaluation) -> Any:
    import pandas as pd

    return pd.DataFrame({"value": evaluation.values, "weight": evaluation.weights})


def _display(evaluation: Evaluation) -> Iterator[RenderableType]:
    low, high = evaluation.interval
    has_interval = not evaluation.exact and np.isfinite([low, high]).all()
    seen = evaluation.values[evaluation.feasible & (evaluation.weights > 0)]
    infeasible = f"{evaluation.infeasible:,}, with probability {number(evaluation.infeasible_share, 3)}"
    yield terminal.facts(
        {
            "Mean": number(evaluation.mean) + " (exact)" * evaluation.exact,
            "Risk value": f"{number(evaluation.objective)}, by {evaluation.risk}" if evaluation.risk else "",
            f"{100 * evaluation.confidence:g}% interval": f"{number(low)} to {number(high)}"
            * int(has_interval),
            "Range": f"{number(seen.min())} to {number(seen.max())}" if seen.size else "",
            "Scenarios": f"{len(evaluation.values):,}",
            "Infeasible": infeasible if evaluation.infeasible else "none",
            "Feasible mean": number(evaluation.feasible_mean) if evaluation.infeasible else "",
            **dict(evaluation.violations.rows()),
            "Known": terminal.known_values(evaluation.known),
        }
    )
