"""Which of a call's tensors it reads, and which it writes."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from ..calls.observers import Call


def list_plain(torch: Any, value: object) -> Iterator[Any]:
    """The tensors in it that have memory of their own."""
    if isinstance(value, (list, tuple)):
        for each in value:
            yield from list_plain(torch, each)
    elif type(value) in (torch.Tensor, torch.nn.Parameter):
        tensor: Any = value
        if tensor.layout is torch.strided and not tensor.is_nested and tensor.numel():
            yield tensor


def _find_use(call: Call, name: str) -> tuple[bool, bool]:
    if call.operator == "barrier":
        return False, False
    if name.startswith("output") or call.operator.startswith("recv"):
        return False, True
    if name.startswith("input") or call.operator == "send":
        return True, False
    is_root = call.arguments.get("root_rank") == call.group.rank()
    if call.operator == "broadcast_":
        return is_root, not is_root
    return True, is_root or call.operator != "reduce_"


def list_buffers(torch: Any, call: Call) -> Iterator[tuple[Any, bool, bool]]:
    """Each tensor, whether the call reads it, and whether it writes it."""
    for name, value in call.arguments.items():
        for tensor in list_plain(torch, value) if name != "sparse_indices" else ():
            yield (tensor, *_find_use(call, name))
