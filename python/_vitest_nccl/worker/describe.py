"""A case, as the engine needs to know it."""

from __future__ import annotations

import inspect
import linecache
import re
from typing import TYPE_CHECKING, Any

import pytest

from .reruns import Reruns
from .timeouts import times_body_alone

if TYPE_CHECKING:
    from ..protocol import PytestCase


def _line_of(item: pytest.Item) -> int | None:
    """The line of its `def`. None for a case that is inherited from another file."""
    function: Any = getattr(item, "function", None)
    code = getattr(inspect.unwrap(function), "__code__", None) if function else None
    if code is None or code.co_filename != str(item.path):
        return None
    # A function's first line is that of its first decorator.
    lines = linecache.getlines(code.co_filename)
    definition = re.compile(rf"\s*(async\s+)?def\s+{re.escape(code.co_name)}\b")
    first: int = code.co_firstlineno
    return next((i + 1 for i in range(first - 1, len(lines)) if definition.match(lines[i])), first)


def suites_of(item: pytest.Item) -> list[Any]:
    chain = item.listchain()[:-1]
    files = [index for index, node in enumerate(chain) if isinstance(node, pytest.File)]
    return chain[files[-1] + 1 :] if files else []


def _plain(value: object) -> object:
    return value if value is None or isinstance(value, (bool, int, str)) else str(value)


def describe_case(item: pytest.Item, reruns: Reruns) -> PytestCase:
    timeout = item.get_closest_marker("timeout")
    seconds = timeout and (timeout.args[0] if timeout.args else timeout.kwargs.get("timeout"))
    own = item.get_closest_marker("nccl")
    options = {**{str(value): None for value in own.args}, **own.kwargs} if own else {}
    return {
        "nodeId": item.nodeid,
        "file": str(item.path),
        "name": item.name,
        "suites": [node.name for node in suites_of(item)],
        "line": _line_of(item),
        "location": list(item.location),
        "marks": [mark.name for mark in item.iter_markers()],
        "groups": [
            str(mark.args[0] if mark.args else mark.kwargs.get("name", "default"))
            for mark in item.iter_markers("xdist_group")
        ],
        "timeout": _plain(seconds),
        "timesBodyAlone": times_body_alone(item),
        "options": {name: _plain(value) for name, value in options.items()},
        "reruns": reruns.describe(item),
    }
