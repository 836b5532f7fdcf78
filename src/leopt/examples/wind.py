"""A wind farm bids tomorrow's 24 hours, given the day-ahead forecast in the RTS-GMLC data.

    python -m leopt.examples.wind FOLDER [--frontier FILE.png]

The data have no prices: those here are assumed.
"""

import argparse
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import cvxpy as cp
import pandas as pd

import leopt
from leopt.assess.statistics.dependence import Dependence
from leopt.examples.findings import Findings, means
from leopt.formats.output import check_output, write_plot
from leopt.solvers.evaluate import evaluate_each

FARM = "309_WIND_1"
CAPACITY = 148.3  # MW
HOURS = [f"{hour:02}:00" for hour in range(24)]
# $/MWh: earned on the bid, earned above it, and paid below it.
DAY_AHEAD = 30
SURPLUS = 20
SHORTFALL = 60

bid = cp.Variable(24, name="bid", bounds=[0, CAPACITY])
wind = cp.Parameter(24, name="wind", bounds=[0, CAPACITY])

# SURPLUS * pos(wind - bid) - SHORTFALL * pos(bid - wind), in a form that is plainly concave.
settlement = SURPLUS * (wind - bid) - (SHORTFALL - SURPLUS) * cp.pos(bid - wind)
model = cp.Problem(cp.Maximize(cp.sum(DAY_AHEAD * bid + settlement)))
problem = leopt.from_cvxpy(model, first_stage=[bid], uncertain=[wind], labels={"bid": HOURS, "wind": HOURS})

TRAINING_DAYS = 244  # January to August


class Outcome(NamedTuple):
    revenue: float
    """Mean $ a day."""
    gain: leopt.Evaluation
    """Each day's revenue less that of bidding the forecast."""
    projected: float


def history(folder: str | Path) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The forecast and the actual output, each with a row per day and a column per hour."""
    return _hourly(Path(folder, "DAY_AHEAD_wind.csv")), _hourly(Path(folder, "REAL_TIME_wind.csv"))


def _hourly(path: Path) -> pd.DataFrame:
    table = pd.read_csv(path)
    day = pd.to_datetime(table[["Year", "Month", "Day"]]).rename("day")
    hour = (table["Period"] - 1) * 24 // table["Period"].max()  # a period is an hour, or five minutes
    return table[FARM].groupby([day, hour]).mean().unstack().set_axis(HOURS, axis=1)


def held_out(X: pd.DataFrame, Y: pd.DataFrame, split: int = TRAINING_DAYS) -> dict[str, Outcome]:
    """What each forecaster's bids earn on the days after the first `split`."""
    plain = evaluate_each(problem, X[split:].to_numpy(), Y[split:].to_numpy())
    outcomes = {}
    for forecaster in (leopt.GivenForecast(), leopt.LocalWeights("forest")):
        planner = leopt.Prescriber(problem, forecaster).fit(X[:split], Y[:split])
        bids = planner.decide(X[split:])
        earned = evaluate_each(problem, bids.to_numpy(), Y[split:].to_numpy())
        gain = replace(earned, values=earned.values - plain.values, dependence=Dependence.in_order(len(bids)))
        outcomes[repr(forecaster)] = Outcome(earned.mean, gain, bids.attrs["projected"])
    return outcomes


def frontier(X: pd.DataFrame, Y: pd.DataFrame, split: int = TRAINING_DAYS) -> leopt.Frontier:
    """Mean revenue against that of the worst tenth, for the later day with the most wind forecast.

    Its scenarios are that forecast plus the earlier days' errors. The later days' errors are held out.
    """
    day = X.loc[[X[split:].sum(axis=1).idxmax()]]
    earlier, later = (
        leopt.Prescriber(problem, leopt.GivenForecast()).fit(X[days], Y[days]).program(day)[1]
        for days in (slice(split), slice(split, None))
    )
    return leopt.frontier(problem, earlier, leopt.CVaR(0.9), held_out=later)


def run(forecast: Path, actual: Path) -> Findings:
    X = _hourly(forecast)
    Y = _hourly(actual)
    gains = means({name: outcome.gain for name, outcome in held_out(X, Y).items()})
    summary = f"Farm {FARM} learns from {TRAINING_DAYS} days, and bids the others. The prices are assumed."
    title = "Daily gain in $ over bidding the forecast, with 95% intervals"
    return Findings(summary, {title: gains}, lambda: frontier(X, Y).plot())


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m leopt.examples.wind", description="Bid a day of wind.")
    parser.add_argument("folder", type=Path, help="holds DAY_AHEAD_wind.csv and REAL_TIME_wind.csv")
    parser.add_argument(
        "--frontier", type=Path, metavar="FILE.png", help="save the mean-risk frontier's plot"
    )
    options = parser.parse_args(arguments)
    try:
        check_output(options.frontier, [])
        X, Y = history(options.folder)
    except leopt.InputError as error:
        parser.error(str(error))
    except OSError as error:
        parser.error(f"cannot read {error.filename}: {error.strerror}")
    print(f"Farm {FARM}, {CAPACITY} MW: {TRAINING_DAYS} days to train, {len(X) - TRAINING_DAYS} held out.")
    print(
        f"Assumed prices in $/MWh: {DAY_AHEAD} day-ahead, {SURPLUS} for surplus, {SHORTFALL} for shortfall."
    )
    for name, (revenue, gain, projected) in held_out(X, Y).items():
        low, high = gain.interval
        print(f"\n{name} earns ${revenue:,.0f} a day; bidding the forecast, ${revenue - gain.mean:,.0f}.")
        print(f"  Gain: ${gain.mean:,.0f} a day (95% interval {low:,.0f} to {high:,.0f}).")
        print(f"  Scenario values moved into [0, {CAPACITY}]: {projected:.1%}.")
    if options.frontier:
        result = frontier(X, Y)
        print(f"\nThe windiest forecast's revenue in $. Risk is the {result.measure}.")
        table = result.table.assign(bid_MWh=result.decisions.sum(axis=1))
        formats = {"weight": "{:.3g}".format}
        print(table.to_string(index=False, formatters=formats, float_format="{:,.0f}".format))
        try:
            write_plot(options.frontier, result.plot())
        except (OSError, ValueError) as error:
            parser.error(f"cannot write {options.frontier}: {error}")


if __name__ == "__main__":
    main()
