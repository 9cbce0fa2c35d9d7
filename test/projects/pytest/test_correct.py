"""Programs that are right, and that call checking must let pass."""

import threading
from datetime import timedelta

import pytest
import torch
import torch.distributed as dist
import torch.distributed._functional_collectives as funcol
from torch import nn


def only_on(kind, device):
    if device.type != kind:
        pytest.skip(f"it needs {kind}")


def train(model, device):
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    for _ in range(3):
        optimizer.zero_grad()
        model(torch.randn(4, 8, device=device)).sum().backward()
        optimizer.step()


def gathered(tensor):
    parts = [torch.empty_like(tensor) for _ in range(dist.get_world_size())]
    dist.all_gather(parts, tensor)
    return parts


def test_every_collective(world, device, rank):
    size = world.size()
    ones = lambda count=2: torch.ones(count, device=device)
    x = ones()
    dist.all_reduce(x, dist.ReduceOp.MAX)
    dist.broadcast(x, 1)
    dist.reduce(ones(), 0)
    dist.gather(x, [ones() for _ in range(size)] if rank == 0 else None, 0)
    dist.scatter(x, [ones() for _ in range(size)] if rank == 1 else None, 1)
    dist.all_to_all_single(ones(2 * size), ones(2 * size))
    dist.barrier()
    names = [None] * size
    dist.all_gather_object(names, "x" * (rank + 1))
    dist.broadcast_object_list([{"a": rank}], 0)
    assert (x.tolist(), names[1]) == ([1, 1], "xx")


def test_ddp(world, device):
    layers = nn.Sequential(nn.Linear(8, 8), nn.ReLU(), nn.Linear(8, 2)).to(device)
    model = nn.parallel.DistributedDataParallel(layers, find_unused_parameters=True)
    train(model, device)
    first, *others = gathered(layers[0].weight.detach())
    assert all(torch.equal(first, other) for other in others)


def test_fsdp2(world, device):
    from torch.distributed._composable.fsdp import fully_shard
    from torch.distributed.device_mesh import init_device_mesh

    if device.type == "cpu" and torch.__version__ < "2.6":
        pytest.skip("FSDP2 needs a GPU in this release")
    model = nn.Sequential(nn.Linear(8, 8), nn.Linear(8, 2)).to(device)
    mesh = init_device_mesh(device.type, (world.size(),))
    for module in (*model, model):
        fully_shard(module, mesh=mesh)
    train(model, device)
    assert model[0].weight.full_tensor().shape == (8, 8)


def test_dtensor(world, device):
    from torch.distributed._tensor import Replicate, Shard, distribute_tensor, init_device_mesh

    mesh = init_device_mesh(device.type, (world.size(),))
    whole = torch.arange(35.0, device=device).reshape(5, 7)
    left = distribute_tensor(whole, mesh, [Shard(1)])
    right = distribute_tensor(whole.t().contiguous(), mesh, [Shard(0)])
    product = (left @ right).redistribute(mesh, [Replicate()])
    assert torch.allclose(product.to_local(), whole @ whole.t())


def test_functional_collectives(world, device, rank):
    x = torch.ones(4, device=device)
    if rank == 0:
        x = funcol.all_reduce(x, "sum", world)
    else:
        dist.all_reduce(x)
    assert funcol.all_gather_tensor(x + 0, 0, world).sum() == 4 * world.size() ** 2


def test_compile(world, device):
    @torch.compile(fullgraph=True, backend="aot_eager")
    def whole(x):
        return funcol.all_reduce(x * 2, "sum", world) + 1

    @torch.compile(backend="aot_eager")
    def broken_in_two(x):
        y = x + 1
        work = dist.all_reduce(y, async_op=True)
        work.wait()
        return y * 2

    x = torch.ones(2, device=device)
    assert whole(x).tolist() == [2 * world.size() + 1] * 2
    assert broken_in_two(x).tolist() == [4 * world.size()] * 2


def test_cuda_graph(world, device):
    only_on("cuda", device)
    x = torch.ones(4, device=device)
    dist.all_reduce(x)
    torch.cuda.synchronize()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        dist.all_reduce(x)
    for _ in range(3):
        graph.replay()
    assert x[0].item() == world.size() ** 4


def test_pipeline(world, device, rank):
    before, after = (rank - 1) % world.size(), (rank + 1) % world.size()
    received = [torch.zeros(size, device=device) for size in (1, 2, 3)]
    sends = [dist.P2POp(dist.isend, torch.full_like(each, rank), after) for each in received]
    receives = [dist.P2POp(dist.irecv, each, before) for each in received]
    for work in dist.batch_isend_irecv(sends + receives):
        work.wait()
    assert [each[-1].item() for each in received] == [before] * 3


