"""How many threads the functions of this package use."""

import operator

from boxops_numpy import _core

_MOST_THREADS = 1024


def set_num_threads(count: int) -> None:
    """Sets the most threads that one call uses, in the whole process. No result changes."""
    if not 1 <= operator.index(count) <= _MOST_THREADS:
        raise ValueError(f"count must be from 1 to {_MOST_THREADS}, got {count}")
    _core.set_threads(count)


def get_num_threads() -> int:
    """What was set; else that of torch, if imported; else `OMP_NUM_THREADS`, or all cores."""
    return _core.threads()
