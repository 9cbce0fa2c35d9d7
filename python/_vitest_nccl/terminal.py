"""Tells which hook is writing to pytest's terminal."""

from __future__ import annotations

import sys
from typing import Any

# The user's own pytest has this plugin too, and writes the same from the merged reports.
PYTESTS_OWN = "_pytest.terminal"


def find_writing_hook() -> tuple[str, str]:
    """The module and the name of the innermost function that pluggy has called."""
    frame: Any = sys._getframe(1)
    while frame.f_back:
        if frame.f_back.f_globals.get("__package__") == "pluggy":
            return str(frame.f_globals.get("__name__")), frame.f_code.co_name
        frame = frame.f_back
    return "", ""
