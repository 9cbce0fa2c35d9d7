"""Keeps torch.compile away from the hooks."""

from __future__ import annotations

import sys
from typing import Any


def _skip_frame(function: Any) -> None:
    """Dynamo leaves this function's own frame alone."""
    frames = sys.modules["torch"]._C._dynamo.eval_frame
    if hasattr(frames, "skip_code"):
        frames.skip_code(function.__code__)
    else:
        action = frames._FrameAction.SKIP
        frames.set_code_exec_strategy(function.__code__, frames._FrameExecStrategy(action, action))


def outside_dynamo(function: Any) -> Any:
    """Dynamo would compile it after a graph break. Importing Dynamo takes seconds."""
    disabled = None

    def call(*args: Any, **kwargs: Any) -> Any:
        nonlocal disabled
        if disabled is None:
            dynamo = sys.modules.get("torch._dynamo")
            if not hasattr(dynamo, "disable"):
                return function(*args, **kwargs)
            disabled = getattr(dynamo, "disable")(function)
        return disabled(*args, **kwargs)

    _skip_frame(call)
    return call
