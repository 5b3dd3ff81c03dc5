"""A search for slow corners: one thing at a time is varied from an ordinary call."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import torch
from torch import Tensor

from bench import operations, scenes
from bench.case import FASTEST, Arguments, Case, Settings, Target
from bench.peers import iou as iou_peers
from bench.peers import multiclass as multiclass_peers
from bench.peers import nms as nms_peers
from bench.suites import iou, multiclass, nms

TARGETS = [Target(FASTEST, 2)]
ORDINARY = 5_000
FLOATS = (torch.float64, torch.float16, torch.bfloat16)
IOU_SHAPES = [(10, 10), (30, 300), (300, 30), (1, 1_000_000), (1_000_000, 1), (3, 30_000)]


def _changed(case: Case, name: str, change: Callable[..., Arguments]) -> Case:
    return replace(
        case,
        name=f"{case.name}, {name}",
        inputs=lambda: [change(*arguments) for arguments in case.inputs()],
    )


def _each_tensor(change: Callable[[Tensor], Tensor]) -> Callable[..., Arguments]:
    """Applies `change` to the floating tensors among some arguments."""
    return lambda *arguments: tuple(
        change(value) if isinstance(value, Tensor) and value.is_floating_point() else value
        for value in arguments
    )


def _integer_boxes(tensor: Tensor) -> Tensor:
    return tensor.int() if tensor.dim() == 2 else tensor


def _strided(tensor: Tensor) -> Tensor:
    """The same values in every other element."""
    return torch.stack([tensor, tensor], -1)[..., 0]


def _normalised(boxes: Tensor, *rest: Any) -> Arguments:
    return boxes / boxes.max(), *rest


def _at_threshold(threshold: float, *arguments: Any) -> Arguments:
    return *arguments[:-1], threshold


def _class_offsets(boxes: Tensor, scores: Tensor, labels: Tensor, threshold: float) -> Arguments:
    return nms_peers.shifted_apart(boxes, labels), scores, threshold


def _tensor_kinds(case: Case) -> Iterator[Case]:
    for dtype in FLOATS:
        name = str(dtype).removeprefix("torch.")
        yield _changed(case, name, _each_tensor(partial(Tensor.to, dtype=dtype)))
    yield _changed(case, "strided", _each_tensor(_strided))


def _ways_in(case: Case) -> Iterator[Case]:
    function = case.operation.call
    for name, call in {
        "torch.ops": getattr(torch.ops.boxops, function.__name__),
        "TorchScript": torch.jit.script(function),
        "torch.compile": torch.compile(function, fullgraph=True),
    }.items():
        operation = replace(case.operation, call=call)
        yield replace(case, name=f"{case.name}, {name}", operation=operation)


def _nms(function: str, count: int, settings: Settings, classes: int = 80) -> Case:
    operation, peers = nms.FUNCTIONS[function]
    if count > 30_000:
        peers = [peer for peer in peers if peer.name in {one.name for one in nms_peers.INDEXED_NMS}]
    images = max(1, min(32, 20_000 // count))
    inputs = partial(nms.generated, function, count, images, settings, classes)
    return Case(f"sweep {function} {settings.size(count):,}", operation, inputs, peers, TARGETS)


def _nms_cases(settings: Settings) -> Iterator[Case]:
    for function in nms.FUNCTIONS:
        for count in (10, 30, 100, 300, 1_000, 3_000, 10_000, 30_000, 100_000, 1_000_000):
            yield _nms(function, count, settings)
        ordinary = _nms(function, ORDINARY, settings)
        yield from _tensor_kinds(ordinary)
        yield _changed(ordinary, "int32", _each_tensor(_integer_boxes))
        yield _changed(ordinary, "normalised", _normalised)
        for threshold in (0.0, 0.01, 0.1, 0.3, 0.7, 0.9, 0.99, 1.0):
            yield _changed(ordinary, f"threshold {threshold:g}", partial(_at_threshold, threshold))
        yield from _ways_in(_nms(function, 1_000, settings))
    for classes in (1, 2, 10, 1_000, 10_000):
        case = _nms("batched_nms", 10_000, settings, classes)
        yield replace(case, name=f"{case.name}, classes {classes:,}")
    for count in (1_000, 10_000):
        labelled = _nms("batched_nms", count, settings)
        plain = replace(_nms("nms", count, settings), inputs=labelled.inputs)
        yield _changed(plain, "class offsets", _class_offsets)


def _iou(shape: tuple[int, int], settings: Settings) -> Case:
    rows, columns = map(settings.size, shape)
    inputs = partial(iou.pairs, rows, columns, settings)
    name = f"sweep box_iou {rows:,} x {columns:,}"
    return Case(name, operations.BOX_IOU, inputs, iou_peers.UNCOMPILED, TARGETS)


def cases(settings: Settings) -> Iterator[Case]:
    yield from _nms_cases(settings)

    yield from (_iou(shape, settings) for shape in IOU_SHAPES)
    ordinary = _iou((500, 500), settings)
    yield from _tensor_kinds(ordinary)
    yield _changed(ordinary, "int32", _each_tensor(_integer_boxes))
    yield from _ways_in(ordinary)

    head = scenes.head_names(settings)[0]
    inputs = partial(multiclass.batches, head, 1, "0.25", False, settings)
    name = f"sweep multiclass_nms {head}"
    ordinary = Case(name, operations.MULTICLASS_NMS, inputs, multiclass_peers.PEERS, TARGETS)
    yield from _tensor_kinds(ordinary)
    yield from _ways_in(ordinary)
