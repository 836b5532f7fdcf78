"""`leopt example`."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import leopt
from leopt.cli.job import Display, Job, Output

if TYPE_CHECKING:
    from leopt.examples.findings import Findings


def example(
    job: Job,
    name: Annotated[str | None, typer.Argument(metavar="NAME", help="Without it, they are listed.")] = None,
    data: Annotated[
        Sequence[Path],
        typer.Argument(metavar="DATA", help="The files that it needs, or a folder that holds them."),
    ] = (),
    seed: Annotated[int | None, typer.Option(metavar="S", min=0, help="By default, 0.")] = None,
    plot: Annotated[Path | None, typer.Option(metavar="FILE.svg", help="Save its plot.")] = None,
) -> Output:
    """List the examples, or run one."""
    from leopt.cli.saving import check_outputs
    from leopt.core import listing
    from leopt.examples.catalog import EXAMPLES
    from leopt.formats.output import write_plot

    if not name:
        return _list_examples()
    example = EXAMPLES.get(name)
    if example is None:
        raise leopt.InputError(f"There is no example {name!r}. Choose from {', '.join(EXAMPLES)}.")
    for option, value, applies in ("--seed", seed, example.seeded), ("--plot", plot, example.plots):
        if value is not None and not applies:
            raise leopt.InputError(f"The example {name} takes no {option}.")
    files = example.locate(list(data))
    check_outputs(job, *files)
    job.begin(f"Running {name}")
    try:
        found = example.load()(*files, **({} if seed is None else {"seed": seed}))
    except (LookupError, ValueError, OSError) as error:
        # The examples read their files with plain pandas, to stay short.
        if not files or isinstance(error, leopt.LeoptError):
            raise
        raise leopt.InputError(
            f"Cannot use {listing(map(str, files))} ({type(error).__name__}: {str(error).strip()[:200]}). "
            f"This example needs {listing(example.files)}, from {example.source}."
        ) from None
    if plot and found.plot:
        write_plot(plot, found.plot())
    tables = {title: table.reset_index().to_dict("records") for title, table in found.tables.items()}
    record = {"example": name, "data": list(map(str, files)), "summary": found.summary, "tables": tables}
    return Output(record, _display(found))


def _list_examples() -> Output:
    from leopt.cli import terminal
    from leopt.examples.catalog import EXAMPLES

    record = {
        name: {"about": one.about, "files": one.files, "source": one.source, "plots": one.plots}
        for name, one in EXAMPLES.items()
    }
    lines = {
        name: f"{one.about}\n  needs {', '.join(one.files)}" if one.files else one.about
        for name, one in EXAMPLES.items()
    }
    hint = terminal.text("\nRun one with: leopt example NAME [DATA]", "dim")
    return Output({"examples": record}, [terminal.facts(lines), hint])


def _display(found: "Findings") -> Display:
    from leopt.cli import terminal

    yield terminal.text(found.summary)
    for title, table in found.tables.items():
        yield terminal.text(f"\n{title}", "bold")
        yield terminal.frame(table, lambda value: terminal.number(value, 7))
