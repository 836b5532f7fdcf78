from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter

import leopt
from leopt.examples import rush_hour, traffic
from leopt.routing import Drives, Network, Readings, drive
from leopt.routing.speeds import SpeedModel

# From home to the fork, then to work by the highway or by the longer lane.
EDGES = pd.DataFrame(
    [
        ["home", "fork", 12, "street"],
        ["fork", "work", 10, "highway"],
        ["fork", "mill", 7, "lane"],
        ["mill", "work", 7, "lane"],
    ],
    columns=["from", "to", "length", "sensor"],
)
HIGHWAY, LANE = ["home", "fork", "work"], ["home", "fork", "mill", "work"]
TIMES = pd.date_range("2024-03-04", periods=4 * 288, freq="5min")
DEPART = pd.Timestamp("2024-03-07 08:00")
ONLINE = ["historical", "current", "dijkstra", "mcts"]


def steady():
    return pd.DataFrame(60.0, TIMES, ["street", "highway", "lane"])


def wandering(seed=0, times=TIMES, columns=("street", "highway", "lane"), noise=0.03):
    rng = np.random.default_rng(seed)
    logs = lfilter([1], [1, -0.9], rng.normal(0, 0.12, (len(times), len(columns))), axis=0)
    return pd.DataFrame(50 * np.exp(logs + rng.normal(0, noise, logs.shape)), times, columns)


def commutes(times):
    return pd.DataFrame({"from": "home", "to": "work", "depart": times})


def each_method(speeds, depart=DEPART):
    return {method: trips[0] for method, trips in drive(EDGES, speeds, commutes([depart])).trips.items()}


def test_steady_speeds_give_the_shortest_route_and_its_time():
    for trip in each_method(steady()).values():
        assert (trip.path, trip.distance, trip.changes) == (HIGHWAY, 22, 0)
        assert (trip.predicted, trip.realized) == pytest.approx((22, 22), rel=1e-3)
        assert list(trip.legs["minute"]) == pytest.approx([12, 22])


def test_units_are_converted():
    network, speeds = Network(EDGES.assign(length=1000 * EDGES.length), unit="m"), Readings(steady(), "mph")
    trip = leopt.route(network, speeds, "home", "work", DEPART)
    assert (trip.realized, trip.distance) == pytest.approx((22 / 1.609344, 22_000))


@pytest.mark.parametrize("noise", [0, 2])
def test_a_jam_unlike_any_before_is_avoided_by_replanning(noise):
    speeds = steady() + np.random.default_rng(0).normal(0, noise, steady().shape)
    speeds.loc["2024-03-07 08:10":, "highway"] = 6  # seen at 08:10, two minutes before the fork
    trips = each_method(speeds)
    assert trips["historical"].realized == pytest.approx(112, abs=noise + 1e-6)
    assert trips["hindsight"].planned == LANE
    for method in ONLINE[1:]:
        trip = trips[method]
        assert (trip.planned, trip.path, trip.changes) == (HIGHWAY, LANE, 1)
        assert trip.realized == pytest.approx(26, abs=noise + 1e-6)


def test_a_daily_jam_is_foreseen():
    speeds = wandering() ** 0.2 * 60 / 50**0.2
    speeds.iloc[TIMES.indexer_between_time("08:15", "10:00"), 1] /= 4
    trips = each_method(speeds)
    assert {method: trip.path for method, trip in trips.items()} == dict.fromkeys(trips, LANE) | {
        "current": HIGHWAY
    }


