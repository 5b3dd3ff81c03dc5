"""The NonMaxSuppression operator of OpenVINO and of ONNX Runtime.

Both take boxes `[B, N, 4]` and scores `[B, C, N]`, and return rows of (image, class, box). Their
models have dynamic shapes, since the number of boxes changes from image to image.
"""

from functools import cache, partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from bench.case import Prepared


def _feeds(boxes: Tensor, scores: Tensor, per_class: int) -> dict[str, np.ndarray]:
    return {
        "boxes": boxes.float().contiguous().numpy(),
        "scores": scores.float().contiguous().numpy(),
        "per_class": np.array([per_class], np.int64),
    }


@cache
def _openvino_model(*thresholds: float) -> Any:
    import openvino
    from openvino import opset13 as ops

    inputs = [
        ops.parameter([-1, -1, 4], np.float32, name="boxes"),
        ops.parameter([-1, -1, -1], np.float32, name="scores"),
        ops.parameter([1], np.int64, name="per_class"),
    ]
    constants = [ops.constant(np.float32(value)) for value in thresholds]
    node = ops.non_max_suppression(*inputs, *constants, output_type="i32")
    options = {
        "PERFORMANCE_HINT": "LATENCY",
        "INFERENCE_PRECISION_HINT": "f32",
        "INFERENCE_NUM_THREADS": torch.get_num_threads(),
        "ENABLE_HYPER_THREADING": True,  # or it may use fewer threads than the others
        "ENABLE_CPU_PINNING": False,  # it would pin the thread that everybody shares
    }
    return openvino.Core().compile_model(openvino.Model([node.output(0)], inputs), "CPU", options)


def openvino_nms(boxes: Tensor, scores: Tensor, per_class: int, *thresholds: float) -> Prepared:
    """`thresholds`: of the IoU, of the score and, for Soft-NMS, its sigma."""
    import openvino

    request = _openvino_model(*thresholds).create_infer_request()
    for index, array in enumerate(_feeds(boxes, scores, per_class).values()):
        request.set_input_tensor(index, openvino.Tensor(array))
    return Prepared(partial(request.infer, share_outputs=True), lambda outputs: outputs[0])


def onnxruntime_session(model: Any) -> Any:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()
    return onnxruntime.InferenceSession(
        model.SerializeToString(), options, providers=["CPUExecutionProvider"]
    )


@cache
def _onnxruntime_node(iou_threshold: float, score_threshold: float, classes_last: bool) -> Any:
    import onnx.parser

    arrange = "Transpose <perm = [0, 2, 1]>" if classes_last else "Identity"
    model = onnx.parser.parse_model(f"""
        <ir_version: 8, opset_import: ["" : 17]>
        nms (float[B, N, 4] boxes, float[B, ?, ?] scores, int64[1] per_class) => (int64[K, 3] kept)
        <float[1] iou = {{{iou_threshold:f}}}, float[1] score = {{{score_threshold:f}}}>
        {{
            by_class = {arrange}(scores)
            kept = NonMaxSuppression(boxes, by_class, per_class, iou, score)
        }}
    """)
    return onnxruntime_session(model)


def onnxruntime_nms(
    boxes: Tensor,
    scores: Tensor,
    per_class: int,
    iou_threshold: float,
    score_threshold: float,
    classes_last: bool = False,
) -> Prepared:
    """With `classes_last` the scores are `[B, N, C]`, and the model transposes them."""
    session = _onnxruntime_node(iou_threshold, score_threshold, classes_last)
    call = partial(session.run, ["kept"], _feeds(boxes, scores, per_class))
    return Prepared(call, lambda outputs: outputs[0])
