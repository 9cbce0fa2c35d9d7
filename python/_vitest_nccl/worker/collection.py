"""Which cases a file has."""

from __future__ import annotations

import ast
import functools
import inspect
import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from ..protocol import PytestCase


def targets_in(config: pytest.Config, file: Path) -> list[str]:
    """Of the paths and node ids that pytest was given, those that choose among this file's cases."""
    # pytest takes a bracket for the start of a parameter, so such a file is reached by its folder.
    own, bracket, _ = os.path.relpath(file).partition("[")
    whole = [os.path.dirname(own) or "." if bracket else own]
    node_ids = []
    for argument in config.args:
        path, separator, rest = argument.partition("::")
        target = Path(path).resolve()
        if not separator and target in (file.resolve(), *file.resolve().parents):
            return whole
        if separator and target == file.resolve():
            node_ids.append(f"{own}::{rest}")
    return node_ids or whole


@functools.lru_cache(maxsize=None)
def _def_lines(file: Path) -> dict[int, int]:
    """By the first line of each function, which is that of its first decorator."""
    functions = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
    nodes = [node for node in ast.walk(ast.parse(file.read_bytes())) if isinstance(node, functions)]
    return {
        min([node.lineno, *(each.lineno for each in node.decorator_list)]): node.lineno
        for node in nodes
    }


def _line_of(item: pytest.Item) -> int | None:
    """None for a case that is inherited from another file."""
    function: Any = getattr(item, "function", None)
    code = getattr(inspect.unwrap(function), "__code__", None) if function else None
    if code is None or Path(code.co_filename) != item.path:
        return None
    first: int = code.co_firstlineno
    return _def_lines(item.path).get(first, first)


def suites_of(item: pytest.Item) -> list[Any]:
    chain = item.listchain()[:-1]
    files = [index for index, node in enumerate(chain) if isinstance(node, pytest.File)]
    return chain[files[-1] + 1 :]


def _plain(value: object) -> object:
    return value if value is None or isinstance(value, (bool, int, str)) else str(value)


def describe_case(item: pytest.Item) -> PytestCase:
    timeout = item.get_closest_marker("timeout")
    seconds = timeout and (timeout.args[0] if timeout.args else timeout.kwargs.get("timeout"))
    own = item.get_closest_marker("nccl")
    options = {**{str(value): None for value in own.args}, **own.kwargs} if own else {}
    return {
        "name": item.name,
        "suites": [node.name for node in suites_of(item)],
        "line": _line_of(item),
        "marks": [mark.name for mark in item.iter_markers()],
        "timeout": _plain(seconds),
        "options": {name: _plain(value) for name, value in options.items()},
    }
