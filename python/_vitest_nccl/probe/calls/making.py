"""Reports that a group is being made. Its members wait for each other before any operator is called."""

from __future__ import annotations

import functools
import inspect
import os
from types import ModuleType
from typing import TYPE_CHECKING, Any, Callable

from ... import events
from .. import delays
from .callers import find_caller, find_main_site, find_site
from .waits import milliseconds, noting_errors

if TYPE_CHECKING:
    from ...protocol import MakingEvent

# These backends' members are threads, or do not exist.
LOCAL_BACKENDS = ("fake", "threaded")

_is_making_group = False


def _name_rendezvous(given: dict[str, Any]) -> str:
    """The file or the port at which a world's members meet, which tells it from another."""
    store = given.get("store")
    while hasattr(store, "underlying_store"):
        store = getattr(store, "underlying_store")
    if store is not None:
        return os.path.basename(str(getattr(store, "path", getattr(store, "port", ""))))
    address = str(given.get("init_method") or "env://").partition("?")[0]
    if address.startswith("env:"):
        return os.environ.get("MASTER_PORT", "")
    return os.path.basename(address.rpartition(":")[2])


def _describe(kind: str, ranks: list[int], given: dict[str, Any]) -> MakingEvent:
    return {
        "type": "making",
        "kind": kind,
        "ranks": [] if given.get("backend") in LOCAL_BACKENDS else ranks,
        "site": find_site(find_caller()) or find_main_site(),
        "timeoutMs": milliseconds(given.get("timeout")),
    }


def _describe_world(given: dict[str, Any]) -> MakingEvent:
    size, rank = given.get("world_size", -1), given.get("rank", -1)
    size = int(os.environ.get("WORLD_SIZE", "0")) if size == -1 else size
    event = _describe("init_process_group", list(range(size)), given)
    rank = int(os.environ.get("RANK", "-1") if rank == -1 else rank)
    event["world"] = {"rank": rank, "id": _name_rendezvous(given)}
    return event


def _describe_group(given: dict[str, Any]) -> MakingEvent:
    ranks = given.get("global_ranks_in_group") if given.get("group_rank") is not None else None
    return _describe("new_group", [int(rank) for rank in ranks or []], given)


def _wrap(c10d: ModuleType, name: str, describe: Callable[[dict[str, Any]], MakingEvent]) -> None:
    original = getattr(c10d, name)
    signature = inspect.signature(original)

    @functools.wraps(original)
    def make(*args: Any, **kwargs: Any) -> Any:
        global _is_making_group
        try:
            given = signature.bind(*args, **kwargs).arguments
            event = None if _is_making_group else describe(given)
        except (TypeError, ValueError):
            # PyTorch will refuse these arguments in its own words.
            event = None
        if not event or len(event["ranks"]) < 2:
            return original(*args, **kwargs)
        events.record(event)
        _is_making_group = True
        try:
            group = noting_errors(original, args, kwargs)
        finally:
            _is_making_group = False
            events.record({"type": "made"})
        if delays.is_on():
            delays.pause(f"after {event['site']}")
        return group

    setattr(c10d, name, make)


def watch(c10d: ModuleType) -> None:
    _wrap(c10d, "init_process_group", _describe_world)
    _wrap(c10d, "_new_process_group_helper", _describe_group)
