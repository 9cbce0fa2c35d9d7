"""Keeps a rank from overwriting a file that the user's pytest or another rank writes."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING, Any

import pytest

from .. import hooks
from ..alone import REPORT_OPTIONS, turn_off

if TYPE_CHECKING:
    from ..protocol import CollectRequest


class ReportFiles:
    """Register it after the installed plugins, and before any conftest.py, which may set the options."""

    def __init__(self, settings: CollectRequest) -> None:
        self._settings = settings
        self._hidden: dict[str, object] = {}
        self._log_file: str | None = None

    def pytest_configure(self, config: pytest.Config) -> None:
        # The user's pytest makes these reports from the results of all ranks. Vitest has no such pytest.
        for name in REPORT_OPTIONS if self._settings["terminal"] else ():
            if getattr(config.option, name, None):
                self._hidden[name] = turn_off(config, name, None)
        if hasattr(config.option, "log_file"):
            self._log_file = config.option.log_file or config.getini("log_file")
        is_first = self._settings["wanted"] is None and not self._settings["earlierSessions"]
        if self._log_file and not is_first:
            # pytest would empty the file, which has the records of the earlier ranks.
            self._hidden["log_file"] = turn_off(config, "log_file", os.devnull)

    def restore(self, config: pytest.Config) -> None:
        """Call it once every plugin is configured."""
        vars(config.option).update(self._hidden)
        plugin: Any = config.pluginmanager.get_plugin("logging-plugin")
        if self._log_file and plugin and hooks.LOG_FILE.check(plugin=plugin):
            os.makedirs(os.path.dirname(os.path.abspath(self._log_file)), exist_ok=True)
            # Ranks that append cannot write over each other's lines.
            appended = open(self._log_file, "a", encoding="utf-8")  # noqa: SIM115
            plugin.log_file_handler.setStream(appended).close()
