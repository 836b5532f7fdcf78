"""Censoring, weights, horizons, ladders and given forecasts, against answers that are plain from the data."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import ndtri

ITEMS = ["fish", "[red]"]
DAYS = pd.date_range("2025-01-01", periods=63)
DECIDE = "decide shop.py history.csv"
LONG = "--time day --keys item"
SPREAD = ndtri(2 / 3)  # the shop orders this many deviations above the mean


def orders(result):
    return pd.DataFrame(result["decisions"]).to_numpy()


def as_long(table, value="demand"):
    return table.melt([name for name in table if name not in ITEMS], ITEMS, "item", value)


@pytest.fixture
def days(leopt):
    """Normal demands with means 100 and 50, and deviation 10."""
    table = pd.DataFrame({"day": DAYS[:60]})
    table[ITEMS] = np.random.default_rng(0).normal([100, 50], 10, (60, 2)).round(1)
    table.to_csv("history.csv", index=False)
    return table


@pytest.fixture
def lead_time(leopt):
    """The shop, where one order serves three days."""
    source = leopt.read("shop.py").replace("Parameter(2,", "Parameter((3, 2),")
    source = source.replace("(order, demand)", "(order, cp.sum(demand, axis=0))")
    leopt.write("shop.py", source.replace('"demand": items', '"demand": [[1, 2, 3], items]'))


def test_sold_out_days_raise_the_order_above_what_was_sold(leopt, days):
    is_out = days[ITEMS] > [100, 500]
    sales = days.assign(fish=days["fish"].clip(upper=100), gone=is_out["fish"], never=is_out["[red]"])
    sales.to_csv("history.csv", index=False)
    result = leopt.json(f"{DECIDE} --forecaster empirical --censored gone never")
    assert_allclose(orders(result)[0], days[ITEMS].quantile(2 / 3), atol=3)
    assert orders(result)[0, 0] > 101
    assert (result["roles"]["gone"], result["roles"]["never"]) == ("censored", "censored")

    sales[["day"]].to_csv("history.csv", index=False)
    sales[::-1].to_csv("sales.csv", index=False)
    beside = leopt.json(f"{DECIDE} --forecaster empirical --censored gone never --targets sales.csv")
    assert beside["decisions"] == result["decisions"]


def test_weights_count_rows_and_are_no_feature(leopt):
    leopt.write("history.csv", "weight,fish,[red]\n0.1,30,3\n0.7,10,1\n0.2,20,2\n")
    result = leopt.json(f"{DECIDE} --forecaster empirical --weights weight")
    assert_allclose(orders(result), [[10, 1]])
    assert result["objective"] == pytest.approx([22])
    assert leopt.json(f"{DECIDE} --weights weight")["roles"]["weight"] == "weight"
    leopt.write("history.csv", "weight,fish,[red]\n1,30,3\n-7,10,1\n")
    assert "line 3, column 'weight': a weight must be" in leopt.error(f"{DECIDE} --weights weight")


@pytest.mark.usefixtures("lead_time")
@pytest.mark.parametrize("forecaster", ["auto", "empirical"])
def test_a_horizon_on_wide_and_long_tables(leopt, days, forecaster):
    assert "add --horizon 3" in leopt.error(DECIDE)
    command = f"{DECIDE} --horizon 3 --forecaster {forecaster}"
    wide = leopt.json(command)
    deviation = 10 * 3**0.5
    assert_allclose(orders(wide)[0], 3 * days[ITEMS].mean() + SPREAD * deviation, atol=deviation)

    as_long(days).to_csv("history.csv", index=False)
    coming = as_long(pd.DataFrame({"day": DAYS[60:], **dict.fromkeys(ITEMS, 0)})).drop(columns="demand")
    coming[::-1].to_csv("next.csv", index=False)
    long = leopt.json(f"{command} {LONG} --for next.csv")
    assert_allclose(orders(long), orders(wide), atol=3)
    assert long["labels"] == {"day": ["2025-03-02"]}
    coming[:2].to_csv("next.csv", index=False)
    assert "--horizon is 3, but next.csv has 2 periods" in leopt.error(f"{command} {LONG} --for next.csv")


@pytest.mark.usefixtures("lead_time")
def test_compare_scores_whole_horizons(leopt, days):
    as_long(days).to_csv("history.csv", index=False)
    result = leopt.json(f"compare shop.py history.csv {LONG} --horizon 3 --cv 0.2 --candidate history")
    order = np.array(list(result["decisions"][0].values())[1:])
    totals = days[ITEMS][48:].to_numpy().reshape(4, 3, 2).sum(axis=1)
    assert_allclose(
        result["trials"]["history"]["rows"]["validated"], (3 * np.minimum(totals, order) - order).sum(axis=1)
    )


@pytest.fixture
def quantiles(days):
    """The true 10% and 90% quantiles, but for a day without them."""
    for name, mean in zip(ITEMS, (100, 50), strict=True):
        days[f"{name}_lo"] = mean + 10 * ndtri(0.1)
        days[f"{name}_hi"] = mean + 10 * ndtri(0.9)
    days["fish_lo"] = days["fish_lo"].mask(days.index == 4)
    days.to_csv("history.csv", index=False)
    (days[:1].drop(columns=["day", *ITEMS]) + 20).to_csv("next.csv", index=False)
    return "--quantile 0.1={}_lo 0.9=fish_hi,[red]_hi"


def test_quantile_columns_with_and_without_a_history_of_them(leopt, days, quantiles):
    expected = np.array([[120, 70]]) + 10 * SPREAD
    result = leopt.json(f"{DECIDE} --for next.csv {quantiles}")
    assert_allclose(orders(result), expected, atol=2)
    assert result["roles"]["fish_hi"] == "forecast"
    days[ITEMS].to_csv("history.csv", index=False)
    assert_allclose(orders(leopt.json(f"{DECIDE} --for next.csv {quantiles}")), expected, atol=0.2)


def test_compare_takes_quantiles_beside_one_number(leopt, quantiles):
    command = f"compare shop.py history.csv --cv 0.2 {quantiles}"
    result = leopt.json(f"{command} --forecast {{}}_hi --candidate given given:quantile")
    chosen = {row["candidate"]: [row[name] for name in ITEMS] for row in result["decisions"]}
    assert_allclose(chosen["given:quantile"], np.array([100, 50]) + 10 * SPREAD, atol=3)
    assert chosen["given"] != chosen["given:quantile"]
    assert "--quantile needs --candidate given" in leopt.error(command)


def test_sample_paths_are_the_scenarios(leopt, days):
    samples = pd.DataFrame({"day": DAYS[60], "draw": range(4), "fish": [9, 3, 7, 5], "[red]": [1, 2, 3, 4]})
    samples.to_csv("next.csv", index=False)
    wide = leopt.json(f"{DECIDE} --for next.csv --paths draw")
    assert_allclose(orders(wide), [[7, 3]])
    assert (wide["labels"], wide["roles"]["fish"]) == ({"day": ["2025-03-02"]}, "target")

    as_long(days).to_csv("history.csv", index=False)
    as_long(samples, "AutoETS").to_csv("next.csv", index=False)
    command = f"{DECIDE} {LONG} --for next.csv --paths draw"
    assert_allclose(orders(leopt.json(f"{command} --forecast AutoETS")), [[7, 3]])
    assert "--paths needs --forecast COL" in leopt.error(command)


class LastValue:
    """In place of a network: the last value, give or take ten."""

    levels = np.array([0.1, 0.5, 0.9])
    reach = 16
    reads_covariates = False

    def quantiles(self, tasks, leads, is_category):
        return np.array([np.tile(past[-1] + 10 * ndtri(self.levels), (leads, 1)) for past, _ in tasks])


def test_a_pretrained_model_is_loaded_by_its_name(leopt, days, monkeypatch):
    monkeypatch.setattr("leopt.forecast.pretrained.chronos_model", {"models/mine": LastValue()}.get)
    days[ITEMS] = 200 + (days[ITEMS] - [100, 50]).cumsum()
    days.to_csv("history.csv", index=False)
    result = leopt.json(f"{DECIDE} --pretrained models/mine")
    assert_allclose(orders(result)[0], days[ITEMS].iloc[-1] + 10 * SPREAD, atol=3)
    assert (
        leopt.json("compare shop.py history.csv --cv 0.2 --candidate m=pretrained:models/mine")["best"] == "m"
    )


def test_a_price_is_chosen_from_a_ladder(leopt, days):
    source = leopt.read("shop.py").replace(
        "profit = 3", 'price = cp.Parameter(nonneg=True, name="price")\nprofit = price'
    )
    leopt.write("shop.py", source)
    days["tag"] = np.random.default_rng(1).choice([2, 3, 4, 5, 6], 60)
    days[ITEMS] = (days[ITEMS] / [100, 50] + (140 - 20 * days[["tag"]].to_numpy())).round(2)
    days.to_csv("history.csv", index=False)
    # The margin (price - 1) * (141 - 20 * price) is largest near 4.
    result = leopt.json(f"{DECIDE} --control tag=price --ladder tag=2,4,5.5")
    assert_allclose(orders(result), [[61, 61, 4]], atol=5)
    assert (result["forecaster"], result["status"], result["decisions"][0]["price"]) == (
        "auto",
        ["optimal"],
        4,
    )
    days.rename(columns={"tag": "price"}).to_csv("history.csv", index=False)
    assert leopt.json(f"{DECIDE} --ladder price=2,5 --forecaster point")["decisions"][0]["price"] == 5


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--censored sold", "no column 'sold' for --censored"),
        ("--censored fish_hi", "line 2, column 'fish_hi'"),
        ("--weights fish", "already has the role 'target'"),
        ("--horizon 0", "--horizon must be at least 1"),
        ("--horizon 3", "--horizon is 3, but demand has no axis"),
        ("--horizon 2 --ladder fish_hi=1,2", "does not go with --horizon"),
        ("--ladder fish_hi=cheap", "needs a list of numbers"),
        ("--ladder fish_hi=1,2", "--control fish_hi=NAME must name"),
        ("--quantile 0.9={}_hi", "two levels or more"),
        ("--quantile 10={}_lo 90={}_hi", "between 0 and 1"),
        ("--quantile 0.1=fish_lo 0.9=fish_hi", "a column for each of fish, [red]"),
        ("--quantile 0.1={}_hi 0.9={}_hi", "--quantile names the column 'fish_hi' twice"),
        ("--quantile 0.1={} 0.9={}_hi", "which is a target"),
        ("--quantile 0.1={}_lo 0.9={}_hi --relative", "--quantile or --relative, not both"),
        ("--paths draw", "--paths needs --for"),
    ],
)
def test_errors_name_the_option(leopt, quantiles, options, message):
    assert message in leopt.error(f"{DECIDE} {options}")
