"""Reports the exception that ends a process or its task, and when asked where it stands."""

from __future__ import annotations

import os
import sys

from .. import events, hooks
from ..imports import when_imported
from .blocking import describe_wait

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import FrameType, ModuleType
    from typing import Any

    from ..protocol import PythonState

# Where launchers catch what the user's code raised, and whether the process then exits.
CATCHERS = {
    ("multiprocessing/process.py", "_bootstrap"): True,
    ("multiprocessing/spawn.py", "_wrap"): True,
    ("_internal/common_distributed.py", "run_test"): True,
    ("_internal/common_distributed.py", "_worker_loop"): False,
    ("multiprocessing/pool.py", "__init__"): False,
    ("futures/process.py", "__init__"): False,
}

_answering_pid = 0


def _report(error: BaseException, is_final: bool) -> None:
    from ..errors import describe_failure

    events.record({"type": "failed", "error": describe_failure(error), "isFinal": is_final})


def _report_if_caught(error: object, frame: FrameType | None) -> None:
    while frame and frame.f_globals.get("__name__") == "traceback":
        frame = frame.f_back
    if frame and isinstance(error, BaseException):
        place = ("/".join(frame.f_code.co_filename.split("/")[-2:]), frame.f_code.co_name)
        if place in CATCHERS:
            _report(error, CATCHERS[place])


def _watch_formatting(traceback: ModuleType) -> None:
    """Every launcher formats the exception, to print it or to pass it to the parent."""
    original = traceback.TracebackException.__init__

    def __init__(self: Any, *args: Any, **kwargs: Any) -> None:
        caller = sys._getframe(1)
        # The function calls itself for the exceptions that led to this one.
        if len(args) > 1 and caller.f_code is not original.__code__:
            events.quietly(lambda: _report_if_caught(args[1], caller))
        original(self, *args, **kwargs)

    traceback.TracebackException.__init__ = __init__


def watch() -> None:
    original = sys.excepthook

    def excepthook(kind: type[BaseException], error: BaseException, traceback: Any) -> None:
        original(kind, error, traceback)
        # An interactive session goes on.
        if not (hasattr(sys, "ps1") or sys.flags.inspect):
            events.quietly(lambda: _report(error, True))

    sys.excepthook = excepthook
    when_imported("traceback", _watch_formatting)
    when_imported("multiprocessing.process", lambda _: hooks.CHILD_ERRORS.check())
    when_imported("multiprocessing.pool", lambda _: hooks.POOL_ERRORS.check())
    when_imported("concurrent.futures.process", lambda _: hooks.EXECUTOR_ERRORS.check())
    when_imported("torch.multiprocessing.spawn", lambda _: hooks.TORCH_SPAWN.check())


def answer_questions() -> None:
    """The main thread is stuck when the pool asks, so another answers."""
    global _answering_pid
    if _answering_pid == os.getpid():
        return
    _answering_pid = os.getpid()
    from ..errors import describe_threads, exceptions_in_flight

    path = f"{events.folder}/ask.{_answering_pid}"
    os.mkfifo(path)
    questions, read = os.open(path, os.O_RDWR), os.read

    def answer() -> None:
        while read(questions, 1):
            found: PythonState = {
                "python": describe_threads(),
                "exceptions": exceptions_in_flight(),
                "wait": describe_wait(),
            }
            events.append_json(f"answers.{_answering_pid}", found)

    events.start_thread(lambda: events.quietly(answer))
