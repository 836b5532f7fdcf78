"""`leopt verify`."""

from types import SimpleNamespace

from leopt.assess.verify.verify import verify
from leopt.cli import terminal
from leopt.cli.arguments import Arguments
from leopt.cli.decisions import read_decision
from leopt.cli.model import load_model
from leopt.cli.running import Result
from leopt.cli.scenarios import scenario_source
from leopt.cli.statuses import DONE, STOPPED
from leopt.core import InputError, Reporter
from leopt.formats.records import attributes
from leopt.formats.risk import parse_risk


def run(given: Arguments, progress: Reporter) -> Result:
    settings = given.keywords("predicted", "tolerance", "absolute_tolerance", "confidence", "infeasible_cost")
    settings |= given.keywords("samples", "seed", "known", "jobs", "cluster")
    model = load_model(given, progress)
    if given.simulator and model.simulator is None:
        raise InputError(f"--simulator needs a function simulator(decision, rng) in {given.model}.")
    if given.simulator and (given.scenarios or given.weights):
        raise InputError("Give --scenarios or --simulator, not both.")
    distribution, notes = (None, []) if given.simulator else scenario_source(given, model)
    decision, saved = read_decision(given, model, notes)
    claimed = ("objective", "scenarios", "known") if "decision" in saved else ()
    claim = {name: saved[name] for name in claimed if name in saved}
    if given.predicted is None and claim.get("objective") is None:
        raise InputError(f"{given.decision} holds no predicted objective. Give it with --predicted.")
    solution = SimpleNamespace(decision=decision, risk=parse_risk(saved.get("risk")), **claim)
    simulator = model.simulator if given.simulator else None
    result = verify(model.problem, solution, distribution, simulator=simulator, progress=progress, **settings)
    notes += result.notes
    record = attributes(result) | {"simulation": attributes(result.simulation), "notes": notes}
    facts = dict(result.rows()) | {"Known": terminal.known_values(result.known)}
    return Result(record, [terminal.facts(facts), *terminal.notes(notes)], DONE if result.passed else STOPPED)
