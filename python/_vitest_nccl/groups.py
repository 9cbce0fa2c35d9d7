"""Records PyTorch's release, and each of its groups as it is made."""

from __future__ import annotations

import sys

from . import events, failures

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from types import ModuleType
    from typing import Any

C10D = "torch.distributed.distributed_c10d"
LONGEST_CHAIN = 16

# Called with each group, its members and its backend's classes.
listeners: list[Callable[[Any, list[int], list[str]], None]] = []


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


def _record_group(group: Any, ranks: dict[int, int]) -> None:
    name = sys.modules[C10D]._pg_names.get(group)
    # A rank that is not a member gets a placeholder, which has no name.
    if name is None:
        return
    chain = [_backend_of(group)]
    while hasattr(chain[-1], "wrapped_pg") and len(chain) < LONGEST_CHAIN:
        chain.append(getattr(chain[-1], "wrapped_pg"))
    members = sorted(ranks, key=ranks.__getitem__)
    classes = [_class_of(link) for link in chain]
    events.append_json("torch", {"name": str(name), "ranks": members, "chain": classes})
    for listener in listeners:
        listener(group, members, classes)
    # The backend has threads by now, so one more changes nothing for a program that forks.
    failures.answer_questions()


class GroupRanks(dict):  # type: ignore[type-arg]
    """Every way of making a group ends by storing its ranks, so no function needs wrapping."""

    def __setitem__(self, group: object, ranks: dict[int, int]) -> None:
        super().__setitem__(group, ranks)
        events.quietly(lambda: _record_group(group, ranks))


def watch(c10d: ModuleType) -> None:
    events.quietly(record_torch)
    setattr(c10d, "_pg_group_ranks", GroupRanks(c10d._pg_group_ranks))
