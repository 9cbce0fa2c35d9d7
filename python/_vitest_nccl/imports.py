"""Acts on a module once the program has imported it, and never imports it first."""

from __future__ import annotations

import sys

from .events import quietly

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Sequence
    from importlib.machinery import ModuleSpec
    from types import ModuleType
    from typing import Any

    from .hooks import Hook

_listeners: dict[str, list[Callable[[ModuleType], object]]] = {}
_early_listeners: dict[str, list[Callable[[], object]]] = {}


def find_with_others(
    own: object, name: str, path: Sequence[str] | None, target: ModuleType | None
) -> ModuleSpec | None:
    """Asks the finders that come after this one."""
    later = sys.meta_path[[id(each) for each in sys.meta_path].index(id(own)) + 1 :]
    specs = (each.find_spec(name, path, target) for each in later if hasattr(each, "find_spec"))
    return next(filter(None, specs), None)


class _Finder:
    """Lets the other finders find the module, and follows its loader."""

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name not in _listeners and name not in _early_listeners:
            return None
        spec = find_with_others(self, name, path, target)
        if spec is not None:
            quietly(lambda: self._follow(name, spec.loader))
        return spec

    def _follow(self, name: str, loader: Any) -> None:
        execute = loader.exec_module

        def exec_module(module: ModuleType) -> None:
            del loader.exec_module
            for early in _early_listeners.pop(name, []):
                quietly(early)
            execute(module)
            for listener in _listeners.pop(name, []):
                quietly(lambda: listener(module))  # noqa: B023

        # A loader that serves many modules, as pytest's and a zip file's do, is left alone.
        if getattr(loader, "name", None) == name:
            loader.exec_module = exec_module


_finder = _Finder()


def when_imported(name: str, listener: Callable[[ModuleType], object]) -> None:
    if name in sys.modules:
        quietly(lambda: listener(sys.modules[name]))
        return
    _listeners.setdefault(name, []).append(listener)
    _add_finder()


def before_import(name: str, listener: Callable[[], object]) -> None:
    _early_listeners.setdefault(name, []).append(listener)
    _add_finder()


def install_when_imported(name: str, hook: Hook, install: Callable[[ModuleType], object]) -> None:
    when_imported(name, lambda module: hook.attempt(lambda: install(module)))


def _add_finder() -> None:
    if _finder not in sys.meta_path:
        sys.meta_path.insert(0, _finder)
