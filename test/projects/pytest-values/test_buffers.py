"""Uses of an asynchronous call's memory. Each case whose name has "wrong" is a bug."""

import os

import pytest
import torch
import torch.distributed as dist

RANK = int(os.environ["RANK"])


@pytest.fixture
def x(world, device):
    return torch.ones(8, device=device)


def test_wrong_write_before_the_wait(x):
    work = dist.all_reduce(x, async_op=True)
    x /= 2
    work.wait()


def test_write_after_the_wait(x):
    dist.all_reduce(x, async_op=True).wait()
    x /= 2
    assert x.eq(1).all()


def test_wrong_read_with_no_wait_on_one_rank(x):
    work = dist.all_reduce(x, async_op=True)
    if RANK == 0:
        work.wait()
    x.sum()
    dist.barrier()


def test_wrong_write_through_a_view(x):
    work = dist.all_reduce(x[:4], async_op=True)
    x.data[3:].zero_()
    work.wait()


def test_other_part_of_a_flat_buffer(x):
    work = dist.all_reduce(x[:4], async_op=True)
    x[4:].zero_()
    x.view(2, 4)[1].add_(1)
    torch.empty_like(x)
    work.wait()


def test_input_is_read(x):
    work = dist.all_gather([torch.empty_like(x) for _ in range(2)], x, async_op=True)
    x.sum()
    work.wait()


def test_root_reads_what_it_broadcasts(x):
    work = dist.broadcast(x, 0, async_op=True)
    if RANK == 0:
        x.sum()
    work.wait()


def test_wrong_write_to_what_is_sent(x):
    if RANK == 0:
        work = dist.isend(x, 1)
        x.zero_()
        work.wait()
    else:
        dist.recv(x, 0)


def poll(work):
    while not work.is_completed():
        pass


@pytest.mark.parametrize(
    "wait",
    [poll, lambda work: work.get_future().wait(), lambda _: dist.barrier()],
    ids=["poll", "future", "barrier"],
)
def test_other_ways_to_wait(x, wait):
    wait(dist.all_reduce(x, async_op=True))
    assert x.eq(2).all()


def test_memory_of_a_forgotten_call_is_used_again(x, solo):
    dist.all_reduce(x.clone(), async_op=True)
    dist.all_reduce(x)
    for _ in range(100):
        x.clone().add_(1)
    while torch._C._len_torch_dispatch_stack():
        # On NCCL, only an asynchronous call has a Work to wait for.
        dist.all_reduce(x, group=solo, async_op=True).wait()


def test_no_mode_stays_behind(x):
    dist.all_reduce(x, async_op=True).wait()
    assert torch._C._len_torch_dispatch_stack() == 0


def test_other_rows_by_index(x):
    rows, first = x.view(4, 2), torch.tensor([0], device=x.device)
    work = dist.all_reduce(rows[1], async_op=True)
    rows[first] = rows[[2]] + rows.index_select(0, first)
    work.wait()


def test_wrong_read_by_index(x):
    work = dist.all_reduce(x, async_op=True)
    x[[0, 2]]
    work.wait()


@torch.inference_mode()
def test_dtype_is_taken(x):
    work = dist.all_reduce(own := x.clone(), async_op=True)
    x.type_as(own)
    work.wait()


def test_wrong_second_call_on_another_group(x, solo):
    work = dist.all_reduce(x, async_op=True)
    dist.all_reduce(x[2:4], group=solo)
    work.wait()


def test_two_calls_read_one_input(x, solo):
    work = dist.all_gather([torch.empty_like(x) for _ in range(2)], x, async_op=True)
    dist.all_gather([torch.empty_like(x)], x, group=solo)
    work.wait()


def test_second_call_of_the_group(x):
    """This is a bug on Gloo alone, which may run a group's calls side by side."""
    for work in [dist.all_reduce(x, async_op=True) for _ in range(2)]:
        work.wait()
