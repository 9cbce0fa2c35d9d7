"""Runs pytest's cases on several ranks. It does nothing unless it gets --nccl-ranks or --nccl-gpus."""

from __future__ import annotations

import os
from collections.abc import Generator

import pytest

# Other plugins may set variables for this process, and will set them for the ranks too.
_VARIABLES = dict(os.environ)

OPTIONS = {
    "ranks": ("n", "run pytest on each of n ranks, as torchrun would"),
    "gpus": ("n", "run pytest once, with n GPUs, for cases that start their own ranks"),
    "timeout": ("seconds", "the limit for a case with no timeout mark (300). 0 means none"),
    "retry": ("n", "try a case that fails up to n more times, on all ranks"),
    "seed": ("s", "give the ranks the hash seeds of an earlier run"),
}


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("nccl", "several ranks or GPUs")
    for name, (value, meaning) in OPTIONS.items():
        group.addoption(f"--nccl-{name}", metavar=value, help=meaning)
    group.addoption("--nccl-isolate", action="store_true", help="give each file its own session")


def _is_asked_for(config: pytest.Config) -> bool:
    """Inside a rank the plugin is never asked for, so a pytest that a case starts is plain pytest."""
    early = config.known_args_namespace
    is_given = early.nccl_ranks is not None or early.nccl_gpus is not None
    is_inside_rank = "VITEST_NCCL_PROBE_DIR" in _VARIABLES
    return "VITEST_NCCL_ENGINE_FD" in _VARIABLES or (is_given and not is_inside_rank)


@pytest.hookimpl(hookwrapper=True, tryfirst=True)
def pytest_load_initial_conftests(
    early_config: pytest.Config, parser: pytest.Parser, args: list[str]
) -> Generator[None, object, None]:
    if _is_asked_for(early_config):
        from .start import start

        start(early_config, parser, args, _VARIABLES)
    yield
