"""Hard inputs. Each generator is a plain function of a seeded `numpy.random.Generator`."""

import math

import numpy as np
import torch

FLOATS = (torch.float32, torch.float64, torch.float16, torch.bfloat16)
SIGNED = (torch.int8, torch.int16, torch.int32, torch.int64)
INTEGERS = (*SIGNED, torch.uint8, torch.uint16, torch.uint32, torch.uint64)
FORMATS = ("xyxy", "xywh", "cxcywh")
ROTATED = ("cxcywhr", "xywhr", "xyxyxyxy")
METRICS = ("iou", "ios", "iof", "giou", "diou", "ciou")
ROTATED_METRICS = ("iou", "ios", "iof", "probiou")
LOSSES = ("giou", "diou", "ciou")
SPECIAL = (math.nan, -math.nan, math.inf, -math.inf, 0.0, -0.0, 3e38, -3e38, 1e-44, -1e-44)

# Powers of two for x and y at which areas or coordinates turn denormal, underflow or overflow, or,
# in float64, leave the range of float32.
EXPONENTS = {
    torch.float32: [(e, e) for e in (0, -55, -70, -78, 58, 100)] + [(-145, 100), (105, -135)],
    torch.float64: [(e, e) for e in (0, -55, -150, -540, 122, 506)] + [(-1070, 950), (200, -152)],
}
SCALES = [(dtype, exponents) for dtype in EXPONENTS for exponents in EXPONENTS[dtype]]


def seeded(*seed):
    return np.random.default_rng(seed)


def pick(rng, options):
    options = list(options)
    return options[rng.integers(len(options))]


def _around(centres, sizes):
    return np.concatenate((centres - sizes / 2, centres + sizes / 2), 1)


def _cells(count):
    """The first `count` points of a square lattice."""
    return np.stack(np.divmod(np.arange(count), math.isqrt(count) + 1), 1).astype(float)


def clusters(rng, count, objects=None):
    """What a detector gives: several guesses at each object."""
    objects = objects or count // 8 + 1
    which = rng.integers(objects, size=count)
    centres = rng.uniform(-50, 60 * objects**0.5, (objects, 2))[which]
    sizes = rng.uniform(10, 80, (objects, 2))[which]
    jitter = rng.normal(0, 0.08, (2, count, 2))
    return _around(centres + sizes * jitter[0], sizes * (1 + jitter[1]))


def lattice(rng, count):
    """Small whole numbers that every dtype holds: many boxes are equal or touch, many IoUs tie."""
    corner = rng.integers(0, min(math.isqrt(count) + 2, 100), (count, 2))
    return np.concatenate((corner, corner + rng.integers(0, 7, (count, 2))), 1).astype(float)


def all_sizes(rng, count):
    return _around(rng.normal(0, 100, (count, 2)), 2 ** rng.uniform(-6, 12, (count, 1)))


def equal(rng, count):
    return np.repeat(clusters(rng, 1), count, 0)


def disjoint(rng, count):
    return _around(10 * _cells(count), rng.uniform(1, 9, (count, 2)))


def nested(rng, count):
    return _around(np.zeros((count, 2)), 2 ** rng.uniform(-20, 20, (count, 1)))


def thin(rng, count):
    sizes = np.where(rng.random((count, 1)) < 0.5, [1000, 2], [2, 1000])
    return _around(rng.uniform(0, count / 4, (count, 2)), sizes)


