"""The mean-risk frontier against a grid of decisions."""

import cvxpy as cp
import numpy as np
import pytest

import leopt
from leopt.core import Dual, Reweighting

DEMAND = np.random.default_rng(0).gamma(4, 10, 60)


def shop(maximize=True):
    order, demand = cp.Variable(name="order", nonneg=True), cp.Parameter(name="demand")
    profit = 4 * cp.minimum(order, demand) - order
    return leopt.from_cvxpy(
        cp.Problem(cp.Maximize(profit) if maximize else cp.Minimize(-profit)), order, demand
    )


def profits(orders, demand=DEMAND):
    orders = np.asarray(orders)[:, None]
    return np.sort(4 * np.minimum(orders, demand) - orders, axis=1)


@pytest.mark.parametrize("risk", [leopt.CVaR(0.8, 0.3), leopt.Downside(60)], ids=repr)
def test_no_decision_beats_a_point_on_both_counts(risk):
    def scores(orders):
        each = profits(orders)
        is_tail = isinstance(risk, leopt.CVaR)
        return each.mean(1), each[:, :12].mean(1) if is_tail else -np.maximum(60 - each, 0).mean(1)

    result = leopt.frontier(shop(), DEMAND, risk, points=6)
    (means, safety), (grid_means, grid_safety) = (
        scores(result.decisions["order"]),
        scores(np.arange(0, 99, 0.02)),
    )
    assert len(result.table) == 6
    assert result.table["mean"].to_numpy() == pytest.approx(means)
    assert result.table["risk"].to_numpy() == pytest.approx(abs(safety))
    assert means[0] >= grid_means.max() - 1e-6
    assert safety[-1] >= grid_safety.max() - 1e-6
    for mean, safe in zip(means, safety, strict=True):
        gains = np.array([grid_means - mean, grid_safety - safe])
        assert not ((gains.min(axis=0) > -1e-9) & (gains.max(axis=0) > 1e-3)).any()


def test_minimizing_mirrors_and_held_out_scenarios_are_scored():
    most, least = (
        leopt.frontier(shop(m), DEMAND[:40], leopt.CVaR(0.8), 4, held_out=DEMAND[40:]) for m in (1, 0)
    )
    assert least.table.iloc[:, 1:].to_numpy() == pytest.approx(-most.table.iloc[:, 1:].to_numpy())
    later = profits(most.decisions["order"], DEMAND[40:])
    assert most.table["held_out_risk"].to_numpy() == pytest.approx(later[:, :4].mean(1))
    axes = most.plot().axes[0]
    assert axes.get_xlabel() == "Mean of the worst 20%"
    assert list(axes.lines[1].get_ydata()) == pytest.approx(later.mean(1))


def test_an_ambiguity_set_varies_its_radius():
    table = leopt.frontier(shop(), DEMAND, leopt.ChiSquare(1.0), points=4).table
    assert table["radius"].iloc[[0, -1]].tolist() == [0, 1]
    assert table["mean"].is_monotonic_decreasing
    assert table["risk"].is_monotonic_increasing


def test_without_a_trade_off_there_is_one_point():
    assert leopt.frontier(shop(), [5.0]).decisions["order"].tolist() == pytest.approx([5])
    with pytest.raises(leopt.InputError, match="other than the mean"):
        leopt.frontier(shop(), DEMAND, None)


def test_the_wind_bid_buys_safety_with_revenue(data):
    from leopt.examples import wind

    result = wind.frontier(*wind.history(data / "power" / "rts-gmlc"))
    assert result.table["held_out_risk"].iloc[-1] > result.table["held_out_risk"].iloc[0]
    assert result.decisions.sum(axis=1).is_monotonic_decreasing


def test_a_matrix_of_distances_is_not_used_for_other_rows():
    risk = leopt.Wasserstein(1.0, abs(DEMAND - DEMAND[:, None]))
    with pytest.raises(leopt.InputError, match="held_out"):
        leopt.frontier(shop(), DEMAND, risk, held_out=DEMAND[::-1])


class MedianDeviation(leopt.Risk):
    def __init__(self, weight):  # from 0 to 1
        self.weight = weight

    @property
    def is_neutral(self):
        return self.weight == 0

    def duals(self, distances):
        return [Dual(price=0.0)]

    def best_duals(self, costs):  # the median
        order = costs.worst_first
        return costs.values[order[[np.searchsorted(costs.weights[order].cumsum(), 0.5)]]]

    def reweight(self, costs, duals):
        return self.pieces(np.sign(costs.values - duals[0]))

    def extremes(self, count):
        return [self.pieces(np.full(count, side)) for side in (-1.0, 1.0)]

    def pieces(self, side):
        return Reweighting.in_place(1 + self.weight * side, -self.weight * side)

    def blended(self, share):
        return MedianDeviation(share * self.weight)


@pytest.mark.parametrize("method", ["extensive", "lshaped"])
@pytest.mark.parametrize("maximize", [True, False])
def test_a_measure_of_the_user_s_own_has_a_frontier(method, maximize):
    table = leopt.frontier(shop(maximize), leopt.Scenarios(DEMAND), MedianDeviation(1.0), method=method).table
    each = profits(np.r_[DEMAND, np.linspace(0, 100, 20_001)])
    means = each.mean(1)
    deviations = abs(each - np.median(each, axis=1, keepdims=True)).mean(1)
    sign = 1 if maximize else -1
    assert len(table) > 2
    for weight, mean, risk in table.itertuples(index=False):
        best = (means - weight * deviations).max()
        assert sign * ((1 - weight) * mean + weight * risk) == pytest.approx(best, rel=1e-4)


def test_a_measure_that_cannot_be_blended_is_refused_by_name():
    class Fixed(MedianDeviation):
        blended = leopt.Risk.blended

    with pytest.raises(leopt.InputError, match=r"from the mean to Fixed.*blended\(share\)"):
        leopt.frontier(shop(), leopt.Scenarios(DEMAND), Fixed(0.5))
