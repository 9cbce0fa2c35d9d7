import pytest
import torch


@pytest.mark.parametrize("number", range(4))
def test_index(total, device, rank, number):
    assert total(1) == 2
    index = 9 if (rank, number) == (1, 1) else 0
    # Nothing here waits for the kernel.
    torch.ones(2, device=device)[torch.tensor([index], device=device)]
