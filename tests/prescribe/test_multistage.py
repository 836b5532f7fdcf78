"""A `Prescriber` of a multistage model."""

import pickle
from types import SimpleNamespace

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.signal import lfilter
from stores import battery, dated, persistent, season, shop

import leopt
from leopt.prescribe.multistage import policies

N = 240
Y = dated({"demand": 90 + persistent(N + 4, [0.8], 10)})
X = pd.DataFrame(index=Y.index)


def fitted(model, forecaster=None, **options):
    return leopt.Prescriber(model, forecaster, tolerance=0.003, **options).fit(X[:N], Y[:N])


def test_one_period_orders_the_newsvendors_quantile():
    plan = fitted(shop(1)).decide(X[N : N + 1], known={"stock": 40})
    expected = 90 + 0.8 * (Y.iloc[N - 1, 0] - 90) + 10 * stats.norm.ppf(4 / 5.3) - 40
    assert plan.index.equals(X.index[N : N + 1])
    assert plan["order"].item() == pytest.approx(expected, abs=3)
    assert plan.policy.decision["order"] == plan["order"].item()
    assert plan.attrs["known"]["stock"] == 40


def costs(slope, forecasters):
    """The mean cost of each one's policy, on the same fresh paths."""
    history = dated(90 + persistent(N, [slope], 10, seed=2))
    errors = np.random.default_rng(1).normal(0, 10, (400, 6))
    start = np.full((400, 1), slope * (history.iloc[-1, 0] - 90))
    paths = 90 + lfilter([1], [1, -slope], errors, zi=start)[0][..., None]
    planners = (leopt.Prescriber(shop(6), one, tolerance=0.003).fit(None, history) for one in forecasters)
    return [planner.policy().simulate(paths).mean for planner in planners]


def test_it_beats_independent_periods_where_they_are_not():
    learned, independent = costs(0.85, [None, leopt.Empirical()])
    assert learned < 0.98 * independent


def test_it_is_no_worse_where_they_are():
    learned, independent = costs(0, [None, leopt.Empirical()])
    assert learned < 1.002 * independent


def test_append_moves_the_start_and_leaves_the_planner():
    planner = fitted(shop(2))
    later = pickle.loads(pickle.dumps(planner.append(X[N : N + 2], Y[N : N + 2])))
    assert later.process().start == pytest.approx(Y.iloc[N + 1])
    assert planner.process().start == pytest.approx(Y.iloc[N - 1])
    with pytest.raises(leopt.InputError, match="must follow the history"):
        later.decide(X[N:])


def test_a_period_that_waits_for_its_outcome():
    history = dated({"price": 50 + persistent(N, [0.5], 10), "load": 100 + persistent(N, [0.6], 5, 1)})
    planner = leopt.Prescriber(battery(2), tolerance=0.003).fit(None, history)
    with pytest.raises(leopt.InputError, match=r"until it has seen price, load.*outcome="):
        planner.decide()
    # A low price will rise, so it stores the next load. A high one will fall.
    assert planner.decide(outcome={"price": 20, "load": 90})["buy"].item() > 170
    assert planner.decide(outcome={"price": 80, "load": 90})["buy"].item() == pytest.approx(90)


def test_the_second_stage_after_a_decision():
    planner = fitted(shop(2), leopt.PointForecast())
    with pytest.raises(leopt.InputError, match="decides order before its outcome"):
        planner.decide(outcome=80)
    assert list(planner.decide()) == ["order"]
    assert planner.policy(outcome=80, decided=[100]).decision["left"] == pytest.approx(20)


def test_known_data_by_period():
    planner = fitted(shop(2), leopt.PointForecast())
    coming = X[N : N + 2].assign(cost=[1, 2], stock=[30, np.nan])
    by_date = pd.Series([5.0, 1, 2, 5], X.index[N - 1 : N + 3])
    assert planner.decide(coming)["order"].item() == pytest.approx(115)
    assert planner.decide(known={"cost": by_date, "stock": 30})["order"].item() == pytest.approx(115)
    assert planner.decide(known={"stock": 30})["order"].item() < 90
    with pytest.raises(leopt.InputError, match="sets cost, so X needs a row for each period"):
        planner.decide(coming[:1])


def test_a_long_table_gives_what_a_wide_one_does():
    wide = dated({name: 90 + season(N) + persistent(N, [0.7], 8, seed) for seed, name in enumerate("ab")})
    long = (
        wide.rename_axis(index="month", columns="item")
        .stack()
        .reset_index(name="demand")
        .sample(frac=1, random_state=0)
    )
    model = shop(2, 2, ["a", "b"])
    planner = leopt.Prescriber(model, time="month", keys="item").fit(long[["month", "item"]], long["demand"])
    expected = leopt.Prescriber(model).fit(None, wide[["b", "a"]]).process()
    assert planner.process().memory.names == expected.memory.names != ()
    assert planner.process().layer(1).nodes[0].values == pytest.approx(expected.layer(1).nodes[0].values)


