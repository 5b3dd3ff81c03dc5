"""The one-to-one pairing with the largest total IoU, through SciPy's solvers."""

from array import array
from collections.abc import Iterator
from itertools import chain

import numpy as np
from scipy import sparse
from scipy.optimize import linear_sum_assignment
from scipy.sparse import csgraph

Pairs = tuple[np.ndarray, np.ndarray, np.ndarray]  # rows, columns, IoUs

_SMALL_ENTRIES = 1 << 16  # a matrix that is solved faster than it is split
_BUNDLE_BOXES = 256  # small groups are solved together, up to about this size
_DENSE_SHARE = 0.05  # of pairs that overlap, from which the dense solver is the faster


def assign(blocks: Iterator[np.ndarray], boxes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each row's column and IoU, 0 if it has none. `blocks` are the rows of the matrix.

    `boxes` are the rows' boxes: of identical ones, the earlier gets the better column.
    """
    first = next(blocks)
    if len(first) == len(boxes) and first.size <= _SMALL_ENTRIES:
        solutions = [_solve_dense(first)]
    else:
        solutions = list(_solve_groups(_compress(chain([first], blocks))))

    columns, ious = np.zeros(len(boxes), np.int64), np.zeros(len(boxes))
    for rows, their_columns, their_ious in solutions:
        columns[rows], ious[rows] = their_columns, their_ious
    source = np.empty_like(columns)
    source[np.lexsort(boxes.T)] = np.lexsort((-ious, *boxes.T))
    return columns[source], ious[source]


def _compress(blocks: Iterator[np.ndarray]) -> sparse.csr_array:
    """Grows three buffers: an array kept for each block would fragment the heap."""
    values, columns, counts = array("d"), array("i"), [0]
    for block in blocks:
        height, width = block.shape
        places = np.flatnonzero(block > 0)
        values.frombytes(block.take(places).astype(np.float64).tobytes())
        columns.frombytes((places % width).astype(np.intc).tobytes())
        counts += np.bincount(places // width, minlength=height).tolist()
    starts = np.cumsum(counts, dtype=np.int32 if len(values) < 2**31 else np.int64)
    return sparse.csr_array(
        (np.asarray(values), np.asarray(columns), starts), (len(counts) - 1, width)
    )


def _solve_groups(ious: sparse.csr_array) -> Iterator[Pairs]:
    """Solves the connected groups of overlapping boxes, which cannot affect each other."""
    height, width = ious.shape
    starts = np.pad(ious.indptr, (0, width), "edge")
    graph = sparse.csr_array((ious.data, ious.indices + height, starts), (height + width,) * 2)
    _, groups = csgraph.connected_components(graph, directed=False)
    bundles = (np.cumsum(np.bincount(groups)) // _BUNDLE_BOXES)[groups]
    order = np.argsort(bundles, kind="stable")
    for members in np.split(order, np.flatnonzero(np.diff(bundles[order])) + 1):
        rows, columns = members[members < height], members[members >= height] - height
        part = ious[rows][:, columns]
        if part.nnz == 0:
            continue
        entries = len(rows) * len(columns)
        dense = entries <= _SMALL_ENTRIES or part.nnz >= _DENSE_SHARE * entries
        i, j, values = _solve_dense(part.toarray()) if dense else _solve_sparse(part)
        yield rows[i], columns[j], values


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
