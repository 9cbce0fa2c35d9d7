"""Accepts pytest-timeout's settings where it is missing, and stops its timers where it is not."""

from __future__ import annotations

import os
from typing import Any

import pytest

from .channel import Channel


def default_timeout(config: pytest.Config) -> object:
    """pytest-timeout's option, variable or ini key, in seconds."""
    values = (getattr(config.option, "timeout", None), os.environ.get("PYTEST_TIMEOUT") or None)
    seconds = next((each for each in values if each is not None), config.getini("timeout") or None)
    # JSON has no NaN and no infinity.
    return None if seconds is None else str(seconds)


def times_body_alone(item: pytest.Item) -> bool:
    if not hasattr(item.config.option, "timeout_method"):
        return False
    mark = item.get_closest_marker("timeout")
    given = mark.kwargs.get("func_only") if mark else None
    return bool(item.config.getini("timeout_func_only") if given is None else given)


class Timeouts:
    def __init__(self, channel: Channel) -> None:
        self._channel = channel
        self._is_timing_body = False

    @pytest.hookimpl(tryfirst=True)
    def pytest_load_initial_conftests(self, parser: pytest.Parser) -> None:
        if "timeout" not in getattr(parser, "_inidict", ()):
            parser.addini("timeout", "seconds that each case may take")

    def pytest_configure(self, config: pytest.Config) -> None:
        config.addinivalue_line("markers", "timeout(seconds): the time that the case may take")
        config.addinivalue_line("markers", "nccl(check_calls=True): options of vitest-pool-nccl")

    @pytest.hookimpl(tryfirst=True, optionalhook=True)
    def pytest_timeout_set_timer(self, settings: Any) -> bool:
        if settings.func_only:
            self._is_timing_body = True
            self._channel.tell(("timingBody", True))
        return True

    @pytest.hookimpl(tryfirst=True, optionalhook=True)
    def pytest_timeout_cancel_timer(self) -> bool:
        if self._is_timing_body:
            self._is_timing_body = False
            self._channel.tell(("timingBody", False))
        return True
