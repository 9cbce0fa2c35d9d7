"""Runs pytest's cases on several ranks. It does nothing unless it gets --nccl-ranks or --nccl-gpus.

Every pytest loads this file, so it imports nothing more until it is asked for. PYTEST_DONT_REWRITE
"""

from __future__ import annotations

import os

import pytest

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Generator

# Other plugins may set variables for this process, and will set them for the ranks too.
_VARIABLES = dict(os.environ)
# torchrun or mpiexec has started this pytest as a rank already.
_OF_A_LAUNCHER = ("TORCHELASTIC_RUN_ID", "OMPI_COMM_WORLD_RANK", "PMI_RANK")

# Each is a flag and an ini key. A switch has no value.
FLAGS = {
    "ranks": ("n", "run pytest on each of n ranks, as torchrun would"),
    "gpus": ("n", "run pytest once, with n GPUs, for cases that start their own ranks"),
    "timeout": ("seconds", "the limit for a case with no timeout mark (300). 0 means none"),
    "retry": ("n", "try a case that fails up to n more times, on all ranks"),
    "races": (
        "n",
        "run each case that passes again, under n schedules that delay ranks or streams",
    ),
    "sanitize": (None, "also check the data of PyTorch's calls"),
    "seed": ("s", "use the hash seeds and the schedules of an earlier run"),
    "workers": ("k", "run k cases at once, each on ranks of its own. auto chooses k"),
    "isolate": (None, "give each file its own session"),
    "mpi": (None, "make one MPI world of the ranks, through mpiexec"),
    "cluster": ("slurm", "spread the ranks over the nodes of this Slurm job"),
}
# Each is an ini key, and has no flag.
SETTINGS = (
    "backend",
    "check_calls",
    "fork",
    "grace",
    "library",
    "mpiexec",
    "output_dir",
    "preload",
    "sharing",
    "start_timeout",
    "virtual_gpus",
    "wrap",
)


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("nccl", "several ranks or GPUs")
    # A rank has declared them already.
    if group.options:
        return
    for name, (value, meaning) in FLAGS.items():
        kind = {"metavar": value} if value else {"action": "store_const", "const": "true"}
        group.addoption(f"--nccl-{name}", help=meaning, **kind)
        parser.addini(f"nccl_{name}", f"as --nccl-{name}")
    for name in SETTINGS:
        parser.addini(f"nccl_{name}", f"as the variable VITEST_NCCL_{name.upper()}")


def list_ini_values(config: pytest.Config) -> dict[str, object]:
    """The values of the file as they stand there, with any key. pytest 9.1 has renamed them."""
    values = vars(config).get("_inicfg") or vars(config).get("inicfg") or {}
    return {key: getattr(value, "value", value) for key, value in values.items()}


def read_ini(config: pytest.Config, name: str) -> str:
    try:
        value = config.getini(f"nccl_{name}")
    except TypeError:
        # Under [tool.pytest], a value may be a number, a boolean or a list.
        value = list_ini_values(config)[f"nccl_{name}"]
    if isinstance(value, list):
        return str(__import__("shlex").join(map(str, value)))
    return str(value).strip()


def _is_asked_for(config: pytest.Config) -> bool:
    """Inside a rank the plugin is never asked for, so a pytest that a case starts is plain pytest."""
    if "VITEST_NCCL_ENGINE_FD" in _VARIABLES:
        return True
    if "VITEST_NCCL_PROBE_DIR" in _VARIABLES:
        return False
    early = config.known_args_namespace
    if early.nccl_ranks is not None or early.nccl_gpus is not None:
        return True
    is_in_ini = bool(read_ini(config, "ranks") or read_ini(config, "gpus"))
    return is_in_ini and not any(name in _VARIABLES for name in _OF_A_LAUNCHER)


@pytest.hookimpl(hookwrapper=True, tryfirst=True)
def pytest_load_initial_conftests(
    early_config: pytest.Config, parser: pytest.Parser, args: list[str]
) -> Generator[None, object, None]:
    if _is_asked_for(early_config):
        from .node import import_helpers

        import_helpers()
        from .start import start

        start(early_config, parser, args, _VARIABLES)
    yield


def pytest_configure(config: pytest.Config) -> None:
    """By now a conftest.py has declared its own options, unless this pytest is the front end."""
    words = (*list_ini_values(config), *map(str, config.invocation_params.args))
    is_mentioned = any(word.lstrip("-").lower().startswith("nccl") for word in words)
    if is_mentioned and not config.pluginmanager.has_plugin("nccl-front"):
        from . import mistakes

        mistakes.refuse_misspelt_keys(config)
        if "VITEST_NCCL_PROBE_DIR" not in _VARIABLES:
            mistakes.refuse_idle_flags(config)
