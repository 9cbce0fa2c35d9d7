"""Tells the project's files from installed ones."""

from __future__ import annotations

import functools
import os
import sys
from types import ModuleType

OURS = os.path.dirname(os.path.dirname(os.path.abspath(__file__))) + os.sep
STANDARD_LIBRARY = os.path.dirname(os.__file__) + os.sep


def import_plugin() -> ModuleType:
    """This copy of pytest_nccl suits the engine. pytest then takes it for any that is installed."""
    sys.path.insert(0, OURS)
    try:
        return __import__("pytest_nccl")
    finally:
        sys.path.remove(OURS)


@functools.lru_cache(maxsize=None)
def is_project_file(path: str) -> bool:
    is_installed = "/site-packages/" in path or "/dist-packages/" in path
    return not (is_installed or path.startswith(("<", OURS, STANDARD_LIBRARY)))


def file_of(module: object) -> str | None:
    """A lazy module would import itself if it were asked in the usual way."""
    try:
        path = object.__getattribute__(module, "__dict__").get("__file__")
    except AttributeError:
        return None
    return path if isinstance(path, str) and os.path.isabs(path) else None


class ImportedFiles:
    """The project's modules that have been imported."""

    def __init__(self) -> None:
        self._seen: set[str] = set()
        self._count = 0

    def take_new(self) -> list[str]:
        if len(sys.modules) == self._count:
            return []
        self._count = len(sys.modules)
        files = []
        for name in sys.modules.copy().keys() - self._seen:
            self._seen.add(name)
            path = file_of(sys.modules.get(name))
            if path and path.endswith(".py"):
                files.append(path)
        return [path for path in files if is_project_file(path)]
