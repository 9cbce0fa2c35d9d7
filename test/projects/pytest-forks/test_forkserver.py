import multiprocessing
import os

import torch

CONTEXT = multiprocessing.get_context("forkserver")


def describe(_):
    with open(f"/proc/{os.getppid()}/maps") as maps:
        is_preloaded = "/torch/_C." in maps.read()
    return is_preloaded, torch.initial_seed(), os.environ.get("LATER")


def describe_new_worker():
    with CONTEXT.Pool(1) as pool:
        return pool.map(describe, [0])[0]


def test_pool(monkeypatch):
    first = describe_new_worker()
    monkeypatch.setenv("LATER", "1")
    second = describe_new_worker()
    assert first[0] == second[0] == (os.environ["EXPECTS_PRELOADED"] == "1")
    assert first[1] != second[1]
    # A child has the variables with which the server started.
    assert second[2] is None


def test_child_that_needs_no_torch():
    with CONTEXT.Pool(1) as pool:
        assert pool.apply(eval, ("'torch' in __import__('sys').modules",)) is False


def test_child_that_sets_a_variable_first():
    with CONTEXT.Pool(1) as pool:
        pool.apply(exec, ("import os; os.environ['OMP_NUM_THREADS'] = '3'; import torch",))
