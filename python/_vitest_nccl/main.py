"""Says which Python and pytest these are, and carries out the request that follows."""

from __future__ import annotations

import json
import os
import platform
import sys
from typing import Any

from . import bytecode, events, failures, probe
from .channel import Channel
from .errors import describe_error


def _describe_torch() -> dict[str, Any] | None:
    """For the doctor. Importing PyTorch loads its NCCL, which the probe then records."""
    try:
        torch: Any = __import__("torch")
    except ModuleNotFoundError as error:
        if error.name == "torch":
            return None
        raise
    return {"cuda": torch.version.cuda, "hasDistributed": torch.distributed.is_available()}


def serve() -> None:
    """With an argument this is a fork server, and only its forks go on."""
    probe.start(os.environ["VITEST_NCCL_PROBE_DIR"])
    fork = None
    if sys.argv[1:]:
        from .forking.rank import ForkedRank

        fork = ForkedRank(json.loads(sys.argv[1]))
    channel = Channel()
    if fork:
        fork.channel = channel
    if "VITEST_NCCL_UNFORKED" in os.environ:
        channel.tell("unforked", os.environ.pop("VITEST_NCCL_UNFORKED"))
    events.quietly(failures.answer_questions)
    versions: dict[str, Any] = {
        "path": sys.executable,
        "version": platform.python_version(),
        "isForked": fork is not None,
    }
    try:
        versions["pytestVersion"] = __import__("pytest").__version__
    except Exception as error:
        versions["pytestError"] = describe_error(error)
    channel.tell("started", versions)

    request = channel.next_request()
    if request.method == "describeTorch":
        request.answer(_describe_torch())
        return
    # These need a pytest that the pool has found new enough.
    from .coverage_report import CoverageReport
    from .discovery import Discovery
    from .session import Session

    bytecode.bypass_for_pytest()
    if request.method == "collect":
        Session(channel, request, fork.end_collection if fork else None).run_pytest()
    else:
        plugins = {"discover": Discovery, "reportCoverage": CoverageReport}
        plugins[request.method](channel, request).run_pytest()
