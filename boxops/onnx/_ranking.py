"""Sorting. TopK should keep equal keys in their order, but OpenVINO's does not."""

import math

from onnx_ir import DataType

from boxops.onnx._graph import INT32_MAX, Value, compute_type, constant, length, op, positions


def sort(keys: Value, falling: bool = False) -> tuple[Value, Value]:
    """The keys in order, and where each came from. Equal keys come in any order."""
    return op.TopK(keys, op.Shape(keys), largest=int(falling))


def differs_from_previous(values: Value) -> Value:
    """For each entry of a vector. False for the first."""
    previous = op.Gather(values, op.Max(positions(values) - 1, 0))
    return op.Not(op.Equal(values, previous))


def ranking(scores: Value) -> Value:
    """The indices by falling score and then by rising index, NaN last."""
    dtype = compute_type(scores)
    scores = op.Cast(scores, to=dtype)
    is_nan = op.IsNaN(scores)
    falling, order = sort(op.Where(is_nan, constant(-math.inf, dtype), scores), falling=True)
    # Equal scores share a tier. NaN, sorted as -inf, gets one of its own after it.
    tiers = op.CumSum(op.Cast(differs_from_previous(falling), to=DataType.INT64), 0)
    tiers = tiers + op.Cast(op.Gather(is_nan, order), to=DataType.INT64)

    # Sorting by `tier * count + index` settles the ties. That key could overflow 32 bits, so this
    # is a radix sort of the tiers' two digits, which is enough for 1.6 million scores.
    count = op.Max(length(scores), 1)
    base = op.Div(constant(INT32_MAX), count)
    high = op.Div(tiers, base)
    _, by_low = sort((tiers - high * base) * count + order)
    _, by_high = sort(op.Gather(high, by_low) * count + positions(scores))
    return op.Gather(order, op.Gather(by_low, by_high))
