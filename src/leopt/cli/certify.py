"""`leopt certify`."""

import math
from collections.abc import Iterator
from dataclasses import replace

from rich.console import RenderableType

from leopt.assess.certify.certificate import Certificate
from leopt.assess.certify.certify import certify
from leopt.assess.text import digits
from leopt.cli import terminal
from leopt.cli.arguments import Arguments
from leopt.cli.decisions import read_decision
from leopt.cli.model import load_model
from leopt.cli.outputs import check_outputs, write_decision
from leopt.cli.running import Result
from leopt.cli.scenarios import scenario_source
from leopt.cli.statuses import DONE, STOPPED
from leopt.cli.terminal import number
from leopt.core import Reporter, counted
from leopt.formats.save_load import as_record


def run(given: Arguments, progress: Reporter) -> Result:
    settings = given.keywords("tolerance", "absolute_tolerance", "confidence", "method", "risk", "sampling")
    settings |= given.keywords("time_limit", "seed", "known", "jobs", "cluster", "checkpoint")
    model = load_model(given, progress)
    check_outputs(given, *model.files)
    distribution, notes = scenario_source(given, model)
    decision = read_decision(given, model, notes)[0] if given.decision else None
    certificate = certify(model.problem, distribution, decision=decision, progress=progress, **settings)
    certificate = replace(certificate, notes=(*notes, *certificate.notes))
    record = as_record(certificate) | {"maximize": model.problem.maximize, "seed": given.seed}
    remarks = [*certificate.notes, *write_decision(given, certificate, record)]
    display = [*_display(certificate, model.problem.maximize), *terminal.notes(remarks)]
    return Result(record, display, DONE if certificate.certified else STOPPED)


def _display(certificate: Certificate, maximize: bool) -> Iterator[RenderableType]:
    yield terminal.text(certificate.verdict, "bold")
    yield ""
    facts = {}
    kind = "exact" if certificate.exact else "estimated"
    if certificate.absolute_gap < math.inf:
        share = f", or {100 * certificate.gap:.3g}%" if certificate.gap < math.inf else ""
        sense = "maximized" if maximize else "minimized"
        shown = max(digits((certificate.lower, certificate.upper)), 8)
        facts = {
            "Objective": f"{number(certificate.objective, shown)} ({sense}, {kind})",
            "Optimum": f"{number(certificate.lower, shown)} to {number(certificate.upper, shown)}",
            "Gap": f"at most {number(certificate.absolute_gap, 4)}{share}",
        }
    rounds = counted(len(certificate.rounds), "round")
    facts |= {
        "Risk": str(certificate.risk or ""),
        "Scenarios": f"{certificate.samples:,}",
        "Method": f"{certificate.method}, {rounds}, {certificate.seconds:.2f} s",
        **(dict(certificate.compromise.rows()) if certificate.compromise else {}),
        "Known": terminal.known_values(certificate.known),
    }
    yield terminal.facts(facts)
    if certificate.decision is not None:
        yield ""
        yield from terminal.decision_table(certificate.decision.layout.names, certificate.decision.vector)
