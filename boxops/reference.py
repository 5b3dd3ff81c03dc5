"""The textbook methods in plain PyTorch: slow, written to be read, and the judge of the kernels.

Nothing here is shared with the rest of boxops. Arguments are taken to be valid.
"""

import itertools
import math
from fractions import Fraction
from functools import reduce
from operator import add
from typing import Any, NamedTuple

import torch
from torch import Tensor

_ROTATED = ("cxcywhr", "xywhr", "xyxyxyxy")


class Slots(NamedTuple):
    boxes: Tensor
    scores: Tensor
    labels: Tensor
    indices: Tensor
    counts: Tensor


def _compute_type(*tensors: Tensor) -> torch.dtype:
    """float64 for float64 and integers; float32 for float32 and half precision."""
    wide = any(t.dtype == torch.float64 or not t.is_floating_point() for t in tensors)
    return torch.float64 if wide else torch.float32


def _result_type(*tensors: Tensor) -> torch.dtype:
    return torch.float64 if any(t.dtype == torch.float64 for t in tensors) else torch.float32


def _corners(boxes: Tensor, fmt: str, dtype: torch.dtype) -> Tensor:
    """The boxes widened to `dtype`, and only then converted to xyxy; or to float64 xyxyxyxy."""
    boxes = boxes.to(torch.float64 if fmt in _ROTATED else dtype)
    position, size = boxes[..., :2], boxes[..., 2:4]
    if fmt in ("xyxy", "xyxyxyxy"):
        return boxes
    if fmt == "xywh":
        return torch.cat((position, position + size), -1)
    if fmt == "cxcywh":
        return torch.cat((position - size / 2, position + size / 2), -1)

    # Counter-clockwise on a screen, where y points down. An inverted box is a point.
    angle = torch.deg2rad(boxes[..., 4:])
    size = size * (size > 0).all(-1, keepdim=True)
    along = size[..., :1] * torch.cat((angle.cos(), -angle.sin()), -1)
    down = size[..., 1:] * torch.cat((angle.sin(), angle.cos()), -1)
    first = {"xywhr": position, "cxcywhr": position - (along + down) / 2}[fmt]
    return torch.cat((first, first + along, first + along + down, first + down), -1)


def _cross(a: Tensor, b: Tensor) -> Tensor:
    return a[..., 0] * b[..., 1] - a[..., 1] * b[..., 0]


def _signed_area(polygon: Tensor) -> Tensor:
    """The shoelace formula, for points `[..., K, 2]`."""
    polygon = polygon - polygon[..., :1, :]
    return _cross(polygon, polygon.roll(-1, -2)).sum(-1) / 2


def _area_in_triangle(polygon: Tensor, triangle: Tensor) -> Tensor:
    """Sutherland-Hodgman clipping. The area has the product of the two windings as its sign.

    So that all polygons stay equally long, a point that would be dropped, and a crossing that does
    not exist, are put on the clipping line, where they enclose nothing.
    """
    winding = _signed_area(triangle).sign()
    for start, end in zip(triangle.split(1, -2), triangle.roll(-1, -2).split(1, -2), strict=True):
        depth = (_cross(end - start, polygon - start) * winding[..., None])[..., None]
        next_depth, step = depth.roll(-1, -2), polygon.roll(-1, -2) - polygon
        point = torch.where(depth > 0, polygon, start)
        crossing = polygon + step * _ratio(depth, depth - next_depth)
        crossing = torch.where((depth > 0) != (next_depth > 0), crossing, point)
        polygon = torch.stack((point, crossing), -2).flatten(-3, -2)
    return _signed_area(polygon) * winding


