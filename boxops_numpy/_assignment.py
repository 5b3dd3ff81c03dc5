"""The one-to-one pairing with the largest total IoU, through SciPy's solvers."""

from collections.abc import Iterator

import numpy as np
from scipy import sparse
from scipy.optimize import linear_sum_assignment
from scipy.sparse import csgraph

from boxops_numpy import _core

Pairs = tuple[np.ndarray, np.ndarray, np.ndarray]  # rows, columns, IoUs

_SMALL_ENTRIES = 1 << 16  # a matrix that is solved faster than it is split
_BUNDLE_BOXES = 256  # small groups are solved together, up to about this size
_DENSE_SHARE = 0.05  # of pairs that overlap, from which the dense solver is the faster


def assign(
    boxes: np.ndarray,
    truths: np.ndarray,
    scores: np.ndarray | None,
    iou_threshold: float = 0,
    narrow: bool = False,
) -> Pairs:
    """The pairs, by box. Of identical boxes, the one with the higher score gets the better truth.

    Both sides are contiguous float32, or float64. `narrow` rounds each IoU to float32.
    """
    height, width = len(boxes), len(truths)
    ranking = np.arange(height) if scores is None else np.argsort(-scores, kind="stable")
    boxes = boxes.take(ranking, 0)
    starts, columns, ious = _core.list_overlaps(boxes, truths, iou_threshold, narrow)
    if height * width <= _SMALL_ENTRIES:
        matrix = np.zeros((height, width))
        matrix[np.arange(height).repeat(starts[1:] - starts[:-1]), columns] = ious
        solutions = [_solve_dense(matrix)]
    else:
        starts = starts.astype(np.int32 if len(ious) < 2**31 else np.int64)
        solutions = list(_solve_groups(sparse.csr_array((ious, columns, starts), (height, width))))

    chosen, values = np.zeros(height, np.int64), np.zeros(height)
    for rows, their_columns, their_ious in solutions:
        chosen[rows], values[rows] = their_columns, their_ious
    rows = np.flatnonzero(starts[1:] > starts[:-1])
    keys = boxes.take(rows, 0).T
    takers, givers = ranking[rows[np.lexsort(keys)]], rows[np.lexsort((-values[rows], *keys))]
    paired = np.flatnonzero(values[givers])
    paired = paired[takers[paired].argsort()]
    return takers[paired], chosen[givers[paired]], values[givers[paired]]


def _solve_groups(ious: sparse.csr_array) -> Iterator[Pairs]:
    """Solves the connected groups of overlapping boxes, which cannot affect each other."""
    height, width = ious.shape
    starts = np.pad(ious.indptr, (0, width), "edge")
    graph = sparse.csr_array((ious.data, ious.indices + height, starts), (height + width,) * 2)
    _, groups = csgraph.connected_components(graph, directed=False)
    bundles = (np.cumsum(np.bincount(groups)) // _BUNDLE_BOXES)[groups]
    order = np.argsort(bundles, kind="stable")
    places = np.empty(width, ious.indices.dtype)  # of each column, in its bundle
    for members in np.split(order, np.flatnonzero(np.diff(bundles[order])) + 1):
        rows, columns = members[members < height], members[members >= height] - height
        places[columns] = np.arange(len(columns))
        if len(rows) == 0 or len(columns) == 0:
            continue
        own = ious[rows]
        part = sparse.csr_array(
            (own.data, places[own.indices], own.indptr), (len(rows), len(columns))
        )
        entries = len(rows) * len(columns)
        dense = entries <= _SMALL_ENTRIES or part.nnz >= _DENSE_SHARE * entries
        i, j, values = _solve_dense(part.toarray()) if dense else _solve_sparse(part)
        yield rows[i], columns[j], values


def _solve_dense(ious: np.ndarray) -> Pairs:
    rows, columns = linear_sum_assignment(ious, maximize=True)
    return rows, columns, ious[rows, columns]


def _solve_sparse(ious: sparse.csr_array) -> Pairs:
    """This solver must pair every row, so each gets a column of its own that stands for none."""
    ious.sort_indices()
    costs = sparse.csr_array((2 - ious.data, ious.indices, ious.indptr), ious.shape)  # never 0
    spare = 2 * sparse.eye_array(ious.shape[0])
    rows, columns = csgraph.min_weight_full_bipartite_matching(sparse.hstack([costs, spare], "csr"))
    real = columns < ious.shape[1]
    return rows[real], columns[real], ious[rows[real], columns[real]]
