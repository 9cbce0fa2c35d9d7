"""From a fault on rank 1 to the next case's first result."""

import ctypes
import os
import time
from pathlib import Path

import pytest
import torch.distributed as dist
from sums import check_sum


@pytest.mark.parametrize("step", ["fault", "next"])
def test_recovery(world: None, step: str) -> None:
    check_sum()
    if dist.get_rank() == 1 and step == "next":
        print("figure nextSeconds", time.time() - float(Path("fault-time").read_text()))
    elif dist.get_rank() == 1:
        Path("fault-time").write_text(str(time.time()))
        assert os.environ["FAULT"] == "crash", "planned"
        ctypes.string_at(0)
    check_sum()
