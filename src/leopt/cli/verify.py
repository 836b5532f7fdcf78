"""`leopt verify`."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from leopt.assess import verify
from leopt.cli import terminal
from leopt.cli.evaluate import read_decision
from leopt.cli.model import load_model, parse_known
from leopt.cli.running import Result
from leopt.cli.scenarios import ScenarioChoice
from leopt.cli.statuses import DONE, STOPPED
from leopt.core import InputError, Reporter
from leopt.formats.records import attributes
from leopt.formats.risk import parse_risk


def run_verify(
    path: Path,
    maximize: bool,
    decision_path: Path,
    choice: ScenarioChoice,
    uses_simulator: bool,
    known: Sequence[str],
    settings: Mapping[str, Any],
    progress: Reporter,
) -> Result:
    model = load_model(path, maximize, progress)
    if uses_simulator and model.simulator is None:
        raise InputError(f"--simulator needs a function simulator(decision, rng) in {path}.")
    if uses_simulator and (choice.table or choice.weights):
        raise InputError("Give --scenarios or --simulator, not both.")
    distribution, notes = (None, []) if uses_simulator else choice.source(model)
    decision, saved = read_decision(decision_path, model, choice.spelling, notes)
    claim = {
        name: saved[name]
        for name in ("objective", "scenarios", "known")
        if name in saved and "decision" in saved
    }
    if settings["predicted"] is None and claim.get("objective") is None:
        raise InputError(f"{decision_path} holds no predicted objective. Give it with --predicted.")
    result = verify(
        model.problem,
        SimpleNamespace(decision=decision, risk=parse_risk(saved.get("risk")), **claim),
        distribution,
        choice.samples,
        simulator=model.simulator if uses_simulator else None,
        seed=choice.seed,
        known=parse_known(known),
        progress=progress,
        **settings,
    )
    notes += result.notes
    record = attributes(result) | {"simulation": attributes(result.simulation), "notes": notes}
    facts = dict(result.rows()) | {"Known": terminal.known_values(result.known)}
    return Result(record, [terminal.facts(facts), *terminal.notes(notes)], DONE if result.passed else STOPPED)
