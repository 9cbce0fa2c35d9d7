"""Starts, in each Python process of a program, what reports on it.

It imports nothing that the program does not until it has something to say, and never raises into
the program. src/shared/programs/probe-folder.ts names the files that it writes.
"""

from __future__ import annotations

import faulthandler
import os
import sys

from .. import events, hooks
from ..imports import install_when_imported, when_imported
from . import blocking, bytecode, children, delays, failures, groups, mpi, output, store

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import MutableMapping
    from types import ModuleType

# A real-time signal, which programs leave alone. stack-dumps.ts has the same number.
STACK_SIGNAL = 60

_hash_seed: int | None = None


def _offer_stacks() -> None:
    """This handler is written in C, so it answers even while the interpreter is stuck in a call."""
    stacks = events.open_file(f"stacks.{os.getpid()}")
    faulthandler.register(STACK_SIGNAL, stacks, all_threads=True)


def drop_pools_seed(variables: MutableMapping[str, str]) -> None:
    """A seed that the pool gave is for one process alone. native/probe/python_start.cc says why."""
    seed = variables.get("PYTHONHASHSEED", "")
    if variables.pop("VITEST_NCCL_HASH_SEED", None) in (seed, f"={seed}"):
        variables.pop("PYTHONHASHSEED", None)


def _take_hash_seed() -> int | None:
    seed = os.environ.get("PYTHONHASHSEED", "")
    drop_pools_seed(os.environ)
    return int(seed) if seed.isdigit() and not sys.flags.ignore_environment else None


def begin_process(is_root: bool = False) -> None:
    if events.event_file:
        seed = "null" if _hash_seed is None else _hash_seed
        events.record_text(f'{{"type":"probed","pid":{os.getpid()},"hashSeed":{seed}}}')
    events.quietly(_offer_stacks)
    events.quietly(delays.offer_lines)
    if not is_root:
        events.quietly(output.separate)


def _watch_calls(c10d: ModuleType) -> None:
    if sys.hexversion < 0x03090000:
        hooks.CALLS.lose("the hook needs Python 3.9 or later")
        return
    from . import calls

    calls.watch(c10d, watches_calls=events.has_file("watch-calls"))


def start() -> None:
    global _hash_seed
    if events.folder:
        return
    events.find_files()
    _hash_seed = _take_hash_seed()
    begin_process()
    os.register_at_fork(after_in_child=begin_process)
    bytecode.bypass_for_imports()
    failures.watch()
    children.watch()
    mpi.watch()
    store.watch()
    when_imported(hooks.C10D, groups.watch)
    install_when_imported(hooks.C10D, hooks.STORE_WAITS, blocking.watch_store)
    install_when_imported(hooks.C10D, hooks.GROUPS, _watch_calls)
