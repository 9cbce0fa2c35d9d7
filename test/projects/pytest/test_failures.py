"""Each failure is followed by a case that passes only if no call was left over."""

import ctypes
import os
import time
import unittest
from datetime import timedelta

import pytest
import torch
import torch.distributed as dist


@pytest.fixture
def barrier_in_teardown(world):
    yield
    dist.barrier()


def test_first(total):
    print("pid", os.getpid())
    assert total(1) == 2


def test_ordinary_failure(total, rank, barrier_in_teardown):
    assert [total(1), rank] == [2, 0]


def test_same_processes(total):
    print("pid", os.getpid())
    assert total(1) == 2


def test_assertion_before_call(total, rank, barrier_in_teardown):
    assert rank == 0, "cause"
    total(1)


@pytest.mark.parametrize("value", [10, 100, 1000])
def test_values(total, rank, value):
    assert (rank, value) != (1, 100), "second"
    assert total(value) == 2 * value


def test_segfault(total, rank):
    if rank == 1:
        ctypes.string_at(0)
    total(1)


def test_dtypes(total, rank):
    total(1, torch.int32 if rank else torch.float32)


@pytest.mark.timeout(1.5)
def test_hang(total, rank):
    if rank == 1:
        time.sleep(600)
    total(1)


def test_exception_in_flight(total, rank):
    try:
        if rank == 1:
            raise ValueError("in flight")
        total(1)
    finally:
        dist.barrier()


def test_missing_call(total, rank):
    if rank == 0:
        total(1)


def test_failure_before_new_group(world, rank):
    assert rank == 0, "before the group"
    group = dist.new_group([0, 1], backend="gloo")
    dist.barrier(group)


def test_own_timeout(world, rank):
    group = dist.new_group([0, 1], backend="gloo", timeout=timedelta(seconds=1))
    if rank == 1:
        time.sleep(600)
    dist.all_reduce(torch.ones(1), group=group)


@pytest.mark.usefixtures("world")
class TestUnittest(unittest.TestCase):
    def tearDown(self):
        dist.barrier()

    def test_fails_before_tear_down(self):
        self.assertEqual(dist.get_rank(), 0)
        dist.all_gather_object([None, None], "a")


def test_last(total):
    assert total(7) == 14
