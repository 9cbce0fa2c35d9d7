import ctypes
import os
import sys

import ranks
import torch
from torch.testing._internal import common_distributed as harness


class TestFresh(harness.MultiProcessTestCase):
    world_size = 2

    def setUp(self):
        super().setUp()
        self._spawn_processes()

    def test_passes(self):
        ranks.join(self.rank, self.file_name)
        assert ranks.total(1) == 2

    def test_assertion(self):
        ranks.join(self.rank, self.file_name)
        assert self.rank == 0, "cause"
        ranks.total(1)

    def test_segfault(self):
        if self.rank == 1:
            ctypes.string_at(0)

    def test_skip(self):
        if self.rank == 1:
            sys.exit(harness.TEST_SKIPS["generic"].exit_code)


# It is newer than the other.
if hasattr(getattr(harness, "MultiProcContinuousTest", None), "_run_test_given_id"):

    class TestKept(harness.MultiProcContinuousTest):
        world_size = 2

        @classmethod
        def backend_str(cls):
            return "nccl" if torch.cuda.is_available() else "gloo"

        def sum_ones(self):
            print(f"pid {os.getpid()}")
            if torch.cuda.is_available():
                torch.cuda.set_device(self.rank)
            assert ranks.total(1) == 2

        def test_1_passes(self):
            self.sum_ones()

        def test_2_passes(self):
            self.sum_ones()

        def test_3_fails(self):
            assert self.rank == 0, "cause"
            self.sum_ones()

        def test_4_passes(self):
            self.sum_ones()