def _polygon_areas(a: Tensor, b: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """`_areas` for simple quadrilaterals, each of which is a signed sum of two triangles."""
    a, b = a.unflatten(-1, (4, 2)), b.unflatten(-1, (4, 2))
    a_area, b_area = _signed_area(a).abs(), _signed_area(b).abs()
    low, high = torch.maximum(a.amin(-2), b.amin(-2)), torch.minimum(a.amax(-2), b.amax(-2))
    near = (low < high).all(-1) & (a_area > 0) & (b_area > 0)

    a, b = (polygon[near] for polygon in torch.broadcast_tensors(a, b))
    a, b = a - b[:, :1], b - b[:, :1]
    clipped = (_area_in_triangle(a, b[:, :3]) + _area_in_triangle(a, b[:, [0, 2, 3]])).abs()
    rounding = 1e-15 * b.square().sum((1, 2))
    inter = a_area.new_zeros(near.shape).masked_scatter(near, clipped * (clipped > rounding))
    return inter > 0, inter.minimum(a_area).minimum(b_area), a_area, b_area


def _areas(a: Tensor, b: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """Whether `_corners` that broadcast overlap, the area that they share, and the area of each."""
    if a.shape[-1] == 8:
        return _polygon_areas(a, b)
    a_left, a_top, a_right, a_bottom = a.unbind(-1)
    b_left, b_top, b_right, b_bottom = b.unbind(-1)
    width = torch.minimum(a_right, b_right) - torch.maximum(a_left, b_left)
    height = torch.minimum(a_bottom, b_bottom) - torch.maximum(a_top, b_top)
    overlap = (width > 0) & (height > 0)
    a_area = (a_right - a_left) * (a_bottom - a_top)
    b_area = (b_right - b_left) * (b_bottom - b_top)
    return overlap, torch.where(overlap, width * height, 0.0), a_area, b_area


def _ratio(top: Tensor, bottom: Tensor, wanted: Tensor | bool = True) -> Tensor:
    """`top / bottom`; 0 where `bottom` is 0 or the ratio is not `wanted`."""
    defined = (bottom != 0) & wanted
    # The others are 0 / 1. Masking after the division would leave NaN in the gradient.
    return torch.where(defined, top, 0.0) / torch.where(defined, bottom, 1.0)


def _aspect_angle(boxes: Tensor) -> Tensor:
    """atan(width / height), with 0 for a point and a finite gradient for a height of 0."""
    width, height = (boxes[..., 2:] - boxes[..., :2]).unbind(-1)
    flat = width.sign() * torch.pi / 2 - torch.atan(_ratio(height, width))
    return torch.where(height == 0, flat, torch.atan(_ratio(width, height)))


def _gaussian(corners: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The centre and covariance of the mean sides' parallelogram, and whether it has an area."""
    first, second, third, fourth = corners.unflatten(-1, (4, 2)).unbind(-2)
    across, down = (second - first + third - fourth) / 2, (fourth - first + third - second) / 2
    filled = _cross(across, down) != 0
    sides = torch.stack((across, down), -1)
    sides = torch.where(filled[..., None, None], sides, torch.eye(2).to(sides))
    return (first + second + third + fourth) / 4, sides @ sides.mT / 12, filled


def _determinant(matrix: Tensor) -> Tensor:
    return _cross(matrix[..., 0], matrix[..., 1])


def _probiou(a: Tensor, b: Tensor) -> Tensor:
    """1 less the Hellinger distance of two Gaussians, by way of Bhattacharyya's."""
    a_centre, a_covariance, a_filled = _gaussian(a)
    b_centre, b_covariance, b_filled = _gaussian(b)
    both, (dx, dy) = a_covariance + b_covariance, (a_centre - b_centre).unbind(-1)
    spread = both[..., 1, 1] * dx**2 - 2 * both[..., 0, 1] * dx * dy + both[..., 0, 0] * dy**2
    own = 4 * (_determinant(a_covariance) * _determinant(b_covariance)).sqrt()
    distance = spread / _determinant(both) / 4 + (_determinant(both) / own).log() / 2
    squared = 1 - torch.exp(-distance)
    hellinger = torch.where(squared > 0, squared, 1.0).sqrt() * (squared > 0)
    finite = a.isfinite().all(-1) & b.isfinite().all(-1)
    return torch.where(a_filled & b_filled, 1 - hellinger, 0.0).masked_fill(~finite, torch.nan)


def _overlap(
    a: Tensor,
    b: Tensor,
    metric: str = "iou",
    area_eps: float = 0.0,
    diagonal_eps: float = 1e-7,
    aspect_eps: float = 1e-7,
) -> Tensor:
    """The metric of `_corners` that broadcast against each other."""
    if metric == "probiou":
        return _probiou(a, b)
    overlap, inter, a_area, b_area = _areas(a, b)
    union = (a_area + b_area) - inter
    if metric == "ios":
        whole = torch.minimum(a_area, b_area)
    elif metric == "iof":
        whole = a_area
    else:
        whole = union + area_eps
    iou = _ratio(inter, whole, overlap)
    iou = iou.masked_fill(a.isnan().any(-1) | b.isnan().any(-1), torch.nan)
    if metric in ("iou", "ios", "iof"):
        return iou

    hull = torch.maximum(a[..., 2:], b[..., 2:]) - torch.minimum(a[..., :2], b[..., :2])
    width, height = torch.where(hull >= 0, hull, 0.0).unbind(-1)
    if metric == "giou":
        return iou - _ratio(width * height - union, width * height + area_eps)

    dx, dy = ((a[..., :2] + a[..., 2:]) / 2 - (b[..., :2] + b[..., 2:]) / 2).unbind(-1)
    diou = iou - _ratio(dx**2 + dy**2, width**2 + height**2 + diagonal_eps)
    if metric == "diou":
        return diou

    v = 4 / torch.pi**2 * (_aspect_angle(a) - _aspect_angle(b)) ** 2
    alpha = _ratio(v, 1 - iou + v + aspect_eps).detach()
    return diou - alpha * v


def _best_first(scores: Tensor) -> Tensor:
    """Indices by falling score: the lower index first on a tie, and NaN last."""
    return torch.argsort(-scores.to(_compute_type(scores)), stable=True)


def box_iou(
    boxes1: Tensor,
    boxes2: Tensor,
    fmt: str = "xyxy",
    metric: str = "iou",
    aligned: bool = False,
    eps: float = 1e-7,
) -> Tensor:
    """The overlap `[..., N, M]` of each of `boxes1` with each of `boxes2`, or row by row."""
    dtype = _compute_type(boxes1, boxes2)
    a, b = _corners(boxes1, fmt, dtype), _corners(boxes2, fmt, dtype)
    if not aligned:
        a, b = a.unsqueeze(-2), b.unsqueeze(-3)
    return _overlap(a, b, metric, 0.0, eps, eps).to(_result_type(boxes1, boxes2))


def box_iou_loss(boxes1: Tensor, boxes2: Tensor, metric: str, eps: float = 1e-7) -> Tensor:
    """1 - GIoU, DIoU or CIoU of aligned xyxy boxes. CIoU gives `eps` to its last term alone."""
    dtype = _compute_type(boxes1, boxes2)
    early = 1e-7 if metric == "ciou" else eps
    overlap = _overlap(boxes1.to(dtype), boxes2.to(dtype), metric, early, early, eps)
    return (1 - overlap).to(_result_type(boxes1, boxes2))


def match_anchors(
    truths: Tensor,
    anchors: Tensor,
    high_threshold: float,
    low_threshold: float,
    allow_low_quality_matches: bool = False,
) -> tuple[Tensor, Tensor]:
    """Each anchor's best truth (-1 below the low threshold, -2 between the two), and its IoU."""
    iou = box_iou(truths, anchors)
    if iou.numel() == 0:
        return iou.new_full((len(anchors),), -1, dtype=torch.int64), iou.new_zeros(len(anchors))
    best_iou, best_truth = iou.max(0)
    matches = best_truth.masked_fill(best_iou < iou.new_tensor(high_threshold), -2)
    matches = matches.masked_fill(best_iou < iou.new_tensor(low_threshold), -1)
    if allow_low_quality_matches:
        claimed = ((iou == iou.amax(1, keepdim=True)) & (iou > 0)).any(0)
        matches = torch.where(claimed, best_truth, matches)
    return matches, best_iou


def _holds(truths: Tensor, points: Tensor, min_size: float, fmt: str) -> Tensor:
    """Whether each point is strictly inside each truth whose short sides have grown, `[G, A]`."""
    if fmt == "cxcywhr":
        centre, size, degrees = truths[:, None].split(2, -1)
        # Into the box's own frame. Whole quarter turns go first, as they need no rounding.
        quarters = (degrees[..., 0] / 90).round()
        turn = points.new_tensor([[1, 0], [0, 1], [-1, 0], [0, -1]])[
            quarters.nan_to_num().long() % 4
        ]
        rest = torch.exp(1j * torch.deg2rad(degrees[..., 0] - 90 * quarters))
        x, y = (points - centre).unbind(-1)
        offset = torch.complex(x, y) * (torch.view_as_complex(turn) * rest)
        return (torch.view_as_real(offset).abs() < size.clamp(min=min_size) / 2).all(-1)
    low, high = _corners(truths, fmt, points.dtype)[:, None].chunk(2, -1)
    short, centre = high - low < points.new_tensor(min_size), (low + high) / 2
    low = torch.where(short, centre - min_size / 2, low)
    high = torch.where(short, centre + min_size / 2, high)
    return ((low < points) & (points < high)).all(-1)


def _highest(values: Tensor, allowed: Tensor, count: int) -> Tensor:
    """In each row, the `count` highest of the allowed values: the first ones on a tie."""
    order = values.masked_fill(~allowed, -1).argsort(dim=1, descending=True, stable=True)
    return allowed & (order.argsort(1) < count)


def match_task_aligned(
    scores: Tensor,
    boxes: Tensor,
    points: Tensor,
    truths: Tensor,
    labels: Tensor,
    topk: int = 10,
    alpha: float = 0.5,
    beta: float = 6.0,
    min_size: float = 0.0,
    final_topk: int | None = None,
    fmt: str = "xyxy",
) -> tuple[Tensor, Tensor]:
    """Each anchor's truth and weight, image by image, through matrices of truths by anchors."""
    rotated = fmt == "cxcywhr"
    dtype = torch.float64 if rotated else _compute_type(scores, boxes, points, truths)
    scores, boxes, points, truths = (x.to(dtype) for x in (scores, boxes, points, truths))
    matches = scores.new_full(scores.shape[:2], -1, dtype=torch.int64)
    weights = scores.new_zeros(scores.shape[:2], dtype=torch.float32)

    def positive(values: Tensor) -> Tensor:
        return torch.where(values > 0, values, 0.0)  # NaN too becomes 0

    for image, label in enumerate(labels.long()):
        real = torch.nonzero((label >= 0) & (label < scores.shape[2]))[:, 0]
        if len(real) == 0 or len(points) == 0:
            continue
        candidate = _holds(truths[image, real], points, min_size, fmt)
        overlap = box_iou(truths[image, real], boxes[image], fmt, "probiou" if rotated else "ciou")
        overlap = positive(overlap)
        metric = positive(positive(scores[image].T[label[real]]) ** alpha * overlap**beta)

        claims = _highest(metric, candidate & (metric > 0), topk)
        closest = _highest(overlap.T, candidate.T, 1).T
        has = torch.where(claims.sum(0) > 1, closest, claims)
        if final_topk is not None:
            has = _highest(metric, has, final_topk)

        top_overlap, top_metric = (x.where(has, 0.0).amax(1, True) for x in (overlap, metric))
        truth, anchor = torch.nonzero(has).unbind(1)
        matches[image, anchor] = real[truth]
        weights[image, anchor] = (metric * top_overlap / (top_metric + 1e-9))[has].float()
    return matches, weights


def _hungarian(costs: list[list[int]]) -> dict[int, int]:
    """Each row's column in a cheapest pairing, for no more rows than columns."""
    columns = range(len(costs[0]))
    row_duals, column_duals = [0] * len(costs), [0] * len(columns)
    row_of: dict[int, int] = {}
    for start in range(len(costs)):
        # Grow a tree of pairs without slack until it reaches a free column. Its root is column -1.
        slacks = {j: (costs[start][j] - column_duals[j], -1) for j in columns}
        parents, column, row_of[-1] = {-1: -1}, -1, start
        while column in row_of:
            row = row_of[column]
            for j, old in slacks.items():
                if (slack := costs[row][j] - row_duals[row] - column_duals[j]) < old[0]:
                    slacks[j] = slack, column
            column = min(slacks, key=lambda j: (slacks[j][0], j in row_of))
            step, parent = slacks.pop(column)
            for j in parents:
                row_duals[row_of[j]] += step
                column_duals[j] -= step * (j >= 0)
            slacks = {j: (slack - step, before) for j, (slack, before) in slacks.items()}
            parents[column] = parent
        while column >= 0:
            row_of[column], column = row_of[parents[column]], parents[column]
    return {row: column for column, row in row_of.items() if column >= 0}


def _cheapest_pairs(costs: Tensor, max_cost: float) -> list[tuple[int, int]]:
    """For one matrix, in exact whole numbers. A pair that is not allowed stands for no pair."""
    if costs.shape[0] > costs.shape[1]:
        return [(i, j) for j, i in _cheapest_pairs(costs.T, max_cost)]
    numbers = costs.tolist()
    exact = {x: Fraction(x) for x in costs[costs < max_cost].tolist()}
    if not exact:
        return []
    outweighs_all = 2 * len(costs) * max(map(abs, exact.values())) + 1
    unpaired = Fraction(max_cost) if max_cost < math.inf else outweighs_all
    unit = max(number.denominator for number in (unpaired, *exact.values()))
    whole = {x: int(number * unit) for x, number in exact.items()}
    no_pair = int(unpaired * unit)
    pairs = _hungarian([[whole.get(x, no_pair) for x in row] for row in numbers])
    return [(i, j) for i, j in pairs.items() if numbers[i][j] in exact]


def _costs_to_minimize(
    cost: Tensor, maximize: bool = False, max_cost: float | None = None
) -> tuple[Tensor, float]:
    """-inf becomes the lowest finite number, and `max_cost` is rounded as the costs are."""
    sign, cost = -1 if maximize else 1, cost.to(_compute_type(cost))
    limit = math.inf if max_cost is None else sign * cost.new_tensor(max_cost).item()
    return (sign * cost).clamp(min=torch.finfo(cost.dtype).min), limit


def linear_assignment(
    cost: Tensor, maximize: bool = False, max_cost: float | None = None
) -> Tensor:
    """The Hungarian method. Of equally good pairings it may give another than the kernels."""
    cost, limit = _costs_to_minimize(cost, maximize, max_cost)
    columns = torch.full(cost.shape[:-1], -1, device=cost.device)
    for index in itertools.product(*map(range, cost.shape[:-2])):
        for row, column in _cheapest_pairs(cost[index], limit):
            columns[index][row] = column
    return columns


def _query_costs(
    logits: Tensor,
    boxes: Tensor,
    truths: Tensor,
    labels: Tensor,
    class_weight: float = 2.0,
    l1_weight: float = 5.0,
    giou_weight: float = 2.0,
    class_cost: str = "focal",
    alpha: float = 0.25,
    gamma: float = 2.0,
    fmt: str = "cxcywh",
) -> Tensor:
    """`[..., B, G, Q]`, with NaN for padding."""
    dtype = _compute_type(logits, boxes, truths)
    logits, boxes, truths = logits.to(dtype), boxes.to(dtype), truths.to(dtype)
    if class_cost == "softmax":
        by_class = -logits.softmax(-1)
    else:
        p = logits.sigmoid()
        hit = alpha * (1 - p) ** gamma * -(p + 1e-8).log()
        by_class = hit - (1 - alpha) * p**gamma * -(1 - p + 1e-8).log()
    classes, labels = logits.shape[-1], labels.long()
    labels = labels.where((labels >= 0) & (labels < classes), classes)
    by_class = torch.nn.functional.pad(by_class, (0, 1), value=torch.nan)
    images = torch.arange(len(labels), device=labels.device)[:, None]
    l1 = (truths[:, :, None] - boxes[..., None, :, :]).abs().sum(-1)
    giou = box_iou(truths, boxes, fmt, "giou")
    return class_weight * by_class.mT[..., images, labels, :] + l1_weight * l1 - giou_weight * giou


def match_queries(*arguments: Any, **options: Any) -> Tensor:
    """Each truth's query in the cheapest pairing. The arguments are those of `_query_costs`."""
    return linear_assignment(_query_costs(*arguments, **options))


def match_boxes(
    detections: Tensor,
    truths: Tensor,
    method: str = "optimal",
    iou_threshold: float = 0.0,
    scores: Tensor | None = None,
    fmt: str = "xyxy",
) -> tuple[Tensor, Tensor]:
    """The (detection, truth) pairs that a method picks from the IoU matrix, and their IoUs."""
    ious = box_iou(detections, truths, fmt)
    allowed = ious.where(ious >= ious.new_tensor(iou_threshold), 0.0)
    if method == "optimal":
        pairs = _cheapest_pairs(-allowed, max_cost=0.0)
    elif method == "best_detection":
        pairs = [(int(own.argmax()), j) for j, own in enumerate(allowed.T) if own.any()]
    else:
        pairs = []
        for i in range(len(ious)) if scores is None else _best_first(scores).tolist():
            if allowed[i].any():
                pairs.append((i, int(allowed[i].argmax())))
                if method == "greedy":
                    allowed[:, pairs[-1][1]] = 0
    found = torch.tensor(sorted(pairs), dtype=torch.int64, device=ious.device).view(-1, 2)
    return found, ious[found[:, 0], found[:, 1]]


def nms(
    boxes: Tensor,
    scores: Tensor,
    iou_threshold: float,
    max_output: int | None = None,
    fmt: str = "xyxy",
    metric: str = "iou",
) -> Tensor:
    """Keep the best box, drop those that overlap it too much, and repeat on what is left."""
    dtype = _compute_type(boxes)
    boxes = _corners(boxes, fmt, dtype)
    threshold = boxes.new_tensor(iou_threshold, dtype=dtype)
    left = _best_first(scores)
    kept: list[int] = []
    while len(left) > 0 and len(kept) != max_output:
        best, rest = int(left[0]), left[1:]
        kept.append(best)
        overlap = _overlap(boxes[best], boxes.index_select(0, rest), metric, diagonal_eps=0.0)
        left = rest[~(overlap.to(dtype) > threshold)]
    return torch.tensor(kept, dtype=torch.int64, device=boxes.device)


def batched_nms(
    boxes: Tensor,
    scores: Tensor,
    idxs: Tensor,
    iou_threshold: float,
    max_output: int | None = None,
    fmt: str = "xyxy",
    metric: str = "iou",
) -> Tensor:
    """`nms` on the boxes of each label alone, and then all that were kept, best first."""
    boxes = boxes.to(_compute_type(boxes))
    labels = idxs.long()
    is_kept = torch.zeros_like(labels, dtype=torch.bool)
    for label in labels.unique():
        group = torch.nonzero(labels == label)[:, 0]
        kept = nms(boxes[group], scores[group], iou_threshold, max_output, fmt, metric)
        is_kept[group[kept]] = True
    order = _best_first(scores)
    return order[is_kept[order]][:max_output]


def _sum_in_order(numbers: list[float]) -> float:
    """Rounded after each number, which neither torch's nor Python's own `sum` promises."""
    return reduce(add, numbers, 0.0)


def _weighted_mean(boxes: Tensor, scores: Tensor) -> Tensor:
    """Of boxes that are best first; the best if it is alone, or the scores do not sum above 0."""
    weight = _sum_in_order(scores.tolist())
    if len(boxes) == 1 or not weight > 0:
        return boxes[0]
    terms = scores.double() * boxes.double().T
    mean = [_sum_in_order(coordinate) / weight for coordinate in terms.tolist()]
    return terms.new_tensor(mean).to(boxes.dtype)


def merge_boxes(
    boxes: Tensor,
    scores: Tensor,
    iou_threshold: float,
    idxs: Tensor | None = None,
    metric: str = "iou",
    method: str = "enclose",
) -> tuple[Tensor, Tensor, Tensor]:
    """Make one box of the best box and those that overlap it too much, and repeat on the rest."""
    boxes = boxes.to(_compute_type(boxes)).reshape(-1, 4)
    left = _best_first(scores)
    labels = torch.zeros_like(left) if idxs is None else idxs.long()
    merged, groups = torch.empty_like(boxes), torch.empty_like(left)
    kept: list[int] = []
    while len(left) > 0:
        best = int(left[0])
        overlap = _overlap(boxes[best], boxes[left], metric, diagonal_eps=0.0)
        joins = (overlap > boxes.new_tensor(iou_threshold)) & (labels[left] == labels[best])
        joins[0] = True
        members, left = left[joins], left[~joins]
        if method == "mean":
            merged[len(kept)] = _weighted_mean(boxes[members], scores[members])
        else:
            x1, y1, x2, y2 = boxes[members].T.tolist()
            merged[len(kept)] = boxes.new_tensor([min(x1), min(y1), max(x2), max(y2)])
        groups[members] = len(kept)
        kept.append(best)
    return merged[: len(kept)], groups.new_tensor(kept), groups


def fuse_boxes(
    boxes: list[Tensor],
    scores: list[Tensor],
    labels: list[Tensor],
    weights: list[float] | None = None,
    iou_threshold: float = 0.55,
) -> tuple[Tensor, Tensor, Tensor]:
    """Best first, each box joins the cluster whose fused box it overlaps most, or starts one."""
    weights = [1.0] * len(boxes) if weights is None else weights
    all_boxes = torch.cat([own.to(_compute_type(*boxes)).reshape(-1, 4) for own in boxes])
    all_scores = torch.cat([own.double() * w for own, w in zip(scores, weights, strict=True)])
    all_labels = torch.cat([own.long() for own in labels])
    clusters: list[list[int]] = []
    fused, fused_labels = all_boxes[:0], all_labels[:0]
    for box in _best_first(all_scores).tolist():
        iou = _overlap(all_boxes[box], fused)
        joins = (iou > iou.new_tensor(iou_threshold)) & (fused_labels == all_labels[box])
        if joins.any():
            best = int(iou.masked_fill(~joins, 0).argmax())
            clusters[best].append(box)
            fused[best] = _weighted_mean(all_boxes[clusters[best]], all_scores[clusters[best]])
        else:
            clusters.append([box])
            fused = torch.cat((fused, all_boxes[box, None]))
            fused_labels = torch.cat((fused_labels, all_labels[box, None]))

    fused_scores = all_scores.new_empty(len(clusters), dtype=_result_type(*scores))
    for row, members in enumerate(clusters):
        mean = _sum_in_order(all_scores[members].tolist()) / len(members)
        score = mean * min(len(members), len(boxes)) / _sum_in_order(weights)
        fused_scores[row] = all_scores.new_tensor(score)
    order = _best_first(fused_scores)
    return fused[order], fused_scores[order], fused_labels[order]


def soft_nms(
    boxes: Tensor,
    scores: Tensor,
    iou_threshold: float = 0.3,
    sigma: float = 0.5,
    score_threshold: float = 0.001,
    method: str = "gaussian",
    idxs: Tensor | None = None,
    max_output: int | None = None,
) -> tuple[Tensor, Tensor]:
    """Take the best box, lower the scores of those with its label that overlap it, and repeat."""
    dtype, result_type = _compute_type(boxes, scores), _result_type(scores)
    floor = scores.new_tensor(score_threshold, dtype=result_type)
    boxes, scores = boxes.to(dtype), scores.to(dtype, copy=True)
    labels = torch.zeros_like(scores) if idxs is None else idxs.long()
    left = scores > floor
    kept: list[int] = []
    while left.any() and len(kept) != max_output:
        best = int(scores.masked_fill(~left, -torch.inf).argmax())
        kept.append(best)
        left[best] = False
        iou = _overlap(boxes[best], boxes)
        if method == "gaussian":
            decays, factor = iou > 0, torch.exp(-(iou**2) / sigma)
        else:
            decays, factor = iou > iou.new_tensor(iou_threshold), 1 - iou
        scores = torch.where(left & decays & (labels == labels[best]), scores * factor, scores)
        left &= scores > floor
    indices = torch.tensor(kept, dtype=torch.int64, device=boxes.device)
    return indices, scores[indices].to(result_type)


def _candidates(scores: Tensor, threshold: float, multi_label: bool) -> tuple[Tensor, Tensor]:
    """The (box, class) pairs of one image's scores `[N, C]`: by score, then box, then class."""
    passes = scores > scores.new_tensor(threshold)
    if not multi_label and passes.any():
        best_class = scores.masked_fill(~passes, -torch.inf).argmax(1, keepdim=True)
        passes &= torch.arange(scores.shape[1], device=scores.device) == best_class
    box, label = torch.nonzero(passes).unbind(1)
    order = _best_first(scores[box, label])
    return box[order], label[order]


def multiclass_nms(
    boxes: Tensor,
    scores: Tensor,
    score_threshold: float,
    iou_threshold: float,
    max_output: int = 300,
    multi_label: bool = False,
    class_agnostic: bool = False,
    max_candidates: int | None = None,
    fmt: str = "xyxy",
    metric: str = "iou",
) -> Slots:
    """For each image: pick the candidates, run `batched_nms` on them, and pad the result."""
    boxes = boxes.to(_compute_type(boxes))
    if fmt not in _ROTATED:
        boxes, fmt = _corners(boxes, fmt, boxes.dtype), "xyxy"
    scores = scores.to(_compute_type(scores))
    images, _, classes = scores.shape
    if boxes.dim() == 3:
        boxes = boxes.unsqueeze(2).expand(-1, -1, classes, -1)

    out = Slots(
        boxes=boxes.new_zeros((images, max_output, boxes.shape[-1])),
        scores=scores.new_zeros((images, max_output)),
        labels=scores.new_full((images, max_output), -1, dtype=torch.int64),
        indices=scores.new_full((images, max_output), -1, dtype=torch.int64),
        counts=scores.new_zeros(images, dtype=torch.int64),
    )
    for image in range(images):
        box, label = _candidates(scores[image], score_threshold, multi_label)
        box, label = box[:max_candidates], label[:max_candidates]
        own_boxes, own_scores = boxes[image, box, label], scores[image, box, label]
        groups = torch.zeros_like(label) if class_agnostic else label
        kept = batched_nms(own_boxes, own_scores, groups, iou_threshold, max_output, fmt, metric)

        count = len(kept)
        out.boxes[image, :count] = own_boxes[kept]
        out.scores[image, :count] = own_scores[kept]
        out.labels[image, :count] = label[kept]
        out.indices[image, :count] = box[kept]
        out.counts[image] = count
    return out
