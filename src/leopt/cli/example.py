"""`leopt example`."""

from __future__ import annotations

from collections.abc import Iterator

from rich.console import RenderableType

from leopt.cli import terminal
from leopt.cli.arguments import Arguments
from leopt.cli.outputs import check_outputs
from leopt.cli.running import Result
from leopt.core import InputError, LeoptError, Progress, Reporter, listing
from leopt.examples.catalog import EXAMPLES
from leopt.examples.findings import Findings
from leopt.formats.output import write_plot


def _list_examples() -> Result:
    record = {
        name: {"about": one.about, "files": one.files, "source": one.source, "plots": one.plots}
        for name, one in EXAMPLES.items()
    }
    lines = {
        name: one.about + f"\n  needs {', '.join(one.files)}" * bool(one.files)
        for name, one in EXAMPLES.items()
    }
    hint = terminal.text("\nRun one with: leopt example NAME [DATA]", "dim")
    return Result({"examples": record}, [terminal.facts(lines), hint])


def run(given: Arguments, progress: Reporter) -> Result:
    name = given.name
    seed = given.seed
    plot = given.plot
    if not name:
        return _list_examples()
    if not (example := EXAMPLES.get(name)):
        raise InputError(f"There is no example {name!r}. Choose from {', '.join(EXAMPLES)}.")
    for option, value, applies in ("--seed", seed, example.seeded), ("--plot", plot, example.plots):
        if value is not None and not applies:
            raise InputError(f"The example {name} takes no {option}.")
    files = example.locate(given.data)
    check_outputs(given, *files)
    progress(Progress(f"Running {name}", 0))
    try:
        found = example.load()(*files, **({} if seed is None else {"seed": seed}))
    except (LookupError, ValueError, OSError) as error:
        # The examples read their files with plain pandas, to stay short.
        if not files or isinstance(error, LeoptError):
            raise
        raise InputError(
            f"Cannot use {listing(map(str, files))} ({type(error).__name__}: {str(error).strip()[:200]}). "
            f"This example needs {listing(example.files)}, from {example.source}."
        ) from None
    if plot and found.plot:
        write_plot(plot, found.plot())
    tables = {title: table.reset_index().to_dict("records") for title, table in found.tables.items()}
    record = {"example": name, "data": list(map(str, files)), "summary": found.summary, "tables": tables}
    return Result(record, _display(found))


def _display(found: Findings) -> Iterator[RenderableType]:
    yield terminal.text(found.summary)
    for title, table in found.tables.items():
        yield terminal.text(f"\n{title}", "bold")
        yield terminal.frame(table, lambda value: terminal.number(value, 7))
