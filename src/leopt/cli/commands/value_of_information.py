"""`leopt value-of-information`."""

from dataclasses import replace

import leopt
from leopt.cli import options
from leopt.cli.job import Display, Job, Output


def value_of_information(
    job: Job,
    model_file: options.Model,
    scenarios: options.ScenarioChoice,
    tables: options.TableFormat,
    seed: options.Seed = 0,
    confidence: options.Confidence = 0.95,
    jobs: options.Jobs = 1,
    known: options.Known = (),
    maximize: options.Maximize = False,
) -> Output:
    """Find what it is worth to plan for the uncertainty, and to know the outcome."""
    from leopt.cli.inputs.scenarios import load_instance

    model, distribution, values, notes = load_instance(job, model_file, maximize, scenarios, tables, known)
    result = leopt.value_of_information(
        model.problem,
        distribution,
        samples=scenarios.samples,
        seed=seed,
        known=values,
        confidence=confidence,
        n_jobs=jobs,
        progress=job.progress,
    )
    result = replace(result, notes=(*notes, *result.notes))
    return Output(result.to_dict(), _display(result))


def _display(result: "leopt.ValueOfInformation") -> Display:
    import numpy as np

    from leopt.cli import terminal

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
