"""Run the resource allocation experiment on generated demand: print medians, save scores and box plots.

The results are scores.csv and scores.png, whatever the number of jobs. Ctrl-C keeps the finished
replications, as scores.incomplete.csv. The boxes show quartiles, and the whiskers the 5th and 95th
percentiles.
"""

import argparse
import sys
import time
from contextlib import suppress
from pathlib import Path

import pandas as pd

from leopt.core import InputError, Problem
from leopt.examples.allocation import allocation_problem, read_instance
from leopt.examples.allocation.experiment import SCORE, SIZES, Size, medians, plot, run
from leopt.formats.output import check_output, write_plot
from leopt.formats.tables import write_table


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("python -m leopt.examples.allocation", description=__doc__)
    sizes = "; ".join("{}: {} replications, {} batches of {}".format(name, *s) for name, s in SIZES.items())
    add = parser.add_argument
    add("instance", nargs="?", help="JSON with c_z, rho, mu and q_w (default: a generated instance)")
    add("--size", choices=SIZES, default="quick", help=f"{sizes} (default: quick)")
    for field in Size._fields:
        add(f"--{field.replace('_', '-')}", type=int, metavar="N", help="overrides --size")
    add("--seed", type=int, default=0, help="of the demand model and of every draw (default: 0)")
    add("--jobs", type=int, default=1, help="processes, or -1 for one per core (default: 1)")
    add("--out", type=Path, default="allocation", help="folder for the results (default: allocation)")
    return parser


def _incomplete(path: Path) -> Path:
    return path.with_suffix(f".incomplete{path.suffix}")


def _gather(problem: Problem, size: Size, seed: int, jobs: int, path: Path) -> list[pd.DataFrame]:
    """The replications that finish before any Ctrl-C. Each is saved at once, since a full run takes hours.

    Until the last, they go beside `path`, so that an earlier run's whole table is not lost to a part of one.
    """
    partial = _incomplete(path)
    finished: list[pd.DataFrame] = []
    start = time.monotonic()
    with suppress(KeyboardInterrupt):
        for scores in run(problem, size, seed, jobs):
            write_table(partial, pd.concat([*finished, scores]))
            finished.append(scores)
            seconds = time.monotonic() - start
            print(f"Replication {len(finished)} of {size.replications}, {seconds:.0f} s", file=sys.stderr)
    if len(finished) == size.replications:
        partial.replace(path)
    return finished


def main(arguments: list[str] | None = None) -> int:
    parser = _parser()
    options = parser.parse_args(arguments)
    overrides = {field: value for field in Size._fields if (value := getattr(options, field)) is not None}
    size = SIZES[options.size]._replace(**overrides)
    if min(size) < 1 or size.batches < 2 or options.jobs == 0:
        parser.error("it takes at least 1 replication, 2 batches, 1 scenario a batch and 1 job")
    table = options.out / "scores.csv"
    picture = options.out / "scores.png"
    try:
        problem = allocation_problem(read_instance(options.instance) if options.instance else None)
        options.out.mkdir(parents=True, exist_ok=True)
        for file in table, picture:
            check_output(file, [options.instance and Path(options.instance)], tables=True)
        finished = _gather(problem, size, options.seed, options.jobs, table)
        if finished:
            scores = pd.concat(finished)
            print(f"Generated demand on {options.instance or 'a generated instance'}.")
            print(
                f"Median {SCORE} over {len(finished)} replication(s), each from {size.batches} batches of "
                f"{size.batch_size:,}:\n\n{medians(scores).to_string(float_format='{:.2f}'.format)}\n"
            )
            if len(finished) < size.replications:
                table = _incomplete(table)
                picture = _incomplete(picture)
            write_plot(picture, plot(scores))
            print(f"Saved {table} and {picture}.")
    except (InputError, OSError) as error:
        parser.exit(2, f"Error: {error}\n")
    return 0 if len(finished) == size.replications else 4


if __name__ == "__main__":
    sys.exit(main())
