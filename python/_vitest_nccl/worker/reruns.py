"""Reads what pytest-rerunfailures would do, and keeps it from doing that on one rank alone."""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING, Any

import pytest

from .. import hooks

if TYPE_CHECKING:
    from ..protocol import Reruns as Plan

PLUGIN = "pytest_rerunfailures"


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
        if not count or is_excluded(item):
            return None
        return {
            "count": int(count),
            "delayMs": 1000 * float(self._plugin.get_reruns_delay(item)),
            "mostInSession": getattr(item.config.option, "max_suite_reruns", None),
        }

    def begin(self, item: pytest.Item, retry: int) -> None:
        if self._plugin and self._count(item) is not None:
            setattr(item, "execution_count", retry + 1)

    def forbids(self, item: pytest.Item) -> bool:
        """Whether the case's only_rerun, rerun_except or condition rules this failure out."""
        if not self._plugin:
            return False
        is_terminal = any(getattr(item, "_terminal_errors", {}).values())
        return is_terminal or not self._plugin.get_reruns_condition(item)
