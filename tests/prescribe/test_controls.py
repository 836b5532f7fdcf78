import pickle
from dataclasses import replace

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LinearRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import leopt
from leopt import (
    Empirical,
    InfeasibleError,
    InputError,
    PointForecast,
    Prescriber,
    Residuals,
    Scenarios,
)
from leopt.core import Affine, AffineMatrix, Layout, Problem, Stage
from leopt.prescribe.controls.folding import fold

rng = np.random.default_rng(0)
X = pd.DataFrame(
    {"TV": rng.uniform(20, 60, 15), "heat": rng.normal(size=15), "Radio": rng.uniform(10, 30, 15)}
)
Y = pd.DataFrame(
    X.to_numpy() @ [[0.5, 0.1], [3, -2], [0.2, 0.9]] + rng.normal(10, 3, (15, 2)), columns=["a", "b"]
)
CONTROLS = {"TV": "spend[tv]", "Radio": "radio"}
TODAY = pd.DataFrame({"heat": [0.7, -1.0]}, ["mon", "tue"])


def recourse(spend, stock, sales):
    """Sales appear in the objective, in atoms, in an equality, and on both sides of a variable."""
    made, gap = cp.Variable(2), cp.Variable()
    profit = np.array([3, 2]) @ made + 0.3 * sales[1] - cp.abs(gap) - 2 * cp.pos(sales[0] - 35)
    return profit, [
        made <= sales,
        made >= 0.1 * sales,
        cp.sum(made) <= stock,
        gap == sales[0] - sales[1] + 0.1 * spend[0],
    ]


def shop():
    stock, spend = cp.Variable(name="stock", nonneg=True), cp.Variable(2, name="spend", nonneg=True)
    sales, budget = cp.Parameter(2, name="sales", nonneg=True), cp.Parameter(name="budget", value=75)
    profit, constraints = recourse(spend, stock, sales)
    model = cp.Problem(
        cp.Maximize(profit - stock - 0.5 * cp.sum(spend)), [*constraints, cp.sum(spend) <= budget]
    )
    labels = {"spend": ["tv", "radio"], "sales": ["a", "b"]}
    return leopt.from_cvxpy(model, first_stage=[stock, spend], uncertain=[sales], labels=labels)


SHOP = shop()


def by_hand(scenarios, hull):
    """The extensive form, where `scenarios(spend)` lists the sales."""
    stock, spend, mix = cp.Variable(nonneg=True), cp.Variable(2, nonneg=True), cp.Variable(15, nonneg=True)
    parts = [recourse(spend, stock, sales) for sales in scenarios(spend)]
    constraints = [cp.sum(spend) <= 75, *(constraint for _, own in parts for constraint in own)]
    if hull:
        constraints += [spend == X[["TV", "Radio"]].to_numpy().T @ mix, cp.sum(mix) == 1]
    profit = sum(own for own, _ in parts) / len(parts) - stock - 0.5 * cp.sum(spend)
    with np.errstate(invalid="ignore"):  # CVXPY multiplies infinite bounds by zero
        return cp.Problem(cp.Maximize(profit), constraints).solve("HIGHS"), spend.value


@pytest.mark.parametrize("hull", [True, False])
@pytest.mark.parametrize("regressor", [None, make_pipeline(StandardScaler(), LinearRegression())])
def test_the_decision_equals_a_hand_built_extensive_form(regressor, hull):
    ols = LinearRegression().fit(X, Y)
    errors = Y.to_numpy() - ols.predict(X)
    planner = Prescriber(SHOP, Residuals(regressor, "empirical"), CONTROLS, hull).fit(X, Y)
    plan = pickle.loads(pickle.dumps(planner)).decide(TODAY)
    assert list(plan.columns) == ["stock", "tv", "radio"]
    for row, heat in enumerate(TODAY.heat):

        def sales(spend, heat=heat):
            return [
                a + ols.coef_[:, [0, 2]] @ spend for a in ols.intercept_ + ols.coef_[:, 1] * heat + errors
            ]

        objective, spend = by_hand(sales, hull)
        assert plan.attrs["objective"][row] == pytest.approx(objective, rel=1e-6)
        assert plan.iloc[row, 1:].tolist() == pytest.approx(spend, abs=1e-4)
        if hull:
            assert plan.attrs["hull_binds"][row] == (by_hand(sales, hull=False)[0] > objective + 1e-6)
    assert any("hull=False" in note for note in plan.attrs["notes"]) == hull