def test_uneven_splits(world, device, rank):
    size = world.size()
    received = torch.zeros(size * (size + 1) // 2, device=device)
    sent = torch.full(((rank + 1) * size,), 1.0, device=device)
    dist.all_to_all_single(received, sent, list(range(1, size + 1)), [rank + 1] * size)
    assert received.sum() == len(received)


def test_uneven_all_gather(world, device, rank):
    only_on("cuda", device)
    parts = [torch.zeros(each + 1, device=device) for each in range(world.size())]
    dist.all_gather(parts, torch.ones(rank + 1, device=device))
    assert parts[1].tolist() == [1, 1]


def test_sparse(world, rank):
    group = dist.new_group(backend="gloo")
    dense = torch.zeros(8)
    dense[: rank + 1] = 1
    sparse = dense.to_sparse()
    dist.all_reduce(sparse, group=group)
    assert sparse.to_dense()[0] == world.size()


def test_tags_in_another_order(world, rank):
    group = dist.new_group(backend="gloo")
    short, long = torch.full((1,), rank), torch.full((5,), float(rank))
    if rank == 0:
        works = [dist.isend(short, 1, group, tag=1), dist.isend(long, 1, group, tag=2)]
    else:
        works = [dist.irecv(long, 0, group, tag=2), dist.irecv(short, 0, group, tag=1)]
    for work in works:
        work.wait()
    assert (short.sum(), long.sum()) == (0, 0)


def test_any_source(world, rank):
    group = dist.new_group(backend="gloo")
    if rank == 0:
        senders = {dist.recv(torch.zeros(2), group=group) for _ in range(world.size() - 1)}
        assert senders == set(range(1, world.size()))
    else:
        dist.send(torch.ones(2), 0, group)


@pytest.fixture
def other(world, device):
    """A second group, with its links made, since NCCL's first call on one blocks."""
    group = dist.new_group()
    x = torch.zeros(1, device=device)
    for each in (world, group):
        dist.all_reduce(x, group=each)
        (dist.recv if dist.get_rank() else dist.send)(x, 1 - dist.get_rank(), each)
    return group


def test_send_then_all_reduce_against_the_reverse(other, device, rank):
    x, y = torch.full((2,), 1.0 + rank, device=device), torch.ones(2, device=device)
    if rank == 0:
        work = dist.isend(x, 1, other)
        dist.all_reduce(y)
        work.wait()
    else:
        dist.all_reduce(y)
        dist.recv(x, 0, other)
    assert (x[0], y[0]) == (1, 2)


def test_one_batch_against_two(other, device, rank):
    tensors = [torch.full((2,), 1.0 + rank, device=device) for _ in range(2)]
    operations = [dist.P2POp(dist.irecv if rank else dist.isend, x, 1 - rank) for x in tensors]
    for batch in [[each] for each in operations] if rank else [operations]:
        for work in dist.batch_isend_irecv(batch):
            work.wait()
    assert [x[0] for x in tensors] == [1, 1]


def test_two_groups_in_opposite_orders(world, other, device, rank):
    tensors = {group: torch.ones(2, device=device) for group in (world, other)}
    order = [other, world] if rank else [world, other]
    for work in [dist.all_reduce(tensors[each], group=each, async_op=True) for each in order]:
        work.wait()
    assert [x[0] for x in tensors.values()] == [2, 2]


def test_call_from_a_thread(world, rank):
    group, x = dist.new_group(backend="gloo"), torch.ones(1)
    if rank == 0:
        thread = threading.Thread(target=dist.all_reduce, args=(x,), kwargs={"group": group})
        thread.start()
        thread.join()
    else:
        dist.all_reduce(x, group=group)
    assert x.item() == 2


def test_subgroups(subgroup, solo, device, rank):
    first, x = subgroup([0]), torch.ones(1, device=device)
    if rank == 0:
        dist.all_reduce(x, group=first)
    dist.all_reduce(x, group=solo)
    assert (x.item(), solo.size()) == (1, 1)


def test_destroys_the_world(world, solo):
    dist.destroy_process_group()
    assert not dist.is_initialized()


def test_gets_a_new_world(solo, total):
    dist.barrier(solo)
    assert total(1) == 2


@pytest.mark.nccl(check_calls=False)
def test_disagrees_unchecked(total, rank):
    assert total(0, torch.int32 if rank else torch.float32) == 0


def test_expects_a_timeout(world, rank):
    group = dist.new_group(backend="gloo", timeout=timedelta(seconds=1))
    if rank == 0:
        with pytest.raises(RuntimeError, match="Timed out"):
            dist.all_reduce(torch.ones(1), group=group)


def test_last(total):
    assert total(3) == 6
