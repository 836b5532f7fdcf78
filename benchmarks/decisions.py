"""The cost of the default's orders on real histories, against three baselines that an analyst would write.

Run as: python benchmarks/decisions.py FOLDER [NAME ...] [--earlier] [--residuals]

FOLDER has a Parquet file for each history, with the columns time, series and y, and then any features that
are known in advance. A series may lack some periods.

The scored window is the last 182 days, 26 weeks or 12 months, and at most a third of the history. Period by
period, a policy places newsvendor orders for all series at three critical ratios, and is then told the
outcomes. It is fitted before each half of the window. Coverage is the share of outcomes that leopt's orders
met, so on small counts it rightly exceeds the ratio.

The constants of AutoForecast were tuned only on earlier windows of the eight histories, such as --earlier
scores, and on five other public series: Irish electricity prices, Brazil's river inflows, Mauna Loa CO2,
Chicago's train riders and births in the United States.
"""

import argparse
import time
from pathlib import Path

import cvxpy as cp
import numpy as np
import pandas as pd
from harness import isolated, print_table
from lightgbm import LGBMRegressor
from sklearn.linear_model import Ridge
from sklearn.preprocessing import StandardScaler

import leopt

RATIOS = (0.5, 0.75, 0.9)
WARM_UP = 4  # periods with too few lags for a baseline to learn from


