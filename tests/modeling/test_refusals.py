"""Models and arguments that are refused, and the rewrites that the errors suggest."""

import re
import textwrap

import cvxpy as cp
import numpy as np
import pytest
from modeling.reference import close, optimum

from leopt import InputError, ModelError, from_cvxpy

WIND = np.array([[2.0, 7], [6, 1], [9, 4]])


@pytest.fixture
def names():
    return {
        "cp": cp,
        "np": np,
        "x": cp.Variable(2, bounds=[0, 10], name="x"),
        "y": cp.Variable(2, name="y"),
        "u": cp.Parameter(2, name="u"),
        "k": cp.Parameter(2, name="k"),
    }


def compiled(names, cost, constraint="y == 0"):
    model = cp.Problem(cp.Minimize(cp.sum(eval(cost, names))), [eval(constraint, names), names["x"] >= 0])
    return from_cvxpy(model, names["x"], names["u"])


def rewrite(error, **names):
    """Run the code in an error message, and return its two variables and its constraints."""
    scope = {"cp": cp, "constraints": [], **names}
    exec(textwrap.dedent(str(error.value).split("\n\n")[1]), scope)
    return scope["surplus"], scope["shortfall"], scope["constraints"]


@pytest.mark.parametrize(
    ("cost", "message"),
    [
        ("-cp.pos(x - u)", "the objective can gain from a larger `pos(x - u)`"),
        ("np.array([1, -1]) @ cp.abs(x)", "Then write `surplus + shortfall` for `abs(x)`"),
        ("cp.minimum(x, u)", "can gain from a smaller `minimum(x, u)`"),
        ("cp.maximum(x, u) - 2 * cp.maximum(x, u)", "Then write `x + shortfall` for `maximum(x, u)`"),
        ("cp.abs(cp.pos(x) - 1)", "the argument of `abs(pos(x) - 1)` needs the exact value of `pos(x)`"),
        ("cp.pos(1 - cp.norm(x))", "the argument of `pos(1 - norm(x))` can gain from a larger `norm(x)`"),
        ("cp.norm(k[0] * (cp.pos(x) - 1))", "needs the exact value of `pos(x)`"),
        ("u @ cp.pos(x - 1)", "holds the uncertain u[0], and the declared range lets that coefficient take"),
        ("cp.multiply(k, u) @ cp.pos(x - 1)", "declare nonneg=True"),
        ("-cp.exp(k) @ cp.pos(x - 1)", "can gain from a larger `pos(x - 1)`"),
        ("x - cp.pos(u - 5)", "as an uncertain parameter of its own"),
        ("cp.pos(u - 5) @ x", "`pos(u - 5) @ x` multiplies by a nonlinear function"),
        ("x + cp.ceil(u)", "`ceil(u)` is neither convex nor concave. It depends on uncertain data alone"),
        ("x @ (y + 1)", "`x @ (y + 1)` multiplies two expressions that both hold variables"),
        ("x @ x", "cp.sum_squares(x)"),
        ("1 / x", "`1 / x` divides by a variable"),
        ("x / u", "Make 1 / (u) an uncertain parameter"),
        ("cp.prod(x)", "`prod(x)` is neither convex nor concave"),
        ("cp.quad_form(x, np.diag([1, -1]))", "neither convex nor concave"),
        ("cp.quad_form(x, cp.diag(u))", "write cp.sum_squares(R @ x)"),
        ("cp.power(x, cp.Parameter(name='p', value=2))", "The exponent of `power(x, p)` must be a number"),
        ("cp.lambda_max(cp.diag(x))", "cannot formulate `lambda_max(diag("),
        ("cp.geo_mean(x, approx=False) * -1", "power cone of more than three dimensions"),
        ("cp.trace(cp.Variable((2, 2), PSD=True, name='S'))", "S is a semidefinite variable"),
        ("cp.abs(x + 1j)", "is complex"),
        ("cp.CallbackParam(lambda: 1.0, name='c') * x", "c is a CallbackParam"),
        ("cp.transforms.indicator([x <= 1])", "State its constraints in the model itself"),
    ],
)
def test_refused_objective(names, cost, message):
    with pytest.raises(ModelError, match=re.escape(message)):
        compiled(names, cost)


