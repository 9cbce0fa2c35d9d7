"""Imports the modules that forks share, and keeps what those imports depended on and did."""

from __future__ import annotations

import gc
import importlib
import os
import re
import sys
import warnings
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from .. import events
from ..paths import file_of, is_project_file
from . import system
from .reads import VariableReads
from .seeds import Seeds

if TYPE_CHECKING:
    from ..protocol import ServerSettings


def top_of(name: str) -> str:
    return name.partition(".")[0]


def _stamp(path: str) -> int | None:
    try:
        return os.stat(path).st_mtime_ns
    except OSError:
        return None


def _open_files() -> dict[str, str]:
    links = (f"/proc/self/fd/{name}" for name in os.listdir("/proc/self/fd"))
    return {link: os.readlink(link) for link in links if os.path.islink(link)}


def _count_threads() -> int:
    """Counts the threads that outlast a fork. OpenBLAS ends its own before each."""
    pid = os.fork()
    if pid == 0:
        os._exit(0)
    os.waitpid(pid, 0)
    return len(os.listdir("/proc/self/task"))


class Preload:
    def __init__(self, settings: ServerSettings) -> None:
        if settings["watchesCalls"]:
            events.switches.add("watch-calls")
        self.modules = settings["modules"]
        # Why no fork would be like a fresh process.
        self.obstacle: str | None = None
        self.variables_read = VariableReads()
        self.seeds = Seeds()
        self._read_by_libraries = re.compile(settings["readByLibraries"])
        self._first_variables = dict(os.environ)
        self._last_variables = dict(os.environ)
        self._last_native_variables = system.read_variables()
        self._earlier_packages = set(map(top_of, sys.modules))
        # A new package changes its folder, and might have been imported had it been there.
        self._stamps = {path: _stamp(path) for path in sys.path if not is_project_file(f"{path}/")}
        self._warnings: list[warnings.WarningMessage] = []
        self._filters: list[Any] = []
        for name in self.modules:
            if not self.obstacle:
                self._load(name)

    def _load(self, name: str) -> None:
        files = _open_files()
        try:
            with self.variables_read.noting(), warnings.catch_warnings(record=True) as caught:
                filters: Any = warnings.filters
                usual = list(filters)
                warnings.simplefilter("always")
                earlier = list(filters)
                with self.seeds.noting():
                    importlib.import_module(name)
                self._filters[:0] = [each for each in warnings.filters if each not in earlier]
                # As it exits, the interpreter uses the list that the last warning met.
                warnings.simplefilter("ignore")
                warnings.warn("", stacklevel=1)
                filters[:] = usual
        except BaseException as error:
            self.obstacle = f"importing {name} raised {type(error).__name__}: {error}"
            return
        self._warnings += caught
        self._last_variables = dict(os.environ)
        self._last_native_variables = system.read_variables()
        for path in filter(None, map(file_of, list(sys.modules.values()))):
            self._stamps.setdefault(path, _stamp(path))
        self.obstacle = self._find_obstacle(name, files)
        # The collector would otherwise touch, and so copy, every page in every fork.
        gc.freeze()

    @property
    def is_stale(self) -> bool:
        """A package has been installed or edited since."""
        return any(_stamp(path) != stamp for path, stamp in self._stamps.items())

    @property
    def packages(self) -> set[str]:
        """The packages that only the imports brought in. What is built into Python cannot be shadowed."""
        new = set(map(top_of, sys.modules)) - self._earlier_packages
        return {name for name in new if file_of(sys.modules.get(name)) and name != "__mp_main__"}

    def find_difference(self, variables: Mapping[str, str]) -> str | None:
        """Why the imports might have gone otherwise with these variables."""
        known = (self._first_variables, self._last_variables, self._last_native_variables)
        for name in sorted(set(variables).union(*known)):
            is_read = name in self.variables_read or self._read_by_libraries.match(name)
            if is_read and variables.get(name) not in [each.get(name) for each in known]:
                return f"{name} may be read as PyTorch is imported, and its value differs"
        return None

    def repeat_effects(self) -> None:
        for name, value in self._last_variables.items():
            if value != self._first_variables.get(name):
                os.environ[name] = value
        for action, message, category, module, line in reversed(self._filters):
            text, source = (getattr(each, "pattern", each) or "" for each in (message, module))
            warnings.filterwarnings(action, text, category, source, line)
        for each in self._warnings:
            warnings.warn_explicit(each.message, each.category, each.filename, each.lineno)

    def _find_obstacle(self, name: str, files_before: dict[str, str]) -> str | None:
        own = next((p for p in self._stamps if p.endswith(".py") and is_project_file(p)), None)
        if own:
            return f"{own} would be imported for them, and only installed packages may be"
        if self.variables_read.reader_of_all:
            return f"{self.variables_read.reader_of_all} reads every variable as it is imported"
        if self.seeds.obstacle:
            return f"importing {name} {self.seeds.obstacle}"
        opened = [target for link, target in _open_files().items() if link not in files_before]
        if any(target.startswith("/dev/nvidia") for target in opened):
            return f"importing {name} starts CUDA"
        if _count_threads() > 1:
            return f"importing {name} starts a thread"
        return f"importing {name} leaves {opened[0]} open" if opened else None
