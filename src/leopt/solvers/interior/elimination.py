"""The order in which a stage's Newton system is eliminated, and the pattern of its factor.

The system has a node for each variable and each row. Those of a second stage are followed by its border: the
first-stage variables that reach it, which are not eliminated there.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.sparse.csgraph import depth_first_order
from scipy.sparse.linalg import spilu

from leopt.core import Booleans, Integers
from leopt.runtime.jit import entry

Indices = NDArray[np.uint32]  # compiled code checks a signed index for wrapping around

MAX_FACTOR = 50_000_000  # entries for one scenario, past which its pattern is not even listed
_DENSE = 10  # times the root of the nodes, from which a degree is left for last, as in AMD
_MAX_CLIQUE = 40  # rows of a variable that is eliminated before them; a round figure


class TooDenseError(Exception):
    """The factor would not fit into memory."""


class Columns(NamedTuple):
    """A sparse pattern, compressed by column."""

    start: Indices
    row: Indices

    @staticmethod
    def of(matrix: Any) -> Columns:
        return Columns(start=matrix.indptr.astype(np.uint32), row=matrix.indices.astype(np.uint32))


def graph(one: Integers, other: Integers, nodes: int) -> Any:
    """The symmetric pattern with these entries."""
    ends = np.append(one, other), np.append(other, one)
    links = sparse.csr_array((np.ones(2 * len(one), np.float32), ends), (nodes, nodes))
    links.data[:] = 1
    return links


def _minimum_degree(links: Any) -> Integers:
    nodes = links.shape[0]
    is_dense = np.diff(links.indptr) > _DENSE * np.sqrt(nodes)
    kept = np.flatnonzero(~is_dense)
    if len(kept) > 1:
        links = links[kept][:, kept]
        # SciPy gives SuperLU's ordering only with a factorization, which a heavy diagonal makes trivial.
        heavy = sparse.csc_array(links + sparse.diags_array(1e3 * (1 + links.sum(axis=1))))
        options = {"SymmetricMode": True}
        factors = spilu(heavy, 1.0, 1, permc_spec="MMD_AT_PLUS_A", diag_pivot_thresh=0, options=options)
        kept = kept[np.argsort(factors.perm_c)]
    return np.append(kept, np.flatnonzero(is_dense))


def orders(links: Any, is_row: Booleans, is_fixed: Booleans) -> Iterator[Integers]:
    """Orders of the nodes that are worth trying.

    Variables come before their rows, which is Cholesky's method on the normal equations and as stable. The
    exceptions are a row that only bounds one variable, and a variable whose rows would fill the factor.
    """
    is_bound = is_row & ~is_fixed & (np.diff(links.indptr) <= 1)
    is_coupled = ~is_row & (links @ ~is_row > links.diagonal())  # to another variable, by a later stage
    is_early = ~is_row & ~is_coupled & (links @ ~is_bound <= _MAX_CLIQUE)
    # An equation's own pivot is zero until its variables have added to it.
    is_late = is_row & is_fixed & (links @ is_early == 0)
    if not is_coupled.any():
        yield _order(links, is_bound, is_early, is_late)
        return
    # A short row that ties large blocks together misleads the minimum degree.
    for late in is_row & ~is_bound, is_late:
        order = _order(links, is_bound, is_early, late)
        yield order[np.argsort(~(is_bound | is_early)[order], kind="stable")]  # no leaf splits a dense tail


def _order(links: Any, is_bound: Booleans, is_early: Booleans, is_late: Booleans) -> Integers:
    early = np.flatnonzero(is_early)
    middle = np.flatnonzero(~(is_bound | is_early | is_late))
    cliques = links[early][:, middle]
    middle = middle[_minimum_degree(sparse.csr_array(links[middle][:, middle] + cliques.T @ cliques))]
    nodes = np.concatenate([np.flatnonzero(is_bound), early, middle, np.flatnonzero(is_late)])
    # A walk that leaves each subtree only when it is done has the same fill, and stays in the cache.
    parent = _tree(Columns.of(links[nodes][:, nodes]), len(nodes))
    children = sparse.csr_array((np.ones(len(nodes)), (parent, np.arange(len(nodes)))), (len(nodes) + 1,) * 2)
    return np.asarray(nodes[depth_first_order(children, len(nodes), return_predecessors=False)[:0:-1]])


@entry
def _tree(links: Columns, pivots: int) -> Integers:
    """Each pivot's parent in the elimination tree, by Liu's algorithm. That of a root is `pivots`."""
    parent = np.empty(pivots, np.int64)
    ancestor = np.empty(pivots, np.int64)
    for node in range(pivots):
        parent[node] = ancestor[node] = pivots
        for place in range(links.start[node], links.start[node + 1]):
            earlier = np.int64(links.row[place])
            while earlier < node:
                above = ancestor[earlier]
                ancestor[earlier] = node
                if above == pivots:
                    parent[earlier] = node
                earlier = above
    return parent


@entry
def _reach(links: Columns, parent: Integers, start: Integers, pivot: Indices) -> int:
    """List the pivots that update each node, and return their number, or -1 if `pivot` cannot hold them."""
    seen = np.empty(len(parent), np.int64)
    seen[:] = -1
    count = 0
    for node in range(len(start) - 1):
        for place in range(links.start[node], links.start[node + 1]):
            earlier = np.int64(links.row[place])
            while earlier < min(node, len(parent)) and seen[earlier] != node:
                if count == len(pivot):
                    return -1
                seen[earlier] = node
                pivot[count] = earlier
                count += 1
                earlier = parent[earlier]
        start[node + 1] = count
    return count


def factor_pattern(links: Any, pivots: int, most: int) -> Any:
    """Below the diagonal, as a CSC array whose values are their own places. None if it has over `most`."""
    columns = Columns.of(links)
    start = np.zeros(links.shape[0] + 1, np.int64)
    pivot = np.empty(most, np.uint32)
    count = _reach(columns, _tree(columns, pivots), start, pivot)
    if count < 0:
        return None
    pattern = sparse.csr_array(
        (np.ones(count, np.int8), pivot[:count], start), (links.shape[0], pivots)
    ).tocsc()
    return sparse.csc_array((np.arange(count), pattern.indices, pattern.indptr), pattern.shape)
