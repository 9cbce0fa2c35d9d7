"""Reports each call whose input has a NaN or an infinity."""

from __future__ import annotations

import time
from collections import Counter
from typing import Any

from ... import events, hooks
from ..calls.observers import Call, Observer
from .arguments import list_buffers
from .unseen import unseen

# Tests may replace this.
_now = time.time


class Values(Observer):
    def __init__(self, torch: Any) -> None:
        self._torch = torch
        self._counts: Counter[tuple[str, str]] = Counter()

    def before(self, call: Call) -> None:
        self._counts[call.operator, call.site] += 1
        hooks.VALUES.attempt(lambda: self._look(call))

    def _look(self, call: Call) -> None:
        with unseen(self._torch):
            faulty = [
                tensor
                for tensor, is_read, _ in list_buffers(self._torch, call)
                # PyTorch has no isfinite for the types of one byte.
                if is_read and tensor.is_floating_point() and tensor.element_size() > 1
                if not tensor.isfinite().all()
            ]
            has_nan = any(tensor.isnan().any() for tensor in faulty)
        if faulty:
            events.record(
                {
                    "type": "nonFinite",
                    "call": {"operator": call.operator, "site": call.site},
                    "value": "a NaN" if has_nan else "an infinity",
                    "count": self._counts[call.operator, call.site],
                    "atMs": _now() * 1000,
                }
            )
