"""Work on a real Dask scheduler, with two worker processes on loopback, equals that of one process."""

import json
import os
import pickle
import signal
import socket
import sys
import threading
import time
from copy import copy
from functools import partial
from operator import methodcaller

import cvxpy as cp
import numpy as np
import pytest
from pandas.testing import assert_frame_equal
from parallel.parallel_cases import DEMAND, findings, history, shop
from sklearn.base import clone
from threadpoolctl import threadpool_info
from typer.testing import CliRunner

import leopt
from leopt.cli.app import app
from leopt.runtime import cluster
from leopt.runtime.residents import residents
from leopt.runtime.workers import Workers

distributed = pytest.importorskip("distributed")
PROBLEM, (X, Y) = shop(), history()


def on_loopback(workers):
    options = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    return distributed.LocalCluster(
        n_workers=workers,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs=options,
    )


@pytest.fixture(scope="module")
def client():
    with on_loopback(2) as local, distributed.Client(local, set_as_default=False) as connection:
        yield connection


def until(condition):
    for _ in range(1200):
        if condition():
            return True
        time.sleep(0.05)
    return False


def is_idle(client):
    return not any(client.run(lambda dask_worker: len(dask_worker.state.tasks)).values())


class Shrunk(leopt.Empirical):
    """A user's forecaster, in a module that the workers cannot import."""

    def fit(self, X, Y):
        return super().fit(X, 0.9 * Y)


@pytest.mark.parametrize("method", ["auto", "lshaped"], ids=str)
def test_certificates_are_equal(client, method):
    here, there = (
        leopt.certify(PROBLEM, DEMAND, method=method, seed=1, client=one) for one in (None, client)
    )
    assert here.certified
    assert findings(here) == findings(there)
    assert until(lambda: is_idle(client))


def test_gap_bounds_verifications_and_evaluations_are_equal(client):
    def simulator(decision, rng):
        return rng.normal(decision["rye"])

    def figures(client):
        options = {"decision": [100, 60], "distribution": DEMAND, "seed": 2, "client": client}
        bound = leopt.gap_bound(PROBLEM, batches=4, batch_size=50, **options)
        drawn = leopt.evaluate(PROBLEM, samples=140_000, **options)
        table = leopt.as_distribution(DEMAND).sample(70_000, 0)
        listed = leopt.evaluate(PROBLEM, [100, 60], table, client=client)
        claim = {"predicted": 100, "samples": 20, "client": client}
        runs = leopt.verify(PROBLEM, [100, 60], simulator=simulator, **claim).simulation
        model = leopt.verify(PROBLEM, [100, 60], DEMAND, **claim).simulation
        return np.concatenate([bound.batch_bounds, *(one.values for one in (drawn, listed, runs, model))])

    assert np.array_equal(figures(None), figures(client))


def test_a_prescriber_decides_alike_and_still_clones_and_pickles(client):
    here, there = (
        leopt.Prescriber(PROBLEM, leopt.Residuals(), client=one).fit(X, Y) for one in (None, client)
    )
    with distributed.get_task_stream(client) as stream:
        assert_frame_equal(there.decide(X), here.decide(X), check_exact=True)
        assert until(lambda: is_idle(client))
    assert sum(task["key"].startswith("leopt_task") for task in stream.data) == 3
    assert np.array_equal(there.evaluate(X, Y).values, here.evaluate(X, Y).values)
    assert_frame_equal(*(one.outlook(X[:1], resamples=10) for one in (here, there)), check_exact=True)
    played = (leopt.backtest(one, X, Y, start=32, refit=3) for one in (here, there))
    assert len(set(map(findings, played))) == 1
    assert clone(there).client is copy(there).client is client
    restored = pickle.loads(pickle.dumps(there))
    assert (restored.client, there.client) == (None, client)
    assert_frame_equal(restored.decide(X[:2]), here.decide(X[:2]))


def test_a_study_with_the_users_own_forecaster_is_equal(client):
    candidates = {"own": Shrunk(), "residuals": leopt.Residuals(leopt.default_pipeline())}
    here, there = (leopt.compare(PROBLEM, candidates, X, Y, cv=2, client=one) for one in (None, client))
    assert findings(here) == findings(there)


