"""Reports on the data of PyTorch's calls. It makes no call of its own, and the engine judges."""

from __future__ import annotations

from typing import Any

from ... import hooks
from ..calls.observers import Observer
from . import replicas
from .buffers import Buffers
from .values import Values


def start(torch: Any) -> list[Observer]:
    buffers: list[Observer] = []
    hooks.REPLICAS.attempt(lambda: replicas.watch(torch))
    hooks.BUFFERS.attempt(lambda: buffers.append(Buffers(torch)))
    return [Values(torch), *buffers]
