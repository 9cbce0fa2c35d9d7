"""Reports operators that use the memory of an asynchronous call before anything has waited for it.

Frameworks pass views of one flat buffer, so it goes by ranges of bytes. The mode that sees the
operators is on PyTorch's stack only while such a call is in flight.
"""

from __future__ import annotations

import re
import sys
import threading
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from ... import events, hooks
from ..calls import waits
from ..calls.callers import find_main_site, find_site
from ..calls.dynamo import outside_dynamo
from ..calls.observers import Call, Observer
from .arguments import list_buffers, list_plain

if TYPE_CHECKING:
    from ...protocol import CallPlace

# These operators look only at a tensor's shape, or at where it is.
SHAPE_ONLY = re.compile(r"(new|sym|is|_has)_|_unsafe_view|record_stream|lift|size|.*_like$")
# These operators use some elements of their first tensor, and only another tensor's values say which.
PICKS = re.compile(
    r"(index|gather|take|embedding|(index|masked)_select)$|_?(index_|scatter|masked_|put)\w*_$"
)
# These operators read only their first tensor. PyTorch breaks them up, except in inference mode.
FIRST_ONLY = re.compile(r"\w+_as$")
# After any of these a program may know that its call has completed.
OTHER_WAITS = ("get_future", "synchronize", "result", "block_current_stream", "is_completed")
MOST_IN_FLIGHT = 1024


@dataclass
class _Range:
    # The reference is weak, and keeps another storage from having the same identity.
    storage: Any
    start: int
    end: int
    is_output: bool


@dataclass
class _Flight:
    place: CallPlace
    group: str
    is_on_gpu: bool
    ranges: list[_Range]
    told: set[tuple[bool, bool]] = field(default_factory=set)


def _overlaps(tensor: Any, own: _Range, picks: bool) -> bool:
    if tensor.untyped_storage()._cdata != own.storage.cdata:
        return False
    width = tensor.element_size()
    steps = [(stride, size) for size, stride in zip(tensor.shape, tensor.stride()) if size > 1]
    start = tensor.storage_offset() * width
    end = start + (1 + sum(stride * (size - 1) for stride, size in steps)) * width
    if picks:
        return bool(own.start <= start and end <= own.end)
    # A tensor with gaps is sure to have an element only in a range that is as long as its stride.
    least = 1 if tensor.is_contiguous() else max(steps)[0] * width or 1
    return bool(min(end, own.end) - max(start, own.start) >= least)


