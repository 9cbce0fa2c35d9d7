"""Tells the project's files from installed ones."""

from __future__ import annotations

import functools
import os
import sys

OURS = os.path.dirname(os.path.dirname(os.path.abspath(__file__))) + os.sep
STANDARD_LIBRARY = os.path.dirname(os.__file__) + os.sep


@functools.lru_cache(maxsize=None)
def is_project_file(path: str) -> bool:
    is_installed = "/site-packages/" in path or "/dist-packages/" in path
    return not (is_installed or path.startswith(("<", OURS, STANDARD_LIBRARY)))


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
            try:
                # A lazy module would import itself if it were asked in the usual way.
                path = object.__getattribute__(sys.modules[name], "__dict__")["__file__"]
            except (AttributeError, KeyError):
                continue
            if isinstance(path, str) and path.endswith(".py") and os.path.isabs(path):
                files.append(path)
        return [path for path in files if is_project_file(path)]
