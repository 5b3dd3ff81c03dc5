"""What every translation builds its nodes with.

Where a side may be NaN, compare with `<`: in OpenVINO `NaN > x` is true.
"""

from typing import Any

from onnx_ir import DataType, tensor
from onnxscript import opset18

op: Any = opset18
Value = Any  # a tensor of the graph being built; Python's operators add nodes

INT32_MAX = 2**31 - 1  # OpenVINO computes every int64 as an int32


def constant(numbers: Any, dtype: DataType = DataType.INT64) -> Value:
    return op.Constant(value=tensor(numbers, dtype=dtype))


def compute_type(*inputs: Value) -> DataType:
    narrow = (DataType.FLOAT, DataType.FLOAT16, DataType.BFLOAT16)
    return DataType.FLOAT if all(value.dtype in narrow for value in inputs) else DataType.DOUBLE


def length(values: Value, axis: int = 0) -> Value:
    return op.Gather(op.Shape(values), axis)


def positions(values: Value, axis: int = 0) -> Value:
    """0, 1, 2 and so on, as many as `values` has along the axis."""
    return op.Range(0, length(values, axis), 1)


def column(table: Value, index: int) -> Value:
    return op.Gather(table, index, axis=1)


def where_true(mask: Value) -> Value:
    """The indices of the true entries of a vector."""
    return op.Gather(op.NonZero(mask), 0)
