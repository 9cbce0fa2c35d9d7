import multiprocessing
import os
import signal
import sys

import installed
import pytest
import torch


def describe(queue, status):
    is_forked = installed.IMPORTED_BY != os.getpid()
    queue.put((is_forked, os.getppid(), os.getcwd(), os.getenv("NOTE"), torch.rand(()).item()))
    sys.exit(status)


def spawn_two():
    context = multiprocessing.get_context("spawn")
    queue = context.SimpleQueue()
    children = [context.Process(target=describe, args=(queue, status)) for status in (0, 3)]
    for child in children:
        child.start()
    for child in children:
        child.join()
    assert [child.exitcode for child in children] == [0, 3]
    return [queue.get() for _ in children]


def test_are_forked_and_have_what_their_parent_has(monkeypatch, tmp_path):
    monkeypatch.setenv("NOTE", "set by the test")
    monkeypatch.chdir(tmp_path)
    first, second = spawn_two()
    assert first[:4] == second[:4] == (True, os.getpid(), str(tmp_path), "set by the test")
    assert first[4] != second[4]


def test_have_what_was_set_below_os_environ():
    os.putenv("NOTE", "as native code would")
    try:
        is_forked, _, _, note, _ = spawn_two()[0]
    finally:
        os.unsetenv("NOTE")
    assert (is_forked, note) == (True, "as native code would")


def test_are_fresh_if_a_signal_is_blocked():
    earlier = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])
    try:
        assert [is_forked for is_forked, *_ in spawn_two()] == [False, False]
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, earlier)


@pytest.mark.parametrize("name", ["OMP_NUM_THREADS", "INSTALLED_DOES"])
def test_are_fresh_if_a_variable_of_the_imports_differs(monkeypatch, name):
    monkeypatch.setenv(name, "3")
    assert [is_forked for is_forked, *_ in spawn_two()] == [False, False]
