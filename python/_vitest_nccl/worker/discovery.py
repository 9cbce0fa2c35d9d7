"""Finds the files that a command line means, by pytest's own rules."""

from __future__ import annotations

import functools
import importlib
import os
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any

import pytest

from ..hooks import C10D
from ..imports import when_imported
from . import options
from .channel import Channel, Request
from .plugin import Plugin

if TYPE_CHECKING:
    from .. import protocol

PLACEHOLDER = "\0"


def fake_the_world(c10d: ModuleType) -> None:
    """This process is alone, and would wait for ever in a group that a conftest.py makes."""
    original = c10d.init_process_group

    @functools.wraps(original)
    def init_process_group(*_args: object, **_kwargs: object) -> None:
        fake = importlib.import_module("torch.testing._internal.distributed.fake_pg")
        original("fake", store=fake.FakeStore(), rank=0, world_size=int(os.environ["WORLD_SIZE"]))

    setattr(c10d, "init_process_group", init_process_group)


def _is_target(config: pytest.Config, args: list[str], index: int) -> bool:
    """Only pytest knows which of its options, and of its plugins', take a value."""
    if args[index] not in config.option.file_or_dir:
        return False
    marked = [*args[:index], PLACEHOLDER, *args[index + 1 :]]
    is_unique = args.count(args[index]) == 1
    return is_unique or PLACEHOLDER in config._parser.parse_known_args(marked).file_or_dir


def _paths_in(targets: list[str]) -> list[Path]:
    return [Path(os.path.abspath(each.partition("::")[0])) for each in targets]


def _must_import(option: Any, paths: list[Path]) -> bool:
    """Importing takes a while. It pays only where it can spare some file its ranks."""
    selects = option.keyword or option.markexpr or option.deselect
    return bool(option.collectonly or (selects and (len(paths) > 1 or not _are_files(paths))))


def _are_files(paths: list[Path]) -> bool:
    return bool(paths) and all(path.is_file() for path in paths)


class Discovery(Plugin["protocol.DiscoverRequest"]):
    def __init__(self, channel: Channel, request: Request) -> None:
        super().__init__(channel, request)
        self._found: protocol.Discovery = {
            "files": [],
            "targets": [],
            "nodeIds": None,
            "verbosity": 0,
            "captures": False,
        }
        self._files: dict[Path, None] = {}
        self._imports = False
        if self.settings["per"] == "rank":
            when_imported(C10D, fake_the_world)

    @pytest.hookimpl(tryfirst=True)
    def pytest_load_initial_conftests(
        self, early_config: pytest.Config, parser: pytest.Parser, args: list[str]
    ) -> None:
        """A conftest.py may import PyTorch, and has no say where files are named with known options."""
        option, unknown = parser.parse_known_and_unknown_args(args)
        paths = _paths_in(option.file_or_dir)
        if not unknown and _are_files(paths) and not _must_import(option, paths):
            early_config.known_args_namespace.noconftest = True

    def configure(self, config: pytest.Config) -> int | None:
        args, option = self.settings["args"], config.option
        self.channel.tell(("configured", options.take_over(config)))
        self._found["targets"] = [i for i in range(len(args)) if _is_target(config, args, i)]
        self._found["verbosity"] = getattr(option, "verbose", 0)
        self._found["captures"] = getattr(option, "capture", "no") in ("fd", "sys")
        paths = _paths_in(config.args)
        self._imports = _must_import(option, paths)
        if _are_files(paths) and not self._imports:
            self._files = dict.fromkeys(paths)
            return 0
        if not self._imports:
            config.args[:] = [each.partition("::")[0] for each in config.args]
        return None

    @pytest.hookimpl(trylast=True)
    def pytest_configure(self, config: pytest.Config) -> None:
        options.silence_coverage(config)
        options.redirect_terminal(config, self.folder)

    @pytest.hookimpl(tryfirst=True)
    def pytest_make_collect_report(self, collector: pytest.Collector) -> Any:
        if not isinstance(collector, pytest.File) or isinstance(collector, pytest.Package):
            return None
        self._files[collector.path] = None
        return None if self._imports else pytest.CollectReport(collector.nodeid, "passed", None, [])

    def pytest_exception_interact(self, node: Any, call: Any) -> None:
        """A file that fails here still gets its ranks, which then report it."""
        is_file = isinstance(node, pytest.Class) or node.path in self._files
        if is_file and not node.config.option.collectonly:
            self._unsure.add(node.path)
        else:
            self.report_error(call.excinfo.value)

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if report.skipped and isinstance(report.longrepr, tuple):
            self._unsure.add(self._root / report.fspath)

    def pytest_sessionstart(self, session: pytest.Session) -> None:
        self._root = session.config.rootpath
        self._unsure: set[Path] = set()

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self, session: pytest.Session) -> bool:
        if self._imports:
            chosen = {item.path for item in session.items} | self._unsure
            self._files = {path: None for path in self._files if path in chosen}
        if session.config.option.collectonly:
            self._found["nodeIds"] = [item.nodeid for item in session.items]
        return True

    def finish(self, status: int) -> None:
        self._found["files"] = [str(path) for path in self._files]
        self.request.answer(self._found)
