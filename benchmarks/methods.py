"""Time `method="auto"` beside each method that it could have chosen.

    python benchmarks/methods.py DATA [--jobs 2]
    python benchmarks/methods.py DATA/smps/ssn:100 DATA/smps/pgp2

Each method gets a fresh process. Its first solve pays for loading the kernel and other imports; a later one
does not. A method is stopped at three times the best first solve so far, plus the time that loading may take.
"""

import argparse
import math
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from contenders import TOLERANCE, load, load_kernel, parts
from harness import Figures, isolated, limited, note, print_table, timed

import leopt

METHODS = {
    "auto": "auto",
    "separable": "separable",
    "lshaped, kernel": leopt.LShaped(recourse="kernel"),
    "lshaped, HiGHS": leopt.LShaped(recourse="highs"),
    "interior": "interior",
    "extensive, simplex": leopt.Extensive("simplex"),
    "extensive, ipm": leopt.Extensive("ipm"),
}
# One of each public model. Those with few scenarios are solved whole.
_LARGE = dict.fromkeys(("lands3", "gbd", "sgsc", "transship", "pgp2-st2", "env-32928"), 5000)
_LARGE |= dict.fromkeys(("20term", "ssn", "storm", "ssn_rc4", "4node", "rand0-10000"), 1000)
_LARGE |= {"rand2-10000": 500, "dim1": 2000}
DEFAULT = (
    *(f"{name}:{samples}" for name, large in _LARGE.items() for samples in (50, large)),
    *("pgp2", "baa99", "airl-randgen", "assets-small", "prod_mixR", "chem", "fxm-2-6", "pltexpa-2-6"),
    *("stocfor1", "bl42", "dakota", "farmer-pysp", "saphir-50"),
)
SOLVES = "first", "later"
CLOSE = 1.5
STOP = 3
LOADING = 2.0  # seconds. Without them, a method that is best once loaded would be stopped while loading.


def compile_kernel(instance: str) -> Figures:
    load_kernel(*load(instance, 0))
    return {}


def time_method(instance: str, seed: int, name: str) -> Figures:
    solve = partial(leopt.solve, *load(instance, seed), METHODS[name])
    try:
        solution, first = timed(solve)
    except leopt.ModelError:
        return {"status": "does not apply"}
    if solution.status != "optimal":
        return {"status": "failed"}
    note(first=first, method=solution.method, objective=solution.objective)
    repeats = min(math.ceil(0.3 / first), 5)
    return {"later": min(timed(solve)[1] for _ in range(repeats))}


def race(instance: str, seed: int, limit: float) -> dict[str, Figures]:
    runs = {}
    for name in METHODS:
        runs[name] = limited(time_method, instance, seed, name, seconds=limit) | {"limit": limit}
        limit = min(limit, STOP * runs[name].get("first", math.inf) + LOADING)
    return runs


def ratio(runs: dict[str, Figures], solve: str) -> float:
    """Of auto's time to the best, its own included."""
    if solve not in runs["auto"]:
        return math.inf
    return runs["auto"][solve] / min(one[solve] for one in runs.values() if solve in one)


def cell(one: Figures, optimum: float | None) -> str:
    if "first" not in one:
        return {"time limit": f">{one['limit']:.2g}", "does not apply": ""}.get(one["status"], one["status"])
    is_off = optimum is not None and not math.isclose(one["objective"], optimum, rel_tol=3 * TOLERANCE)
    times = " / ".join(f"{one[solve]:.2g}" if solve in one else one["status"] for solve in SOLVES)
    return times + " **other optimum**" * is_off


def row(instance: str, runs: dict[str, Figures]) -> list[str]:
    auto = runs["auto"]
    ratios = [ratio(runs, solve) for solve in SOLVES]
    return [
        parts(instance)[0].name,
        f"{auto.get('scenarios', 0):,}",
        auto.get("method", ""),
        *(cell(one, auto.get("objective")) for one in runs.values()),
        *(f"{one:.1f}x" if one <= CLOSE else f"**{one:.1f}x**" for one in ratios),
    ]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("instances", nargs="+", help="DATA, or SMPS folders with :N to sample N scenarios")
    parser.add_argument("--jobs", type=int, choices=(1, 2), default=1, help="instances at once")
    parser.add_argument("--time-limit", type=float, default=60, help="seconds for any solve")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    instances = []
    for given in options.instances:
        instances += (
            [str(Path(given, "smps", one)) for one in DEFAULT] if Path(given, "smps").is_dir() else [given]
        )
    isolated(compile_kernel, instances[0])
    races = []

    def kept(instance: str) -> list[str]:
        races.append(runs := race(instance, options.seed, options.time_limit))
        return row(instance, runs)

    with ThreadPoolExecutor(options.jobs) as pool:
        header = [
            "Instance",
            "Scenarios",
            "auto chose",
            *METHODS,
            *(f"auto over best, {one}" for one in SOLVES),
        ]
        print_table(header, pool.map(kept, instances))
    print(f"\nSeconds of a first / later solve, {options.jobs} at a time. A blank method does not apply.")
    for solve in SOLVES:
        close = sum(ratio(runs, solve) <= CLOSE for runs in races)
        print(f"In a {solve} solve, auto is within {CLOSE}x of the best on {close} of {len(races)}.")
