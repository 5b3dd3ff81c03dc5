"""`linear_assignment` on batches of DETR's costs, and on single matrices through NumPy."""

from collections.abc import Iterator
from functools import partial
from itertools import product
from typing import Any

import numpy as np
import torch
from torch import Tensor

import boxops
import boxops_numpy
from bench.case import FASTEST, Arguments, Case, Operation, Peer, Prepared, Settings, Target
from bench.peers import detr
from bench.suites.detr import SHAPES, head, name_of

# Single matrices: the sizes, with how many of each are timed.
SQUARES = {30: 200, 100: 32, 1_000: 4}
LAPX_SOLVERS = ("lapjvh", "lapjvr", "lapjvs", "lapjvx")


def _as_columns(pairs: Any, shape: tuple[int, ...]) -> np.ndarray:
    """From the paired rows and columns of each matrix, to each row's column."""
    found = np.full(shape[:-1], -1)
    for own, (rows, columns) in zip(found.reshape(-1, shape[-2]), pairs, strict=True):
        own[rows] = columns
    return found


def _scipy(cost: Any) -> Prepared:
    from scipy.optimize import linear_sum_assignment

    if cost.ndim == 2:
        return Prepared(
            partial(linear_sum_assignment, cost), lambda one: _as_columns([one], cost.shape)
        )
    return Prepared(
        lambda: [linear_sum_assignment(one) for one in cost.cpu().numpy()],
        partial(_as_columns, shape=cost.shape),
    )


def _lapx(solver: str, cost: Any) -> Prepared:
    import lap

    if cost.ndim == 2:
        call = partial(getattr(lap, solver), cost, return_cost=False)
        call = partial(call, jvx_like=True) if solver == "lapjvs" else call
        return Prepared(call, lambda one: _as_columns([one], cost.shape))
    options = {"extend_cost": True, "return_cost": False, "n_threads": torch.get_num_threads()}
    return Prepared(
        partial(getattr(lap, f"{solver}_batch"), cost.numpy(), **options),
        lambda sides: _as_columns(zip(*sides, strict=True), cost.shape),
    )


def _torch_linear_assignment(cost: Tensor) -> Prepared:
    from torch_linear_assignment import batch_linear_assignment

    return Prepared(partial(batch_linear_assignment, cost), Tensor.cpu)


SCIPY = Peer("SciPy", "scipy", _scipy)
LAPX = [Peer(f"lapx {solver}", "lapx", partial(_lapx, solver)) for solver in LAPX_SOLVERS]
ON_GPU = Peer("torch-linear-assignment", "torch-linear-assignment", _torch_linear_assignment)


def _difference(ours: Any, theirs: Any) -> float:
    return float(np.mean(torch.as_tensor(ours).cpu().numpy() != np.asarray(theirs)))


def _total(cost: Any, columns: Any) -> float:
    cost, columns = np.asarray(cost, float), np.asarray(columns)
    return float(np.take_along_axis(cost, columns[..., None], -1)[columns >= 0].sum())


def _is_right(result: Any, cost: Any) -> bool:
    scipy = _scipy(cost)
    return bool(np.isclose(_total(cost, result), _total(cost, scipy.read(scipy.call())), 1e-12))


def _batch(shape: tuple[int, ...], settings: Settings) -> list[Arguments]:
    logits, boxes, truths, labels = head(shape, settings)
    matrices = [
        detr.costs(logits[layer, i], boxes[layer, i], truths[i], labels[i], "focal")
        for layer, i in np.ndindex(*logits.shape[:2])
    ]
    return [(torch.stack(matrices),)]


def _squares(kind: str, size: int, count: int) -> list[Arguments]:
    """Uniform float64 costs, or the distances between two sets of points."""
    rng = np.random.default_rng(size)
    if kind == "uniform":
        return [(one,) for one in rng.random((count, size, size))]
    points = rng.random((count, size, 2, 2))
    return [(np.linalg.norm(one[:, None, 0] - one[:, 1], axis=-1),) for one in points]


def cases(settings: Settings) -> Iterator[Case]:
    for shape in SHAPES:
        yield Case(
            f"linear_assignment {name_of(shape, settings)}",
            Operation(boxops.linear_assignment, _is_right, _difference),
            partial(_batch, shape, settings),
            # lapx's other solvers pad each matrix to a square.
            [SCIPY, ON_GPU] if settings.gpu_rows else [SCIPY, *LAPX[:2]],
            [Target(SCIPY.name, 10), Target(ON_GPU.name, 2)]
            if settings.gpu_rows
            else [Target(FASTEST, 2)],
        )
    if settings.gpu_rows:
        return
    for kind, (size, count) in product(("uniform", "distances"), SQUARES.items()):
        size = settings.size(size)
        yield Case(
            f"boxops_numpy.linear_assignment {size:,} x {size:,}, {kind}",
            Operation(boxops_numpy.linear_assignment, _is_right, _difference),
            partial(_squares, kind, size, settings.images(count)),
            [SCIPY, *LAPX],
            [Target(FASTEST, 2)],
        )
