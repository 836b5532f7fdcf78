"""SciPy's distributions and sampling functions, against SciPy's own statistics."""

import pickle

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from scipy import stats

import leopt
from leopt import Sampler, as_distribution

newer = pytest.mark.skipif(not hasattr(stats, "Binomial"), reason="needs SciPy's random variables")


def shop(labels=("fish", "lamb")):
    x, demand, price = cp.Variable(name="x"), cp.Parameter(2, name="demand"), cp.Parameter(name="price")
    model = cp.Problem(cp.Minimize(x + price), [x >= cp.sum(demand)])
    return leopt.from_cvxpy(model, [x], [demand, price], labels={"demand": labels} if labels else None)


@pytest.mark.parametrize(
    "make",
    [
        lambda: stats.gamma(2, loc=1, scale=3),
        lambda: stats.poisson(4),
        lambda: stats.betabinom(12, 2, 3),
        lambda: stats.randint(0, 3_000_000),
        lambda: stats.rv_histogram(([1, 3], [0, 1, 2]), density=False),
        pytest.param(lambda: 2 * stats.Normal(mu=1, sigma=3) + 1, marks=newer),
        pytest.param(lambda: stats.Binomial(n=9, p=0.3), marks=newer),
        pytest.param(lambda: stats.Mixture([stats.Normal(), stats.Normal(mu=4, sigma=1)]), marks=newer),
    ],
)
def test_the_map_is_the_quantile_function(make):
    source = make()
    distribution, uniform = as_distribution(source), np.random.default_rng(0).random((200, 1))
    quantile = source.ppf if hasattr(source, "ppf") else source.icdf
    assert distribution.has_uniform_map
    assert distribution.from_uniform(uniform) == pytest.approx(quantile(uniform))
    assert distribution.mean == pytest.approx([source.mean()])
    ends = distribution.from_uniform(np.array([[0], [np.nextafter(1, 0)]]))
    assert np.isfinite(ends).all()
    assert source.support()[0] <= ends[0, 0] < ends[1, 0] <= source.support()[1]


def test_finite_distributions_are_listed():
    table = as_distribution(stats.binom([2, 3], [0.5, 0.1], loc=[0.1, 0])).enumerate()
    assert (len(table), table.exact) == (12, True)
    wins = np.round(table.values - [0.1, 0])
    assert table.weights == pytest.approx(stats.binom.pmf(wins, [2, 3], [0.5, 0.1]).prod(axis=1))
    given = stats.rv_discrete(values=([7, 1.5, 2], [0.5, 0.2, 0.3]))
    assert as_distribution(given(loc=1)).enumerate().values.ravel().tolist() == [2.5, 3, 8]
    assert as_distribution(given).enumerate().weights == pytest.approx([0.2, 0.3, 0.5])
    with pytest.raises(leopt.InputError, match=r"about 10\^400 "):
        as_distribution(stats.randint(np.zeros(400), 10)).enumerate()


@pytest.mark.parametrize("covariance", [[[4, -3e3], [-3e3, 9e6]], [[1, 2], [2, 4]], [[0, 0], [0, 4]]])
def test_a_joint_normal_keeps_its_covariance(covariance):
    joint = as_distribution(stats.multivariate_normal([1, 2], covariance, allow_singular=True))
    assert np.cov(joint.sample(100_000, 0).values.T) == pytest.approx(np.array(covariance), rel=0.03)


def test_students_distribution_has_its_joint_tails():
    shape = np.array([[2, 1], [1, 3]])
    centred = as_distribution(stats.multivariate_t([5, 6], shape, df=3)).sample(5000, 0).values - [5, 6]
    distances = np.sum(centred @ np.linalg.inv(shape) * centred, axis=1) / 2
    assert stats.kstest(distances, stats.f(2, 3).cdf).pvalue > 0.01


@pytest.mark.parametrize(
    "source",
    [
        stats.dirichlet([1, 2, 3]),
        stats.multinomial(6, [0.5, 0.3, 0.2]),
        stats.matrix_normal(np.arange(6.0).reshape(2, 3)),
        stats.gaussian_kde([[0, 1, 2, 4.0], [1, 0, 3, 2]]),
    ],
)
def test_other_joint_distributions_are_sampled(source):
    distribution = as_distribution(source)
    assert not distribution.has_uniform_map
    assert distribution.sample(1, 0).values.shape == (1, distribution.dimension)
    assert distribution.sample(5000, 0).mean == pytest.approx(distribution.mean, abs=0.1)


