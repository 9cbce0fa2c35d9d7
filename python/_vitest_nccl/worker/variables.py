"""Notes which variables the suite reads, since a rerun needs them."""

from __future__ import annotations

import os
import sys
from types import CodeType
from typing import Any

from ..paths import OURS, STANDARD_LIBRARY
from .channel import Channel

# Python's own functions, which only stand between os.environ and the code that uses it.
PASSING_ON = ("get", "getenv", "__contains__", "__iter__", "setdefault")


def _find_reader() -> CodeType:
    frame: Any = sys._getframe(2)
    while frame.f_back and frame.f_code.co_name in PASSING_ON:
        frame = frame.f_back
    code: CodeType = frame.f_code
    return code


def _is_suites(code: CodeType) -> bool:
    path = code.co_filename
    is_pythons = path.startswith(("<", STANDARD_LIBRARY)) and "-packages/" not in path
    return not (is_pythons or path.startswith(OURS) or "/_pytest/" in path)


def _is_part_of(code: CodeType, outer: CodeType | None) -> bool:
    """Before Python 3.12 a comprehension has code of its own."""
    return outer is not None and (code is outer or code in outer.co_consts)


def note_reads(channel: Channel) -> None:
    kind: Any = type(os.environ)
    get, iterate, unread = kind.__getitem__, kind.__iter__, set(os.environ)
    # Code that has listed the names and then reads one is most likely copying them all.
    listers: dict[str, CodeType] = {}

    def __iter__(variables: object) -> Any:
        listers.update(dict.fromkeys(unread, _find_reader()))
        return iterate(variables)

    def __getitem__(variables: object, name: Any) -> Any:
        value = get(variables, name)
        reader = _find_reader() if name in unread else None
        if reader and not _is_part_of(reader, listers.pop(name, None)) and _is_suites(reader):
            unread.discard(name)
            channel.tell(("readVariables", [name]))
        return value

    kind.__iter__, kind.__getitem__ = __iter__, __getitem__
