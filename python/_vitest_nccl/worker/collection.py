"""Keeps pytest to the files of this session, and notes what it makes of them."""

from __future__ import annotations

import importlib.util
import os
from typing import TYPE_CHECKING, Any

import pytest

from ..errors import describe_error, describe_text
from .channel import Channel
from .plugin import Wrapper, cause_of
from .reports import serialize

if TYPE_CHECKING:
    from ..protocol import CollectorReport, CollectRequest


class Collecting:
    def __init__(self, channel: Channel, settings: CollectRequest) -> None:
        self.deselected: list[str] = []
        self.reports: list[CollectorReport] = []
        self._channel, self._wanted = channel, settings["wanted"]
        self._claimed: dict[str, bool] = {}
        self._errors: dict[str, BaseException] = {}
        self._files: dict[str, str] = {}
        self._failures = 0

    def _is_claimed(self, file: str) -> bool:
        if file not in self._claimed:
            self._claimed[file] = self._channel.ask(("mayCollect", file)) is True
        return self._claimed[file]

    def _widen(self, config: pytest.Config, argument: str) -> str:
        """pytest refuses a node id in a file that it then finds empty."""
        path, separator, _ = argument.partition("::")
        if not separator:
            return argument
        file: Any = os.path.abspath(path)
        if config.option.pyargs and not os.path.exists(path):
            try:
                file = getattr(importlib.util.find_spec(path), "origin", None)
            except (ImportError, ValueError):
                return argument
        return path if file and os.path.isfile(file) and not self._is_claimed(file) else argument

    @pytest.hookimpl(hookwrapper=True, trylast=True)
    def pytest_collection(self, session: pytest.Session) -> Wrapper:
        self._config = config = session.config
        config.args[:] = [self._widen(config, argument) for argument in config.args]
        yield

    def pytest_make_collect_report(self, collector: pytest.Collector) -> Any:
        is_file = isinstance(collector, pytest.File) and not isinstance(collector, pytest.Package)
        if is_file and not self._is_claimed(str(collector.path)):
            return pytest.CollectReport(collector.nodeid, "passed", None, [])
        return None

    @pytest.hookimpl(hookwrapper=True, tryfirst=True, specname="pytest_make_collect_report")
    def pytest_note_collector(self, collector: pytest.Collector) -> Wrapper:
        self._files[collector.nodeid] = str(collector.path)
        yield

    def pytest_exception_interact(self, call: Any, report: Any) -> None:
        if report.when == "collect":
            self._errors[report.nodeid] = call.excinfo.value

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if report.passed:
            return
        failure = self._failures if report.failed else None
        own = serialize(self._config, report, failure)
        file = self._files.get(report.nodeid, str(self._config.rootpath))
        self.reports.append(
            {"data": own["data"], "failure": failure, "text": own["text"], "file": file}
        )
        if report.failed:
            self._failures += 1
            raised = self._errors.pop(report.nodeid, None)
            error = (
                describe_error(cause_of(raised))
                if raised
                else describe_text("CollectError", own["text"])
            )
            self._channel.tell_failure(error)

    def pytest_deselected(self, items: list[pytest.Item]) -> None:
        self.deselected += [item.nodeid for item in items]

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> Wrapper:
        """A plugin that takes a share of the cases would take a share of those that are left."""
        found = list(items)
        yield
        if self._wanted is not None:
            wanted = set(self._wanted)
            items[:] = [item for item in dict.fromkeys([*items, *found]) if item.nodeid in wanted]
