"""Reports each call. All pass PyTorch's dispatcher, also those of DDP and functional collectives."""

from __future__ import annotations

import itertools
import sys
from collections.abc import Iterable
from types import FrameType
from typing import TYPE_CHECKING, Any

from ... import events, hooks
from ...errors import describe_error
from . import observers, waits
from .callers import (
    find_caller,
    find_main_site,
    find_site,
    is_asynchronous,
    is_autograds,
    is_background_thread,
    is_blocking_transfer,
    is_in_c10d,
)
from .dynamo import outside_dynamo

if TYPE_CHECKING:
    from ...protocol import CallEvent, OperatorArgument, TensorFacts

# In the order of c10d::ReduceOp::RedOpType.
REDUCTIONS = ["sum", "avg", "product", "min", "max", "band", "bor", "bxor", "premul_sum"]
TRANSFERS = ("send", "recv_", "recv_any_source_")
MOST_TEXTS_KEPT = 4096


class Operators:
    """This object's kernels last as long as it does. `group_numbers` goes by PyTorch's name for a group."""

    def __init__(self, torch: Any, group_numbers: dict[str, int]) -> None:
        self._torch = torch
        native = torch._C._distributed_c10d
        self._unbox_group, self._unbox_work = native.ProcessGroup.unbox, native.Work.unbox
        self._shows_reduction: bool | None = None
        self._group_numbers = group_numbers
        self._call_numbers = itertools.count(1)
        # Programs make the same calls again and again. This has each one's event from its type on.
        self._texts: dict[object, str] = {}
        self._library = torch.library.Library("c10d", "IMPL")
        below = torch._C._dispatch_keyset_full_after(torch._C.DispatchKey.BackendSelect)
        for full_name in torch._C._dispatch_get_all_op_names():
            if not full_name.startswith("c10d::"):
                continue
            name, _, overload = full_name.removeprefix("c10d::").partition(".")
            operator = getattr(getattr(torch.ops.c10d, name), overload or "default")
            parameters = [argument.name for argument in operator._schema.arguments]
            if "process_group" in parameters:
                kernel = self._make_kernel(name, operator, parameters, below)
                self._library.impl(full_name[6:], kernel, "BackendSelect", with_keyset=True)
            elif name in TRANSFERS:
                hooks.CALLS.lose(f"c10d::{name} has no parameter process_group in this release")

    def _make_kernel(self, name: str, operator: Any, parameters: list[str], below: Any) -> Any:
        redispatch, is_transfer = operator.redispatch, name in TRANSFERS

        def watch(keyset: Any, *args: Any, **kwargs: Any) -> Any:
            pending = caller = work = None
            try:
                if not hooks.CALLS.loss:
                    caller = find_caller()
                    pending = self._announce(name, dict(zip(parameters, args), **kwargs), caller)
            except Exception as error:
                hooks.CALLS.lose(error)
            observed = pending.observed if pending else None
            if observed:
                for observer in observers.active:
                    observer.before(observed)
            result = waits.noting_errors(redispatch, (keyset & below, *args), kwargs)
            try:
                # C++ waits for its own calls, where Python cannot see it.
                if pending and is_in_c10d(caller):
                    pending.is_posted = is_transfer and not is_blocking_transfer(caller)
                    boxed = result[-1] if isinstance(result, tuple) else result
                    work = None if boxed is None else self._unbox_work(boxed)
                    waits.follow(work, pending)
            except Exception as error:
                hooks.CALLS.lose(error)
            if pending and observed:
                pending.observed = None
                for observer in observers.active:
                    observer.after(observed, work is not None or pending.is_posted)
            return result

        return outside_dynamo(watch)

    def _summarize(self, values: Iterable[Any], tensors: list[Any]) -> tuple[object, ...]:
        """A summary is equal for values that `_describe` describes alike, and quicker to work out."""
        parts: list[object] = []
        for value in values:
            if isinstance(value, int):
                parts.append(value)
            elif isinstance(value, (list, tuple)):
                parts.append(self._summarize(value, tensors))
            elif isinstance(value, self._torch.Tensor):
                tensors.append(value)
                is_dense = value.layout is self._torch.strided
                parts.append((value.dtype, is_dense and value.shape, is_dense and value.stride()))
            else:
                parts.append(None)
        return tuple(parts)

    def _describe(self, value: Any) -> OperatorArgument:
        if isinstance(value, self._torch.Tensor):
            return self._describe_tensor(value)
        if isinstance(value, (list, tuple)):
            return [self._describe(each) for each in value]
        return value if isinstance(value, int) else None

    def _describe_tensor(self, tensor: Any) -> TensorFacts:
        is_dense = tensor.layout is self._torch.strided
        facts: TensorFacts = {
            "dtype": str(tensor.dtype).removeprefix("torch."),
            "count": tensor.numel() if is_dense else None,
            "width": tensor.element_size(),
        }
        if is_dense and tensor.dim() > 1:
            facts["shape"] = list(tensor.shape)
        if is_dense and not tensor.is_contiguous():
            facts["strides"] = list(tensor.stride())
        return facts

    def _announce(
        self, operator: str, given: dict[str, Any], caller: FrameType | None
    ) -> waits.Pending | None:
        group = self._unbox_group(given.pop("process_group"))
        reduction = self._name_reduction(given.pop("reduce_op")) if "reduce_op" in given else ""
        tensors: list[Any] = []
        summary = self._summarize(given.values(), tensors)
        group_number = self._group_numbers.get(_name_of(group))
        # A tracer calls with tensors that have no data.
        if group_number is None or not tensors or tensors[0].is_meta:
            return None
        device, is_on_gpu = tensors[0].device, tensors[0].is_cuda
        try:
            backend = group._get_backend(device)
        except RuntimeError:
            # The call itself will raise the same.
            return None
        backend = getattr(backend, "wrapped_pg", backend)
        is_captured = is_on_gpu and self._torch.cuda.is_current_stream_capturing()
        if is_on_gpu:
            waits.note_gpu(device)
        timeout = getattr(_options_of(backend), "_timeout", None)
        site = find_site(caller) or find_main_site()
        is_unordered = is_captured or is_background_thread()
        in_flight = sys.exc_info()[1]
        is_ddps = waits.has_ddp_model and operator == "allreduce_" and is_autograds(caller)
        maker = (site, is_unordered, is_ddps)
        key = (operator, group_number, device, summary, reduction, timeout, maker)
        text = self._texts.get(key) if in_flight is None else None
        if text is None:
            event: CallEvent = {
                "call": 0,
                "type": "call",
                "operator": operator,
                "group": group_number,
                "backend": backend.name(),
                "isOnGpu": is_on_gpu,
                "arguments": {name: self._describe(value) for name, value in given.items()},
                "site": site,
                "timeoutMs": waits.milliseconds(timeout),
                "isUnordered": is_unordered,
            }
            if reduction != "":
                event["reduction"] = reduction
            if is_ddps:
                event["isDdps"] = True
            if in_flight is not None:
                event["inFlight"] = describe_error(in_flight)
            text = events.encode(event).partition(", ")[2]
            if len(self._texts) >= MOST_TEXTS_KEPT:
                self._texts.clear()
            if in_flight is None:
                self._texts[key] = text
        number = next(self._call_numbers)
        events.record_text(f'{{"pid": {events.getpid()}, "call": {number}, {text}')
        pending = waits.Pending([number], is_on_gpu, False)
        # Nothing may hold up or read a call that is being captured in a CUDA graph.
        if observers.active and not is_captured:
            is_async = is_asynchronous(caller, operator in TRANSFERS)
            pending.observed = observers.Call(
                number, operator, site, group, given, is_on_gpu, is_async
            )
        return pending

    def _name_reduction(self, reduction: Any) -> str | None:
        """Older releases do not show it to Python. Asking whether they do takes as long as a call."""
        if self._shows_reduction is None:
            self._shows_reduction = hasattr(reduction, "op")
        return REDUCTIONS[reduction.op()] if self._shows_reduction else None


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
