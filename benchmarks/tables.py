"""The time to read a generated table of six columns, against pandas' reader for the same file.

Run as: python benchmarks/tables.py
"""

import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from harness import print_table

import leopt

GERMAN = {"sep": ";", "decimal": ",", "date_format": "%d.%m.%Y"}
FILES = {
    "plain.csv": (partial(pd.DataFrame.to_csv, index=False), partial(pd.read_csv, parse_dates=["date"])),
    "german.csv": (
        partial(pd.DataFrame.to_csv, index=False, **GERMAN),
        partial(pd.read_csv, parse_dates=["date"], **GERMAN),
    ),
    "table.parquet": (pd.DataFrame.to_parquet, pd.read_parquet),
    "book.xlsx": (partial(pd.DataFrame.to_excel, index=False), partial(pd.read_excel, engine="calamine")),
}


def generated(rows):
    rng = np.random.default_rng(0)
    return pd.DataFrame(
        {
            "date": pd.Timestamp("2024-01-01") + pd.to_timedelta(np.arange(rows) % 2000, "D"),
            "sky": rng.choice(["sun", "fog", "rain"], rows),
            "heat": rng.normal(5, 5, rows).round(6),
            "price": rng.normal(1500, 300, rows).round(2),
            "fish": rng.poisson(20, rows),
            "lamb": rng.poisson(1200, rows),
        }
    )


def seconds(read, path):
    start = time.process_time()
    read(path)
    return time.process_time() - start


def results(folder):
    for name, (write, peer) in FILES.items():
        for rows in 100, 100_000 if name.endswith(".xlsx") else 1_000_000:
            path = folder / name
            write(generated(rows), path)
            ours, theirs = (min(seconds(read, path) for _ in range(2)) for read in (leopt.read_table, peer))
            yield [name, f"{rows:,}", f"{ours:.3f}", f"{ours / theirs:.1f}"]


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        print_table(["File", "Rows", "CPU seconds", "Times pandas"], results(Path(scratch)))
