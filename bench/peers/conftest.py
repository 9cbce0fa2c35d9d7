import os
from typing import Iterator

import pytest
import torch.distributed as dist
from sums import BACKEND, share_the_gpu


@pytest.fixture(scope="session")
def world() -> Iterator[None]:
    share_the_gpu(int(os.environ["RANK"]))
    dist.init_process_group(BACKEND)
    yield
    dist.destroy_process_group()
