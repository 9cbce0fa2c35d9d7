import os
from pathlib import Path

import pytest


def is_first_time(name):
    mark = Path(f"{name}-{os.environ['RANK']}")
    is_first = not mark.exists()
    mark.touch()
    return is_first and os.environ["RANK"] == "1"


class TestFreshInstance:
    def test_flaky(self):
        assert not vars(self)
        self.used = True
        assert not is_first_time("flaky")


@pytest.fixture(scope="module")
def flaky_fixture():
    assert not is_first_time("fixture")


def test_flaky_fixture(flaky_fixture):
    pass


def test_crashes_once():
    if is_first_time("crash"):
        os.abort()
