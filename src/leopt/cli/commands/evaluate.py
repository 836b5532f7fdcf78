"""`leopt evaluate`."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

import leopt
from leopt.cli import options
from leopt.cli.job import Display, Job, Output


def evaluate(
    job: Job,
    model_file: options.Model,
    decision: options.DecisionFile,
    scenarios: options.ScenarioChoice,
    tables: options.TableFormat,
    seed: options.Seed = 1,
    risk: options.Risk = None,
    confidence: options.Confidence = 0.95,
    infeasible_cost: options.InfeasibleCost = None,
    second_stage: options.SecondStage = None,
    jobs: options.Jobs = 1,
    cluster: options.Cluster = None,
    known: options.Known = (),
    out: Annotated[Path | None, options.saving("values")] = None,
    maximize: options.Maximize = False,
) -> Output:
    """Find what a given decision costs or earns.

    A decision that was saved as .json brings its known data, unless --known or --scenarios gives others.
    """
    from leopt.cli import terminal
    from leopt.cli.details import Details
    from leopt.cli.inputs.decision import read_decision, saved_known
    from leopt.cli.inputs.scenarios import load_instance
    from leopt.cli.saving import write_out
    from leopt.formats.risk import parse_risk
    from leopt.formats.save_load import restored
    from leopt.solvers.evaluate import objective_of
    from leopt.solvers.scenario_blocks import Blocks

    measure = parse_risk(risk)
    model, distribution, values, notes = load_instance(job, model_file, maximize, scenarios, tables, known)
    chosen, saved = read_decision(decision, tables, model, notes)
    values = saved_known(decision, saved, model) | values
    samples = scenarios.samples
    sample_seed = None if samples is None else seed
    if samples and saved.get("samples") and saved.get("seed") == seed:
        notes.append(
            "The decision was fitted to a sample with this seed, so the mean flatters it. Change --seed."
        )
    details = Details(row=second_stage)
    listed = distribution
    if second_stage is not None:  # only this needs all the scenarios at hand
        problem = model.problem.given(values)
        objective = objective_of(problem, chosen.vector, infeasible_cost)
        listed = Blocks(problem, distribution, samples, sample_seed, objective).listed()
    details.check(listed)

    job.begin("Evaluating")
    evaluation = leopt.evaluate(
        model.problem,
        chosen,
        distribution,
        samples=samples,
        seed=sample_seed,
        risk=measure,
        confidence=confidence,
        infeasible_cost=infeasible_cost,
        known=values,
        n_jobs=jobs,
        client=cluster,
        progress=job.progress,
    )
    solution = restored(decision, saved) if saved.get("steering") else None
    more, shown, remarks = details.find(model.problem, chosen, listed, values, job.progress, solution)
    evaluation = replace(evaluation, notes=tuple(dict.fromkeys([*notes, *evaluation.notes, *remarks])))

    record = evaluation.as_record() | more
    write_out(out, record, lambda: evaluation.to_frame()[["value", "weight"]])
    return Output(record, [*_display(evaluation), *shown, *terminal.notes(evaluation.notes)])


def _display(evaluation: "leopt.Evaluation") -> Display:
    import numpy as np

    from leopt.cli import terminal
    from leopt.cli.terminal import number

    low, high = evaluation.interval
    has_interval = not evaluation.exact and np.isfinite([low, high]).all()
    interval = f"{number(low)} to {number(high)}" if has_interval else ""
    seen = evaluation.values[evaluation.feasible & (evaluation.weights > 0)]
    infeasible = f"{evaluation.infeasible:,}, with probability {number(evaluation.infeasible_share, 3)}"
    yield terminal.facts(
        {
            "Mean": number(evaluation.mean) + (" (exact)" if evaluation.exact else ""),
            "Risk value": f"{number(evaluation.objective)}, by {evaluation.risk}" if evaluation.risk else "",
            f"{100 * evaluation.confidence:g}% interval": interval,
            "Range": f"{number(seen.min())} to {number(seen.max())}" if seen.size else "",
            "Scenarios": f"{len(evaluation.values):,}",
            "Infeasible": infeasible if evaluation.infeasible else "none",
            "Feasible mean": number(evaluation.feasible_mean) if evaluation.infeasible else "",
            **dict(evaluation.violations.rows()),
            **dict(evaluation.limits.rows()),
            "Known": terminal.known_values(evaluation.known),
        }
    )
