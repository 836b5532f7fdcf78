import json
import pickle

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import KFold, PredefinedSplit, RepeatedKFold, TimeSeriesSplit
from sklearn.pipeline import make_pipeline

import leopt
from leopt import Empirical, InputError, PointForecast, Prescriber, Residuals, TimeSeries, compare
from leopt.examples import restaurant, wyndor


def newsvendor(shape=(), maximize=False, must_serve=False, labels=None):
    order, demand = cp.Variable(shape, name="order", nonneg=True), cp.Parameter(shape, name="demand")
    short = cp.Parameter(nonneg=True, name="short", value=4)
    cost = cp.sum(short * cp.pos(demand - order) + cp.pos(order - demand))
    model = cp.Problem(cp.Maximize(-cost) if maximize else cp.Minimize(cost), [order >= demand] * must_serve)
    labels = labels and {"order": labels, "demand": labels}
    return leopt.from_cvxpy(model, first_stage=[order], uncertain=[demand], labels=labels)


def cost(order, demand, short=4):
    return np.maximum(short * (demand - order), order - demand)


def generated(count=120, seed=0):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(count, 2)), 3 * np.arange(count) + 7, ["a", "b"])
    return X, (50 + 6 * X["a"] + rng.normal(size=count)).rename("demand")


class Always:
    def __init__(self, order):
        self.order = order

    def fit(self, X, Y):
        pass

    def decide(self, X):
        return np.full(len(X), self.order)


class Spy(Always):
    folds = None

    def fit(self, X, Y):
        self.train = X

    def decide(self, X):
        Spy.folds.append((self.train, X))
        return super().decide(X)


def folds_of(X, Y, **options):
    Spy.folds = []
    return compare(PROBLEM, [Spy(50)], X, Y, **options), Spy.folds


PROBLEM, (X, Y) = newsvendor(), generated()
THREE = {"history": Empirical(), "point": PointForecast(), "residuals": Residuals()}
DATES = pd.date_range("2024-01-01", periods=len(X))


@pytest.fixture(scope="module")
def study():
    return compare(PROBLEM, THREE, X, Y, cv=3)


def test_each_figure_follows_from_the_prescribers_own_evaluation(study):
    for name, forecaster in THREE.items():
        planners = [
            (Prescriber(PROBLEM, forecaster).fit(X.iloc[a], Y.iloc[a]), b) for a, b in KFold(3).split(X)
        ]
        plans = [planner.decide(X.iloc[b]) for planner, b in planners]
        values = cost(pd.concat(plans)["order"], Y)
        predicted = np.mean([plan.attrs["objective"] for plan in plans])
        row = study.table.loc[name]
        np.testing.assert_allclose(study.values[name], values)
        assert (row.validated, row.predicted) == pytest.approx((values.mean(), predicted))
        assert row.generalization_error == pytest.approx(predicted - values.mean())
        assert row.optimization_error == pytest.approx(values.mean() - study.table["validated"].min())
        assert row.gap_closed == pytest.approx(1 - values.mean() / study.table.validated["history"])
        assert row.upper - row.validated > 1.96 * values.sem()
    assert (study.best, study.tied, study.perfect_foresight) == ("residuals", [], pytest.approx(0))
    assert list(study.table["flagged"]) == [False, True, False]
    np.testing.assert_allclose(
        study.trials["point"].residuals["demand"], Y - study.trials["point"].decisions.order
    )


