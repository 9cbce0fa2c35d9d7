"""Has pytest-cov report on every rank's data after a run of Vitest, in a session that runs no test."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import pytest

from .. import alone
from .channel import Channel, Request
from .plugin import EarlyErrors, Wrapper

if TYPE_CHECKING:
    from ..protocol import CoverageRequest


class CoverageReport:
    def __init__(self, channel: Channel, request: Request) -> None:
        self._channel, self._request = channel, request
        self._settings: CoverageRequest = request.parameters[0]

    def run_pytest(self) -> None:
        status = pytest.main(list(self._settings["args"]), [EarlyErrors(self._channel), self])
        self._request.answer(0 if status == pytest.ExitCode.NO_TESTS_COLLECTED else int(status))

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_load_initial_conftests(
        self, early_config: pytest.Config, parser: pytest.Parser, args: list[str]
    ) -> Wrapper:
        alone.leave_suite_out(early_config, parser, args)
        yield

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_cmdline_main(self, config: pytest.Config) -> Wrapper:
        alone.turn_off_xdist(config)
        alone.leave_log_file(config)
        for name in ("xmlpath", *alone.REPORT_OPTIONS):
            alone.turn_off(config, name, None)
        config.option.pythonwarnings = ["ignore"]
        config.option.verbose = -1
        for name in ("cacheprovider", "stepwise"):
            config.pluginmanager.set_blocked(name)
        yield

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection(self, session: pytest.Session) -> bool:
        reporter: Any = session.config.pluginmanager.get_plugin("terminalreporter")
        # The summary would say that no tests ran.
        reporter.summary_stats = lambda: None
        return True

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self, session: pytest.Session) -> bool:
        alone.add_coverage(session.config, self._settings["dataFiles"])
        return True
