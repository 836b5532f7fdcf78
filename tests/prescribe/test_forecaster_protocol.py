"""Callers rely only on what `Forecaster` declares, so a user's own can do all that a built-in one can."""

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from scipy import stats
from sklearn.base import clone

import leopt
from leopt import InputError, LeoptError, Prescriber
from leopt.examples import bakery
from leopt.forecast.base import Tags

ITEMS = ["tea", "bun"]
DAYS = pd.date_range("2024-01-01", periods=36, freq="14D", name="date")
RNG = np.random.default_rng(0)
X = pd.DataFrame(RNG.uniform(20, 40, (36, 2)), DAYS, ITEMS).add_suffix("_guess")
Y = pd.DataFrame(X.to_numpy() + RNG.normal(0, 3, (36, 2)), DAYS, ITEMS)
LONG_Y = Y.rename_axis(columns="item").stack().reset_index(drop=True)
LONG_X = pd.DataFrame(
    {"date": DAYS.repeat(2), "item": ITEMS * 36, "demand_guess": X["tea_guess"].to_numpy().repeat(2)}
)


def newsvendor(size=2, labels=ITEMS):
    """The best order is the 75% quantile."""
    order = cp.Variable(size, nonneg=True, name="order")
    demand = cp.Parameter(size, name="demand")
    cost = cp.sum(cp.pos(order - demand) + 3 * cp.pos(demand - order))
    names = labels and {"order": labels, "demand": labels}
    return leopt.from_cvxpy(cp.Problem(cp.Minimize(cost)), [order], [demand], labels=names)


def campaign():
    spend = cp.Variable(name="spend", bounds=[0, 50])
    sold = cp.Variable(2, name="sold")
    demand = cp.Parameter(2, name="demand")
    model = cp.Problem(cp.Maximize(2 * cp.sum(sold) - spend), [sold <= demand, sold <= 30])
    return leopt.from_cvxpy(model, [spend], [demand], labels={"demand": ITEMS})


PROBLEM = newsvendor()
PATH = newsvendor(2, None)
CAMPAIGN = campaign()


class Delegate(leopt.Forecaster):
    def __init__(self, inner):
        self.inner = inner

    @property
    def tags(self):
        return self.inner.tags

    def fit(self, X, Y):
        self.inner.fit(X, Y)
        return self

    def distribution(self, x):
        return self.inner.distribution(x)

    def notes(self):
        return self.inner.notes()

    def past_errors(self):
        return self.inner.past_errors()

    def out_of_sample(self):
        return self.inner.out_of_sample()

    def for_subsets(self):
        return Delegate(self.inner.for_subsets())

    def with_samples(self, samples):
        return Delegate(self.inner.with_samples(samples))

    def append(self, X, Y):
        return Delegate(self.inner.append(X, Y))

    def resampled(self, rng):
        return Delegate(self.inner.resampled(rng))


def decided(planner, X, Y, split=30, **options):
    planner.fit(X[:split], Y[:split], **options)
    plan = planner.decide(X[split:])
    return plan, planner.evaluate(X[split:], Y[split:]).values, plan.attrs["notes"]


def plain(forecaster):
    return decided(Prescriber(PROBLEM, forecaster), X, Y)


def masked(forecaster):
    return decided(Prescriber(PROBLEM, forecaster), X, Y, observed=Y[:30] < 38)


def long(forecaster):
    listed = LONG_X.index.difference([0, 2, 11])
    planner = Prescriber(PROBLEM, forecaster, time="date", keys="item")
    return decided(planner, LONG_X.loc[listed], LONG_Y[listed], split=-6)


def paths(forecaster):
    planner = Prescriber(PATH, forecaster).fit(X[:28], Y["tea"][:28])
    later = planner.append(X[28:34], Y["tea"][28:34])
    outlook = later.outlook(X[34:], resamples=10)
    return later.decide(X[34:]), planner.evaluate(X[28:], Y["tea"][28:]).values, outlook


def controls(forecaster):
    planner = Prescriber(CAMPAIGN, forecaster, controls={"tea_guess": "spend"}).fit(X[:30], Y[:30])
    return planner.decide(X[30:32]), planner.evaluate(X[30:32], Y[30:32]).values


def outlook(forecaster):
    planner = Prescriber(PROBLEM, forecaster).fit(X[:30], Y[:30])
    table = planner.outlook(X[30:32], resamples=10)
    return table, table.attrs["notes"]


def compare(forecaster):
    problem, targets = (PATH, Y["tea"]) if forecaster.tags.is_path else (PROBLEM, Y)
    study = leopt.compare(problem, {"own": forecaster}, X, targets, cv=2)
    return study.table, study.values, list(study.notes)


