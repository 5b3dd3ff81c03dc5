"""The back ends that the shared cases run on, and how their results are judged."""

import hashlib
import sys
from collections.abc import Callable
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from functools import partial
from unittest import mock

import pytest
import torch
from torch.utils._pytree import tree_leaves

import boxops
import boxops_numpy
from boxops import _native, reference
from boxops_numpy import _core
from tests import harness, pairings
from tests.generators import ROTATED
from tests.numpy_ops import NumpyOps


def assert_same(got, expected):
    """Equal types, shapes and bits, except that any NaN equals any NaN."""
    if isinstance(expected, tuple):
        for pair in zip(got, expected, strict=True):
            assert_same(*pair)
        return
    torch.testing.assert_close(got, expected, rtol=0, atol=0, equal_nan=True)
    zeros = expected == 0
    assert torch.equal(got[zeros].signbit(), expected[zeros].signbit()), "a zero has the wrong sign"


def _storage(tensor):
    """All the bytes that `tensor` is a view of."""
    return tensor.new_empty(0, dtype=torch.uint8).set_(tensor.untyped_storage())


def _fingerprint(value):
    if isinstance(value, list):
        return tuple(map(_fingerprint, value))
    if not torch.is_tensor(value):
        return repr(value)
    packed = value.clone(memory_format=torch.contiguous_format)
    return value.dtype, value.shape, hashlib.sha256(_storage(packed).numpy()).digest()


def _by_autograd(gradient, boxes1, boxes2, fmt, metric, aligned, eps, loss, by_second):
    """What `box_iou_backward` gives: one side's gradient, before it is summed over a broadcast."""
    sides = [boxes1, boxes2]
    wide = any(side.dtype == torch.float64 or not side.is_floating_point() for side in sides)
    own = sides[by_second].to(torch.float64 if wide or fmt in ROTATED else torch.float32)
    shape = gradient.shape if aligned else (*gradient.shape[:-2], own.shape[-2])
    sides[by_second] = own = own.expand(*shape, -1).clone().requires_grad_()
    if loss:
        result = reference.box_iou_loss(*sides, metric, eps)
    else:
        result = reference.box_iou(*sides, fmt, metric, aligned, eps)
    return torch.autograd.grad(result, own, gradient.to(result.dtype))[0]


def ask_oracle(op, *args, **keywords):
    if op == "box_iou_backward":
        return _by_autograd(*args, **keywords)
    with torch.inference_mode():
        return getattr(reference, op)(*args, **keywords)


_answers = {}


def oracle(op, *args, **keywords):
    """The oracle's answer, worked out once for all back ends and memory layouts."""
    key = (op, *keywords, *map(_fingerprint, (*args, *keywords.values())))
    if key not in _answers:
        _answers[key] = ask_oracle(op, *args, **keywords)
    return _answers[key]


def assert_near(got, expected, tolerance, scale=1.0):
    """Indices must be equal. float32 values get at least what a hundred roundings can add up to."""
    if isinstance(expected, tuple):
        for pair in zip(got, expected, strict=True):
            assert_near(*pair, tolerance, scale)
        return
    tolerance = max(tolerance, 1e-5) if expected.dtype == torch.float32 else tolerance
    tolerance *= expected.is_floating_point()
    torch.testing.assert_close(
        got, expected, rtol=tolerance, atol=tolerance * scale, equal_nan=True
    )


def _aligned_with_the_kernels_overlaps(*args, **keywords):
    """The oracle's `match_task_aligned`, where the last bits of an overlap decide a near tie."""

    def overlaps(*sides_and_options, by_the_oracle=reference.box_iou):
        ours = torch.ops.boxops.box_iou(*sides_and_options)
        assert_near(ours, by_the_oracle(*sides_and_options), 1e-6)
        return ours

    with mock.patch.object(reference, "box_iou", overlaps):
        return ask_oracle("match_task_aligned", *args, **keywords)


