import multiprocessing
import os
import signal
import subprocess
import sys
import time

import pytest


def work(index):
    print(f"worker {index}")
    if index == 1:
        os.abort()


def start(target, *args):
    process = multiprocessing.get_context("fork").Process(target=target, args=args)
    process.start()
    return process


def test_unseen_crash():
    for process in [start(work, index) for index in range(2)]:
        process.join()


def test_expected_crash():
    process = start(work, 1)
    process.join()
    assert process.exitcode == -signal.SIGABRT


def test_stops_its_child():
    process = start(time.sleep, 1000)
    process.kill()
    process.join()


def test_captures_its_child():
    command = [sys.executable, "-c", "print('mine')"]
    assert subprocess.run(command, capture_output=True, check=True).stdout == b"mine\n"


@pytest.mark.timeout(2)
def test_stuck_child():
    process = start(time.sleep, 1000)
    print(f"pid {process.pid}")
    process.join()


def test_has_no_variables_of_torchrun():
    assert {"RANK", "LOCAL_RANK", "WORLD_SIZE", "MASTER_PORT"}.isdisjoint(os.environ)


def test_written_for_torchrun():
    assert int(os.environ["RANK"]) >= 0


def test_asks_for_our_fixture(world):
    assert world