def outlier(rng, count):
    boxes = clusters(rng, count)
    boxes[count // 2 : count // 2 + 1] = [1e12, 1e12, 2e12, 2e12]
    return boxes


def chain(rng, count):
    """A sliding box: under falling scores, each decision depends on the one before."""
    return np.outer(np.arange(count) * rng.uniform(2, 3), [1, 0, 1, 0]) + np.array([0, 0, 10, 10])


def degenerate(rng, count):
    """`clusters` with some boxes empty, inverted on one axis or both, or holding special values."""
    boxes = clusters(rng, count)
    for order in ([0, 1, 0, 3], [0, 1, 0, 1], [2, 1, 0, 3], [0, 3, 2, 1], [2, 3, 0, 1]):
        boxes = np.where(rng.random((count, 1)) < 0.04, boxes[:, order], boxes)
    return np.where(rng.random(boxes.shape) < 0.05, rng.choice(SPECIAL, boxes.shape), boxes)


LAYOUTS = {
    layout.__name__: layout
    for layout in (
        *(clusters, lattice, all_sizes, equal, disjoint),
        *(nested, thin, outlier, chain, degenerate),
    )
}


def boxes(rng, *shape, layout="clusters", dtype=torch.float32, fmt="xyxy"):
    """Boxes `[*shape, 4]`."""
    corners = LAYOUTS[layout](rng, math.prod(shape))
    low, high = corners[:, :2], corners[:, 2:]
    with np.errstate(invalid="ignore"):
        halves = {
            "xyxy": (low, high),
            "xywh": (low, high - low),
            "cxcywh": ((low + high) / 2, high - low),
        }
    return torch.tensor(np.concatenate(halves[fmt], 1)).to(dtype).reshape(*shape, 4)


def in_rotated_format(cxcywhr, fmt):
    """A float64 array of cxcywhr boxes as a tensor in any rotated format."""
    centre, size, degrees = np.split(np.asarray(cxcywhr, float), (2, 4), -1)
    turn = np.exp(-1j * np.radians(degrees))
    offsets = size[..., :1] * [-0.5, 0.5, 0.5, -0.5] + 1j * size[..., 1:] * [-0.5, -0.5, 0.5, 0.5]
    corners = (centre[..., :1] + 1j * centre[..., 1:] + offsets * turn).view(float)
    parts = {
        "cxcywhr": (centre, size, degrees),
        "xywhr": (corners[..., :2], size, degrees),
        "xyxyxyxy": (corners,),
    }
    return torch.tensor(np.concatenate(parts[fmt], -1))


def rotated_boxes(rng, *shape, layout="clusters", dtype=torch.float32, fmt="cxcywhr"):
    """`boxes`, each turned about its centre: a third by quarter turns, a third only a little."""
    upright = boxes(rng, *shape, layout=layout, dtype=torch.float64, fmt="cxcywh").numpy()
    shape = (*shape, 1)
    angles = 90 * rng.integers(-4, 5, shape), rng.normal(30, 5, shape), rng.normal(0, 300, shape)
    degrees = np.choose(rng.integers(3, size=shape), angles)
    return in_rotated_format(np.concatenate((upright, degrees), -1), fmt).to(dtype)


def planted_pairs(rng, pairs, threshold, dtype=torch.float32, offset=0.0, exponents=(0, 0)):
    """Boxes `2i` and `2i + 1` have an IoU within a few last places of `threshold`.

    The second is the first cut down to a corner or a side, or slid along an axis: for a given IoU,
    no two boxes differ more in size or in centre. Different pairs do not meet.
    """
    scale = 2.0 ** np.array(exponents * 2)
    centres = 100 * (_cells(pairs) - math.isqrt(pairs) / 2) + offset
    first = _around(centres, rng.uniform(4, 30, (pairs, 2))) * scale
    first = torch.tensor(first).to(dtype).double().numpy()

    cut, both, slide = 1 - threshold, 1 - threshold**0.5, (1 - threshold) / (1 + threshold)
    sides = np.concatenate((np.diag([cut, cut, -cut, -cut]), np.tile(np.eye(2), 2) * slide))
    corners = both * np.array([[1, 1, 0, 0], [0, 0, -1, -1], [1, 0, 0, -1], [0, 1, -1, 0]])
    moves = rng.choice(np.concatenate((sides, corners)), pairs)
    second = torch.tensor(first + moves * np.tile(first[:, 2:] - first[:, :2], 2)).to(dtype)
    for _ in range(2):
        direction = torch.tensor(rng.integers(-1, 2, moves.shape) * (moves != 0)).to(dtype)
        second = torch.where(direction == 0, second, second.nextafter(direction * math.inf))
    return torch.stack((torch.tensor(first).to(dtype), second), 1).flatten(0, 1)


def with_neighbours(value):
    """A 0-d tensor's value and the floats on either side of it: those that are in [0, 1]."""
    around = value.nextafter(value.new_tensor([-1, value.item(), 2]))
    return [number for number in around.tolist() if 0 <= number <= 1]


SCORES = {
    "random": lambda rng, shape: rng.random(shape),
    "falling": lambda rng, shape: np.linspace(1, 0.1, math.prod(shape)).reshape(shape),
    "rising": lambda rng, shape: np.linspace(0.1, 1, math.prod(shape)).reshape(shape),
    "constant": lambda rng, shape: np.full(shape, 0.5),
    "tied": lambda rng, shape: rng.integers(-2, 9, shape) / 8,
    "special": lambda rng, shape: rng.choice((*SPECIAL, 0.5, -0.5), shape),
    "wide": lambda rng, shape: rng.normal(size=shape) * 2 ** rng.uniform(-140, 120, shape),
    # Far-apart bunches whose members differ only in the last bits of a float32 or a float64.
    "bunched": lambda rng, shape: (
        rng.choice((-1e9, 1e-9, 0.7), shape)
        * (1 + rng.integers(300, size=shape) * rng.choice((2.0**-23, 2.0**-52), shape))
    ),
}


def scores(rng, *shape, kind="random", dtype=torch.float32):
    return torch.tensor(SCORES[kind](rng, shape)).to(dtype)


_EXTREME = (-(2**63), 2**63 - 1, -1, 0, 2**31, -(2**31), 2**32, 2**32 - 1, 2**53, 2**53 + 1)
LABELS = {
    "few": lambda rng, count: rng.integers(3, size=count),
    "one": lambda rng, count: np.full(count, 7),
    "many": lambda rng, count: rng.integers(-40, 40, count),
    "distinct": lambda rng, count: rng.permutation(count),
    "lopsided": lambda rng, count: rng.integers(50, size=count) * (rng.random(count) < 0.1),
    "extreme": lambda rng, count: rng.choice(_EXTREME, count),
    "high_bits": lambda rng, count: rng.integers(-2, 2, count) << rng.choice((32, 62), count),
}


def labels(rng, count, kind="few", dtype=torch.int64):
    return torch.tensor(LABELS[kind](rng, count)).to(dtype)


def _embedded(tensor, steps):
    """The same values, one element into a larger block of junk, `steps[d]` apart along axis d."""
    padded = [size * step + (step > 1) for size, step in zip(tensor.shape, steps, strict=True)]
    block = torch.full((math.prod(padded) + 1,), 77).to(tensor.dtype)[1:].view(padded)
    return block[tuple(slice(step - 1, None, step) for step in steps)].copy_(tensor)


def _reversed_axes(tensor):
    axes = list(range(tensor.dim()))[::-1]
    return tensor.permute(axes).contiguous().permute(axes)


VIEWS = {
    "contiguous": lambda tensor: tensor,
    "offset": lambda tensor: _embedded(tensor, [1] * tensor.dim()),
    "strided": lambda tensor: _embedded(tensor, [3] * tensor.dim()),
    "spaced_rows": lambda tensor: _embedded(tensor, [2] * (tensor.dim() - 1) + [1]),
    "transposed": lambda tensor: tensor.mT.contiguous().mT if tensor.dim() > 1 else tensor,
    "reversed_axes": _reversed_axes,
}
