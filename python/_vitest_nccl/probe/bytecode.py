"""Compiles the project's files afresh, and writes no cache beside them.

Python and pytest take a cached file as current if the source has the same size and the same second
of modification, so a quick edit would run the old code.
"""

from __future__ import annotations

import sys
from importlib.machinery import SourceFileLoader
from typing import Any

from ..paths import is_project_file


def bypass_for_imports() -> None:
    get_cached = SourceFileLoader.get_code

    def get_code(self: SourceFileLoader, fullname: str) -> Any:
        if not is_project_file(self.path):
            return get_cached(self, fullname)
        return self.source_to_code(self.get_data(self.path), self.path)

    setattr(SourceFileLoader, "get_code", get_code)


def bypass_for_pytest() -> None:
    rewrite: Any = sys.modules["_pytest.assertion.rewrite"]
    read, make_folder = rewrite._read_pyc, rewrite.try_makedirs
    rewrite._read_pyc = lambda source, *rest: (
        None if is_project_file(str(source)) else read(source, *rest)
    )
    rewrite.try_makedirs = lambda folder: not is_project_file(str(folder)) and make_folder(folder)
