"""Records PyTorch's release, and each of its groups as it is made."""

from __future__ import annotations

import sys

from .. import events, hooks
from . import failures

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from types import ModuleType
    from typing import Any

    from ..protocol import GroupRecord

LONGEST_CHAIN = 16

listeners: list[Callable[[Any, GroupRecord], None]] = []


def _class_of(value: object) -> str:
    return f"{type(value).__module__}.{type(value).__qualname__}"


def _backend_of(group: Any) -> object:
    """The GPU's backend if the group has one. Before PyTorch 2, a group is its own backend."""
    devices = sorted(getattr(group, "_device_types", []), key=lambda device: device.type != "cuda")
    return group._get_backend(devices[0]) if devices else group


def record_torch() -> None:
    torch = sys.modules["torch"]
    code = getattr(torch._C, "_nccl_version", lambda: 0)()
    built_with = f"{code >> 32}.{(code >> 16) & 0xFFFF}.{code & 0xFFFF}" if code else None
    version = str(torch.version.__version__)
    events.append_json("torch", {"version": version, "builtWithNccl": built_with})
    with open("/proc/self/maps") as maps:
        for path in {line.split(maxsplit=5)[-1].strip() for line in maps if "libnccl.so" in line}:
            events.append("libraries", path)


def _record_group(group: Any, ranks: dict[int, int], made_by: str) -> None:
    c10d = sys.modules[hooks.C10D]
    name = c10d._pg_names.get(group)
    # A rank that is not a member gets a placeholder, which has no name.
    if name is None:
        return
    chain = [_backend_of(group)]
    while hasattr(chain[-1], "wrapped_pg") and len(chain) < LONGEST_CHAIN:
        chain.append(getattr(chain[-1], "wrapped_pg"))
    record: GroupRecord = {
        "pid": events.getpid(),
        "name": str(name),
        "madeBy": made_by,
        "isWorld": not c10d.is_initialized() or group is c10d._get_default_group(),
        "ranks": sorted(ranks, key=ranks.__getitem__),
        "classes": [_class_of(link) for link in chain],
    }
    events.append_json("torch", record)
    for listener in listeners:
        listener(group, record)
    # The backend has threads by now, so one more changes nothing for a program that forks.
    events.quietly(failures.answer_questions)


class GroupRanks(dict):  # type: ignore[type-arg]
    """Every way of making a group ends by storing its ranks, so no function needs wrapping."""

    def __setitem__(self, group: object, ranks: dict[int, int]) -> None:
        super().__setitem__(group, ranks)
        made_by = sys._getframe(1).f_code.co_name
        hooks.GROUPS.attempt(lambda: _record_group(group, ranks, made_by))


def _follow_table(c10d: ModuleType) -> None:
    setattr(c10d, "_pg_group_ranks", GroupRanks(c10d._pg_group_ranks))
    if type(c10d._world.pg_group_ranks) is not GroupRanks:
        hooks.GROUPS.lose("PyTorch no longer keeps its groups in _pg_group_ranks")


def watch(c10d: ModuleType) -> None:
    events.quietly(record_torch)
    hooks.GROUPS.attempt(lambda: _follow_table(c10d))
