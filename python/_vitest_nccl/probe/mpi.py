"""Reports that the program has started MPI, and whether its world has any other member."""

from __future__ import annotations

import sys

from .. import events
from ..imports import when_imported

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def _is_imported_by_project() -> bool:
    from ..paths import OURS, is_project_file

    frame: Any = sys._getframe()
    while frame.f_code.co_filename.startswith(("<frozen importlib", OURS)):
        frame = frame.f_back
    return is_project_file(frame.f_code.co_filename)


def _is_held_by_project(mpi: Any) -> bool:
    """A library may have imported it first."""
    from ..paths import file_of, is_project_file

    modules = [each for each in list(sys.modules.values()) if is_project_file(file_of(each) or "<")]
    values = (value for module in modules for value in list(vars(module).values()))
    return any(value is mpi or value is mpi.COMM_WORLD for value in values)


def _watch_mpi4py(mpi: Any) -> None:
    import atexit

    is_asked_for = _is_imported_by_project()
    is_alone: bool | None = None

    def report() -> None:
        nonlocal is_alone
        if mpi.Is_initialized() and not mpi.Is_finalized():
            is_alone = mpi.COMM_WORLD.Get_size() == 1
        if is_alone is not None:
            is_used = is_asked_for or _is_held_by_project(mpi)
            events.record({"type": "mpi", "isAlone": is_alone, "isAskedFor": is_used})

    report()
    # A program may start MPI later than it imports it.
    atexit.register(events.quietly, report)


def watch() -> None:
    when_imported("mpi4py.MPI", _watch_mpi4py)
