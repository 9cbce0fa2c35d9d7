import os

import orders
import pytest
import torch.multiprocessing as mp


@pytest.mark.parametrize("keys", ["names", "objects"])
def test_order(keys, tmp_path):
    if "RANK" in os.environ:
        orders.run(int(os.environ["RANK"]), os.path.abspath(f"store-{keys}"), keys)
    else:
        mp.spawn(orders.run, (tmp_path / "store", keys), nprocs=2)