@pytest.mark.parametrize("seed", range(4))
def test_no_planner_sees_a_future_reading(seed):
    """Whatever follows a moment, and if nothing does, all that was decided until then is the same."""
    rng = np.random.default_rng(seed)

    def diverted(speeds, cut):
        return pd.concat([speeds[:cut], speeds[cut:][1:] * rng.uniform(0.1, 3, 16)])

    pairs = [
        (v, v + step) for v in range(16) for step in (1, 4) if v + step < 16 and (step == 4 or v % 4 < 3)
    ]
    edges = pd.DataFrame(pairs, columns=["from", "to"]).assign(length=5)
    speeds = wandering(seed, columns=range(16)).mask(rng.random((len(TIMES), 16)) < 0.2)
    depart = DEPART + pd.Timedelta(minutes=2)
    wanted = pd.DataFrame({"from": [0], "to": [15], "depart": [depart]})
    real = drive(edges, speeds, wanted, ONLINE).trips
    for future in diverted(speeds, DEPART), speeds[:DEPART]:
        for method, (trip,) in drive(edges, future, wanted, ONLINE).trips.items():
            (same,) = real[method]
            assert (trip.planned, trip.predicted, trip.interval) == (
                same.planned,
                same.predicted,
                same.interval,
            )
            assert trip.realized != same.realized

    # On the way, the road itself must stay the same until the cut, so gaps may not reach across it.
    cut = DEPART + pd.Timedelta(minutes=20)
    speeds.loc[cut] = 50
    other = diverted(speeds, cut)
    real, changed = (drive(edges, one, wanted, ONLINE).trips for one in (speeds, other))
    for method in ONLINE:
        (trip,), (same,) = changed[method], real[method]
        chosen = 2 + (same.legs["minute"] <= 18).sum()  # the nodes reached, and the next one
        assert trip.path[:chosen] == same.path[:chosen]


@pytest.mark.parametrize(("origin", "minutes"), [("fork", 0), ("home", 12)])
def test_a_reading_counts_from_its_time_and_not_a_second_before(origin, minutes):
    speeds = steady()
    speeds.loc[DEPART:, "highway"] = 6
    departures = (
        DEPART - pd.Timedelta(minutes=minutes) + pd.to_timedelta([-1, 1], "s")
    )  # to be at the fork then
    drives = drive(EDGES, speeds, commutes(departures).assign(**{"from": origin}), ONLINE[1:])
    for before, after in drives.trips.values():
        assert (before.path[-2], after.path[-2]) == ("fork", "mill")


def test_the_model_recovers_persistence_behind_noise():
    paces = 60 / wandering(times=pd.date_range("2024-01-01", periods=28 * 288, freq="5min"), noise=0.08)
    model = SpeedModel(Network(EDGES).graph, paces.index, paces.to_numpy(), 5)
    assert model.persistence == pytest.approx([0.9, 0, 0], abs=0.025)


def test_forecasts_predict_better_than_means_and_hindsight_is_never_beaten():
    speeds = wandering(times=pd.date_range("2024-01-01", periods=9 * 288, freq="5min"))
    drives = drive(
        EDGES, speeds, commutes(pd.date_range("2024-01-08", periods=50, freq="41min")), n_particles=50
    )
    realized = drives.table.pivot(index="trip", columns="method", values="realized")
    assert (realized.min(axis=1) >= realized["hindsight"] - 1e-9).all()
    summary = drives.summary()
    assert summary.loc["dijkstra", "error"] < summary.loc["historical", "error"]
    assert summary.loc["dijkstra", "saved"] == pytest.approx((realized.historical - realized.dijkstra).mean())


def test_the_summarys_intervals_allow_for_shared_days():
    rng, trip = np.random.default_rng(0), leopt.route(EDGES, steady(), "home", "work")
    departures, covered = [DEPART + pd.Timedelta(days=day) for day in range(3) for _ in range(10)], []
    for _ in range(300):
        usual = rng.uniform(20, 60, 30)
        saved = 1 + rng.normal(size=3).repeat(10) + rng.normal(size=30)
        trips = {
            method: [
                replace(trip, depart=time, realized=one)
                for time, one in zip(departures, minutes, strict=True)
            ]
            for method, minutes in (("historical", usual), ("mcts", usual - saved))
        }
        row = Drives(trips).summary().loc["mcts"]
        covered.append(row.saved_low <= 1 <= row.saved_high)
    assert 0.92 <= np.mean(covered) <= 0.98


def test_one_day_gives_no_interval_and_unfinished_trips_are_counted():
    drives = drive(EDGES, wandering(), commutes([DEPART, DEPART + pd.Timedelta(hours=1), TIMES[-2]]))
    assert drives.finished == 2
    assert np.isinf(drives.summary()["saved_high"]).all()
    assert "1 of 3 trips outlast" in repr(drives)


@pytest.mark.parametrize("depart", [None, TIMES[-4], "2024-03-20 08:00"])
def test_past_the_readings_there_is_a_plan_and_no_outcome(depart):
    trip = leopt.route(EDGES, steady(), "home", "work", depart)
    assert trip.path == HIGHWAY
    assert np.isnan(trip.realized)
    assert list(trip.legs["minute"]) == pytest.approx([12, 22], rel=1e-3)
    assert list(trip.legs["driven"]) == [depart == TIMES[-4], False]


