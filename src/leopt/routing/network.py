"""A directed road network, and the sensors that measure its edges."""

from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.sparse import csgraph, csr_array

from leopt.core import Floats, InfeasibleError, InputError, Integers, finite_numbers, listing
from leopt.core.arguments import check_choice
from leopt.data.containers import as_pandas

KILOMETRES = {"km": 1.0, "m": 0.001, "mi": 1.609344}
COORDINATES = (("longitude", "latitude"), ("lon", "lat"), ("x", "y"))
_LONGEST = 40_000  # km: once around the Earth


class Graph(NamedTuple):
    """What the compiled searches read. The edges out of node `v` are `starts[v]` to `starts[v + 1]`."""

    starts: Integers
    tail: Integers
    head: Integers
    length: Floats
    """In km."""
    sensors: Integers
    """Shape `(edges, 2)`: an edge's pace is the mean of these two sensors' paces."""


def key(name: object) -> str:
    """Names meet as text, since a header is text where a column of nodes is often numbers."""
    return str(int(name) if isinstance(name, float) and name.is_integer() else name).strip()


def checked_table(given: Any, what: str, columns: Sequence[str] = ()) -> pd.DataFrame:
    table = as_pandas(given)
    if not isinstance(table, pd.DataFrame):
        raise InputError(f"The {what} must be a DataFrame, not a {type(table).__name__}.")
    if table.empty:
        raise InputError(f"The table of {what} is empty.")
    names = table.columns.map(key)
    if len(repeated := names[names.duplicated()]):
        raise InputError(f"The table of {what} has more than one column named {listing(repeated)}.")
    if absent := [name for name in columns if name not in table]:
        raise InputError(f"The table of {what} has no column {absent[0]!r}. It has: {listing(table, 20)}.")
    return table


class Network:
    """A directed road network.

    Args:
        edges: A row for each one-way road, with `from`, `to` and a length. Parallel edges are allowed. With
            a column `sensor`, each edge takes that sensor's speed. Without, the sensors sit at the nodes,
            and an edge takes the harmonic mean of the speeds at its two ends.
        nodes: For maps. It is indexed by node, and has `longitude` and `latitude`, `lon` and `lat`, or `x`
            and `y`.
        length: The column of lengths.
        unit: Their unit: `"km"`, `"m"` or `"mi"`.

    Raises:
        InputError: If a table is empty or lacks a column, or a length is not positive.
    """

    def __init__(
        self, edges: pd.DataFrame, nodes: pd.DataFrame | None = None, length: str = "length", unit: str = "km"
    ) -> None:
        edges = checked_table(edges, "edges", ["from", "to", length])
        check_choice("The unit of length", unit, KILOMETRES)
        for name in edges.columns.intersection(["from", "to", "sensor"]):
            if (blank := edges[name].isna() | (edges[name].map(key) == "")).any():
                raise InputError(f"The edge in row {blank.idxmax()} has no {name!r}.")

        def edge(at: tuple[int, ...]) -> str:
            return f"that of the edge from {edges['from'].iloc[at[0]]} to {edges['to'].iloc[at[0]]}"

        lengths = finite_numbers(edges[length], "Lengths", edge)
        for bad in np.flatnonzero((lengths <= 0) | (lengths * KILOMETRES[unit] > _LONGEST)):
            raise InputError(
                f"Lengths must be positive and at most {_LONGEST:,} km, but {edge((int(bad),))} is "
                f"{lengths[bad]:g} {unit}."
            )
        ends = edges[["from", "to"]].to_numpy(object).ravel()
        codes, self._keys = pd.Index(ends).map(key).factorize()
        self.nodes: list[Hashable] = ends[np.unique(codes, return_index=True)[1]].tolist()
        pairs = codes.reshape(-1, 2)
        if "sensor" in edges:
            own, sensors = edges["sensor"].map(key).factorize()
            sensor_pairs = np.column_stack([own, own])
        else:
            sensors = self._keys
            sensor_pairs = pairs
        self.sensors: list[str] = list(sensors)
        self.unit = unit
        order = np.lexsort(pairs.T[::-1])
        self.rows = edges.index[order]
        """Each edge's label in the given table, which tells parallel edges apart."""
        tail, head = pairs[order].T.astype(np.int64, order="C")
        self.graph = Graph(
            starts=np.searchsorted(tail, np.arange(len(self.nodes) + 1)),
            tail=tail,
            head=head,
            length=lengths[order] * KILOMETRES[unit],
            sensors=sensor_pairs[order].astype(np.int64, order="C"),
        )
        self.positions = None if nodes is None else self._positions(nodes)
        """Two columns of coordinates, with a row per node."""

    def __repr__(self) -> str:
        return f"Network({len(self.nodes):,} nodes, {len(self.rows):,} edges, {len(self.sensors):,} sensors)"

    def _positions(self, nodes: pd.DataFrame) -> pd.DataFrame:
        nodes = checked_table(nodes, "nodes")
        names = next((list(pair) for pair in COORDINATES if set(pair) <= set(nodes)), None)
        if names is None:
            raise InputError(f"The nodes need longitude and latitude, or x and y, not {listing(nodes, 20)}.")
        index = nodes.index.map(key)
        if index.has_duplicates:
            raise InputError(f"The table of nodes repeats {listing(index[index.duplicated()])}.")
        table = nodes[names].set_axis(index).reindex(self._keys)
        values = finite_numbers(table, "Coordinates", lambda at: f"{names[at[1]]} of {self.nodes[at[0]]}")
        return pd.DataFrame(values, self.nodes, names)

    def find(self, node: Hashable, role: str) -> int:
        if key(node) not in self._keys:
            raise InputError(f"The {role} {key(node)!r} is not a node. The nodes are {listing(self.nodes)}.")
        return int(self._keys.get_loc(key(node)))

    def costs_to(self, destination: int, costs: Floats) -> Floats:
        """The least total of fixed edge `costs` from each node, which is infinite where no road leads."""
        tail = self.graph.tail
        head = self.graph.head
        size = len(self.nodes)
        first = np.flatnonzero(np.diff(tail * size + head, prepend=-1))  # a matrix would add parallel edges
        ends = np.array([head[first], tail[first]], np.int32)  # the only indices that SciPy 1.14 searches
        backward = csr_array((np.minimum.reduceat(costs, first), ends), (size, size))
        return csgraph.dijkstra(backward, indices=destination)

    def ends(self, origin: Hashable, destination: Hashable) -> tuple[int, int]:
        """The positions of two nodes that a route joins."""
        start = self.find(origin, "origin")
        end = self.find(destination, "destination")
        if np.isinf(self.costs_to(end, self.graph.length)[start]):
            raise InfeasibleError(
                f"No route leads from {origin} to {destination}.",
                hint="Edges are one-way: a two-way road needs a row for each direction.",
            )
        return start, end
