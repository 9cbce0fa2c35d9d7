"""Gathers the reports of the case that is running, and tells each failure as it comes."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING, Any, Callable

import pytest

from .. import events
from ..errors import describe_failure, describe_text
from .channel import Channel
from .plugin import Wrapper
from .reports import reason_of_skip, serialize

if TYPE_CHECKING:
    from ..protocol import CasePart, CaseResult, PythonError, RankReport


def _name_of_subtest(report: Any) -> str | None:
    """pytest 9 and pytest-subtests give each a report of its own."""
    if not hasattr(report, "context"):
        return None
    message, parameters = report.context.msg, report.context.kwargs.items()
    return ", ".join([*([str(message)] if message else []), *(f"{k}={v}" for k, v in parameters)])


def _describe(report: Any, raised: BaseException | None) -> PythonError:
    if isinstance(raised, pytest.FixtureLookupError):
        return describe_text("FixtureLookupError", raised.formatrepr().errorstring)
    if raised:
        return describe_failure(raised)
    # A plugin has failed it, or has run it in another process.
    crash = getattr(report.longrepr, "reprcrash", None)
    error = describe_text("Failed", crash.message if crash else report.longreprtext)
    if crash:
        error["frames"] = [{"file": crash.path, "line": crash.lineno, "name": report.head_line}]
    return error


class Outcome:
    def __init__(self, channel: Channel, config: pytest.Config, is_rank: bool) -> None:
        self._channel, self._config, self._is_rank = channel, config, is_rank
        self._log = f"nccl.{os.getpid()}.log"
        self._status: object = None
        self.begin()

    def begin(self, forbids_rerun: Callable[[BaseException | None], bool] | None = None) -> None:
        """Without `forbids_rerun`, no other attempt can follow this one."""
        self._forbids_rerun = forbids_rerun
        self._may_rerun = forbids_rerun is not None
        self._result: CaseResult = {
            "reports": [],
            "warnings": [],
            "hasPassed": False,
            "checksDevice": False,
            "groups": 0,
        }
        # For each failure that has been told, its exception.
        self._told: list[BaseException | None] = []
        # A plugin may make all of a case's reports before it logs any.
        self._raised: list[tuple[object, BaseException]] = []
        self._has_failed_subtest = self._is_body_over = False

    @property
    def has_failed(self) -> bool:
        return bool(self._told)

    def take(self) -> CaseResult:
        # An exception holds its frames, and they the case's tensors and groups.
        result = self._result
        self.begin()
        return result

    def fail(self, raised: BaseException, report: object = None, is_final: bool = False) -> None:
        """Unless it `is_final`, pytest's own report will take the place of this one."""
        own = serialize(self._config, report, len(self._told)) if report else None
        self._tell(describe_failure(raised), raised, own)
        if own and is_final:
            self._result["reports"].append(own)

    def end_body(self) -> None:
        if not self._is_body_over:
            self._is_body_over = True
            self._end_part("body")

    def _tell(
        self, error: PythonError, raised: BaseException | None, report: RankReport | None
    ) -> None:
        self._told.append(raised)
        if not self._is_rank:
            # pytest's own process may have joined its children's world as a rank.
            events.record({"type": "failed", "error": error, "isFinal": False})
        is_ruled_out = self._forbids_rerun is not None and self._forbids_rerun(raised)
        self._may_rerun &= not is_ruled_out
        self._channel.tell_failure(error, report, self._is_body_over, is_ruled_out)

    def _end_part(self, part: CasePart) -> None:
        """A rank that has failed waits, or its next call would pair with one that it skipped."""
        if not self._is_rank or self._channel.is_forked:
            return
        events.record({"type": "partEnded", "part": part, "logBytes": events.size_of(self._log)})
        if self.has_failed:
            self._channel.ask(("waitForPeers", None))

    def _note_failure(self, report: pytest.TestReport, subtest: str | None) -> RankReport:
        raised = next((error for each, error in self._raised if each is report), None)
        if subtest is not None and self._raised and not raised:
            # A subtest's report is a copy of the one that was made.
            raised = self._raised[-1][1]
        earlier = [index for index, each in enumerate(self._told) if raised and each is raised]
        if earlier or (self._has_failed_subtest and not raised):
            return serialize(self._config, report, earlier[0] if earlier else None)
        own = serialize(self._config, report, len(self._told))
        self._tell({**_describe(report, raised), "subtest": subtest}, raised, own)
        return own

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_makereport(self, call: Any) -> Wrapper:
        made = yield
        if call.excinfo and not made.excinfo:
            self._raised.append((made.get_result(), call.excinfo.value))

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_report_teststatus(self) -> Wrapper:
        status = yield
        self._status = None if status.excinfo else status.get_result()

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_logreport(self, report: pytest.TestReport) -> Wrapper:
        subtest, self._status = _name_of_subtest(report), None
        own = self._note_failure(report, subtest) if report.failed else None
        is_rerun = own is not None and subtest is None and self._may_rerun
        if is_rerun:
            # So this rank's own plugins see what pytest-rerunfailures would show them.
            setattr(report, "outcome", "rerun")
        yield
        # pytest fails a case for its subtests only as it logs it, and a plugin may do the same.
        if report.failed and not own:
            own = self._note_failure(report, subtest)
        own = own or serialize(self._config, report, None)
        if self._status and not is_rerun:
            own["data"]["nccl_status"] = self._status
        self._result["reports"].append(own)
        if subtest is not None:
            self._has_failed_subtest |= report.failed
            self._end_part("subtest")
        elif report.skipped:
            self._result["skipReason"] = reason_of_skip(report)
        elif report.passed and report.when == "call":
            self._result["hasPassed"] = True
