"""Fast, exact box arithmetic for object detection."""

from boxops_numpy import _native  # noqa: F401
