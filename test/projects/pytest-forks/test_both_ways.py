import contextlib
import ctypes
import json
import multiprocessing
import os
import random
import sys
import threading

WAS_TORCH_THERE = "torch" in sys.modules

import numpy
import pytest
import torch
import torch.distributed as dist


def test_describes_its_process(world):
    inherited = []
    for name in os.listdir("/proc/self/fd"):
        with contextlib.suppress(OSError):
            inherited += [int(name)] if os.get_inheritable(int(name)) and int(name) < 6 else []
    facts = {
        "rank": [os.environ["RANK"], dist.get_rank()],
        "variables": sorted(set(os.environ) - {"TORCHINDUCTOR_CACHE_DIR"}),
        "command": getattr(sys, "orig_argv", None),
        "folder": os.getcwd(),
        "path": sys.path,
        "inherited": inherited,
        "threads": [threading.active_count(), torch.get_num_threads()],
        "wasTorchThere": WAS_TORCH_THERE,
    }
    print("facts", json.dumps(facts))


@pytest.mark.parametrize("draw", ["torch", "numpy", "random"])
def test_weights_were_never_broadcast(world, draw):
    draws = {"torch": torch.rand(()).item, "numpy": numpy.random.rand, "random": random.random}
    weights = [None, None]
    dist.all_gather_object(weights, draws[draw]())
    if weights[0] != weights[1]:
        pytest.fail("the weights differ")


def test_keys_were_never_agreed(world):
    keys = [None, None]
    dist.all_gather_object(keys, bytes(multiprocessing.current_process().authkey))
    if keys[0] != keys[1]:
        pytest.fail("the keys differ")


@pytest.mark.parametrize("fault", ["segfault", "exit", "none"])
def test_ends(world, fault):
    if world.rank() == 1 and fault == "segfault":
        ctypes.string_at(0)
    if world.rank() == 1 and fault == "exit":
        os._exit(7)
    dist.barrier()
