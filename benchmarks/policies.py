"""A learned policy on held-out years, beside independent inflows, rolling two stages and a point forecast.

    python benchmarks/policies.py [brazil4.json] [--years 20] [--seeds 10] [--tolerance 0.1]

Without the file, it plays that many generated systems, whose inflows are autocorrelated.
"""

import argparse
import time
from pathlib import Path

import pandas as pd
from scipy import stats

import leopt
from leopt.examples import reservoirs


def behind_learned(study: leopt.Study) -> pd.DataFrame:
    """Each candidate's monthly cost, and how much more that is than the learned policy's, with intervals."""
    pairs = study.pairs[["difference", "lower", "upper", "adjusted_p"]]
    turned = pairs.swaplevel().assign(difference=-pairs["difference"].to_numpy())
    turned[["lower", "upper"]] = -pairs[["upper", "lower"]].to_numpy()
    more = pd.concat([pairs, turned]).xs("learned").add_prefix("more ")
    return study.table.filter(["validated", "lower", "upper", "leftover", "status"]).join(more)


def over_seeds(costs: pd.DataFrame) -> pd.DataFrame:
    """From a row for each seed: the mean cost, and by how much and how often it exceeds the learned one."""
    more = costs.sub(costs["learned"], axis=0)
    margin = stats.t.ppf(0.975, len(costs) - 1) * more.sem()
    columns = {"cost": costs.mean(), "more": more.mean(), "+-": margin, "seeds with more": (more > 0).sum()}
    return pd.DataFrame(columns)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path, nargs="?")
    parser.add_argument("--years", type=int, default=20, help="that are held out")
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--tolerance", type=float, default=reservoirs.TOLERANCE, help="of the learned policy")
    given = parser.parse_args()
    cases = [reservoirs.read(given.data)] if given.data else map(reservoirs.generated, range(given.seeds))
    costs = []
    for system, inflows in cases:
        start = time.process_time()
        study = reservoirs.compare(system, inflows, given.years, given.tolerance)
        costs.append(study.table["validated"])
        print(behind_learned(study).round(3).to_string())
        print(f"Perfect foresight: {study.perfect_foresight:,.1f}", *study.notes, sep="\n")
        print(f"{time.process_time() - start:.0f} CPU s\n", flush=True)
    if len(costs) > 1:
        print(over_seeds(pd.DataFrame(costs)).round(1).to_string())
