"""Export to standard ONNX operators."""

import inspect
from collections.abc import Callable
from importlib.util import find_spec
from typing import Any

import torch

from boxops._torch_private import defaults_of

__all__ = ["translation_table"]

# The exporter does not say which table it was given, so `patch_torchvision` goes by this.
_table_was_made = False


def translation_table() -> dict[Any, Callable[..., Any]]:
    """The `custom_translation_table` for `torch.onnx.export`. Needs opset 18 or later."""
    if find_spec("onnxscript") is None:
        raise ImportError("ONNX export needs onnxscript. Run `pip install 'boxops[onnx]'`.")
    from boxops.onnx._detections import multiclass_nms
    from boxops.onnx._overlap import box_iou
    from boxops.onnx._suppression import batched_nms, nms

    global _table_was_made
    _table_was_made = True
    table = {}
    for translation in (box_iou, nms, batched_nms, multiclass_nms):
        op = getattr(torch.ops.boxops, translation.__name__).default
        table[op] = _checked(op, translation)
    return table


def _checked(op: Any, translation: Callable[..., Any]) -> Callable[..., Any]:
    """Gives `translation` the arguments that it names. The others must be at their defaults."""
    defaults = defaults_of(op)
    translated = inspect.signature(translation).parameters

    def translate(*positional: Any, **named: Any) -> Any:
        arguments = defaults | dict(zip(defaults, positional, strict=False)) | named
        # Capturing the model never ran the op's own checks.
        op(*(_stand_in(name, value) for name, value in arguments.items()))
        for name, value in arguments.items():
            if name not in translated and value != defaults[name]:
                raise ValueError(
                    f"{name} must be {defaults[name]!r} to export {translation.__name__} to ONNX, "
                    f"got {value!r}"
                )
        return translation(*(arguments[name] for name in translated))

    return translate


def _stand_in(name: str, value: Any) -> Any:
    """A tensor for one box, in place of a value of the graph."""
    import onnx_ir as ir
    from onnx_ir.tensor_adapters import to_torch_dtype

    if not isinstance(value, ir.Value) or value.shape is None or value.dtype is None:
        return value
    shape = [1] * len(value.shape)
    if name.startswith("boxes"):
        width = value.shape[-1]
        shape[-1] = width if isinstance(width, int) else 4
    return torch.zeros(shape, dtype=to_torch_dtype(value.dtype), device="cpu")
