"""Starts the pool's probe in a launched program, then gives way to the user's own sitecustomize."""

from __future__ import annotations

import os
import sys


def _start_probe() -> None:
    try:
        if os.environ.get("VITEST_NCCL_PROBE_DIR"):
            from _vitest_nccl import probe

            probe.start()
    except Exception:
        # The program must run the same, with or without the probe.
        pass


def _give_way() -> None:
    here = os.path.dirname(os.path.abspath(__file__))
    sys.path[:] = [entry for entry in sys.path if os.path.abspath(entry) != here]
    ours = sys.modules.pop(__name__)
    try:
        __import__(__name__)
    except ImportError as error:
        if error.name != __name__:
            raise
    finally:
        # The pool adds this folder once. The user may have added it too, for pytest_nccl.
        entries = map(os.path.abspath, os.environ.get("PYTHONPATH", "").split(os.pathsep))
        if list(entries).count(here) > bool(os.environ.get("VITEST_NCCL_PROBE_DIR")):
            sys.path.append(here)
        # The import that is running this file expects to find a module under its name.
        sys.modules.setdefault(__name__, ours)


_start_probe()
_give_way()