def test_a_model_file_and_its_neighbour_reach_the_workers(client, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [*sys.path])
    (tmp_path / "far_weather.py").write_text("def noise(n, rng):\n    return rng.normal(0, 9, (n, 2))\n")
    model = """import far_weather, leopt
from parallel.parallel_cases import shop
problem = shop()
def draw(n, rng):
    assert n != 77, "unlucky"
    return 80 + far_weather.noise(n, rng)
distribution = leopt.Sampler(draw)
"""
    (tmp_path / "model.py").write_text(model)

    def run(*words):
        return json.loads(CliRunner().invoke(app, [*words, "--json"], catch_exceptions=False).stdout)

    far = ["--cluster", client.scheduler.address]
    here, there = run("certify", "model.py"), run("certify", "model.py", "--out", "best.json", *far)
    assert (there["certified"], there["decision"], there["gap"]) == (True, here["decision"], here["gap"])
    failure = run("evaluate", "model.py", "--decision", "best.json", "--samples", "77", *far)
    assert "model.py, line 5" in failure["message"]


def endless(task, settings):
    yield task
    while task:
        settings.report(leopt.Progress("Waiting", 0))
        time.sleep(0.01)


def test_a_stop_and_a_deadline_end_the_running_tasks(client):
    with Workers(client=client) as workers:
        assert next(workers.map(endless, range(9), 9)) == 0
    assert until(lambda: is_idle(client))
    with Workers(client=client, deadline=time.monotonic()) as workers, pytest.raises(TimeoutError):
        list(workers.map(endless, [1, 1], 2))
    assert until(lambda: is_idle(client))
    assert leopt.certify(PROBLEM, DEMAND, time_limit=0, client=client).status == "limit"


def test_tasks_spread_over_the_workers_on_one_blas_thread(client):
    def place(task, settings):
        yield os.getpid(), max(one["num_threads"] for one in threadpool_info() if one["user_api"] == "blas")

    with Workers(client=client) as workers:
        found = set(workers.map(place, range(4), 4))
    assert found == {(pid, 1) for pid in client.run(os.getpid).values()}


def test_mistakes_are_named(client, monkeypatch):
    def certify(client, distribution=DEMAND):
        leopt.certify(PROBLEM, distribution, client=client)

    monkeypatch.setattr(cluster, "_CONNECTING", 0.2)
    monkeypatch.setattr(cluster, "_FIRST_WORKER", 0.2)
    with socket.socket() as closed, pytest.raises(leopt.InputError, match="Cannot reach"):  # noqa: PT012
        closed.bind(("127.0.0.1", 0))
        certify(f"tcp://127.0.0.1:{closed.getsockname()[1]}")
    with on_loopback(0) as empty, pytest.raises(leopt.InputError, match="no workers"):
        certify(empty.scheduler_address)
    with pytest.raises(leopt.InputError, match="must be a Dask Client"):
        certify(4)
    lock = threading.Lock()
    with pytest.raises(leopt.InputError, match="cannot be sent"):
        certify(client, leopt.Sampler(lambda n, rng: rng.random((n, 2)) + lock.locked()))
    monkeypatch.setattr(cluster, "version", lambda _: "99.0")
    with pytest.raises(leopt.InputError, match=r"needs leopt 99\.0.* has leopt"):
        certify(client)
    monkeypatch.setitem(sys.modules, "distributed", None)
    with pytest.raises(leopt.InputError, match=r"leopt\[dask\]"):
        certify(client)


def test_a_worker_that_is_killed_in_a_task_changes_nothing(client, tmp_path):
    fuse, parent = tmp_path / "fuse", os.getpid()

    def draw(n, rng):
        if n > 1000 and os.getpid() != parent:
            try:
                os.remove(fuse)
                os.kill(os.getpid(), signal.SIGKILL)
            except FileNotFoundError:
                pass
        return rng.normal(80, 20, (n, 2))

    fuse.touch()
    here, there = (leopt.certify(PROBLEM, leopt.Sampler(draw), seed=3, client=one) for one in (None, client))
    assert not fuse.exists()
    assert findings(here) == findings(there)
    client.wait_for_workers(2)


