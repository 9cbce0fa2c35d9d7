"""Three of four children raise before they join, so the first waits for them inside NCCL."""

import ctypes
import multiprocessing

import pytest
import torch
import torch.distributed as dist


class UniqueId(ctypes.Structure):
    _fields_ = [("internal", ctypes.c_byte * 128)]


def join_through_pytorch(path):
    dist.init_process_group("nccl", init_method=f"file://{path}", rank=0, world_size=4)
    dist.all_reduce(torch.ones(4, device="cuda"))


def join_through_ctypes(_):
    nccl, unique_id, communicator = ctypes.CDLL("libnccl.so.2"), UniqueId(), ctypes.c_void_p()
    torch.cuda.set_device(0)
    assert nccl.ncclGetUniqueId(ctypes.byref(unique_id)) == 0
    assert nccl.ncclCommInitRank(ctypes.byref(communicator), 4, unique_id, 0) == 0


def work(join, path, rank):
    if rank > 0:
        raise ValueError("no such device")
    join(path)


@pytest.mark.parametrize("join", [join_through_pytorch, join_through_ctypes])
def test_peers_raise(join, tmp_path):
    children = [
        multiprocessing.Process(target=work, args=(join, tmp_path / "store", rank))
        for rank in range(4)
    ]
    for child in children:
        child.start()
    for child in children:
        child.join()