def backtest(forecaster):
    result = leopt.backtest(Prescriber(PROBLEM, forecaster), X, Y, start=32, refit=2)
    return result.decisions, np.asarray(result.values)


BUILT_IN = [
    leopt.Empirical(),
    leopt.PointForecast(),
    leopt.Residuals(cv=2),
    leopt.Residuals(normal=True, scale=True, samples=16, cv=2),
    leopt.GivenForecast("{}_guess"),
    leopt.LocalWeights(k=5),
    leopt.RandomCoefficients(samples=16),
    leopt.TimeSeries(order=(1, 0, 0), paths=20),
]
# The pairs that the manual refuses. All others must give a result.
REFUSED = {
    paths: BUILT_IN[:-1],
    **dict.fromkeys((plain, masked, long, controls, outlook), BUILT_IN[-1:]),
}


def as_inner(text, forecaster):
    return text.replace("Delegate", type(forecaster).__name__)


@pytest.mark.parametrize("use", [plain, masked, long, paths, controls, outlook, compare, backtest])
@pytest.mark.parametrize("forecaster", BUILT_IN, ids=lambda one: type(one).__name__)
def test_a_wrapper_that_only_delegates_is_what_it_wraps(use, forecaster):
    if forecaster in REFUSED.get(use, ()):
        with pytest.raises(LeoptError) as expected:
            use(forecaster)
        with pytest.raises(type(expected.value)) as found:
            use(Delegate(forecaster))
        assert as_inner(str(found.value), forecaster) == str(expected.value)
        return
    for found, expected in zip(use(Delegate(forecaster)), use(forecaster), strict=True):
        if isinstance(expected, pd.DataFrame):
            assert_frame_equal(found, expected, rtol=1e-7, atol=1e-9)
        elif isinstance(expected, list):
            assert [as_inner(note, forecaster) for note in found] == expected
        else:
            assert_allclose(found, expected, rtol=1e-7, atol=1e-9)


class Bare(leopt.Forecaster):
    """It forwards no tags, and keeps its argument under another name. `edit` may change the tables."""

    def __init__(self, inner, edit=None):
        self._inner = inner
        self._edit = edit

    def fit(self, X, Y):
        self._inner.fit(*(self._edit(X, Y) if self._edit else (X, Y)))
        return self

    def distribution(self, x):
        return self._inner.distribution(x)


@pytest.mark.parametrize("use", [plain, masked, long])
@pytest.mark.parametrize("forecaster", BUILT_IN[:-1], ids=lambda one: type(one).__name__)
def test_handing_on_the_tables_is_enough_for_the_same_decisions(use, forecaster):
    plan, values, _ = use(Bare(clone(forecaster)))
    expected_plan, expected_values, _ = use(forecaster)
    assert_frame_equal(plan, expected_plan)
    assert_allclose(values, expected_values)


def doubled_in_place(X, Y):
    Y *= 2
    return X, Y


@pytest.mark.parametrize("edit", [lambda X, Y: (X, 2 * Y), doubled_in_place])
def test_tables_that_a_wrapper_has_changed_are_taken_as_they_are(edit):
    planner = Prescriber(PROBLEM, Bare(leopt.Empirical(), edit)).fit(X, Y)
    assert_allclose(planner.program(X[:1])[1].values, 2 * Y)


class Around(leopt.Forecaster):
    """`spread` makes a forecast of a row's guesses."""

    def __init__(self, spread):
        self.spread = spread

    def fit(self, X, Y):
        return self

    def distribution(self, x):
        return self.spread(x.to_numpy()[0])


@pytest.mark.parametrize(
    "spread",
    [
        lambda mean: leopt.Normal(mean, [2, 2]),
        lambda mean: {"bun": stats.norm(mean[1], 2), "tea": stats.norm(mean[0], 2)},
        lambda mean: mean + 2 * stats.norm.ppf(np.linspace([0.001] * 2, 0.999, 999)),
    ],
)
def test_a_forecast_may_be_continuous_or_an_array(spread):
    plan = Prescriber(PROBLEM, Around(spread)).fit(X, Y).decide(X[:3])
    assert_allclose(plan, X[:3] + 2 * stats.norm.ppf(0.75), atol=0.03)


def test_a_forecast_of_the_wrong_size_names_its_forecaster():
    with pytest.raises(InputError, match=r"scenarios of Around.*expected 2"):
        Prescriber(PROBLEM, Around(lambda mean: np.ones((5, 3)))).fit(X, Y).decide(X[:1])


