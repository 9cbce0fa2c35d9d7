"""Cases that start their own ranks, and then wait for what cannot come."""

import multiprocessing
import os
import signal
import sys
import time

import pytest
import torch
import torch.distributed as dist

FORK = multiprocessing.get_context("fork")


def join(path, rank, size=2):
    dist.init_process_group("gloo", init_method=f"file://{path}", rank=rank, world_size=size)


def return_early(path, rank):
    join(path, rank)
    if rank == 0:
        dist.all_reduce(torch.ones(4))


def test_pool_worker_returns(tmp_path):
    with FORK.Pool(2) as pool:
        pool.starmap(return_early, [(tmp_path / "store", rank) for rank in range(2)], 1)


def reduce():
    dist.all_reduce(torch.ones(4))


def test_pool_gets_its_second_task_late(tmp_path):
    with FORK.Pool(2) as pool:
        pool.starmap(join, [(tmp_path / "store", rank) for rank in range(2)], 1)
        first = pool.apply_async(reduce)
        first.wait(1)
        time.sleep(1)
        pool.apply(reduce)
        first.get()


def raise_on_one(path, rank):
    join(path, rank)
    if rank == 1:
        raise ValueError("no such shard")
    dist.all_reduce(torch.ones(4))


def test_pool_worker_raises(tmp_path):
    with FORK.Pool(2) as pool:
        pool.starmap_async(raise_on_one, [(tmp_path / "store", rank) for rank in range(2)], 1).get()


def raise_before_joining(path, rank):
    if rank > 0:
        raise ValueError("no such device")
    join(path, rank, 4)


def test_children_raise_before_joining(tmp_path):
    children = [
        FORK.Process(target=raise_before_joining, args=(tmp_path / "store", rank))
        for rank in range(4)
    ]
    for child in children:
        child.start()
    for child in children:
        child.join()


def fail():
    raise KeyError("the child's own")


def test_parent_kills_itself():
    child = FORK.Process(target=fail)
    child.start()
    child.join()
    os.kill(os.getpid(), signal.SIGKILL)


@pytest.mark.timeout(2)
def test_waits_for_a_dead_child():
    queue = FORK.Queue()
    FORK.Process(target=sys.exit, args=(3,), name="loader").start()
    queue.get()