def test_slopes_may_differ_by_scenario_and_with_other_features():
    slopes = np.random.default_rng(1).uniform(0.2, 0.8, (4, 2, 2))

    class RandomSlopes:
        def fit(self, X, Y):
            return self

        def distribution(self, x):
            return Scenarios(5 + (slopes + 0.1 * x.heat.item()) @ x[["TV", "Radio"]].to_numpy()[0])

    plan = Prescriber(SHOP, RandomSlopes(), CONTROLS).fit(X, Y).decide(TODAY[:1])
    objective, _ = by_hand(lambda u: [5 + (B + 0.07) @ u for B in slopes], hull=True)
    assert plan.attrs["objective"] == pytest.approx([objective], rel=1e-6)


def test_the_program_has_the_intercepts_and_exactly_constant_slopes():
    problem, scenarios = Prescriber(SHOP, Residuals(), CONTROLS).fit(X, Y).program(TODAY[:1])
    assert problem.uncertain.names[1:3] == ("intercept of sales[b]", "sales[a] per spend[tv]")
    assert not np.ptp(scenarios.values[:, 2:], axis=0).any()
    np.testing.assert_allclose(scenarios.values[0, 2:], LinearRegression().fit(X, Y).coef_[:, [0, 2]].ravel())


@pytest.mark.parametrize("seed", range(5))
def test_folding_keeps_the_cost_of_every_decision(seed):
    """Bounds and both sides of range rows respond, each in its own way."""
    rng = np.random.default_rng(seed)

    def random(base):
        slots = np.flatnonzero(np.isfinite(base)).repeat(2)
        return Affine(
            np.array(base, float), slots, rng.integers(3, size=len(slots)), rng.normal(0, 0.3, len(slots))
        )

    none, inf = Affine.constant([]), np.inf
    first = Stage(
        Layout.scalars("uvw"), Affine(np.ones(3)), Affine(np.zeros(3)), Affine(np.ones(3)), np.zeros(3, bool),
        Layout(), AffineMatrix((0, 3)), none, none,
    )  # fmt: skip
    second = replace(
        first,
        cost=Affine(rng.normal(size=3)),
        lower=random([-9, -9, -inf]),
        upper=random([9, inf, 9]),
        constraints=Layout.scalars("abcd"),
        matrix=AffineMatrix.constant(rng.normal(size=(4, 3))),
        row_lower=random([-9, -9, -9, -inf]),
        row_upper=random([9, 9, inf, 9]),
    )
    technology = AffineMatrix.constant(rng.integers(2, size=(4, 3)))
    problem = Problem(first, second, technology, Layout.scalars("xyz"), random([1]))
    variables, responds = np.array([2, 0]), np.array([True, False, True])
    x, a, B = rng.random(3), rng.normal(size=(6, 3)), rng.normal(size=(6, 3, 2)) * responds[:, None]
    folded = leopt.evaluate(
        fold(problem, variables, responds), x, Scenarios(np.c_[a, B[:, responds].reshape(6, -1)])
    )
    assert folded.infeasible == 0
    np.testing.assert_allclose(
        folded.values, leopt.evaluate(problem, x, Scenarios(a + B @ x[variables])).values
    )


@pytest.mark.parametrize("reference", [None, Ridge(500)])
def test_held_out_rows_are_moved_to_the_decision_by_the_reference(reference):
    planner = Prescriber(SHOP, Residuals(Ridge(50)), CONTROLS, reference=reference).fit(X[:12], Y[:12])
    plan, result = planner.decide(X[12:]), planner.evaluate(X[12:], Y[12:])
    model = (reference or LinearRegression()).fit(X[:12], Y[:12])
    outcomes = Y[12:] + model.predict(X[12:].assign(TV=plan.tv, Radio=plan.radio)) - model.predict(X[12:])
    expected = [leopt.evaluate(SHOP, plan.iloc[i], Scenarios(outcomes.iloc[[i]])).mean for i in range(3)]
    assert result.values.tolist() == pytest.approx(expected)
    assert ("Ridge(alpha=500)" if reference else "OLS") in result.notes[-1]
    with pytest.raises(InputError, match="X has no column 'TV', 'Radio'"):
        planner.evaluate(X[12:][["heat"]], Y[12:])


