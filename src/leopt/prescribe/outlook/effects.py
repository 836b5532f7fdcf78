"""A Bayesian regression in which most columns have no effect.

Each draw from the posterior is a forward selection whose steps are taken by chance, at the odds of Zellner's
g-prior. So an effect that the rows leave in doubt is in some of the draws.
"""

from typing import NamedTuple

import numpy as np

from leopt.core import Floats

# Round figures, chosen by judgement.
MOST_EFFECTS = 5
EFFECT = 0.5  # the prior standard deviation of an effect, in those of the noise
# The least share of a column that those before it must leave unexplained. A forecast that left its row out
# differs from a line through the features by a trace of that row's own error.
LEAST_NEW = 0.03


class Draws(NamedTuple):
    """The random numbers of each draw. Regressions that share them keep the correlation of their rows."""

    uniform: Floats
    """Shape `(MOST_EFFECTS, draws)`."""
    normal: Floats
    """Shape `(draws, n)`."""

    @classmethod
    def of(cls, count: int, rows: int, rng: np.random.Generator) -> "Draws":
        return cls(uniform=rng.random((MOST_EFFECTS, count)), normal=rng.standard_normal((count, rows)))


class Effects:
    """Regresses `(n,)` values on `(n, c)` columns, which have these prior odds of an effect.

    Attributes:
        mean: The posterior mean of the coefficients, `(c,)`.
        draws: Shape `(draws, c)`.
    """

    def __init__(self, columns: Floats, values: Floats, odds: Floats, draws: Draws) -> None:
        lengths = np.linalg.norm(columns, axis=0)
        lengths[lengths == 0] = np.inf
        columns = columns / lengths
        self._prior = len(values) * EFFECT**2
        directions = self._selected(columns, values, odds, draws.uniform)
        shrinkage = self._prior / (1 + self._prior)
        estimates = shrinkage * _projected(directions, values @ columns)
        mean = estimates.mean(axis=0)
        # A wild bootstrap, which holds where the size of the noise varies.
        noise = draws.normal * (values - columns @ mean) @ columns
        self.mean = mean / lengths
        self.draws = (estimates + _projected(directions, noise)) / lengths

    def _selected(self, columns: Floats, values: Floats, odds: Floats, uniform: Floats) -> Floats:
        """For each step and draw, the coefficients of an orthonormal direction, or zeros after its last."""
        gram = columns.T @ columns
        steps, count = uniform.shape
        directions = np.zeros((steps, count, len(gram)))
        lengths = np.tile(np.diag(gram), (count, 1))  # squared, of what the chosen columns leave of each
        shared = np.tile(values @ columns, (count, 1))
        left = np.full(count, values @ values + 1e-300)
        live = np.arange(count)
        for step in range(steps):
            is_open = lengths[live] > LEAST_NEW
            gains = is_open * shared[live] ** 2 / np.maximum(lengths[live], LEAST_NEW) / left[live, None]
            factors = -len(values) / 2 * np.log1p(-np.minimum(gains, 1) * self._prior / (1 + self._prior))
            logs = np.where(is_open, factors + np.log(odds / np.sqrt(1 + self._prior)), -np.inf)
            logs = np.column_stack([logs, np.zeros(len(live))])  # the last choice is to stop
            reached = np.exp(logs - logs.max(axis=1, keepdims=True)).cumsum(axis=1)
            chosen = (reached < uniform[step, live, None] * reached[:, -1:]).sum(axis=1)
            live = live[chosen < len(gram)]
            chosen = chosen[chosen < len(gram)]
            if not len(live):
                break
            direction = np.eye(len(gram))[chosen] - _projected(directions[:step, live], gram[chosen])
            directions[step, live] = direction / np.sqrt(lengths[live, chosen, None])
            overlap = directions[step, live] @ gram
            explained = directions[step, live] @ (values @ columns)
            lengths[live] -= overlap**2
            shared[live] -= overlap * explained[:, None]
            left[live] = np.maximum(left[live] - explained**2, 1e-12 * left[live])
        return directions


def _projected(directions: Floats, products: Floats) -> Floats:
    """Each draw's least-squares coefficients, for values that have these products with the columns."""
    return np.asarray((directions * (directions * products).sum(axis=2, keepdims=True)).sum(axis=0))