@pytest.mark.parametrize("cv", [5, 40])
def test_a_correct_model_seldom_fails_the_test_of_the_mean(cv):
    studies = [compare(PROBLEM, [Residuals()], *generated(40, seed), cv=cv) for seed in range(40 // cv + 1)]
    assert sum(one.tests.rejected["Residuals", "mean"] for one in studies) <= 1


def test_a_correct_model_is_not_flagged_for_what_the_f_test_makes_of_skewed_costs():
    studies = [compare(PROBLEM, [Residuals()], *generated(120, seed), cv=0.5) for seed in range(20)]
    assert sum(one.tests["rejected"].any() for one in studies) >= 3
    assert sum(one.table["flagged"].any() for one in studies) <= 1


def test_an_exact_forecast_is_not_flagged_for_its_rounding():
    assert not compare(PROBLEM, [PointForecast()], X, 50 + X["a"] / 3, cv=2).table["flagged"].any()


def test_a_tail_of_less_than_one_row_rules_nothing_out():
    found = compare(PROBLEM, THREE, X, Y, cv=0.25, risk=leopt.CVaR(0.99))
    assert len(found.tied) == 2
    assert np.isinf(found.table[["lower", "upper"]]).all(axis=None)
    assert "holds only 0.3 of the held-out values" in found.notes[0]
    assert "too little data for an interval" in found.to_html()


def test_maximizing_mirrors_minimizing(study):
    mirror = compare(newsvendor(maximize=True), THREE, X, Y, cv=3)
    for ours, theirs in [("validated",) * 2, ("lower", "upper"), ("outcome_lower", "outcome_upper")]:
        np.testing.assert_allclose(mirror.table[ours], -study.table[theirs])
    same = ["status", "optimization_error", "gap_closed", "failed_tests"]
    pd.testing.assert_frame_equal(mirror.table[same], study.table[same])
    pd.testing.assert_frame_equal(mirror.pairs, study.pairs)
    pd.testing.assert_frame_equal(mirror.tests, study.tests)


def test_equal_candidates_are_tied_and_names_stay_text():
    found = compare(PROBLEM, {"<script>": Residuals(), "\x1b[31m$x_{": Residuals()}, X, Y, cv=0.5)
    assert (found.best, found.tied) == ("<script>", ["\x1b[31m$x_{"])
    assert "cannot separate" in found.verdict
    assert "<script>" not in found._repr_html_()
    assert "\x1b" not in repr(found)


def test_a_study_is_stored_and_does_not_depend_on_the_jobs(study, tmp_path):
    state = np.random.get_state()[1].copy()  # noqa: NPY002
    text = compare(PROBLEM, THREE, X, Y, cv=3, n_jobs=2).to_json(tmp_path / "study.json")
    assert (np.random.get_state()[1] == state).all()  # noqa: NPY002
    assert text == study.to_json() == (tmp_path / "study.json").read_text()
    record = json.loads(text, parse_constant=pytest.fail)
    assert (record["format"], record["best"], record["table"][0]["candidate"]) == (
        1,
        "residuals",
        "residuals",
    )
    assert repr(pickle.loads(pickle.dumps(study))) == repr(study)


@pytest.mark.parametrize(("cv", "gap"), [(4, 0), (3, 5), (0.25, 2), (TimeSeriesSplit(3), 0)])
def test_folds_run_forward_whatever_the_order_of_the_rows(cv, gap):
    table = X.assign(date=DATES[:60].repeat(2)).sample(frac=1, random_state=0)
    found, folds = folds_of(table, Y[table.index], time="date", cv=cv, gap=gap)
    assert {(test.date.min() - train.date.max()).days for train, test in folds} == {gap + 1}
    assert found.values.index.is_monotonic_increasing
    assert not found.notes


def test_groups_stay_whole_and_widen_the_interval():
    shop = np.arange(len(X)) % 8
    found, folds = folds_of(X.assign(shop=shop), Y + 10 * shop, groups="shop", cv=4)
    for train, test in folds:
        assert "shop" not in train
        assert not set((train.index - 7) // 3 % 8) & set((test.index - 7) // 3 % 8)
    plain = folds_of(X, Y + 10 * shop, cv=4)[0]
    assert np.ptp(found.table[["lower", "upper"]].values) > 2 * np.ptp(plain.table[["lower", "upper"]].values)


def test_repeating_a_split_adds_no_evidence():
    once, often = (
        folds_of(X, Y, cv=RepeatedKFold(n_splits=4, n_repeats=n, random_state=0))[0] for n in (1, 4)
    )
    assert often.table["upper"].item() == pytest.approx(once.table["upper"].item(), rel=0.02)


def test_given_positions_and_leaky_splits():
    table = X.assign(date=DATES[::-1])
    found, [(_, test)] = folds_of(table, Y, time="date", cv=PredefinedSplit([-1] * 100 + [0] * 20))
    assert set(test.index) == set(X.index[100:])
    assert "forward in time" in found.notes[0]
    assert "time='date'" in folds_of(table, Y)[0].notes[0]


def test_the_final_test_has_no_part_in_the_selection():
    found = compare(PROBLEM, THREE, X, Y, cv=3, test=0.25)
    changed = compare(PROBLEM, THREE, X[:90], Y[:90], cv=3, test=(X[90:], Y[90:] + 5))
    pd.testing.assert_frame_equal(found.table, changed.table)
    own = Prescriber(PROBLEM, Residuals()).fit(X[:90], Y[:90]).evaluate(X[90:], Y[90:])
    assert found.final[:3] == pytest.approx((own.mean, *own.interval))
    assert changed.final.objective > 2 * own.mean
    assert "final test" in found.verdict


@pytest.mark.parametrize("kind", ["column", "array", "series", "inherited"])
def test_known_data_and_masks_are_cut_with_the_rows(kind):
    short, seen = 1.0 + np.arange(len(X)) % 3, np.arange(len(X)) % 10 > 0
    table = X.assign(date=DATES[::-1], price=short, seen=seen)
    options = {
        "array": {"known": {"short": short}, "observed": seen},
        "series": {"known": {"short": table["price"]}, "observed": table["seen"]},
    }.get(kind, {"known": {"short": "price"}, "observed": "seen"})
    own, options = (options, {}) if kind == "inherited" else ({}, options)
    candidates = {"fixed": Always(50), "planner": Prescriber(PROBLEM, Empirical(), **own)}
    found = compare(PROBLEM, candidates, table, Y.where(seen), time="date", cv=0.5, **options)
    np.testing.assert_allclose(found.values["fixed"], cost(50, Y, short)[:60][seen[:60]][::-1])
    assert found.known["short"] == list(short[:60][seen[:60]][::-1])


def test_infeasible_rows_are_counted_and_rank_first_unless_priced():
    problem, candidates = (
        newsvendor(must_serve=True),
        {"bold": Always(50), "safe": Always(99), "bad": Always(-1)},
    )
    found = compare(problem, candidates, X, Y, cv=0.5)
    assert list(found.table.index) == ["safe", "bold", "bad"]
    assert list(found.table["infeasible"]) == [0, (Y[60:] > 50).mean(), 1]
    assert found.table.validated["bold"] == np.inf
    assert "Infeasible rows" in repr(found)
    priced = compare(problem, candidates, X, Y, cv=0.5, infeasible_cost=20)
    assert priced.best == "bold"
    assert priced.table.validated["bold"] == pytest.approx(np.where(Y[60:] > 50, 20, 50 - Y[60:]).mean())


@pytest.mark.parametrize("maximize", [False, True])
def test_with_risk_the_selection_is_on_the_risk(maximize):
    X, Y = generated(800)
    problem, candidates, sign = newsvendor(maximize=maximize), [Always(55), Always(59)], 1 - 2 * maximize
    assert compare(problem, candidates, X, Y, cv=0.5).best == "Always 1"
    found = compare(problem, candidates, X, Y, cv=0.5, risk=leopt.CVaR(0.95))
    assert found.best == "Always 2"
    assert found.table["validated"].iloc[0] == pytest.approx(sign * cost(59, Y[400:]).nlargest(20).mean())
    found = compare(problem, candidates[:1], X, Y, cv=0.5, risk=leopt.Downside(sign * 5, 2))
    costs = cost(55, Y[400:])
    assert found.table["validated"].item() == pytest.approx(sign * (costs + 2 * (costs - 5).clip(0)).mean())


def test_forecasters_optimize_the_risk():
    risk = leopt.CVaR(0.9)
    found = compare(PROBLEM, [Residuals()], X, Y, cv=0.25, risk=risk)
    own = Prescriber(PROBLEM, Residuals(), risk=risk).fit(X[:90], Y[:90]).evaluate(X[90:], Y[90:])
    assert found.table["validated"].item() == pytest.approx(own.objective)
    found = compare(PROBLEM, [Prescriber(PROBLEM, Residuals(), risk=risk)], X, Y, cv=0.25)
    assert found.table["validated"].item() == pytest.approx(own.objective)


def test_a_long_table_is_split_by_date():
    problem = newsvendor(2, labels=["north", "south"])
    table = X.assign(date=DATES[:60].repeat(2), shop=["north", "south"] * 60).sample(frac=1, random_state=0)
    options, early = {"time": "date", "keys": "shop"}, table["date"] < DATES[45]
    demand = Y[table.index]
    found = compare(problem, THREE, table, demand, cv=0.25, selection="resampling", resamples=3, **options)
    planner = Prescriber(problem, Residuals(), **options).fit(table[early], demand[early])
    np.testing.assert_allclose(
        found.values["residuals"], planner.evaluate(table[~early], demand[~early]).values
    )
    assert found.best == "residuals"
    with pytest.raises(InputError, match="both learns from and scores date 2024"):
        compare(problem, THREE, table, demand, cv=[(range(60), range(60, 120))], **options)


def test_time_series_are_scored_by_whole_horizons():
    series = pd.Series(50 + np.random.default_rng(0).normal(size=120).cumsum(), DATES, name="demand")
    problem, walk = newsvendor(3), TimeSeries(order=(0, 1, 0), seasonal_order=(0, 0, 0), paths=200)
    found = compare(problem, {"walk": walk}, None, series, cv=1 / 3)
    own = Prescriber(problem, walk).fit(None, series[:80]).evaluate(None, series[80:])
    np.testing.assert_allclose(found.values["walk"], own.values)
    assert list(found.values.index) == list(DATES[80:119:3])
    assert found.table["gap_closed"].item() > 0.2


def test_resampling_finds_the_model_with_the_right_feature():
    rng = np.random.default_rng(0)
    wide = X.join(pd.DataFrame(rng.normal(size=(len(X), 25)), X.index).add_prefix("noise"))
    candidates = {
        name: Residuals(
            make_pipeline(make_column_transformer(("passthrough", list(kept))), LinearRegression())
        )
        for name, kept in {"wrong": "b", "right": "a"}.items()
    }
    found = compare(PROBLEM, candidates, wide, Y, cv=0.5, selection="resampling", resamples=5)
    assert dict(found.table["wins"]) == {"right": 1, "wrong": 0}
    assert "Resampling selects 'right'" in found.verdict


def test_default_candidates_fit_the_table():
    found = compare(PROBLEM, None, X.to_numpy(), Y.to_numpy(), cv=0.5)
    assert set(found.table.index) == {"history", "point", "residuals", "forest", "neighbours", "auto"}
    assert found.best == "residuals"
    assert found.planner.decide(np.zeros((1, 2))).iloc[0, 0] == pytest.approx(50.84, abs=0.4)
    assert compare(PROBLEM, Y=Y, cv=2).verdict.startswith("Decide from history alone")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"candidates": {"ols": LinearRegression()}}, "'ols' must be a forecaster"),
        ({"candidates": X}, r"compare\(problem, None, X, Y\)"),
        ({"candidates": [Prescriber(PROBLEM, Empirical(), time=name) for name in "ab"]}, "differ in time"),
        ({"candidates": {}}, "from 1 to"),
        ({"candidates": {"odd": Residuals(kind="odd")}}, "'odd' in fold 1 of 5: kind must"),
        ({"candidates": [Always(np.nan)]}, "Its decisions must be finite"),
        ({"Y": Y[:100]}, "120 rows but Y has 100"),
        ({"cv": 1}, "at least 2"),
        ({"cv": 1.5}, "between 0 and 1"),
        ({"cv": 500}, "cannot split 120 rows"),
        ({"cv": "five"}, "cv must be"),
        ({"cv": [([0, 1], [500])]}, "positions among the 120"),
        ({"cv": RepeatedKFold(n_repeats=10**6)}, "more than 2,000 folds"),
        ({"gap": 2}, "gap needs time"),
        ({"groups": [1, 2]}, "a label for each"),
        ({"groups": "shop"}, "groups names the column 'shop'"),
        ({"known": {"short": np.ones(24)}}, "24 values, but X has 120 rows"),
        ({"test": (X, Y), "observed": Y > 40}, "must name columns"),
        ({"test": X}, "test must be"),
        ({"confidence": 95}, "confidence"),
        ({"selection": "best"}, "selection"),
        ({"folds": 3}, "takes 'folds'"),
        ({"risk": 0.9}, "risk must be"),
    ],
)
def test_bad_input_is_named(options, message):
    with pytest.raises(InputError, match=message):
        compare(PROBLEM, **{"candidates": THREE, "X": X, "Y": Y, **options})