class Panel:
    """A history on its full grid. Arrays of cells have the shape `(periods, series)`."""

    def __init__(self, table):
        self.table = table
        self.features = table.columns.drop(["time", "series", "y"])
        wide = self.wide("y")
        self.times = wide.index
        self.series = list(wide.columns)
        self.y = wide.to_numpy()
        step = np.median(np.diff(self.times) / np.timedelta64(1, "D"))
        self.is_daily = step < 7
        if self.is_daily:
            self.season = len(set(self.times.weekday))
            longest = 182
        elif step < 28:
            self.season = 52
            longest = 26
        else:
            self.season = 12
            longest = 12
        periods = len(self.times)
        half = min(longest, periods // 3) // 2
        self.window = range(periods - 2 * half, periods)
        self.halves = self.window[:half], self.window[half:]

    @classmethod
    def read(cls, path, earlier=False):
        """With `earlier`, the history ends where its scored window would begin."""
        panel = cls(pd.read_parquet(path))
        return cls(panel.before(panel.window.start)) if earlier else panel

    def wide(self, column):
        return self.table.set_index(["time", "series"])[column].unstack().astype(float)

    def before(self, period):
        return self.table[self.table["time"] < self.times[period]]

    def during(self, periods):
        return self.table[self.table["time"].isin(self.times[periods])]

    def coming(self, periods):
        """What is known in advance of these periods, with a row for every series."""
        cells = pd.MultiIndex.from_product([self.times[periods], self.series], names=["time", "series"])
        return cells.to_frame(index=False).merge(self.during(periods).drop(columns="y"), how="left")


class Baselines:
    """Each method takes a mask of the cells to learn from and a range of periods, and gives their quantiles.

    Those have the shape `(periods, series, ratios)`. Every input of a cell is known before its period.
    """

    def __init__(self, panel, ratios=RATIOS):
        self.panel = panel
        self.ratios = ratios
        y = pd.DataFrame(panel.y)
        lags = {"latest": y.ffill().shift(1), "second latest": y.ffill().shift(2)}
        for span in 4, 13, 52:
            lags[f"mean of {span}"] = y.rolling(span, min_periods=1).mean().ffill().shift(1)
        cycles = [y.shift(back * panel.season) for back in ((1, 2, 3, 4) if panel.is_daily else (1,))]
        lags["a season ago"] = cycles[0]
        lags["seasonal mean"] = sum(one.fillna(0) for one in cycles) / sum(one.notna() for one in cycles)
        self.lags = {name: lag.to_numpy(float) for name, lag in lags.items()}
        self.level = np.nan_to_num(self.lags["mean of 13"])

        features = [panel.wide(name) for name in panel.features]
        changes = [one - one.rolling(13, min_periods=1).mean().shift(1) for one in features]
        self.features = [one.to_numpy() for one in features + changes]
        self.calendar = [panel.times.weekday.to_numpy()[:, None], panel.times.month.to_numpy()[:, None]]

    def orders(self, method):
        """Over the scored window, with a fit before each half."""
        halves = []
        for half in self.panel.halves:
            known = ~np.isnan(self.panel.y)
            known[:WARM_UP] = False
            known[half.start :] = False
            halves.append(method(self, known, half))
        return np.concatenate(halves).clip(min=0)

    def safety_stock(self, known, periods):
        """The recent mean, of the same weekday if daily, plus a safety stock that grows with its root."""
        mean = self.level
        if self.panel.is_daily:
            weekday = self.lags["seasonal mean"]
            mean = np.nan_to_num(np.where(np.isnan(weekday), self.lags["mean of 4"], weekday))
        root = np.sqrt(mean + 0.1)
        factors = np.quantile((self.panel.y - mean)[known] / root[known], self.ratios)
        return mean[periods, :, None] + root[periods, :, None] * factors

    def log_linear(self, known, periods):
        """A pooled ridge regression for the logarithm's step from the recent level, and its residuals."""
        offset = _log(self.level)
        dummies = [part == value for part in self.calendar for value in np.unique(part)]
        design = self._design([_log(lag) - offset for lag in self.lags.values()] + self.features + dummies)
        scaler = StandardScaler().fit(design[known])
        design = np.nan_to_num(scaler.transform(design.reshape(known.size, -1)))
        step = _log(self.panel.y) - offset
        ridge = Ridge(alpha=10).fit(design[known.ravel()], step[known])
        fitted = ridge.predict(design).reshape(known.shape)
        margins = np.quantile((step - fitted)[known], self.ratios)
        return np.expm1((offset + fitted)[periods, :, None] + margins)

    def boosting(self, known, periods):
        """A pooled LightGBM model for each ratio, with lags and outcomes in units of the recent level."""
        y = self.panel.y
        unit = np.abs(self.level) + 0.1 * np.median(y[known]) + 0.5
        relative = [lag / unit for lag in self.lags.values()]
        design = self._design([*relative, unit, *self.features, *self.calendar, np.arange(y.shape[1])])
        quantiles = []
        for ratio in self.ratios:
            trees = LGBMRegressor(
                objective="quantile", alpha=ratio, n_estimators=300, learning_rate=0.05, n_jobs=1, verbose=-1
            )
            trees.fit(design[known], (y / unit)[known], sample_weight=unit[known])
            predicted = trees.booster_.predict(np.concatenate(design[periods]))
            quantiles.append(unit[periods] * predicted.reshape(len(periods), -1))
        return np.stack(quantiles, axis=-1)

    def _design(self, columns):
        return np.stack([np.broadcast_to(one, self.panel.y.shape) for one in columns], axis=-1, dtype=float)


BASELINES = {
    "Safety stock": Baselines.safety_stock,
    "Log-linear": Baselines.log_linear,
    "Boosting": Baselines.boosting,
}


def _log(values):
    return np.log1p(np.maximum(values, 0))


def newsvendor_cost(demand, order, ratio):
    """Of CVXPY expressions: a unit short costs `ratio`, and one left over the rest of 1."""
    return cp.sum(ratio * cp.pos(demand - order) + (1 - ratio) * cp.pos(order - demand))


def realized_cost(demand, order, ratio):
    """The same for each cell of arrays. One without an outcome costs nothing."""
    if not np.isfinite(order).all():
        raise ValueError("A policy left some orders undecided.")
    return np.nan_to_num(ratio * (demand - order) + np.maximum(order - demand, 0))


def planners(panel, problem, forecaster=None, **options):
    """Each period of the scored window, with a planner that has seen the outcomes before it."""
    for half in panel.halves:
        planner = leopt.Prescriber(
            problem, forecaster, time="time", keys="series", missing="unobserved", **options
        )
        history = panel.before(half.start)
        planner.fit(history.drop(columns="y"), history["y"])
        for period in half:
            yield period, planner
            news = panel.during([period])
            planner = planner.append(news.drop(columns="y"), news["y"])


def prescribed(panel, forecaster):
    """leopt's orders, `(periods, series, ratios)`."""
    demand = cp.Parameter(len(panel.series), name="demand")
    order = cp.Variable((demand.size, len(RATIOS)), nonneg=True, name="order")
    cost = sum(newsvendor_cost(demand, order[:, column], ratio) for column, ratio in enumerate(RATIOS))
    model = cp.Problem(cp.Minimize(cost))
    problem = leopt.from_cvxpy(model, [order], [demand], labels={"demand": panel.series})
    plans = [planner.decide(panel.coming([now])) for now, planner in planners(panel, problem, forecaster)]
    return np.reshape(plans, (-1, *order.shape))


def measure(path, earlier, policy):
    panel = Panel.read(path, earlier)
    start = time.process_time()
    if policy in BASELINES:
        orders = Baselines(panel).orders(BASELINES[policy])
    else:
        orders = prescribed(panel, None if policy == "leopt" else leopt.Residuals(leopt.default_pipeline()))
    seconds = time.process_time() - start
    demand = panel.y[panel.window, :, None]
    return {
        "size": f"{len(panel.series)} × {len(panel.times):,}",
        "cost": realized_cost(demand, orders, np.array(RATIOS)).sum() / len(orders),
        "seconds": seconds,
        "coverage": (demand <= orders + 1e-9).sum(axis=(0, 1)) / np.isfinite(demand).sum(),
    }


def results(paths, earlier, policies):
    relative = []
    for path in paths:
        found = {policy: isolated(measure, path, earlier, policy) for policy in policies}
        best = min(found[policy]["cost"] for policy in BASELINES)
        relative.append([found[policy]["cost"] / best for policy in policies])
        yield [
            path.stem,
            found["leopt"]["size"],
            *(f"{one:.3f}" for one in relative[-1]),
            f"{found['Boosting']['seconds']:.1f}",
            f"{found['leopt']['seconds']:.1f}",
            ", ".join(f"{share:.2f}" for share in found["leopt"]["coverage"]),
        ]
    means = np.exp(np.mean(np.log(relative), axis=0))
    yield ["Geometric mean", "", *(f"{mean:.3f}" for mean in means), "", "", ""]


def command_line(description):
    """A parser of the arguments that the benchmarks on these histories share."""
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*", help="of histories; by default all")
    parser.add_argument("--earlier", action="store_true", help="drop the last window; score the one before")
    return parser


if __name__ == "__main__":
    parser = command_line(__doc__)
    parser.add_argument("--residuals", action="store_true", help="also run Residuals(default_pipeline())")
    options = parser.parse_args()
    paths = [options.folder / f"{name}.parquet" for name in options.names]
    paths = paths or sorted(options.folder.glob("*.parquet"))
    if not paths:
        parser.error(f"{options.folder} has no Parquet file")
    policies = [*BASELINES, *(["Residuals"] if options.residuals else []), "leopt"]
    coverage = f"Coverage at {', '.join(map(str, RATIOS))}"
    header = ["History", "Series × periods", *policies, "Boosting, CPU s", "leopt, CPU s", coverage]
    print_table(header, results(paths, options.earlier, policies))