def test_whole_units_get_whole_outcomes():
    order = cp.Variable(name="order", integer=True, bounds=[0, 10])
    left, lost = (cp.Variable(name=name, integer=True, bounds=[0, 30]) for name in ("left", "lost"))
    stock = cp.Parameter(name="stock")
    demand = cp.Parameter(name="demand", nonneg=True)
    model = cp.Problem(cp.Minimize(order + 4 * lost), [left == stock + order - demand + lost])
    period = leopt.from_cvxpy(model, [order], [demand], state={stock: left})
    process = leopt.Prescriber(leopt.Multistage(period, 3)).fit(None, (Y / 20).round()).process()
    outcomes = np.concatenate([node.values for node in process.layer(2).nodes])
    assert process.memory.size == 0
    assert len(process.layer(2).nodes) > 1
    assert not (outcomes % 1).any()


@pytest.mark.parametrize("periods", [3, None])
def test_a_profit_that_grows_with_the_memory_has_a_bound(periods):
    order, sold = (cp.Variable(name=name, nonneg=True) for name in ("order", "sold"))
    stock, demand = (cp.Parameter(name=name, nonneg=True) for name in ("stock", "demand"))
    left = stock + order - sold
    model = cp.Problem(cp.Maximize(3 * sold - order), [sold <= demand, left >= 0])
    period = leopt.from_cvxpy(model, [order], [demand], state={stock: left})
    planner = leopt.Prescriber(leopt.Multistage(period, periods, discount=0.5), tolerance=0.02).fit(None, Y)
    policy = planner.policy(known={"stock": 0})
    # Selling the whole of every demand, with nothing left over, would earn 2 a unit.
    means = 90 + 0.8 ** np.arange(1, (periods or 50) + 1) * (Y.iloc[-1, 0] - 90)
    assert policy.bound == pytest.approx(2 * means @ 0.5 ** np.arange(len(means)), rel=0.08)


def test_periods_without_their_features():
    features = X.assign(heat=np.random.default_rng(0).normal(size=len(X)))
    outcomes = Y + 10 * features[["heat"]].to_numpy()
    planner = leopt.Prescriber(shop(3), leopt.PointForecast()).fit(features[:N], outcomes[:N])
    assert planner.decide(features[N:]).attrs["notes"] == []
    assert (
        "lacks 'heat' for 2 periods, from 1970-02-01" in planner.decide(features[N : N + 1]).attrs["notes"][0]
    )
    with pytest.raises(leopt.InputError, match="no column 'heat'"):
        planner.decide(features[N:].add_suffix("s"))
    planner = leopt.Prescriber(shop(3), leopt.Residuals()).fit(features[:N], outcomes[:N])
    means = [planner.process(features[N:]).layer(t).nodes[0].mean[0] for t in range(3)]
    assert means == pytest.approx(
        [
            own.mean[0]
            for own in leopt.Residuals().fit(features[:N], outcomes[:N]).distributions(features[N:-1])
        ]
    )
    with pytest.raises(leopt.InputError, match="needs the features of every period"):
        planner.decide(features[N : N + 1])


def test_a_slip_in_the_history_is_pointed_out():
    planner = leopt.Prescriber(shop(1)).fit(None, Y.mask(Y.iloc[7, 0] == Y, 9000))
    plan = planner.decide()
    assert "demand is 9000 at 1950-08-01" in plan.attrs["notes"][0]
    assert 85 < plan["order"].item() <= 115


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: fitted(shop(2), horizon=2), "Leave out horizon="),
        (lambda: fitted(shop(2), controls={"a": "order"}), "Leave out controls="),
        (lambda: fitted(shop(2), leopt.TimeSeries()), "TimeSeries cannot be used with a Multistage"),
        (lambda: fitted(shop(2)).evaluate(X[N:], Y[N:]), "leopt.backtest"),
        (lambda: fitted(shop(2)).process(X.iloc[[N, N + 2]]), "must be consecutive"),
        (lambda: fitted(shop(2)).fit(X.reset_index(names="month"), Y.to_numpy()), "time='month'"),
        (lambda: fitted(shop(2).problem(0), leopt.Empirical()).policy(), "has two stages"),
        (lambda: fitted(shop(2).problem(0), leopt.Fan()), "A Fan is for"),
        (lambda: fitted(shop(None, discount=0.9), leopt.Fan()).process(), "is endless"),
        (lambda: leopt.solve(shop(3), fitted(shop(2)).process()), "learned for 2 periods"),
    ],
)
def test_what_it_refuses(call, message):
    with pytest.raises(leopt.InputError, match=message):
        call()


def prices_of(policy):
    return [float(price) for price in policy.known["price"]]


