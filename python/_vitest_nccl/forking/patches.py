"""Notices what a suite does, before it imports PyTorch, that could change how that import goes."""

from __future__ import annotations

import ctypes
import sys
from types import FunctionType, ModuleType
from typing import Any

from ..paths import is_project_file


def _is_from_suite(value: object) -> bool:
    """pytest and its plugins replace functions too, and PyTorch is imported alike under those."""
    kind = value if isinstance(value, type) else type(value)
    if isinstance(value, FunctionType):
        return is_project_file(value.__code__.co_filename)
    module = vars(sys.modules.get(kind.__module__, sys))
    return kind.__module__ == "unittest.mock" or is_project_file(module.get("__file__") or "<")


class Patches:
    """`hidden` are the preloaded packages, of which a suite may import and patch some first."""

    def __init__(self, hidden: dict[str, dict[str, ModuleType]]) -> None:
        visible = {name: each for name, each in sys.modules.items() if name != "__main__"}
        tops = {name: modules[name] for name, modules in hidden.items()}
        self._before = {
            name: (vars(module), dict(vars(module)))
            for name, module in {**visible, **tops}.items()
            if type(module) is ModuleType
        }
        self._dlopen_flags = sys.getdlopenflags()
        self._library: str | None = None
        self._open_library = open_library = ctypes.CDLL.__init__

        def noting_open(library: Any, name: Any, *args: Any, **kwargs: Any) -> None:
            if name and is_project_file(sys._getframe(1).f_code.co_filename):
                self._library = str(name)
            open_library(library, name, *args, **kwargs)

        setattr(ctypes.CDLL, "__init__", noting_open)

    def stop_noting(self) -> None:
        setattr(ctypes.CDLL, "__init__", self._open_library)
        self._before.clear()

    def find(self) -> str | None:
        """The answer follows "because"."""
        if self._library:
            return f"the suite loads {self._library} before it imports PyTorch"
        if sys.getdlopenflags() != self._dlopen_flags:
            return "the suite calls sys.setdlopenflags before it imports PyTorch"
        if any(map(_is_from_suite, sys.meta_path)):
            return "the suite adds to sys.meta_path before it imports PyTorch"
        for name, (now, before) in self._before.items():
            for attribute, value in before.items():
                if now.get(attribute) is not value and _is_from_suite(now.get(attribute)):
                    return f"the suite replaces {name}.{attribute} before it imports PyTorch"
        return None