def judge(result, expected, op, *args, **keywords):
    """The oracle's bits, if it rounds as the kernels do; else near it, with the CPU's bits."""
    words = {value for value in (*args, *keywords.values()) if isinstance(value, str)}
    if op == "box_iou_backward":
        gradient, *_, aligned, _, _, by_second = args
        assert result.shape == expected.shape
        scale = expected.abs().amax(-1, keepdim=True).clamp(min=1)
        assert_near(result / scale, expected / scale, 1e-7 if words & set(ROTATED) else 1e-12)
        if not aligned and gradient.shape[-2 if by_second else -1] > 64:
            return  # torch adds up the runs of a longer sum, in each device's own order
    elif pairings.may_tie(op, words):
        pairings.JUDGES[op](result, expected, *args, **keywords)
    elif op == "soft_nms" and "linear" not in words:
        assert_near(result, expected, 1e-12, scale=1e-30)
    elif op == "match_task_aligned":
        if not result[0].equal(expected[0]):
            expected = _aligned_with_the_kernels_overlaps(*args, **keywords)
        assert_near(result, expected, 1e-12)
    elif "ciou" in words:
        assert_near(result, expected, 1e-12)
    elif words & set(ROTATED):
        assert_near(result, expected, 1e-6)
    else:
        return assert_same(result, expected)
    assert_same(result, BACKENDS[0].run(op, *args, **keywords))


@dataclass(frozen=True)
class Backend:
    id: str
    ops: object  # an op namespace, such as torch.ops.boxops
    device: str = "cpu"
    max_boxes: int | None = None  # in one call; a test with more is skipped
    setup: Callable = nullcontext  # makes a context that is entered around each call
    names: tuple = _native.OPS  # of the ops that it has

    def move(self, value):
        """A copy on the device, with the same strides and offset."""
        if isinstance(value, list):
            return [*map(self.move, value)]
        if not torch.is_tensor(value):
            return value
        memory = _storage(value).to(self.device, copy=True).untyped_storage()
        empty = torch.empty(0, dtype=value.dtype, device=self.device)
        return empty.set_(memory, value.storage_offset(), value.shape, value.stride())

    def fits(self, op, *args):
        if op not in self.names:
            return False
        box_arrays = args[1:3] if op == "box_iou_backward" else args[: 1 if "nms" in op else 2]
        count = sum(
            boxes.shape[:-1].numel() for boxes in tree_leaves(box_arrays) if torch.is_tensor(boxes)
        )
        return self.max_boxes is None or count <= self.max_boxes

    def run(self, op, *args, **keywords):
        """Calls an op on the device, sees that it changed no input, and brings the result back."""
        if not self.fits(op, *args):
            limit = f"takes at most {self.max_boxes} boxes" if op in self.names else f"has no {op}"
            pytest.skip(f"{self.id} {limit}")
        moved = [self.move(value) for value in args]
        with self.setup():
            result = getattr(self.ops, op)(*moved, **keywords)
        for before, after in zip(tree_leaves(args), tree_leaves(moved), strict=True):
            if torch.is_tensor(before):
                assert torch.equal(_storage(after).cpu(), _storage(before)), "an input changed"
        if torch.is_tensor(result):
            return self._fetch(result)
        return tuple(map(self._fetch, result))

    def check(self, op, *args, **keywords):
        """`run`, and the result must be the oracle's."""
        result = self.run(op, *args, **keywords)
        judge(result, oracle(op, *args, **keywords), op, *args, **keywords)
        return result

    def check_against_cpu(self, op, *args):
        """`run`, for an input on which the oracle's rounding may lead to another answer."""
        result = self.run(op, *args)
        assert_same(result, BACKENDS[0].run(op, *args))
        return result

    def _fetch(self, result):
        assert result.device.type == self.device and result.is_contiguous()
        return result.cpu()


@contextmanager
def cpu_settings(target, threads):
    """The threads share even the smallest work."""
    before = boxops.build_info()
    boxops.set_simd_target(target)
    torch.set_num_threads(threads)
    _core.always_share(True)
    try:
        yield
    finally:
        _core.always_share(False)
        boxops.set_simd_target(before["simd_target"])
        torch.set_num_threads(before["threads"])


BACKENDS = [
    Backend(f"{target}-{threads}t", torch.ops.boxops, setup=partial(cpu_settings, target, threads))
    for target in boxops.build_info()["simd_targets"]
    for threads in (1, 3)
]
_NUMPY_OPS = tuple(name for name in _native.OPS if name in boxops_numpy.__all__)
BACKENDS.append(Backend("numpy", NumpyOps(), names=_NUMPY_OPS))
if sys.platform == "linux":
    BACKENDS.append(
        Backend(
            "harness",
            torch.ops.boxops_harness,
            max_boxes=3000,
            setup=harness.running,
            names=_native.GPU_OPS,
        )
    )
if torch.cuda.is_available():
    BACKENDS.append(Backend("cuda", torch.ops.boxops, device="cuda"))


def as_parameters(backends):
    """For pytest, whose `-m "not slow"` then keeps to the widest target, with threads."""
    return [
        pytest.param(one, id=one.id, marks=() if one is BACKENDS[1] else pytest.mark.slow)
        for one in backends
    ]
