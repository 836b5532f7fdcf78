"""Time `leopt.certify` in one process and on Dask, and estimate where more workers stop helping.

    python benchmarks/cluster.py DATA/smps/ssn [--tolerance 0.02] [--workers 2] [--seed 0]

The scheduler and its one-thread workers run on loopback. Reading files and loading the kernel are left out
of the times. The estimate replays the CPU time of each task of
the one-process run on any number of workers, with the measured serial time, latency and traffic.
"""

import argparse
import heapq
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any
from unittest.mock import patch

from distributed import Client, LocalCluster
from harness import print_table

import leopt
from leopt.runtime import workers
from leopt.runtime.cluster import Cluster
from leopt.runtime.workers import Workers

COUNTS = (2, 4, 5, 10, 20)
BYTES_A_SECOND = 125e6  # a link of 1 Gbit/s


@dataclass
class Measured:
    rounds: list[list[float]] = field(default_factory=list)
    """The CPU seconds of each task, by the rounds that wait for each other."""
    sent: int = 0
    received: int = 0


def load_kernel(problem: leopt.Problem, distribution: Any) -> None:
    leopt.solve(problem, distribution, leopt.StochasticDecomposition(most_observations=16), seed=0)


def in_one_process(run: Any, measured: Measured) -> tuple[leopt.Certificate, float]:
    """Also the CPU seconds outside any task."""
    mapping = Workers.map
    results = workers.results

    def new_round(*arguments: Any) -> Any:
        measured.rounds.append([])
        return mapping(*arguments)

    def timed(*arguments: Any) -> Iterator[Any]:
        start = time.process_time()
        found = list(results(*arguments))
        measured.rounds[-1].append(time.process_time() - start)
        yield from found

    with patch.object(Workers, "map", new_round), patch.object(workers, "results", timed):
        start = time.process_time()
        certificate = run()
    return certificate, time.process_time() - start - sum(map(sum, measured.rounds))


def on_cluster(run: Any, client: Client, measured: Measured) -> leopt.Certificate:
    packed = workers.packed
    result = Cluster.result

    def sending(*arguments: Any) -> bytes:
        measured.sent += len(data := packed(*arguments))
        return data

    def receiving(*arguments: Any) -> bytes:
        measured.received += len(data := result(*arguments))
        return data

    with patch.object(workers, "packed", sending), patch.object(Cluster, "result", receiving):
        return run(client=client)


def latency(client: Client) -> float:
    """Seconds there and back for a task that does nothing."""
    with Workers(client=client) as pool:
        start = time.perf_counter()
        for _ in range(20):
            list(pool.map(lambda task, _: [task], [0], 1))
        return (time.perf_counter() - start) / 20


def replayed(measured: Measured, count: int, delay: float) -> float:
    total = (count * measured.sent + measured.received) / BYTES_A_SECOND
    for tasks in measured.rounds:
        free = [0.0] * count
        for seconds in tasks:
            heapq.heapreplace(free, free[0] + seconds + delay)
        total += max(free)
    return total


def rows(options: argparse.Namespace, client: Client) -> Iterator[list[str]]:
    problem, distribution = leopt.read_smps(options.instance)
    load_kernel(problem, distribution)
    client.gather(
        [
            client.submit(load_kernel, problem, distribution, workers=[one], pure=False)
            for one in client.nthreads()
        ]
    )
    for method in ("lshaped", "sd"):

        def run(method: str = method, **place: Any) -> leopt.Certificate:
            return leopt.certify(
                problem, distribution, options.tolerance, method=method, seed=options.seed, **place
            )

        measured = Measured()
        alone, serial = in_one_process(run, measured)
        far = on_cluster(run, client, measured)
        assert (far.decision, far.gap) == (alone.decision, alone.gap)
        work = serial + sum(map(sum, measured.rounds))
        delay = latency(client)
        yield [
            method,
            f"{alone.seconds:.0f} s ({work:.0f} s of CPU)",
            f"{alone.seconds / far.seconds:.2f}×",
            " + ".join(str(len(tasks)) for tasks in measured.rounds),
            f"{serial:.2f} s",
            f"{1000 * delay:.0f} ms",
            f"{measured.sent / 1e6:.1f} / {measured.received / 1e6:.1f} MB",
            *(f"{work / (serial + replayed(measured, count, delay)):.1f}×" for count in COUNTS),
        ]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("instance")
    parser.add_argument("--tolerance", type=float, default=0.02)
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--seed", type=int, default=0)
    chosen = parser.parse_args()
    header = ["Method", "One process", f"{chosen.workers} Dask workers"]
    header += ["Tasks by round", "Serial", "Latency", "Sent / received", *(f"Estimate, {n}" for n in COUNTS)]
    private = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    sizes = {"n_workers": chosen.workers, "threads_per_worker": 1}
    with (
        LocalCluster(**sizes, host="127.0.0.1", dashboard_address=None, scheduler_kwargs=private) as cluster,
        Client(cluster) as connection,
    ):
        print_table(header, rows(chosen, connection))
