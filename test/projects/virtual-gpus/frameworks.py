"""Its argument names a function, which needs two GPUs."""

import ctypes
import os
import sys

import torch
import torch.distributed as dist


def nvml():
    import pynvml

    assert 0 <= torch.cuda.utilization(1) <= 100
    handles = [pynvml.nvmlDeviceGetHandleByIndex(index) for index in range(2)]
    uuids = [f"GPU-{torch.cuda.get_device_properties(index).uuid}" for index in range(2)]
    assert [pynvml.nvmlDeviceGetUUID(handle) for handle in handles] == uuids
    assert uuids[0] != uuids[1]


def runtime_through_ctypes():
    runtime = ctypes.CDLL(f"libcudart.so.{torch.version.cuda.split('.')[0]}")
    assert runtime.cudaSetDevice(1) == 0
    assert torch.cuda.current_device() == 1


def green_context():
    from torch.cuda.green_contexts import GreenContext

    torch.cuda.set_device(1)
    context = GreenContext.create(16, 1)
    context.set_context()
    total = torch.ones(4, device="cuda:1").sum().item()
    context.pop_context()
    assert total == 4


def fill(_, tensor):
    assert tensor.device.index == 1
    tensor.fill_(7)
    torch.cuda.synchronize(1)


def cuda_ipc():
    tensor = torch.zeros(4, device="cuda:1")
    torch.cuda.synchronize(1)
    torch.multiprocessing.spawn(fill, (tensor,))
    assert tensor.tolist() == [7] * 4


def symmetric_memory():
    import torch.distributed._symmetric_memory as symmetric

    rank = int(os.environ["RANK"])
    torch.cuda.set_device(rank)
    dist.init_process_group("nccl")
    own = symmetric.empty(4, device=f"cuda:{rank}").fill_(rank)
    shared = symmetric.rendezvous(own, dist.group.WORLD)
    shared.barrier()
    assert shared.get_buffer(1 - rank, (4,), torch.float32).tolist() == [1 - rank] * 4
    shared.barrier()
    dist.destroy_process_group()


def expandable_segments():
    assert torch.ones(1 << 24, device="cuda:1").sum().item() == 1 << 24
    segments = torch.cuda.memory_snapshot()
    assert {(each["device"], each["is_expandable"]) for each in segments} == {(1, True)}


def jax_sum():
    import jax

    rank = int(os.environ["RANK"])
    jax.distributed.initialize(f"127.0.0.1:{os.environ['MASTER_PORT']}", 2, rank, [rank])
    total = jax.pmap(lambda value: jax.lax.psum(value, "ranks"), "ranks")
    assert total(jax.numpy.array([rank + 1])).tolist() == [3]


def comm_init_all():
    from torch.cuda import nccl

    tensors = [torch.ones(4, device=f"cuda:{index}") for index in range(2)]
    nccl.all_reduce(tensors)
    assert [tensor.tolist() for tensor in tensors] == [[2] * 4] * 2


def all_to_all_in_one_process():
    nccl = ctypes.CDLL("libnccl.so.2")
    sent = [torch.full((2,), float(index), device=f"cuda:{index}") for index in range(2)]
    # The second round reuses the streams of the first.
    for _ in range(2):
        received = [torch.full_like(each, -1) for each in sent]
        comms = (ctypes.c_void_p * 2)()
        assert nccl.ncclCommInitAll(comms, 2, None) == 0
        assert nccl.ncclGroupStart() == 0
        for comm, *tensors in zip(map(ctypes.c_void_p, comms), sent, received):
            buffers = [ctypes.c_void_p(each.data_ptr()) for each in tensors]
            float32 = 7
            assert nccl.ncclAlltoAll(*buffers, ctypes.c_size_t(1), float32, comm, None) == 0
        assert nccl.ncclGroupEnd() == 0
        assert [each.tolist() for each in received] == [[0, 1], [0, 1]]
        for index, comm in enumerate(map(ctypes.c_void_p, comms)):
            device = ctypes.c_int()
            assert nccl.ncclCommCuDevice(comm, ctypes.byref(device)) == 0
            assert device.value == index
            assert nccl.ncclCommDestroy(comm) == 0


def data_parallel():
    model, batch = torch.nn.Linear(4, 4).cuda(), torch.randn(8, 4, device="cuda")
    output = torch.nn.DataParallel(model)(batch)
    torch.testing.assert_close(output, model(batch))
    output.sum().backward()
    assert model.bias.grad.tolist() == [8] * 4


if __name__ == "__main__":
    globals()[sys.argv[1]]()
