"""Asks the engine for a run, before this pytest has loaded any of the suite's code."""

from __future__ import annotations

import os
import shutil
import subprocess
import sys
from typing import TYPE_CHECKING, Any

import pytest
from _vitest_nccl import alone

from . import FLAGS, SETTINGS, read_ini
from .engine import Engine
from .front import Front

if TYPE_CHECKING:
    from _vitest_nccl.protocol import FrontRequest, TerminalShape, XdistRequest

# Under these pytest runs no case.
LISTINGS = (
    "collectonly",
    "help",
    "version",
    "markers",
    "showfixtures",
    "show_fixtures_per_test",
    "cacheshow",
)
STEPWISE = ("stepwise", "stepwise_skip", "stepwise_reset")
# An editor's plugin reports to the editor, which only this process may do.
OF_THIS_PROCESS = ("pytest_nccl", "vscode_pytest")


def _for_ranks(given: list[str]) -> list[str]:
    """The user's arguments, without those that are for this process alone."""
    with_value = [f"--nccl-{name}" for name, (value, _) in FLAGS.items() if value]
    ours = [f"--nccl-{name}" for name in FLAGS]
    words, kept = list(given), []
    while words:
        word = words.pop(0)
        is_plugin = word == "-p" and words[:1] != [] and words[0] in OF_THIS_PROCESS
        if word in with_value or is_plugin:
            del words[:1]
        elif word.partition("=")[0] not in ours:
            kept.append(word)
    return kept


def _find_script() -> str | None:
    """pytest's own command. An editor or a script that calls pytest.main() is none."""
    name = os.path.basename(sys.argv[0])
    return os.path.abspath(sys.argv[0]) if name in ("pytest", "py.test") else None


def _describe_terminal(color: str) -> TerminalShape:
    """pytest has no terminal yet. These are the variables that it will go by."""
    variables = os.environ
    forced = {"1": True, "0": False}.get(variables.get("PY_COLORS", ""))
    is_wanted = bool(variables.get("FORCE_COLOR")) or (
        sys.stdout.isatty() and variables.get("TERM") != "dumb"
    )
    by_default = is_wanted and not variables.get("NO_COLOR") if forced is None else forced
    width = shutil.get_terminal_size().columns
    return {
        "width": width if width >= 40 else 80,
        "hasMarkup": {"yes": True, "no": False}.get(color, by_default),
    }


def _describe_xdist(early: Any) -> XdistRequest:
    """xdist's options are there only if it is installed."""
    count = getattr(early, "numprocesses", None)
    return {
        "count": None if count is None else str(count),
        "most": getattr(early, "maxprocesses", None),
    }


def _describe_run(config: pytest.Config) -> FrontRequest:
    early: Any = config.known_args_namespace
    script, given = _find_script(), list(config.invocation_params.args)
    flags: list[str] = getattr(subprocess, "_args_from_interpreter_flags", list)()
    started_as = [script] if script else [sys.executable, *flags, "-m", "pytest"]
    if script and shutil.which("pytest") == script:
        started_as = ["pytest"]
    paths = [each.partition("::")[0] for each in early.file_or_dir]
    in_ini = [str(config.rootpath / each) for each in config.getini("testpaths")]
    junit_file = getattr(early, "xmlpath", None)
    typed = {name: getattr(early, f"nccl_{name}") for name in FLAGS}
    stored = {name: read_ini(config, name) for name in (*FLAGS, *SETTINGS)}
    return {
        "flags": {name: text for name, text in typed.items() if text is not None},
        "ini": {name: text for name, text in stored.items() if text},
        "xdist": _describe_xdist(early),
        "iniFile": str(config.inipath) if config.inipath else None,
        "args": _for_ranks(given),
        "command": [*started_as, *(["-p", "pytest_nccl"] if "pytest_nccl" in given else [])],
        "python": [sys.executable, *flags],
        "script": script,
        "terminal": _describe_terminal(getattr(early, "color", "no")),
        "paths": [os.path.abspath(each) for each in paths if os.path.exists(each)]
        or in_ini
        or ["."],
        "junitFile": junit_file and os.path.expanduser(os.path.expandvars(junit_file)),
        "isListing": any(getattr(early, name, None) for name in LISTINGS),
        "isStepwise": any(getattr(early, name, None) for name in STEPWISE),
    }


def start(
    config: pytest.Config, parser: pytest.Parser, args: list[str], variables: dict[str, str]
) -> None:
    engine = Engine(variables)
    request = _describe_run(config)
    front = Front(engine, request["isListing"])
    config.add_cleanup(front.close_if_unused)
    engine.tell(("run", request))
    alone.leave_suite_out(config, parser, args)
    early = config.known_args_namespace
    # Nothing here prints but pytest, and a rerun must not overwrite the first run's coverage.
    early.capture = "no"
    if request["isListing"] or variables.get("VITEST_NCCL_OVERRIDES"):
        early.no_cov = True
    config.pluginmanager.register(front, "nccl-front")
