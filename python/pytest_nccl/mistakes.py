"""Refuses options that would have no effect, since the run would then pass without what they ask for."""

from __future__ import annotations

import difflib

import pytest

from . import FLAGS, SETTINGS, list_ini_values

# Every key shares the prefix, so only the rest is compared.
LEAST_LIKENESS = 0.75


def _is_declared(config: pytest.Config, key: str) -> bool:
    try:
        config.getini(key)
    except (TypeError, ValueError) as error:
        return "unknown configuration value" not in str(error)
    return True


def refuse_misspelt_keys(config: pytest.Config) -> None:
    """pytest itself warns of the unknown keys that are like none of ours."""
    for key in list_ini_values(config):
        if key.lower().startswith("nccl") and not _is_declared(config, key):
            name = key.lower().replace("-", "_")[len("nccl") :].lstrip("_")
            name = {"world_size": "ranks", "nproc_per_node": "ranks"}.get(name, name)
            for guess in difflib.get_close_matches(name, [*FLAGS, *SETTINGS], 1, LEAST_LIKENESS):
                raise pytest.UsageError(
                    f"{config.inipath or '-o'} has the unknown key {key}. Did you mean nccl_{guess}?"
                )


def refuse_idle_flags(config: pytest.Config) -> None:
    """Flags in addopts may be meant for other runs."""
    ours = [f"--nccl-{name}" for name in FLAGS]
    for word in config.invocation_params.args:
        flag = str(word).partition("=")[0]
        if flag in ours:
            raise pytest.UsageError(f"{flag} has no effect without --nccl-ranks or --nccl-gpus.")