@pytest.mark.parametrize(
    ("constraint", "message"),
    [
        ("y == cp.pos(x - u)", "the constraint `y == pos(x - u)` needs the exact value of `pos(x - u)`"),
        ("y == k[0] * cp.pos(x)", "needs the exact value"),
        ("cp.norm(x) >= 1", "the constraint `norm(x) >= 1` can gain from a larger `norm(x)`"),
        ("cp.SOC(cp.max(x), y)", "needs the exact value of `max(x)`"),
        (
            "cp.Variable(2, bounds=[0, cp.pos(u)], name='z') >= y",
            "the constraint `upper bound of z` can gain",
        ),
        ("cp.diag(x) >> 0", "needs a semidefinite cone"),
        ("cp.FiniteSet(x, [1, 2])", "a boolean variable for each value"),
    ],
)
def test_refused_constraint(names, constraint, message):
    with pytest.raises(ModelError, match=re.escape(message)):
        compiled(names, "x", constraint)


@pytest.mark.parametrize(
    ("cost", "constraint", "message"),
    [
        ("x", "x <= np.array([1, np.nan])", "`x <= [1, nan]` holds a number that is missing (NaN)"),
        ("cp.maximum(x, np.nan)", "y == 0", "maximum(x, nan) holds a number that is missing"),
        ("np.inf * x", "y == 0", "The objective has an infinite coefficient"),
        ("x + np.inf", "y == 0", "The objective holds an infinite constant"),
        ("x", "x <= np.inf * k + 1", "has an infinite coefficient"),
        ("x", "x >= np.inf", "`x >= inf` holds an infinite constant"),
        ("x / np.array([1, 0])", "y == 0", "`x / [1, 0]` divides by zero"),
        ("x", "x >= cp.Parameter(name='cap', value=np.inf)", "cannot take the known cap = inf"),
        ("x", "x <= cp.Variable(name='x')", "More than one variable or parameter is named 'x'"),
        ("x", "x <= cp.Variable(2, integer=[0], name='n')", "integer= of n must list one tuple"),
    ],
)
def test_bad_numbers_and_names(names, cost, constraint, message):
    with pytest.raises(InputError, match=re.escape(message)):
        compiled(names, cost, constraint)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("model.objective, x, u", "must be a cvxpy.Problem"),
        ("model, y, u", "first_stage lists y, which the model does not use"),
        ("model, [x, x], u", "first_stage lists x more than once"),
        ("model, (2 * x)[0], u", "but it got the expression `(2 * x)[0]`"),
        ("model, 'x', u", "but it got the str 'x'"),
        (
            "model, u, x",
            "first_stage takes a cvxpy.Variable, a slice of one, or a list of those,",
        ),
        ("model, x, None", "uncertain takes a whole cvxpy.Parameter"),
        ("model, x, cp.Parameter(2, name='u')", "the same objects that the model was built from"),
        ("model, x, u, ['a', 'b']", "labels must map names"),
        ("model, x, u, {'z': 'ab'}", "labels has the key 'z'"),
        ("model, x, u, {'x': 'ab'}", "labels['x'] must be a list"),
        ("model, x, u, {'x': {'a', 'b'}}", "labels['x'] must be a list"),
        ("model, x, u, {'x': ['a']}", "labels['x'] has 1 labels for 2 entries"),
        ("model, x, u, {'x': [1, '1']}", "labels['x'] repeats '1'"),
        ("model, x, u, {'x': [['a'], ['b']]}", "not lists"),
        ("model, x, u, {'M': ['a', 'b']}", "labels['M'] must be one list per axis"),
        ("model, x, u, {'M': [[1, 2], [1]]}", "Axis 1 of labels['M'] has 1 labels for 2 entries"),
    ],
)
def test_bad_arguments(names, arguments, message):
    names["model"] = cp.Problem(cp.Minimize(names["u"] @ cp.Parameter((2, 2), name="M") @ names["x"]))
    with pytest.raises(InputError, match=re.escape(message)):
        eval(f"from_cvxpy({arguments})", {"from_cvxpy": from_cvxpy, **names})


