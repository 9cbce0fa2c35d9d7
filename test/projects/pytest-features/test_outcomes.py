import os
import sys
import unittest

import pytest
from helpers import check


def test_passes(rank, request, device, tmp_path):
    print(f"said by {rank}")
    assert request.config.getoption("flavour") == "plain"
    assert device == "the suite's own"
    assert (os.environ["WORLD_SIZE"], os.environ["MASTER_ADDR"]) == ("2", "127.0.0.1")


def test_capsys(capsys):
    print("caught")
    assert capsys.readouterr().out == "caught\n"


@pytest.mark.slow
@pytest.mark.parametrize("word", {"red", "green", "blue", "a::b > c"})
def test_set(word):
    assert word


@pytest.mark.nightly
def test_helper(rank):
    check(rank)


def test_compares(rank):
    assert {"a": 1, "b": rank} == {"a": 1, "b": 0}


def test_chained():
    try:
        check(3)
    except ValueError as error:
        raise RuntimeError("outer") from error


@pytest.mark.skip(reason="not today")
def test_skipped():
    raise AssertionError


@pytest.mark.skipif(os.environ["RANK"] == "1", reason="not here")
def test_skipped_by_one():
    pass


@pytest.mark.xfail(reason="known")
def test_xfail():
    raise AssertionError


@pytest.mark.xfail(strict=True, reason="known")
def test_strict_xpass():
    pass


def test_sys_exit():
    sys.exit(0)


def test_unknown_fixture(wrold):
    pass


@pytest.fixture
def bad_teardown(rank):
    yield
    assert rank == 0, "in teardown"


def test_teardown(bad_teardown):
    pass


class TestUnittest(unittest.TestCase):
    def test_subtests(self):
        for number in range(3):
            with self.subTest(number=number):
                self.assertNotEqual((number, os.environ["RANK"]), (1, "1"))

    @unittest.expectedFailure
    def test_expected(self):
        self.fail()

    def test_skips(self):
        self.skipTest("no need")


class TestBadClassTeardown:
    @classmethod
    def teardown_class(cls):
        raise OSError("in the class's teardown")

    def test_inside(self):
        pass


@pytest.fixture(scope="module")
def bad_module_teardown():
    yield
    raise OSError("in the module's teardown")


def test_last(bad_module_teardown):
    pass
