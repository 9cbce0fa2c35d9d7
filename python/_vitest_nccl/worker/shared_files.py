"""Keeps a rank from overwriting or removing what the user's pytest or another rank has written."""

from __future__ import annotations

import os
import shutil
import sys
from typing import TYPE_CHECKING, Any

import pytest

from .. import hooks
from ..alone import REPORT_OPTIONS, leave_log_file, turn_off

if TYPE_CHECKING:
    from ..protocol import CollectRequest


class SharedFiles:
    """This plugin is registered after the installed ones, and before any conftest.py."""

    def __init__(self, settings: CollectRequest) -> None:
        self._settings = settings
        # No other rank of this run has come before, apart from those that start with this one.
        self._is_first = settings["wanted"] is None and not settings["earlierSessions"]
        self._hidden: dict[str, object] = {}
        self._log_file: str | None = None

    def part_folders(self, config: pytest.Config) -> None:
        """pytest empties its folders as it starts, so this runs before any plugin is configured."""
        option, settings = config.option, self._settings
        if not self._is_first:
            turn_off(config, "cacheclear", False)
        worker, sessions, restarts = (
            settings["worker"],
            settings["earlierSessions"],
            settings["restarts"],
        )
        rank = os.environ["RANK"] if settings["per"] == "rank" else None
        # As under xdist, the workers have their folders in one parent, which starts empty.
        if option.basetemp and worker and self._is_first and rank in (None, "0"):
            shutil.rmtree(option.basetemp, ignore_errors=True)
        parts = [f"popen-{worker['id']}"] if worker else []
        parts += [rank] if rank else []
        parts += [f"session{sessions + 1}"] if sessions else []
        parts += [f"restart{restarts}"] if restarts else []
        parent = option.basetemp or (worker and worker["baseTemp"])
        if parent and parts:
            os.makedirs(parent, exist_ok=True)
            option.basetemp = os.path.join(parent, "-".join(parts))

    def pytest_configure(self, config: pytest.Config) -> None:
        # The user's pytest makes these reports from the results of all ranks. Vitest has no such pytest.
        for name in REPORT_OPTIONS if self._settings["terminal"] else ():
            if getattr(config.option, name, None):
                self._hidden[name] = turn_off(config, name, None)
        if hasattr(config.option, "log_file"):
            self._log_file = config.option.log_file or config.getini("log_file")
        if self._log_file and not self._is_first:
            self._hidden["log_file"] = leave_log_file(config)

    def restore(self, config: pytest.Config) -> None:
        """This method runs once every plugin is configured."""
        vars(config.option).update(self._hidden)
        if self._settings["earlierSessions"] and hooks.TEMP_FOLDERS.check(config=config):
            # pytest would take this run's sessions for earlier runs, and keep only three.
            getattr(config, "_tmp_path_factory")._retention_count = sys.maxsize
        plugin: Any = config.pluginmanager.get_plugin("logging-plugin")
        if self._log_file and plugin and hooks.LOG_FILE.check(plugin=plugin):
            os.makedirs(os.path.dirname(os.path.abspath(self._log_file)), exist_ok=True)
            # Ranks that append cannot write over each other's lines.
            appended = open(self._log_file, "a", encoding="utf-8")  # noqa: SIM115
            plugin.log_file_handler.setStream(appended).close()
