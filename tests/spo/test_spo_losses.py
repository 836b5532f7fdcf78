import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import Ridge
from sklearn.model_selection import KFold, cross_val_score
from spo_cases import choice, curved, listed

import leopt
from leopt import InfeasibleError, InputError, ModelError, UnboundedError, regret, spo_loss, spo_plus_loss
from leopt.solvers.small_programs import solver
from leopt.spo import cache


def check_against_the_list(seed, maximize, integer, unit=1.0):
    problem, _, values = listed(seed, maximize, integer, unit=unit)
    guess, truth = np.random.default_rng(seed).integers(-2, 3, (2, 40, 4))  # small whole numbers often tie
    predicted, true = (problem.sign * values(rows) / unit for rows in (guess, truth))
    tied, best = predicted <= predicted.min(axis=1, keepdims=True) + 1e-9, true.min(axis=1)
    expected = np.where(tied, true, -np.inf).max(axis=1) - best
    assert (expected > np.where(tied, true, np.inf).min(axis=1) - best).any()
    assert spo_loss(problem, guess, truth) / unit == pytest.approx(expected, abs=1e-7)
    assert regret(problem, guess, truth) == pytest.approx(expected.sum() / abs(best).sum())

    # SPO+ depends on which true optimum it takes, so this part has no ties.
    truth = truth + np.random.default_rng(seed).random(truth.shape)
    true = problem.sign * values(truth) / unit
    chosen = np.take_along_axis(2 * predicted - true, true.argmin(axis=1)[:, None], axis=1)[:, 0]
    surrogate = spo_plus_loss(problem, guess, truth) / unit
    assert surrogate == pytest.approx((true - 2 * predicted).max(axis=1) + chosen, abs=1e-7)
    assert (surrogate >= spo_loss(problem, guess, truth) / unit - 1e-7).all()


@pytest.mark.parametrize("integer", [False, True])
@pytest.mark.parametrize("maximize", [False, True])
@pytest.mark.parametrize("seed", range(6))
def test_losses_match_enumeration(seed, maximize, integer):
    check_against_the_list(seed, maximize, integer, unit=[1.0, 1e-9, 1e9][seed % 3])


def test_hard_searches_go_to_highs_and_a_full_cache_forgets(monkeypatch):
    monkeypatch.setattr(solver, "_MAX_WORK", 600)
    monkeypatch.setattr(cache, "_MAX_POINTS", 3)
    check_against_the_list(0, False, True)


def test_knapsacks_match_dynamic_programming():
    rng = np.random.default_rng(0)
    weights, x, value = rng.integers(3, 30, 40), cp.Variable(40, boolean=True), cp.Parameter(40)
    problem = leopt.from_cvxpy(cp.Problem(cp.Maximize(value @ x), [weights @ x <= 200]), [x], [value])
    values, table = weights + 10 * rng.random((100, 40)), np.zeros((100, 201))
    for weight, gain in zip(weights, values.T, strict=True):
        table[:, weight:] = np.maximum(table[:, weight:], table[:, :-weight] + gain[:, None])
    assert spo_loss(problem, 0 * values, values) == pytest.approx(table[:, -1])  # the empty sack ties


def test_a_prediction_of_zero_is_the_worst_and_a_scaled_truth_the_best():
    problem, costs = choice(3), np.array([[1.0, 5.0, 2.0]])
    assert spo_loss(problem, [0, 0, 0], costs) == [4]
    assert spo_loss(problem, [1, 1 + 1e-6, 1], costs) == pytest.approx([1])
    assert [regret(problem, scale * costs, costs) for scale in (1e-200, 1, 1e200)] == [0, 0, 0]
    assert spo_plus_loss(problem, costs, costs) == [0]


def test_a_box_without_rows():
    x, cost = cp.Variable(3, bounds=[-1, 2]), cp.Parameter(3)
    problem = leopt.from_cvxpy(cp.Problem(cp.Minimize(cost @ x)), [x], [cost])
    assert spo_loss(problem, [1, -1, 0], [-1, -1, 2]) == pytest.approx([9])


def test_certain_penalties_and_later_variables_count():
    x, later, cost = cp.Variable(2, bounds=[0, 1]), cp.Variable(nonneg=True), cp.Parameter(2)
    model = cp.Problem(cp.Minimize(cost @ x + 3 * later + cp.abs(x[0] - x[1])), [cp.sum(x) + later >= 2])
    problem = leopt.from_cvxpy(model, [x], [cost])
    assert spo_loss(problem, [[9, 9], [0, 9]], [[1, 1], [1, 1]]) == pytest.approx([4, 3])


def test_a_quadratic_cost_has_the_closed_form():
    x, cost = cp.Variable(3), cp.Parameter(3)
    problem = leopt.from_cvxpy(cp.Problem(cp.Minimize(cost @ x + cp.sum_squares(x))), [x], [cost])
    guess, truth = np.random.default_rng(0).normal(size=(2, 4, 3))
    squares = ((guess - truth) ** 2).sum(axis=1)
    assert spo_loss(problem, guess, truth) == pytest.approx(squares / 4, rel=1e-3)
    assert spo_plus_loss(problem, guess, truth) == pytest.approx(squares, rel=1e-3)


