"""Exporting to ONNX, and running the result."""

import onnx
import torch

import boxops
from tests.peers import require

RUNTIMES = ("onnxruntime", "openvino")


def export(model, inputs=(), **options):
    """The model must come out valid, with standard operators alone."""
    table = boxops.onnx.translation_table()
    exported = torch.onnx.export(
        model, inputs, custom_translation_table=table, verbose=False, **options
    ).model_proto
    onnx.checker.check_model(exported, full_check=True)
    assert {opset.domain for opset in exported.opset_import} == {""}
    return exported


def _in_onnxruntime(onnxruntime, model):
    session = onnxruntime.InferenceSession(model)
    names = [value.name for value in session.get_inputs()]
    return lambda arrays: session.run(None, dict(zip(names, arrays, strict=True)))


def _in_openvino(openvino, model):
    core = openvino.Core()
    settings = {"INFERENCE_PRECISION_HINT": "f32", "ENABLE_CPU_PINNING": False}
    compiled = core.compile_model(core.read_model(model), "CPU", settings)
    return lambda arrays: compiled(arrays).to_tuple()


def runner(model, runtime="onnxruntime"):
    """The model as a function of tensors."""
    load = _in_openvino if runtime == "openvino" else _in_onnxruntime
    run = load(require(runtime), model.SerializeToString())
    return lambda *inputs: list(map(torch.from_numpy, run([x.numpy() for x in inputs])))
