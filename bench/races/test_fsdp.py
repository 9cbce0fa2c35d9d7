"""Trains with FSDP2 while one of its synchronisations does nothing, and compares with a whole run."""

from __future__ import annotations

import contextlib
import functools
import os
import sys
from collections.abc import Callable, Iterator
from typing import Any
from unittest import mock

import pytest
import torch
import torch.distributed as dist
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import CPUOffloadPolicy, OffloadPolicy, fully_shard

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
# The cases are collected before FSDP2 has run, so those past its last synchronisation skip.
MOST_SITES = 24
WIDTH, LAYERS, STEPS = 256, 3, 3


@pytest.fixture(scope="session")
def mesh() -> Iterator[Any]:
    if DEVICE == "cuda":
        torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
    dist.init_process_group("nccl" if DEVICE == "cuda" else "gloo")
    yield init_device_mesh(DEVICE, (dist.get_world_size(),))
    dist.destroy_process_group()


@contextlib.contextmanager
def leaving_out(is_left_out: Callable[[str], bool]) -> Iterator[None]:
    """Asks about each synchronisation that FSDP2 makes, by the line that calls it."""

    def wrap(name: str, original: Callable[..., object]) -> Callable[..., object]:
        def call(*args: object, **kwargs: object) -> object:
            caller = sys._getframe(1)
            path = caller.f_code.co_filename
            site = f"{name} at {os.path.basename(path)}:{caller.f_lineno}"
            return None if "/fsdp/" in path and is_left_out(site) else original(*args, **kwargs)

        return call

    module = torch.get_device_module(DEVICE)
    with contextlib.ExitStack() as patches:
        for owner in (module, module.Stream, module.Event, torch.Tensor):
            for name in ("wait_stream", "wait_event", "synchronize", "record_stream"):
                if hasattr(owner, name):
                    patch = mock.patch.object(owner, name, wrap(name, getattr(owner, name)))
                    patches.enter_context(patch)
        yield


def spoil_cache() -> None:
    """Memory that the allocator hands out again could still hold the right answer."""
    if DEVICE != "cuda":
        return
    torch.cuda.synchronize()
    torch.cuda.empty_cache()
    # The driver gives these pages out again. Filling each stream's cache would add 64 streams to delay.
    torch.full((1 << 26,), 7.0, device=DEVICE)
    torch.cuda.synchronize()
    torch.cuda.empty_cache()


def train(mesh: Any, offloads: bool) -> torch.Tensor:
    spoil_cache()
    torch.manual_seed(0)
    layers = [torch.nn.Linear(WIDTH, WIDTH, device=DEVICE) for _ in range(LAYERS)]
    model = torch.nn.Sequential(*layers)
    policy = CPUOffloadPolicy(pin_memory=DEVICE == "cuda") if offloads else OffloadPolicy()
    for module in [*layers, model]:
        fully_shard(module, mesh=mesh, offload_policy=policy)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    torch.manual_seed(1 + dist.get_rank())
    for _ in range(STEPS):
        model(torch.randn(8, WIDTH, device=DEVICE)).square().mean().backward()
        optimizer.step()
        optimizer.zero_grad()
    return torch.cat([each.to_local().detach().flatten().cpu() for each in model.parameters()])


@functools.lru_cache(maxsize=None)
def train_whole(mesh: Any, offloads: bool) -> tuple[torch.Tensor, list[str]]:
    sites: set[str] = set()
    with leaving_out(lambda site: bool(sites.add(site))):
        return train(mesh, offloads), sorted(sites)


@pytest.mark.parametrize("index", [None, *range(MOST_SITES)])
@pytest.mark.parametrize("offloads", [False, True], ids=["sharded", "offloaded"])
def test_without(mesh: Any, offloads: bool, index: int | None) -> None:
    expected, sites = train_whole(mesh, offloads)
    assert len(sites) <= MOST_SITES
    if index is not None and index >= len(sites):
        pytest.skip("FSDP2 has no more synchronisations")
    left_out = "nothing" if index is None else sites[index]
    if dist.get_rank() == 0:
        with open(os.environ["BENCH_SITES"], "a") as file:
            file.write(f"{'offloaded' if offloads else 'sharded'}-{index}\t{left_out}\n")
    with leaving_out(lambda site: site == left_out):
        torch.testing.assert_close(train(mesh, offloads), expected)
