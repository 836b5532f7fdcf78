"""`leopt compile`."""

import time

from leopt.cli.job import Job, Output


def compile(job: Job) -> Output:
    """Compile the solver's kernel now, so that no later solve waits for it or does without."""
    from leopt.cli import terminal
    from leopt.solvers.precompile import precompile

    job.begin("Compiling")
    start = time.monotonic()
    precompile()
    seconds = time.monotonic() - start
    return Output({"seconds": seconds}, [terminal.facts({"Kernel": f"ready, after {seconds:.1f} s"})])
