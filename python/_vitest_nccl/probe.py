"""Starts, in each Python process of a program, what reports on it.

It imports nothing that the program does not until it has something to say, and any failure of its
own is dropped. src/shared/programs/probe-folder.ts names the files that it writes.
"""

from __future__ import annotations

import faulthandler
import os
import sys

from . import children, events, failures, groups, output
from .imports import when_imported

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import ModuleType

# A real-time signal, which programs leave alone. stack-dumps.ts has the same number.
STACK_SIGNAL = 60

_virtual_gpus = ""


def _offer_stacks() -> None:
    """This handler is written in C, so it answers even while the interpreter is stuck in a call."""
    stacks = events.open_file(f"stacks.{os.getpid()}")
    faulthandler.register(STACK_SIGNAL, stacks, all_threads=True)


def begin_process(is_root: bool = False) -> None:
    global _virtual_gpus
    _virtual_gpus = os.environ.get("VITEST_NCCL_VIRTUAL_DEVICES", _virtual_gpus)
    events.send = None
    events.quietly(_offer_stacks)
    if not is_root:
        events.quietly(output.separate)


def _count_virtual_gpus(cuda: ModuleType) -> None:
    """Until CUDA has started, PyTorch asks NVML, which knows only the real ones."""
    setattr(cuda, "_raw_device_count_nvml", lambda: len(_virtual_gpus.split(",")))


def _watch_calls(c10d: ModuleType) -> None:
    from .calls import watcher

    watcher.start(c10d, watches_calls=events.has_file("watch-calls"))


def _wait_for_stores(rendezvous: ModuleType) -> None:
    from .rendezvous import watch

    watch(rendezvous)


def start(folder: str) -> None:
    if events.folder:
        return
    events.folder = folder
    begin_process()
    os.register_at_fork(after_in_child=begin_process)
    if events.has_file("bypass-bytecode"):
        from .bytecode import bypass_for_imports

        bypass_for_imports()
    failures.watch()
    children.watch()
    when_imported(groups.C10D, groups.watch)
    if sys.hexversion >= 0x03090000:
        when_imported(groups.C10D, _watch_calls)
        when_imported("torch.distributed.rendezvous", _wait_for_stores)
    if "VITEST_NCCL_VIRTUAL_DEVICES" in os.environ:
        when_imported("torch.cuda", _count_virtual_gpus)
