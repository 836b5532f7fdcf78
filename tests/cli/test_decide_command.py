import re
import runpy

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import LinearRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from leopt import Empirical, PointForecast, Prescriber, Residuals
from leopt.examples import restaurant, wyndor
from leopt.forecast.default_pipeline import default_pipeline
from leopt.forecast.given_forecast import GivenForecast
from leopt.forecast.local_weights.forecaster import LocalWeights
from leopt.forecast.random_coefficients import RandomCoefficients
from leopt.forecast.time_series.forecaster import TimeSeries

ITEMS = ["fish", "[red]"]
DECIDE = "decide shop.py history.csv --for next.csv --forecaster residuals"  # a later --forecaster wins


def encoded(*steps):
    one_hot = OneHotEncoder(handle_unknown="ignore", sparse_output=False)
    return make_pipeline(make_column_transformer((one_hot, ["sky"]), remainder="passthrough"), *steps)


def values(result):
    return pd.DataFrame(result["decisions"]).to_numpy()


@pytest.fixture
def days(leopt):
    """40 days of history and the 3 that follow, also as files."""
    rng = np.random.default_rng(0)
    table = pd.DataFrame(
        {
            "day": pd.date_range("2024-01-01", periods=43),
            "sky": rng.choice(["fog", "sun"], 43),
            "heat": rng.normal(15, 5, 43).round(1),
        }
    )
    mean = 10 + table["heat"] + 8 * (table["sky"] == "sun")
    table[ITEMS] = rng.poisson(mean.to_numpy()[:, None], (43, 2))
    table[:40].to_csv("history.csv")
    table[40:].drop(columns=ITEMS).assign(room=[20, 30, 40]).to_csv("next.csv", index=False)
    return table


def test_outlook_is_shown_and_saved(leopt, days):
    command = f"{DECIDE} --known shelf=room --outlook --resamples 10 --confidence 0.9"
    leopt(f"{command} --out plan.csv")
    plan = pd.read_csv("plan.csv")
    assert (plan["outlook_lower"] < plan["outlook_expected"]).all()
    assert (plan["outlook_expected"] < plan["outlook_upper"]).all()
    result = leopt.json(command)
    assert (result["outlook"]["confidence"], result["outlook"]["resamples"]) == (0.9, 10)
    assert result["outlook"]["predicted"] == result["objective"]
    assert_allclose(result["outlook"]["outcome_upper"], plan["outlook_outcome_upper"])


@pytest.mark.parametrize(
    ("options", "forecaster"),
    [
        ("", Residuals(encoded(LinearRegression()))),
        ("--residuals empirical", Residuals(encoded(LinearRegression()), kind="empirical")),
        ("--forecaster point --regressor ridge", PointForecast(encoded(StandardScaler(), Ridge()))),
        ("--regressor forest --seed 3", Residuals(encoded(RandomForestRegressor(random_state=3)))),
        ("--forecaster empirical", Empirical()),
        ("--residuals jackknife+", Residuals(encoded(LinearRegression()), kind="jackknife+")),
        ("--normal --outliers", Residuals(encoded(LinearRegression()), normal=True, outliers=True)),
        ("--scale", Residuals(encoded(LinearRegression()), scale=True)),
        ("--forecaster coefficients --additive", RandomCoefficients(encoded(), additive=True)),
        ("--forecaster coefficients --uncorrelated", RandomCoefficients(encoded(), correlated=False)),
        ("--forecaster local --local kernel", LocalWeights("kernel")),
    ],
)
def test_decisions_are_those_of_the_api(leopt, days, options, forecaster):
    X = days[["sky", "heat"]]
    planner = Prescriber(runpy.run_path("shop.py")["problem"], forecaster).fit(X[:31], days[ITEMS][:31])
    options += " --calendar none" * forecaster.tags.uses_features
    expected, result = planner.decide(X[40:]), leopt.json(f"{DECIDE} --rows 31 {options}")
    assert_allclose(values(result), expected)
    assert_allclose(result["objective"], expected.attrs["objective"])


def test_roles_and_decisions_are_shown(leopt, days):
    shown = leopt(DECIDE).stdout
    for line in [
        r"Targets +fish, \[red\]",
        "Numeric features +heat",
        "Category features +sky",
        "Dates +day",
        "Calendar features +weekday of day",
        r"Row labels \(not features\) +\(unnamed\)",
        r"day +fish +\[red\] +Expected",
        r"2024-02-12 +\d",
    ]:
        assert re.search(f"(?m)^{line}", shown)
    assert leopt.json(f"{DECIDE} --category heat --drop SKY")["roles"]["heat"] == "category"