def certain(*values):
    return stats.randint(np.array(values), np.array(values) + 1)


@pytest.mark.parametrize(
    "given",
    [
        [certain(1, 2), 3],
        {"price": 3, "demand": certain(1, 2)},
        {"lamb": 2, "price": certain(3), "fish": 1},
        {"price": 3, "demand": {"lamb": 2, "fish": 1}},
        {"price": 3, "demand": leopt.Scenarios(pd.DataFrame({"lamb": [2], "fish": [1]}))},
        {"price": 3, "demand": lambda n, rng: np.tile([1, 2], (n, 1))},
        lambda n, rng: {"price": np.full(n, 3), "demand": np.tile([1, 2], (n, 1))},
        lambda n, rng: pd.DataFrame({"price": [3] * n, "lamb": 2, "fish": 1}),
    ],
)
def test_entries_meet_the_model_by_name(given):
    sample = pickle.loads(pickle.dumps(as_distribution(given).sample(2, 0)))
    assert shop().outcomes(sample).tolist() == [[1, 2, 3]] * 2


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"prise": 3, "demnd": certain(1, 2)}, "no entry named 'prise'"),
        ({"price": 3, "demand": stats.poisson(2)}, r"demand has shape \(2,\), not \(1,\)"),
        ({"price": 3, "demand": [1, 2]}, r"distribution\['demand'\]: plain values are ambiguous"),
        (stats.norm, "no parameters yet"),
        (stats.multivariate_normal, "no parameters yet"),
        (stats.norm([1, 2, 3], [1, -1, 1]), "parameters of norm for entry 1"),
        ("normal", "Expected a table"),
        (lambda n: 1, r"must take the arguments \(n, rng\)"),
        (lambda n, rng: None, "returned None"),
        (lambda n, rng: rng.random((3, n)), "5 rows, not 3. Transpose"),
        (lambda n, rng: rng.random((n, 3)) * [1, np.nan, 1], "row 0, column 1 is missing"),
        (lambda n, rng: np.random.default_rng(1).random((n, 3)), "did not draw from the rng"),
        (lambda n, rng: leopt.Scenarios(rng.random((n, 3)), rng.random(n)), "equally likely"),
        (Sampler(lambda n, rng: -rng.random((n, 3)), support=(0, 1)), "outside its support"),
    ],
)
def test_bad_input_is_named(given, message):
    with pytest.raises(leopt.InputError, match=message):
        shop(labels=None).outcomes(as_distribution(given).sample(5, 0))


def test_callers_can_tell_what_a_distribution_lacks():
    def draw(n, rng):
        return rng.spawn(1)[0].random(n)

    mixed = as_distribution([stats.norm(), draw])
    assert (mixed.has_uniform_map, mixed.has_mean, mixed.dimension) == (False, False, 2)
    assert np.array_equal(mixed.sample(4, 1).values, mixed.sample(4, 1).values)
    assert as_distribution([stats.norm(), Sampler(draw, mean=0.5)]).mean.tolist() == [0, 0.5]
    assert not as_distribution(stats.cauchy()).has_mean
    with pytest.raises(leopt.InputError, match="no known mean"):
        _ = mixed.mean
    with pytest.raises(leopt.InputError, match="cannot list"):
        leopt.solve(shop(), draw)


def test_an_objects_own_methods_are_used():
    class Coin:
        size, mean = 2, [0.5]

        def sample(self, n, rng):
            return rng.integers(2, size=n)

        def enumerate(self):
            return leopt.Scenarios([0, 1], [1, 1])

        def from_uniform(self, uniform):
            return uniform.round()

    coin = as_distribution(Coin())
    assert (coin.size, len(coin.enumerate()), coin.mean.tolist(), coin.draws) == (2, 2, [0.5], 1)
    assert coin.from_uniform(np.array([[0.2], [0.9]])).tolist() == [[0], [1]]


@pytest.mark.parametrize("family", [leopt.Normal, leopt.Uniform])
def test_a_series_of_parameters_meets_the_model_by_name(family):
    means = pd.Series({"price": 3.0, "lamb": 2.0, "fish": 1.0})
    certain = family(means, 0 if family is leopt.Normal else means)
    assert shop().outcomes(certain.sample(1, rng=0)).tolist() == [[1, 2, 3]]
    with pytest.raises(leopt.InputError, match="different indexes"):
        family(means, means[::-1])


