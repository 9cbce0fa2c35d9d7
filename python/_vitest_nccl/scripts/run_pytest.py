"""The process that runs pytest in a rank. src/shared/following/followed-python.ts starts it."""

from __future__ import annotations

import os
import sys

if __name__ == "__main__":
    # Python has put this file's folder first, unless it was told to keep its path safe.
    is_safe = getattr(sys.flags, "safe_path", sys.flags.isolated)
    rest = sys.path[0 if is_safe else 1 :]
    sys.path.insert(0, os.path.abspath(f"{__file__}/../../.."))
    from _vitest_nccl.worker import main

    # As under `python -m pytest`.
    sys.path[:] = rest if is_safe else [os.getcwd(), *rest]
    main.serve()