def test_a_spreadsheet_export_gives_the_same_decisions(leopt, days):
    expected = values(leopt.json(f"{DECIDE} --rows 31"))
    shuffled = days[:40].sample(frac=1, random_state=0).rename(columns=lambda name: f" {name.upper()}")
    text = shuffled.to_csv(sep=";", decimal=",", date_format="%d.%m.%Y", index=False)
    leopt.write("history.csv", f"\ufeffSales, 2024\n\n{text};;;;\n")
    assert_allclose(values(leopt.json(f"{DECIDE} --rows 31 --time day")), expected)


def shop(forecaster, **options):
    return Prescriber(runpy.run_path("shop.py")["problem"], forecaster, **options)


def test_dates_gaps_and_closed_days(leopt, days):
    days["open"] = days.index % 9 != 4
    days.loc[[3, 41], "heat"], days.loc[5, "sky"] = np.nan, np.nan
    written = days.astype(dict.fromkeys(ITEMS, object))
    written.loc[~days["open"], ITEMS] = "closed"
    written[:40].sample(frac=1, random_state=0).to_csv("history.csv", index=False, date_format="%d/%m/%Y")
    days[40:].to_csv("next.csv", index=False, date_format="%d/%m/%Y")  # 10/02/2024 to 12/02/2024
    X = days.drop(columns=ITEMS)
    planner = shop(Residuals(default_pipeline()), time="day", observed="open").fit(X[:40], days[ITEMS][:40])
    result = leopt.json(f"{DECIDE} --time day --observed open")
    assert (result["calendar"], result["training_rows"]) == (["weekday of day"], 36)
    assert_allclose(values(result), planner.decide(X[40:]))


def test_the_date_can_be_the_only_feature(leopt, days):
    days[ITEMS] = 10 + days["day"].dt.day_of_week.to_numpy()[:, None] * [1, 2]
    days[:40][["day", *ITEMS]].to_csv("history.csv", index=False)
    for options in "", "--time day":
        assert_allclose(values(leopt.json(f"{DECIDE} {options}")), days[ITEMS][40:])


def test_a_given_forecast(leopt, days):
    days["fish_hat"], days["[red]_hat"] = days["heat"] + 12, days["heat"] + 15
    days[:40].to_csv("history.csv")
    days[40:].drop(columns=ITEMS).to_csv("next.csv")
    planner = shop(GivenForecast("{}_hat", errors="relative")).fit(days[:40], days[ITEMS][:40])
    result = leopt.json(f"{DECIDE} --forecaster given --forecast {{}}_hat --relative")
    assert_allclose(values(result), planner.decide(days[40:]))


def test_a_time_series(leopt, days):
    source = leopt.read("shop.py").replace("(2, nonneg", "(3, nonneg").replace(", labels=labels", "")
    leopt.write("shop.py", source)
    days[:40][["day", "heat", "fish"]].to_csv("history.csv", index=False)
    X = days[["day", "heat"]]
    planner = shop(TimeSeries("smoothing", season=1), time="day").fit(X[:40], days["fish"][:40])
    options = "--forecaster series --smoothing --season 1 --target fish"
    result = leopt.json(f"{DECIDE} {options} --time day")
    assert_allclose(values(result), planner.decide(X[40:]))
    assert result["labels"] == {"day": ["2024-02-10"]}
    assert_allclose(values(leopt.json(f"{DECIDE} {options} --drop day")), values(result))
    assert values(leopt.json(f"decide shop.py history.csv {options} --time day --drop heat")).shape == (1, 3)
    assert "add --time day" in leopt.error(f"{DECIDE} {options}")


@pytest.mark.parametrize("pooling", ["pooled", "per_series"])
def test_a_long_table(leopt, days, pooling):
    long = days.melt(["day", "sky", "heat"], var_name="item", value_name="demand").sample(
        frac=1, random_state=0
    )
    past, coming = long[long["day"] < days["day"][31]], long[long["day"] > days["day"][39]]
    long[long["day"] <= days["day"][39]].to_csv("history.csv", index=False)
    coming.assign(room=45).to_csv("next.csv", index=False)
    planner = shop(Residuals(), time="day", keys="item", pooling=pooling, max_scenarios=12)
    expected = planner.fit(past.drop(columns="demand"), past["demand"]).decide(coming, {"shelf": 45})
    command = f"{DECIDE} --time day --keys item --rows 31 --pooling {pooling} --max-scenarios 12"
    result = leopt.json(f"{command} --known shelf=room --jobs 2 --out plan.csv")
    assert_allclose(result["objective"], expected.attrs["objective"])
    assert_allclose(pd.read_csv("plan.csv", index_col="day").loc[expected.index.astype(str)], expected)
    assert re.search(r"Expected +Reduced\n.*\n2024-02-10", leopt(command).stdout)


