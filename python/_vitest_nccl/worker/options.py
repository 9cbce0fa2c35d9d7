"""Takes over the options that each rank must not act on by itself."""

from __future__ import annotations

import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from ..protocol import PytestOptions

# For each option that has no effect here: its flag, and the value that turns it off.
IGNORED: dict[str, tuple[str, object]] = {
    "numprocesses": ("-n", 0),
    "reruns": ("--reruns", 0),
    "forked": ("--forked", False),
    "lf": ("--last-failed", False),
    "failedfirst": ("--failed-first", False),
    "stepwise": ("--stepwise", False),
}


def _take(config: pytest.Config, name: str, off: object) -> Any:
    value = getattr(config.option, name, None)
    if hasattr(config.option, name):
        setattr(config.option, name, off)
    return value


def take_over(config: pytest.Config) -> PytestOptions:
    """Turns them off, and returns what they were."""
    ignored = [flag for name, (flag, off) in IGNORED.items() if _take(config, name, off)]
    _take(config, "dist", "no")
    _take(config, "tx", [])
    junit = _take(config, "xmlpath", None)
    has_coverage = getattr(config.option, "cov_source", None) and not config.option.no_cov
    return {
        "ignored": ignored,
        "maxfail": _take(config, "maxfail", 0) or 0,
        "junitFile": junit and os.path.abspath(os.path.expanduser(os.path.expandvars(junit))),
        "hasCoverage": bool(has_coverage),
    }


def silence_coverage(config: pytest.Config) -> None:
    """One report is made after the run, from every rank's data."""
    plugin = config.pluginmanager.get_plugin("_cov")
    if plugin and plugin.cov_controller:
        plugin.options.cov_report = plugin.cov_controller.cov_report = {}
        plugin.options.cov_fail_under = None


def redirect_terminal(config: pytest.Config, folder: str) -> None:
    """pytest's own progress and summary would be printed once for each rank."""
    reporter: Any = config.pluginmanager.get_plugin("terminalreporter")
    if reporter:
        # pytest writes to it until the process ends, which must not warn of an unclosed file.
        descriptor = os.open(
            Path(folder, "pytest.log"), os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o666
        )
        log = open(descriptor, "w", 1, "utf-8", "backslashreplace", closefd=False)  # noqa: SIM115
        reporter._tw = type(reporter._tw)(log)
        config.add_cleanup(log.flush)


def default_timeout(config: pytest.Config) -> object:
    """pytest-timeout's option, variable or ini key, in seconds."""
    values = (getattr(config.option, "timeout", None), os.environ.get("PYTEST_TIMEOUT") or None)
    seconds = next((each for each in values if each is not None), config.getini("timeout") or None)
    # JSON has no NaN and no infinity.
    return None if seconds is None else str(seconds)


class TimeoutOptions:
    """Accepts pytest-timeout's settings where it is missing, and stops its timers where it is not."""

    @pytest.hookimpl(tryfirst=True)
    def pytest_load_initial_conftests(self, parser: pytest.Parser) -> None:
        if "timeout" not in getattr(parser, "_inidict", ()):
            parser.addini("timeout", "seconds that each case may take")

    @pytest.hookimpl(tryfirst=True, optionalhook=True)
    def pytest_timeout_set_timer(self) -> bool:
        return True

    @pytest.hookimpl(tryfirst=True, optionalhook=True)
    def pytest_timeout_cancel_timer(self) -> bool:
        return True

    def pytest_configure(self, config: pytest.Config) -> None:
        config.addinivalue_line("markers", "timeout(seconds): the time that the case may take")
        config.addinivalue_line("markers", "nccl(check_calls=True): options of vitest-pool-nccl")
