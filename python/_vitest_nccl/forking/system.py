"""What a fork needs of the kernel, and of the library probe."""

from __future__ import annotations

import ctypes
import itertools
import os
import signal
from typing import TYPE_CHECKING

from .. import events, probe

if TYPE_CHECKING:
    from ..protocol import ProbeLine

SET_DEATH_SIGNAL = 1
SET_SUBREAPER = 36
GET_SUBREAPER = 37

_process = ctypes.CDLL(None)


def prctl(option: int, value: object) -> None:
    _process.prctl(option, value, 0, 0, 0)


def is_subreaper() -> bool:
    answer = ctypes.c_int()
    prctl(GET_SUBREAPER, ctypes.byref(answer))
    return bool(answer.value)


def read_variables() -> dict[str, str]:
    """The variables that a child inherits. os.environ misses what os.putenv and native code have set."""
    entries = ctypes.POINTER(ctypes.c_char_p).in_dll(_process, "environ")
    slots = (entries[index] for index in itertools.count())
    texts = itertools.takewhile(lambda text: text is not None, slots)
    parts = (os.fsdecode(text).partition("=") for text in texts)
    return {name: value for name, _, value in parts if name}


def describe_inheritance() -> list[object]:
    """What a child takes from its parent, besides its folder, variables and descriptors."""
    with open("/proc/self/status") as status, open("/proc/self/limits") as limits:
        fields = ("Umask:", "Uid:", "Gid:", "SigIgn:", "Cpus_allowed:")
        lines = [line for line in status if line.startswith(fields)]
        blocked = signal.pthread_sigmask(signal.SIG_BLOCK, [])
        return [lines, limits.read(), os.getpgrp(), os.nice(0), blocked]


def restart_probes(first_event: ProbeLine | None = None) -> None:
    """The server has no folder, so until now they have written nothing."""
    events.find_files()
    if first_event:
        events.record(first_event)
    _process.vitestNcclRestartProbe()
    probe.begin_process(is_root=first_event is not None)
