"""`python -m pytest -p pytest_nccl`, for `vitest-nccl pytest`. It needs nothing installed but pytest."""

from __future__ import annotations

import os
import platform
import sys

CHOOSE = "Or name another with VITEST_NCCL_PYTHON."


def main() -> int:
    cure = f"Run `{sys.executable} -m pip install --upgrade pytest`. {CHOOSE}"
    if sys.hexversion < 0x03090000:
        sys.exit(
            f"{sys.executable} is Python {platform.python_version()}, and 3.9 or later is needed."
        )
    here = os.path.dirname(os.path.abspath(__file__))
    rest = [entry for entry in sys.path if entry != here]
    sys.path[:] = [os.path.abspath(f"{here}/../.."), *rest]
    from _vitest_nccl.paths import import_plugin

    sys.path[:] = [os.getcwd(), *rest]
    try:
        import pytest
    except Exception as error:
        sys.exit(f"{sys.executable} cannot import pytest: {type(error).__name__}: {error}\n{cure}")
    if int(pytest.__version__.split(".")[0]) < 7:
        sys.exit(
            f"{sys.executable} has pytest {pytest.__version__}, and 7.0 or later is needed.\n{cure}"
        )
    import_plugin()
    return pytest.main(["-p", "pytest_nccl", *sys.argv[1:]])


if __name__ == "__main__":
    sys.exit(main())
