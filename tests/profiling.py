"""Which of boxops' ops a piece of code runs."""

from contextlib import contextmanager

import torch


@contextmanager
def expect_ops(*names):
    """Asserts that these boxops ops run in the block, and no others."""
    with torch.autograd.profiler.profile() as profile:
        yield
    ran = {event.name for event in profile.function_events if event.name.startswith("boxops::")}
    assert {name.removesuffix("_no_grad") for name in ran} == {f"boxops::{name}" for name in names}