def test_the_sign_of_known_data_is_checked_when_it_arrives(names):
    problem = compiled(names, "(k - 1) @ cp.pos(u - x) + cp.sum(x)")
    assert optimum(problem.given({"k": [1, 9]}), WIND) == close(7)
    with pytest.raises(ModelError, match=r"not convex with the known k\[1\] = 0.5: the objective can gain"):
        problem.given({"k": [3, 0.5]})
    names["k"].value = [-1, 3]
    with pytest.raises(ModelError, match=r"the known k\[0\] = -1"):
        compiled(names, "k @ cp.pos(u - x)")


def test_an_uncertain_margin_needs_a_range_that_gives_its_sign(names):
    names["u"] = cp.Parameter(2, bounds=[1, 9], name="u")
    problem = compiled(names, "(k - u) @ cp.minimum(x, 4)")
    assert optimum(problem.given({"k": 1}), WIND) == close(-4 * (WIND - 1).mean(axis=0).sum())
    with pytest.raises(ModelError, match=r"k\[0\] = 2.* or bounds= on the parameter"):
        problem.given({"k": 2})


@pytest.mark.parametrize("cost", ["x / k", "cp.log(k) @ x", "cp.quad_form(x, cp.diag(k - 1))"])
def test_known_data_outside_a_domain(names, cost):
    with pytest.raises(InputError, match=r"infinite or undefined with the known .*k\[1\] = 0"):
        compiled(names, cost).given({"k": [1, 0]})


def test_the_rewrite_of_imbalance_prices_is_exact():
    bid, wind = cp.Variable(2, bounds=[0, 10], name="bid"), cp.Parameter(2, nonneg=True, name="wind")
    down, up = (cp.Parameter(2, nonneg=True, name=name) for name in ("down", "up"))
    revenue = 5 * cp.sum(bid) + down @ cp.pos(wind - bid) - up @ cp.pos(bid - wind)
    with pytest.raises(ModelError, match=re.escape("Then write `surplus` for `pos(wind - bid)`")) as error:
        from_cvxpy(cp.Problem(cp.Maximize(revenue)), bid, wind)

    surplus, shortfall, constraints = rewrite(error, bid=bid, wind=wind)
    model = cp.Problem(cp.Maximize(5 * cp.sum(bid) + down @ surplus - up @ shortfall), constraints)
    problem = from_cvxpy(model, bid, wind).given({"down": 2, "up": 9})
    bids = np.arange(11.0)[:, None, None]
    earned = 5 * bids + 2 * np.maximum(WIND - bids, 0) - 9 * np.maximum(bids - WIND, 0)
    assert optimum(problem, WIND) == close(earned.mean(axis=1).max(axis=0).sum())


def test_the_rewrite_of_lost_sales_is_exact():
    q, d = cp.Variable(2, nonneg=True, name="q"), cp.Parameter(2, nonneg=True, name="d")

    def cost(q, d, pos):
        stock = total = 0
        for t in range(2):
            total = total + q[t] + 4 * pos(d[t] - stock - q[t])
            stock = pos(stock + q[t] - d[t])
            total = total + 0.5 * stock
        return total

    with pytest.raises(ModelError, match=re.escape("`pos(q[0] - d[0])`")) as error:
        from_cvxpy(cp.Problem(cp.Minimize(cost(q, d, cp.pos))), q, d)

    stock, lost, constraints = rewrite(error, q=q, d=d)
    later_stock, later_lost = cp.Variable(nonneg=True), cp.Variable(nonneg=True)
    constraints += [
        later_stock - later_lost == stock + q[1] - d[1],
        later_stock <= stock + q[1],
        later_lost <= d[1],
    ]
    total = cp.sum(q) + 4 * (lost + later_lost) + 0.5 * (stock + later_stock)
    simulated = cost(np.mgrid[:15, :15][..., None], WIND.T, lambda e: np.maximum(e, 0))
    problem = from_cvxpy(cp.Problem(cp.Minimize(total), constraints), q, d)
    assert optimum(problem, WIND) == close(simulated.mean(axis=-1).min())
