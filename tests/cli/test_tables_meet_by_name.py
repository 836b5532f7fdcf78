"""Second tables, known parameters, probabilities and times, against answers that are plain from the data."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

ITEMS = ["fish", "[red]"]
DECIDE = "decide shop.py history.csv --for next.csv --forecaster residuals"
LONG = f"{DECIDE} --time day --keys item"
WEEK = np.array([30, 32, 34, 40, 60, 90, 10])


def orders(result):
    return pd.DataFrame(result["decisions"]).to_numpy()


def shuffled(table, seed=0):
    return table.sample(frac=1, random_state=seed)


@pytest.fixture
def sales(leopt):
    """A long table in which 200 fish and 20 of the other are sold, and ten more for each degree."""
    table = pd.DataFrame({"day": pd.date_range("2025-03-01", periods=24).repeat(2), "item": ITEMS * 24})
    table["heat"] = np.random.default_rng(0).normal(0, 0.3, 24).round(2).repeat(2)
    table["demand"] = np.tile([200, 20], 24) + 10 * table["heat"]
    table.drop(columns="demand").to_csv("history.csv", index=False)
    leopt.write("next.csv", "day,item,heat\n2025-03-25,[red],0\n2025-03-25,fish,0\n")
    return table


def test_targets_meet_their_features_by_date_and_key(leopt, sales):
    targets = shuffled(sales.drop(columns="heat"))
    targets.assign(item=targets["item"].str.upper()).to_csv("y.csv", index=False, date_format="%d.%m.%Y")
    assert_allclose(orders(leopt.json(f"{LONG} --targets y.csv")), [[200, 20]], atol=0.5)


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (
            [0, 1, 2, *range(4, 48)],
            "history.csv, line 5: y.csv has no row with day '2025-03-02' and item '[red]'",
        ),
        ([*range(48), 0], "y.csv, line 50: the two tables' rows cannot be paired"),
    ],
)
def test_a_row_without_one_partner_is_named(leopt, sales, rows, message):
    sales.iloc[rows].to_csv("y.csv", index=False)
    assert message in leopt.error(f"{LONG} --targets y.csv")


@pytest.fixture
def wide(leopt):
    """The demands are 50 and 30, and twice the heat more."""
    heat = np.random.default_rng(1).normal(0, 3, 30).round(1)
    leopt.write("next.csv", "heat\n5\n")
    return pd.DataFrame({"heat": heat, "fish": 50 + 2 * heat, "[red]": 30 + 2 * heat})


DAYS = pd.date_range("2025-01-01", periods=30)


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        ({"day": DAYS}, {"Day": DAYS}),
        ({"day": DAYS}, {"sold on": DAYS}),
        ({"id": np.arange(30)}, {"id": np.arange(30)}),
        ({"ticket": [f"t{n}" for n in range(30)]}, {"ticket": [f"T{n}" for n in range(30)]}),
        (
            {"day": DAYS[:15].repeat(2), "till": [1, 2] * 15},
            {"till": [1, 2] * 15, "day": DAYS[:15].repeat(2)},
        ),
    ],
)
def test_targets_meet_by_whatever_identifies_a_row(leopt, wide, ours, theirs):
    wide[["heat"]].assign(**ours).to_csv("history.csv")
    shuffled(wide[ITEMS].assign(**theirs)).reset_index(drop=True).to_csv("y.csv")
    leopt.write("next.csv", "heat,till\n5,1\n")
    assert_allclose(orders(leopt.json(f"{DECIDE} --targets y.csv")), [[60, 40]], atol=1e-4)


def test_tables_that_share_no_identity_meet_by_position(leopt, wide):
    wide[["heat"]].to_csv("history.csv", index=False)
    wide.assign(heat=wide["heat"].round()).to_csv("y.csv", index=False)
    assert_allclose(orders(leopt.json(f"{DECIDE} --targets y.csv")), [[60, 40]], atol=1e-4)
    wide[1:].to_csv("y.csv", index=False)
    assert "has 30 rows but y.csv has 29" in leopt.error(f"{DECIDE} --targets y.csv")


@pytest.mark.parametrize("options", ["", "--drop shelf", "--forecaster empirical"])
def test_a_column_with_a_known_parameters_name_sets_it(leopt, wide, options):
    wide.assign(shelf=np.arange(70, 100)).to_csv("history.csv", index=False)
    leopt.write("next.csv", "heat,Shelf\n5,12\n5,25\n")
    result = leopt.json(f"{DECIDE} {options}")
    assert_allclose(orders(result).sum(axis=1), [12, 25])
    assert sum("shelf" in note for note in result["notes"]) == 1
    assert_allclose(orders(leopt.json(f"{DECIDE} {options} --known shelf=7")).sum(axis=1), 7)


@pytest.mark.parametrize("options", ["", "--drop shelf"])
def test_compare_takes_each_rows_own_known_value(leopt, wide, options):
    shelf = np.arange(30) % 4 + 5
    shuffled(wide.assign(shelf=shelf, day=DAYS)).to_csv("history.csv", index=False)
    result = leopt.json(f"compare shop.py history.csv --time day --cv 0.3 --candidate point {options}")
    assert result["known"]["shelf"] == list(shelf[21:])
    assert not any("does not" in note for note in result["notes"])


@pytest.fixture
def shelves(leopt):
    """A shelf for each item."""
    source = leopt.read("shop.py").replace("cp.sum(order) <= shelf", "order <= shelf")
    source = source.replace('nonneg=True, name="shelf", value=1000', '2, name="shelf", value=[1e3, 1e3]')
    leopt.write("shop.py", source.replace('"order": items', '"shelf": items, "order": items'))


@pytest.mark.usefixtures("shelves")
@pytest.mark.parametrize(
    "header", ["shelf[[red]],shelf[fish]", "shelf_red,shelf_fish", "Red shelf,Fish shelf"]
)
def test_columns_named_for_a_known_parameters_entries_set_them(leopt, wide, header):
    wide.to_csv("history.csv", index=False)
    leopt.write("next.csv", f"heat,{header}\n5,3,4\n")
    assert_allclose(orders(leopt.json(DECIDE)), [[4, 3]])
    leopt.write("next.csv", f"heat,{header.split(',')[0]}\n5,3\n")
    assert "no column sets shelf[fish]" in leopt.error(DECIDE)


@pytest.mark.usefixtures("shelves")
def test_a_long_table_sets_a_known_parameter_by_key(leopt, sales):
    sales.to_csv("history.csv", index=False)
    leopt.write("next.csv", "day,item,heat,shelf\n2025-03-25,[red],0,3\n2025-03-25,fish,0,4\n")
    assert_allclose(orders(leopt.json(LONG)), [[4, 3]])


def test_scenarios_set_a_known_parameter_only_if_they_agree(leopt):
    solve = "solve shop.py --scenarios cases.csv"
    leopt.write("cases.csv", "fish,[red],shelf\n10,0,6\n20,0,6\n")
    assert leopt.json(solve)["decision"]["order"] == pytest.approx([6, 0])
    leopt.write("cases.csv", "fish,[red],shelf\n10,0,6\n20,0,7\n")
    assert "cases.csv, line 3: shelf is a known parameter" in leopt.error(solve)
    assert leopt.json(f"{solve} --known shelf=4 --out best.json")["decision"]["order"] == pytest.approx(
        [4, 0]
    )
    assert leopt.json("verify shop.py --scenarios cases.csv --decision best.json")["known"] == {"shelf": 4}


def write_cases(leopt, name, numbers):
    pd.DataFrame({"fish": [10, 100, 200], "[red]": 0, name: numbers}).to_csv("cases.csv", index=False)


def fish_ordered(leopt, *options):
    return leopt.json("solve shop.py --scenarios cases.csv", *options)["decision"]["order"][0]


@pytest.mark.parametrize(
    ("name", "numbers"),
    [
        ("Probability", [0.8, 0.1, 0.1]),
        ("prob (%)", [80, 10, 10]),
        ("p", [0.83, 0.08, 0.08]),
        ("weight", [80, 15, 5]),
    ],
)
def test_a_plain_column_of_probabilities_is_used(leopt, name, numbers):
    write_cases(leopt, name, numbers)
    assert fish_ordered(leopt) == pytest.approx(10)
    assert fish_ordered(leopt, "--weights", "none") >= 100


@pytest.mark.parametrize(
    ("name", "numbers"), [("kans", [0.8, 0.1, 0.1]), ("odds", [80, 10, 10]), ("weight", [8, 1, 1])]
)
def test_a_column_that_may_hold_probabilities_is_asked_about(leopt, name, numbers):
    write_cases(leopt, name, numbers)
    assert f"--weights {name}" in leopt.error("solve shop.py --scenarios cases.csv")
    assert fish_ordered(leopt, "--weights", name) == pytest.approx(10)


@pytest.mark.parametrize("numbers", [[0, 1, 0], [0.8, 0.5, 0.1], [1.5, -1, 0.5]])
def test_other_unused_columns_are_no_probabilities(leopt, numbers):
    write_cases(leopt, "rain", numbers)
    assert fish_ordered(leopt) >= 100


def test_a_model_without_labels_takes_no_probabilities_for_an_entry(leopt):
    leopt.write("shop.py", leopt.read("shop.py").replace(", labels=labels", ""))
    leopt.write("cases.csv", "probability,a,b\n0.8,10,0\n0.1,100,0\n0.1,200,0\n")
    assert fish_ordered(leopt) == pytest.approx(10)


def test_a_history_takes_no_probabilities(leopt):
    write_cases(leopt, "probability", [0.8, 0.1, 0.1])
    command = "decide shop.py cases.csv --forecaster empirical"
    assert "--weights probability" in leopt.error(command)
    assert orders(leopt.json(f"{command} --drop probability"))[0, 0] >= 100


@pytest.mark.parametrize("zone", ["America/New_York", "Europe/Lisbon", "Australia/Sydney"])
def test_a_long_table_keeps_its_local_weekdays_across_a_clock_change(leopt, zone):
    days = pd.date_range("2025-01-06", periods=105, tz=zone)
    table = pd.DataFrame(
        {"day": days.repeat(2), "item": ITEMS * 105, "demand": WEEK[days.day_of_week].repeat(2)}
    )
    shuffled(table[:-14]).to_csv("history.csv", index=False)
    shuffled(table[-14:]).drop(columns="demand").to_csv("next.csv", index=False)
    result = leopt.json(LONG)
    assert_allclose(orders(result)[:, 0], WEEK, atol=0.5)
    assert result["labels"] == {"day": list(days[-7:].astype(str))}


def test_an_instant_has_one_decision_however_its_offset_is_written(leopt):
    hours = pd.date_range("2025-06-02", periods=24 * 8, freq="h", tz="America/Chicago")
    pd.DataFrame({"at": hours, "fish": hours.hour + 88 * (hours.hour == 12), "[red]": 0}).to_csv(
        "history.csv", index=False
    )
    for rows in "2025-06-10T17:00Z", "2025-06-10T12:00-05:00\n2025-06-10T19:00+02:00\n2025-06-10T17:00Z":
        leopt.write("next.csv", f"at\n{rows}\n")
        for options in "", "--time at":
            assert_allclose(orders(leopt.json(f"{DECIDE} {options}"))[:, 0], 100, atol=0.5)


def test_a_count_of_weeks_is_a_trend_only_if_the_coming_rows_carry_it_on(leopt):
    week = np.arange(1, 21)
    heat = np.random.default_rng(0).normal(size=20).round(2)
    pd.DataFrame({"week": week, "heat": heat, "fish": 3 * week, "[red]": 0}).to_csv(
        "history.csv", index=False
    )
    leopt.write("next.csv", "week,heat\n21,0\n")
    assert orders(leopt.json(DECIDE))[0, 0] == pytest.approx(63)
    leopt.write("next.csv", "heat\n0\n")
    result = leopt.json(DECIDE)
    assert result["roles"]["week"] == "label"
    assert "'week' counts the rows" in result["notes"][0]


def test_absent_rows_are_unobserved_or_zero(leopt):
    days = pd.date_range("2025-01-01", periods=60)
    rare = pd.DataFrame({"day": days[::4], "item": "fish", "demand": 8})
    pd.concat([rare, pd.DataFrame({"day": days, "item": "[red]", "demand": 5})]).to_csv(
        "history.csv", index=False
    )
    command = "decide shop.py history.csv --time day --keys item --forecaster empirical"
    assert "--missing zero or --missing unobserved" in leopt.error(command)
    assert_allclose(orders(leopt.json(f"{command} --missing zero")), [[0, 5]], atol=1e-6)
    assert_allclose(orders(leopt.json(f"{command} --missing unobserved")), [[8, 5]])
