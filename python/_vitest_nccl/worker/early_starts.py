"""This rank's side of src/drivers/pytest/early-starts.ts."""

from __future__ import annotations

import os
import struct
from typing import TYPE_CHECKING

from .. import events
from .channel import Channel

if TYPE_CHECKING:
    from ..protocol import CollectRequest, EarlyStartSetting

POSITION, NUMBER = struct.Struct("2d"), struct.Struct("d")
MOST_HARMLESS_BYTES = 4096
# A peer that takes longer leaves this rank to wait for the engine, which then asks for the same case.
PAUSE_SECONDS, PAUSES = 0.0001, 50

# Tests may replace these.
_read_at, _write_at = os.pread, os.pwrite


class EarlyStarts:
    def __init__(self, channel: Channel, setting: EarlyStartSetting, rank: int, size: int) -> None:
        self._channel, self._rank, self._size = channel, rank, size
        self._harmless = [text.encode() for text in setting["harmless"]]
        self._shared = events.take_descriptor(os.open(setting["path"], os.O_RDWR))
        self._events = events.take_descriptor(os.open(events.event_file, os.O_RDONLY))
        self._numbers_at = POSITION.size * size
        self._pid = os.getpid()

    def accept(self, number: int) -> bool:
        """Accepts the offer only if the engine has approved all that this rank has written."""
        position = _read_at(self._shared, POSITION.size, POSITION.size * self._rank)
        event_bytes, log_bytes = map(int, POSITION.unpack(position))
        later = _read_at(self._events, MOST_HARMLESS_BYTES, event_bytes)
        is_approved = (
            len(later) < MOST_HARMLESS_BYTES
            and all(map(self._is_harmless, later.splitlines()))
            and events.size_of(f"nccl.{self._pid}.log") == log_bytes
        )
        if is_approved:
            _write_at(
                self._shared, NUMBER.pack(number), self._numbers_at + NUMBER.size * self._rank
            )
        return is_approved

    def wait_for_peers(self, number: int) -> bool:
        """Whether all have accepted the offer before the engine's next request has come."""
        wanted = NUMBER.pack(number) * self._size
        for _ in range(PAUSES):
            if _read_at(self._shared, len(wanted), self._numbers_at) == wanted:
                return True
            if self._channel.has_more(PAUSE_SECONDS):
                break
        return False

    def begin(self, after: int) -> None:
        """Marks the end of the last case in this rank's events and output."""
        stdout, stderr, records = (
            events.size_of(f"{name}.{self._pid}") for name in ("stdout", "stderr", "records")
        )
        events.record(
            {
                "type": "startedEarly",
                "after": after,
                "stdout": stdout,
                "stderr": stderr,
                "records": records,
            }
        )

    def _is_harmless(self, line: bytes) -> bool:
        return any(text in line for text in self._harmless)


def open_early_starts(channel: Channel, settings: CollectRequest) -> EarlyStarts | None:
    setting = settings["earlyStarts"]
    try:
        return setting and EarlyStarts(
            channel, setting, int(os.environ["RANK"]), settings["worldSize"]
        )
    except OSError:
        # A wrapper may hide the engine's files, and the ranks then wait for each verdict.
        return None
