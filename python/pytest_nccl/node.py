"""Where the engine is: inside the wheel, or around this folder in the npm package."""

from __future__ import annotations

import sys
from pathlib import Path

_IN_WHEEL = Path(__file__).parent / "bundle"

ROOT = _IN_WHEEL if _IN_WHEEL.is_dir() else Path(__file__).parents[2]


def describe_start(script: str, variables: dict[str, str]) -> tuple[list[str], dict[str, str]]:
    """The command and the variables that run one of the engine's front ends."""
    main, own_node = str(ROOT / "dist/src/frontends" / script), ROOT / "bin/node"
    if not own_node.exists():
        return ["node", main], variables
    return [str(own_node), main], {**variables, "VITEST_NCCL_WHEEL_PYTHON": sys.executable}


def import_helpers() -> None:
    """The wheel keeps _vitest_nccl off the path, since the ranks are given that whole folder."""
    folder = str(ROOT / "python")
    sys.path.insert(0, folder)
    try:
        __import__("_vitest_nccl")
    finally:
        sys.path.remove(folder)
