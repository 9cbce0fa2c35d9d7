"""PyTorch's own distributed suite, as its wheels ship it. BACKEND and WORLD_SIZE choose the world."""

import os
import tempfile

if "TEMP_DIR" not in os.environ:
    os.environ["TEMP_DIR"] = tempfile.mkdtemp(dir=".", prefix="suite-")
    for folder in ("barrier", "test_dir"):
        os.mkdir(os.path.join(os.environ["TEMP_DIR"], folder))

from torch.testing._internal.distributed import distributed_test


class TestSuite(distributed_test.TestDistBackend, distributed_test.DistributedTest._DistTestBase):
    def setUp(self):
        super().setUp()
        self._spawn_processes()