def test_independent_takes_an_index_of_names():
    named = leopt.Independent([leopt.Normal([3, 2, 1], 0)], pd.Index(["price", "lamb", "fish"]))
    assert shop().outcomes(named.sample(1, rng=0)).tolist() == [[1, 2, 3]]


@pytest.mark.parametrize(
    "source",
    [stats.poisson([0.2, 30, 1e4]), stats.nbinom(3, 0.1, loc=-2), stats.skellam(3, 5), stats.geom(1e-6)],
)
def test_an_endless_discrete_support_gives_scipys_quantiles(source):
    distribution = as_distribution(source)
    uniform = np.random.default_rng(0).random((2000, distribution.draws))
    assert (distribution.from_uniform(uniform) == source.ppf(uniform)).all()


class Ramp(stats.rv_continuous):
    def _cdf(self, x):
        return x**2

    def _ppf(self, q):
        return q**0.5


@pytest.mark.parametrize("name", ["norm", "uniform", "Uniform", "Normal"])
def test_a_name_is_only_the_users_label(name, tmp_path):
    x, demand = cp.Variable(name="x", nonneg=True), cp.Parameter(name="demand")
    problem = leopt.from_cvxpy(cp.Problem(cp.Minimize(x + 3 * cp.pos(demand - x))), x, demand)
    coin = stats.rv_discrete(name=name, values=([1, 9], [0.75, 0.25]))
    leopt.write_smps(problem, coin, tmp_path)
    assert leopt.solve(*leopt.read_smps(tmp_path)).objective == pytest.approx(1 + 3 * 8 * 0.25)
    histogram = stats.rv_histogram(([9, 1], [0, 1, 2]), name=name)
    for continuous in Ramp(a=0, b=1, name=name), type(name, (Ramp,), {})(a=0, b=1)(), histogram:
        with pytest.raises(leopt.InputError, match="Use a sample"):
            leopt.write_smps(problem, continuous, tmp_path)


@pytest.mark.parametrize(
    ("family", "parameters", "mean"),
    [
        ("normal_inverse_gamma", (100, 1, 4, 3), [100, 1]),
        ("multinomial", (10, [0.2, 0.8]), [2, 8]),
        ("matrix_normal", ([[1, 20], [3, 40]],), [1, 20, 3, 40]),
        ("wishart", (3, 2), [6]),
    ],
)
@pytest.mark.parametrize("size", [1, 2, 600])
def test_joint_draws_of_any_shape_become_rows(family, parameters, mean, size):
    if not hasattr(stats, family):
        pytest.skip("needs a newer SciPy")
    distribution = as_distribution(getattr(stats, family)(*parameters))
    values = np.vstack([distribution.sample(size, seed).values for seed in range(600 // size)])
    assert values.mean(axis=0) == pytest.approx(mean, rel=0.15)
    assert distribution.mean == pytest.approx(mean)


def test_a_joint_distribution_need_not_have_a_mean():
    assert not as_distribution(stats.invwishart(2, np.eye(2))).has_mean


@pytest.mark.parametrize(
    "source",
    [
        stats.multinomial([10, 20], [0.2, 0.8]),
        stats.multivariate_hypergeom([[5, 10], [9, 9], [1, 8]], [4, 6, 2]),
        stats.unitary_group(2),
    ],
)
def test_joint_draws_that_are_no_rows_are_refused(source):
    with pytest.raises(leopt.InputError, match="does not draw a row of real numbers"):
        as_distribution(source)


@pytest.mark.parametrize("gather", [tuple, list, np.array, lambda parts: {"demand": np.array(parts)}])
@pytest.mark.parametrize("size", [2, 3])
def test_an_array_for_each_entry_is_not_mistaken_for_as_many_scenarios(gather, size):
    def draw(n, rng):
        return gather([rng.normal(100 * entry, 1, n) for entry in range(size)])

    with pytest.raises(leopt.InputError, match="Transpose"):
        as_distribution(draw).sample(size, 0)


def test_a_named_part_beside_unnamed_ones_must_stand_in_its_own_place():
    lamb = leopt.Scenarios(pd.DataFrame({"lamb": [7.0]}))
    assert shop().outcomes(as_distribution([2, lamb, 3]).enumerate()).tolist() == [[2, 7, 3]]
    nested = as_distribution({"price": 3, "demand": [2, lamb]})
    assert shop().outcomes(nested.enumerate()).tolist() == [[2, 7, 3]]
    with pytest.raises(leopt.InputError, match="'lamb' stands in the place of 'fish'"):
        leopt.solve(shop(), [lamb, 2, 3])
