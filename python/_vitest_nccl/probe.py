"""Starts, in each Python process of a program, what reports on it.

It imports nothing that the program does not until it has something to say, and any failure of its
own is dropped. src/shared/programs/probe-folder.ts names the files that it writes.
"""

from __future__ import annotations

import faulthandler
import os
import sys

from . import children, events, failures, groups
from .imports import when_imported

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import ModuleType

# A real-time signal, which programs leave alone. stack-dumps.ts has the same number.
STACK_SIGNAL = 60


def _offer_stacks() -> None:
    """This handler is written in C, so it answers even while the interpreter is stuck in a call."""
    stacks = events.open_file(f"stacks.{os.getpid()}")
    faulthandler.register(STACK_SIGNAL, stacks, all_threads=True)


def _begin_process() -> None:
    events.send = None
    events.quietly(_offer_stacks)
    events.quietly(children.separate_output)


def _count_virtual_gpus(cuda: ModuleType) -> None:
    """Until CUDA has started, PyTorch asks NVML, which knows only the real ones."""
    count = len(os.environ["VITEST_NCCL_VIRTUAL_DEVICES"].split(","))
    setattr(cuda, "_raw_device_count_nvml", lambda: count)


def _watch_calls(c10d: ModuleType) -> None:
    from .calls import watcher

    watcher.start(c10d, watches_calls=events.has_file("watch-calls"))


def start(folder: str) -> None:
    if events.folder:
        return
    events.folder = folder
    _begin_process()
    os.register_at_fork(after_in_child=_begin_process)
    if events.has_file("bypass-bytecode"):
        from .bytecode import bypass_for_imports

        bypass_for_imports()
    failures.watch()
    children.watch()
    when_imported(groups.C10D, groups.watch)
    if sys.hexversion >= 0x03090000:
        when_imported(groups.C10D, _watch_calls)
    if "VITEST_NCCL_VIRTUAL_DEVICES" in os.environ:
        when_imported("torch.cuda", _count_virtual_gpus)
