"""Ways to change one thing about a case: its inputs, an option, or how users reach the function."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import torch
from torch import Tensor

import boxops
from bench.case import Arguments, Case, Function

Variation = Callable[[Case], Case]


def named(name: str, **changes: Any) -> Variation:
    return lambda case: replace(case, name=f"{case.name}, {name}", **changes)


def of_inputs(name: str, change: Callable[..., Arguments]) -> Variation:
    return lambda case: named(name, inputs=lambda: [change(*one) for one in case.inputs()])(case)


def _is_floats(value: Any) -> bool:
    return isinstance(value, Tensor) and value.is_floating_point()


def _each_tensor(change: Callable[[Tensor], Tensor], *arguments: Any) -> Arguments:
    return tuple(
        change(value.detach()).requires_grad_(value.requires_grad) if _is_floats(value) else value
        for value in arguments
    )


def _each_box_array(change: Callable[[Tensor], Tensor], *arguments: Any) -> Arguments:
    return _each_tensor(lambda one: change(one) if one.shape[1:][-1:] == (4,) else one, *arguments)


def _strided(tensor: Tensor) -> Tensor:
    """The same values in every other element."""
    return torch.stack([tensor, tensor], -1)[..., 0]


def _transposed(tensor: Tensor) -> Tensor:
    return tensor.mT.contiguous().mT if tensor.dim() > 1 else tensor


def _normalised(*arguments: Any) -> Arguments:
    return _each_box_array(lambda boxes: boxes / 2_048, *arguments)


def with_argument(name: str, position: int, value: Any) -> Variation:
    return of_inputs(name, lambda *given: (*given[:position], value, *given[position + 1 :]))


def in_format(fmt: str) -> Variation:
    """Only boxops reads that format: the peers and the check get the corners."""

    def converted(in_fmt: str, out_fmt: str) -> Callable[..., Arguments]:
        return partial(_each_box_array, partial(boxops.box_convert, in_fmt=in_fmt, out_fmt=out_fmt))

    def vary(case: Case) -> Case:
        case = of_inputs(fmt, converted("xyxy", fmt))(case)
        operation = replace(case.operation, call=partial(case.operation.call, fmt=fmt))
        return replace(case, operation=operation, as_plain=converted(fmt, "xyxy"))

    return vary


def _compiled(function: Function) -> Function:
    torch.compiler.reset()  # past a few recompilations torch would run it eagerly
    return torch.compile(function, fullgraph=True)


def _torchvisions(function: Function) -> Function:
    import torchvision

    return getattr(torchvision.ops, function.__name__)


LAYOUTS = [
    of_inputs("strided", partial(_each_tensor, _strided)),
    of_inputs("transposed", partial(_each_tensor, _transposed)),
]
FLOATS = [
    of_inputs(name, partial(_each_tensor, partial(Tensor.to, dtype=getattr(torch, name))))
    for name in ("float64", "float16", "bfloat16")
]
INTEGERS = [
    of_inputs(name, partial(_each_box_array, partial(Tensor.to, dtype=getattr(torch, name))))
    for name in ("int16", "int32", "int64")
]
NORMALISED = of_inputs("normalised", _normalised)
FORMATS = [in_format("xywh"), in_format("cxcywh")]

AS_OP = named("torch.ops", way_in=lambda function: getattr(torch.ops.boxops, function.__name__))
CAPTURED = [named("TorchScript", way_in=torch.jit.script), named("torch.compile", way_in=_compiled)]
PATCHED = named("patched torchvision", way_in=_torchvisions, context=boxops.patch_torchvision)
