"""Reports the processes that multiprocessing starts."""

from __future__ import annotations

import os

from . import events
from .imports import when_imported

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import ModuleType
    from typing import Any

# What the process that is being started is called. A forked child finds it here.
_starting: dict[str, Any] | None = None


def _describe(process: Any) -> dict[str, Any]:
    """torch.multiprocessing.spawn passes each its index."""
    target = getattr(process, "_target", None)
    is_torch = getattr(target, "__module__", None) == "torch.multiprocessing.spawn"
    index = process._args[1] if is_torch else None
    return {"type": "named", "name": str(process.name), "index": index}


def _watch_processes(module: ModuleType) -> None:
    start, exitcode = module.BaseProcess.start, module.BaseProcess.exitcode

    def start_and_report(self: Any) -> None:
        global _starting
        _starting = named = {**_describe(self), "parent": os.getpid()}
        try:
            start(self)
        finally:
            _starting = None
        events.record({**named, "pid": self.pid})

    def read_exitcode(self: Any) -> Any:
        status = exitcode.fget(self)
        if status and not vars(self).get("_vitest_nccl_was_read"):
            vars(self)["_vitest_nccl_was_read"] = True
            events.record({"type": "statusRead", "pid": self.pid})
        return status

    module.BaseProcess.start = start_and_report
    module.BaseProcess.exitcode = property(read_exitcode)


def _introduce_forked() -> None:
    """It may print or fail before its parent runs again."""
    global _starting
    if _starting:
        events.record(_starting)
    _starting = None


def _watch_continuous_tests(harness: ModuleType) -> None:
    """Their workers outlive each case."""
    run = harness.MultiProcContinuousTest._run_test_given_id.__func__

    def run_and_report(cls: type, *args: Any, **kwargs: Any) -> None:
        try:
            run(cls, *args, **kwargs)
        except BaseException as error:
            if type(error).__name__ in ("SkipTest", "SystemExit"):
                events.record({"type": "done", "isSkipped": True})
            raise
        events.record({"type": "done", "isSkipped": False})

    harness.MultiProcContinuousTest._run_test_given_id = classmethod(run_and_report)


def watch() -> None:
    os.register_at_fork(after_in_child=_introduce_forked)
    when_imported("multiprocessing.process", _watch_processes)
    when_imported("torch.testing._internal.common_distributed", _watch_continuous_tests)
