"""Each case notes the time, commits a fault on rank 1, and is timed by fault-latency-reporter.ts."""

from __future__ import annotations

import os
import time
from collections.abc import Iterator

import pytest
import torch
import torch.distributed as dist

pytestmark = pytest.mark.usefixtures("world")
samples = pytest.mark.parametrize("sample", range(int(os.environ.get("BENCH_SAMPLES", "15"))))


def note(event: str) -> None:
    if dist.get_rank() == 1:
        print(event, time.time() * 1000)


def fail_before_a_call(device: torch.device) -> None:
    note("start")
    tensor = torch.zeros(1024, device=device)
    dist.all_reduce(tensor)
    assert tensor[0].item() == 0
    note("fault")
    assert dist.get_rank() == 0, "planned"
    dist.all_reduce(tensor)


class TestPeerFailure:
    @samples
    def test(self, device: torch.device, sample: int) -> None:
        fail_before_a_call(device)


class TestPeerFailureWithBarrierInTeardown:
    @pytest.fixture(autouse=True)
    def barrier(self) -> Iterator[None]:
        yield
        dist.barrier()

    @samples
    def test(self, device: torch.device, sample: int) -> None:
        fail_before_a_call(device)


def test_last() -> None:
    note("start")
