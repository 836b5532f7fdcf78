"""Time one `leopt.solve` on two threads and on two Dask workers, and estimate where more stop helping.

    python benchmarks/one_solve.py [ZONES,HOURS,YEARS[,METHOD] ...] [--tolerance 1e-4] [--seed 0]

The model sizes plants, stores and lines against generated weather. The scheduler and its one-thread workers
run on loopback, and every result must equal that of one thread. Building the model and loading the kernels
are left out. The estimate deals the CPU time of each block in each call of the one-thread run to any number
of workers, with the measured serial time, cost of a call and traffic.
"""

import argparse
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from typing import Any
from unittest.mock import patch

import cvxpy as cp
import numpy as np
from distributed import Client, LocalCluster
from harness import hardware, print_table
from scipy.signal import lfilter

import leopt
from leopt.runtime.cluster import Lodging
from leopt.runtime.residents import LocalResidents, residents
from leopt.runtime.workers import Workers
from leopt.solvers.recourse import Recourse

CASES = ("3,2184,20,lshaped", "3,2184,20,interior", "14,168,20", "3,168,256,lshaped", "3,168,256,interior")
COUNTS = (2, 4, 8, 16, 32)
BYTES_A_SECOND = 125e6  # a link of 1 Gbit/s


def capacity(zones: int, hours: int, years: int, seed: int) -> tuple[leopt.Problem, np.ndarray]:
    """Zones in a ring, each with wind, sun, gas, a store and a line to the next. Costs are for a year."""
    rng = np.random.default_rng(seed)

    def weather(memory: float, places: int = zones) -> np.ndarray:
        shocks = rng.normal(size=(years, places, hours))
        return lfilter([np.sqrt(1 - memory**2)], [1, -memory], shocks)

    day = np.sin(np.pi * (np.arange(hours) % 24 - 6) / 12)
    winds = np.clip(0.35 + 0.2 * weather(0.98, 1) + 0.15 * weather(0.9), 0, 1)
    suns = np.maximum(day, 0).round(3) * np.clip(0.6 + 0.2 * weather(0.95), 0, 1)
    loads = rng.uniform(1e3, 5e3, (zones, 1)) * (1 + 0.2 * day + 0.05 * weather(0.9))

    prices = {"wind": 120e3, "sun": 50e3, "gas": 80e3, "power": 20e3, "energy": 15e3, "line": 30e3}
    built = {name: cp.Variable(zones, nonneg=True, name=name) for name in prices}
    most = {name: cp.diag(size) @ np.ones((zones, hours)) for name, size in built.items()}
    wind, sun, load = (cp.Parameter((zones, hours), nonneg=True) for _ in range(3))
    green, gas, charge, discharge, level, lost = (cp.Variable((zones, hours), nonneg=True) for _ in range(6))
    flow = cp.Variable((zones, hours))
    imports = np.roll(np.eye(zones), 1, axis=0) @ flow - flow
    rules = [
        green <= cp.multiply(wind, most["wind"]) + cp.multiply(sun, most["sun"]),
        gas <= most["gas"],
        charge <= most["power"],
        discharge <= most["power"],
        level <= most["energy"],
        flow <= most["line"],
        flow >= -most["line"],
        level == level[:, np.arange(hours) - 1] + 0.9 * charge - discharge,
        green + gas + discharge - charge + imports + lost == load,
    ]
    cost = sum(price * rng.uniform(0.9, 1.1, zones) @ built[name] for name, price in prices.items())
    cost += 8760 / hours * cp.sum(110 * gas + discharge + 4000 * lost)
    problem = leopt.from_cvxpy(cp.Problem(cp.Minimize(cost), rules), list(built.values()), [wind, sun, load])
    return problem, np.hstack([series.reshape(years, -1) for series in (winds, suns, loads)])


@dataclass
class Measured:
    calls: list[list[float]] = field(default_factory=list)
    """The CPU seconds of each block, by the calls that wait for each other."""
    serial: float = 0.0
    at_first: int = 0
    """The bytes that set the workers up."""
    sent: int = 0
    received: int = 0


@contextmanager
def blocks_timed(measured: Measured) -> Iterator[None]:
    each = LocalResidents.each
    solve_blocks = Recourse._solve_blocks

    def timed(work: Callable[..., Any]) -> Callable[..., Any]:
        def run(*arguments: Any) -> Any:
            start = time.process_time()
            found = work(*arguments)
            measured.calls[-1].append(time.process_time() - start)
            return found

        return run

    def new_call(parts: Any, work: Any, *rest: Any) -> Any:
        measured.calls.append([])
        return each(parts, timed(work), *rest)

    def new_pass(*arguments: Any) -> Any:
        measured.calls.append([])
        return solve_blocks(*arguments)

    with ExitStack() as patches:
        patches.enter_context(patch.object(LocalResidents, "each", new_call))
        patches.enter_context(patch.object(Recourse, "_solve_blocks", new_pass))
        patches.enter_context(patch.object(Recourse, "solve", timed(Recourse.solve)))
        start = time.process_time()
        yield
    measured.serial = time.process_time() - start - sum(map(sum, measured.calls))


