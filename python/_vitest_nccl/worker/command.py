"""Makes this process look like the user's own command, which a case may run again to start its peers."""

from __future__ import annotations

import importlib.util
import os
import sys
from types import ModuleType
from typing import Any

# The first main module's functions are still running.
_first_main = sys.modules["__main__"]


def pose_as_pytest(script: str | None, args: list[str]) -> None:
    """With no `script` it is `python -m pytest`."""
    main = ModuleType("__main__")
    if script:
        main.__file__ = script
        if sys.path[:1] == [os.getcwd()]:
            sys.path[0] = os.path.dirname(os.path.realpath(script))
    else:
        spec: Any = importlib.util.find_spec("pytest.__main__")
        main.__spec__, main.__file__, main.__package__ = spec, spec.origin, "pytest"
    sys.modules["__main__"] = main
    sys.argv[:] = [str(main.__file__), *args]
    original = getattr(sys, "orig_argv", [])
    original[-1:] = [*([script] if script else ["-m", "pytest"]), *args]
