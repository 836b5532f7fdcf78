"""A process that is given by its layers."""

from __future__ import annotations

from collections.abc import Sequence

from leopt.core.arrays import Floats, Integers
from leopt.core.errors import InputError, counted
from leopt.core.layout import Layout
from leopt.core.multistage.nodes import nearest
from leopt.core.multistage.process import Layer, Process


class Graph(Process):
    """Any nodes and arcs, over a finite horizon."""

    def __init__(self, layers: Sequence[Layer]) -> None:
        self._layers = list(layers)

    def __repr__(self) -> str:
        nodes = counted(sum(len(layer.nodes) for layer in self._layers), "node")
        return f"<{type(self).__name__}: {nodes} in {counted(len(self._layers), 'period')}>"

    def layer(self, period: int) -> Layer:
        return self._layers[period]

    def check_horizon(self, periods: int | None) -> None:
        if periods != len(self._layers):
            model = "is endless" if periods is None else f"has {periods:,}"
            raise InputError(
                f"The process has {counted(len(self._layers), 'period')}, but the model {model}."
            )

    def locate(self, period: int, before: Integers, outcomes: Floats, uncertain: Layout) -> Integers:
        return nearest(self.layer(period), before, outcomes, uncertain, on_arcs=True)
