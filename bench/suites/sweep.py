"""A search for slow corners: each function at many sizes, and with one thing at a time varied."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial, reduce

import torch
from torch import Tensor

from bench import operations, scenes
from bench import variations as vary
from bench.case import FASTEST, Arguments, Case, Settings, Target
from bench.peers import iou as iou_peers
from bench.peers import multiclass as multiclass_peers
from bench.peers import nms as nms_peers
from bench.peers import rotated as rotated_peers
from bench.peers import training as training_peers
from bench.suites import coordinates, crowds, multiclass, nms, training
from bench.variations import Variation

Family = Callable[[int, Settings], Case]  # the same call on any number of boxes

SIZES = (10, 100, 1_000, 10_000, 100_000, 1_000_000)
THRESHOLDS = (0, 0.01, 0.1, 0.3, 0.7, 0.9, 0.99, 1)
KINDS = [*vary.FLOATS, *vary.LAYOUTS, vary.NORMALISED]
ALL_KINDS = [*KINDS, *vary.INTEGERS]
ALL_WAYS = [vary.AS_OP, *vary.CAPTURED]


def _photos(count: int, settings: Settings, classes: int = 80) -> list[scenes.Scene]:
    images = settings.images(max(1, min(16, 20_000 // count)))
    return [scenes.photo(count, seed, classes) for seed in range(images)]


def _nms(function: str, count: int, settings: Settings, classes: int = 80) -> Case:
    operation, peers = nms.FUNCTIONS[function]
    if count > 30_000:
        peers = [peer for peer in peers if peer.name in nms_peers.SUBQUADRATIC]
    return Case(
        f"{function} {count:,}",
        operation,
        lambda: nms.arguments(function, _photos(count, settings, classes), 0.5, settings),
        peers,
    )


def _class_offsets(count: int, settings: Settings) -> Case:
    def shifted(boxes: Tensor, scores: Tensor, labels: Tensor, threshold: float) -> Arguments:
        return nms_peers.shifted_apart(boxes, labels), scores, threshold

    labelled = _nms("batched_nms", count, settings).inputs
    case = replace(_nms("nms", count, settings), inputs=labelled)
    return vary.of_inputs("class offsets", shifted)(case)


def _soft_nms(count: int, settings: Settings) -> Case:
    plain = _nms("nms", count, settings)
    return Case(
        f"soft_nms {count:,}",
        operations.SOFT_NMS,
        lambda: [(*one, crowds.SIGMA, crowds.SCORE_THRESHOLD) for one in plain.inputs()],
        nms_peers.SOFT_NMS,
    )


def _multiclass_nms(
    count: int, settings: Settings, classes: int = 80, batch: int = 1, mode: str = "0.25"
) -> Case:
    def inputs() -> list[Arguments]:
        images = max(batch, settings.images(min(4, 4_000_000 // (count * classes))))
        made = [scenes.photo(count, seed, classes) for seed in range(images)]
        head = (one.to(settings.device).split(batch) for one in scenes.as_head(made, classes, 1e-4))
        return [(*pair, *multiclass.MODES[mode]) for pair in zip(*head, strict=True)]

    name = f"multiclass_nms {batch} x {count:,} x {classes:,} at {mode}"
    return Case(name, operations.MULTICLASS_NMS, inputs, multiclass_peers.PEERS)


def _sides(boxes: Tensor, rows: int, settings: Settings) -> Arguments:
    """Two interleaved parts of one scene."""
    order = torch.randperm(len(boxes), generator=torch.Generator().manual_seed(0))
    parts = order[:rows], order[rows:]
    return tuple(boxes[part.sort().values].to(settings.device) for part in parts)


def _overlaps(
    name: str, count: int, settings: Settings, rows: int | None = None, columns: int | None = None
) -> Case:
    """`count` boxes on each side that is not given."""
    height, width = rows or count, columns or count
    images = slice(max(1, 4_000_000 // (height * width)))
    return Case(
        f"{name} {height:,} x {width:,}",
        operations.OVERLAPS[name],
        lambda: [
            _sides(one.boxes, height, settings) for one in _photos(height + width, settings)[images]
        ],
        iou_peers.uncompiled(name),
    )


def _rotated_iou(count: int, settings: Settings) -> Case:
    return Case(
        f"box_iou rotated {count:,} x {count:,}",
        operations.box_iou_with(fmt="cxcywhr"),
        lambda: [_sides(scenes.turned(scenes.photo(2 * count)).boxes, count, settings)],
        rotated_peers.BOX_IOU,
    )


def _rotated_nms(count: int, settings: Settings) -> Case:
    return Case(
        f"nms rotated {count:,}",
        operations.nms_with(fmt="cxcywhr"),
        lambda: nms.arguments("nms", [scenes.turned(scenes.photo(count))], 0.5, settings),
        rotated_peers.NMS,
    )


def _match_anchors(count: int, settings: Settings, truths: int = 30) -> Case:
    pairs = _overlaps("box_iou", count, settings, rows=truths).inputs
    return Case(
        f"match_anchors {truths:,} x {count:,}",
        operations.MATCH_ANCHORS,
        lambda: [(*one, 0.7, 0.3, True) for one in pairs()],
        [training_peers.MATCHER],
    )


def _thresholds(position: int, values: Iterable[float] = THRESHOLDS) -> list[Variation]:
    return [vary.with_argument(f"threshold {one:g}", position, float(one)) for one in values]


# Each entry: a family, its sizes, and the variations to try at each; none means the plain call.
Plan = Iterator[tuple[Family, Iterable[int], list[Variation]]]


def _suppression() -> Plan:
    for function, threshold in (("nms", 2), ("batched_nms", 3)):
        family = partial(_nms, function)
        yield family, sorted((*SIZES, 300, 3_000, 30_000)), []
        yield family, [2_000], [*ALL_KINDS, *vary.FORMATS, *_thresholds(threshold)]
        yield family, [300, 3_000], [*ALL_WAYS, vary.PATCHED]
    for classes in (1, 10, 1_000, 10_000):
        named = vary.named(f"classes {classes:,}")
        yield partial(_nms, "batched_nms", classes=classes), [10_000], [named]
    yield _class_offsets, [1_000, 10_000], []
    yield _soft_nms, SIZES[:4], []
    yield _soft_nms, [1_000], [*ALL_KINDS, *ALL_WAYS]
    yield _rotated_nms, SIZES[:3], []


def _heads() -> Plan:
    for mode in multiclass.MODES:
        family = partial(_multiclass_nms, mode=mode)
        yield family, SIZES[:5], []
        yield family, [8_400], [*ALL_KINDS, *vary.FORMATS]
        yield partial(family, batch=8), [8_400], []
        for classes, count in ((1, 1_000_000), (1, 8_400), (3, 8_400), (20, 8_400), (10_000, 300)):
            yield partial(family, classes=classes), [count], []
    yield _multiclass_nms, [8_400], [*_thresholds(3, (0, 0.9, 1)), *ALL_WAYS]
    yield partial(_multiclass_nms, batch=8), [8_400], ALL_WAYS


def _pairs() -> Plan:
    for name in operations.OVERLAPS:
        family = partial(_overlaps, name)
        yield family, [10, 100, 3_000], []
        yield partial(family, rows=1), [1_000_000], []
        yield partial(family, columns=1), [1_000_000], []
        yield family, [500], [*vary.FLOATS[:1], *vary.CAPTURED]
    family = partial(_overlaps, "box_iou")
    yield family, [500], [*ALL_KINDS[1:], *vary.FORMATS, vary.AS_OP, vary.PATCHED]
    for short in ({"rows": 3}, {"columns": 3}):
        yield partial(family, **short), [30_000], [vary.named("float32"), *ALL_KINDS, *vary.FORMATS]
    yield _rotated_iou, SIZES[:3], []


def _training() -> Plan:
    for metric in operations.METRICS:
        family = partial(training.loss_case, metric)
        yield family, SIZES, []
        yield family, [10_000], [*KINDS, *vary.CAPTURED] if metric == "ciou" else vary.CAPTURED[:1]
    yield _match_anchors, SIZES, []
    yield _match_anchors, [10_000], [*ALL_KINDS, *ALL_WAYS]
    for truths in (1, 1_000):
        yield partial(_match_anchors, truths=truths), [10_000], []


def _coordinates() -> Plan:
    for name in coordinates.NAMES:
        yield partial(coordinates.case, name), [100, 100_000], []
    for name in ("box_area", "box_convert cxcywh to xyxy", "encode_boxes", "decode_boxes"):
        variations = [*KINDS[:-1], vary.INTEGERS[1], *vary.CAPTURED]
        yield partial(coordinates.case, name), [100_000], variations


def cases(settings: Settings) -> Iterator[Case]:
    for plan in (_suppression, _heads, _pairs, _training, _coordinates):
        for family, sizes, variations in plan():
            for count in sizes:
                for steps in [[one] for one in variations] or [[]]:
                    case, smallest = (
                        reduce(lambda case, step: step(case), steps, family(size, settings))
                        for size in (settings.size(count), 2)
                    )
                    yield replace(case, targets=[Target(FASTEST, 2)], smallest=smallest.inputs)