@pytest.mark.parametrize("spelled", [lambda dates: dates, lambda dates: dates.astype(str)])
def test_dated_known_data_meet_the_coming_periods_by_date(spelled):
    prices = pd.Series([1.0, 1.1, 1.2, 1.3], spelled(Y.index[N - 1 : N + 3]))
    stock = pd.Series([1.0, 2, 3, 4], prices.index)
    policy = fitted(priced(2), leopt.PointForecast()).policy(known={"price": prices, "stock": stock})
    assert prices_of(policy) == [1.1, 1.2]
    assert policy.known["stock"] == 2
    assert prices_of(fitted(priced(2, prices[1:3]), leopt.PointForecast()).policy()) == [1.1, 1.2]
    stale = fitted(priced(2, prices[:2]), leopt.PointForecast())
    with pytest.raises(leopt.InputError, match=r"known\['price'\] runs from .* but the coming periods"):
        stale.policy()
    assert prices_of(stale.policy(known={"price": prices[2:0:-1]})) == [1.1, 1.2]
    with pytest.raises(leopt.InputError, match="has no row for"):
        stale.policy(known={"price": prices[:2]})


@pytest.mark.parametrize("first", [N - 1, N - 31, N + 2])
def test_an_endless_cycle_of_dated_data_turns_to_the_coming_period(first):
    dates = pd.date_range(Y.index[0], periods=N + 9, freq=Y.index.freq)
    prices = pd.Series([1.0, 1.1, 1.2], dates[first : first + 3])
    own = fitted(priced(None, prices), leopt.Empirical()).set_params(tolerance=0.5)
    given = fitted(priced(None), leopt.Empirical()).set_params(tolerance=0.5)
    assert prices_of(own.policy()) == prices_of(given.policy(known={"price": prices})) == [1.1, 1.2, 1.0]
    with pytest.raises(leopt.InputError, match="not consecutive periods"):
        given.policy(known={"price": prices[::2]})


def test_a_backtest_takes_period_0_from_the_dates_of_the_models_data():
    model = priced(3, pd.Series([1.0, 3.0, 2.0], Y.index[1:4]))
    planner = leopt.Prescriber(model, leopt.PointForecast())
    by_date, told = (leopt.backtest(planner, None, Y[:N], start=-3, origin=at) for at in (None, Y.index[1]))
    assert by_date.to_frame().equals(told.to_frame())


def test_a_backtest_gives_each_plan_the_whole_target():
    planner = leopt.Prescriber(priced(2), leopt.Empirical(), risk=leopt.Downside(150))
    result = leopt.backtest(planner, None, Y[:20], start=-2, refit=None)
    later = planner.fit(None, Y[:18]).append(None, Y[18:19])
    plan = later.decide(known={"stock": result.states["stock"].iloc[1]})
    assert result.decisions["order"].iloc[1] == pytest.approx(plan["order"].item())


def test_known_tables_of_one_model_must_agree_on_their_dates():
    prices = pd.Series([1.0, 3.0], Y.index[:2])
    with pytest.raises(leopt.InputError, match=r"Period 0 is .* in known\['price'\], but .* known\['fine'\]"):
        priced(2, prices).given({"fine": prices.set_axis(Y.index[1:3])})
    priced(2, prices).given({"fine": prices.to_period()})


def priced(periods, price=1.0):
    order, left, lost = (cp.Variable(nonneg=True, name=name) for name in ("order", "left", "lost"))
    stock, demand, cost, fine = (cp.Parameter(name=name) for name in ("stock", "demand", "price", "fine"))
    rules = [left == stock + order - demand + lost]
    model = cp.Problem(cp.Minimize(cost * order + 0.2 * left + fine * lost), rules)
    period = leopt.from_cvxpy(model, [order], [demand], state={stock: left})
    return leopt.Multistage(period, periods, 0.5, {"stock": 0, "price": price, "fine": 5})


@pytest.mark.parametrize(("building", "left"), [(40, 60), (500, 0)])
def test_building_the_process_counts_against_the_time_limit(monkeypatch, building, left):
    clock = iter([0, building])
    limits = []

    def solve(*arguments, time_limit, **options):
        limits.append(time_limit)
        return leopt.solve(*arguments, **options)

    monkeypatch.setattr(policies, "time", SimpleNamespace(monotonic=clock.__next__))
    monkeypatch.setattr(policies, "solve", solve)
    fitted(shop(1), time_limit=100).decide(known={"stock": 40})
    assert limits == [left]


@pytest.mark.parametrize("options", [{}, {"tolerance": 1e-6}])
def test_the_tolerance_reaches_the_training_as_it_is_given(monkeypatch, options):
    asked = []

    def recorded(*arguments, **settings):
        asked.append(settings["tolerance"])
        return leopt.solve(*arguments, **settings)

    order = cp.Variable(name="order")
    demand = cp.Parameter(name="demand")
    period = leopt.from_cvxpy(cp.Problem(cp.Minimize(cp.abs(order - demand))), order, demand)
    monkeypatch.setattr("leopt.prescribe.multistage.policies.solve", recorded)
    leopt.Prescriber(leopt.Multistage(period, 2), leopt.Empirical(), **options).fit(
        None, [1.0, 2, 4]
    ).decide()
    assert asked == [options.get("tolerance")]
