"""Reports PyTorch's groups and calls as they are made, and never holds or changes one.

src/shared/protocol/watched-calls.ts has the type of each event.
"""

from __future__ import annotations

import functools
import inspect
import os
import sys
import threading
import time
from datetime import timedelta
from types import FrameType, ModuleType
from typing import Any, Callable

from . import events, groups
from .errors import WAITED, describe_error
from .paths import is_project_file

# In the order of c10d::ReduceOp::RedOpType.
REDUCTIONS = ["sum", "avg", "product", "min", "max", "band", "bor", "bxor", "premul_sum"]
# Their members are threads, or do not exist.
LOCAL_BACKENDS = ("fake", "threaded")

# Tests may replace these.
_now, _get_ident = time.monotonic, threading.get_ident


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


def _milliseconds(timeout: object) -> float | None:
    return (timeout.total_seconds() * 1000 or None) if isinstance(timeout, timedelta) else None


def _is_background_thread() -> bool:
    """Threads that Python did not start, such as autograd's, act for the main one."""
    ident = _get_ident()
    return ident != threading.main_thread().ident and any(
        thread.ident == ident and type(thread).__name__ != "_DummyThread"
        for thread in threading.enumerate()
    )


class CallWatcher:
    def __init__(self) -> None:
        self._report = events.report
        self._watches_calls = False
        self._root = os.getcwd() + os.sep
        self._torch: Any = None
        self._c10d: Any = None
        self._library: Any = None
        self._ids: dict[str, int] = {}
        self._group_count = 0
        self._is_making_group = False

    @property
    def named_groups(self) -> int:
        """PyTorch names groups by this count, so ranks that differ in it cannot make another."""
        return int(getattr(getattr(self._c10d, "_world", None), "group_count", 0))

    def mention(self, group: Any) -> None:
        """Has the report list the group under the running case."""
        if getattr(group, "group_name", None) in self._ids:
            self._report({"type": "used", "group": self._ids[group.group_name]})

    def _give_up(self, error: Exception) -> None:
        if self._watches_calls:
            self._watches_calls = False
            reason = f"PyTorch's private parts have moved ({type(error).__name__}: {error})"
            self._report({"type": "unwatched", "reason": reason})

    def start(self, c10d: ModuleType, watches_calls: bool) -> None:
        self._watches_calls = watches_calls
        groups.listeners.append(self._on_group)
        self._torch, self._c10d = sys.modules["torch"], c10d
        try:
            if type(c10d._world.pg_group_ranks) is not groups.GroupRanks:
                raise LookupError("PyTorch no longer keeps its groups in _pg_group_ranks")
            if self._watches_calls:
                self._watch_making("init_process_group", self._members_of_world)
                self._watch_making("_new_process_group_helper", self._members_of_group)
        except Exception as error:
            self._give_up(error)

    def _on_group(self, group: Any, ranks: list[int], classes: list[str]) -> None:
        try:
            world = self._c10d._get_default_group()
            self._group_count += 1
            self._ids[group.group_name] = self._group_count
            self._report(
                {
                    "type": "group",
                    "group": self._group_count,
                    "name": str(group.group_name),
                    "description": "world" if group is world else group.group_desc,
                    "ranks": ranks,
                    "classes": classes,
                    "worldRank": world.rank(),
                    "worldSize": world.size(),
                    "watchesCalls": self._watches_calls,
                }
            )
            # Registering kernels takes a moment, which a file without groups is spared.
            if self._watches_calls and self._library is None:
                self._watch_operators()
                self._watch_waits()
                self._watch_ddp_check()
        except Exception as error:
            self._give_up(error)

    def _site(self) -> str:
        """The user's innermost line. Autograd's threads have none, and take the main thread's."""
        frames: list[FrameType | None] = [sys._getframe(1)]
        if _get_ident() != threading.main_thread().ident:
            frames.append(sys._current_frames().get(threading.main_thread().ident or 0))
        for frame in frames:
            while frame:
                path = frame.f_code.co_filename
                if is_project_file(path) or frame.f_code.co_name.startswith("test"):
                    return f"{path.removeprefix(self._root)}:{frame.f_lineno}"
                frame = frame.f_back
        return "a fixture or library"

    def _members_of_world(self, given: dict[str, Any]) -> list[int]:
        size = given.get("world_size", -1)
        size = int(os.environ.get("WORLD_SIZE", "0")) if size == -1 else size
        return [] if given.get("backend") in LOCAL_BACKENDS else list(range(size))

    def _members_of_group(self, given: dict[str, Any]) -> list[int]:
        is_real = given.get("backend") not in LOCAL_BACKENDS
        is_member = is_real and given.get("group_rank") is not None
        return list(given.get("global_ranks_in_group") or []) if is_member else []

    def _describe_making(self, name: str, given: dict[str, Any]) -> dict[str, Any]:
        facts = {"site": self._site(), "timeoutMs": _milliseconds(given.get("timeout"))}
        if name != "init_process_group":
            return {**facts, "kind": "new_group"}
        rank = given.get("rank", -1)
        rank = int(os.environ.get("RANK", "-1") if rank == -1 else rank)
        return {**facts, "kind": name, "world": {"rank": rank, "id": _name_rendezvous(given)}}

    def _watch_making(self, name: str, members_of: Callable[[dict[str, Any]], list[int]]) -> None:
        """Members wait for each other as they make a group, before any operator is called."""
        original = getattr(self._c10d, name)
        signature = inspect.signature(original)

        @functools.wraps(original)
        def make(*args: Any, **kwargs: Any) -> Any:
            try:
                given = signature.bind(*args, **kwargs).arguments
                ranks = [] if self._is_making_group else members_of(given)
                facts = self._describe_making(name, given) if len(ranks) > 1 else {}
            except Exception:
                ranks = []
            if len(ranks) < 2:
                return original(*args, **kwargs)
            self._report({"type": "making", "ranks": ranks, **facts})
            self._is_making_group = True
            try:
                return self._noting_errors(original, args, kwargs)
            finally:
                self._is_making_group = False
                self._report({"type": "made"})

        setattr(self._c10d, name, make)

    def _noting_errors(self, function: Any, args: Any, kwargs: Any) -> Any:
        started_at = _now()
        try:
            return function(*args, **kwargs)
        except Exception as error:
            vars(error)[WAITED] = (_now() - started_at) * 1000
            self._report({"type": "raised"})
            raise

    def _watch_operators(self) -> None:
        """Every call passes the dispatcher, also those of DDP's and functional collectives' C++."""
        torch = self._torch
        self._library = torch.library.Library("c10d", "IMPL")
        below = torch._C._dispatch_keyset_full_after(torch._C.DispatchKey.BackendSelect)
        for full_name in torch._C._dispatch_get_all_op_names():
            if not full_name.startswith("c10d::"):
                continue
            name, _, overload = full_name.removeprefix("c10d::").partition(".")
            operator = getattr(getattr(torch.ops.c10d, name), overload or "default")
            parameters = [argument.name for argument in operator._schema.arguments]
            if "process_group" in parameters:
                kernel = self._kernel(name, operator, parameters, below)
                self._library.impl(full_name[6:], kernel, "BackendSelect", with_keyset=True)

    def _kernel(self, name: str, operator: Any, parameters: list[str], below: Any) -> Any:
        def watch(keyset: Any, *args: Any, **kwargs: Any) -> Any:
            try:
                if self._watches_calls:
                    self._announce(name, {**dict(zip(parameters, args)), **kwargs})
            except Exception as error:
                self._give_up(error)
            return self._noting_errors(operator.redispatch, (keyset & below, *args), kwargs)

        return self._outside_dynamo(watch)

    def _outside_dynamo(self, function: Any) -> Any:
        """Dynamo would compile it after a graph break. Importing Dynamo takes seconds."""
        disabled = None

        def call(*args: Any, **kwargs: Any) -> Any:
            nonlocal disabled
            if disabled is None:
                dynamo = sys.modules.get("torch._dynamo")
                if not hasattr(dynamo, "disable"):
                    return function(*args, **kwargs)
                disabled = getattr(dynamo, "disable")(function)
            return disabled(*args, **kwargs)

        _skip_frame(self._torch, call)
        return call

    def _watch_waits(self) -> None:
        """Suites make calls fail, or abort them, on purpose."""
        native = self._torch._C._distributed_c10d
        original = native.Work.wait

        def watch_wait(work: Any, *args: Any, **kwargs: Any) -> Any:
            timeout = _milliseconds(args[0] if args else kwargs.get("timeout"))
            if timeout:
                self._report({"type": "timedWait", "timeoutMs": timeout})
            return self._noting_errors(wait, (work, *args), kwargs)

        # By this function's name and first parameter, pybind11 knows that it is no override.
        def wait(self: Any, *args: Any, **kwargs: Any) -> Any:
            return original(self, *args, **kwargs)

        native.Work.wait = self._outside_dynamo(watch_wait)
        for owner in ("ProcessGroup", "Backend", "ProcessGroupNCCL", "ProcessGroupNCCL2"):
            for method in ("abort", "_abort", "_shutdown"):
                if method in vars(getattr(native, owner, object)):
                    self._watch_abort(getattr(native, owner), method)

    def _watch_ddp_check(self) -> None:
        """It is a collective too, and raises on only the ranks whose models differ from rank 0's."""
        original = self._torch.distributed._verify_params_across_processes

        def verify(*args: Any, **kwargs: Any) -> Any:
            try:
                return original(*args, **kwargs)
            except Exception:
                self._report({"type": "raised"})
                raise

        self._torch.distributed._verify_params_across_processes = verify

    def _watch_abort(self, owner: type, method: str) -> None:
        original, report = getattr(owner, method), self._report
        # Before abort() existed, _shutdown() did its work, and destroying a group called it too.
        if method == "_shutdown" and hasattr(owner, "abort"):
            return

        def abort(self: Any, *args: Any, **kwargs: Any) -> Any:
            if sys._getframe(1).f_code.co_name != "_shutdown_backend":
                report({"type": "raised"})
            return original(self, *args, **kwargs)

        setattr(owner, method, abort)

    def _describe(self, value: Any, devices: list[Any]) -> Any:
        if isinstance(value, self._torch.Tensor):
            devices.append(value.device)
            dtype = str(value.dtype).removeprefix("torch.")
            count = None if value.is_sparse else value.numel()
            return {"dtype": dtype, "count": count, "width": value.element_size()}
        if isinstance(value, (list, tuple)):
            return [self._describe(each, devices) for each in value]
        return value if isinstance(value, int) else None

    def _announce(self, operator: str, given: dict[str, Any]) -> None:
        group = self._c10d.ProcessGroup.unbox(given.pop("process_group"))
        reduction = given.pop("reduce_op", None)
        devices: list[Any] = []
        arguments = {name: self._describe(value, devices) for name, value in given.items()}
        group_id = self._ids.get(_name_of(group))
        # A tracer calls with tensors that have no data.
        if group_id is None or not devices or devices[0].type == "meta":
            return
        try:
            backend = group._get_backend(devices[0])
        except RuntimeError:
            # The call itself will raise the same.
            return
        backend = getattr(backend, "wrapped_pg", backend)
        is_captured = devices[0].type == "cuda" and self._torch.cuda.is_current_stream_capturing()
        event = {
            "type": "call",
            "operator": operator,
            "group": group_id,
            "backend": backend.name(),
            "arguments": arguments,
            "site": self._site(),
            "timeoutMs": _milliseconds(getattr(_options_of(backend), "_timeout", None)),
            "isUnordered": is_captured or _is_background_thread(),
        }
        if reduction is not None:
            event["reduction"] = _name_reduction(reduction)
        in_flight = sys.exc_info()[1]
        if in_flight is not None:
            event["inFlight"] = describe_error(in_flight)
        self._report(event)


def _name_of(group: Any) -> str:
    """A group that was made without torch.distributed's functions has none."""
    try:
        return str(group.group_name)
    except RuntimeError:
        return ""


def _options_of(backend: Any) -> object:
    try:
        return backend.options
    except (AttributeError, RuntimeError, TypeError):
        return None


def _name_reduction(reduction: Any) -> str | None:
    """Older releases do not show it to Python."""
    return REDUCTIONS[reduction.op()] if hasattr(reduction, "op") else None


def _skip_frame(torch: Any, function: Any) -> None:
    """Dynamo leaves this function's own frame alone."""
    frames = torch._C._dynamo.eval_frame
    if hasattr(frames, "skip_code"):
        frames.skip_code(function.__code__)
    else:
        action = frames._FrameAction.SKIP
        frames.set_code_exec_strategy(function.__code__, frames._FrameExecStrategy(action, action))


watcher = CallWatcher()
