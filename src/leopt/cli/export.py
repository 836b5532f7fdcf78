"""`leopt export`."""

from dataclasses import replace

from leopt.cli import terminal
from leopt.cli.arguments import Arguments
from leopt.cli.model import load_model
from leopt.cli.running import Result
from leopt.cli.scenarios import chosen_scenarios
from leopt.core import InputError, Progress, Reporter
from leopt.formats.smps.files import files_to_write
from leopt.formats.smps.write_smps import write_smps
from leopt.formats.text import TABLES, extension
from leopt.solvers.write_mps import check_file_size, write_mps


def run(given: Arguments, progress: Reporter) -> Result:
    out = given.out
    if extension(out) in (".lp", ".json", ".py", *TABLES) and not out.is_dir():
        raise InputError(f"Cannot write {out}: give a .mps, .cor or .smps file, or a folder.")
    is_extensive = extension(out) == ".mps"
    model = load_model(given, progress, () if is_extensive else files_to_write(out))
    distribution, notes = chosen_scenarios(given, model, check_file_size if is_extensive else None)
    inputs = (*model.problem.sources, *model.files, *([given.scenarios] if given.scenarios else []))
    progress(Progress(f"Writing {out}", 0))
    written = (write_mps if is_extensive else write_smps)(
        replace(model.problem, sources=inputs), distribution, out, **given.keywords("known")
    )
    notes += [*model.problem.notes, *written.notes]
    files = [str(file) for file in written.files]
    facts = {"Format": "the extensive form, in MPS" if is_extensive else "SMPS", "Wrote": ", ".join(files)}
    record = {"files": files, "renamed": written.renamed, "notes": notes}
    return Result(record, [terminal.facts(facts), *terminal.notes(notes)])
