"""Example 2 of Deng, Liu and Sen on a generated rush hour, where forecasting has something to gain.

Commuters choose between a motorway, which queues near the city, and a slower road through a village. The
queue changes while they drive towards it, so current speeds are out of date. It also differs from day to day,
so historical means are wrong too. The figures are made up, and chosen so that both effects show.

From each of six suburbs, the motorway takes 18 minutes plus a queue in its last 5 km, and the road takes 38.
Current speeds lose most while the queue grows, and historical means on the days when it clears late.
"""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from leopt.core import Floats
from leopt.examples.findings import Findings, panel
from leopt.examples.traffic import minutes_tables
from leopt.report.style import BLUE, ORANGE
from leopt.routing import Drives, Network, drive

SUBURBS = 6
FIRST_DAY = pd.Timestamp("2024-03-04")  # a Monday
LEARNED_DAYS = 21
DRIVEN_DAYS = 10  # weekdays
TRIPS_A_DAY = 30
STEP = 5  # minutes between readings
# Hours of departure.
EARLIEST = 6.5
LATEST = 9.5

# The roads from each suburb, with their km and their km/h when empty.
ROADS = pd.DataFrame(
    [
        ["suburb", "exit", 25, 100],
        ["exit", "city", 5, 100],  # where the motorway queues
        ["suburb", "village", 20, 60],
        ["exit", "village", 18, 60],
        ["village", "city", 18, 60],
    ],
    columns=["from", "to", "length", "speed"],
)


def generated_roads(suburbs: int = SUBURBS) -> pd.DataFrame:
    """Each road has a sensor of its own."""
    copies = [
        ROADS.replace({place: f"{place} {number}" for place in ("suburb", "exit", "village")})
        for number in range(1, suburbs + 1)
    ]
    roads = pd.concat(copies, ignore_index=True)
    return roads.assign(sensor=roads["from"] + " to " + roads["to"])


def queues(days: int, motorways: int, rng: np.random.Generator) -> Floats:
    """Minutes of waiting, `(times, motorways)`. A queue grows while more cars come than can pass."""
    hours = np.arange(0, 24, STEP / 60)[:, None]
    peak = rng.normal(7.5, 0.15, (days, 1, 1))  # the whole city is early or late together
    volume = 1.25 * rng.lognormal(0, 0.3, (days, 1, motorways))  # commuters at the peak, over the capacity
    volume[pd.date_range(FIRST_DAY, periods=days).day_of_week >= 5] = 0
    arriving = 0.4 + volume * np.exp(-(((hours - peak) / 0.8) ** 2))
    surplus = STEP * np.cumsum(arriving - 1, axis=1)
    return (surplus - np.minimum.accumulate(surplus, axis=1)).reshape(-1, motorways)


def generated_speeds(roads: pd.DataFrame, days: int, rng: np.random.Generator) -> pd.DataFrame:
    times = pd.date_range(FIRST_DAY, periods=days * 1440 // STEP, freq=f"{STEP}min")
    minutes = np.tile(60 * roads["length"] / roads["speed"], (len(times), 1))
    is_narrow = roads["sensor"].str.fullmatch(r"exit \d+ to city")
    minutes[:, is_narrow] += queues(days, is_narrow.sum(), rng)
    minutes *= rng.lognormal(0, 0.04, minutes.shape)
    return pd.DataFrame(60 * roads["length"].to_numpy() / minutes, times, roads["sensor"])


def commutes(roads: pd.DataFrame, days: pd.DatetimeIndex, rng: np.random.Generator) -> pd.DataFrame:
    """One on each of `days`, from any suburb at any minute of the morning."""
    suburbs = roads["from"][roads["from"].str.startswith("suburb")].unique()
    minutes = rng.integers(int(60 * EARLIEST), int(60 * LATEST), len(days))
    departures = days + pd.to_timedelta(minutes, "min")
    return pd.DataFrame({"from": rng.choice(suburbs, len(days)), "to": "city", "depart": departures})


def experiment(seed: int = 0) -> Drives:
    rng = np.random.default_rng(seed)
    roads = generated_roads()
    days = pd.bdate_range(FIRST_DAY + pd.Timedelta(days=LEARNED_DAYS), periods=DRIVEN_DAYS)
    speeds = generated_speeds(roads, (days[-1] - FIRST_DAY).days + 1, rng)
    trips = commutes(roads, days.repeat(TRIPS_A_DAY), rng)
    return drive(Network(roads), speeds, trips, learn_until=days[0], seed=seed)


def run(seed: int = 0) -> Findings:
    drives = experiment(seed)
    minutes = drives.summary()["realized"]
    summary = (
        f"{drives.finished} generated commutes on {DRIVEN_DAYS} mornings, with 95% intervals. They take "
        f"{minutes['dijkstra']:.1f} minutes on forecast speeds (dijkstra), {minutes['historical']:.1f} on "
        f"historical means and {minutes['current']:.1f} on current speeds. With hindsight, they would "
        f"take {minutes['hindsight']:.1f}."
    )
    return Findings(summary, minutes_tables(drives), lambda: _plot(drives))


def _plot(drives: Drives) -> Figure:
    table = drives.table
    table["depart"] = table["depart"].dt.floor("30min").dt.strftime("%H:%M")
    means = table.pivot_table("realized", "depart", "method")
    axes = panel(xlabel="Departure, in the half hour from", ylabel="Mean minutes lost against hindsight")
    lines = {
        "historical": ("Historical means", ORANGE),
        "current": ("Current speeds", "0.5"),
        "dijkstra": ("Forecast speeds", BLUE),
    }
    for method, (label, colour) in lines.items():
        axes.plot(means[method] - means["hindsight"], "o-", color=colour, markersize=4, label=label)
    axes.legend(frameon=False)
    return axes.figure
