from mpi4py import MPI


def test_sum():
    """It holds only in a world of one."""
    assert MPI.COMM_WORLD.allreduce(1) == 1