def advertising(count=80):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"TV": rng.uniform(1, 290, count), "Radio": rng.uniform(0, 49, count)})
    return X, 4 + 0.045 * X["TV"] + 0.19 * X["Radio"] + rng.normal(size=count)


def test_with_controls_one_reference_scores_all_and_foresight_is_the_limit():
    X, Y = advertising()
    own = {"own": Prescriber(wyndor.problem, Residuals(), wyndor.CONTROLS), "fixed": Always([150, 20])}
    own["fixed"].decide = lambda rows: pd.DataFrame({"radio": 20.0, "tv": 150.0}, rows.index)
    found = compare(wyndor.problem, own, X, Y, cv=0.5)
    ols = LinearRegression().fit(X[:40], Y[:40])
    sales = Y[40:] + ([150, 20] - X[40:]) @ ols.coef_
    profit = 5 * sales.clip(upper=12) + 3 * (sales - 12).clip(0, 4) - 25
    np.testing.assert_allclose(found.values["fixed"], profit)
    assert (found.baselines["perfect_foresight"] >= found.values.max(axis=1) - 1e-7).all()
    assert found.reference == "OLS"
    bent = compare(wyndor.problem, own, X, Y, cv=0.5, reference=RandomForestRegressor(5))
    assert bent.table["gap_closed"].isna().all()
    assert "not affine" in bent.notes[0]


