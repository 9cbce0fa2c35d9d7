import pytest
from sums import TESTS, check_sum


@pytest.mark.parametrize("index", range(TESTS))
def test_sum(world: None, index: int) -> None:
    check_sum()