def test_a_long_trip_is_forecast_to_its_end():
    speeds = steady()
    speeds.iloc[TIMES.indexer_between_time("11:05", "20:00")] = 30
    trip = leopt.route(EDGES.assign(length=EDGES.length * 15), speeds, "home", "work", DEPART)
    assert trip.realized == pytest.approx(180 + 2 * 150)
    assert trip.predicted == pytest.approx(trip.realized, rel=0.03)


def test_the_seed_fixes_the_result_and_row_order_does_not_matter():
    speeds = wandering()["2024-03-07 05:00":]  # too few for past trips, so the particles predict
    one, same, other = (
        leopt.route(EDGES, table, "home", "work", DEPART, method="mcts", seed=seed).predicted
        for table, seed in ((speeds, 0), (speeds[::-1], 0), (speeds, 1))
    )
    assert one == same != other


def test_time_zones_keep_the_local_clock():
    speeds = wandering()
    plain = leopt.route(EDGES, speeds, "home", "work", DEPART)
    for depart in DEPART, "2024-03-07 07:00Z":
        trip = leopt.route(EDGES, speeds.tz_localize("Europe/Paris"), "home", "work", depart)
        assert (trip.predicted, trip.realized) == (plain.predicted, plain.realized)


def test_zero_speeds_are_gaps_or_standstills():
    speeds = steady()
    speeds.loc[DEPART:, "highway"] = 0
    missing, stopped = (
        leopt.route(EDGES, Readings(speeds, zeros=zeros), "home", "work", DEPART)
        for zeros in ("missing", "stopped")
    )
    assert (missing.path, missing.interpolated, stopped.path) == (HIGHWAY, 0.5, LANE)


def test_a_trip_to_its_own_origin_takes_no_time():
    for trips in drive(EDGES, steady(), commutes([DEPART]).assign(to="home")).trips.values():
        assert (trips[0].path, trips[0].predicted, trips[0].realized) == (["home"], 0, 0)


def test_a_silent_sensor_and_a_short_history_are_noted():
    trip = leopt.route(EDGES, steady()[:40].assign(highway=np.nan), "home", "work", TIMES[20])
    assert trip.realized == pytest.approx(22)
    assert "too few to know a usual day" in trip.notes[0]
    assert "no history for highway" in trip.notes[1]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"origin": "hmoe"}, "origin 'hmoe' is not a node"),
        ({"network": EDGES[:0]}, "table of edges is empty"),
        ({"network": EDGES.drop(columns="length")}, "no column 'length'"),
        ({"network": EDGES.assign(length=1e300)}, "at most 40,000 km"),
        ({"network": EDGES.assign(length=[1, 0, 1, 1])}, "from fork to work is 0"),
        ({"network": EDGES.assign(length=[1, 1, None, 1])}, "from fork to mill is missing"),
        ({"network": EDGES.assign(to=["fork", None, "mill", "work"])}, "row 1 has no 'to'"),
        ({"network": EDGES.drop(columns="sensor")}, "no column for home, fork"),
        ({"speeds": steady()[:0]}, "table of speeds is empty"),
        ({"speeds": steady().to_numpy()}, "must be a DataFrame"),
        ({"speeds": steady().reset_index(drop=True)}, "DatetimeIndex"),
        ({"speeds": steady().assign(lane=0)}, "lane at 2024-03-04 00:00:00 is 0, which may be"),
        ({"speeds": steady().assign(lane=-1)}, "lane at 2024-03-04 00:00:00 is '-1'"),
        ({"speeds": steady().assign(lane="slow")}, "is 'slow'"),
        ({"speeds": steady() * np.nan}, "0 pairs of successive readings"),
        ({"speeds": pd.concat([steady(), steady()[3:4]])}, "more than one row for 2024-03-04 00:15"),
        (
            {"speeds": steady().rename({DEPART: DEPART + pd.Timedelta(minutes=1)})},
            "one row is at 2024-03-07 08:01",
        ),
        ({"depart": "2020-01-01"}, "speeds begin later"),
        ({"depart": "soon"}, "'soon' as the departure"),
        ({"depart": "08:00"}, "'08:00' as the departure: write it as 2024"),
        ({"depart": "07/03/2024 08:00"}, "as the departure: write it as 2024"),
        ({"depart": 480}, "'480' as the departure"),
        ({"depart": "2024-03-07 08:00Z"}, "has a time zone"),
        ({"depart": None, "method": "hindsight"}, "Hindsight needs speeds"),
        ({"learn_until": "2024-03-07 09:00"}, "a trip departs before"),
        ({"method": "a*"}, "method must be one of"),
        ({"n_particles": 10**8}, "n_particles"),
        ({"iterations": 10**9}, "iterations"),
    ],
)
def test_bad_input_names_its_cause(change, message):
    arguments = {
        "network": EDGES,
        "speeds": steady(),
        "origin": "home",
        "destination": "work",
        "depart": DEPART,
    }
    with pytest.raises(leopt.InputError, match=message):
        leopt.route(**arguments | change)


