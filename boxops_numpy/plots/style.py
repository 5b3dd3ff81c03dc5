"""What all plots share. They use no pyplot, and so need no display and change no global state."""

from functools import cache
from typing import Any

from matplotlib import font_manager
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from boxops_numpy.terminal import printable

# Distinct under the common kinds of colour blindness.
BLUE, GREEN, RED, GREY = "#0072b2", "#009e73", "#d55e00", "#888888"

DPI = 120
_LONGEST_LABEL = 32
_FALLBACK_FONTS = ("Noto Sans", "Droid Sans", "WenQuanYi", "Arial Unicode")


def new_axes(width: float, height: float) -> tuple[Figure, Axes]:
    figure = Figure((width, height), dpi=DPI, layout="constrained")
    return figure, figure.add_subplot()


def shortened(label: str) -> str:
    label = printable(label)
    return label if len(label) <= _LONGEST_LABEL else label[: _LONGEST_LABEL - 1] + "…"


@cache
def as_typed() -> dict[str, Any]:
    """Text properties that show a user's label as it is, in any script that has a font here."""
    installed = font_manager.get_font_names()
    fallbacks = sorted(name for name in installed if name.startswith(_FALLBACK_FONTS))
    return {"parse_math": False, "usetex": False, "family": ["DejaVu Sans", *fallbacks]}
