"""What decides whether a child of multiprocessing may come from a server that has imported PyTorch."""

from __future__ import annotations

import os
import sys
from types import ModuleType
from typing import Any

from ..paths import is_project_file
from .preload import top_of

POOLS = ("multiprocessing.pool", "concurrent.futures.process")


def is_alive(child: int) -> bool:
    try:
        return os.waitid(os.P_PID, child, os.WEXITED | os.WNOHANG | os.WNOWAIT) is None
    except ChildProcessError:
        return False


def _module_of(process: Any) -> str:
    target = getattr(process, "_target", None) or type(process)
    return getattr(target, "__module__", None) or ""


def _has_torch(module: str) -> bool:
    imported = list(getattr(sys.modules.get(module), "__dict__", {}).values())
    names = [module, *(each.__name__ for each in imported if type(each) is ModuleType)]
    return "torch" in map(top_of, names)


def imports_torch_first(process: Any) -> bool:
    """Otherwise the child might set variables, and only then import it."""
    return _has_torch(_module_of(process))


def is_pool_of_torch_user(process: Any) -> bool:
    """A pool's tasks are not known yet. They most likely come from the module that makes the pool."""
    frame: Any = sys._getframe()
    while frame and not is_project_file(frame.f_code.co_filename):
        frame = frame.f_back
    maker = frame.f_globals.get("__name__", "") if frame else ""
    return _module_of(process) in POOLS and _has_torch(maker)