def test_an_unreachable_destination_names_its_trip():
    trips = pd.DataFrame({"from": ["home", "work"], "to": "mill", "depart": DEPART})
    with pytest.raises(leopt.InfeasibleError, match="Row 1 of the trips: No route leads from work to mill"):
        drive(EDGES, steady(), trips)


def test_the_map_draws_each_route_through_its_nodes():
    nodes = pd.DataFrame({"x": [3, 0, 1, 2], "y": [0, 0, 0, 1]}, ["work", "home", "fork", "mill"])
    trip = leopt.route(Network(EDGES, nodes), steady(), "home", "work", DEPART)
    (line,) = (line for line in trip.plot().axes[0].lines if line.get_label().startswith("dijkstra"))
    assert line.get_xydata().tolist() == [[0, 0], [1, 0], [3, 0]]
    with pytest.raises(leopt.InputError, match="x of mill is missing"):
        Network(EDGES, nodes[:3])
    with pytest.raises(leopt.InputError, match="needs the nodes' coordinates"):
        leopt.route(EDGES, steady(), "home", "work").plot()


def test_the_example_takes_interpolated_readings_for_gaps(tmp_path):
    pd.DataFrame({"a": [61, 60, 50, 40, 30, 33]}).to_csv(tmp_path / "speeds.csv", index=False)
    paces = traffic.read_speeds(tmp_path / "speeds.csv").paces(["a"])
    assert list(np.flatnonzero(np.isnan(paces))) == [2, 3]


def test_the_example_drives_through_los_angeles(data, monkeypatch):
    monkeypatch.setattr(traffic, "TRIPS_A_DAY", 2)
    files = ("los_speed.csv", "directed_edges.csv", "graph_sensor_locations.csv")
    found = traffic.run(*(data / "traffic" / name for name in files))
    realized = found.tables["Realized minutes"]["realized"]
    assert 8 < realized["hindsight"] == realized.min() <= realized.max() < 60
    assert len(found.plot().legends[0].texts) == 5


def test_forecasts_beat_means_and_current_speeds_in_the_rush_hour(monkeypatch):
    monkeypatch.setattr(rush_hour, "LEARNED_DAYS", 7)
    monkeypatch.setattr(rush_hour, "TRIPS_A_DAY", 8)
    monkeypatch.setattr(rush_hour, "drive", partial(drive, n_particles=30, iterations=10))
    found = rush_hour.run()
    for baseline in "historical means", "current speeds":
        assert found.tables[f"Minutes saved against {baseline}"].loc["dijkstra", "saved"] > 0.3
    assert len(found.plot().axes[0].lines) == 3


def test_a_departure_long_after_the_last_reading_is_noted():
    soon, late = (
        leopt.route(EDGES, steady(), "home", "work", f"2024-03-08 {hour}:00") for hour in ("01", "08")
    )
    assert not soon.notes
    assert "end at 2024-03-07 23:55:00, long before the departure" in late.notes[0]


def test_polars_tables_with_a_column_of_times_give_the_same_trips():
    polars = pytest.importorskip("polars")
    tables = EDGES, wandering().rename_axis("time").reset_index(), commutes([DEPART])
    expected = drive(EDGES, wandering(), commutes([DEPART]), "current").table
    assert drive(*map(polars.from_pandas, tables), "current").table.equals(expected)
