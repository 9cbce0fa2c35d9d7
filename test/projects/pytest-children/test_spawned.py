import subprocess
import sys

import pytest
import ranks
import torch.multiprocessing as mp


@pytest.mark.parametrize(
    "fault",
    [
        "none",
        "raise",
        "segfault",
        "dtype",
        "return",
        pytest.param("sleep", marks=pytest.mark.timeout(25)),
    ],
)
def test_spawn(fault, tmp_path):
    mp.spawn(ranks.run, args=(tmp_path / "store", fault), nprocs=2)


def test_expects_an_exception(tmp_path):
    with pytest.raises(mp.ProcessRaisedException):
        mp.spawn(ranks.run, args=(tmp_path / "store", "raise"), nprocs=2)


@pytest.mark.parametrize("fault", ["none", "raise"])
def test_torchrun(fault, tmp_path):
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--nproc-per-node=2"]
    subprocess.run([*torchrun, ranks.__file__, tmp_path / "store", fault], check=True)


def test_mpirun(tmp_path):
    mpirun = ["mpirun", "--allow-run-as-root", "--oversubscribe", "-n", "2"]
    script = [sys.executable, ranks.__file__, tmp_path / "store", "raise"]
    subprocess.run([*mpirun, *script], check=True)
