"""`leopt compile`."""

import time

from leopt.cli.job import Job, Output


def compile(job: Job) -> Output:
    """Compile the kernels of the solver and the forecast now, so that no later run waits or does without."""
    from leopt.cli import terminal
    from leopt.forecast.auto import smoothing
    from leopt.solvers.multistage.kernels import load_kernels
    from leopt.solvers.precompile import precompile

    job.begin("Compiling")
    start = time.monotonic()
    precompile()
    load_kernels()
    smoothing.precompile()
    seconds = time.monotonic() - start
    return Output({"seconds": seconds}, [terminal.facts({"Kernel": f"ready, after {seconds:.1f} s"})])
