"""Exceptions and stacks as data."""

from __future__ import annotations

import itertools
import os
import sys
import threading
import traceback
from types import TracebackType
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .protocol import PythonError, PythonException, PythonFrame, PythonStacks

LONGEST_MESSAGE = 1 << 16
MOST_FRAMES = 100
MOST_RELATED = 10
# On an exception that a watched call raised: how long the call had been waiting.
WAITED = "_vitest_nccl_waited_ms"


def _column(entry: TracebackType) -> int:
    """From 1. Python knows it from 3.11 on."""
    positions: Any = getattr(entry.tb_frame.f_code, "co_positions", tuple)()
    position = next(itertools.islice(positions, max(entry.tb_lasti, 0) // 2, None), None)
    return (position[2] or 0) + 1 if position else 1


def _frames(error: BaseException) -> list[PythonFrame]:
    """Innermost first, without the frames that ask pytest or unittest to hide them."""
    frames: list[PythonFrame] = []
    entry = error.__traceback__
    while entry:
        frame, code = entry.tb_frame, entry.tb_frame.f_code
        hides = frame.f_locals.get("__tracebackhide__") or frame.f_globals.get("__tracebackhide__")
        if not (hides or "__unittest" in frame.f_globals):
            line, column = entry.tb_lineno or 1, _column(entry)
            frames.append(
                {"file": code.co_filename, "name": code.co_name, "line": line, "column": column}
            )
        entry = entry.tb_next
    if isinstance(error, SyntaxError) and error.filename and os.path.isfile(error.filename):
        line, column = error.lineno or 1, max(error.offset or 1, 1)
        frames.append({"file": error.filename, "name": "<module>", "line": line, "column": column})
    return frames[::-1][:MOST_FRAMES]


def _describe_one(error: BaseException) -> PythonException:
    try:
        message = "\n".join([str(error), *getattr(error, "__notes__", [])])
    except Exception:
        message = "(its message could not be printed)"
    name = type(error).__name__
    return {"name": name, "message": message[:LONGEST_MESSAGE], "frames": _frames(error)}


def _related_to(error: BaseException) -> list[BaseException]:
    """An exception's causes, and for a group its members."""
    found = [error]
    for each in found:
        cause = each.__cause__ or (None if each.__suppress_context__ else each.__context__)
        members = getattr(each, "exceptions", ()) if "Group" in type(each).__name__ else ()
        for other in (*members, cause):
            if isinstance(other, BaseException) and not any(other is seen for seen in found):
                found.append(other)
    return found[1 : MOST_RELATED + 1]


def describe_error(error: BaseException) -> PythonError:
    own = _describe_one(error)
    related = [_describe_one(each) for each in _related_to(error)]
    return {
        "name": own["name"],
        "message": own["message"],
        "frames": own["frames"],
        "related": related,
    }


def describe_failure(error: BaseException) -> PythonError:
    waits = (vars(each).get(WAITED) for each in (error, *_related_to(error)))
    waited_ms = next((wait for wait in waits if wait is not None), None)
    return {**describe_error(error), "waitedMs": waited_ms}


def describe_text(name: str, message: str) -> PythonError:
    """A failure that has no exception."""
    return {"name": name, "message": message[:LONGEST_MESSAGE], "frames": [], "related": []}


def exceptions_in_flight() -> list[PythonError]:
    """The exceptions that some thread is handling in an except or finally block. It needs Python 3.10."""
    handled: Any = getattr(sys, "_current_exceptions", dict)().values()
    errors = [each[1] if isinstance(each, tuple) else each for each in handled]
    return [describe_error(error) for error in errors if error is not None]


def describe_threads() -> PythonStacks:
    """The stack of each thread but this one, innermost first."""
    stacks: dict[int, list[PythonFrame]] = {
        ident: [
            {"file": each.f_code.co_filename, "name": each.f_code.co_name, "line": line or 1}
            for each, line in itertools.islice(traceback.walk_stack(frame), MOST_FRAMES)
        ]
        for ident, frame in sys._current_frames().items()
        if ident != threading.get_ident()
    }
    main = stacks.pop(threading.main_thread().ident or 0, [])
    return {"main": main, "otherThreads": list(stacks.values())}
