"""`--prices` and `--second-stage`, which add to the result of `solve` or `evaluate`."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from rich.console import RenderableType

from leopt.cli import terminal
from leopt.core import Decision, Distribution, InputError, Problem, Progress, Reporter
from leopt.core.decision import Values
from leopt.solvers.second_stage import second_stage
from leopt.solvers.shadow_prices import check_neutral, shadow_prices


class Details(NamedTuple):
    prices: bool = False
    row: int | None = None

    def check(self, distribution: Distribution, risk: Any = None) -> None:
        """Refuse before the work is done."""
        if self.prices:
            check_neutral(risk)
        if self.prices or self.row is not None:
            count = len(distribution.enumerate())
            if not 0 <= (self.row or 0) < count:
                raise InputError(f"--second-stage takes a scenario from 0 to {count - 1:,}, not {self.row}.")

    def find(
        self,
        problem: Problem,
        decision: Decision | None,
        distribution: Distribution,
        known: Mapping[str, Any],
        progress: Reporter,
        solution: Any = None,
    ) -> tuple[dict[str, Any], list[RenderableType], list[str]]:
        """The further keys of the record, their display, and their notes.

        The `solution` that the decision is from brings the prices at which a second stage serves limits.
        """
        record: dict[str, Any] = {}
        shown: list[RenderableType] = []
        if self.prices and decision is not None:
            progress(Progress("Finding shadow prices", 0))
            prices = shadow_prices(problem, decision, distribution, known=known)
            record["prices"] = prices.to_dict()
            shown += _table(prices.first, "First-stage constraint", "Price")
            shown += _table(prices.second, "Second-stage constraint", "Expected price")
        if self.row is not None and decision is not None:
            table = distribution.enumerate()
            one = second_stage(
                problem, solution or decision, table.as_sample(table.values), row=self.row, known=known
            )
            record["second_stage"] = {"row": self.row, **one.to_dict()}
            values = one.scenario.layout.describe(one.scenario.vector)
            shown += [
                "",
                terminal.facts({f"Scenario {self.row}": values, "Objective": terminal.number(one.objective)}),
            ]
            shown += _table(one.variables, "Second stage", "Value")
            shown += _table(one.prices, "Constraint", "Price in this scenario")
        return record, shown, [note for part in record.values() for note in part["notes"]]


def _table(values: Values, *header: str) -> list[RenderableType]:
    return ["", *terminal.decision_table(values.layout.names, values.vector, header)] if values else []
