"""What PyTorch's two classes of multi-process tests expect of their children."""

from __future__ import annotations

import sys
from typing import Any

from . import events


def report_expectations(instance: Any, method: Any) -> None:
    """After setUp, which starts the children, and before the body."""
    harness = sys.modules.get("torch.testing._internal.common_distributed")
    classes = {each.__name__ for each in type(instance).__mro__}
    if not (harness and classes & {"MultiProcessTestCase", "MultiProcContinuousTest"}):
        return
    function = getattr(method, "__wrapped__", method)
    special = getattr(instance, "special_return_code_checks", {}).get(function, 0)
    is_unchecked = function in getattr(instance, "skip_return_code_checks", [])
    events.record(
        {
            "type": "harness",
            "children": [process.pid for process in getattr(instance, "processes", [])],
            "statuses": None if is_unchecked else [0, int(special)],
            "skips": {skip.exit_code: skip.message for skip in harness.TEST_SKIPS.values()},
        }
    )


def would_skip_the_rest(item: Any) -> bool:
    """MultiProcContinuousTest does so after a failure, retries included."""
    return getattr(getattr(item, "cls", None), "poison_pill", False) is True
