"""Example 2 of Deng, Liu and Sen: trips on the freeways of Los Angeles, 1 to 7 March 2012 (METR-LA).

There are 200 generated trips on each of Monday to Wednesday, between random sensors at least 15 km apart,
leaving from 06:00 to 20:00. Each day's model learns from 1 March to the night before.

The edge lengths are estimates, recovered from a published matrix of sensor proximities. Of its 1,515 edges,
the 496 that pass no other sensor are kept. The published speeds have their gaps interpolated, which is undone
here: they are 10% of the readings driven on.
"""

from functools import reduce
from operator import add
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.sparse import csgraph

from leopt.examples.findings import Findings
from leopt.routing import Drives, Network, Readings, drive

DAYS = pd.date_range("2012-03-05", periods=3)  # Monday to Wednesday
TRIPS_A_DAY = 200
SHORTEST = 15  # km
# Hours of departure.
EARLIEST = 6
LATEST = 20


def read_speeds(path: Path) -> Readings:
    """The file's gaps were filled by straight lines to the next reading, which gives that reading away.

    So they become gaps again. Three true readings in a line lose the middle one too.
    """
    speeds = pd.read_csv(path)
    speeds.index = pd.date_range("2012-03-01 00:05", periods=len(speeds), freq="5min")
    return Readings(speeds.mask(speeds.diff().diff().shift(-1).abs() < 1e-5), unit="mph")


def _distances(edges: pd.DataFrame) -> pd.DataFrame:
    nodes = np.union1d(edges["from"], edges["to"])
    lengths = edges.pivot(index="from", columns="to", values="length").reindex(index=nodes, columns=nodes)
    return pd.DataFrame(csgraph.dijkstra(lengths.fillna(0).to_numpy()), nodes, nodes)


def read_edges(path: Path, shortcuts: bool = False) -> pd.DataFrame:
    """The file joins all sensors within 3.9 km, so a car could jump over a jam.

    Unless `shortcuts`, an edge goes if a third sensor lies on its way, within 1% of its length.
    """
    edges = pd.read_csv(path).assign(length=lambda table: table["road_m_est"] / 1000)
    distance = _distances(edges)
    out = distance.loc[edges["from"]].to_numpy()
    back = distance[edges["to"]].to_numpy().T
    length = edges[["length"]].to_numpy()
    on_the_way = (out + back <= 1.01 * length) & (out < length) & (back < length)
    return edges if shortcuts else edges[~on_the_way.any(axis=1)]


def random_trips(
    edges: pd.DataFrame, day: pd.Timestamp, count: int, rng: np.random.Generator
) -> pd.DataFrame:
    """Between any two sensors that are far enough apart, at any minute of the daytime."""
    distance = _distances(edges).stack()
    pairs = distance.index[distance.between(SHORTEST, np.inf, inclusive="left")]
    trips = pairs[rng.integers(len(pairs), size=count)].to_frame(index=False, name=["from", "to"])
    return trips.assign(depart=day + pd.to_timedelta(rng.integers(60 * EARLIEST, 60 * LATEST, count), "min"))


def experiment(
    speeds: Path, edges: Path, sensors: Path, seed: int = 0, count: int = TRIPS_A_DAY, shortcuts: bool = False
) -> Drives:
    """Each day's trips are driven with a model of the days before it."""
    roads = read_edges(edges, shortcuts)
    readings = read_speeds(speeds)
    rng = np.random.default_rng(seed)
    network = Network(roads, pd.read_csv(sensors, index_col="sensor_id"))
    trips = {day: random_trips(roads, day, count, rng) for day in DAYS}
    return reduce(add, (drive(network, readings, trips[day], learn_until=day, seed=seed) for day in DAYS))


def minutes_tables(drives: Drives) -> dict[str, pd.DataFrame]:
    summary = drives.summary().round(2)

    def part(table: pd.DataFrame, name: str) -> pd.DataFrame:
        return table[[name, f"{name}_low", f"{name}_high"]].set_axis([name, "low", "high"], axis=1)

    return {
        "Predicted minutes": part(summary, "predicted").join(summary[["error", "covered"]]),
        "Realized minutes": part(summary, "realized"),
        "Minutes saved against historical means": part(summary, "saved"),
        "Minutes saved against current speeds": part(drives.summary("current").round(2), "saved"),
    }


def run(speeds: Path, edges: Path, sensors: Path, seed: int = 0) -> Findings:
    drives = experiment(speeds, edges, sensors, seed, TRIPS_A_DAY)
    trips = list(zip(*drives.trips.values(), strict=True))
    first, *others = max(trips, key=lambda row: row[0].realized - row[-1].realized)  # most to gain
    text = f"{len(trips)} generated trips on recorded speeds, with 95% intervals. The lengths are estimates."
    minutes = drives.summary()["realized"]
    gain = (
        f"Even hindsight saves only {1 - minutes['hindsight'] / minutes['historical']:.1%} against "
        "historical means. In the example rush-hour, forecasting has more to gain."
    )
    plotted = "The plot shows the trip on which hindsight gains the most."
    return Findings(
        " ".join([text, *drives.notes, gain, plotted]), minutes_tables(drives), lambda: first.plot(*others)
    )
