"""Progress on standard error: a live line on a terminal, and an occasional line in a log."""

import math
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from rich.live import Live
from rich.spinner import Spinner

from leopt.cli.terminal import console, number, text
from leopt.core import Progress, Reporter

_LOG_SECONDS = 3.0  # a short run logs nothing, and a long one ever less often


class _Latest:
    """The last step reported. It is drawn on a clock, so reporting costs the solver nothing."""

    def __init__(self) -> None:
        self.step = Progress("Starting", 0)
        self._start = time.monotonic()
        self._spinner = Spinner("dots")

    def report(self, step: Progress) -> None:
        self.step = step

    def __str__(self) -> str:
        task, done, total, objective, bound, samples, gap = self.step
        parts = [task[:1].upper() + task[1:]]
        if total or done:
            parts.append(f"{done:,} of {total:,}" if total else f"step {done:,}")
        values = {"objective": objective, "bound": bound}
        parts += [
            f"{name} {number(value)}"
            for name, value in values.items()
            if value is not None and math.isfinite(value)
        ]
        if gap is not None and math.isfinite(gap):
            parts.append(f"gap {100 * gap:.3g}%")
        if samples:
            parts.append(f"{samples:,} scenarios")
        return ", ".join([*parts, f"{time.monotonic() - self._start:.0f} s"])

    def __rich__(self) -> Spinner:
        self._spinner.update(text=text(self))
        return self._spinner


@contextmanager
def showing_progress() -> Iterator[Reporter]:
    latest = _Latest()
    errors = console(stderr=True)
    if errors.is_interactive:
        with Live(latest, console=errors, transient=True, refresh_per_second=8):
            yield latest.report
        return
    finished = threading.Event()

    def log() -> None:
        wait = _LOG_SECONDS
        while not finished.wait(wait):
            errors.print(text(latest), soft_wrap=True)
            wait = min(1.5 * wait, 60)

    threading.Thread(target=log, daemon=True).start()
    try:
        yield latest.report
    finally:
        finished.set()
