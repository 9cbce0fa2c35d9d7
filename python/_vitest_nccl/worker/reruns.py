"""Reads what pytest-rerunfailures would do, and keeps it from doing that on one rank alone."""

from __future__ import annotations

import sys
import types
from typing import TYPE_CHECKING, Any

import pytest

from .. import hooks

if TYPE_CHECKING:
    from ..protocol import Reruns as Plan

PLUGIN = "pytest_rerunfailures"
# The pool stops a case in the place of pytest-timeout, whose exception the filters would have seen.
TIMEOUT_MESSAGE = "Timeout from pytest-timeout."


class Reruns:
    def __init__(self, config: pytest.Config) -> None:
        plugin: Any = sys.modules.get(PLUGIN)
        is_usable = plugin and config.pluginmanager.is_registered(plugin) and hooks.RERUNS.check()
        self._plugin: Any = plugin if is_usable else None
        if self._plugin:
            self._count = plugin.get_reruns_count
            plugin.get_reruns_count = lambda item: None

    def describe(self, item: pytest.Item) -> Plan | None:
        count = self._plugin and self._count(item)
        is_excluded = getattr(self._plugin, "_is_rerun_path_excluded", lambda _: False)
        mark = item.get_closest_marker("flaky")
        if not count or is_excluded(item) or (mark and not mark.kwargs.get("condition", True)):
            return None
        return {
            "count": int(count),
            "delayMs": 1000 * float(self._plugin.get_reruns_delay(item)),
            "mostInSession": getattr(item.config.option, "max_suite_reruns", None),
            "followsTimeout": not self._is_filtered(item, pytest.fail.Exception(TIMEOUT_MESSAGE)),
            "followsOtherFault": not self._is_filtered(item, None),
        }

    def begin(self, item: pytest.Item, retry: int) -> None:
        if self._plugin and self._count(item) is not None:
            setattr(item, "execution_count", retry + 1)

    def forbids(self, item: pytest.Item, error: BaseException | None) -> bool:
        """Whether the case's only_rerun, rerun_except or condition rules this failure out."""
        if not (self._plugin and self._count(item)):
            return False
        return self._is_filtered(item, error) or not self._plugin.get_reruns_condition(item)

    def _is_filtered(self, item: pytest.Item, error: BaseException | None) -> bool:
        if not hooks.RERUN_FILTERS.check():
            return False
        report = types.SimpleNamespace(outcome="failed")
        raised = None if error is None else types.SimpleNamespace(type=type(error), value=error)
        return bool(self._plugin._should_hard_fail_on_error(item, report, raised))
