import pytest


@pytest.mark.parametrize("number", range(3))
def test_exit(number):
    if number == 1:
        pytest.exit("stop", returncode=0)
