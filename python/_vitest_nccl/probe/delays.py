"""Holds this rank up as the running attempt's schedule says, so that a race shows."""

from __future__ import annotations

import faulthandler
import os
import time

from .. import events

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ..protocol import Schedule

# src/shared/protocol/schedule.ts has the same three.
START = "at the start"
DELAYS_AT_A_POINT = 3
MOST_DELAY_MS = 3000

# native/stream_delays/point.cc has the same number.
LINE_SIGNAL = 62

# This process's place in the world that it has joined.
_rank: int | None = None

# The text of the schedule that these counts belong to.
_text = ""
_counts: dict[str, int] = {}

# Tests may replace these.
_sleep, _open, _replace = time.sleep, open, os.replace


def is_on() -> bool:
    return events.has_file("schedule")


def offer_lines() -> None:
    """The library that slows CUDA's streams raises this signal, to learn where its thread is."""
    if is_on():
        faulthandler.register(LINE_SIGNAL, events.open_file(f"line.{os.getpid()}"), False)


def set_rank(rank: int) -> None:
    """The library that slows CUDA's streams reads the file."""
    global _rank
    _rank = rank
    if is_on():
        events.quietly(lambda: _write(f"rank.{os.getpid()}", rank))


def _write(name: str, value: object) -> None:
    path = f"{events.folder}/{name}"
    with _open(f"{path}.new", "w") as file:
        file.write(events.encode(value))
    _replace(f"{path}.new", path)


def begin(schedule: Schedule | None, attempt: int) -> None:
    """Children read the file too. `attempt` tells them that their counts start again."""
    _write("schedule", {**(schedule or {}), "attempt": attempt})


def _read_schedule() -> Schedule | None:
    global _text
    import json

    with _open(f"{events.folder}/schedule") as file:
        text = file.read()
    if text != _text:
        _text = text
        _counts.clear()
    schedule: Schedule | None = json.loads(text)
    return schedule


def pause(point: str) -> None:
    try:
        schedule = _read_schedule()
    except OSError:
        # The program has used up its descriptors, or given up its rights.
        return
    if not schedule or "streams" in schedule or _rank not in schedule.get("ranks", ()):
        return
    points, delay_ms = schedule["points"], schedule["delayMs"]
    is_spent = (sum(_counts.values()) + 1) * delay_ms > MOST_DELAY_MS / len(schedule["ranks"])
    if is_spent or _counts.get(point) == DELAYS_AT_A_POINT or (points and point not in points):
        return
    _counts[point] = _counts.get(point, 0) + 1
    events.record({"type": "delayed", "point": point})
    _sleep(delay_ms / 1000)
