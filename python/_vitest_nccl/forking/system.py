"""What a fork needs of the kernel, and of the library probe."""

from __future__ import annotations

import ctypes
import os
from typing import Any

from .. import events, probe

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


def describe_inheritance() -> list[object]:
    """What a child takes from its parent, besides its folder, variables and descriptors."""
    with open("/proc/self/status") as status, open("/proc/self/limits") as limits:
        fields = ("Umask:", "Uid:", "Gid:", "SigIgn:", "Cpus_allowed:")
        lines = [line for line in status if line.startswith(fields)]
        return [lines, limits.read(), os.getpgrp(), os.nice(0)]


def restart_probes(first_event: dict[str, Any] | None = None) -> None:
    """The server has no folder, so until now they have written nothing."""
    events.folder = os.environ["VITEST_NCCL_PROBE_DIR"]
    if first_event:
        events.record(first_event)
    _process.vitestNcclRestartProbe()
    probe.begin_process(is_root=first_event is not None)