class Buffers(Observer):
    def __init__(self, torch: Any) -> None:
        self._torch = torch
        self._flights: dict[int, _Flight] = {}
        # While the mode handles an operator, PyTorch has taken it off the thread's stack.
        self._inside = threading.local()
        self._mode = self._make_mode()
        work = torch._C._distributed_c10d.Work
        for name in OTHER_WAITS:
            if hasattr(work, name):
                self._watch_other_wait(work, name)
        self._watch_device()

    def before(self, call: Call) -> None:
        if self._flights:
            hooks.BUFFERS.attempt(lambda: self._look_at_call(call))

    def after(self, call: Call, has_work: bool) -> None:
        hooks.BUFFERS.attempt(lambda: self._add(call, has_work))

    def waited(self, numbers: list[int]) -> None:
        for number in numbers:
            flight = self._flights.pop(number, None)
            if flight and (flight.is_on_gpu or flight.place["operator"] == "barrier"):
                self._end_earlier(flight.group, number)
        # Nothing can touch the memory of a forgotten call once that has been freed.
        for number, flight in list(self._flights.items()):
            if all(each.storage.expired() for each in flight.ranges):
                self._flights.pop(number, None)
        native = self._torch._C
        is_alone = not self._flights and native._len_torch_dispatch_stack() == 1
        if is_alone and native._get_dispatch_stack_at(0) is self._mode:
            native._pop_torch_dispatch_stack(None)

    def _end_earlier(self, group: str, number: int) -> None:
        """NCCL runs a group's calls in order. Gloo does not, but its barrier waits for them all."""
        for earlier, flight in list(self._flights.items()):
            if flight.group == group and earlier < number:
                self._flights.pop(earlier, None)

    def _add(self, call: Call, has_work: bool) -> None:
        group, torch = call.group.group_name, self._torch
        if not (call.is_async and has_work):
            if call.is_on_gpu or call.operator == "barrier":
                self._end_earlier(group, call.number)
            return
        ranges = []
        for tensor, is_read, is_written in list_buffers(torch, call):
            if (is_read or is_written) and tensor.is_contiguous():
                start = tensor.storage_offset() * tensor.element_size()
                storage = torch.multiprocessing.reductions.StorageWeakRef(tensor.untyped_storage())
                end = start + tensor.numel() * tensor.element_size()
                ranges.append(_Range(storage, start, end, is_written))
        if len(self._flights) >= MOST_IN_FLIGHT:
            self._flights.pop(next(iter(self._flights)), None)
        place: CallPlace = {"operator": call.operator, "site": call.site}
        self._flights[call.number] = _Flight(place, group, call.is_on_gpu, ranges)
        # Under a mode of the program's own, ours could not be taken off in its turn.
        if not (getattr(self._inside, "is_so", False) or torch._C._len_torch_dispatch_stack()):
            torch._C._push_on_torch_dispatch_stack(self._mode)

    def _look_at_call(self, call: Call) -> None:
        for tensor, is_read, is_written in list_buffers(self._torch, call):
            for _, flight, own in self._find_overlaps(tensor, picks=False):
                is_ordered = flight.is_on_gpu and flight.group == call.group.group_name
                if (is_read or is_written) and not is_ordered:
                    self._tell(flight, own.is_output, call, is_written)

    def _find_overlaps(self, tensor: Any, picks: bool) -> list[tuple[int, _Flight, _Range]]:
        return [
            (number, flight, own)
            for number, flight in list(self._flights.items())
            for own in flight.ranges
            if _overlaps(tensor, own, picks)
        ]

    def _look(self, operator: Any, args: Any, kwargs: Any) -> None:
        schema = operator._schema
        space, _, name = schema.name.partition("::")
        is_wait = name == "wait_tensor"
        is_shape_only = SHAPE_ONLY.match(name) or operator.is_view
        if not is_wait and (
            space != "aten" or is_shape_only or self._torch.Tag.inplace_view in operator.tags
        ):
            return
        given = {**dict(zip((each.name for each in schema.arguments), args)), **kwargs}
        used = schema.arguments[:1] if FIRST_ONLY.match(name) else schema.arguments
        for place, argument in enumerate(used):
            picks = place == 0 and PICKS.match(name) is not None
            is_write = bool(argument.alias_info and argument.alias_info.is_write)
            for tensor in list_plain(self._torch, given.get(argument.name)):
                for number, flight, own in self._find_overlaps(tensor, picks):
                    if is_wait:
                        self._flights.pop(number, None)
                    else:
                        self._tell(flight, own.is_output, name, is_write)

    def _tell(self, flight: _Flight, is_output: bool, by: Call | str, is_write: bool) -> None:
        """`by` is another call, or the name of one of ATen's operators."""
        if (is_output, is_write) in flight.told:
            return
        flight.told.add((is_output, is_write))
        if isinstance(by, Call):
            operator, site = by.operator, by.site
        else:
            operator, site = by, find_site(sys._getframe()) or find_main_site()
        events.record(
            {
                "type": "touched",
                "call": flight.place,
                "isOutput": is_output,
                "by": {"operator": operator, "site": site},
                "isByCall": isinstance(by, Call),
                "isWrite": is_write,
            }
        )

    def _make_mode(self) -> Any:
        def dispatch(_: Any, operator: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
            if self._flights and hasattr(operator, "is_view") and not hooks.BUFFERS.loss:
                try:
                    self._look(operator, args, kwargs or {})
                except Exception as error:
                    hooks.BUFFERS.lose(error)
            self._inside.is_so = True
            try:
                return operator(*args, **(kwargs or {}))
            finally:
                self._inside.is_so = False

        members = {
            "supports_higher_order_operators": True,
            "ignore_compile_internals": classmethod(lambda _: True),
        }
        base = self._torch.utils._python_dispatch.TorchDispatchMode
        kind: Any = type("BuffersInFlight", (base,), members)
        # As a member from the start, PyTorch would have it import Dynamo, which takes seconds.
        kind.__torch_dispatch__ = outside_dynamo(dispatch)
        return kind()

    def _watch_other_wait(self, kind: Any, name: str) -> None:
        original = getattr(kind, name)

        def call(self: Any, *args: Any, **kwargs: Any) -> Any:
            return original(self, *args, **kwargs)

        def watch_call(work: Any, *args: Any, **kwargs: Any) -> Any:
            result = call(work, *args, **kwargs)
            if result is not False:
                self.waited(waits.calls_behind(work))
            return result

        # By this function's name and first parameter, pybind11 knows that it is no override.
        call.__code__ = call.__code__.replace(co_name=name)
        setattr(kind, name, outside_dynamo(watch_call))

    def _watch_device(self) -> None:
        """Every way to wait for a whole GPU comes to this function."""
        native = self._torch._C
        original = getattr(native, "_cuda_synchronize", None)

        def synchronize() -> None:
            if original:
                original()
            self.waited([number for number, each in list(self._flights.items()) if each.is_on_gpu])

        if original:
            native._cuda_synchronize = synchronize
