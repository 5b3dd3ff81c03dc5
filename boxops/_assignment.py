"""Chooses among pairings with the same largest total IoU: as SciPy's solvers do."""

from collections.abc import Iterator

import numpy as np
from scipy import sparse
from scipy.optimize import linear_sum_assignment
from scipy.sparse import csgraph

Pairs = tuple[np.ndarray, np.ndarray, np.ndarray]  # rows, columns, IoUs

_SMALL_ENTRIES = 1 << 16  # a matrix that is solved faster than it is split
_BUNDLE_BOXES = 256  # small groups are solved together, up to about this size
_DENSE_SHARE = 0.05  # of pairs that overlap, from which the dense solver is the faster


def break_ties(
    starts: np.ndarray,
    columns: np.ndarray,
    ious: np.ndarray,
    width: int,
    tied: np.ndarray,
    boxes: np.ndarray,
    scores: np.ndarray,
) -> Pairs:
    """Pairs the `tied` rows of a CSR matrix of IoUs anew, and all that are connected with them.

    A row that gets no column has the IoU 0. Of rows with identical `boxes`, the one with the higher
    score gets the better column.
    """
    ranking = np.argsort(-scores, kind="stable")
    ranks, shape = np.argsort(ranking), (len(scores), width)
    if len(scores) * width <= _SMALL_ENTRIES:
        matrix = np.zeros(shape)
        matrix[np.repeat(ranks, np.diff(starts)), columns] = ious
        solutions = [(np.arange(len(scores)), _solve_dense(matrix))]
    else:
        starts = starts.astype(np.int32 if len(ious) < 2**31 else np.int64)
        ranked = sparse.csr_array((ious, columns, starts), shape)[ranking]
        ranked.sort_indices()
        solutions = list(_solve_groups(ranked, ranks[tied]))

    chosen, values = np.zeros(len(scores), np.int64), np.zeros(len(scores))
    for rows, (paired, their_columns, their_ious) in solutions:
        chosen[rows[paired]], values[rows[paired]] = their_columns, their_ious
    rows = np.concatenate([rows for rows, _ in solutions])
    keys = boxes.reshape(-1, 4)[ranking[rows]].T
    givers = rows[np.lexsort((-values[rows], *keys))]
    return ranking[rows[np.lexsort(keys)]], chosen[givers], values[givers]


def _solve_groups(ious: sparse.csr_array, tied: np.ndarray) -> Iterator[tuple[np.ndarray, Pairs]]:
    """Solves the connected groups that have a tied row. The pairs' rows index those beside them."""
    height, width = ious.shape
    starts = np.pad(ious.indptr, (0, width), "edge")
    graph = sparse.csr_array((ious.data, ious.indices + height, starts), (height + width,) * 2)
    _, groups = csgraph.connected_components(graph, directed=False)
    bundles = (np.cumsum(np.bincount(groups)) // _BUNDLE_BOXES)[groups]
    order = np.flatnonzero(np.isin(bundles, bundles[tied]))
    order = order[np.argsort(bundles[order], kind="stable")]
    places = np.empty(width, ious.indices.dtype)  # of each column, in its bundle
    for members in np.split(order, np.flatnonzero(np.diff(bundles[order])) + 1):
        rows, columns = members[members < height], members[members >= height] - height
        places[columns] = np.arange(len(columns))
        own = ious[rows]
        part = sparse.csr_array(
            (own.data, places[own.indices], own.indptr), (len(rows), len(columns))
        )
        entries = len(rows) * len(columns)
        dense = entries <= _SMALL_ENTRIES or part.nnz >= _DENSE_SHARE * entries
        i, j, values = _solve_dense(part.toarray()) if dense else _solve_sparse(part)
        yield rows, (i, columns[j], values)


def _solve_dense(ious: np.ndarray) -> Pairs:
    rows, columns = linear_sum_assignment(ious, maximize=True)
    return rows, columns, ious[rows, columns]


def _solve_sparse(ious: sparse.csr_array) -> Pairs:
    """This solver must pair every row, so each gets a column of its own that stands for none."""
    costs = sparse.csr_array((2 - ious.data, ious.indices, ious.indptr), ious.shape)  # never 0
    spare = 2 * sparse.eye_array(ious.shape[0])
    rows, columns = csgraph.min_weight_full_bipartite_matching(sparse.hstack([costs, spare], "csr"))
    real = columns < ious.shape[1]
    return rows[real], columns[real], ious[rows[real], columns[real]]
