"""Reports what becomes of a call: that it is waited for, completes, raises or is aborted."""

from __future__ import annotations

import atexit
import sys
import threading
import time
import weakref
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, Literal

from ... import events
from ...errors import WAITED
from . import observers
from .dynamo import outside_dynamo

# Tests may replace this.
_now = time.monotonic


@dataclass
class Pending:
    """The calls behind one of PyTorch's Work objects."""

    calls: list[int]
    is_on_gpu: bool
    # The calls are sends or receives, and their caller went on without waiting.
    is_posted: bool
    # What the observers are told, until the call has returned.
    observed: observers.Call | None = None


class _OfThread(threading.local):
    def __init__(self) -> None:
        # pybind11 gives the caller the same Python object only while that is alive.
        self.latest_work: object = None
        # Sends and receives in a batch, which get one Work at its end.
        self.batch: list[int] = []


_pending: weakref.WeakKeyDictionary[Any, Pending] = weakref.WeakKeyDictionary()
_own = _OfThread()
# How many Work objects on the GPU nobody has waited for, by `is_posted`.
_unwaited_on_gpu = {False: 0, True: 0}
_gpu: Any = None
has_ddp_model = False


def milliseconds(timeout: object) -> float | None:
    return (timeout.total_seconds() * 1000 or None) if isinstance(timeout, timedelta) else None


def noting_errors(function: Any, args: Any, kwargs: Any) -> Any:
    started_at = _now()
    try:
        return function(*args, **kwargs)
    except Exception as error:
        vars(error)[WAITED] = (_now() - started_at) * 1000
        events.record({"type": "raised"})
        raise


def note_gpu(device: Any) -> None:
    global _gpu
    _gpu = device


def calls_behind(work: Any) -> list[int]:
    pending = _pending.get(work)
    return pending.calls if pending else []


def has_posted_on_gpu() -> bool:
    return _unwaited_on_gpu[True] > 0


def _report_stage(pending: Pending, stage: Literal["posted", "awaited", "completed"]) -> None:
    """Most calls have one of these, and this is quicker than the encoder."""
    fields = f'"type": "stage", "calls": {pending.calls}, "stage": "{stage}"'
    events.record_text(f'{{"pid": {events.getpid()}, {fields}}}')


def follow(work: Any, pending: Pending) -> None:
    """The caller is about to get `work`. It is None inside a batch, and for NCCL's blocking calls."""
    _own.latest_work = work
    if work is None:
        _own.batch += pending.calls if pending.is_posted else []
        return
    _pending[work] = pending
    _unwaited_on_gpu[pending.is_posted] += pending.is_on_gpu
    if pending.is_posted:
        _report_stage(pending, "posted")


def _watch_wait(kind: Any) -> None:
    original = kind.wait

    def watch_wait(work: Any, *args: Any, **kwargs: Any) -> Any:
        _own.latest_work = None
        pending = _pending.pop(work, None)
        timeout = (args or kwargs) and milliseconds(args[0] if args else kwargs.get("timeout"))
        if timeout:
            events.record({"type": "timedWait", "timeoutMs": timeout})
        if pending and pending.is_posted:
            _report_stage(pending, "awaited")
        result = noting_errors(wait, (work, *args), kwargs)
        # On the GPU, a wait only makes the current stream wait.
        if pending and pending.is_on_gpu:
            _unwaited_on_gpu[pending.is_posted] -= 1
        elif pending:
            _report_stage(pending, "completed")
        for observer in observers.active:
            observer.waited(pending.calls if pending else [])
        return result

    # By this function's name and first parameter, pybind11 knows that it is no override.
    def wait(self: Any, *args: Any, **kwargs: Any) -> Any:
        return original(self, *args, **kwargs)

    kind.wait = outside_dynamo(watch_wait)


def _watch_batches(kind: Any) -> None:
    original = kind._end_coalescing

    def _end_coalescing(self: Any, *args: Any, **kwargs: Any) -> Any:
        calls, _own.batch = _own.batch, []
        work = original(self, *args, **kwargs)
        if calls and work is not None:
            follow(work, Pending(calls, is_on_gpu=True, is_posted=True))
        return work

    kind._end_coalescing = _end_coalescing


def _watch_abort(owner: type, method: str) -> None:
    """Suites make calls fail, or abort them, on purpose."""
    original = getattr(owner, method)
    # Before abort() existed, _shutdown() did its work, and destroying a group called it too.
    if method == "_shutdown" and hasattr(owner, "abort"):
        return

    def abort(self: Any, *args: Any, **kwargs: Any) -> Any:
        if sys._getframe(1).f_code.co_name != "_shutdown_backend":
            events.record({"type": "raised"})
        return original(self, *args, **kwargs)

    setattr(owner, method, abort)


def _report_idle_gpu(torch: Any) -> None:
    """This function only asks, since a call that has no match would never let a wait end."""
    is_all_waited_for = not any(_unwaited_on_gpu.values())
    if _gpu is not None and is_all_waited_for and torch.cuda.current_stream(_gpu).query():
        events.record({"type": "deviceIdle"})


def watch(torch: Any) -> None:
    native = torch._C._distributed_c10d
    _watch_wait(native.Work)
    _watch_batches(native.ProcessGroup)
    for owner in ("ProcessGroup", "Backend", "ProcessGroupNCCL", "ProcessGroupNCCL2"):
        for method in ("abort", "_abort", "_shutdown"):
            if method in vars(getattr(native, owner, object)):
                _watch_abort(getattr(native, owner), method)
    atexit.register(events.quietly, lambda: _report_idle_gpu(torch))


def watch_ddp_check(torch: Any) -> None:
    """DDP's check of the models is a collective too, and raises on only the ranks whose models differ from rank 0's."""
    original = torch.distributed._verify_params_across_processes

    def verify(*args: Any, **kwargs: Any) -> Any:
        global has_ddp_model
        has_ddp_model = True
        try:
            return original(*args, **kwargs)
        except Exception:
            events.record({"type": "raised"})
            raise

    torch.distributed._verify_params_across_processes = verify
