"""Makes other libraries' functions run boxops."""

from boxops.patch._routing import Patch

__all__ = ["Patch", "patch_torchvision", "patch_ultralytics"]


def patch_torchvision() -> Patch:
    """Makes torchvision's NMS and its four IoU functions run boxops, in the whole process.

    It also reaches models that exist already, and names imported earlier. Calls that boxops does
    not take stay with torchvision, and so does TorchScript. Call `undo()` on the result, or use it
    in a `with` statement, to end the patch.
    """
    from boxops.patch._torchvision import make_routes

    return Patch("torchvision", make_routes)


def patch_ultralytics() -> Patch:
    """Makes ultralytics' NMS, task-aligned assigners and `batch_probiou` run boxops.

    Each replacement is first compared with the original on a small scene. One warning names any
    that differ, and those are left alone. Otherwise it works like `patch_torchvision`.
    """
    from boxops.patch._ultralytics import make_routes

    return Patch("ultralytics", make_routes)
