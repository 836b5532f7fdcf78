"""Time the filter beside the `particles` package, and check both against the Kalman filter.

python -m venv peer && peer/bin/pip install particles    # it needs an older NumPy than leopt does
python benchmarks/particle_filter.py peer/bin/python
"""

import json
import os
import subprocess
import sys
import time

import numpy as np

STEPS = 200
RUNS = 5
PERSISTENCE = 0.9
SHOCK = 0.5
CASES = [(1, 100), (1, 1000), (1, 100_000), (200, 200)]  # independent sensors, and particles for each


def observations(sensors):
    """A first-order autoregression behind unit noise. Both NumPy versions give this generator's stream."""
    rng = np.random.default_rng(0)
    states = [rng.normal(size=sensors)]
    for _ in range(STEPS - 1):
        states.append(PERSISTENCE * states[-1] + rng.normal(0, SHOCK, sensors))
    return np.array(states) + rng.normal(size=(STEPS, sensors))


def kalman(data):
    mean = np.zeros(data.shape[1])
    variance = 1.0
    means = []
    for row in data:
        gain = variance / (variance + 1)
        means.append(mean + gain * (row - mean))
        mean = PERSISTENCE * means[-1]
        variance = PERSISTENCE**2 * gain + SHOCK**2
    return np.array(means)


def ours(data, count):
    import leopt

    sensors = data.shape[1]
    found = leopt.ParticleFilter(
        lambda n, rng: rng.normal(size=(n, sensors)),
        lambda x, step, rng: PERSISTENCE * x + rng.normal(0, SHOCK, x.shape),
        lambda x, y, step: -0.5 * (y - x) ** 2 - 0.5 * np.log(2 * np.pi),
        count,
        independent=sensors > 1,
    )
    return found.filter(data).mean


def theirs(data, count):
    """The same NumPy functions, not its slower distribution objects. It takes a filter for each sensor."""
    import particles
    from particles.collectors import Moments

    rng = np.random.default_rng(0)

    class Model(particles.FeynmanKac):
        def __init__(self, column):
            self.T = len(column)
            self.column = column

        def M0(self, n):
            return rng.normal(size=n)

        def M(self, step, x):
            return PERSISTENCE * x + rng.normal(0, SHOCK, x.shape)

        def logG(self, step, before, x):
            return -0.5 * (self.column[step] - x) ** 2 - 0.5 * np.log(2 * np.pi)

    means = []
    for column in data.T:
        run = particles.SMC(fk=Model(column), N=count, resampling="systematic", collect=[Moments()])
        run.run()
        means.append([moments["mean"] for moments in run.summaries.moments])
    return np.transpose(means)


def measure(contender):
    """The least CPU time of several runs, which leaves out imports and compiling."""
    for sensors, count in CASES:
        data = observations(sensors)
        seconds = []
        for _ in range(RUNS):
            start = time.process_time()
            means = contender(data, count)
            seconds.append(time.process_time() - start)
        yield min(seconds), float(np.sqrt(np.mean((means - kalman(data)) ** 2)))


def main(peer):
    from harness import print_table

    def run(python, name):
        threads = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1")
        return json.loads(subprocess.check_output([python, __file__, name], env=os.environ | threads))

    rows = [
        [
            *(f"{size:,}" for size in case),
            f"{1000 * own:.0f} ms",
            f"{1000 * other:.0f} ms",
            f"{other / own:.1f}×",
            f"{error:.4f}",
            f"{miss:.4f}",
        ]
        for case, (own, error), (other, miss) in zip(
            CASES, run(sys.executable, "--ours"), run(peer, "--theirs"), strict=True
        )
    ]
    print_table(
        ["Sensors", "Particles", "leopt", "particles", "Speed-up", "leopt's error", "Its error"], rows
    )


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    if contender := {"--ours": ours, "--theirs": theirs}.get(sys.argv[1]):
        print(json.dumps(list(measure(contender))))
    else:
        main(sys.argv[1])
