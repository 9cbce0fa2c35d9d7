"""Takes over the options that each rank must not act on by itself."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import pytest

from .. import hooks
from ..alone import find_junit, turn_off, turn_off_xdist
from ..paths import import_plugin
from .channel import Channel
from .plugin import Wrapper
from .reports import is_plain
from .shared_files import SharedFiles
from .xdist import WorkerFixtures

if TYPE_CHECKING:
    from ..protocol import CollectRequest, PytestOptions

PLACEHOLDER = "\0"


def _is_target(config: pytest.Config, args: list[str], index: int) -> bool:
    """Only pytest knows which of its options, and of its plugins', take a value."""
    if args[index] not in config.option.file_or_dir:
        return False
    if args.count(args[index]) == 1 or not hooks.PYTEST_FILES.check(config=config):
        return True
    marked = [*args[:index], PLACEHOLDER, *args[index + 1 :]]
    return PLACEHOLDER in config._parser.parse_known_args(marked).file_or_dir


class Options:
    def __init__(self, channel: Channel, settings: CollectRequest) -> None:
        self.has_coverage = False
        # pytest's JUnit plugin is told of properties and attributes as usual, and writes nothing.
        self.junit: Any = None
        self._channel, self._settings = channel, settings
        self._plugin = import_plugin()
        self._shared_files = SharedFiles(settings)
        self._ignored: list[str] = []
        self._has_own_workers = False
        self._dist = "no"

    def pytest_addoption(self, parser: pytest.Parser) -> None:
        """The ini file may have our options, and the plugin need not be installed."""
        self._plugin.pytest_addoption(parser)

    def pytest_load_initial_conftests(self, early_config: pytest.Config) -> None:
        early_config.pluginmanager.register(self._shared_files)

    @pytest.hookimpl(specname="pytest_configure")
    def pytest_check_ini(self, config: pytest.Config) -> None:
        self._plugin.pytest_configure(config)

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_cmdline_main(self, config: pytest.Config) -> Wrapper:
        option, debugger = config.option, self._settings["debugger"]
        self._has_own_workers = bool(getattr(option, "tx", None))
        self._dist = str(getattr(option, "dist", "no"))
        asked = {
            "-n": turn_off_xdist(config) and not self._settings["worker"],
            "--forked": turn_off(config, "forked", False),
        }
        if debugger != "here":
            wants_debugger = [turn_off(config, name, False) for name in ("usepdb", "trace")]
            asked["--pdb"] = any(wants_debugger) and debugger is None
        self._ignored = [flag for flag, value in asked.items() if value]
        self._shared_files.part_folders(config)
        yield

    @pytest.hookimpl(trylast=True)
    def pytest_configure(self, config: pytest.Config) -> None:
        if self._has_own_workers or self._dist == "each":
            raise pytest.UsageError(
                "xdist's --tx and --dist each cannot make ranks of its workers. Leave them out, pass "
                "--nccl-ranks, and read the rank from the variable RANK."
            )
        if self._settings["worker"]:
            # The fixtures of the plugin that is registered last win.
            config.pluginmanager.register(WorkerFixtures())
        self._shared_files.restore(config)
        plugins, args = config.pluginmanager, self._settings["args"]
        values = {name: value for name, value in vars(config.option).items() if is_plain(value)}
        self.junit = find_junit(config)
        if self.junit:
            plugins.unregister(self.junit)
        self._silence_coverage(config)
        # The user's pytest counts the failures of all ranks, and lists the slowest of their phases.
        config.option.maxfail, config.option.durations = 0, None
        options: PytestOptions = {
            "values": values,
            "ignored": self._ignored,
            "targets": [i for i in range(len(args)) if _is_target(config, args, i)],
            "junitFile": self.junit and self.junit.logfile,
            "hasCoverage": self.has_coverage,
            "dist": self._dist,
        }
        self._channel.tell(("configured", options))

    @pytest.hookimpl(tryfirst=True)
    def pytest_unconfigure(self, config: pytest.Config) -> None:
        # pytest is about to unregister its JUnit plugin itself.
        if self.junit:
            config.pluginmanager.register(self.junit)

    def _silence_coverage(self, config: pytest.Config) -> None:
        """One report is made after the run, from every rank's data."""
        plugin = config.pluginmanager.get_plugin("_cov")
        if plugin and plugin.cov_controller:
            self.has_coverage = True
            plugin.options.cov_report = plugin.cov_controller.cov_report = {}
            plugin.options.cov_fail_under = 0
