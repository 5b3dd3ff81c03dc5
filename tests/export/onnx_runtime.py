"""Exporting to ONNX, and running the result."""

import onnx
import onnxruntime
import torch

import boxops


def export(model, inputs=(), **options):
    table = boxops.onnx.translation_table()
    return torch.onnx.export(
        model, inputs, custom_translation_table=table, verbose=False, **options
    ).model_proto


def runner(model):
    """The model as a function of tensors. It must be valid, with standard operators alone."""
    onnx.checker.check_model(model, full_check=True)
    assert {opset.domain for opset in model.opset_import} == {""}
    session = onnxruntime.InferenceSession(model.SerializeToString())

    def run(*inputs):
        feed = {at.name: x.numpy() for at, x in zip(session.get_inputs(), inputs, strict=True)}
        return [torch.from_numpy(output) for output in session.run(None, feed)]

    return run
