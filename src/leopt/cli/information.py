"""`leopt value-of-information`."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from rich.console import RenderableType

from leopt.assess.value_of_information import ValueOfInformation, value_of_information
from leopt.cli import terminal
from leopt.cli.arguments import Arguments
from leopt.cli.model import load_model
from leopt.cli.running import Result
from leopt.cli.scenarios import scenario_source
from leopt.core import Reporter
from leopt.formats.records import attributes


def run(given: Arguments, progress: Reporter) -> Result:
    settings = given.keywords("samples", "seed", "known", "confidence", "jobs")
    model = load_model(given, progress)
    distribution, notes = scenario_source(given, model)
    result = value_of_information(model.problem, distribution, progress=progress, **settings)
    result = replace(result, notes=(*notes, *result.notes))
    return Result(attributes(result), _display(result))


def _display(result: ValueOfInformation) -> Iterator[RenderableType]:
    header, *rows = result.rows()
    yield terminal.grid(header, rows)
    yield ""
    count = f"{result.scenarios:,}, {'the whole distribution' if result.exact else 'a sample'}"
    yield terminal.facts({"Scenarios": count, "Known": terminal.known_values(result.known)})
    yield ""
    plans = {"average": result.mean_value_decision, "uncertainty": result.decision}
    vectors = {name: plan.vector for name, plan in plans.items() if plan is not None}
    names = result.decision.layout.names
    yield from terminal.decisions_table(
        "Plan for the", list(vectors), names, np.array(list(vectors.values())), {}
    )
    yield from terminal.notes(result.notes)
