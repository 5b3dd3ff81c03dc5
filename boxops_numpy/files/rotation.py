"""Stops a run in which rotated boxes would be taken for upright ones, or be compared with them."""

from boxops_numpy.dataset import are_tilted
from boxops_numpy.files.side import Side

_AS_GIVEN = "or pass --as-given"
# Fewer four-cornered polygons in the truth may well be outlines that happen to have four corners.
_FEWEST_TRUTHS = 3


def check_rotation(sides: dict[str, Side], as_given: bool) -> list[str]:
    """Raises `ValueError`, or returns the notes. `sides` maps a role to its side."""
    unread = {role: side for role, side in sides.items() if side.unread_rotation}
    rotated = [role for role, side in sides.items() if side.boxes.corners is not None]
    if unread:
        return [_unread(unread, bool(rotated), as_given)]
    upright = [role for role, side in sides.items() if role not in rotated and len(side.boxes)]
    if not (rotated and upright and are_tilted(sides[rotated[0]].boxes.shapes).any()):
        return []
    mismatch = (
        f"the {rotated[0]}s are rotated boxes, but the {upright[0]}s in "
        f"{sides[upright[0]].source.path} are read as upright ones"
    )
    if not as_given:
        raise ValueError(
            f"{mismatch}. Check --{upright[0]}-layout, {_AS_GIVEN} to match them as they are."
        )
    return [mismatch]


def _unread(sides: dict[str, Side], beside_rotated: bool, as_given: bool) -> str:
    role, side = next(iter(sides.items()))
    finding = f"{side.source.path}: {side.unread_rotation}, but the boxes are read as upright ones"
    are_polygons = all(one.layout == "yolo" for one in sides.values())
    few = are_polygons and list(sides) == ["truth"] and len(side.boxes) < _FEWEST_TRUTHS
    if as_given or (few and not beside_rotated):
        return finding + f". If they are rotated, pass --{role}-layout yolo-obb" * (not as_given)
    if are_polygons:
        options = " ".join(f"--{one}-layout yolo-obb" for one in sides)
        raise ValueError(f"{finding}. Pass {options}, or --as-given to take their bounds.")
    raise ValueError(
        f"{finding}. Convert them to the layout dota or yolo-obb, {_AS_GIVEN} to ignore rotation."
    )
