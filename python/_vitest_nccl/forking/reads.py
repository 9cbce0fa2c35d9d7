"""Notes which variables an import depends on."""

from __future__ import annotations

import contextlib
import os
import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ..protocol import VariablesRead


class _ListedName(str):
    """A name that came from going through all the variables, most often in search of a prefix."""

    prefixes: tuple[str, ...] = ()
    reader: str | None = None

    def startswith(self, prefix: Any, *bounds: Any) -> bool:
        if not bounds:
            self.prefixes += prefix if isinstance(prefix, tuple) else (prefix,)
        return super().startswith(prefix, *bounds)


def _find_reader() -> str:
    frame = sys._getframe(2)
    while frame.f_back and frame.f_code.co_name != "<module>":
        frame = frame.f_back
    return str(frame.f_globals.get("__name__"))


class VariableReads:
    def __init__(self) -> None:
        self._names: set[str] = set()
        self._prefixes: set[str] = set()
        # A module that has read them without choosing, and so may depend on any.
        self.reader_of_all: str | None = None

    def __contains__(self, name: str) -> bool:
        return name in self._names or name.startswith(tuple(self._prefixes))

    def describe(self) -> VariablesRead:
        return {"names": sorted(self._names), "prefixes": sorted(self._prefixes)}

    @contextlib.contextmanager
    def noting(self) -> Iterator[None]:
        kind: Any = type(os.environ)
        get, iterate = kind.__getitem__, kind.__iter__
        listed: list[_ListedName] = []

        def noting_get(variables: object, name: Any) -> Any:
            if isinstance(name, _ListedName):
                name.reader = _find_reader()
            else:
                self._names.add(os.fsdecode(name))
            return get(variables, name)

        def noting_iterate(variables: object) -> Iterator[Any]:
            for name in iterate(variables):
                if isinstance(name, str):
                    name = _ListedName(name)
                    listed.append(name)
                yield name

        kind.__getitem__, kind.__iter__ = noting_get, noting_iterate
        try:
            yield
        finally:
            kind.__getitem__, kind.__iter__ = get, iterate
            for name in listed:
                self._prefixes.update(name.prefixes)
                if name.reader and not name.prefixes:
                    self.reader_of_all = name.reader
