"""Has pytest-cov report on every rank's data, in a session that runs no test."""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

import pytest

from ..hooks import C10D
from ..imports import when_imported
from . import options
from .discovery import fake_the_world
from .plugin import Plugin

if TYPE_CHECKING:
    from ..protocol import CoverageRequest  # noqa: F401


class CoverageReport(Plugin["CoverageRequest"]):
    def configure(self, config: pytest.Config) -> None:
        options.take_over(config)
        config.option.verbose = -1

    def run_pytest(self) -> None:
        when_imported(C10D, fake_the_world)
        super().run_pytest()

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection(self, session: pytest.Session) -> bool:
        reporter: Any = session.config.pluginmanager.get_plugin("terminalreporter")
        # It would say that no tests ran.
        reporter.summary_stats = lambda: None
        return True

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self) -> bool:
        coverage: Any = importlib.import_module("coverage")
        for path in self.settings["dataFiles"]:
            data = coverage.CoverageData(path)
            data.read()
            coverage.Coverage.current().get_data().update(data)
        return True

    def finish(self, status: int) -> None:
        self.request.answer(0 if status == pytest.ExitCode.NO_TESTS_COLLECTED else status)