class LastValues(leopt.Forecaster):
    def fit(self, X, Y):
        self.last_ = Y["demand"].groupby(X["item"].to_numpy()).last()
        self.dates_ = X.index
        return self

    def distribution(self, x):
        assert x.index.nunique() == 1
        return self.last_[x["item"]].to_numpy()[None]


def test_on_a_long_table_it_sees_the_keys_the_time_and_only_observed_rows():
    planner = Prescriber(PROBLEM, LastValues(), time="date", keys="item")
    planner.fit(LONG_X[::-1], LONG_Y[::-1], observed=LONG_X.index.to_series() != 71)
    assert_allclose(planner.decide(LONG_X[:4][::-1]), [[Y["tea"].iloc[-1], Y["bun"].iloc[-2]]] * 2)
    assert planner.forecaster_.dates_.equals(DAYS.repeat(2)[:-1])


def test_a_plain_object_gets_a_row_a_date_where_the_series_share_their_features():
    class Wide:
        def fit(self, X, Y):
            self.errors = Y.sub(X["demand_guess"], axis=0)

        def distribution(self, x):
            return leopt.Scenarios(self.errors + x["demand_guess"].item())

    found = Prescriber(PROBLEM, Wide(), time="date", keys="item").fit(LONG_X, LONG_Y).program(LONG_X[:2])[1]
    assert_allclose(found.values, Y.sub(X["tea_guess"], axis=0) + X["tea_guess"].iloc[0])


def test_it_may_ask_for_the_history_with_its_masks():
    class Highest(leopt.Forecaster):
        tags = Tags(takes_history=True, uses_features=False)

        def fit(self, history, Y):
            self.highest_ = np.where(history.seen_outcomes, history.outcomes, -np.inf).max(axis=0)
            return self

        def distribution(self, x):
            return self.highest_[None]

    plan = Prescriber(PROBLEM, Highest()).fit(X, Y[ITEMS[::-1]], observed=Y < 33).decide()
    assert_allclose(plan.iloc[0], Y[Y < 33].max())


def test_a_forecaster_of_paths_needs_only_append_besides():
    class Naive(leopt.Forecaster):
        tags = Tags(is_path=True)

        def fit(self, X, Y):
            self.last_ = Y.iloc[-1].item()
            return self

        def distribution(self, x):
            return np.full((1, len(x)), self.last_)

        def append(self, X, Y):
            return Naive().fit(X, Y)

    tea = Y["tea"]
    result = Prescriber(PATH, Naive()).fit(None, tea[:32]).evaluate(None, tea[32:])
    short = tea[32:].to_numpy().reshape(2, 2) - tea.to_numpy()[[31, 33], None]
    assert_allclose(result.values, np.maximum(3 * short, -short).sum(axis=1))


@pytest.mark.parametrize("forecaster", BUILT_IN[:-1], ids=lambda one: type(one).__name__)
def test_the_fitted_forecaster_takes_the_users_own_rows(forecaster):
    seen = np.arange(72) % 7 > 0
    planner = Prescriber(PROBLEM, forecaster, time="date", keys="item").fit(LONG_X, LONG_Y, observed=seen)
    date = LONG_X[4:6][::-1]
    assert_allclose(planner.forecaster_.distribution(date).values, planner.program(date)[1].values)
    assert len(list(planner.forecaster_.distributions(LONG_X[:6]))) == 3
    planner = Prescriber(PROBLEM, forecaster).fit(X, Y, observed=seen.reshape(-1, 2))
    assert_allclose(planner.forecaster_.distribution(X.iloc[3]).values, planner.program(X[3:4])[1].values)
    assert repr(planner.forecaster_) == repr(forecaster)


def test_a_given_forecast_needs_only_its_own_columns():
    planner = Prescriber(PROBLEM, leopt.GivenForecast("{}_guess")).fit(X.assign(made=DAYS), Y)
    assert_allclose(planner.program(X[:1])[1].values, X.to_numpy()[0] + Y.to_numpy() - X.to_numpy())
    with pytest.raises(InputError, match="no column 'bun_guess'"):
        planner.decide(X[["tea_guess"]])


@pytest.mark.parametrize("parent", [leopt.Empirical, leopt.LocalWeights, leopt.TimeSeries])
def test_a_subclass_that_overrides_fit_gets_plain_tables(parent):
    class Halved(parent):
        def fit(self, X, Y):
            return super().fit(X, Y / 2)

    X, Y = bakery.generated_history(61)
    own = leopt.Prescriber(bakery.problem, Halved()).fit(X[:60], Y[:60]).decide(X[60:])
    expected = leopt.Prescriber(bakery.problem, parent()).fit(X[:60], Y[:60] / 2).decide(X[60:])
    assert own.to_numpy() == pytest.approx(expected.to_numpy())
