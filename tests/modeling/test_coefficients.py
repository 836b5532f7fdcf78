"""The compiled rows equal CVXPY's own evaluation of the expression, at random values of everything."""

import pickle
from types import SimpleNamespace

import cvxpy as cp
import numpy as np
import pytest
from modeling.reference import check_invariants, dense
from numpy.testing import assert_allclose
from scipy import sparse

from leopt import from_cvxpy

A = np.arange(12.0).reshape(3, 4) - 5

# x and X are first stage, y and Y second stage, u and U uncertain, k, K and r known. Matrices are 3 x 4.
EXPRESSIONS = """
x + y - u + k + 1
X - Y + U - K + A
X + x + u - k[:1]
X[:, :1] + U[:1, :] + r
-(X + U)[1:, ::-2]
(Y + U)[2, -1]
(X + U)[[0, 2, 2], [1, 1, 3]]
(X + U)[A > 0]
(X + U)[:, [3, 0]]
(x + u)[None, :]
(X + U + K).T
cp.transpose(cp.stack([X, Y + U]), (2, 0, 1))
cp.swapaxes(cp.stack([X, U], axis=1), 0, 2)[1]
cp.reshape(X + U, (6, 2), order="F")
cp.reshape(X + U, (2, 3, 2), order="C")
cp.vec(Y + U, order="F")
cp.squeeze((X + U)[:1])
cp.hstack([x, u[0], 2, y, k])
cp.hstack([X, U, A])
cp.vstack([x, Y, u, K])
cp.concatenate([X, U, K], axis=1)
cp.concatenate([X, u], axis=None)
cp.bmat([[X, U], [K, Y]])
cp.broadcast_to(x + u, (2, 3, 4))
cp.sum(X + U)
cp.sum(X + U + K, axis=0)
cp.sum(Y + U, axis=-1, keepdims=True)
cp.sum(cp.stack([X, Y + U]), axis=(0, 2))
cp.sum(x[0] + r)
cp.mean(X - U, axis=1)
cp.cumsum(x + u + k)
cp.cumsum(X + U, axis=0)
cp.cumsum(X + U, axis=1)
cp.cumsum(Y + U, axis=None)
cp.multiply(cp.cumsum(K, axis=1), X)
cp.diff(X + U, k=2, axis=1)
cp.diag(x + u)
cp.diag(x + u, k=-1)
cp.diag((X + U)[:, :3], k=1)
cp.trace((X + U)[:, 1:])
cp.trace(U @ X.T)
cp.upper_tri((X + U)[:, :3])
cp.vec_to_upper_tri((x + u)[:3])
cp.kron(K, X[:2])
cp.kron(X[:2] + U[:2], A)
cp.convolve(k[:3], x + u)
cp.partial_trace(cp.vstack([X + U, y]), (2, 2), 0)
cp.partial_transpose(cp.vstack([X + U, y]), (2, 2), 1)
cp.einsum("ij,j->i", K, x + u)
cp.real(x + u) + cp.imag(y) + cp.conj(y)
cp.psd_wrap(X[:, :3])
cp.vdot(U, X)
cp.outer(u, y[:2])
A @ (x + u)
(x + u) @ A.T
U @ x + K @ y
u @ y
Y @ U.T
K @ U.T @ K @ x
cp.stack([K, U]) @ Y.T
cp.stack([X, Y]) @ u
sparse.csr_array(A) @ (x + u)
cp.multiply(sparse.coo_matrix(A), Y + U)
cp.multiply(U, X) + cp.multiply(K, Y)
cp.multiply(cp.multiply(k, u), x - y)
cp.multiply(k - r, x + 2 * u - k)
r * r * (x + u) - r * x
(x + u) / k + y / (r + 2) / 4
Y / (A + 0.5)
k @ k + (K @ k)[0] * y
cp.exp(-r) * x + cp.log(k) @ y + cp.sqrt(k) @ u
cp.multiply(cp.pos(k - 1), y) + cp.max(K) * x + cp.norm(K, 2) * u
cp.multiply(cp.ceil(3 * k), x) + cp.prod(k) * y + cp.quad_form(k, np.eye(4))
cp.power(k + 1, r) @ x + cp.huber(r, 0.5) * y[0] + cp.geo_mean(k)
cp.multiply(cp.exp(cp.Constant(A / 5)), X) + cp.sum_largest(cp.Constant(A), 2)
cp.multiply(cp.sum_squares(K, axis=0), x) + cp.min(K, axis=0)
cp.hstack([x[:0], y]) + cp.sum(u[:0])
""".strip().splitlines()

SHAPES = {
    "x": (4,),
    "X": (3, 4),
    "y": (4,),
    "Y": (3, 4),
    "u": (4,),
    "U": (3, 4),
    "k": (4,),
    "K": (3, 4),
    "r": (),
}


@pytest.fixture
def leaves():
    return SimpleNamespace(
        **{
            name: (cp.Variable if name in "xXyY" else cp.Parameter)(shape, name=name)
            for name, shape in SHAPES.items()
        }
    )


def draw(leaves, seed):
    rng = np.random.default_rng(seed)
    for leaf in vars(leaves).values():
        leaf.value = rng.uniform(0.5, 2, leaf.shape)


def flat(leaves, names):
    return np.concatenate([getattr(leaves, name).value.ravel() for name in names])


def compiled(leaves, objective, constraints):
    """Compiled at one set of values, pickled, and then given another."""
    draw(leaves, 0)
    everything = sum(cp.sum(leaf) for leaf in vars(leaves).values())
    model = cp.Problem(cp.Maximize(objective + 0 * everything), constraints)
    problem = pickle.loads(pickle.dumps(from_cvxpy(model, [leaves.x, leaves.X], [leaves.u, leaves.U])))
    draw(leaves, 1)
    problem = problem.given({name: getattr(leaves, name).value for name in "kKr"})
    check_invariants(problem)
    return problem, flat(leaves, "xX"), flat(leaves, "yY"), flat(leaves, "uU")


@pytest.mark.parametrize("source", EXPRESSIONS)
def test_rows_and_costs_equal_the_expression(leaves, source):
    expression = eval(source, {"cp": cp, "np": np, "sparse": sparse, "A": A, **vars(leaves)})
    weights = np.random.default_rng(2).normal(size=expression.shape)
    objective = cp.sum(cp.multiply(weights, expression))
    problem, x, y, xi = compiled(leaves, objective, [cp.constraints.Zero(expression)])

    first, second = problem.first, problem.second
    rows = np.concatenate(
        [
            dense(first.matrix, xi) @ x - first.row_lower.at(xi),
            dense(problem.technology, xi) @ x + dense(second.matrix, xi) @ y - second.row_upper.at(xi),
        ]
    )
    value = expression.value.toarray() if sparse.issparse(expression.value) else expression.value
    assert_allclose(rows, np.ravel(value), atol=1e-10)
    cost = first.cost.at(xi) @ x + second.cost.at(xi) @ y + problem.offset.at(xi)[0]
    assert_allclose(-cost, weights.ravel() @ np.ravel(value), atol=1e-9)


def test_interest_that_compounds_at_a_known_rate(leaves):
    wealth = leaves.x[0]
    for period in range(10):
        wealth = wealth + leaves.r * wealth + leaves.u[period % 4]
    problem, x, _, xi = compiled(leaves, wealth, [])
    assert_allclose(-(problem.first.cost.at(xi) @ x + problem.offset.at(xi)[0]), wealth.value)
