"""A test that starts torchrun, with a rank on each GPU.

vitest-nccl pytest --gpus 2 test_torchrun.py
"""

import subprocess
import sys
from pathlib import Path

import pytest
import torch

TRAIN = Path(__file__).parent.parent / "pytorch" / "train.py"


@pytest.mark.skipif(torch.cuda.device_count() < 2, reason="needs 2 GPUs")
def test_training():
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--standalone"]
    command = [*torchrun, "--nproc-per-node=gpu", TRAIN]
    output = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout
    assert "slope 3.00" in output
