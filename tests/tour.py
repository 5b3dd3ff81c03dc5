"""A few calls that pass through every CUDA kernel and barrier, for tools that make each call slow.

python -m tests.tour cuda
"""

import sys

import torch

import boxops  # noqa: F401
from tests import generators as make
from tests import heads, pairings
from tests.backends import assert_same


def calls_with_answers(half_tile, in_rounds=0):
    """(op, arguments, the CPU's answer), for kernels whose tile is twice `half_tile` boxes.

    `in_rounds` is a number of boxes that NMS takes in rounds, whose kernels have no barriers.
    """
    rng, count = make.seeded(0), 7 * half_tile
    boxes, scores = make.boxes(rng, count), make.scores(rng, count)
    labels, few = make.labels(rng, count), 2 * half_tile - 6
    first, second = (make.boxes(rng, 7, size, layout="lattice") for size in (30, 200))
    rotated = torch.cat((boxes[:few].abs(), 90 * scores[:few, None]), 1)
    gradient, plain = make.scores(rng, 7, 30, 60), (False, 0.0, False, False)
    turned_head = heads.scene(rng, 1, 100, 3, 2, fmt="cxcywhr")
    oriented = False, False, None, "cxcywhr", "probiou"
    calls = [
        ("box_iou", first, second),
        ("box_iou", first.half(), second[:, 1:].double(), "xywh", "giou"),
        ("box_iou", rotated[:40], rotated[:50], "cxcywhr"),
        ("box_iou", rotated[:40], rotated[:50], "xywhr", "probiou"),
        *(
            ("box_iou_backward", gradient[0], rotated[:30], rotated[:60], "cxcywhr", metric, *plain)
            for metric in ("iou", "probiou")
        ),
        ("box_iou_loss", first, second[:, :30], "ciou"),
        (
            "box_iou_backward",
            gradient,
            first,
            second[:, :60],
            "xyxy",
            "diou",
            False,
            0.1,
            False,
            True,
        ),
        ("match_anchors", boxes[: few // 2 + 9], boxes[-600:], 0.7, 0.3, True),
        ("match_task_aligned", *heads.scene(rng, 2, 300, 3, 2), 40, 0.5, 6.0, 60.0, 35),
        ("match_task_aligned", *turned_head, 10, 0.3, 6.0, 0.0, None, "cxcywhr"),
        ("linear_assignment", pairings.costs(rng, 3, 40, 45, kind="crowded")),
        ("linear_assignment", pairings.costs(rng, 8 * half_tile, 5, dtype=torch.float64)),
        ("match_queries", *pairings.head(rng, (2,), 2, 70, 5, 20), 1.0, 5.0, 2.0, "softmax"),
        ("nms", boxes[:few], scores[:few], 0.5),
        ("nms", rotated[:100], scores[:100].double(), 0.5, None, "cxcywhr"),
        ("nms", rotated[:100], scores[:100], 0.5, None, "cxcywhr", "probiou"),
        ("batched_nms", boxes, scores, labels, 0.5),
        ("merge_boxes", boxes[:few], scores[:few], 0.5, labels[:few], "ios", "mean"),
        ("multiclass_nms", boxes[None], make.scores(rng, 1, count, 2), 0.1, 0.5, count, True),
        ("multiclass_nms", rotated[None, :150], scores[None, :150, None], 0.1, 0.5, 99, *oriented),
        ("multiclass_nms", second, make.scores(rng, 7, 200, 9).half(), 0.8, 0.5, 20),
    ]
    if in_rounds:
        calls.append(("nms", make.boxes(rng, in_rounds), make.scores(rng, in_rounds), 0.5))
    return [(op, args, getattr(torch.ops.boxops, op)(*args)) for op, *args in calls]


if __name__ == "__main__":
    for op, args, expected in calls_with_answers(1024, in_rounds=2**17 + 5):
        moved = [value.to(sys.argv[1]) if torch.is_tensor(value) else value for value in args]
        got = getattr(torch.ops.boxops, op)(*moved)
        assert_same(got.cpu() if torch.is_tensor(got) else tuple(x.cpu() for x in got), expected)
        print(op, "agrees with the CPU")
