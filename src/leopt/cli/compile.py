"""`leopt compile`."""

from __future__ import annotations

import time

from leopt.cli import terminal
from leopt.cli.arguments import Arguments
from leopt.cli.running import Result
from leopt.core import Progress, Reporter
from leopt.solvers.precompile import precompile


def run(given: Arguments, progress: Reporter) -> Result:
    progress(Progress("Compiling", 0))
    start = time.monotonic()
    precompile()
    seconds = time.monotonic() - start
    return Result({"seconds": seconds}, [terminal.facts({"Kernel": f"ready, after {seconds:.1f} s"})])
