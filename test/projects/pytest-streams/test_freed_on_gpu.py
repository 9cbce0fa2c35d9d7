import time

import pytest
import torch


@pytest.mark.parametrize("records", [False, True])
def test_frees_what_a_side_stream_reads(records):
    side, copy = torch.cuda.Stream(), torch.zeros(4, device="cuda")
    values = torch.ones(4, device="cuda")
    torch.cuda.synchronize()
    with torch.cuda.stream(side):
        copy.copy_(values)
    if records:
        values.record_stream(side)
    del values
    time.sleep(0.001)
    torch.full((4,), 2.0, device="cuda")
    torch.cuda.synchronize()
    assert copy.tolist() == [1] * 4
