"""Random programs with integer recourse under a first stage of any kind."""

import numpy as np
from random_programs import DenseProgram, random_program


def mixed_program(seed):
    """Anything may be uncertain, and variables of either stage may be continuous or unbounded."""
    program = random_program(seed, 4, 4, integers=True, integer_recourse=True)
    rng = np.random.default_rng([seed, 1])
    program.integer &= rng.random(len(program.integer)) < 0.5
    program.first["upper"][rng.random(len(program.integer)) < 0.5, 0] += 2
    if not program.recourse_integer.any():
        return mixed_program(seed + 1_000_003)
    return program


def tabular_program(seed, most_scenarios=8):
    """Small components of whole numbers and slacks, whose rows of every sense meet a few decisions."""
    rng = np.random.default_rng(seed)
    count, width, parts = rng.integers(1, most_scenarios + 1), rng.integers(1, 5), rng.integers(1, 4)
    grain = rng.choice([1.0, 0.1, 1e-3])  # coarse numbers make ties, and tenths make rounding errors

    def numbers(low, high, *shape):
        return (rng.uniform(low, high, shape) / grain).round() * grain

    def affine(base, chance=0.0):
        slopes = numbers(-1, 1, *base.shape, 2) * (rng.random((*base.shape, 2)) < chance)
        return np.concatenate([base[..., None], slopes * (np.isfinite(base) & (base != 0))[..., None]], -1)

    # Each component has three rows that decisions may reach, then one with a slack, which is its last column.
    m, n = 4 * parts, 4 * parts
    is_slack = np.arange(n) % 4 == 3
    matrix = numbers(-3, 3, m, n) * np.kron(np.eye(parts), np.ones((4, 4))) * (rng.random((m, n)) < 0.7)
    matrix[:, is_slack] = np.eye(m)[:, is_slack]
    technology = numbers(-2, 2, m, width) * (rng.random((m, width)) < 0.6) * ~is_slack[:, None]
    technology[1::4] = np.where(rng.random((parts, 1)) < 0.3, 2 * technology[::4], technology[1::4])
    inside = matrix @ rng.integers(0, 2, n) + technology.sum(axis=1)
    kind = rng.choice(3, m, p=[0.45, 0.45, 0.1])  # lower, upper, both
    second = {
        "cost": affine(np.where(is_slack, numbers(1, 9, n), numbers(-4, 9, n)), 0.3),
        "matrix": affine(matrix, 0.2 * ~is_slack[None, :, None]),
        "lower": affine(np.where(is_slack, 0.0, rng.integers(-1, 1, n))),
        "upper": affine(np.where(is_slack, np.inf, rng.integers(1, 4, n))),
        "row_lower": affine(np.where(kind != 1, inside - numbers(0, 3, m), -np.inf), 0.6),
        "row_upper": affine(np.where(kind != 0, inside + numbers(0, 3, m), np.inf), 0.6),
    }
    cost = numbers(-2, 4, width)
    first = {
        "cost": affine(cost, 0.2),
        "matrix": affine(numbers(0, 2, 1, width)),
        "lower": affine(np.zeros(width)),
        "upper": affine(np.where((cost > 2) & (rng.random(width) < 0.5), np.inf, 3.0)),
        "row_lower": affine(np.array([-np.inf])),
        "row_upper": affine(numbers(width, 4 * width, 1)),
    }
    integer = rng.random(width) < 0.4
    if width > 1 and rng.random() < 0.5:  # the last decision switches the first on
        integer[-1] = True
        first["upper"][-1, 0] = 1.0
        switch = affine(np.eye(width)[:1] - 3 * np.eye(width)[-1:])
        for name, more in ("matrix", switch), ("row_lower", [[-np.inf, 0, 0]]), ("row_upper", [[0, 0, 0]]):
            first[name] = np.concatenate([first[name], more])
    return DenseProgram(
        first,
        second,
        affine(technology),
        affine(numbers(-5, 5, 1), 0.5),
        numbers(-1, 1, count, 2),
        rng.integers(1, 4, count).astype(float),
        integer,
        ~is_slack,
    )
