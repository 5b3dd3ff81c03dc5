"""`match_boxes`, beside an IoU matrix followed by a maximum, a loop or SciPy's solver."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import product
from typing import Any

import numpy as np
import torch
from torch import Tensor

import boxops
from bench.case import FASTEST, Arguments, Case, Operation, Peer, Prepared, Settings, Target
from bench.scenes import scene
from boxops import reference

METHODS = ("best_truth", "best_detection", "greedy", "optimal")
SIZES = [(10, 10), (100, 10), (300, 300), (3_000, 3_000), (1_000_000, 10), (1_000_000, 1_000_000)]
LAYOUTS = {
    "": SIZES,
    ", whole pixels": [(100, 10), (3_000, 3_000)],  # which tie
    ", one pile": [(1_000, 1_000)],
}
# For "optimal" alone: ten times the boxes may take twenty times as long.
GIANTS = {", a giant detection": [0], ", a giant truth": [-1], ", a giant of each": [0, -1]}
GROWING_LAYOUTS = ("", *GIANTS, ", many piles")
GROWING_SIZE = 100_000
LARGEST_MATRIX = 10**7  # for the peers, and for a full check


def _pile(count: int, seed: int) -> Tensor:
    """Boxes that all overlap."""
    boxes = 100 * torch.rand(count, 4, generator=torch.Generator().manual_seed(seed))
    return boxes + torch.tensor([0, 0, 100, 100])


def _inputs(
    count: int, truths: int, layout: str, method: str, settings: Settings
) -> list[Arguments]:
    def one(seed: int) -> Arguments:
        boxes, scores, _ = scene(count + truths, seed)
        if layout == ", many piles":  # of 100 boxes a side
            places = torch.arange(len(boxes)) % max(1, count // 100)
            boxes = _pile(len(boxes), seed)
            boxes += 200 * torch.stack((places % 32, places // 32), 1).repeat(1, 2)
        elif layout == ", one pile":
            boxes = _pile(len(boxes), seed)
        whole_scene = torch.cat((boxes[:, :2].amin(0), boxes[:, 2:].amax(0)))
        boxes[GIANTS.get(layout, [])] = whole_scene
        boxes = boxes.round() if "whole" in layout else boxes
        return boxes[:count], boxes[count:], method, 0.0, scores[:count]

    return [one(seed) for seed in range(settings.images(16 if count <= 300 else 1))]


def _choose(costs: Any, worst: float, method: str, scores: np.ndarray) -> tuple[Any, Any]:
    """What users write after the matrix, here one of 1 - IoU, or of -IoU."""
    if method == "optimal":
        from scipy.optimize import linear_sum_assignment

        rows, columns = linear_sum_assignment(costs)
    elif method == "greedy":
        rows, columns, free = [], [], costs.copy()
        for row in np.argsort(-scores, kind="stable"):
            if free[row, column := free[row].argmin()] < worst:
                rows.append(row)
                columns.append(column)
                free[:, column] = worst
        return rows, columns
    elif method == "best_truth":
        rows, columns = np.arange(len(costs)), costs.argmin(1)
    else:
        rows, columns = costs.argmin(0), np.arange(costs.shape[1])
    found = costs[rows, columns] < worst
    return rows[found], columns[found]


def _torchvision(boxes: Tensor, truths: Tensor, method: str, _: float, scores: Tensor) -> Prepared:
    from torchvision.ops import box_iou

    def best() -> tuple[Tensor, Tensor]:
        ious, others = box_iou(boxes, truths).max(int(method == "best_truth"))
        own = ious.nonzero()[:, 0]
        return (own, others[own]) if method == "best_truth" else (others[own], own)

    if method.startswith("best"):
        return Prepared(best)
    return Prepared(lambda: _choose(-box_iou(boxes, truths).numpy(), 0, method, scores.numpy()))


def _powerboxes(name: str, *arguments: Any) -> Prepared:
    import powerboxes

    boxes, truths, method, _, scores = arguments
    distances: Callable[[], Any] = partial(getattr(powerboxes, name), boxes.numpy(), truths.numpy())
    numbers = scores.numpy()
    return Prepared(lambda: _choose(distances(), 1, method, numbers))


def _difference(ours: tuple[Tensor, Tensor], theirs: tuple[Any, Any]) -> float:
    pairs = set(map(tuple, ours[0].tolist()))
    others = set(zip(*(np.asarray(side).tolist() for side in theirs), strict=True))
    return len(pairs ^ others) / max(len(pairs | others), 1)


def _is_right(result: tuple[Tensor, Tensor], *arguments: Any) -> bool:
    """Some pairs have the oracle's IoU; and all have the total that the whole matrix gives."""
    (pairs, ious), (boxes, truths, method, _, scores) = result, arguments
    rows, columns = pairs[:1000].T
    if not torch.equal(reference.box_iou(boxes[rows], truths[columns]).diagonal(), ious[:1000]):
        return False
    if len(boxes) * len(truths) > LARGEST_MATRIX:
        return True
    matrix = boxops.box_iou(boxes, truths).double().numpy()
    total = matrix[_choose(-matrix, 0, method, scores.numpy())].sum()
    return bool(np.isclose(ious.double().sum().item(), total, rtol=1e-12))


MATCH_BOXES = Operation(boxops.match_boxes, _is_right, _difference)
PEERS = [
    Peer("torchvision", "torchvision", _torchvision),
    Peer("powerboxes", "powerboxes", partial(_powerboxes, "iou_distance")),
    Peer("powerboxes parallel", "powerboxes", partial(_powerboxes, "parallel_iou_distance")),
]


def _tenth(count: int, layout: str, settings: Settings, *_: Any) -> Prepared:
    arguments = _inputs(count // 10, count // 10, layout, "optimal", settings)[0]
    return Prepared(partial(boxops.match_boxes, *arguments))


def cases(settings: Settings) -> Iterator[Case]:
    for layout, sizes in LAYOUTS.items():
        for size, method in product(sizes, METHODS):
            count, truths = map(settings.size, size)
            has_peers = count * truths <= LARGEST_MATRIX
            yield Case(
                f"match_boxes {method} {count:,} x {truths:,}{layout}",
                MATCH_BOXES,
                partial(_inputs, count, truths, layout, method, settings),
                PEERS if has_peers else [],
                [Target(FASTEST, 2)] if has_peers and count >= 300 else [],
            )
    count = settings.size(GROWING_SIZE)
    for layout in GROWING_LAYOUTS:
        tenth = Peer("a tenth of the boxes", None, partial(_tenth, count, layout, settings))
        yield Case(
            f"match_boxes optimal {count:,} x {count:,}{layout}",
            MATCH_BOXES,
            partial(_inputs, count, count, layout, "optimal", settings),
            [tenth],
            [Target(tenth.name, 1 / 20)],
        )
