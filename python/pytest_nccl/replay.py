"""Passes what the engine has merged through pytest's own hooks."""

from __future__ import annotations

import functools
import itertools
import types
import warnings
from typing import TYPE_CHECKING, Any

import pytest
from _vitest_nccl import alone
from _vitest_nccl.properties import read_property

from .items import Items

if TYPE_CHECKING:
    from _vitest_nccl.protocol import FrontAttempt, FrontCollection, RankWarning


@functools.lru_cache(maxsize=None)
def _category(name: str) -> type[Warning]:
    """The real class may be one of the suite's."""
    return type(name, (Warning,), {})


class _Rendered:
    """A failure that could only travel as text, such as a doctest's. pytest takes a str for a message."""

    def __init__(self, text: str) -> None:
        self._text = text

    def __str__(self) -> str:
        return self._text

    def toterminal(self, writer: Any) -> None:
        writer.line(self._text)


class Replay:
    def __init__(self, session: pytest.Session) -> None:
        self._session, self._config = session, session.config
        self._items = Items(session)
        session.items = []
        self._junit = alone.find_junit(self._config)

    def _deserialize(self, data: dict[str, Any]) -> Any:
        """JSON has made lists of the report's tuples."""
        for name in ("location", "longrepr"):
            if isinstance(data.get(name), list):
                data[name] = tuple(data[name])
        if "sections" in data:
            data["sections"] = [tuple(each) for each in data["sections"]]
        if "user_properties" in data:
            data["user_properties"] = list(map(read_property, data["user_properties"]))
        report = self._config.hook.pytest_report_from_serializable(config=self._config, data=data)
        if data.get("nccl_is_rendered") and isinstance(report.longrepr, str):
            report.longrepr = _Rendered(report.longrepr)
        if "_subtest.context" in data:
            # pytest 9 would take the repr of each repr.
            object.__setattr__(report.context, "kwargs", data["_subtest.context"]["kwargs"])
        return report

    def _show_exception(self, node: object, report: Any) -> None:
        """Editors learn of a failure outside a case's body from this hook alone."""
        call = pytest.CallInfo.from_call(
            lambda: pytest.fail(report.longreprtext, False), report.when
        )
        self._config.hook.pytest_exception_interact(node=node, call=call, report=report)

    def collect(self, collection: FrontCollection) -> None:
        session, hook = self._session, self._config.hook
        items: list[Any] = [self._items.make(case) for case in collection["cases"]]
        for file, own in itertools.groupby(items, lambda item: item.nodeid.partition("::")[0]):
            hook.pytest_collectreport(report=pytest.CollectReport(file, "passed", None, list(own)))
        for data in collection["reports"]:
            self.report_collector(data)
        if collection["deselected"]:
            hook.pytest_deselected(
                items=list(map(self._items.make_deselected, collection["deselected"]))
            )
        session.items += items
        session.testscollected = len(session.items)

    def list_for_editor(self, collection: FrontCollection) -> None:
        self.collect({**collection, "reports": []})
        for item in self._session.items:
            name, bracket, parameters = item.name.partition("[")
            if bracket:
                callspec = types.SimpleNamespace(id=parameters[:-1], params={})
                vars(item).update(originalname=name, callspec=callspec)
        for report in map(self._deserialize, collection["reports"]):
            if report.failed:
                self._show_exception(self._session, report)
        self._config.hook.pytest_collection_finish(session=self._session)

    def report_collector(self, data: dict[str, Any]) -> None:
        self._config.hook.pytest_collectreport(report=self._deserialize(data))

    def warn(self, all_warnings: list[RankWarning]) -> None:
        for each in all_warnings:
            category = _category(each["category"])
            message = warnings.WarningMessage(
                category(each["message"]), category, each["file"], each["line"]
            )
            self._config.hook.pytest_warning_recorded.call_historic(
                kwargs={
                    "warning_message": message,
                    "when": each["when"],
                    "nodeid": each["nodeId"],
                    "location": None,
                }
            )

    def add_suite_properties(self, properties: list[list[str]]) -> None:
        """A session's fixture records the same in each worker, and after each restart."""
        for name, value in properties if self._junit else ():
            if (name, value) not in self._junit.global_properties:
                self._junit.add_global_property(name, value)

    def finish_attempt(self, item: pytest.Item, attempt: FrontAttempt) -> None:
        hook = self._config.hook
        for name, value in attempt["junitAttributes"].items() if self._junit else ():
            self._junit.node_reporter(item.nodeid).add_attribute(name, value)
        self.add_suite_properties(attempt["junitProperties"])
        for report in map(self._deserialize, attempt["reports"]):
            hook.pytest_runtest_logreport(report=report)
            if report.failed:
                self._show_exception(item, report)
        hook.pytest_runtest_logfinish(nodeid=item.nodeid, location=item.location)
        self.warn(attempt["warnings"])
