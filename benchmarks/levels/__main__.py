"""How often every interval, test and level that leopt states does hold, on simulated truths.

    python benchmarks/levels [WORD ...] [--kinds KIND ...] [--runs 300] [--jobs 2] [--seed 0]

Words pick the claims whose names contain one. tests/simulated_histories.py describes the kinds of history.
A cell is the share of runs in which the claim held. In brackets is its width, or a test's power, over that
of the exact method, where one is known. It is bold if it misses: by over three points, by a width above
1.3, or by a power below 0.8.
"""

import argparse
import importlib
import os
import sys
import zlib
from pathlib import Path

FOLDER = Path(__file__).parent
sys.path += [str(FOLDER.parent), str(FOLDER.parents[1] / "tests")]
os.environ["PYTHONPATH"] = os.pathsep.join(sys.path)  # for the workers

import numpy as np  # noqa: E402
from harness import print_table  # noqa: E402
from joblib import Parallel, delayed  # noqa: E402
from simulated_histories import KINDS  # noqa: E402


def claims():
    for path in sorted(FOLDER.glob("of_*.py")):
        yield from importlib.import_module(path.stem).CLAIMS


def cell(claim, kind, options):
    stream = zlib.crc32(f"{claim.histories or claim.name} {kind}".encode())
    generators = (np.random.default_rng([options.seed, stream, run]) for run in range(options.runs))
    trials = Parallel(options.jobs)(delayed(claim.trial)(kind, rng) for rng in generators)
    held, ours, exact = np.mean(np.array(trials, float), axis=0)
    text = f"{held:.1%}"
    misses = held < claim.level - 0.03
    if exact > 0:
        text += f" ({ours / exact:.2f})"
        misses |= ours < 0.8 * exact if claim.is_test else ours > 1.3 * exact
    return f"**{text}**" if misses else text


def rows(options):
    for claim in claims():
        if not options.words or any(word.lower() in claim.name.lower() for word in options.words):
            cells = (cell(claim, kind, options) if kind in claim.kinds else "" for kind in options.kinds)
            yield [claim.name, f"{claim.level:.0%}", *cells]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("words", nargs="*")
    parser.add_argument("--kinds", nargs="+", choices=KINDS, default=KINDS)
    parser.add_argument("--runs", type=int, default=300)
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    print_table(["Claim", "Level", *(kind.capitalize() for kind in arguments.kinds)], rows(arguments))
