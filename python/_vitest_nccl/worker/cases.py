"""Runs one case at a time, and reports each failure before the case's teardown begins."""

from __future__ import annotations

import contextlib
import sys
import unittest
from typing import TYPE_CHECKING, Any

import pytest

from .. import events, hooks
from ..errors import describe_error, describe_failure, describe_text
from ..probe import calls
from ..probe.calls import waits
from . import harness
from .channel import Channel
from .collection import suites_of
from .plugin import Wrapper

if TYPE_CHECKING:
    from ..protocol import CasePart, CaseResult, PythonError

NOT_FAILURES = (unittest.SkipTest, pytest.skip.Exception, pytest.xfail.Exception)


def _reason_of_skip(report: pytest.TestReport) -> str:
    if hasattr(report, "wasxfail"):
        return f"xfail: {report.wasxfail.removeprefix('reason: ')}".removesuffix(": ")
    reason = report.longrepr[2] if isinstance(report.longrepr, tuple) else str(report.longrepr)
    return reason.removeprefix("Skipped: ")


def _name_of_subtest(report: Any) -> str | None:
    """pytest 9 and pytest-subtests give each a report of its own."""
    if not hasattr(report, "context"):
        return None
    message, parameters = report.context.msg, report.context.kwargs.items()
    return ", ".join([*([str(message)] if message else []), *(f"{k}={v}" for k, v in parameters)])


class Cases:
    def __init__(self, channel: Channel) -> None:
        self._channel = channel
        self._item: Any = None
        self._begin()

    def _begin(self) -> None:
        self._result: CaseResult = {"hasPassed": False, "usesCuda": False, "groups": 0}
        self._reported: list[BaseException] = []
        self._exception: BaseException | None = None
        self._has_failed = self._has_failed_subtest = self._is_body_over = False

    def run(self, item: Any, is_retry: bool) -> CaseResult:
        self._begin()
        self._item = item
        try:
            # Other kinds of item, such as a doctest, have no instance to reset.
            if is_retry and isinstance(item, pytest.Function) and hooks.RETRIES.check(item=item):
                self._prepare_retry(item)
            # Which case comes next is the pool's choice, so wider fixtures stay until it says.
            item.config.hook.pytest_runtest_protocol(item=item, nextitem=item.parent)
        except (pytest.exit.Exception, KeyboardInterrupt) as error:
            self._result["hasExited"] = True
            self._fail(error)
            self._end_body()
            self._tear_down_to(None)
        except Exception as error:
            self._result["isBroken"] = True
            self._fail(error)
        self._end_body()
        self._result["wouldSkipTheRest"] = harness.would_skip_the_rest(item)
        return self._take_result()

    def tear_down(self, depth: int | None) -> CaseResult:
        """Ends the fixtures of the last case's classes below this depth, or with None all."""
        self._begin()
        self._end_body()
        if self._item:
            parents = [self._item, *suites_of(self._item)[::-1]][::-1]
            self._tear_down_to(
                None if depth is None else parents[min(depth, len(parents) - 1)].parent
            )
        return self._take_result()

    def check_device(self) -> PythonError | None:
        """An error in a kernel shows only at a later synchronisation, and stays for good."""
        cuda = sys.modules["torch.cuda"]
        try:
            # Such a transfer may get its match only in a later case.
            if waits.has_posted_on_gpu():
                cuda.current_stream().synchronize()
                return None
            cuda.synchronize()
        except RuntimeError as error:
            return describe_error(error)
        events.report({"type": "deviceIdle"})
        return None

    def _take_result(self) -> CaseResult:
        # An exception holds its frames, and they the case's tensors and groups.
        result = self._result
        self._begin()
        cuda = sys.modules.get("torch.cuda")
        result["usesCuda"] = bool(cuda and hooks.DEVICE_CHECK.check() and cuda._initialized)
        result["groups"] = calls.count_named_groups()
        return result

    def _tear_down_to(self, node: Any) -> None:
        session = self._item.session
        try:
            if hooks.TEARDOWN.check(session=session):
                session._setupstate.teardown_exact(node)
        except BaseException as error:
            self._fail(error)

    def _prepare_retry(self, item: Any) -> None:
        item._report_sections.clear()
        if getattr(item, "cls", None):
            # Otherwise the attempts would share one instance of the class.
            vars(item).pop("_instance", None)
            item._obj = None
        # A wider fixture that failed keeps its exception until its scope ends.
        definitions = item._fixtureinfo.name2fixturedefs
        results = [each.cached_result for named in definitions.values() for each in named]
        if any(result and result[2] for result in results):
            self._tear_down_to(None)

    def _fail(self, error: BaseException, subtest: str | None = None) -> None:
        if not any(error is each for each in self._reported):
            self._reported.append(error)
            self._tell_failure(describe_failure(error), subtest)

    def _tell_failure(self, error: PythonError, subtest: str | None) -> None:
        self._has_failed = True
        error["subtest"] = subtest
        self._channel.tell(("failed", error))

    def _end_part(self, part: CasePart) -> None:
        """Node must read NCCL's log up to here before the next part adds to it."""
        self._channel.tell_and_wait(("partEnded", part))

    def _end_body(self) -> None:
        if not self._is_body_over:
            self._is_body_over = True
            self._end_part("body")

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_call(self, item: Any) -> Wrapper:
        """unittest runs tearDown before pytest hears of a failure."""
        instance: Any = getattr(getattr(item, "obj", None), "__self__", None)
        if not (isinstance(instance, unittest.TestCase) and hooks.UNITTEST.check()):
            yield
            return
        call_method = getattr(instance, "_callTestMethod")
        is_expected = item.get_closest_marker("xfail") or any(
            getattr(each, "__unittest_expecting_failure__", False) for each in (instance, item.obj)
        )

        def call_and_report(method: object) -> None:
            harness.report_expectations(instance, method)
            try:
                call_method(method)
            except BaseException as error:
                is_control = isinstance(error, NOT_FAILURES) or type(error).__name__[0] == "_"
                if not (is_expected or is_control or item.config.option.usepdb):
                    self._fail(error)
                    self._end_body()
                raise

        vars(instance)["_callTestMethod"] = call_and_report
        yield
        del vars(instance)["_callTestMethod"]

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_makereport(self, call: Any) -> Wrapper:
        yield
        self._exception = call.excinfo and call.excinfo.value

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        subtest = _name_of_subtest(report)
        error, self._exception = self._exception, None
        if report.failed:
            if isinstance(error, pytest.FixtureLookupError):
                text = error.formatrepr().errorstring
                self._tell_failure(describe_text("FixtureLookupError", text), subtest)
            elif error:
                self._fail(error, subtest)
            elif not self._has_failed_subtest:
                self._tell_failure(describe_text("Failed", report.longreprtext), subtest)
        if subtest is not None:
            self._has_failed_subtest |= report.failed
            self._end_part("subtest")
        elif report.skipped:
            self._result["skipReason"] = _reason_of_skip(report)
        elif report.passed and report.when == "call":
            self._result["hasPassed"] = True

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_teardown(self) -> Wrapper:
        self._end_body()
        yield
        # pytest keeps the exception for a debugger.
        for name in ("last_type", "last_value", "last_traceback", "last_exc"):
            with contextlib.suppress(AttributeError):
                delattr(sys, name)
