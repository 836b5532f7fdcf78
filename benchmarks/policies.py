"""A learned policy on held-out years, beside independent inflows, rolling two stages and a point forecast.

    python benchmarks/policies.py [brazil4.json] [--years 20] [--seeds 5] [--tolerance 0.1]

Without the file, it plays that many generated systems, whose inflows are autocorrelated.
"""

import argparse
import time
from pathlib import Path

import pandas as pd

import leopt
from leopt.examples import reservoirs


def behind_learned(study: leopt.Study) -> pd.DataFrame:
    """Each candidate's monthly cost, and how much more that is than the learned policy's, with intervals."""
    pairs = study.pairs[["difference", "lower", "upper", "adjusted_p"]]
    turned = pairs.swaplevel().assign(difference=-pairs["difference"].to_numpy())
    turned[["lower", "upper"]] = -pairs[["upper", "lower"]].to_numpy()
    more = pd.concat([pairs, turned]).xs("learned").add_prefix("more ")
    return study.table.filter(["validated", "lower", "upper", "leftover", "status"]).join(more)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path, nargs="?")
    parser.add_argument("--years", type=int, default=20, help="that are held out")
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--tolerance", type=float, default=reservoirs.TOLERANCE, help="of the learned policy")
    given = parser.parse_args()
    cases = [reservoirs.read(given.data)] if given.data else map(reservoirs.generated, range(given.seeds))
    for system, inflows in cases:
        start = time.process_time()
        study = reservoirs.compare(system, inflows, given.years, given.tolerance)
        print(behind_learned(study).round(3).to_string())
        print(f"Perfect foresight: {study.perfect_foresight:,.1f}", *study.notes, sep="\n")
        print(f"{time.process_time() - start:.0f} CPU s\n", flush=True)
