"""Its argument names a function. The first few are right, and those named wrong_* are not."""

import os
import sys
import time

import torch
import torch.distributed as dist

rank = int(os.environ["RANK"])
has_gpu = torch.cuda.is_available()
device = torch.device("cuda", int(os.environ["LOCAL_RANK"])) if has_gpu else torch.device("cpu")
backend = "nccl" if has_gpu else "gloo"
if has_gpu:
    torch.cuda.set_device(device)
# PyTorch 2.4 can abort at exit if one of Gloo's threads is the last to hold a tensor.
held = []


def total(group=None, op=dist.ReduceOp.SUM):
    held.append(torch.ones(4, device=device))
    dist.all_reduce(held[-1], op, group)
    return held[-1][0].item()


def wait_for_exit_of(pid):
    while os.path.exists(f"/proc/{pid}"):
        time.sleep(0.01)


def mesh_after_group():
    """PyTorch 2.10 to 2.13 then give each member of an axis another name for it."""
    from torch.distributed.device_mesh import init_device_mesh

    dist.init_process_group(backend, device_id=device if has_gpu else None)
    dist.new_group([0, 2])
    mesh = init_device_mesh(device.type, (2, 2), mesh_dim_names=("outer", "inner"))
    assert total(mesh.get_group("inner")) == 2


def splits_spelled_out():
    dist.init_process_group(backend)
    splits = [2, 2, 2] if rank else None
    held.extend([torch.zeros(6, device=device), torch.full((6,), float(rank), device=device)])
    dist.all_to_all_single(*held, splits, splits)
    assert held[0].tolist() == [0, 0, 1, 1, 2, 2]
    assert total() == 3


def aborted_call():
    """The abort leaves rank 0's GPU idle, though its call never met a peer."""
    dist.init_process_group(backend)
    group = dist.new_group()
    assert total(group) == 2
    assert total() == 2
    if rank == 0:
        dist.all_reduce(held[0], group=group)
    group.abort()
    torch.cuda.synchronize()


def first_rank_leaves():
    dist.init_process_group(backend)
    held.append(first_pid := torch.tensor([os.getpid()], device=device))
    dist.broadcast(first_pid, 0)
    if rank:
        wait_for_exit_of(first_pid.item())
    group = dist.new_group([1, 2], backend="gloo")
    if rank:
        dist.all_reduce(held_sum := torch.ones(1), group=group)
        held.append(held_sum)
        assert held_sum.item() == 2


def world_made_again():
    for _ in range(3):
        dist.init_process_group(backend)
        assert total() == 2
        dist.destroy_process_group()


def reconfigured():
    dist.init_process_group("gloo", enable_reconfigure=True)
    store = dist.FileStore("handles", 3)
    for turn, size in enumerate((3, 2)):
        if rank >= size:
            return
        store.set(f"{turn} {rank}", dist._get_reconfigure_handle())
        handles = [store.get(f"{turn} {each}").decode() for each in range(size)]
        dist._reconfigure(uuid=turn + 1, handles=handles).wait()
        assert total() == size


def call_past_the_hook():
    """Rank 1 calls the backend itself, so rank 0's call seems to have no partner."""
    dist.init_process_group("gloo")
    held.append(torch.ones(4))
    if rank:
        dist.group.WORLD._get_backend(torch.device("cpu")).allreduce(held).wait()
    else:
        dist.all_reduce(held[0])
    assert held[0][0] == 2


def wrong_strides():
    dist.init_process_group("gloo")
    held.append(torch.arange(8.0)[::2])
    dist.all_reduce(held[0])
    print("sums", held[0].tolist())


def wrong_dtype_on_a_full_disk():
    dist.init_process_group(backend)
    total()
    filler = os.path.join(os.environ["VITEST_NCCL_OUTPUT_DIR"], f"filler-{rank}")
    with open(filler, "wb", buffering=0) as file:
        try:
            while file.write(bytes(4096)):
                pass
        except OSError:
            pass
    total()
    held.append(torch.zeros(4, dtype=torch.int32 if rank else torch.float32, device=device))
    dist.all_reduce(held[-1])
    total()
    os.unlink(filler)


globals()[sys.argv[1]]()
