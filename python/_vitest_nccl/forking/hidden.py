"""Keeps preloaded modules out of a fork's sight until it imports them.

A suite may set variables or sys.path first, and then needs an import of its own.
"""

from __future__ import annotations

import copy
import os
import sys
import time
from collections.abc import Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any, Callable

from .. import events, hooks
from ..imports import before_import, find_with_others, when_imported
from ..paths import file_of
from ..probe import groups
from . import system
from .patches import Patches
from .preload import Preload, top_of

# Importing this module takes about as long as PyTorch itself. DDP and optimizers import it.
SLOW_MODULE = "torch._dynamo"


def _time_import(name: str) -> None:
    """The summary says what preloading it would save."""
    started_at: list[float] = []

    def report(_module: ModuleType) -> None:
        duration_ms = (time.perf_counter() - started_at[0]) * 1000
        events.record({"type": "slowImport", "module": name, "durationMs": duration_ms})

    if name not in sys.modules:
        before_import(name, lambda: started_at.append(time.perf_counter()))
        when_imported(name, report)


def adopt(preload: Preload) -> None:
    """Does for this process what importing the modules would have."""
    events.quietly(groups.record_torch)
    hooks.report_losses_again()
    _time_import(SLOW_MODULE)
    preload.repeat_effects()


class _Loader:
    """The import system takes what it then finds in sys.modules."""

    def __init__(self, real: object, reveal: Callable[[], None]) -> None:
        self._real, self._reveal = real, reveal

    def __getattr__(self, name: str) -> Any:
        return getattr(self._real, name)

    def create_module(self, _spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        sys.modules.pop(module.__name__, None)
        self._reveal()


class HiddenModules:
    def __init__(self, preload: Preload, start_afresh: Callable[[str], None]) -> None:
        self._preload = preload
        self._start_afresh = start_afresh
        self._packages: dict[str, dict[str, ModuleType]] = {name: {} for name in preload.packages}
        for name in list(sys.modules):
            if top_of(name) in self._packages:
                self._packages[top_of(name)][name] = sys.modules.pop(name)
        self.are_imported = False
        self._patches = Patches(self._packages)
        sys.meta_path.insert(0, self)

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        spec = find_with_others(self, name, path, target) if name in self._packages else None
        if spec:
            spec = copy.copy(spec)
            loader: Any = _Loader(spec.loader, lambda: self._reveal(name))
            spec.loader = loader
        return spec

    def _reveal(self, wanted: str) -> None:
        is_main = wanted in map(top_of, self._preload.modules)
        names = list(self._packages) if is_main else [wanted]
        differences = map(self._preload.find_difference, (os.environ, system.read_variables()))
        reason = next(filter(None, differences), None) or self._find_shadow(names)
        reason = reason or (self._patches.find() if is_main else None)
        if reason:
            self._start_afresh(reason)
        for name in names:
            sys.modules.update(self._packages.pop(name))
        if is_main:
            self.are_imported = True
            sys.meta_path.remove(self)
            self._patches.stop_noting()
            adopt(self._preload)

    def _find_shadow(self, names: list[str]) -> str | None:
        for name in names:
            spec = None if name in sys.modules else find_with_others(self, name, None, None)
            if name in sys.modules or (spec and spec.origin not in self._origins_of(name)):
                return f"the suite has its own {name}"
        return None

    def _origins_of(self, name: str) -> tuple[str | None, ...]:
        return (file_of(self._packages[name][name]), "frozen")
