"""`leopt export`."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

import leopt
from leopt.cli import options
from leopt.cli.job import Job, Output


def export(
    job: Job,
    model_file: options.Model,
    path: Annotated[
        Path,
        typer.Argument(
            metavar="OUT", help="A .mps file for the extensive form, or a .cor file or folder for SMPS."
        ),
    ],
    scenarios: options.ScenarioChoice,
    tables: options.TableFormat,
    seed: options.Seed = 0,
    known: options.Known = (),
    maximize: options.Maximize = False,
) -> Output:
    """Write the model as SMPS, or its extensive form as MPS."""
    from leopt.cli import terminal
    from leopt.cli.inputs.scenarios import load_instance
    from leopt.formats.smps.files import files_to_write
    from leopt.formats.text import TABLES, extension
    from leopt.solvers.write_mps import check_file_size

    if extension(path) in (".lp", ".json", ".py", *TABLES) and not path.is_dir():
        raise leopt.InputError(f"Cannot write {path}: give a .mps, .cor or .smps file, or a folder.")
    is_extensive = extension(path) == ".mps"
    outputs = [path] if is_extensive else [path, *files_to_write(path)]
    model, distribution, values, notes = load_instance(
        job, model_file, maximize, scenarios, tables, known, outputs
    )
    if scenarios.samples is not None:
        if is_extensive:
            check_file_size(model.problem, scenarios.samples)
        distribution = distribution.sample(scenarios.samples, seed)

    job.begin(f"Writing {path}")
    inputs = [*model.problem.sources, *model.files]  # which the writers refuse to replace
    if scenarios.scenarios:
        inputs.append(scenarios.scenarios)
    write = leopt.write_mps if is_extensive else leopt.write_smps
    written = write(replace(model.problem, sources=tuple(inputs)), distribution, path, known=values)

    notes += [*model.problem.notes, *written.notes]
    files = [str(one) for one in written.files]
    facts = {"Format": "the extensive form, in MPS" if is_extensive else "SMPS", "Wrote": ", ".join(files)}
    record = {"files": files, "renamed": written.renamed, "notes": notes}
    return Output(record, [terminal.facts(facts), *terminal.notes(notes)])