def test_targets_in_a_second_file(leopt, days):
    expected = values(leopt.json(DECIDE))
    days[:40].drop(columns=ITEMS).to_csv("history.csv", index=False)
    targets = days[["day", *reversed(ITEMS)]]
    targets[:40].to_csv("y.csv", index=False)
    assert_allclose(values(leopt.json(f"{DECIDE} --targets y.csv")), expected)
    targets[1:41].to_csv("y.csv", index=False)
    assert "line 2: y.csv has no row with day '2024-01-01'" in leopt.error(f"{DECIDE} --targets y.csv")
    targets.to_csv("y.csv", index=False)
    assert "y.csv, line 42: history.csv has no row" in leopt.error(f"{DECIDE} --targets y.csv")


def test_a_model_without_labels_needs_its_targets_named(leopt, days):
    expected = values(leopt.json(DECIDE))
    leopt.write("shop.py", leopt.read("shop.py").replace(", labels=labels", ""))
    assert "--target COL" in leopt.error(DECIDE)
    assert_allclose(values(leopt.json(f"{DECIDE} --target [red] --target fish")), expected[:, ::-1])
    for command in (
        f"{DECIDE} --target [red] fish",
        DECIDE.replace("decide", "decide --target [red]") + " --target=fish",
    ):
        assert_allclose(values(leopt.json(command)), expected[:, ::-1])


def test_known_from_a_number_or_a_column(leopt, days):
    assert_allclose(values(leopt.json(f"{DECIDE} --known shelf=25")).sum(axis=1), 25)
    assert_allclose(values(leopt.json(f"{DECIDE} --known shelf=Room")).sum(axis=1), [20, 30, 40])


def test_a_known_vector_from_a_list_or_from_columns(leopt, days):
    source = leopt.read("shop.py").replace("cp.sum(order) <= shelf", "order <= shelf")
    leopt.write("shop.py", source.replace('nonneg=True, name="shelf", value=1000', '2, name="shelf"'))
    leopt.write("next.csv", "sky,heat,a,b\nsun,20,1,2\nfog,20,3,4\n")
    assert_allclose(values(leopt.json(f"{DECIDE} --known shelf=5,6")), [[5, 6], [5, 6]])
    assert_allclose(values(leopt.json(f"{DECIDE} --known shelf=b,a")), [[2, 1], [4, 3]])
    assert "--known shelf=" in leopt.error(DECIDE)


@pytest.mark.parametrize("name", ["plan.csv", "plan.json"])
def test_evaluate_reads_what_decide_saved(leopt, days, name):
    leopt.write("next.csv", "day\n2024-03-01\n")
    decided = leopt.json(f"{DECIDE} --forecaster empirical --out {name}")
    evaluated = leopt.json(f"evaluate shop.py --decision {name} --scenarios history.csv")
    assert evaluated["mean"] == pytest.approx(decided["objective"][0])
    assert "2024-03-01" in leopt.read(name)


def test_many_rows_are_cut_short_on_screen_but_not_in_the_file(leopt, days):
    shown = leopt("decide shop.py history.csv --for history.csv --forecaster point --out plan.csv").stdout
    assert "The first 20 of 40 decisions" in shown
    assert len(pd.read_csv("plan.csv")) == 40


