"""SoftImpute beside the dense algorithm, its held-out error, and its memory on generated ratings.

python benchmarks/completion.py ratings.csv [--parts speed error memory] [--time-limit 600]
"""

import argparse
import time
from pathlib import Path

import numpy as np
import pandas as pd
from harness import isolated, print_table

from leopt import SoftImpute

LONG = ("userId", "movieId", "rating")
PENALTY = 15.0
SAME = 1e-5  # the dense algorithm may stop this far above leopt's objective


def centred(path):
    table = pd.read_csv(path)
    return table.assign(rating=table.rating - table.rating.mean())


def sparse_run(path):
    table = centred(path)
    start = time.process_time()
    model = SoftImpute(PENALTY, offsets=False, long=LONG).fit(table)
    return {"seconds": time.process_time() - start, "objective": model.objective_, "steps": model.n_iter_}


def shrink_by_svd(filled):
    left, values, right = np.linalg.svd(filled, full_matrices=False)
    rank = (values > PENALTY).sum()
    return left[:, :rank] * (values[:rank] - PENALTY) @ right[:rank], values[:rank] - PENALTY


def shrink_by_gram(filled):
    squares, left = np.linalg.eigh(filled @ filled.T)
    left = left[:, squares > PENALTY**2]
    values = np.sqrt(squares[squares > PENALTY**2])
    return left * (1 - PENALTY / values) @ (left.T @ filled), values - PENALTY


def dense_run(path, shrink, target, time_limit):
    matrix = centred(path).pivot(index=LONG[0], columns=LONG[1], values=LONG[2]).to_numpy()
    seen = ~np.isnan(matrix)
    estimate = np.zeros(matrix.shape)
    start = time.process_time()
    objective = np.inf
    steps = 0
    while objective > target * (1 + SAME) and time.process_time() - start < time_limit:
        estimate, values = shrink(np.where(seen, matrix, estimate))
        objective = ((matrix[seen] - estimate[seen]) ** 2).sum() / 2 + PENALTY * values.sum()
        steps = steps + 1
    return {"seconds": time.process_time() - start, "objective": objective, "steps": steps}


def speed(options):
    runs = {"leopt": (ours := isolated(sparse_run, options.ratings))}
    for name, shrink in ("dense, by SVD", shrink_by_svd), ("dense, by Gram matrix", shrink_by_gram):
        runs[name] = isolated(dense_run, options.ratings, shrink, ours["objective"], options.time_limit)
    rows = (
        [
            name,
            f"{run['objective']:,.1f}",
            str(run["steps"]),
            f"{run['seconds']:.1f} s",
            ">" * bool(run["objective"] > ours["objective"] * (1 + SAME))
            + f"{run['seconds'] / ours['seconds']:.0f}x",
        ]
        for name, run in runs.items()
    )
    print_table(["Algorithm", "Objective", "Iterations", "CPU time", "Beside leopt"], rows)


def generated(count=11_111_111, users=70_000, items=10_000, rank=10):
    """Half stars from offsets, tastes and noise. Some users and items are far busier than others."""
    rng = np.random.default_rng(0)
    weights = [rng.lognormal(0, 1, size) for size in (users, items)]
    row, column = (rng.choice(len(one), int(1.15 * count), p=one / one.sum()) for one in weights)
    cells = np.sort(row * items + column)
    row, column = np.divmod(rng.permutation(cells[np.diff(cells, prepend=-1) > 0])[:count], items)
    rating = rng.normal(3.5, 0.75, count)
    rating += rng.normal(0, 0.4, users)[row] + rng.normal(0, 0.4, items)[column]
    for _ in range(rank):
        rating += rng.normal(0, 0.4, users)[row] * rng.normal(0, 0.4, items)[column]
    return pd.DataFrame(
        dict(zip(LONG, (row, column, np.clip(np.round(2 * rating) / 2, 0.5, 5)), strict=True))
    )


def split_run(path, seed):
    table = pd.read_csv(path).sample(frac=1, random_state=seed) if path else generated()
    held = table[: len(table) // 10]
    training = table[len(table) // 10 :]
    start = time.process_time()
    model = SoftImpute(long=LONG).fit(training)
    seconds = time.process_time() - start
    figures = {"ratings": len(training), "penalty": model.penalty_, "rank": model.rank_, "seconds": seconds}
    return figures | {"error": -model.score(held)}


def splits(path, seeds):
    formats = {
        "Ratings fitted": "{ratings:,}",
        "Held-out RMSE": "{error:.4f}",
        "Penalty": "{penalty:.1f}",
        "Rank": "{rank}",
        "CPU time": "{seconds:.1f} s",
        "Peak memory": "{MB:,.0f} MB",
    }
    runs = (isolated(split_run, path, seed) for seed in range(seeds))
    print_table(list(formats), ([one.format(**run) for one in formats.values()] for run in runs))


def main():
    parts = {
        "speed": speed,
        "error": lambda given: splits(given.ratings, 5),
        "memory": lambda _: splits(None, 1),
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("ratings", type=Path, help="ratings.csv of MovieLens")
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--time-limit", type=float, default=600, help="for each dense run")
    options = parser.parse_args()
    for part in options.parts:
        parts[part](options)
        print()


if __name__ == "__main__":
    main()
