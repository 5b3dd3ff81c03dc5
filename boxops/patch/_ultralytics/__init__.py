"""Finds ultralytics' functions, and routes those whose replacements give the same results."""

import importlib
import inspect
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
import ultralytics

from boxops.patch._routing import Route
from boxops.patch._ultralytics import replacements, suppression, trials


def _find(module: str, name: str) -> Any:
    return getattr(importlib.import_module(f"ultralytics.utils.{module}"), name)


def _function_route(
    module: str, replacement: Callable[..., Any], trial: Callable[[Route], None], name: str
) -> Route:
    route = Route(_find(module, name), replacement)
    trial(route)
    return route


def _assigner_route(name: str, fmt: str) -> Route:
    """The assigners inherit one `forward`, so its replacement looks up each instance's class."""
    kind = _find("tal", name)
    route = Route(inspect.unwrap(kind.forward), replacements.forward)
    replacements.assigner_formats[kind] = fmt
    try:
        trials.try_assigner(route, kind, fmt)
    except Exception:
        del replacements.assigner_formats[kind]
        raise
    return route


_PLAN: dict[str, Callable[[str], Route]] = {
    "non_max_suppression": partial(
        _function_route, "nms", suppression.non_max_suppression, trials.try_nms
    ),
    "batch_probiou": partial(
        _function_route, "metrics", replacements.batch_probiou, trials.try_probiou
    ),
    "TaskAlignedAssigner": partial(_assigner_route, fmt="xyxy"),
    "RotatedTaskAlignedAssigner": partial(_assigner_route, fmt="cxcywhr"),
}


def make_routes() -> list[Route]:
    routes, reasons = {}, []
    replacements.assigner_formats.clear()
    for name, make_route in _PLAN.items():
        try:
            with torch.no_grad(), torch.device("cpu"), torch.autocast("cpu", enabled=False):
                route = make_route(name)
            routes[route.key] = route
        except Exception as error:  # another release may have changed anything
            summary = str(error).partition("\n")[0] or type(error).__name__
            reasons.append(f"{name} ({summary})")
    if reasons:
        warnings.warn(
            f"boxops does not reproduce these parts of ultralytics {ultralytics.__version__}, "
            f"and leaves them alone: {'; '.join(reasons)}",
            stacklevel=4,  # the caller of patch_ultralytics
        )
    return list(routes.values())