def storage(count, hours=24):
    """Panels and a store, sized now, against sun and load by the hour."""
    panels, size = cp.Variable(nonneg=True, name="panels"), cp.Variable(nonneg=True, name="size")
    sun, load = cp.Parameter(hours, nonneg=True), cp.Parameter(hours)
    level, bought = cp.Variable(hours + 1, nonneg=True), cp.Variable(hours, nonneg=True)
    rules = [level[0] == 0, level <= size, cp.diff(level) <= sun * panels + bought - load, bought <= 25]
    model = cp.Problem(cp.Minimize(5 * panels + size + 2 * cp.sum(bought)), rules)
    rng = np.random.default_rng(0)
    table = np.hstack([rng.beta(2, 2, (count, hours)), rng.gamma(9, 2, (count, hours))])
    return leopt.from_cvxpy(model, [panels, size], [sun, load]), table


def outcome(solution):
    return solution.status, solution.objective, solution.bound, solution.iterations, solution.decision


ON_WORKERS = ["interior", leopt.LShaped(recourse="kernel")]


@pytest.mark.parametrize("method", ON_WORKERS, ids=str)
def test_one_solve_is_equal_and_leaves_nothing_behind(client, method):
    problem, table = storage(200)
    here, there = (leopt.solve(problem, table, method, client=one) for one in (None, client))
    assert here.objective == pytest.approx(leopt.solve(problem, table, "extensive").objective, rel=1e-6)
    assert (outcome(there), there.notes) == (outcome(here), here.notes)
    assert until(lambda: is_idle(client))


@pytest.mark.parametrize("method", ON_WORKERS, ids=str)
def test_a_worker_that_is_killed_in_a_solve_changes_nothing(client, method):
    problem, table = storage(200)
    doomed = [min(client.run(os.getpid).values())]

    def kill(step):
        if step.done == 4 and doomed:
            os.kill(doomed.pop(), signal.SIGKILL)

    there = leopt.solve(problem, table, method, client=client, progress=kill)
    assert not doomed
    assert outcome(there) == outcome(leopt.solve(problem, table, method))
    client.wait_for_workers(2)


@pytest.mark.parametrize(
    ("hours", "engine", "options"),
    [(200, "kernel", {"start": [30, 200]}), (24, "kernel", {"risk": leopt.CVaR(0.8)}), (6, "highs", {})],
    ids=["restarts from the mean", "risk", "highs"],
)
def test_cuts_that_come_back_in_rounds_are_equal(client, hours, engine, options, monkeypatch):
    monkeypatch.setattr("leopt.solvers.recourse.remote._MAX_ANSWERS", 100)
    problem, table = storage(41, hours)
    method = leopt.LShaped(recourse=engine)
    here, there = (leopt.solve(problem, table, method, client=one, **options) for one in (None, client))
    assert here.status == "optimal"
    assert (outcome(there), there.iterates) == (outcome(here), here.iterates)


def test_workers_out_of_direct_reach_are_called_through_the_scheduler(client):
    problem, table = storage(20)
    with distributed.Client(client.scheduler.address, set_as_default=False, direct_to_workers=False) as shy:
        there = leopt.solve(problem, table, "interior", client=shy)
    assert outcome(there) == outcome(leopt.solve(problem, table, "interior"))


def test_a_method_that_stays_in_this_process_says_so(client):
    solution = leopt.solve(*storage(3), "extensive", client=client.scheduler.address)
    assert "did not use the cluster" in solution.notes[-1]


def test_residents_keep_their_state_on_both_workers_past_a_deadline_and_an_error(client):
    with Workers(client=client) as workers:
        parts = residents([partial(list, [k]) for k in range(3)], 1, workers.cluster)
        parts.each(methodcaller("append", 7))
        assert all(client.run(lambda dask_worker: len(dask_worker.state.actors)).values())
        with pytest.raises(ValueError, match="not in list"):
            parts.each(methodcaller("index", 2))
        assert parts.each(sum) == [7, 8, 9]
        sleepers = residents([partial(float, 0.5)], 1, workers.cluster)
        with pytest.raises(TimeoutError):
            sleepers.each(time.sleep, deadline=time.monotonic())
        assert sleepers.each(str) == ["0.5"]


def test_a_cluster_that_loses_its_last_worker_ends_the_solve(monkeypatch):
    monkeypatch.setattr(cluster, "_NEXT_WORKER", 0.0)
    options = {"processes": False, "protocol": "tcp", "host": "127.0.0.1", "dashboard_address": None}
    with distributed.Client(n_workers=1, set_as_default=False, **options) as small:

        def close(step):
            if step.done == 2:
                small.sync(small.cluster.workers[0].close)

        with pytest.raises(leopt.SolverError, match="no workers"):
            leopt.solve(*storage(20), "interior", client=small, progress=close)
