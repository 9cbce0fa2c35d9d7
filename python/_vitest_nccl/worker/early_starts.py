"""Accepts the engine's offer of the next case. src/drivers/pytest/early-starts.ts is the other end."""

from __future__ import annotations

import contextlib
import os
import struct
from typing import TYPE_CHECKING

from .. import events
from .channel import Channel

if TYPE_CHECKING:
    from ..protocol import CaseRequest, CollectRequest, Offer

POSITION, NUMBER = struct.Struct("2d"), struct.Struct("d")
MOST_HARMLESS_BYTES = 4096
# A peer that takes longer leaves this rank to wait for the engine, which then asks for the same case.
PAUSE_SECONDS, PAUSES = 0.0001, 50

# Tests may replace these.
_read_at, _write_at = os.pread, os.pwrite


class EarlyStarts:
    def __init__(self, channel: Channel, settings: CollectRequest) -> None:
        self._channel, self._size, self._pid = channel, settings["worldSize"], os.getpid()
        self._numbers_at = POSITION.size * self._size
        self._accepted: Offer | None = None
        self._is_open = False
        setting = settings["earlyStarts"]
        if not setting:
            return
        self._rank = int(os.environ["RANK"])
        self._harmless = [text.encode() for text in setting["harmless"]]
        # A wrapper may hide the engine's files, and the ranks then wait for each verdict.
        with contextlib.suppress(OSError):
            self._shared = events.take_descriptor(os.open(setting["path"], os.O_RDWR))
            self._events = events.take_descriptor(os.open(events.event_file, os.O_RDONLY))
            self._is_open = True

    def consider(self, offer: Offer | None) -> None:
        """Accepts the offer if the engine has approved all that this rank has written."""
        self._accepted = offer if offer and self._is_open and self._is_approved() else None
        if self._accepted:
            place = self._numbers_at + NUMBER.size * self._rank
            _write_at(self._shared, NUMBER.pack(self._accepted["number"]), place)

    def begin_next(self, after: int) -> CaseRequest | None:
        """If all ranks accept, marks the end of the last case in the events and returns the next case."""
        if not (self._accepted and self._wait_for_peers(self._accepted["number"])):
            return None
        events.record(
            {
                "type": "startedEarly",
                "after": after,
                "stdout": events.size_of(f"stdout.{self._pid}"),
                "stderr": events.size_of(f"stderr.{self._pid}"),
                "records": events.size_of(f"records.{self._pid}"),
            }
        )
        return self._accepted["request"]

    def _is_approved(self) -> bool:
        position = _read_at(self._shared, POSITION.size, POSITION.size * self._rank)
        event_bytes, log_bytes = map(int, POSITION.unpack(position))
        later = _read_at(self._events, MOST_HARMLESS_BYTES, event_bytes)
        return (
            len(later) < MOST_HARMLESS_BYTES
            and all(any(text in line for text in self._harmless) for line in later.splitlines())
            and events.size_of(f"nccl.{self._pid}.log") == log_bytes
            and self._channel.is_output_read
        )

    def _wait_for_peers(self, number: int) -> bool:
        wanted = NUMBER.pack(number) * self._size
        for _ in range(PAUSES):
            if _read_at(self._shared, len(wanted), self._numbers_at) == wanted:
                return True
            if self._channel.has_more(PAUSE_SECONDS):
                break
        return False
