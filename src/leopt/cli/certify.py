"""`leopt certify`."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from rich.console import RenderableType

from leopt.assess import Certificate, certify
from leopt.assess.wording import digits
from leopt.cli import terminal
from leopt.cli.evaluate import read_decision
from leopt.cli.methods import with_preset
from leopt.cli.model import load_model, parse_known
from leopt.cli.outputs import Outputs
from leopt.cli.risk import with_risk
from leopt.cli.running import Result
from leopt.cli.scenarios import ScenarioChoice
from leopt.cli.statuses import DONE, STOPPED
from leopt.cli.terminal import number
from leopt.core import Reporter, counted
from leopt.formats.saving import as_record
from leopt.formats.text import check_distinct


def run_certify(
    path: Path,
    maximize: bool,
    decision_path: Path | None,
    choice: ScenarioChoice,
    known: Sequence[str],
    settings: Mapping[str, Any],
    outputs: Outputs,
    progress: Reporter,
) -> Result:
    settings = with_preset(with_risk(settings))
    model = load_model(path, maximize, progress)
    outputs.check([*model.files, choice.table, decision_path])
    for output in outputs:
        check_distinct(output, settings["checkpoint"], "--checkpoint and another option")
    distribution, notes = choice.source(model)
    decision = read_decision(decision_path, model, choice.spelling, notes)[0] if decision_path else None
    certificate = certify(
        model.problem,
        distribution,
        decision=decision,
        seed=choice.seed,
        known=parse_known(known),
        progress=progress,
        **settings,
    )
    certificate = replace(certificate, notes=(*notes, *certificate.notes))
    record = as_record(certificate) | {"maximize": model.problem.maximize, "seed": choice.seed}
    remarks = [*certificate.notes, *outputs.write(certificate, record)]
    display = [*_display(certificate, model.problem.maximize), *terminal.notes(remarks)]
    return Result(record, display, DONE if certificate.certified else STOPPED)


def _display(certificate: Certificate, maximize: bool) -> Iterator[RenderableType]:
    yield terminal.text(certificate.verdict, "bold")
    yield ""
    facts, kind = {}, "exact" if certificate.exact else "estimated"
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
