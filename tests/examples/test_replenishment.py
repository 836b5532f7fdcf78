import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import leopt
from leopt.examples import replenishment
from leopt.examples.catalog import EXAMPLES


def test_the_order_is_the_best_for_sales_that_are_lost_week_by_week():
    series = pd.MultiIndex.from_tuples([(0, 1), (0, 2), (1, 1)])
    problem, _ = replenishment.model(series)
    demand = np.random.default_rng(0).poisson(6, (101, 3, 3)).astype(float)
    stock, pipeline = np.array([0, 9, 20]), np.array([9, 2, 0])
    solution = leopt.solve(problem, demand, known={"stock": stock, "pipeline": pipeline})
    left = np.maximum(np.maximum(stock - demand[:, 0], 0) + pipeline - demand[:, 1], 0)
    net = left + np.arange(30)[:, None, None] - demand[:, 2]
    costs = np.maximum((replenishment.HOLDING + replenishment.LINGERING) * net, -net).mean(axis=1)
    assert_allclose(solution.decision["order"], costs.argmin(axis=0))
    assert solution.method == "separable"


def test_the_replay_delivers_each_order_two_weeks_later():
    table = replenishment.generated_table()
    result = replenishment.replay(table, "2023-10-02", leopt.Empirical(), orders=6)
    sales = table[table["week"] >= "2023-10-02"]["sales"].to_numpy().reshape(-1, 12)
    for played in result, result.baseline:
        stock, arriving = played.states.iloc[0].to_numpy().reshape(2, 12)
        deliveries = [arriving, *played.decisions.to_numpy()]
        for week, value in enumerate(played.values):
            net = stock - sales[week]
            assert value == pytest.approx(np.maximum(0.2 * net, -net).sum())
            stock = np.maximum(net, 0) + deliveries[week]


def test_without_files_the_table_is_generated():
    assert EXAMPLES["replenishment"].locate([]) == []


def test_the_files_meet_by_week_and_series(tmp_path):
    texts = [
        "Store,Product,2024-01-01,2024-01-08\n0,7,3,0\n1,7,5,6\n",
        "Store,Product,2024-01-01,2024-01-08,2024-01-15\n1,7,True,True,True\n0,7,True,False,True\n",
        "Store,Product,Department\n0,7,30\n1,7,44\n",
    ]
    for name, text in zip(EXAMPLES["replenishment"].files, texts, strict=True):
        (tmp_path / name).write_text(text)
    table = replenishment.read(*EXAMPLES["replenishment"].locate([tmp_path]))
    assert table["sales"].tolist() == [3, 5, 0, 6]
    assert table["in_stock"].tolist() == [True, True, False, True]
