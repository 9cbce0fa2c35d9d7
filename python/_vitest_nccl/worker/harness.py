"""What PyTorch's two classes of multi-process tests expect of their children."""

from __future__ import annotations

import sys
from typing import Any

from .. import events, hooks
from ..probe.children import find_continuous_class


def _report_statuses(instance: Any, method: Any, harness: Any) -> None:
    function = getattr(method, "__wrapped__", method)
    special = getattr(instance, "special_return_code_checks", {}).get(function, 0)
    is_unchecked = function in getattr(instance, "skip_return_code_checks", [])
    events.record(
        {
            "type": "harness",
            "children": [process.pid for process in getattr(instance, "processes", [])],
            "statuses": None if is_unchecked else [0, int(special)],
            "skips": {str(skip.exit_code): skip.message for skip in harness.TEST_SKIPS.values()},
        }
    )


def report_expectations(instance: Any, method: Any) -> None:
    """After setUp, which starts the children, and before the body."""
    harness = sys.modules.get(hooks.HARNESS)
    if not harness or hooks.TEST_CLASSES.loss:
        return
    if isinstance(instance, harness.MultiProcessTestCase):
        hook = hooks.PROCESS_STATUSES
    # Before PyTorch 2.8 the class has run_rank, and the suite starts each rank with that.
    elif isinstance(instance, find_continuous_class(harness)) and not hasattr(instance, "run_rank"):
        hook = hooks.CONTINUOUS_TESTS
    else:
        return
    hook.attempt(lambda: _report_statuses(instance, method, harness), case=instance)


def would_skip_the_rest(item: Any) -> bool:
    """MultiProcContinuousTest does so after a failure, retries included."""
    return getattr(getattr(item, "cls", None), "poison_pill", False) is True
