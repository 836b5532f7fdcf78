"""`Pretrained`: its tables, leads and trials with a random walk as the model, and then with real networks."""

import pickle
import subprocess
import sys
from importlib.util import find_spec

import numpy as np
import pandas as pd
import pytest
from scipy.special import ndtri

from leopt import InputError
from leopt.data.history import History
from leopt.forecast import pretrained
from leopt.forecast.base import Forecaster
from leopt.forecast.chronos_model import ChronosModel
from leopt.forecast.pretrained import Pretrained
from leopt.forecast.spacing import Spacing

TINY = "amazon/chronos-bolt-tiny"
needs_chronos = pytest.mark.skipif(not find_spec("chronos"), reason="needs the extra leopt[pretrained]")


class Walk:
    """The true quantiles of a random walk with unit steps, moved by its covariates."""

    levels = np.array([0.1, 0.5, 0.9])
    reach = 16
    reads_covariates = True

    def quantiles(self, tasks, leads, is_category):
        found = []
        for past, covariates in tasks:
            last = np.flatnonzero(~np.isnan(past))[-1]
            effect = np.nansum(covariates, axis=1)
            centre = past[last] - effect[last] + effect[len(past) :]
            steps = len(past) - last + np.arange(leads)
            found.append(centre[:, None] + np.sqrt(steps)[:, None] * ndtri(self.levels))
        return np.array(found)


@pytest.fixture
def walk(monkeypatch):
    monkeypatch.setattr(pretrained, "chronos_model", lambda name: Walk())


def walks(dates=220, correlation=0.7):
    rng = np.random.default_rng(0)
    steps = rng.multivariate_normal([0, 0], [[1, correlation], [correlation, 1]], dates)
    cells = pd.MultiIndex.from_product([pd.date_range("2024-01-01", periods=dates), ["a", "b"]])
    X = cells.to_frame(index=False, name=["date", "sku"]).assign(boost=rng.choice([0, 20], len(cells)))
    return X, (np.array([100, 500]) + steps.cumsum(axis=0)).ravel() + X.boost


def long(X, y, **roles):
    return History.of(X, y, time="date", keys="sku", **roles)


def medians(scenarios):
    return np.median(scenarios.values, axis=0)


@pytest.mark.usefixtures("walk")
def test_each_date_is_forecast_at_its_own_lead_with_its_own_covariates():
    X, y = walks()
    fitted = Pretrained().fit(long(X[:400], y[:400]))
    level = (y - X.boost)[398:400].to_numpy()
    coming = X.iloc[[417, 416, 400, 401]]
    for scenarios, rows, lead in zip(fitted.distributions(coming), (400, 416), (1, 9), strict=True):
        expected = level + X.boost[rows : rows + 2] + ndtri(0.9) * np.sqrt(lead)
        assert np.quantile(scenarios.values, 0.9, axis=0) == pytest.approx(expected.to_numpy())
    assert fitted.covariates_ == ["boost"]
    assert fitted.notes() == []


@pytest.mark.usefixtures("walk")
def test_paths_keep_the_dependence_of_series_and_leads():
    X, y = walks(400)
    paths = Pretrained(trials=300).fit(long(X[:-6], y[:-6])).paths(X[-6:])
    expected = np.kron(np.minimum.outer([1, 2, 3], [1, 2, 3]), [[1, 0.7], [0.7, 1]])
    assert np.cov(paths.values.T) == pytest.approx(expected, rel=0.25)


@pytest.mark.usefixtures("walk")
@pytest.mark.parametrize(("step", "gap"), [(1, 0), (3, 0), (2, 1)])
def test_rolling_is_appending_in_batches_and_sees_no_later_outcome(step, gap):
    X, y = walks(60)
    history = long(X[:100], y[:100]).for_model(None)
    fitted = Pretrained(context=30).fit(history)
    rows = np.r_[100:105, 108:120]

    def forecasts(rolling, outcomes):
        later = history.later(X.loc[rows], outcomes.loc[rows])
        return np.array([one.values for one in rolling(fitted, later, None, step, gap)])

    batched = forecasts(Pretrained.rolling, y)
    assert batched == pytest.approx(forecasts(Forecaster.rolling, y))
    changed = forecasts(Pretrained.rolling, y + 50 * (y.index >= 108))
    unchanged = (3 + gap) // step + 1
    assert np.array_equal(changed[:unchanged], batched[:unchanged])
    assert changed[unchanged].mean() > batched[unchanged].mean() + 40


@pytest.mark.usefixtures("walk")
def test_a_wide_table_with_gaps_and_unobserved_cells():
    X, y = walks(60)
    Y = pd.DataFrame((y - X.boost).to_numpy().reshape(-1, 2), X.date[::2], ["a", "b"]).drop(X.date[[20, 116]])
    Y.iloc[-1, 1] = np.nan
    fitted = Pretrained(trials=0).fit(History.of(None, Y, observed=Y.notna()))
    scenarios = fitted.distribution()
    assert scenarios.columns == ("a", "b")
    assert medians(scenarios) == pytest.approx([Y.a.iloc[-1], Y.b.iloc[-2]])
    assert scenarios.values.std(axis=0) == pytest.approx(np.sqrt([1, 3]), rel=0.01)
    assert "No trial" in fitted.notes()[0]