def test_a_small_sample_gets_a_wider_tolerance():
    candidates = {n: leopt.RandomCoefficients(additive=True, samples=n) for n in (2, 1024)} | {0: Residuals()}
    table = compare(wyndor.problem, candidates, *advertising(), controls=wyndor.CONTROLS, cv=0.5).table
    X, Y = (part[:40] for part in advertising())
    small, large = (
        Prescriber(wyndor.problem, leopt.RandomCoefficients(additive=True, samples=n), wyndor.CONTROLS).fit(
            X, Y
        )
        for n in (2, 4096)
    )
    problem, normal = large.program()
    gap = 1 - leopt.evaluate(problem, small.decide(), normal).mean / leopt.solve(problem, normal).objective
    assert table.tolerance[1024] < gap <= table.tolerance[2]
    assert np.isnan(table.tolerance[0])
    assert table.probability[1024] == 0.95


def test_wyndor_matches_the_reference_values(data):
    found = wyndor.study(data / "advertising" / "Advertising.csv")
    table = found.decisions.join(found.table)
    columns = ["tv", "radio", "predicted", "validated", "shortest_lower", "shortest_upper"]
    for name, values in {
        "DF": [173.3692, 26.6308, 41.34768, 38.86523, 31.943, 41.348],
        "EAE": [184.8344, 15.1656, 40.85497, 39.84006, 30.333, 45.934],
    }.items():
        assert list(table.loc[name, columns]) == pytest.approx(values, abs=5e-4)
    assert list(table.loc["NDC", columns[:4]]) == pytest.approx([175.5, 24.5, 41.31, 39.2], abs=0.05)
    pair = found.pairs.loc["EAE", "DF"]
    student = stats.ttest_rel(found.values["EAE"], found.values["DF"]).pvalue
    assert [pair.kruskal_p, student, pair.wins] == pytest.approx([0.0096, 5e-6, 0.48], rel=0.01)
    assert student < pair.paired_p < 0.001  # the differences are skewed
    assert (found.best, found.tied) == ("EAE", [])


