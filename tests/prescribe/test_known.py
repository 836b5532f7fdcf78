import cvxpy as cp
import numpy as np
import pandas as pd
import pytest

import leopt
from leopt import InputError, PointForecast, Prescriber

ITEMS = ["tea", "bun", "jam"]
HISTORY = pd.DataFrame({"heat": [0.0, 1, 2]})
ROWS = pd.DataFrame({"heat": [0.0, 1, 1], "lid": [5.0, 6, 7]}, ["mon", "tue", "wed"])
TABLE = pd.DataFrame(np.arange(9.0).reshape(3, 3), ROWS.index, ITEMS)


def planner(shape=(3,), history=HISTORY, **options):
    """Demand is far above the known cap, so each decision shows the cap that it was given."""
    order, cap = cp.Variable(shape, name="order"), cp.Parameter(shape, name="cap")
    demand = cp.Parameter(name="demand")
    model = cp.Problem(cp.Maximize(cp.sum(cp.minimum(order, demand))), [order <= cap])
    labels = {"order": ITEMS, "cap": ITEMS} if shape == (3,) else None
    problem = leopt.from_cvxpy(model, first_stage=[order], uncertain=[demand], labels=labels)
    return Prescriber(problem, PointForecast(), **options).fit(history, [100, 101, 102])


@pytest.fixture(scope="module")
def planners():
    return {shape: planner(shape) for shape in [(), (3,), (3, 2)]}


BY_ROW, BY_ENTRY = [[5], [6], [7]], [1, 2, 3]


@pytest.mark.parametrize(
    ("shape", "cap", "expected"),
    [
        ((), 4, 4),
        ((), "lid", BY_ROW),
        ((), [5, 6, 7], BY_ROW),
        ((), ROWS.lid[::-1], BY_ROW),
        ((), ROWS[["lid"]], BY_ROW),
        ((), pd.Series({"sun": 1, "wed": 7, "tue": 6, "mon": 5}), BY_ROW),
        ((3,), 4, 4),
        ((3,), "lid", BY_ROW),
        ((3,), BY_ENTRY, BY_ENTRY),
        ((3,), {"jam": 3, "tea": 1, "bun": 2}, BY_ENTRY),
        ((3,), pd.Series({"jam": 3, "tea": 1, "bun": 2}), BY_ENTRY),
        ((3,), TABLE.to_numpy(), TABLE),
        ((3,), TABLE.iloc[::-1, ::-1], TABLE),
        ((3,), ITEMS[::-1], TABLE),
        ((3, 2), np.arange(6).reshape(3, 2), np.arange(6)),
        ((3, 2), np.arange(18).reshape(3, 3, 2), np.arange(18).reshape(3, 6)),
    ],
)
def test_known_data_per_call_and_per_row(planners, shape, cap, expected):
    plan = planners[shape].decide(ROWS.join(TABLE), known={"cap": cap})
    expected = np.broadcast_to(expected, plan.shape)
    np.testing.assert_allclose(plan, expected, atol=1e-7)
    rows = 3 if plan.attrs["known_per_row"] else 1
    np.testing.assert_array_equal(np.reshape(plan.attrs["known"]["cap"], (rows, -1)), expected[:rows])


def test_a_list_as_long_as_both_the_rows_and_the_entries_is_not_read_silently(planners):
    assert "one value per entry of cap" in planners[3,].decide(ROWS, {"cap": BY_ENTRY}).attrs["notes"][0]
    assert planners[3,].decide(ROWS[:2], {"cap": BY_ENTRY}).attrs["notes"] == []


@pytest.mark.parametrize(
    ("shape", "known", "message"),
    [
        ((), None, "^No value for the known parameter cap"),
        ((), {"cap": 1, "cup": 1}, "^'cup' is not a known parameter"),
        ((), {"cap": "top"}, "names the column 'top', but X has 'heat', 'lid'"),
        ((), {"cap": [1, 2]}, r"has shape \(2,\). Give one number for all rows, or \(3,\)"),
        ((), {"cap": [1, np.nan, 2]}, "row tue is missing"),
        ((), {"cap": pd.Series([1, 2, 3])}, "does not name each row of X"),
        ((), [4], "known must map"),
        ((3,), {"cap": ROWS.lid}, "per row of X or per entry of cap"),
        ((3,), {"cap": TABLE[["tea", "bun"]]}, "no column for 'jam'"),
        ((3,), {"cap": pd.Series({"tea": 1, "bun": 2})}, "no column for 'jam'"),
    ],
)
def test_bad_known_data_are_named(planners, shape, known, message):
    with pytest.raises(InputError, match=message):
        planners[shape].decide(ROWS, known)


def test_a_call_overrides_the_constructor_and_each_row_is_scored_with_its_own_data():
    fitted = planner((), known={"cap": "lid"})
    result = fitted.evaluate(ROWS, [100, 2, 100])
    assert result.values.tolist() == pytest.approx([5, 2, 7])
    assert result.known == {"cap": [5, 6, 7]}
    assert fitted.score(ROWS, [100, 100, 100], known={"cap": 3}) == pytest.approx(3)


def test_a_column_of_known_data_is_no_feature_after_a_fit_on_an_array():
    plan = planner((), HISTORY.to_numpy()).decide(ROWS[["lid", "heat"]], {"cap": "lid"})
    np.testing.assert_allclose(plan, BY_ROW)
