"""The speed of `compare` on the restaurant's demand.

python benchmarks/compare.py yaz_data.csv yaz_target.csv
"""

import argparse
import time
from collections.abc import Iterator

import pandas as pd
from harness import print_table

import leopt
from leopt.examples import restaurant


def speed(features: str, targets: str) -> Iterator[list[str]]:
    X = pd.read_csv(features)
    Y = pd.read_csv(targets)
    for name, options in {"forward in time": {"time": "date"}, "contiguous": {}}.items():
        table = X if options else X.drop(columns="date")
        start = time.process_time()
        study = leopt.compare(restaurant.problem, None, table, Y, **options)
        yield [name, f"{study.values.size:,}", f"{time.process_time() - start:.1f}"]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs=2)
    given = parser.parse_args()
    print_table(["Five folds", "Decisions", "CPU seconds, regressors included"], speed(*given.files))
