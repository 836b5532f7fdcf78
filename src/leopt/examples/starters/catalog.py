"""The starters, with the commands that run each on its own tables."""

from collections.abc import Callable
from importlib.resources import files
from typing import NamedTuple

from leopt.examples.starters import tables


class Starter(NamedTuple):
    about: str
    tables: Callable[[], tables.Tables]
    commands: tuple[str, ...]


_STORES = "replenishment.py sales.csv --time week --keys store product --attributes items.csv"
_HOURS = "staffing.py calls.csv --time date --keys hour"
_MARKET = "battery.py prices.csv --time date --keys hour"
_SHOP = "pricing.py demand.csv --time week --keys product --ladder price=1.99,2.49,2.99,3.49"

STARTERS = {
    "replenishment": Starter(
        "Orders in whole packs, with a lead time, stock on hand and a shared limit",
        tables.replenishment,
        (
            f"leopt decide {_STORES} --known stock.csv --out orders.csv",
            f"leopt explain {_STORES} --known stock.csv capacity=150",
            f"leopt backtest {_STORES} --known stock.csv --start -26",
        ),
    ),
    "staffing": Starter(
        "People on overlapping shifts, for the calls of each hour",
        tables.staffing,
        (
            f"leopt decide {_HOURS} --next 7 --out roster.csv",
            f"leopt explain {_HOURS} --known headcount=20",
            f"leopt backtest {_HOURS} --start -14",
        ),
    ),
    "battery": Starter(
        "A battery's day-ahead bid: what to buy and sell in each hour",
        tables.battery,
        (
            f"leopt decide {_MARKET} --for tomorrow.csv --known charge=2.5 --out bid.csv",
            f"leopt explain {_MARKET} --for tomorrow.csv --known charge=2.5",
            f"leopt backtest {_MARKET} --start -21",
        ),
    ),
    "pricing": Starter(
        "A price and an order for each item, where the price moves demand",
        tables.pricing,
        (
            f"leopt decide {_SHOP} --for next_week.csv --out plan.csv",
            f"leopt explain {_SHOP} --for next_week.csv --known shelf=300",
            f"leopt backtest {_SHOP} --start -13",
        ),
    ),
}


def files_of(name: str) -> dict[str, str]:
    """The text of a starter's model file and of its tables, by file name."""
    model = (files(__package__) / f"{name}.py").read_text("utf-8")
    texts = {file: table.to_csv(index=False) for file, table in STARTERS[name].tables().items()}
    return {f"{name}.py": model, **texts}
