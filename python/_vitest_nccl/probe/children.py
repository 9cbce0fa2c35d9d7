"""Reports the processes that multiprocessing starts."""

from __future__ import annotations

import os

from .. import events, hooks
from ..imports import install_when_imported, when_imported

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import ModuleType
    from typing import Any

    from ..protocol import NamedLine

# What the process that is being started is called. A forked child finds it here.
_starting: NamedLine | None = None


def _describe(process: Any) -> NamedLine:
    """torch.multiprocessing.spawn passes each its index."""
    target = process._target if hooks.CHILD_NAMES.check(process=process) else None
    is_torch = getattr(target, "__module__", None) == "torch.multiprocessing.spawn"
    index = process._args[1] if is_torch else None
    return {"type": "named", "parent": os.getpid(), "name": str(process.name), "index": index}


def _watch_processes(module: ModuleType) -> None:
    start, exitcode = module.BaseProcess.start, module.BaseProcess.exitcode

    def start_and_report(self: Any) -> None:
        global _starting
        # multiprocessing refuses this itself, and has dropped the target by now.
        if self.pid is not None:
            return start(self)  # type: ignore[no-any-return]
        _starting = named = _describe(self)
        try:
            start(self)
        finally:
            _starting = None
        events.record(named, self.pid)

    def read_exitcode(self: Any) -> Any:
        status = exitcode.fget(self)
        if status and not vars(self).get("_vitest_nccl_was_read"):
            vars(self)["_vitest_nccl_was_read"] = True
            events.record({"type": "statusRead"}, self.pid)
        return status

    module.BaseProcess.start = start_and_report
    module.BaseProcess.exitcode = property(read_exitcode)


def _introduce_forked() -> None:
    """A forked child may print or fail before its parent runs again."""
    global _starting
    if _starting:
        events.record(_starting)
    _starting = None


def find_continuous_class(harness: ModuleType) -> Any:
    """PyTorch 2.8 and earlier spell it in another way."""
    return getattr(harness, "MultiProcContinuousTest", None) or harness.MultiProcContinousTest


def _watch_continuous_tests(harness: ModuleType) -> None:
    """These classes' workers outlive each case. Before PyTorch 2.8 the class starts none."""
    kind = find_continuous_class(harness)
    if not hasattr(kind, "_run_test_given_id"):
        return
    run = kind._run_test_given_id.__func__

    def run_and_report(cls: type, *args: Any, **kwargs: Any) -> None:
        try:
            run(cls, *args, **kwargs)
        except BaseException as error:
            if type(error).__name__ in ("SkipTest", "SystemExit"):
                events.record({"type": "done", "isSkipped": True})
            raise
        events.record({"type": "done", "isSkipped": False})

    kind._run_test_given_id = classmethod(run_and_report)


def watch() -> None:
    os.register_at_fork(after_in_child=_introduce_forked)
    when_imported("multiprocessing.process", _watch_processes)
    install_when_imported(hooks.HARNESS, hooks.TEST_CLASSES, _watch_continuous_tests)
