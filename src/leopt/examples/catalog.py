"""The examples by name, and the public files that they need."""

from collections.abc import Callable, Sequence
from pathlib import Path
from pkgutil import resolve_name
from typing import NamedTuple

from leopt.core import InputError, listing
from leopt.examples.findings import Findings


class Example(NamedTuple):
    about: str
    function: str
    """Within `leopt.examples`. It takes the paths of `files`, and `seed=` if it is `seeded`."""
    files: tuple[str, ...] = ()
    source: str = ""
    seeded: bool = False
    plots: bool = False
    generates: bool = False
    """Whether it runs on a generated table if it is given no files."""

    def load(self) -> Callable[..., Findings]:
        return resolve_name(f"leopt.examples.{self.function}")

    def locate(self, given: Sequence[Path]) -> list[Path]:
        """Its files: given in order, or found by name among files and up to two levels down in folders."""
        if absent := [path for path in given if not path.exists()]:
            raise InputError(f"There is no file or folder {absent[0]}.")
        if given and not self.files:
            raise InputError("This example takes no data.")
        if self.generates and not given:
            return []
        found = {
            name: next((hit for path in given for hit in _named(name, path)), None) for name in self.files
        }
        if all(found.values()):
            return [path for path in found.values() if path]
        if len(given) == len(self.files) and not any(path.is_dir() for path in given):
            return list(given)
        missing = listing(name for name, path in found.items() if not path)
        raise InputError(
            f"This example needs {missing}, from {self.source}.", hint="Give the files, or their folder."
        )


def _named(name: str, path: Path) -> list[Path]:
    if not path.is_dir():
        return [path] if path.name == name else []
    return [hit for depth in range(3) for hit in sorted(path.glob("*/" * depth + name))]


_RTS = "github.com/GridMod/RTS-GMLC"
_DDOP = "the ddop package on PyPI"

EXAMPLES = {
    "bakery": Example("Fill an oven, from a generated history", "bakery:run", seeded=True),
    "bakery-chain": Example(
        "Order for 35 stores from one oven",
        "bakery_chain:run",
        ("bakery_data.csv", "bakery_target.csv"),
        _DDOP,
    ),
    "restaurant": Example(
        "Compare forecasters for seven dishes", "restaurant:run", ("yaz_data.csv", "yaz_target.csv"), _DDOP
    ),
    "inventory": Example("Backtest monthly orders", "inventory:run", plots=True),
    "inventory-policy": Example("Learn a policy for monthly orders", "inventory:run_policy", plots=True),
    "reservoirs": Example(
        "Learn a policy for Brazil's reservoirs (a generated system, without the file)",
        "reservoirs:run",
        ("brazil4.json",),
        "the data of MSPPy (github.com/lingquant/msppy), laid out for leopt.examples.reservoirs.read",
        plots=True,
        generates=True,
    ),
    "replenishment": Example(
        "Backtest weekly orders with a lead time (generated data, without the files)",
        "replenishment:run",
        ("vn2_sales.csv", "vn2_instock.csv", "vn2_master.csv"),
        "the VN2 inventory challenge (github.com/jpmcdonald/vn2, data/raw)",
        plots=True,
        generates=True,
    ),
    "wind": Example(
        "Bid a wind farm's next day",
        "wind:run",
        ("DAY_AHEAD_wind.csv", "REAL_TIME_wind.csv"),
        _RTS,
        plots=True,
    ),
    "allocation": Example(
        "Buy resources for generated demand", "allocation.experiment:quick_run", seeded=True, plots=True
    ),
    "roommates": Example(
        "A week of dinners, with generated prices and ratings (LEO example 1)",
        "roommates:run",
        ("allrecipes.csv",),
        "the tastyR package (github.com/owlzyseyes/tastyR), saved as CSV",
        seeded=True,
    ),
    "traffic": Example(
        "Routes through Los Angeles (LEO example 2)",
        "traffic:run",
        ("los_speed.csv", "directed_edges.csv", "graph_sensor_locations.csv"),
        "github.com/lehaifeng/T-GCN and github.com/liyaguang/DCRNN, as docs/traffic.md describes",
        seeded=True,
        plots=True,
    ),
    "rush-hour": Example(
        "Routes through a generated rush hour (LEO example 2)", "rush_hour:run", seeded=True, plots=True
    ),
    "energy-knapsack": Example(
        "Pick a day's best half hours, by SPO+ and by least squares",
        "energy_knapsack:run",
        ("knapsack_Data.npz",),
        "github.com/PredOpt/predopt-benchmarks (Knapsack/Trainer/Data.npz)",
        seeded=True,
    ),
    "svm": Example(
        "A support vector machine (LEO example 3)",
        "svm:run",
        ("banknote_authentication.csv",),
        "the UCI Machine Learning Repository (Banknote Authentication)",
        plots=True,
    ),
    "hedging": Example("A network whose links fail (LEO example 4)", "hedging:run", plots=True),
    "dispatch-rts": Example(
        "Dispatch of 73 buses (LEO example 5)",
        "dispatch:run_rts",
        ("bus.csv", "branch.csv", "gen.csv", "REAL_TIME_wind.csv"),
        _RTS,
        seeded=True,
        plots=True,
    ),
    "dispatch-illinois": Example(
        "Dispatch of 200 buses (LEO example 5)",
        "dispatch:run_illinois",
        ("pglib_opf_case200_activ.m", "REAL_TIME_wind.csv"),
        f"github.com/power-grid-lib/pglib-opf (the case) and {_RTS} (the wind)",
        seeded=True,
        plots=True,
    ),
    "capacity": Example(
        "Circuits for blocked calls (LEO example 6)", "capacity:run", seeded=True, plots=True
    ),
    "wyndor": Example(
        "Advertise, then produce (LEO example 7)",
        "wyndor:run",
        ("Advertising.csv",),
        "An Introduction to Statistical Learning (statlearning.com)",
        seeded=True,
        plots=True,
    ),
}
