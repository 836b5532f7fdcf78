"""`leopt certify`."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

import leopt
from leopt.cli import options
from leopt.cli.job import DONE, STOPPED, Display, Job, Output


def certify(
    job: Job,
    model_file: options.Model,
    scenarios: options.ScenarioTable,
    tables: options.TableFormat,
    tolerance: Annotated[
        float | None, typer.Option(metavar="GAP", help="The relative gap to certify. By default, 0.01.")
    ] = None,
    absolute_tolerance: options.AbsoluteTolerance = None,
    confidence: options.Confidence = 0.95,
    decision: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Bound the gap of this decision, and seek no other.")
    ] = None,
    method: options.Method = "auto",
    preset: options.Preset = None,
    risk: options.Risk = None,
    time_limit: options.TimeLimit = 600,
    sampling: Annotated[
        str, options.option(options.SCENARIOS, "KIND", "auto, sobol, latin_hypercube or independent.")
    ] = "auto",
    seed: options.Seed = 0,
    jobs: options.Jobs = 1,
    cluster: options.Cluster = None,
    checkpoint: options.Checkpoint = None,
    known: options.Known = (),
    out: options.SavedDecision = None,
    layout: options.DecisionLayout = "wide",
    plot: options.ConvergencePlot = None,
    maximize: options.Maximize = False,
) -> Output:
    """Find a decision, and bound how far from optimal it can be.

    A --decision that was saved as .json brings its known data, as in leopt evaluate. The exit status is 4
    unless the decision is certified.
    """
    from leopt.cli import terminal
    from leopt.cli.flags import parse_method
    from leopt.cli.inputs.decision import read_decision, saved_known
    from leopt.cli.inputs.scenarios import load_instance
    from leopt.cli.saving import write_decision
    from leopt.formats.risk import parse_risk

    measure = parse_risk(risk)
    solver = parse_method(method, preset)
    model, distribution, values, notes = load_instance(job, model_file, maximize, scenarios, tables, known)
    candidate = None
    if decision:
        candidate, saved = read_decision(decision, tables, model, notes)
        values = saved_known(decision, saved, model) | values

    certificate = leopt.certify(
        model.problem,
        distribution,
        decision=candidate,
        tolerance=tolerance,
        absolute_tolerance=absolute_tolerance,
        confidence=confidence,
        method=solver,
        risk=measure,
        sampling=sampling,
        time_limit=time_limit,
        seed=seed,
        known=values,
        n_jobs=jobs,
        client=cluster,
        checkpoint=checkpoint,
        progress=job.progress,
    )
    certificate = replace(certificate, notes=(*notes, *certificate.notes))

    record = certificate.as_record() | {"maximize": model.problem.maximize, "seed": seed}
    remarks = [*certificate.notes, *write_decision(certificate, record, out, plot, layout)]
    display = [*_display(certificate, model.problem.maximize), *terminal.notes(remarks)]
    return Output(record, display, DONE if certificate.certified else STOPPED)


def _display(certificate: "leopt.Certificate", maximize: bool) -> Display:
    from leopt.cli import terminal

    facts = dict(certificate.rows("maximized" if maximize else "minimized"))
    if certificate.compromise:
        facts.update(certificate.compromise.rows())
    yield terminal.text(certificate.verdict, "bold")
    yield ""
    yield terminal.facts(facts | {"Known": terminal.known_values(certificate.known)})
    if certificate.decision is not None:
        yield ""
        yield from terminal.decision_table(certificate.decision.layout.names, certificate.decision.vector)
