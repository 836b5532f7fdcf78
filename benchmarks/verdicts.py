"""Count each method's verdicts on badly scaled models whose true optimum is known.

    python benchmarks/verdicts.py [--first 10000] [--models 5000] [--jobs 2]

The models and their references are those of tests/badly_scaled.py. Each false verdict is printed with its
seed, and makes the exit status 1.
"""

import argparse
import sys
import warnings
from collections import Counter
from pathlib import Path

from harness import print_table
from joblib import Parallel, delayed

VERDICTS = ("right", "unproved", "error", "false", "refused")


def judged(seed: int) -> dict[str, str]:
    sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
    import badly_scaled

    warnings.simplefilter("ignore", UserWarning)  # CVXPY's, on the references
    case = badly_scaled.draw(seed)
    verdicts = {}
    for name, method in badly_scaled.METHODS.items():
        verdicts[name], found = badly_scaled.judge(case, method)
        if verdicts[name] == "false" or (name == "auto" and verdicts[name] != "right"):
            print(f"Seed {seed}, {name}: {verdicts[name]}, {found}, for {case.optimum}", file=sys.stderr)
    return verdicts


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--first", type=int, default=10_000, help="seed")
    parser.add_argument("--models", type=int, default=5_000)
    parser.add_argument("--jobs", type=int, default=1)
    options = parser.parse_args()
    seeds = range(options.first, options.first + options.models)
    results = Parallel(options.jobs)(delayed(judged)(seed) for seed in seeds)
    counts = {name: Counter(verdicts[name] for verdicts in results) for name in results[0]}
    rows = [[name, *(f"{own[verdict]:,}" for verdict in VERDICTS)] for name, own in counts.items()]
    print_table(["Method", *(verdict.capitalize() for verdict in VERDICTS)], rows)
    return int(any(own["false"] for own in counts.values()))


if __name__ == "__main__":
    sys.exit(main())
