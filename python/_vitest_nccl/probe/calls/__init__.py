"""Reports PyTorch's groups and calls as they are made, and changes none."""

from __future__ import annotations

import os
import sys
from types import ModuleType
from typing import TYPE_CHECKING, Any

from ... import events, hooks
from .. import delays, groups
from . import making, observers, waits
from .operators import Operators

if TYPE_CHECKING:
    from ...protocol import GroupRecord

NCCLS = ("NCCL_", "TORCH_NCCL_")

# What each group is called in this process's events, by PyTorch's name for it.
_numbers: dict[str, int] = {}
_group_count = 0
_watches_calls = False
_operators: Operators | None = None


def count_named_groups() -> int:
    """PyTorch names groups by this count, so ranks that differ in it cannot make another."""
    c10d = sys.modules.get(hooks.C10D)
    return int(c10d._world.group_count) if c10d and hooks.GROUP_COUNT.check() else 0


def mention(group: Any) -> None:
    """Has the report list the group under the running case."""
    if getattr(group, "group_name", None) in _numbers:
        events.record({"type": "used", "group": _numbers[group.group_name]})


def _watch_reconfiguring(kind: Any) -> None:
    original = kind.reconfigure

    def reconfigure(self: Any, *args: Any, **kwargs: Any) -> Any:
        number = _numbers.pop(self.group_name, None)
        if number:
            events.record({"type": "reconfigured", "group": number})
        return original(self, *args, **kwargs)

    kind.reconfigure = reconfigure


def _watch_calls(c10d: ModuleType) -> None:
    global _operators
    torch = sys.modules["torch"]
    events.quietly(events.hold_file)
    observers.start(torch)
    _operators = Operators(torch, _numbers)
    waits.watch(torch)
    if hasattr(c10d.ProcessGroup, "reconfigure"):
        _watch_reconfiguring(c10d.ProcessGroup)
    hooks.CALL_TIMEOUTS.check()
    hooks.NATIVE_THREADS.check()
    hooks.DDP_CHECK.attempt(lambda: waits.watch_ddp_check(torch))


def _on_group(group: Any, record: GroupRecord) -> None:
    global _group_count
    c10d = sys.modules[hooks.C10D]
    world = group if record["isWorld"] else c10d._get_default_group()
    # Registering kernels takes a moment, which a program without groups is spared.
    if _watches_calls and _operators is None:
        hooks.CALLS.attempt(lambda: _watch_calls(c10d))
    if record["isWorld"] and world.size() > 1:
        own = {name: value for name, value in os.environ.items() if name.startswith(NCCLS)}
        events.record({"type": "variables", "variables": own})
        delays.set_rank(world.rank())
    _group_count += 1
    _numbers[group.group_name] = _group_count
    events.record(
        {
            "type": "group",
            "group": _group_count,
            "name": record["name"],
            "description": group.group_desc,
            "madeBy": record["madeBy"],
            "isWorld": record["isWorld"],
            "ranks": record["ranks"],
            "classes": record["classes"],
            "worldRank": world.rank(),
            "worldSize": world.size(),
            "watchesCalls": _watches_calls and not hooks.CALLS.loss,
        }
    )


def watch(c10d: ModuleType, watches_calls: bool) -> None:
    global _watches_calls
    _watches_calls = watches_calls
    groups.listeners.append(_on_group)
    if watches_calls:
        hooks.MAKING.attempt(lambda: making.watch(c10d))
