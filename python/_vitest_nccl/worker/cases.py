"""Runs one case at a time, and reports each failure before the case's teardown begins."""

from __future__ import annotations

import contextlib
import functools
import os
import sys
import unittest
from typing import TYPE_CHECKING, Any

import pytest

from .. import events, hooks
from ..errors import describe_error
from ..probe import calls, delays
from ..probe.calls import waits
from ..stops import describe_leaving, describe_stop
from . import harness
from .channel import Channel
from .outcome import Outcome
from .plugin import Wrapper
from .reruns import Reruns

if TYPE_CHECKING:
    from ..protocol import CaseRequest, CaseResult, PythonError

NOT_FAILURES = (unittest.SkipTest, pytest.skip.Exception, pytest.xfail.Exception)


def _failed_report(item: pytest.Item, when: Any, error: BaseException) -> pytest.TestReport:
    def fail() -> None:
        __tracebackhide__ = True
        raise error

    return pytest.TestReport.from_item_and_call(item, pytest.CallInfo.from_call(fail, when))


class Cases:
    def __init__(self, channel: Channel, session: pytest.Session, reruns: Reruns, per: str) -> None:
        # The last case has passed here, and nothing keeps this rank from running another.
        self.has_passed = False
        self._session, self._reruns = session, reruns
        self._outcome = Outcome(channel, session.config, per == "rank")
        self._failures_before = self._attempts = 0
        self._may_delay = delays.is_on()
        if per == "rank":
            delays.set_rank(int(os.environ["RANK"]))
        session.config.pluginmanager.register(self._outcome)

    def run(self, request: CaseRequest) -> CaseResult:
        session, item = self._session, self._session.items[request["index"]]
        forbids_rerun = functools.partial(self._reruns.forbids, item)
        self._outcome.begin(forbids_rerun if request["mayBeRetried"] else None)
        if not request["retry"]:
            self._failures_before = session.testsfailed
        session.testsfailed = self._failures_before
        self._attempts += 1
        if self._may_delay:
            delays.begin(request["schedule"], self._attempts)
        try:
            # Other kinds of item, such as a doctest, have no instance to reset.
            if (
                request["retry"]
                and isinstance(item, pytest.Function)
                and hooks.RETRIES.check(item=item)
            ):
                self._prepare_retry(item)
            self._reruns.begin(item, request["retry"])
            item.config.hook.pytest_runtest_protocol(item=item, nextitem=self._find_next(request))
            stop = describe_stop(session)
        except BaseException as error:
            stop = describe_leaving(error)
            self._outcome.fail(error)
        self._outcome.end_body()
        has_failed = self._outcome.has_failed
        result = self._take_result()
        result["wouldSkipTheRest"] = harness.would_skip_the_rest(item)
        is_spoiled = has_failed or stop or result["wouldSkipTheRest"] or "skipReason" in result
        self.has_passed = result["hasPassed"] and not is_spoiled
        if stop:
            result["stop"] = stop
        return result

    def tear_down(self, request: CaseRequest) -> CaseResult:
        self._tear_down_as_step(self._session.items[request["index"]], self._find_next(request))
        return {**self._take_result(), "hasPassed": True}

    def tear_down_all(self) -> None:
        """Only a session that ends before its last case has any fixture left."""
        self._tear_down_as_step(None, None)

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
        events.record({"type": "deviceIdle"})
        return None

    def _find_next(self, request: CaseRequest) -> Any:
        """pytest keeps the fixtures of this node and of those above it."""
        item, which = self._session.items[request["index"]], request["next"]
        if isinstance(which, int):
            return self._session.items[which]
        if which == "folder":
            files = [node for node in item.listchain() if isinstance(node, pytest.File)]
            return (files[-1] if files else item).parent
        return item.parent if which == "parent" else None

    def _take_result(self) -> CaseResult:
        result = self._outcome.take()
        cuda = sys.modules.get("torch.cuda")
        result["checksDevice"] = bool(cuda and hooks.DEVICE_CHECK.check() and cuda._initialized)
        result["groups"] = calls.count_named_groups()
        return result

    def _tear_down_as_step(self, item: pytest.Item | None, node: Any) -> None:
        if self._may_delay:
            delays.begin(None, self._attempts)
        self._outcome.begin()
        self._outcome.end_body()
        capture: Any = self._session.config.pluginmanager.get_plugin("capturemanager")
        is_captured = capture and item
        with capture.item_capture("teardown", item) if is_captured else contextlib.nullcontext():
            self._tear_down_to(node, item)

    def _tear_down_to(self, node: Any, item: pytest.Item | None) -> None:
        try:
            if hooks.TEARDOWN.check(session=self._session):
                self._session._setupstate.teardown_exact(node)
        except BaseException as error:
            self._outcome.fail(
                error, item and _failed_report(item, "teardown", error), is_final=True
            )

    def _prepare_retry(self, item: Any) -> None:
        item._report_sections.clear()
        key = getattr(sys.modules.get("_pytest.subtests"), "failed_subtests_key", None)
        if key:
            # pytest 9 would fail this attempt for the subtests of the one before.
            item.config.stash.get(key, {}).pop(item.nodeid, None)
        if getattr(item, "cls", None):
            # Otherwise the attempts would share one instance of the class.
            vars(item).pop("_instance", None)
            item._obj = None
        # A wider fixture that failed keeps its exception until its scope ends.
        definitions = item._fixtureinfo.name2fixturedefs
        results = [each.cached_result for named in definitions.values() for each in named]
        if any(result and result[2] for result in results):
            self._tear_down_to(None, item)

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_call(self, item: Any) -> Wrapper:
        """unittest runs tearDown before pytest hears of a failure."""
        if self._may_delay:
            delays.pause(delays.START)
        instance: Any = getattr(getattr(item, "obj", None), "__self__", None)
        if not (isinstance(instance, unittest.TestCase) and hooks.UNITTEST.check()):
            yield
            return
        call_method = getattr(instance, "_callTestMethod")
        is_expected = item.get_closest_marker("xfail") or any(
            getattr(each, "__unittest_expecting_failure__", False) for each in (instance, item.obj)
        )

        def call_and_report(method: object) -> None:
            __tracebackhide__ = True
            harness.report_expectations(instance, method)
            try:
                call_method(method)
            except BaseException as error:
                is_control = isinstance(error, NOT_FAILURES) or type(error).__name__[0] == "_"
                is_leaving = isinstance(error, (pytest.exit.Exception, KeyboardInterrupt))
                if not (is_expected or is_control or is_leaving or item.config.option.usepdb):
                    self._outcome.fail(error, _failed_report(item, "call", error))
                    self._outcome.end_body()
                raise

        vars(instance)["_callTestMethod"] = call_and_report
        yield
        del vars(instance)["_callTestMethod"]

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_teardown(self) -> Wrapper:
        self._outcome.end_body()
        yield
        # pytest keeps the exception for a debugger.
        for name in ("last_type", "last_value", "last_traceback", "last_exc"):
            with contextlib.suppress(AttributeError):
                delattr(sys, name)
