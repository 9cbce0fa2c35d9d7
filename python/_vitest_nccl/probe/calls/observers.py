"""What `races` and `sanitize` do around each call. Without them the list is empty, and costs nothing."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from ... import events
from .. import delays


@dataclass
class Call:
    number: int
    # Without `c10d::`.
    operator: str
    site: str
    group: Any
    # By their names in the operator's schema.
    arguments: dict[str, Any]
    is_on_gpu: bool
    # The call's caller gets a Work, and goes on without waiting.
    is_async: bool


class Observer:
    def before(self, call: Call) -> None:
        pass

    def after(self, call: Call, has_work: bool) -> None:
        """With `has_work`, `waited` follows once Python waits for it."""

    def waited(self, numbers: list[int]) -> None:
        pass


class _Delayer(Observer):
    def __init__(self) -> None:
        self._sites: dict[int, str] = {}

    def before(self, call: Call) -> None:
        delays.pause(f"before {call.site}")

    def after(self, call: Call, has_work: bool) -> None:
        if has_work:
            self._sites[call.number] = call.site
        else:
            delays.pause(f"after {call.site}")

    def waited(self, numbers: list[int]) -> None:
        for site in {self._sites.pop(number) for number in numbers if number in self._sites}:
            delays.pause(f"after {site}")


active: list[Observer] = []


def start(torch: Any) -> None:
    if events.has_file("sanitize"):
        from .. import sanitizer

        active.extend(sanitizer.start(torch))
    if delays.is_on():
        active.append(_Delayer())
