"""Routes torchvision's `nms`, `batched_nms` and `box_iou` to boxops.

Models and user modules hold references to those functions, taken before or during the patch. So no
name is rebound: each function object gets other code, and later its own code back.
"""

import inspect
from collections.abc import Callable
from types import FunctionType
from typing import Any

import torch
from torch import Tensor

from boxops import _native
from boxops._torch_private import has_tangent, is_transformed
from boxops.overlap import box_iou
from boxops.suppression import batched_nms, nms
from boxops_numpy._formats import ROTATED_FORMATS, box_widths

_FLOATS = frozenset((torch.float16, torch.bfloat16, torch.float32, torch.float64))
_INTEGERS = frozenset((torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64))
_NUMBERS = _FLOATS | _INTEGERS
_WIDTHS = box_widths()
_MOST_DIMENSIONS = 10  # of box_iou's inputs


def _has_kernel(boxes: Tensor, width: int = 4, rank_at_most: int = 2) -> bool:
    return (
        not torch.jit.is_tracing()
        and isinstance(boxes, Tensor)
        and (boxes.is_cpu or (boxes.is_cuda and _native.cuda_failure is None))
        and boxes.dtype in _NUMBERS
        and 2 <= boxes.dim() <= rank_at_most
        and boxes.shape[-1] == width
    )


def _is_column(values: Tensor, boxes: Tensor, dtypes: frozenset[torch.dtype]) -> bool:
    return (
        values.dtype in dtypes
        and values.device == boxes.device
        and values.shape == (boxes.shape[0],)
    )


def _takes_nms(boxes: Tensor, scores: Tensor, iou_threshold: float) -> bool:
    return _has_kernel(boxes) and _is_column(scores, boxes, _FLOATS) and 0 <= iou_threshold <= 1


def _takes_batched_nms(boxes: Tensor, scores: Tensor, idxs: Tensor, iou_threshold: float) -> bool:
    return _takes_nms(boxes, scores, iou_threshold) and _is_column(idxs, boxes, _INTEGERS)


def _takes_box_iou(boxes1: Tensor, boxes2: Tensor, fmt: str) -> bool:
    return (
        fmt in _WIDTHS
        and _has_kernel(boxes1, _WIDTHS[fmt], _MOST_DIMENSIONS)
        and _has_kernel(boxes2, _WIDTHS[fmt], _MOST_DIMENSIONS)
        # The caller may go on to a second derivative or torch.func, which only torchvision has.
        and not (torch.is_grad_enabled() and (boxes1.requires_grad or boxes2.requires_grad))
        and not (has_tangent(boxes1) or has_tangent(boxes2))
        and (torch.compiler.is_compiling() or not is_transformed())
        # torchvision divides integers into the default dtype.
        and (boxes1.dtype in _FLOATS or torch.get_default_dtype() == torch.float32)
    )


def _box_iou_in_torchvisions_dtype(boxes1: Tensor, boxes2: Tensor, fmt: str) -> Tensor:
    iou = box_iou(boxes1, boxes2, fmt)
    return iou.float() if fmt in ROTATED_FORMATS else iou


# The code that torchvision's functions get. It runs with their globals and defaults, and has their
# parameters, because torch.compile remembers those of each function object.
def _nms(boxes: Tensor, scores: Tensor, iou_threshold: float) -> Tensor:
    import boxops

    return boxops.patch._route("nms", boxes, scores, iou_threshold)


def _batched_nms(boxes: Tensor, scores: Tensor, idxs: Tensor, iou_threshold: float) -> Tensor:
    import boxops

    return boxops.patch._route("batched_nms", boxes, scores, idxs, iou_threshold)


def _box_iou(boxes1: Tensor, boxes2: Tensor, fmt: str) -> Tensor:
    import boxops

    return boxops.patch._route("box_iou", boxes1, boxes2, fmt)


_ROUTES: dict[str, tuple[Callable[..., Any], ...]] = {
    "nms": (_nms, _takes_nms, nms),
    "batched_nms": (_batched_nms, _takes_batched_nms, batched_nms),
    "box_iou": (_box_iou, _takes_box_iou, _box_iou_in_torchvisions_dtype),
}
_originals: dict[str, Callable[..., Tensor]] = {}
_patched: list[Any] = []
_requests: set["Patch"] = set()


def _route(name: str, *arguments: Any) -> Tensor:
    _, takes, ours = _ROUTES[name]
    return (ours if takes(*arguments) else _originals[name])(*arguments)


def _apply() -> None:
    import torchvision

    functions = {name: getattr(torchvision.ops.boxes, name) for name in _ROUTES}
    for name, function in functions.items():
        expected = inspect.getargs(_ROUTES[name][0].__code__)
        if inspect.getargs(function.__code__) != expected:
            raise RuntimeError(
                f"cannot patch torchvision {torchvision.__version__}: its {name} must take "
                f"({', '.join(expected.args)}). Call boxops.{name} directly."
            )
    for name, function in functions.items():
        original = FunctionType(
            function.__code__, function.__globals__, name, function.__defaults__
        )
        original.__annotations__ = function.__annotations__
        # `inspect`, and so TorchScript, finds the source through __wrapped__.
        _originals[name] = function.__wrapped__ = original
        function.__code__ = _ROUTES[name][0].__code__
        _patched.append(function)


class Patch:
    """One request for the patch, which lasts until every request is undone."""

    def undo(self) -> None:
        _requests.discard(self)
        while _patched and not _requests:
            function = _patched.pop()
            function.__code__ = function.__wrapped__.__code__
            del function.__wrapped__

    def __enter__(self) -> "Patch":
        return self

    def __exit__(self, *exception: object) -> None:
        self.undo()


def patch_torchvision() -> Patch:
    """Makes torchvision's `nms`, `batched_nms` and `box_iou` run boxops, in the whole process.

    It also reaches models that exist already, and names imported earlier. Calls that boxops does
    not take stay with torchvision, and so does TorchScript. Call `undo()` on the result, or use it
    in a `with` statement, to end the patch.
    """
    if not _patched:
        _apply()
    request = Patch()
    _requests.add(request)
    return request
