"""A training loss, compiled and exported."""

import pytest
import torch

import boxops
from tests import generators as make

pytestmark = pytest.mark.slow


class LossOfPositives(torch.nn.Module):
    def forward(self, boxes, scores):
        chosen = boxes[scores > 0.5]
        of_all = boxops.distance_box_iou_loss(boxes, 1.02 * boxes, "mean")  # a count that is known
        return boxops.generalized_box_iou_loss(chosen, 1.01 * chosen, "mean") + of_all


@pytest.mark.parametrize("device", ["cpu", *["cuda"] * torch.cuda.is_available()])
@pytest.mark.parametrize("how", ["compile", "export"])
def test_a_mean_loss_over_a_count_that_depends_on_the_data(how, device):
    # 32 positives are an even number of vectors. With an odd one, a division that Inductor repeats
    # in place for each vector would still come out right.
    boxes = make.boxes(make.seeded(0), 64).to(device)
    scores = torch.arange(64.0, device=device) % 2
    eager = LossOfPositives()
    if how == "compile":
        module = torch.compile(eager, fullgraph=True)
    else:
        module = torch.export.export(eager, (boxes, scores)).module()
    boxes.requires_grad_()
    for values in (scores, 0 * scores):
        ours, expected = module(boxes, values), eager(boxes, values)
        torch.testing.assert_close(ours, expected)
        torch.testing.assert_close(*(torch.autograd.grad(x, boxes) for x in (ours, expected)))
