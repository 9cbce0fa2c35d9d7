"""A test that passes because its side stream is quick, and one that passes whatever its speed.

pytest --nccl-gpus 1 --nccl-races 2 test_streams.py
"""

import time

import pytest
import torch

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


def fill_on_a_side_stream():
    values, side = torch.zeros(4, device="cuda"), torch.cuda.Stream()
    torch.cuda.synchronize()
    with torch.cuda.stream(side):
        values.fill_(1)
    time.sleep(0.001)  # Other work on the CPU.
    return values, side


def test_forgets_to_wait():
    values, _ = fill_on_a_side_stream()
    assert values.tolist() == [1] * 4


def test_waits():
    values, side = fill_on_a_side_stream()
    torch.cuda.current_stream().wait_stream(side)
    assert values.tolist() == [1] * 4
