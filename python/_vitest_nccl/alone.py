"""For a pytest that runs none of the suite's code: the user's own, and the one that reports coverage."""

from __future__ import annotations

import importlib
import os
from typing import Any

import pytest

from . import hooks

# These options start the reports of pytest-html, pytest-reportlog and pytest-sugar.
REPORT_OPTIONS = ("htmlpath", "report_log", "force_sugar")


def leave_suite_out(config: pytest.Config, parser: pytest.Parser, args: list[str]) -> None:
    """A conftest.py may read RANK or make a group. Its options and ini keys are the ranks' to check."""
    early = config.known_args_namespace
    early.noconftest = True
    # A filter may name a class of the suite's, and the ranks raise every warning anyway.
    config.getini("filterwarnings").clear()
    early.pythonwarnings = ["ignore"]
    unknown = parser.parse_known_and_unknown_args(args)[1]
    args[:] = [word for word in args if word not in unknown]
    if hooks.INI_KEYS.check(config=config):
        setattr(config, "_validate_config_options", lambda: None)


def turn_off(config: pytest.Config, name: str, off: object) -> Any:
    """Returns what the option was. Its plugin need not be installed."""
    value = getattr(config.option, name, None)
    if hasattr(config.option, name):
        setattr(config.option, name, off)
    return value


def turn_off_xdist(config: pytest.Config) -> bool:
    """Says whether `-n` had asked for workers."""
    turn_off(config, "dist", "no")
    turn_off(config, "tx", [])
    return bool(turn_off(config, "numprocesses", 0))


def leave_log_file(config: pytest.Config) -> Any:
    """pytest would empty the file of --log-file, which other ranks write. Returns what the option was."""
    return turn_off(config, "log_file", os.devnull)


def find_junit(config: pytest.Config) -> Any:
    """The plugin that writes the JUnit file, or None without --junitxml. pytest gives it no name."""
    plugins = config.pluginmanager.get_plugins()
    return next((each for each in plugins if type(each).__name__ == "LogXML"), None)


def add_coverage(config: pytest.Config, data_files: list[str]) -> None:
    """pytest-cov then reports on the ranks' data as if it were this process's own."""
    if not (data_files and config.pluginmanager.has_plugin("_cov")):
        return
    coverage: Any = importlib.import_module("coverage")
    current = coverage.Coverage.current()
    if not current:
        return
    current.set_option("run:disable_warnings", ["module-not-imported", "no-data-collected"])
    for path in data_files:
        data = coverage.CoverageData(path)
        data.read()
        current.get_data().update(data)
