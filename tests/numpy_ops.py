"""`boxops_numpy` dressed up as an op namespace, so that the shared cases can run on it."""

import numpy as np
import torch

import boxops_numpy


def in_place(value):
    """NumPy has no bfloat16, which widens to float32 exactly."""
    if isinstance(value, list):
        return [*map(in_place, value)]
    if not torch.is_tensor(value):
        return value
    return (value.float() if value.dtype == torch.bfloat16 else value).numpy()


def backwards(value):
    """The same numbers with every stride negative, which no tensor has."""
    if isinstance(value, list):
        return [*map(backwards, value)]
    if not isinstance(value, np.ndarray) or value.ndim == 0 or 0 in value.strides:
        return value
    return np.flip(np.flip(value).copy())


class NumpyOps:
    """Calls each function on both forms of its arguments, which must give the same bytes."""

    def __getattr__(self, name):
        function = getattr(boxops_numpy, name)

        def op(*args, **keywords):
            args, keywords = [*map(in_place, args)], {k: in_place(v) for k, v in keywords.items()}
            results = function(*args, **keywords)
            again = function(*map(backwards, args), **keywords)
            if isinstance(results, np.ndarray):
                np.testing.assert_array_equal(results, again, strict=True)
                return torch.from_numpy(results)
            for pair in zip(results, again, strict=True):
                np.testing.assert_array_equal(*pair, strict=True)
            return tuple(map(torch.from_numpy, results))

        return op
