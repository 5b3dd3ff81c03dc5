from typing import Any

version: str
MAX_THRESHOLDS: int
FALSE_POSITIVE: int

def evaluate(**arguments: Any) -> tuple[Any, ...]: ...
def suppress(**arguments: Any) -> tuple[Any, Any]: ...
