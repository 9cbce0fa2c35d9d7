"""Reports each call. All pass PyTorch's dispatcher, also those of DDP and functional collectives."""

from __future__ import annotations

import itertools
import sys
from typing import TYPE_CHECKING, Any

from ... import events, hooks
from ...errors import describe_error
from . import waits
from .callers import find_site, is_background_thread, list_c10d_callers
from .dynamo import outside_dynamo

if TYPE_CHECKING:
    from ...protocol import CallEvent, OperatorArgument, TensorFacts

# In the order of c10d::ReduceOp::RedOpType.
REDUCTIONS = ["sum", "avg", "product", "min", "max", "band", "bor", "bxor", "premul_sum"]
TRANSFERS = ("send", "recv_", "recv_any_source_")


class Operators:
    """Its kernels last as long as it does. `group_numbers` goes by PyTorch's name for a group."""

    def __init__(self, torch: Any, group_numbers: dict[str, int]) -> None:
        self._torch = torch
        self._native = torch._C._distributed_c10d
        self._group_numbers = group_numbers
        self._call_numbers = itertools.count(1)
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
        def watch(keyset: Any, *args: Any, **kwargs: Any) -> Any:
            event = None
            try:
                if not hooks.CALLS.loss:
                    event = self._announce(name, {**dict(zip(parameters, args)), **kwargs})
            except Exception as error:
                hooks.CALLS.lose(error)
            result = waits.noting_errors(operator.redispatch, (keyset & below, *args), kwargs)
            try:
                if event:
                    self._follow(event, result[-1] if isinstance(result, tuple) else result)
            except Exception as error:
                hooks.CALLS.lose(error)
            return result

        return outside_dynamo(watch)

    def _follow(self, event: CallEvent, boxed_work: Any) -> None:
        callers = list_c10d_callers()
        # C++ waits for its own calls, where Python cannot see it.
        if not callers:
            return
        is_posted = event["operator"] in TRANSFERS and not {"send", "recv"} & set(callers)
        work = None if boxed_work is None else self._native.Work.unbox(boxed_work)
        waits.follow(work, waits.Pending([event["call"]], event["isOnGpu"], is_posted))

    def _describe(self, value: Any, devices: list[Any]) -> OperatorArgument:
        if isinstance(value, self._torch.Tensor):
            devices.append(value.device)
            return self._describe_tensor(value)
        if isinstance(value, (list, tuple)):
            return [self._describe(each, devices) for each in value]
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

    def _announce(self, operator: str, given: dict[str, Any]) -> CallEvent | None:
        group = self._native.ProcessGroup.unbox(given.pop("process_group"))
        reduction = given.pop("reduce_op", None)
        devices: list[Any] = []
        arguments = {name: self._describe(value, devices) for name, value in given.items()}
        group_number = self._group_numbers.get(_name_of(group))
        # A tracer calls with tensors that have no data.
        if group_number is None or not devices or devices[0].type == "meta":
            return None
        try:
            backend = group._get_backend(devices[0])
        except RuntimeError:
            # The call itself will raise the same.
            return None
        backend = getattr(backend, "wrapped_pg", backend)
        is_on_gpu = devices[0].type == "cuda"
        is_captured = is_on_gpu and self._torch.cuda.is_current_stream_capturing()
        if is_on_gpu:
            waits.note_gpu(devices[0])
        event: CallEvent = {
            "type": "call",
            "call": next(self._call_numbers),
            "operator": operator,
            "group": group_number,
            "backend": backend.name(),
            "isOnGpu": is_on_gpu,
            "arguments": arguments,
            "site": find_site(),
            "timeoutMs": waits.milliseconds(getattr(_options_of(backend), "_timeout", None)),
            "isUnordered": is_captured or is_background_thread(),
        }
        if reduction is not None:
            event["reduction"] = _name_reduction(reduction)
        in_flight = sys.exc_info()[1]
        if in_flight is not None:
            event["inFlight"] = describe_error(in_flight)
        events.record(event)
        return event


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
