"""`leopt export`."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from leopt.cli import terminal
from leopt.cli.model import load_model, parse_known
from leopt.cli.running import Result
from leopt.cli.scenarios import ScenarioChoice
from leopt.core import InputError, Progress, Reporter
from leopt.formats import write_smps
from leopt.formats.text import TABLES, extension
from leopt.solvers import write_mps
from leopt.solvers.export import check_file_size


def run_export(
    path: Path, maximize: bool, choice: ScenarioChoice, known: Sequence[str], out: Path, progress: Reporter
) -> Result:
    if extension(out) in (".lp", ".json", ".py", *TABLES) and not out.is_dir():
        raise InputError(f"Cannot write {out}: give a .mps file, a .cor file or a folder.")
    model = load_model(path, maximize, progress)
    is_extensive = extension(out) == ".mps"
    distribution, notes = choice.load(model, check_file_size if is_extensive else None)
    inputs = (*model.problem.sources, *model.files, *([choice.table] if choice.table else []))
    progress(Progress(f"Writing {out}", 0))
    written = (write_mps if is_extensive else write_smps)(
        replace(model.problem, sources=inputs), distribution, out, known=parse_known(known)
    )
    notes += [*model.problem.notes, *written.notes]
    files = [str(file) for file in written.files]
    facts = {"Format": "the extensive form, in MPS" if is_extensive else "SMPS", "Wrote": ", ".join(files)}
    record = {"files": files, "renamed": written.renamed, "notes": notes}
    return Result(record, [terminal.facts(facts), *terminal.notes(notes)])
