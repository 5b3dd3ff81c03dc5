"""`multiclass_nms` exported to ONNX, beside ONNX Runtime's bare NonMaxSuppression."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cache, partial
from itertools import product
from typing import Any

import torch
from torch import Tensor

import boxops
from bench import operations, peers, scenes
from bench.case import Arguments, Case, Peer, Prepared, Settings, Target
from bench.peers.runtimes import onnxruntime_nms, onnxruntime_session
from bench.suites.multiclass import MODES, batches

BARE = "NonMaxSuppression alone"


@cache
def _session(shape: torch.Size, *options: Any) -> Any:
    program = torch.onnx.export(
        boxops.MulticlassNMS(*options).eval(),
        (torch.empty(*shape[:2], 4), torch.empty(shape)),
        custom_translation_table=boxops.onnx.translation_table(),
        verbose=False,
    )
    assert program is not None
    return onnxruntime_session(program.model_proto)


def _exported(boxes: Tensor, scores: Tensor, *options: Any) -> list[Any]:
    feeds = {"boxes": boxes.numpy(), "scores": scores.numpy()}
    return _session(scores.shape, *options).run(None, feeds)


def _is_right(result: list[Any], *arguments: Any) -> bool:
    return operations.identical(
        tuple(map(torch.from_numpy, result)), boxops.multiclass_nms(*arguments)
    )


def _bare(
    boxes: Tensor, scores: Tensor, least: float, threshold: float, most: int, multi_label: bool
) -> Prepared:
    """It neither picks a box's best class, nor an image's best boxes."""
    return onnxruntime_nms(boxes, scores, most, threshold, least, classes_last=True)


def _inputs(name: str, batch: int | None, mode: str, settings: Settings) -> list[Arguments]:
    return batches(name, batch, mode, False, replace(settings, device=torch.device("cpu")))


def cases(settings: Settings) -> Iterator[Case]:
    if not peers.is_installed("onnxruntime"):
        return
    operation = replace(operations.MULTICLASS_NMS, call=_exported, is_right=_is_right)
    for name, mode, batch in product(scenes.head_names(settings), MODES, (1, None)):
        yield Case(
            f"multiclass_nms in ONNX Runtime {name} {mode}, {'batch 1' if batch else 'whole'}",
            operation,
            partial(_inputs, name, batch, mode, settings),
            [Peer(BARE, None, _bare)],
            [Target(BARE, 1 / 1.5)],
        )
