"""What every use of pytest here has in common: reporting why it stopped early."""

from __future__ import annotations

from collections.abc import Generator
from typing import Any

import pytest

from ..errors import describe_error
from .channel import Channel

Wrapper = Generator[None, Any, None]


def cause_of(error: BaseException) -> BaseException:
    """pytest wraps the exception of a module or conftest.py that cannot be imported."""
    is_wrapped = type(error).__name__ in ("ConftestImportFailure", "CollectError")
    return cause_of(error.__cause__) if is_wrapped and error.__cause__ else error


class EarlyErrors:
    def __init__(self, channel: Channel) -> None:
        # The engine may have asked for what is raised from then on.
        self.is_over = False
        self._channel = channel
        self._reported: list[BaseException] = []

    def _report(self, error: BaseException) -> None:
        error = cause_of(error)
        if not (self.is_over or any(error is each for each in self._reported)):
            self._reported.append(error)
            self._channel.tell_failure(describe_error(error))

    def _report_raised(self, outcome: Any) -> None:
        if outcome.excinfo:
            self.is_over = False
            self._report(outcome.excinfo[1])

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_cmdline_parse(self) -> Wrapper:
        self._report_raised((yield))

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_cmdline_main(self, config: pytest.Config) -> Wrapper:
        # That plugin's handlers would replace ours, and write where no report would have it.
        config.pluginmanager.set_blocked("faulthandler")
        self._report_raised((yield))

    def pytest_internalerror(self, excinfo: Any) -> None:
        self.is_over = False
        self._report(excinfo.value)

    def pytest_keyboard_interrupt(self, excinfo: Any) -> None:
        self._report(excinfo.value)