@contextmanager
def traffic_counted(measured: Measured) -> Iterator[None]:
    ask = Lodging.ask
    reply = Lodging.reply

    def asked(lodging: Lodging, calls: list[bytes], makers: bytes | None = None) -> Any:
        measured.at_first += len(makers or b"")
        measured.sent += sum(map(len, calls))
        return ask(lodging, calls, makers)

    def replied(*arguments: Any) -> Any:
        found = reply(*arguments)
        measured.received += len(found or b"")
        return found

    with patch.object(Lodging, "ask", asked), patch.object(Lodging, "reply", replied):
        yield


def cost_of_a_call(client: Client) -> tuple[float, float]:
    """The seconds of an empty call to both workers, and the CPU seconds for each outside it."""
    with Workers(client=client) as workers:
        parts = residents([list, list], 1, workers.cluster)
        parts.each(len)
        used = time.process_time()
        waits = [seconds_of(lambda: parts.each(len))[1] for _ in range(200)]
        return float(np.quantile(waits, 0.1)), (time.process_time() - used) / (2 * len(waits))


def seconds_of(work: Callable[[], Any]) -> tuple[Any, float]:
    start = time.perf_counter()
    return work(), time.perf_counter() - start


def estimate(measured: Measured, workers: int, wait: float, a_worker: float) -> float:
    """The speed-up. All that is sent is taken to grow with the workers, though the scenarios do not."""
    workers = min(workers, max(map(len, measured.calls)))
    busiest = sum(max(sum(call[k::workers]) for k in range(workers)) for call in measured.calls)
    waiting = len(measured.calls) * (wait + a_worker * (workers - 2))
    traffic = (measured.at_first + measured.sent) * workers / 2 + measured.received
    alone = measured.serial + sum(map(sum, measured.calls))
    return alone / (measured.serial + busiest + waiting + traffic / BYTES_A_SECOND)


def row(case: str, client: Client, call: tuple[float, float], tolerance: float, seed: int) -> list[str]:
    zones, hours, years, method = [*case.split(","), "auto"][:4]
    problem, table = capacity(int(zones), int(hours), int(years), seed)

    def solve(**options: Any) -> tuple[leopt.Solution, float]:
        return seconds_of(lambda: leopt.solve(problem, table, method, tolerance=tolerance, **options))

    measured = Measured()
    with blocks_timed(measured):
        alone, seconds = solve()
    on_threads = solve(n_jobs=2)
    with traffic_counted(measured):
        on_workers = solve(client=client)
    for other, _ in on_threads, on_workers:
        if (other.objective, other.bound, other.decision) != (alone.objective, alone.bound, alone.decision):
            raise SystemExit(f"{case}: the results differ.")
    return [
        f"{zones} × {int(hours):,} × {years}",
        alone.method,
        f"{seconds:.1f} s",
        *(f"{seconds / other:.2f}×" for _, other in (on_threads, on_workers)),
        f"{len(measured.calls)} × {max(map(len, measured.calls))}",
        f"{measured.serial:.1f} s",
        ", ".join(f"{size / 1e6:.1f}" for size in (measured.at_first, measured.sent, measured.received)),
        *(f"{estimate(measured, count, *call):.1f}×" for count in COUNTS),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("cases", nargs="*", default=CASES)
    parser.add_argument("--tolerance", type=float, default=1e-4)
    parser.add_argument("--seed", type=int, default=0)
    given = parser.parse_args()
    private = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    options = {"host": "127.0.0.1", "dashboard_address": None, "scheduler_kwargs": private}
    with LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster, Client(cluster) as client:
        for years, method in (16, "interior"), (20, "interior"), (8, leopt.LShaped(recourse="kernel")):
            for place in None, client:
                leopt.solve(*capacity(3, 72, years, given.seed), method, tolerance=0.01, client=place)
        call = cost_of_a_call(client)
        print(
            f"{hardware()}. A call takes {1e3 * call[0]:.1f} ms, and {1e3 * call[1]:.1f} ms a further worker."
        )
        header = ["Zones × hours × years", "Method", "One thread", "Two threads", "Two workers"]
        header += ["Calls × blocks", "Serial", "MB to set up, sent, received"]
        header += [f"Estimate for {COUNTS[0]} workers", *map(str, COUNTS[1:])]
        print_table(header, (row(case, client, call, given.tolerance, given.seed) for case in given.cases))


if __name__ == "__main__":
    main()
