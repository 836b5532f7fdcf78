import multiprocessing
import os
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from leopt.runtime import threads
from leopt.runtime.threads import at_once, in_order, one_blas_thread

PATIENCE = 20  # seconds, which only a failing test waits

both_maps = pytest.mark.parametrize("mapping", [in_order, at_once])


@both_maps
@pytest.mark.parametrize("n_jobs", [1, 2, 5])
@pytest.mark.parametrize("count", [0, 1, 2, 7, 40])
def test_results_come_in_order(mapping, n_jobs, count):
    def uneven(item):
        time.sleep(0.002 * (item % 3 == 0))
        return -item

    assert list(mapping(uneven, range(count), n_jobs)) == [-item for item in range(count)]


@both_maps
def test_the_earliest_error_is_raised_though_a_later_one_came_first(mapping):
    later_failed = threading.Event()

    def fail(item):
        assert item or later_failed.wait(PATIENCE)
        later_failed.set()
        raise ValueError(f"item {item}")

    with pytest.raises(ValueError, match="item 0"):
        list(mapping(fail, range(2), 2))


def test_a_reader_that_stops_leaves_no_work_running():
    begun, ended = [], []

    def work(item):
        begun.append(item)
        time.sleep(0.01)
        ended.append(item)

    for _ in in_order(work, range(1000), 2):
        break
    assert sorted(begun) == sorted(ended)
    assert len(begun) < 10


@pytest.mark.skipif(not hasattr(signal, "pthread_kill"), reason="needs POSIX signals")
def test_ctrl_c_leaves_no_work_running():
    ended = []

    def work(item):
        if item == 0:
            time.sleep(0.05)
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
            time.sleep(0.1)
        ended.append(item)

    usual = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            list(in_order(work, range(4), 2))
    finally:
        signal.signal(signal.SIGINT, usual)
    assert 0 in ended


def test_callers_do_not_wait_for_each_other():
    everyone = threading.Barrier(4, timeout=PATIENCE)

    def call(_):
        return list(in_order(lambda _: everyone.wait(), range(2), 2))

    with ThreadPoolExecutor(2) as callers:
        assert sorted(place for places in callers.map(call, range(2)) for place in places) == [0, 1, 2, 3]


def test_a_callers_threads_end_with_it():
    used = []
    caller = threading.Thread(
        target=lambda: used.extend(in_order(lambda _: threading.current_thread(), range(9), 2))
    )
    caller.start()
    caller.join()
    for thread in used:
        thread.join(PATIENCE)
    assert [thread.is_alive() for thread in used] == [False] * 9


def test_the_last_to_leave_lifts_the_limit_on_blas():
    def counts():
        return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}

    with threadpool_limits(2, "blas"):
        usual, first, second = counts(), one_blas_thread(), one_blas_thread()
        first.__enter__()
        with second:
            first.__exit__(None, None, None)
            assert counts() <= {1}
        assert counts() == usual


def in_a_forked_child(function):
    context = multiprocessing.get_context("fork")
    with context.Pool(1) as pool:
        return pool.apply_async(function).get(PATIENCE)


def limited():
    with one_blas_thread():
        return at_once(abs, [-1, -2], 2)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_fork_while_another_thread_limits_blas(monkeypatch):
    is_inside, find = threading.Event(), threads._blas

    def slowly(modules):
        is_inside.set()
        time.sleep(0.2)
        return find(modules)

    monkeypatch.setattr(threads, "_blas", slowly)
    with ThreadPoolExecutor(1) as other:
        other.submit(limited)
        assert is_inside.wait(PATIENCE)
        assert in_a_forked_child(limited) == [1, 2]
