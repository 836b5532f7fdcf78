"""Local workers, and evaluation in blocks."""

import os
import threading
import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
from parallel.parallel_cases import DEMAND, shop

import leopt
from leopt.runtime import workers
from leopt.runtime.workers import Workers
from leopt.solvers import scenario_blocks as blocks

PROBLEM = shop()


def place(task, settings):
    yield task, os.getpid()
    if task == 6:
        raise ValueError("six")
    if task == -1:
        os._exit(1)


def test_results_and_errors_come_in_turn_and_a_death_is_named(monkeypatch):
    monkeypatch.setattr(workers, "_WORTH_PROCESSES", -1.0)
    found = []
    with Workers(2) as two:
        with pytest.raises(ValueError, match="six"):
            found.extend(two.map(place, range(20), 20))
        with pytest.raises(leopt.SolverError, match="died"):
            list(two.map(place, [-1], 1))
    assert [(task, pid == os.getpid()) for task, pid in found] == [(task, task == 0) for task in range(7)]


def test_work_that_cannot_be_pickled_stays_in_this_process(monkeypatch):
    monkeypatch.setattr(workers, "_WORTH_PROCESSES", -1.0)
    lock = threading.Lock()
    with Workers(2) as two:
        assert list(two.map(lambda task, _: [task + lock.locked()], range(4), 4)) == [0, 1, 2, 3]


def test_blocks_match_the_closed_form_and_name_rows_of_the_whole(monkeypatch):
    monkeypatch.setattr(blocks, "_MAX_ROWS", 64)
    rng = np.random.default_rng(0)
    demand, weights = rng.uniform(0, 200, (200, 2)), rng.random(200)
    result = leopt.evaluate(PROBLEM, [100, 60], leopt.Scenarios(demand, weights), risk=leopt.Wasserstein(0))
    profit = 5 * np.minimum(demand, [100, 60]).sum(axis=1) - 160
    assert result.values == pytest.approx(profit)
    assert (result.exact, result.objective) == (True, pytest.approx(np.average(profit, weights=weights)))
    demand[150, 0] = -1
    bounded = replace(shop(), support=(np.zeros(2), np.full(2, 200.0)))
    with pytest.raises(leopt.InputError, match="in row 150"):
        leopt.evaluate(bounded, [100, 60], leopt.Scenarios(demand))


def test_a_product_of_tables_is_listed_block_by_block(monkeypatch):
    monkeypatch.setattr(blocks, "_MAX_ROWS", 64)
    wheat, rye = (
        leopt.Scenarios(np.linspace(0, 150, n), np.arange(n), columns=[name])
        for name, n in (("wheat", 9), ("rye", 20))
    )
    product = leopt.Independent([wheat, rye])
    streamed, listed = (leopt.evaluate(PROBLEM, [100, 60], one) for one in (product, product.enumerate()))
    assert np.array_equal([streamed.values, streamed.weights], [listed.values, listed.weights])
    assert streamed.exact


def test_draws_are_independent_and_begin_with_the_seeds_own_sample(monkeypatch):
    monkeypatch.setattr(blocks, "_MAX_ROWS", 64)
    drawn = leopt.evaluate(PROBLEM, [0, 170], DEMAND, samples=200, seed=5).values
    first = leopt.evaluate(PROBLEM, [0, 170], leopt.as_distribution(DEMAND).sample(64, 5)).values
    assert np.array_equal(drawn[:64], first)
    assert len(set(drawn)) == 200


@pytest.mark.parametrize("is_table", [False, True])
def test_memory_grows_by_no_more_than_the_result(monkeypatch, is_table):
    monkeypatch.setattr(blocks, "_MAX_ROWS", 2**13)

    def peak(count):
        source = leopt.as_distribution(DEMAND).sample(count, 0) if is_table else DEMAND
        tracemalloc.start()
        leopt.evaluate(PROBLEM, [100, 60], source, samples=None if is_table else count)
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return most

    leopt.evaluate(PROBLEM, [100, 60], DEMAND, samples=2**14)
    assert peak(2**16) - peak(2**14) < 11 * (2**16 - 2**14)  # a value and a flag take 9 bytes
