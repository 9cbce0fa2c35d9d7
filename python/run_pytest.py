"""The process that runs pytest for the pool. src/shared/pytest/python-process.ts starts it."""

from __future__ import annotations

import os
import sys

# The children of multiprocessing import this file too.
if __name__ == "__main__":
    here = os.path.dirname(os.path.abspath(__file__))
    sys.path.insert(0, here)
    from _vitest_nccl.worker import main

    # As under `python -m pytest`.
    sys.path[:] = [os.getcwd(), *(entry for entry in sys.path if entry != here)]
    main.serve()
