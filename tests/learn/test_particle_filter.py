import numpy as np
import pandas as pd
import pytest
from scipy.stats import norm
from statsmodels.tsa.statespace.kalman_filter import KalmanFilter

import leopt
from leopt.routing.particle_filter import systematic_resample

A = np.array([[0.9, 0.2], [-0.1, 0.7]])
C = np.array([[1.0, 0.0], [0.5, 1.0], [0.0, -1.0]])


def kalman(observations, A, C, noise=1.0):
    """States start at N(0, I), and their errors have deviation 0.5."""
    eye = np.eye(len(A))
    model = KalmanFilter(
        len(C),
        len(A),
        design=C,
        transition=A,
        selection=eye,
        state_cov=eye / 4,
        obs_cov=noise**2 * np.eye(len(C)),
    )
    model.bind(np.ascontiguousarray(observations))
    model.initialize_known(np.zeros(len(A)), eye)
    found = model.filter()
    return found.filtered_state.T, np.einsum("iit->ti", found.filtered_state_cov), found.llf_obs.sum()


def linear(A, C, n, noise=1.0, **options):
    return leopt.ParticleFilter(
        lambda n, rng: rng.normal(size=(n, len(A))),
        lambda x, step, rng: x @ A.T + rng.normal(0, 0.5, x.shape),
        lambda x, y, step: norm.logpdf(y, x @ C.T, noise),
        n,
        **options,
    )


def simulated(A, C, steps, noise=1.0):
    rng = np.random.default_rng(1)
    states = [rng.normal(size=len(A))]
    for _ in range(steps - 1):
        states.append(A @ states[-1] + rng.normal(0, 0.5, len(A)))
    observations = np.array(states) @ C.T + rng.normal(0, noise, (steps, len(C)))
    observations[rng.random(observations.shape) < 0.2] = np.nan
    observations[5] = np.nan
    return observations


@pytest.mark.parametrize("threshold", [0.5, 1])
def test_it_agrees_with_the_kalman_filter_through_gaps(threshold):
    observations = simulated(A, C, 30)
    mean, variance, log_likelihood = kalman(observations, A, C)
    particles = linear(A, C, 40_000, threshold=threshold)
    found = particles.filter(pd.DataFrame(observations))
    assert found.mean == pytest.approx(mean, abs=0.03)
    assert found.variance == pytest.approx(variance, rel=0.08)
    assert particles.log_likelihood == pytest.approx(log_likelihood, abs=0.15)


def test_forecasts_agree_with_the_kalman_filter_and_change_nothing():
    observations = simulated(A, C, 10)
    mean, variance, _ = kalman(np.vstack([observations, np.full((4, 3), np.nan)]), A, C)
    asked, quiet = linear(A, C, 40_000), linear(A, C, 40_000)
    asked.filter(observations), quiet.filter(observations)
    paths = asked.forecast(4)
    assert paths.mean(axis=1) == pytest.approx(mean[10:], abs=0.03)
    assert paths.var(axis=1) == pytest.approx(variance[10:], rel=0.05)
    assert np.array_equal(asked.forecast(2), paths[:2])
    assert np.array_equal(asked.update([1, 2, 3]).particles, quiet.update([1, 2, 3]).particles)


def test_independent_sensors_escape_the_collapse_of_joint_weights():
    A, C = 0.9 * np.eye(60), np.eye(60)
    observations = simulated(A, C, 15)
    mean, _, log_likelihood = kalman(observations, A, C)
    each, joint = linear(A, C, 2000, independent=True), linear(A, C, 2000)
    assert np.abs(each.filter(observations).mean - mean).mean() < 0.03
    assert np.abs(joint.filter(observations).mean - mean).mean() > 0.3
    assert each.log_likelihood == pytest.approx(log_likelihood, abs=2)
    assert each.weights.sum(axis=0) == pytest.approx(np.ones(60))


def test_a_proposal_is_corrected_by_its_ratio():
    A, C = np.array([[0.9]]), np.eye(1)

    def near_the_reading(x, y, step, rng):
        moved = rng.normal(y, 0.1, x.shape)
        return moved, norm.logpdf(moved, 0.9 * x, 0.5) - norm.logpdf(moved, y, 0.1)

    observations = simulated(A, C, 25, 0.05)
    mean, _, log_likelihood = kalman(observations, A, C, 0.05)
    particles = linear(A, C, 20_000, 0.05, proposal=near_the_reading)
    assert particles.filter(observations).mean == pytest.approx(mean, abs=0.03)
    assert particles.log_likelihood == pytest.approx(log_likelihood, abs=0.2)