@pytest.mark.usefixtures("walk")
def test_a_model_that_misses_is_corrected():
    X, y = walks()
    fitted = Pretrained().fit(long(X[["date", "sku"]], 4 * (y - X.boost)))
    coming = X[-2:].assign(date=X.date.max() + pd.Timedelta(days=1))
    assert fitted.distribution(coming).values.std(axis=0) == pytest.approx([4, 4], rel=0.15)
    assert "were corrected" in fitted.notes()[0]


@pytest.mark.usefixtures("walk")
def test_refusals():
    X, y = walks(40)
    fitted = Pretrained(context=20).fit(long(X[:-2], y[:-2]))
    late = X[-2:].assign(date=pd.Timestamp("2030-01-01"))
    for rows, message in [
        (X[:2], "must come after"),
        (late, "too far"),
        (X[-2:].drop(columns="boost"), "boost"),
    ]:
        with pytest.raises(InputError, match=message):
            fitted.distribution(rows)
    with pytest.raises(InputError, match="no dates"):
        Pretrained().fit(None, y)
    with pytest.raises(InputError, match="2024-01-01 has several"):
        Pretrained().fit(History.of(X, y, time="date"))
    stopped = Pretrained(context=20).fit(long(X[:-2], y[:-2], observed=((X.sku == "a") | (X.index < 9))[:-2]))
    with pytest.raises(InputError, match=r"\[b\] has no observed value in the latest 20"):
        stopped.distribution(X[-2:])


@pytest.mark.parametrize(
    "times",
    [
        pd.date_range("2024-01-01", periods=90, freq="B"),
        pd.date_range("2024-01-01", periods=90, freq="bh").append(
            pd.date_range("2024-01-16 11:00", periods=90, freq="bh")
        ),
        pd.date_range("2024-03-01", periods=90, tz="Europe/Berlin"),
        pd.date_range("2020-01-01", periods=90, freq="ME"),
        pd.period_range("2000Q1", periods=90, freq="Q"),
        pd.Index(7 * np.arange(90)),
    ],
    ids=["weekdays", "hours", "summer time", "months", "quarters", "numbers"],
)
def test_a_gap_counts_the_periods_that_it_lacks(times):
    kept = np.delete(np.arange(len(times)), [5, *range(60, 85)])
    assert Spacing(times[kept]).steps(times[kept]).tolist() == np.diff(kept).tolist()


def test_torch_is_needed_only_to_fit(monkeypatch):
    monkeypatch.setitem(sys.modules, "chronos", None)
    with pytest.raises(ImportError, match=r"leopt\[pretrained\]"):
        ChronosModel(TINY)
    code = "import sys, leopt.forecast.chronos_model; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


@needs_chronos
class TestNetworks:
    """In one test, since each process that imports torch and transformers takes seconds."""

    def test_bolt_from_the_hub_and_chronos_2_from_a_folder(self, tmp_path):
        self.check_chronos_2(tmp_path)
        self.check_bolt()

    def check_chronos_2(self, folder):
        import torch
        from chronos.chronos2 import Chronos2CoreConfig, Chronos2Model

        sizes = {"input_patch_size": 8, "input_patch_stride": 8, "output_patch_size": 8, "context_length": 64}
        settings = sizes | {"quantiles": [round(0.1 * i, 1) for i in range(1, 10)], "use_reg_token": True}
        config = Chronos2CoreConfig(
            d_model=8, d_kv=4, d_ff=8, num_layers=1, num_heads=2, initializer_factor=1.0
        )
        config.update({"chronos_config": settings, "chronos_pipeline_class": "Chronos2Pipeline"})
        with torch.random.fork_rng():
            torch.manual_seed(0)
            network = Chronos2Model(config)
        network.save_pretrained(folder / "safe")
        X, y = walks(40)
        X["kind"] = np.resize(["x", "y", "z"], len(X))
        state = torch.get_rng_state()
        fitted = Pretrained(folder / "safe", trials=0).fit(long(X[:-2].drop(7), y[:-2].drop(7)))
        usual = fitted.distribution(X[-2:]).values
        assert torch.equal(state, torch.get_rng_state())
        for changed in (X[-2:].assign(boost=[90, X.boost.iloc[-1]]), X[-2:].assign(kind=["z", "y"])):
            values = fitted.distribution(changed).values
            assert not np.allclose(values[:, 0], usual[:, 0])
            assert np.allclose(values[:, 1], usual[:, 1])

        config.save_pretrained(folder / "pickled")
        torch.save(network.state_dict(), folder / "pickled" / "pytorch_model.bin")
        with pytest.raises(InputError, match="safetensors"):
            ChronosModel(str(folder / "pickled"))

    def check_bolt(self):
        try:
            pretrained.chronos_model(TINY)
        except InputError as error:
            pytest.skip(f"needs {TINY} from the hub: {error}")
        import torch
        from chronos import BaseChronosPipeline

        past = np.resize([10, 12, 14, 16, 30, 40, 5], 140) + np.random.default_rng(0).normal(size=140)
        past[130] = np.nan
        expected = BaseChronosPipeline.from_pretrained(TINY).predict(torch.tensor(past)[None], 7)[0, 4]
        dates = pd.date_range("2024-01-01", periods=147)
        stored = pickle.dumps(
            Pretrained(TINY, trials=20).fit(None, pd.Series(1e9 + past, dates[:140]).dropna())
        )
        assert len(stored) < 100_000
        forecasts = pickle.loads(stored).distributions(pd.DataFrame(index=dates[140:]))
        assert [medians(one)[0] - 1e9 for one in forecasts] == pytest.approx(expected.tolist(), abs=1e-3)
