"""Whatever is done to a plan, each row keeps its own figures or has none."""

import json
import pickle

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest

import leopt

pytestmark = pytest.mark.filterwarnings("ignore:The inplace keyword")

PRICES = [5.0, 9.0, 7.0, 3.0, 8.0, 6.0]
INDEXES = {
    "numbers": pd.RangeIndex(6),
    "dates": pd.date_range("2025-03-01", periods=6, tz="Europe/Oslo"),
    "repeated": pd.Index(list("aabbcc")),
    "levels": pd.MultiIndex.from_product([["north", "south"], [1, 2, 3]]),
}


def decided(index, shelf=1000.0):
    """The column `price` travels with each row, and so tells independently which row it is."""
    order = cp.Variable(nonneg=True, name="order")
    demand = cp.Parameter(name="demand")
    price = cp.Parameter(nonneg=True, name="price")
    model = cp.Problem(cp.Maximize(price * cp.minimum(order, demand) - order), [order <= shelf])
    planner = leopt.Prescriber(leopt.from_cvxpy(model, order, demand), leopt.Empirical())
    planner.fit(None, pd.Series(np.arange(100.0, 200.0), name="demand"))
    return planner.decide(pd.DataFrame({"price": PRICES}, index), known={"price": "price"})


def in_place(name, *args, **options):
    def change(plan):
        getattr(plan, name)(*args, inplace=True, **options)
        return plan

    return change


def enlarged(plan):
    plan.index = range(6)
    plan.loc[6] = plan.iloc[0]
    return plan


FOLLOWED = {
    "slice": lambda plan: plan.iloc[3:],
    "reversed": lambda plan: plan[::-1],
    "mask": lambda plan: plan[plan.price > 6],
    "nothing": lambda plan: plan[plan.price > 60],
    "query": lambda plan: plan.query("price < 8"),
    "sorted": lambda plan: plan.sort_values("price"),
    "by label": lambda plan: plan.sort_index(ascending=False),
    "renumbered": lambda plan: plan.sort_values("price").reset_index(drop=True).tail(4),
    "ignoring labels": lambda plan: plan.sort_index(ascending=False, ignore_index=True),
    "sampled": lambda plan: plan.sample(9, replace=True, random_state=0, ignore_index=True),
    "swapped labels": lambda plan: plan.set_axis(plan.index[::-1]).sort_index(),
    "renamed": lambda plan: plan.rename(index={0: 1, 1: 0}),
    "new index": lambda plan: plan.set_index("price", drop=False).sort_index(),
    "reindexed": lambda plan: plan.reset_index(drop=True).reindex([4, 0, 2]),
    "rounded": lambda plan: plan.round().nlargest(3, "price"),
    "columns": lambda plan: plan[["price"]].iloc[[5, 1]],
    "group": lambda plan: plan.groupby(plan.price.to_numpy() > 6).get_group(True),
    "stacked": lambda plan: pd.concat([plan[4:], plan[:4]]),
    "doubled": lambda plan: pd.concat([plan, plan], ignore_index=True),
    "pickled": lambda plan: pickle.loads(pickle.dumps(plan))[::-1],
    "sorted in place": in_place("sort_values", "price"),
    "renumbered in place": in_place("sort_values", "price", ignore_index=True),
    "filtered in place": in_place("query", "price > 6"),
}
DROPPED = {
    "shifted": lambda plan: plan.shift(1),
    "enlarged": enlarged,
    "unknown label": lambda plan: plan.reset_index(drop=True).reindex([1, 9]),
    "transposed": lambda plan: plan.T,
    "one column": lambda plan: plan["order"].sort_values(),
    "one row": lambda plan: plan.iloc[2],
    "summary": lambda plan: plan.describe(),
    "side by side": lambda plan: pd.concat([plan.reset_index(drop=True)] * 2, axis=1),
}


@pytest.fixture(scope="module", params=INDEXES)
def whole(request):
    return decided(INDEXES[request.param]).assign(price=PRICES)


@pytest.mark.parametrize("change", FOLLOWED)
def test_figures_follow_their_rows(whole, change, tmp_path):
    objective = dict(zip(PRICES, whole.attrs["objective"], strict=True))
    part = FOLLOWED[change](whole.copy())
    expected = [objective[price] for price in part.price]
    assert part.attrs["objective"] == expected
    assert json.loads(json.dumps(part.attrs))["known"] == {"price": list(part.price)}
    leopt.save(part, tmp_path / "plan.json")
    assert leopt.load(tmp_path / "plan.json").objective == expected


@pytest.mark.parametrize("change", DROPPED)
def test_figures_that_cannot_follow_are_dropped(whole, change, tmp_path):
    part = DROPPED[change](whole.copy())
    assert "objective" not in part.attrs
    assert "price" not in part.attrs.get("known", {})
    with pytest.raises(leopt.InputError):
        leopt.save(part, tmp_path / "plan.json")


def test_an_edited_decision_is_saved_without_the_figures_of_the_original(whole, tmp_path):
    edited = whole.assign(order=whole.order.clip(upper=186))[["price", "order"]]
    leopt.save(edited, tmp_path / "plan.json")
    saved = leopt.load(tmp_path / "plan.json")
    assert saved.status == ["optimal", "edited", "optimal", "optimal", "edited", "optimal"]
    assert saved.objective[:2] == [whole.attrs["objective"][0], None]
    assert saved.gap[1] is None
    assert "2 of 6 rows were edited" in saved.notes[-1]


def test_a_column_that_load_could_not_read_is_refused(whole, tmp_path):
    with pytest.raises(leopt.InputError, match="Drop remark"):
        leopt.save(whole.assign(remark="rush"), tmp_path / "plan.json")


def test_equal_decisions_are_not_mistaken_for_each_other():
    plan = decided(INDEXES["numbers"], shelf=50.0)
    assert plan["order"].nunique() == 1
    profits = [50 * (price - 1) for price in reversed(PRICES)]
    for turned in plan[::-1].reset_index(drop=True), plan.sort_index(ascending=False, ignore_index=True):
        assert turned.attrs["objective"] == pytest.approx(profits)
    assert "objective" not in plan.set_axis(INDEXES["repeated"])[::-1].attrs


def test_a_plan_that_came_back_from_parquet_is_not_saved_with_doubtful_figures(tmp_path):
    decided(INDEXES["numbers"]).to_parquet(tmp_path / "plan.parquet")
    with pytest.raises(leopt.InputError, match="no longer be matched"):
        leopt.save(pd.read_parquet(tmp_path / "plan.parquet")[::-1], tmp_path / "plan.json")