def test_a_discrete_chain_agrees_with_the_forward_algorithm():
    emits = np.array([[0.8, 0.2], [0.3, 0.7]])
    particles = leopt.ParticleFilter(
        lambda n, rng: rng.integers(2, size=n),
        lambda x, step, rng: x ^ (rng.random(len(x)) < 0.1),
        lambda x, y, step: np.log(emits[x, int(y)]) - 2000,  # would underflow, but for log weights
        50_000,
    )
    belief = np.array([0.5, 0.5])
    for seen in [1, 1, None, 0, 1, 0, 0]:
        belief = belief @ [[0.9, 0.1], [0.1, 0.9]] * (1 if seen is None else emits[:, seen])
        belief /= belief.sum()
        assert particles.update(seen).mean == pytest.approx(belief[1], abs=0.01)


def test_systematic_resampling_rounds_each_share_without_bias():
    rng = np.random.default_rng(0)
    weights = np.array([0, 0.05, 0.5, 0, 0.33, 0.12, 0])
    ancestors = systematic_resample(np.tile(weights[:, None], 5000), rng)
    copies = (ancestors[:, :, None] == np.arange(7)).sum(axis=0)
    assert (np.abs(copies - 7 * weights) < 1).all()
    assert copies.mean(axis=0) == pytest.approx(7 * weights, abs=0.03)


@pytest.mark.parametrize(("threshold", "survivors"), [(0, 100), (0.29, 100), (0.31, 30)])
def test_it_resamples_only_below_the_threshold(threshold, survivors):
    particles = leopt.ParticleFilter(
        lambda n, rng: np.arange(n),
        lambda x, step, rng: x,
        lambda x, y, step: np.where(x < y, 0, -np.inf),
        100,
        threshold=threshold,
    )
    assert particles.update(30).effective_size == pytest.approx(30)
    assert len(set(particles.update().particles)) == survivors


WALK = {
    "initial": lambda n, rng: rng.normal(size=n),
    "transition": lambda x, step, rng: x + 1,
    "likelihood": lambda x, y, step: -((x - np.sum(y)) ** 2),
}


@pytest.mark.parametrize(
    ("change", "observations", "message"),
    [
        ({"initial": lambda n, rng: 0.0}, [1], r"initial must return an array of shape \(1000, ...\)"),
        ({"transition": lambda x, rng: x}, [1], "transition must take the arguments"),
        ({"transition": lambda x, step, rng: x[:5]}, [1, 2], r"At step 1, transition returned shape \(5,\)"),
        ({"transition": lambda x, step, rng: x * np.nan}, [1, 2], "not finite"),
        ({"likelihood": lambda x, y, step: 0.0}, [1], "likelihood returned shape"),
        ({"likelihood": lambda x, y, step: x - np.inf}, [1], "At step 0, no particle can explain"),
        ({"independent": True}, [1], "sensors"),
        ({"n_particles": 10**9}, [1], "n_particles"),
        ({"threshold": 2}, [1], "threshold"),
        ({}, [[1, np.nan]], "return a term per entry"),
        ({}, [1, "fast"], "observation at step 1"),
        ({}, [np.inf], "infinite"),
        ({}, [], "no observations"),
    ],
)
def test_bad_input_names_its_cause(change, observations, message):
    with pytest.raises(leopt.LeoptError, match=message):
        leopt.ParticleFilter(**WALK | change).filter(observations)


def test_labelled_observations_meet_by_name_and_may_hold_pandas_gaps():
    observations = simulated(A, C, 12)
    table, expected = pd.DataFrame(observations, columns=list("abc")), linear(A, C, 50).filter(observations)
    found = linear(A, C, 50)
    found.filter(table[:4].astype("Float64"))
    found.filter(table[4:8][list("cab")])
    for row in range(8, 12):
        found.update(table.iloc[row, ::-1].dropna() if table.iloc[row].notna().any() else pd.NA)
    assert np.array_equal(found.mean, expected.mean[-1])
    with pytest.raises(leopt.InputError, match="step 12 has a, b, d, but earlier ones had a, b, c"):
        found.update(pd.Series(0.0, list("abd")))
    with pytest.raises(leopt.InputError, match="a row for each step"):
        found.filter(3.0)