@pytest.mark.parametrize("integer", [False, True])
def test_known_data_by_row_reach_limits_matrix_and_costs(integer):
    x, value = cp.Variable(4, integer=integer), cp.Parameter(4)
    room, sizes, rate = cp.Parameter(name="room"), cp.Parameter(4, name="sizes"), cp.Parameter(name="rate")
    model = cp.Problem(cp.Maximize(rate * (value @ x) - cp.sum(x)), [x >= 0, x <= 2, sizes @ x <= room])
    problem, rng = leopt.from_cvxpy(model, [x], [value]), np.random.default_rng(0)
    known = {"room": rng.uniform(3, 9, 7), "sizes": rng.uniform(1, 4, (7, 4)), "rate": rng.uniform(1, 2, 7)}
    guess, truth = rng.uniform(0, 5, (2, 7, 4))
    for row, loss in enumerate(spo_loss(problem, guess, truth, known=known)):
        own, outcome = (
            problem.given({name: v[row] for name, v in known.items()}),
            leopt.Scenarios(truth[[row]]),
        )
        earned = leopt.evaluate(own, leopt.solve(own, leopt.Scenarios(guess[[row]])).decision, outcome).mean
        assert loss == pytest.approx(leopt.solve(own, outcome).objective - earned, abs=1e-6)


def test_columns_meet_by_name_and_an_array_follows_the_costs():
    problem, costs = choice(3, list("abc")), pd.DataFrame({"c": [1.0], "a": [2.0], "b": [7.0]})
    assert spo_loss(problem, pd.DataFrame({"b": [0], "c": [1], "a": [1]}), costs) == [6]
    assert spo_loss(problem, costs.to_numpy(), costs) == [0]


def test_the_scorer_serves_any_regressor_with_known_columns():
    X, costs = curved(0, 60, 4)
    X = pd.DataFrame(X, columns=list("uvw")).assign(wanted=np.arange(60) % 2 + 1)
    scorer = leopt.regret_scorer(choice(4), known={"wanted": "wanted"})
    scores = cross_val_score(Ridge(), X, costs, cv=2, scoring=scorer)
    for score, (train, test) in zip(scores, KFold(2).split(X), strict=True):
        predicted = Ridge().fit(X.iloc[train], costs[train]).predict(X.iloc[test])
        taken = np.arange(4) < X["wanted"].to_numpy()[test, None]
        paid = np.take_along_axis(costs[test], predicted.argsort(axis=1), axis=1)[taken].sum()
        assert score == pytest.approx(1 - paid / np.sort(costs[test])[taken].sum())


x, y = cp.Variable(2, name="x", nonneg=True), cp.Variable(2, name="y", nonneg=True)
c = cp.Parameter(2, name="c", nonneg=True)


@pytest.mark.parametrize(
    ("objective", "rules", "error", "message"),
    [
        (cp.sum(x), [x >= c], ModelError, r"c\[0\] reaches the"),
        (cp.sum(x), [c @ x >= 1], ModelError, r"c\[0\] reaches the constraint"),
        (cp.sum(cp.pos(c - x) + x), [], ModelError, "reaches the constraint.*Prescriber"),
        (cp.sum(x) + c @ y, [x + y >= 1], ModelError, r"cost of y\[0\], which is chosen after"),
        (cp.sum(x) + cp.sum(c), [], ModelError, "No variable has an uncertain cost"),
        (c @ x, [cp.sum(x) >= 1], UnboundedError, r"Row 0: .* in x\[1\]. .*must be bounded"),
        (c @ x, [cp.sum(x) >= 3, x <= 1], InfeasibleError, "These conflict"),
    ],
)
def test_other_models_are_refused_with_the_reason(objective, rules, error, message):
    problem = leopt.from_cvxpy(cp.Problem(cp.Minimize(objective), rules), [x], [c])
    with pytest.raises(error, match=message):
        spo_plus_loss(problem, [1, 0], [1, 2])


def test_an_endless_tie_is_an_infinite_loss():
    problem = leopt.from_cvxpy(cp.Problem(cp.Minimize(c @ x), [cp.sum(x) >= 1]), [x], [c])
    assert spo_loss(problem, [[1, 0], [2, 1]], [[1, 2], [1, 2]]) == pytest.approx([np.inf, 1])


def test_a_row_without_whole_solutions_is_named():
    with pytest.raises(InfeasibleError, match=r"Row 1: .*whole numbers"):
        spo_loss(choice(3, integer=True), np.eye(2, 3), np.eye(2, 3), known={"wanted": [1, 1.5]})


@pytest.mark.parametrize(
    ("predicted", "message"),
    [
        (np.ones((3, 3)), "3 rows but costs has 2"),
        (np.ones((2, 4)), "predicted: expected 3 values"),
        ([[1, 2, 3], [1, np.nan, 3]], "predicted must be finite numbers, but row 1, column 1"),
        ([[1, 2, 3], [1]], "rectangular"),
        (pd.DataFrame(np.ones((2, 3)), index=[1, 0]), "different indexes"),
    ],
)
def test_bad_tables_name_their_fault(predicted, message):
    with pytest.raises(InputError, match=message):
        spo_loss(choice(3), predicted, pd.DataFrame(np.ones((2, 3))))


@pytest.mark.parametrize("integer", [False, True])
@pytest.mark.parametrize("penalty", [1e3, 1e7, 1e9])
@pytest.mark.parametrize("wanted", [1, 5])
def test_a_huge_penalty_on_a_shortfall_makes_no_false_ties(integer, penalty, wanted):
    x, short, cost = cp.Variable(4, integer=integer), cp.Variable(nonneg=True), cp.Parameter(4)
    rules = [x >= 0, x <= 1, cp.sum(x) + short == wanted]
    problem = leopt.from_cvxpy(cp.Problem(cp.Minimize(cost @ x + penalty * short), rules), [x], [cost])
    guess, truth = np.random.default_rng(0).uniform(1, 3, (2, 50, 4))
    guess = guess.round(1)
    worst = np.where(guess == guess.min(axis=1, keepdims=True), truth, 0).max(axis=1)
    assert spo_loss(problem, guess, truth) == pytest.approx((worst - truth.min(axis=1)) * (wanted == 1))
