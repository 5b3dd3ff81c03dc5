"""The table of box formats, for both packages. It is a function so that TorchScript can read it."""


def box_widths() -> dict[str, int]:
    """How many numbers make a box in each format. More than 4 make a rotated one."""
    return {"xyxy": 4, "xywh": 4, "cxcywh": 4, "cxcywhr": 5, "xywhr": 5, "xyxyxyxy": 8}


def box_width(name: str, fmt: str) -> int:
    """That of `fmt`, which is the argument called `name`."""
    widths = box_widths()
    if fmt not in widths:
        choices = [f"'{known}'" for known in widths]
        listed = ", ".join(choices[:-1])
        raise ValueError(f"{name} must be {listed} or {choices[-1]}, got '{fmt}'")
    return widths[fmt]


UPRIGHT_FORMATS = tuple(fmt for fmt, width in box_widths().items() if width == 4)
ROTATED_FORMATS = tuple(fmt for fmt, width in box_widths().items() if width > 4)
