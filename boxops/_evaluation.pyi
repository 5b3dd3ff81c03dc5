from collections.abc import Callable
from typing import Any

version: str
MAX_THRESHOLDS: int
FALSE_POSITIVE: int
read_coco: Callable[..., Any] | None  # None in a build without yyjson

def evaluate(**arguments: Any) -> tuple[Any, ...]: ...
def suppress(**arguments: Any) -> tuple[Any, Any]: ...
