import io
from dataclasses import replace

import cvxpy as cp
import numpy as np
import pytest

import leopt
from leopt.report import fan_chart, policy_plot

DEMAND = leopt.Scenarios([2.0, 4, 6], exact=True)


def shop(periods=4, *, may_lose=True, name="stock", discount=1.0):
    stock = cp.Parameter(name=name, nonneg=True)
    demand = cp.Parameter(name="demand", nonneg=True)
    order = cp.Variable(name="order", bounds=[0, 6])
    left = cp.Variable(name="left", nonneg=True)
    lost = cp.Variable(name="lost", bounds=[0, 100 if may_lose else 0])
    model = cp.Problem(cp.Minimize(order + 0.5 * left + 5 * lost), [left - lost == stock + order - demand])
    period = leopt.from_cvxpy(model, [order], [demand], state={stock: left})
    return leopt.Multistage(period, periods, discount, known={name: 0})


@pytest.fixture(scope="module")
def policy():
    return leopt.solve(shop(), DEMAND)


def titles(figure):
    figure.savefig(io.BytesIO())
    return [axes.get_title("left") for axes in figure.axes]


def test_a_fan_has_the_quantiles_of_the_paths(policy):
    simulation = policy.simulate(200, seed=0)
    figure = simulation.plot()
    assert titles(figure) == ["stock", "Cost of the period"]
    for axes, values in zip(figure.axes, [simulation.states["stock"][:, :-1], simulation.costs], strict=True):
        np.testing.assert_allclose(axes.lines[0].get_ydata(), np.median(values, axis=0))
        for band, levels in zip(axes.collections, [(0.25, 0.75), (0.05, 0.95)], strict=True):
            x, y = band.get_paths()[0].vertices.T
            np.testing.assert_allclose([y[x == 2].min(), y[x == 2].max()], np.quantile(values[:, 2], levels))


def test_a_far_first_bound_does_not_flatten_the_others(policy):
    bounds = policy.objective - np.r_[1e6, np.linspace(2, 0, 20)]
    steps = [policy.iterates[0]._replace(done=done, bound=bound) for done, bound in enumerate(bounds)]
    low, high = replace(policy, iterates=steps).plot().axes[0].get_ylim()
    assert policy.objective - 5 < low < bounds[2] < policy.objective < high


def test_a_few_paths_are_drawn_singly(policy):
    paths = np.array([[2.0, 6, 4, 4], [6, 6, 2, 2]])
    figure = policy.simulate(paths[..., None]).plot(["demand", "order"], periods=3)
    assert titles(figure) == ["demand", "order"]
    np.testing.assert_array_equal([line.get_ydata() for line in figure.axes[0].lines], paths[:, :3])


def test_infeasible_paths_are_counted_and_names_stay_text():
    policy = leopt.solve(shop(may_lose=False, name="$a_$"), DEMAND)
    figure = policy.simulate(np.array([[4.0, 50, 4, 4], [4, 4, 4, 4]])[..., None]).plot()
    assert titles(figure)[0] == r"\$a_\$"
    assert "1 of 2 paths" in figure.get_supxlabel()
    assert policy.plot().axes[1].get_xlabel() == r"\$a_\$"


def test_the_policy_plot_has_the_bound_and_the_worth_of_stock(policy):
    training, worth = policy.plot(periods=3).axes
    assert training.lines[0].get_ydata()[-1] == pytest.approx(policy.bound)
    levels, values = worth.lines[0].get_data()
    # In the last period, the best stock is 6. A unit more, short of that, saves its order.
    np.testing.assert_allclose(values[levels < 5.9], 1)


def test_an_endless_chain_is_plotted():
    chain = leopt.MarkovChain({"low": [2.0], "high": [6.0]}, [[0.8, 0.2], [0.3, 0.7]], start="low")
    policy = leopt.solve(shop(None, discount=0.95), chain, tolerance=0.05)
    assert len(policy.simulate(20, seed=0).plot().axes[0].lines[0].get_xdata()) == 120
    assert np.isfinite(policy.plot().axes[1].lines[0].get_ydata()).all()


def test_bad_arguments_are_named(policy):
    simulation = policy.simulate(10, seed=0)
    with pytest.raises(leopt.InputError, match="show names 'stok', but there are: stock, demand, order"):
        simulation.plot("stok")
    with pytest.raises(leopt.InputError, match="show must be a name"):
        simulation.plot(3)
    with pytest.raises(leopt.InputError, match="periods must be"):
        policy.plot(4)
    with pytest.raises(leopt.InputError, match="not a Policy"):
        fan_chart(policy)
    with pytest.raises(leopt.InputError, match="not a Simulation"):
        policy_plot(simulation)
