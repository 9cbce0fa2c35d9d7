import os
import time

import pytest
from mpi4py import MPI

WORLD = MPI.COMM_WORLD


def check_world():
    assert WORLD.rank == int(os.environ["RANK"])
    assert WORLD.allgather(WORLD.rank) == [0, 1]


def test_world():
    check_world()


def test_fails_alike():
    assert WORLD.allreduce(1) == 3


def test_fails_while_peer_waits():
    assert WORLD.rank == 0
    WORLD.Barrier()


def test_fails_before_receiving():
    if WORLD.rank == 0:
        WORLD.send("stale", dest=1)
    else:
        pytest.fail("no")


def test_gets_no_stale_message():
    if WORLD.rank == 0:
        WORLD.send("fresh", dest=1)
    else:
        assert WORLD.recv(source=0) == "fresh"


def test_crashes():
    if WORLD.rank == 1:
        os.abort()
    WORLD.Barrier()


@pytest.mark.timeout(2)
def test_hangs():
    if WORLD.rank == 1:
        time.sleep(600)
    WORLD.Barrier()


@pytest.mark.timeout(2)
def test_returns_early():
    if WORLD.rank == 0:
        WORLD.Barrier()


def test_aborts():
    if WORLD.rank == 1:
        WORLD.Abort(7)
    WORLD.Barrier()


def test_world_afterwards():
    check_world()
