"""The types of the functions' arguments and results."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats: TypeAlias = NDArray[np.floating[Any]]
Indices: TypeAlias = NDArray[np.int64]

__all__ = ["ArrayLike", "Floats", "Indices"]