def test_on_the_restaurant_residuals_beat_history_and_the_point_forecast(data):
    found = restaurant.study(data / "demand" / "yaz_data.csv", data / "demand" / "yaz_target.csv")
    costs = found.table["validated"]
    assert list(costs[["history", "point", "residuals"]]) == pytest.approx([104.69, 221.25, 87.45], abs=0.01)
    assert {found.best, *found.tied} == {"residuals", "forest"}
    assert all(found.pairs.separated[a, b] for a in ("residuals", "forest") for b in ("history", "point"))


def test_a_splitter_without_a_seed_takes_the_studys():
    state, cv = np.random.get_state()[2], KFold(3, shuffle=True)  # noqa: NPY002
    orders = [list(compare(PROBLEM, [Always(50)], X, Y, cv=cv, seed=seed).values.index) for seed in (0, 0, 1)]
    assert orders[0] == orders[1] != orders[2]
    assert (np.random.get_state()[2], cv.random_state) == (state, None)  # noqa: NPY002


def test_a_final_test_that_repeats_the_history_is_refused():
    with pytest.raises(InputError, match="30 of the final test's rows are also in X"):
        compare(PROBLEM, [Always(50)], X, Y, test=(X[-30:], Y[-30:]))
    coins = np.random.default_rng(0).integers(2, size=(2, 60))
    assert len(compare(PROBLEM, [Empirical()], None, coins[0], test=(None, coins[1])).final.values) == 60


