"""Says which Python and pytest these are, and carries out the request that follows."""

from __future__ import annotations

import json
import os
import platform
import sys
from typing import TYPE_CHECKING, Any

from .. import events, hooks, probe
from ..errors import describe_error
from ..probe import bytecode, failures
from .channel import Channel

if TYPE_CHECKING:
    from ..protocol import PythonVersions, TorchBuild


def _check_hooks() -> None:
    """Checks the hooks whose modules are imported by now. The others need a case or a child."""
    for hook in hooks.TABLE.values():
        if all(need.partition(":")[0] in sys.modules for need in hook.needs):
            hook.check()


def _describe_torch() -> TorchBuild | None:
    """For the doctor. Importing PyTorch loads its NCCL, which the probe then records."""
    try:
        torch: Any = __import__("torch")
    except ModuleNotFoundError as error:
        if error.name == "torch":
            return None
        raise
    if torch.distributed.is_available():
        _check_hooks()
    return {"cuda": torch.version.cuda, "hasDistributed": torch.distributed.is_available()}


def serve() -> None:
    """With an argument this is a fork server, and only its forks go on."""
    probe.start()
    fork = None
    if sys.argv[1:]:
        from ..forking.rank import ForkedRank

        fork = ForkedRank(json.loads(sys.argv[1]))
    channel = Channel()
    if fork:
        fork.channel = channel
    if "VITEST_NCCL_UNFORKED" in os.environ:
        channel.tell(("unforked", os.environ.pop("VITEST_NCCL_UNFORKED")))
    events.quietly(failures.answer_questions)
    versions: PythonVersions = {
        "path": sys.executable,
        "version": platform.python_version(),
        "isForked": fork is not None,
        "ignoresProbe": bool(sys.flags.ignore_environment or sys.flags.no_site),
    }
    try:
        versions["pytestVersion"] = __import__("pytest").__version__
    except Exception as error:
        versions["pytestError"] = describe_error(error)
    channel.tell(("started", versions))

    request = channel.next_request()
    if request.method == "describeTorch":
        request.answer(_describe_torch())
        return
    # These modules need a pytest that the pool has found new enough.
    from .coverage_report import CoverageReport
    from .session import Session

    hooks.BYTECODE.attempt(bytecode.bypass_for_pytest)
    if request.method == "collect":
        Session(channel, request, fork.end_collection if fork else None).run_pytest()
    elif request.method == "reportCoverage":
        CoverageReport(channel, request).run_pytest()
    else:
        raise ValueError(f"vitest-pool-nccl has no request {request.method!r}")
