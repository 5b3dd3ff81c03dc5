"""A small detector through each export path, on images unlike the example's."""

import pytest
import torch
from torch.export import Dim

import boxops
from examples.detector import Detector
from tests.export.runtimes import RUNTIMES, export, runner

pytestmark = pytest.mark.slow

DYNAMIC = ({0: Dim.DYNAMIC, 2: Dim.DYNAMIC, 3: Dim.DYNAMIC},)


class EveryOp(Detector):
    """Also calls each op on the boxes above a score, whose count depends on the data."""

    def forward(self, images):
        boxes, scores = self.predict(images)
        best, labels = scores[0].max(1)
        above = torch.nonzero(best > 0.6)[:, 0]
        few, best, labels = boxes[0][above], best[above], labels[above]
        kept = boxops.nms(few, best, 0.45, fmt="cxcywh")
        return (
            self.nms(boxes, scores),
            self.nms(few[None], scores[:1, above]),
            kept,
            boxops.batched_nms(few, best, labels, 0.45, 10, "cxcywh"),
            boxops.box_iou(few[kept], boxes[0], "cxcywh"),
        )


@pytest.fixture(scope="module")
def model():
    torch.manual_seed(0)
    return EveryOp().eval().requires_grad_(False)


@pytest.fixture(scope="module")
def batches(model):
    """The first is the example; in the last, nothing is found."""
    torch.manual_seed(1)
    batches = [torch.randn(2, 3, 48, 40), torch.randn(4, 3, 96, 120), torch.randn(5, 3, 16, 24)]
    batches.append(torch.zeros(2, 3, 32, 56))
    kept = [len(model(images)[2]) for images in batches]
    assert kept[-1] == 0
    assert len(set(kept)) == len(kept)
    return batches


@pytest.fixture(scope="module")
def program(model, batches):
    return torch.export.export(model, (batches[0],), dynamic_shapes=DYNAMIC)


def assert_detects_alike(exported, model, batches):
    for images in batches:
        torch.testing.assert_close(exported(images), model(images), rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize("capture", [lambda model, _: torch.jit.script(model), torch.jit.trace])
def test_torchscript(capture, model, batches, tmp_path):
    capture(model, batches[0]).save(tmp_path / "model.pt")
    assert_detects_alike(torch.jit.load(tmp_path / "model.pt"), model, batches)


def test_compile_needs_one_graph_for_all_counts(model, batches):
    compiled = torch.compile(model, fullgraph=True, dynamic=True)
    compiled(batches[0])
    with torch.compiler.set_stance("fail_on_recompile"):
        assert_detects_alike(compiled, model, batches)


def test_export_saved_and_loaded(program, model, batches, tmp_path):
    torch.export.save(program, tmp_path / "model.pt2")
    loaded = torch.export.load(tmp_path / "model.pt2").module()
    assert isinstance(loaded(batches[0])[0], boxops.Detections)
    assert_detects_alike(loaded, model, batches)


def test_aot_inductor(program, model, batches, tmp_path):
    path = str(tmp_path / "model.pt2")
    torch._inductor.aoti_compile_and_package(program, package_path=path)
    assert_detects_alike(torch._inductor.aoti_load_package(path), model, batches)


@pytest.fixture(scope="module")
def onnx_model(program):
    return export(program)


@pytest.mark.parametrize("runtime", RUNTIMES)
def test_onnx(runtime, onnx_model, model, batches):
    def flattened(images):
        whole, filtered, *rest = model(images)
        return [*whole, *filtered, *rest]

    assert_detects_alike(runner(onnx_model, runtime), flattened, batches)


def test_exported_unpad_follows_the_counts(model, batches):
    class Unpadded(torch.nn.Module):
        def forward(self, boxes, scores):
            return boxops.unpad(boxops.multiclass_nms(boxes, scores, 0.6, 0.45, fmt="cxcywh"))

    boxes, scores = model.predict(batches[0])
    exported = torch.export.export(Unpadded(), (boxes, scores)).module()
    for inputs in ((boxes, scores), (boxes, scores + 0.1), (boxes, scores * 0)):
        torch.testing.assert_close(exported(*inputs), Unpadded()(*inputs))