@pytest.mark.parametrize(
    ("file", "text", "message"),
    [
        ("next.csv", "sky\nsun\n", "next.csv has no column 'heat', a feature in history.csv"),
        ("next.csv", "sky,heat\nsun,warm\n", "next.csv, line 2, column 'heat': 'warm' is not"),
        ("history.csv", "heat,fish,[red]\n1,2,3\nhot,2,3\n5,6,7\n", "line 3, column 'heat': 'hot' is not"),
        ("history.csv", "heat,fish,[red]\n1,2,3\n4,,3\n", "line 3, column 'fish': the value is missing"),
        ("history.csv", "heat,fish\n1,2\n4,3\n", "no column for '[red]'"),
        ("history.csv", "fish,[red]\n1,2\n4,3\n", "no features to forecast from"),
    ],
)
def test_bad_tables_are_refused_before_fitting(leopt, days, monkeypatch, file, text, message):
    monkeypatch.delattr(Prescriber, "fit")
    leopt.write(file, text)
    assert message in leopt.error(DECIDE)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("", "needs 'sky', 'heat' for each decision"),
        ("--for next.csv --out next.csv", "is an input"),
        ("--drop rain", "no column 'rain' for --drop"),
        ("--drop fish", "already has the role 'target'"),
        ("--rows 41", "history.csv has 40 rows"),
        ("--forecaster empirical --regressor forest", "does not apply"),
        ("--calendar season", "--calendar must be"),
        ("--calendar month --drop day", "needs a column of dates"),
        ("--keys sky", "--keys needs --time"),
        ("--observed sky", "is not 1 or 0"),
        ("--forecaster given", "needs a column of forecasts"),
        ("--for next.csv --pooling shared", "--pooling shared needs keys"),
        ("--residuals large", "must be one of"),
        ("--forecaster empirical --known shelf=room", "no --for table"),
    ],
)
def test_bad_options(leopt, days, options, message):
    assert message in leopt.error(f"decide shop.py history.csv {options}")


def test_controls_stay_in_the_hull_unless_told(leopt):
    leopt.write("ads.csv", "TV,Radio,Sales\n10,2,4.5\n20,2,5.5\n10,6,4.6\n20,6,5.7\n15,4,5\n")
    command = ("decide", wyndor.__file__, "ads.csv", "--control", "tv=tv", "--control", "Radio=radio")
    inside = leopt.json(*command)
    assert inside["decisions"] == [pytest.approx({"tv": 20, "radio": 2})]
    assert leopt.json(*command, "--no-hull")["decisions"][0]["tv"] > 50
    assert "--no-hull" in leopt(*command).stdout


@pytest.mark.parametrize(
    ("option", "expected"),
    [
        ("--forecaster=point", [173.3692, 26.6308, 41.34768]),
        ("--residuals=empirical", [184.8344, 15.1656, 40.85497]),
        ("--residuals=auto", [185.0294, 14.9706, 40.76649]),
    ],
)
def test_advertising(leopt, data, option, expected):
    command = f"decide {option} --control TV=tv --control Radio=radio --drop Newspaper --rows 100"
    result = leopt.json(command, wyndor.__file__, data / "advertising" / "Advertising.csv")
    assert_allclose([*values(result)[0], *result["objective"]], expected, atol=1e-4)


@pytest.mark.parametrize(
    ("option", "forecaster"),
    [
        ("--forecaster=point", PointForecast(restaurant.encoded(LinearRegression()))),
        ("--time=date --forecaster=residuals", Residuals(restaurant.encoded(LinearRegression()))),
        ("--regressor=forest", Residuals(restaurant.encoded(RandomForestRegressor()))),
        ("--residuals=empirical", Residuals(restaurant.encoded(LinearRegression()), kind="empirical")),
    ],
)
def test_restaurant(leopt, data, option, forecaster):
    features, targets = data / "demand" / "yaz_data.csv", data / "demand" / "yaz_target.csv"
    X, Y = restaurant.history(features, targets)
    expected = Prescriber(restaurant.problem, forecaster).fit(X[:574], Y[:574]).decide(X[574::50])
    pd.read_csv(features)[574::50].to_csv("next.csv", index=False)
    result = leopt.json(
        f"decide {option} --rows 574 --for next.csv", restaurant.__file__, features, "--targets", targets
    )
    assert_allclose(values(result), expected, atol=1e-6)


def test_a_time_series_takes_a_missing_covariate(leopt, days):
    days.loc[[3, 17], "heat"] = np.nan
    days[:40].to_csv("history.csv")
    days[40:41].drop(columns=ITEMS).to_csv("next.csv", index=False)
    table, problem = days.set_index("day"), runpy.run_path("shop.py")["problem"]
    X = table[["sky", "heat"]]
    expected = Prescriber(problem, TimeSeries(fill=True)).fit(X[:40], table[ITEMS][:40]).decide(X[40:41])
    assert_allclose(values(leopt.json(DECIDE, "--forecaster", "series", "--time", "day")), expected)