def test_resampling_admits_that_held_out_rows_contradict_it():
    class Square(Always):
        def decide(self, X):
            return 51 + 10 * X["a"].to_numpy() ** 2

    candidates, curve = {"line": Residuals(), "curve": Square(0)}, 50 + 10 * X["a"] ** 2 + X["b"]
    found = compare(PROBLEM, candidates, X, curve, cv=0.5, selection="resampling", resamples=3)
    assert found.best == "line"
    assert "But 'curve' did clearly better" in found.verdict


def test_a_risk_value_is_not_set_against_a_validated_mean():
    careful = Prescriber(PROBLEM, Residuals(), risk=leopt.CVaR(0.9))
    found = compare(PROBLEM, {"careful": careful, "plain": Residuals()}, X, Y, cv=2)
    row = found.table.loc["careful"]
    assert row.generalization_lower < 0 < row.generalization_upper
    assert found.notes == ("'careful' optimizes CVaR(level=0.9, weight=1.0), but is judged by the mean.",)


@pytest.mark.parametrize(
    ("candidates", "message"),
    [
        ({1: Empirical(), "1": Empirical()}, "differ as text"),
        ({None: Empirical()}, "not be None"),
        ([Prescriber(newsvendor(maximize=True), Empirical())], "likewise minimize"),
        ([Prescriber(newsvendor(2), Empirical())], "uncertain entries"),
    ],
)
def test_candidates_that_would_be_confused_are_refused(candidates, message):
    with pytest.raises(InputError, match=message):
        compare(PROBLEM, candidates, X, Y)


def test_the_verdict_says_no_more_than_holds():
    strict, two = newsvendor(must_serve=True), {"high": Always(80), "low": Always(55)}
    assert "rank first" in compare(strict, two, X, Y).verdict
    assert "rank first" not in compare(strict, two, X, Y, infeasible_cost=1000).verdict
    assert "where both were feasible" in compare(strict, [Always(55), Always(55 + 1e-3)], X, Y).verdict
    assert "within the margin of 100" in compare(PROBLEM, two, X, Y, margin=100).verdict
    verdict = compare(PROBLEM, two, X, Y, cv=0.005).verdict
    assert "On 1 held-out row, " in verdict
    assert "(too little data for an interval)" in verdict


def test_scenarios_are_built_for_each_distinct_row_and_not_for_the_whole_history(monkeypatch):
    built, original = [], Residuals._distributions
    monkeypatch.setattr(
        Residuals, "_distributions", lambda own, rows: built.append(len(rows)) or original(own, rows)
    )
    study = compare(PROBLEM, [Residuals()], X > 0, Y, cv=0.5, selection="resampling", resamples=2)
    assert max(built) == 4
    fitted = Residuals().fit(X[:60] > 0, Y[:60])
    means = [one.mean for one in fitted.distributions(X[60:] > 0)]
    assert study.trials["Residuals"].forecasts.to_numpy() == pytest.approx(np.array(means))


def test_a_default_candidate_follows_growth_without_features():
    rng = np.random.default_rng(0)
    growing = pd.Series(100 + 3 * np.arange(80) + rng.normal(0, 3, 80))
    found = compare(PROBLEM, None, pd.DataFrame({"week": np.arange(80)}), growing, time="week", cv=0.2)
    assert found.best == "auto"
    assert found.table["validated"]["auto"] < 0.25 * found.no_features
    assert "is AutoForecast, the default forecaster" in found.to_html()
