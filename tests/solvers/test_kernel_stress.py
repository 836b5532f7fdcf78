"""Large second stages with the usual defects, against an extensive form that is built apart from leopt."""

import numpy as np
import pytest
from random_programs import DenseProgram

import leopt
from leopt.solvers.recourse import Oracle
from leopt.solvers.recourse.kernel import packing


def incidence(rng, nodes, arcs):
    """Its rows sum to zero, and its bases are triangular."""
    tails = np.r_[np.arange(nodes), rng.integers(nodes, size=arcs - nodes)]
    heads = (tails + np.r_[np.ones(nodes, int), rng.integers(1, 12, arcs - nodes)]) % nodes
    return np.eye(nodes)[:, heads] - np.eye(nodes)[:, tails]


def network(rng):
    return incidence(rng, 650, 1300)


def circuit(rng):
    """Flows that follow potentials leave a large, sparse nucleus."""
    arcs = incidence(rng, 90, 130)
    return np.block([[arcs, np.zeros((90, 90))], [np.eye(130), arcs.T * rng.uniform(1, 9, (130, 1))]])


def bundles(rng):
    arcs = incidence(rng, 14, 45)
    return np.block([[np.kron(np.eye(7), arcs), np.zeros((98, 45))], [np.tile(np.eye(45), 7), np.eye(45)]])


def dense(rng):
    return rng.normal(size=(45, 90))


def integers(rng):
    return rng.integers(-2, 3, (130, 260)) * (rng.random((130, 260)) < 0.03).astype(float)


def program(shape, defect, seed):
    rng = np.random.default_rng(seed)
    matrix, linked = shape(rng), 6
    if defect == "rank":
        matrix = np.vstack([matrix, matrix[:9] + 2 * matrix[9:18], matrix[:4]])
        matrix = np.hstack([matrix, matrix[:, :9] - matrix[:, 9:18], matrix[:, :9]])
    if defect == "spread":  # which no scaling of rows and columns undoes
        matrix = matrix * 10.0 ** rng.uniform(-2, 2, matrix.shape)
    n = matrix.shape[1]
    cost, point = rng.uniform(0, 5, n), rng.uniform(0, 8, n)
    if defect == "degenerate":
        cost, point = (rng.random(n) < 0.3) * 1.0, rng.integers(0, 2, n) * 4.0

    def affine(base, uncertain=0.0):
        return np.concatenate([base[..., None], uncertain + np.zeros((*base.shape, 3))], axis=-1)

    # Uncertainty and decisions push along the matrix's columns, so dependent rows stay consistent.
    pushes = rng.integers(-2, 3, (n, 3)) * (rng.random((n, 3)) < 0.3)
    rows, technology = affine(matrix @ point, matrix @ pushes), matrix[:, rng.choice(n, linked)]
    lower, upper = np.zeros(n), np.where(rng.random(n) < 0.5, 8.0, np.inf)
    spare = np.flatnonzero(pushes.any(axis=1))  # dear copies of these columns keep every scenario feasible
    matrix = np.hstack([matrix, matrix[:, spare], -matrix[:, spare]])
    cost, lower, upper = (
        np.append(vector, np.full(2 * len(spare), fill))
        for vector, fill in ((cost, 40.0), (lower, 0.0), (upper, np.inf))
    )
    varies = (defect == "random") * rng.uniform(0, 0.1, (len(cost), 3))
    second = {
        "cost": affine(cost, varies * cost[:, None]),
        "lower": affine(lower),
        "upper": affine(upper),
        "matrix": affine(matrix),
        "row_lower": rows,
        "row_upper": rows.copy(),
    }
    second["matrix"][:, spare, 1] = (defect == "random") * 0.02 * matrix[:, spare]
    first = {
        "cost": affine(rng.uniform(-1, 1, linked)),
        "lower": affine(np.zeros(linked)),
        "upper": affine(np.full(linked, 30.0)),
        "matrix": affine(np.ones((1, linked))),
        "row_lower": affine(np.zeros(1)),
        "row_upper": affine(np.full(1, 60.0)),
    }
    outcomes, whole = rng.integers(-3, 4, (5, 3)) * 1.0, np.zeros(linked, bool)
    recourse_whole = np.zeros(len(cost), bool)
    return DenseProgram(
        first, second, affine(technology), affine(np.zeros(1)), outcomes, np.ones(5), whole, recourse_whole
    )


def check(shape, defect, seed, monkeypatch):
    case, oracles, solve = program(shape, defect, seed), set(), Oracle.solve
    monkeypatch.setattr(Oracle, "solve", lambda self, *given: oracles.add(self) or solve(self, *given))
    expected = case.optimum()
    unit = case.rescale(np.random.default_rng(seed), orders=4) if defect == "scale" else 1.0
    solution = leopt.solve(case.problem, case.scenarios, leopt.LShaped(recourse="kernel"))
    assert solution.status == "optimal"
    assert solution.objective / unit == pytest.approx(expected, rel=2e-6)
    assert solution.bound / unit <= expected + 1e-7 * abs(expected)
    assert sum(oracle.doubted for oracle in oracles) == 0


@pytest.mark.parametrize("defect", ["degenerate", "rank", "scale", "spread", "random"])
@pytest.mark.parametrize("shape", [network, circuit, bundles, dense, integers])
def test_the_kernel_reaches_the_optimum_unaided(shape, defect, monkeypatch):
    check(shape, defect, 0, monkeypatch)


@pytest.mark.parametrize("defect", ["rank", "spread", "random"])
@pytest.mark.parametrize("shape", [circuit, dense, integers])
def test_hypersparse_solves_hold_on_any_basis(shape, defect, monkeypatch):
    monkeypatch.setattr(packing, "MIN_SPARSE", -(10**6))
    check(shape, defect, 0, monkeypatch)
