"""What every use of pytest here has in common: running it, and reporting why it stopped early."""

from __future__ import annotations

import os
import sys
from collections.abc import Generator
from typing import TYPE_CHECKING, Any, Generic, TypeVar

import pytest

from .. import hooks
from ..errors import describe_error
from .channel import Channel, Request
from .options import TimeoutOptions

if TYPE_CHECKING:
    from ..protocol import CollectRequest, CoverageRequest, DiscoverRequest

Wrapper = Generator[None, Any, None]
Settings = TypeVar("Settings", bound="CollectRequest | CoverageRequest | DiscoverRequest")


def _cause_of(error: BaseException) -> BaseException:
    """pytest wraps the exception of a module or conftest.py that cannot be imported."""
    is_wrapped = type(error).__name__ in ("ConftestImportFailure", "CollectError")
    return _cause_of(error.__cause__) if is_wrapped and error.__cause__ else error


class Plugin(Generic[Settings]):
    def __init__(self, channel: Channel, request: Request) -> None:
        self.channel = channel
        self.request = request
        self.settings: Settings = request.parameters[0]
        self.folder = os.environ["VITEST_NCCL_PROBE_DIR"]
        self.reported: list[BaseException] = []

    def arguments(self) -> list[str]:
        return list(self.settings["args"])

    def plugins(self) -> list[object]:
        return [self, TimeoutOptions()]

    def configure(self, config: pytest.Config) -> int | None:
        """Before any plugin has acted on the options. An exit status ends the run here."""
        raise NotImplementedError

    def finish(self, status: int) -> None:
        raise NotImplementedError

    def run_pytest(self) -> None:
        sys.argv[1:] = self.arguments()
        self.finish(int(pytest.main(self.arguments(), plugins=self.plugins())))

    def report_error(self, error: BaseException) -> None:
        error = _cause_of(error)
        if not any(error is each for each in self.reported):
            self.reported.append(error)
            self.channel.tell(("failed", describe_error(error)))

    def _report_raised(self, outcome: Any) -> None:
        if outcome.excinfo:
            self.report_error(outcome.excinfo[1])

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_cmdline_parse(self) -> Wrapper:
        self._report_raised((yield))

    @pytest.hookimpl(hookwrapper=True, tryfirst=True, specname="pytest_cmdline_main")
    def pytest_cmdline_main_wrapper(self, config: pytest.Config) -> Wrapper:
        # Its handlers would replace ours, and write where no report would have it.
        config.pluginmanager.set_blocked("faulthandler")
        self._early_status = self.configure(config)
        self._report_raised((yield))

    @pytest.hookimpl(tryfirst=True)
    def pytest_cmdline_main(self) -> int | None:
        return self._early_status

    @pytest.hookimpl(trylast=True, specname="pytest_configure")
    def pytest_configure_cache(self, config: pytest.Config) -> None:
        cache: Any = getattr(config, "cache", None)
        if cache and hooks.PYTEST_FILES.check(config=config):
            cache._cachedir = type(cache._cachedir)(self.folder, "pytest-cache")

    def pytest_internalerror(self, excinfo: Any) -> None:
        self.report_error(excinfo.value)

    def pytest_keyboard_interrupt(self, excinfo: Any) -> None:
        self.report_error(excinfo.value)
