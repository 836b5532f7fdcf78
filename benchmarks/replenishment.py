"""The VN2 inventory challenge replayed on its recorded sales: leopt against a seasonal rule.

    python benchmarks/replenishment.py FOLDER [--starts 2023-03-20 2023-10-02] [--forecasters auto history]

FOLDER holds vn2_sales.csv, vn2_instock.csv and vn2_master.csv. Each window is 26 weeks, of which the first
two are not counted, since no order reaches them.
"""

import argparse
import time
from pathlib import Path

from harness import hardware, print_table

import leopt
from leopt.examples import replenishment
from leopt.examples.catalog import EXAMPLES

FORECASTERS = {"auto": leopt.AutoForecast(), "history": leopt.Empirical()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--starts", nargs="+", default=["2023-03-20", "2023-10-02"])
    parser.add_argument("--forecasters", nargs="+", choices=FORECASTERS, default=list(FORECASTERS))
    arguments = parser.parse_args()
    table = replenishment.read(*EXAMPLES["replenishment"].locate([arguments.folder]))
    rows = []
    for start in arguments.starts:
        for name in arguments.forecasters:
            began = time.process_time()
            result = replenishment.replay(table, start, FORECASTERS[name])
            seconds = time.process_time() - began
            costs = [f"{replenishment.weekly_cost(one):,.0f}" for one in (result, result.baseline)]
            rows.append([start, name, *costs, f"{seconds:.0f}"])
    print_table(["From", "Forecaster", "Weekly cost", "Seasonal rule", "CPU seconds"], rows)
    print(hardware())


if __name__ == "__main__":
    main()
