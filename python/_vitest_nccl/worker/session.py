"""One file's pytest session on one rank. In place of pytest's loop, it runs what Node asks for."""

from __future__ import annotations

import os
import pdb  # noqa: T100
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any, Callable

import pytest

from .. import events
from ..errors import describe_text
from ..paths import ImportedFiles
from . import options
from .cases import Cases
from .channel import Channel, Request
from .collection import describe_case, targets_in
from .fixtures import Fixtures, MisplacedFixtures
from .plugin import Plugin

if TYPE_CHECKING:
    from ..protocol import (  # noqa: F401
        Collection,
        CollectRequest,
        ProbeLine,
        PythonAnswer,
        WatchedParameter,
    )


def _do_nothing(*_args: object, **_kwargs: object) -> None:
    pass


class Session(Plugin["CollectRequest"]):
    def __init__(
        self, channel: Channel, request: Request, on_collected: Callable[[int], None] | None
    ) -> None:
        super().__init__(channel, request)
        self._on_collected = on_collected
        self._file = Path(self.settings["file"])
        self._cases = Cases(channel)
        self._is_rank = self.settings["per"] == "rank"
        if self._is_rank:
            events.send = self._tell_watched
        backend = self.settings["backend"]
        self._fixtures = Fixtures(channel, backend) if self._is_rank else MisplacedFixtures()
        self._imported = ImportedFiles()
        self._collection: Collection = {"cases": [], "deselected": 0}
        self._has_coverage = False
        self._has_failed_case = False

    def _tell_watched(self, line: ProbeLine) -> None:
        parameter: WatchedParameter = {"pid": events.getpid(), "line": line}
        self.channel.tell(("watched", parameter))

    def arguments(self) -> list[str]:
        # Captured output would be lost in a crash, and the pool keeps each case's anyway.
        return ["--capture=no", *self.settings["args"], "--capture=no", "--color=no"]

    def plugins(self) -> list[object]:
        return [*super().plugins(), self._cases, self._fixtures]

    def configure(self, config: pytest.Config) -> None:
        taken = options.take_over(config)
        self._has_coverage = taken["hasCoverage"]
        config.args[:] = targets_in(config, self._file)
        if config.option.basetemp and self._is_rank:
            # Each rank empties it as it starts.
            os.makedirs(config.option.basetemp, exist_ok=True)
            config.option.basetemp = os.path.join(config.option.basetemp, os.environ["RANK"])
        if self.settings["debugger"] != "here":
            if self.settings["debugger"] is None and (config.option.usepdb or config.option.trace):
                taken["ignored"].append("--pdb")
            config.option.usepdb = config.option.trace = False
        self.channel.tell(("configured", taken))

    @pytest.hookimpl(trylast=True)
    def pytest_configure(self, config: pytest.Config) -> None:
        options.silence_coverage(config)
        if self.settings["debugger"] != "here":
            options.redirect_terminal(config, self.folder)
        if self.settings["debugger"] == "elsewhere":
            for owner in (pdb, pytest):
                setattr(owner, "set_trace", _do_nothing)
        self._collection["timeout"] = options.default_timeout(config)

    @pytest.hookimpl(tryfirst=True)
    def pytest_ignore_collect(self, collection_path: Path) -> bool | None:
        is_on_the_way = collection_path in (self._file, *self._file.parents)
        return None if is_on_the_way or collection_path.name == "__init__.py" else True

    def pytest_exception_interact(self, call: Any, report: Any) -> None:
        if report.when == "collect":
            self.report_error(call.excinfo.value)

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if report.skipped and isinstance(report.longrepr, tuple):
            self._collection["skipReason"] = report.longrepr[2].removeprefix("Skipped: ")
        elif report.failed and not self.reported:
            self.channel.tell(("failed", describe_text("CollectError", report.longreprtext)))

    def pytest_deselected(self, items: list[pytest.Item]) -> None:
        self._collection["deselected"] += len(items)

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        self._has_failed_case |= report.failed

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self, session: pytest.Session) -> bool:
        items = session.items
        if self._on_collected and items and not self.reported:
            self._on_collected(self.settings["worldSize"])
        self._collection["cases"] = [describe_case(item) for item in items]
        self._answer(self._collection)
        attempted = set()
        while True:
            self.request = self.channel.next_request()
            method, parameters = self.request.method, self.request.parameters
            if method == "close":
                return True
            if method == "checkDevice":
                self.request.answer(self._cases.check_device())
                continue
            if method == "run":
                self._fixtures.forget_destroyed()
                result = self._cases.run(items[parameters[0]], parameters[0] in attempted)
                attempted.add(parameters[0])
            elif method == "tearDown":
                result = self._cases.tear_down(parameters[0])
            else:
                raise ValueError(f"vitest-pool-nccl has no request {method!r}")
            if self.channel.is_forked:
                # A test's forked child has returned into pytest.
                os._exit(0)
            self._save_coverage()
            self._answer(result)

    def finish(self, status: int) -> None:
        if self.request.method == "collect":
            self._collection.update({"cases": [], "exitStatus": status})
            self._answer(self._collection)
        else:
            is_explained = status == pytest.ExitCode.TESTS_FAILED and self._has_failed_case
            self.request.answer(0 if is_explained else status)

    def _answer(self, value: PythonAnswer) -> None:
        files = self._imported.take_new()
        if files:
            self.channel.tell(("imported", files))
        self.request.answer(value)

    def _save_coverage(self) -> None:
        """Now, since the next case may get this process killed."""
        current = self._has_coverage and sys.modules["coverage"].Coverage.current()
        if current:
            current.save()
