"""SPO+ as a PyTorch loss. It needs the `torch` extra."""

from typing import Any

import numpy as np

from leopt.core import Floats, InputError, Problem
from leopt.core.arguments import check_choice, check_switch
from leopt.data.known import Known
from leopt.solvers.arguments import checked_problem
from leopt.spo.oracle import LinearOracle
from leopt.spo.surrogate import Surrogate
from leopt.spo.tables import oracle_for, paired

try:
    import torch
except ImportError as error:
    raise ImportError("SPOPlusLoss needs PyTorch. Install it with: pip install 'leopt[torch]'") from error

_MAX_REMEMBERED = 2**24  # numbers


class SPOPlusLoss(torch.nn.Module):
    """The SPO+ loss for a PyTorch network. It needs the `torch` extra.

    Args:
        problem: A model whose uncertain entries are first-stage costs, as for `SPORegressor`.
            `problem.given(known)` sets known data for all the calls.
        relax: Solve an integer problem's linear relaxation, which is faster.
        reduction: `"mean"` or `"sum"` over the rows, or `"none"` for a loss per row.

    Raises:
        InputError: If an argument is not of these kinds.
    """

    def __init__(self, problem: Problem, *, relax: bool = False, reduction: str = "mean") -> None:
        super().__init__()
        check_switch("relax", relax)
        check_choice("reduction", reduction, ("mean", "sum", "none"))
        self.problem = checked_problem(problem)
        self.relax = relax
        self.reduction = reduction
        self._oracle: LinearOracle | None = None
        self._best: dict[bytes, Floats] = {}

    def forward(self, predicted: Any, costs: Any, known: Known = None) -> Any:
        """The loss of a batch, as in `loss(network(features), costs)`. The solves run on the CPU.

        Args:
            predicted: A tensor `(n, k)` or `(n, *shape)`, with entries in the model's order. Only it gets
                a gradient.
            costs: The true costs, in the same shape.
            known: Known data for the batch, or for each row of it. Without any, each row's true optimum is
                solved once and remembered.

        Returns:
            A tensor on the device of `predicted`.

        Raises:
            LeoptError: As for `spo_loss`.
        """
        if not (isinstance(predicted, torch.Tensor) and predicted.is_floating_point() and predicted.ndim > 1):
            raise InputError("predicted must be a tensor of floats, with a row for each decision.")
        guess, outcomes, rows = paired(self.problem, _plain(predicted), _plain(costs))
        if known is None:
            if self._oracle is None or len(self._oracle.group) < len(outcomes):
                self._oracle = oracle_for(rows.known_data(self.problem), self.relax)
            surrogate = Surrogate(self._oracle, outcomes, self._remembered(self._oracle, outcomes))
        else:
            own = {name: _plain(value) for name, value in known.items()}
            oracle = oracle_for(rows.knowing(own).known_data(self.problem), self.relax)
            surrogate = Surrogate(oracle, outcomes)
        values, slopes = map(predicted.new_tensor, surrogate.at(np.arange(len(guess)), guess))
        # The second term is zero, and has the subgradient as its derivative.
        losses = values + (slopes * (predicted - predicted.detach()).flatten(1)).sum(dim=1)
        return losses if self.reduction == "none" else getattr(losses, self.reduction)()

    def _remembered(self, oracle: LinearOracle, outcomes: Floats) -> Floats:
        """The optimal point of each row."""
        if len(self._best) * (oracle.entries + len(oracle.terms)) > _MAX_REMEMBERED:
            self._best.clear()
        keys = [row.tobytes() for row in outcomes]
        new = np.flatnonzero([key not in self._best for key in keys])
        points = oracle.minimize(new, oracle.costs(new, outcomes[new]))
        self._best.update(zip((keys[row] for row in new), points, strict=True))
        return np.array([self._best[key] for key in keys])


def _plain(value: Any) -> Any:
    return value.detach().cpu().double().numpy() if isinstance(value, torch.Tensor) else value