def test_controls_beside_categories_and_in_arrays():
    table = X.assign(shop=["north", "south", "west"] * 5)
    encoder = make_column_transformer((OneHotEncoder(), ["shop"]), remainder="passthrough")
    named = Prescriber(SHOP, Residuals(make_pipeline(encoder, LinearRegression())), CONTROLS).fit(table, Y)
    array = pd.get_dummies(table).to_numpy(float)
    unnamed = Prescriber(SHOP, Residuals(), {0: "tv", 2: "radio"}).fit(array, Y)
    assert named.score(table[:3], Y[:3]) == pytest.approx(unnamed.score(array[:3], Y[:3]))
    np.testing.assert_allclose(named.decide(table[:1]), unnamed.decide(array[0, [1, 3, 4, 5]]), atol=1e-5)


def test_entries_are_projected_whether_or_not_they_respond():
    planner = Prescriber(SHOP, Residuals(), CONTROLS).fit(X, Y.assign(a=Y.a - 200, b=-1.0))
    problem, scenarios = planner.program(TODAY[:1])
    assert problem.uncertain.names[:2] == ("intercept of sales[a]", "sales[b]")
    assert not scenarios.values.any()
    assert planner.decide(TODAY[:1]).attrs["projected"] == pytest.approx(1)


def test_history_alone_sees_no_effect_of_the_controls():
    plan = Prescriber(SHOP, Empirical(), {"Radio": "radio"}).fit(X, Y).decide()
    assert plan.radio.item() == pytest.approx(X.Radio.min())


def test_a_budget_outside_the_hull_names_the_hull():
    planner = Prescriber(SHOP, PointForecast(), CONTROLS).fit(X[list(CONTROLS)], Y)
    with pytest.raises(InfeasibleError, match=r"^Row 1: .*convex hull.*hull=False"):
        planner.decide(pd.DataFrame({"money": [75, 10]}), known={"budget": "money"})
    plan = planner.set_params(hull=False).fit(X[list(CONTROLS)], Y).decide(known={"budget": 10})
    assert plan.tv.item() + plan.radio.item() == pytest.approx(10)


def test_the_hull_is_not_blamed_for_another_conflict():
    x, sales = cp.Variable(name="x"), cp.Parameter(name="sales")
    other = cp.Variable(name="other", nonneg=True)
    problem = leopt.from_cvxpy(
        cp.Problem(cp.Minimize(x + sales), [other <= -1]), first_stage=[x, other], uncertain=[sales]
    )
    with pytest.raises(InfeasibleError) as caught:
        Prescriber(problem, PointForecast(), {"TV": "x"}).fit(X[["TV"]], Y.a).decide()
    assert "hull" not in str(caught.value)


@pytest.mark.parametrize(
    ("table", "named"),
    [
        (X.assign(total=(X.TV + X.Radio).round(2)), "'total'"),
        (X.assign(mixed=X.TV - 4 * X.heat), "'heat', 'mixed'"),
        (X.assign(TV=[20, 30, 50] * 5, plan=["low", "mid", "high"] * 5), "'plan'"),
        (X.assign(copy=X.TV.mask(X.index == 2)), "'copy'"),
    ],
)
def test_a_feature_that_is_collinear_with_the_controls_is_refused(table, named):
    with pytest.raises(InputError, match=f"The feature {named} is collinear with the controls"):
        Prescriber(SHOP, Residuals(), CONTROLS).fit(table, Y)


def test_controls_that_moved_together_keep_doing_so():
    table = X.assign(Radio=70 - X.TV)
    plan = Prescriber(SHOP, Residuals(), CONTROLS).fit(table, Y).decide(TODAY)
    np.testing.assert_allclose(plan.tv + plan.radio, 70)
    with pytest.raises(InputError, match="never varied independently"):
        Prescriber(SHOP, Residuals(), CONTROLS, hull=False).fit(table, Y)


@pytest.mark.parametrize(
    ("controls", "table", "message"),
    [
        ({"Web": "tv"}, X, "names the column 'Web', but X has 'TV'"),
        ({"TV": "spend"}, X, r"not 'spend'. They are: stock, spend\[tv\]"),
        ({"TV": "tv", "Radio": "tv"}, X, r"spend\[tv\] more than one column"),
        (CONTROLS, X.assign(TV=X.TV.mask(X.index == 2)), "row 2, column 'TV' is missing"),
    ],
)
def test_bad_controls_are_named(controls, table, message):
    with pytest.raises(InputError, match=message):
        Prescriber(SHOP, Residuals(), controls).fit(table, Y)
