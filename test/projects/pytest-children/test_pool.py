import multiprocessing

import pytest
import ranks


@pytest.fixture(scope="module")
def on_both(tmp_path_factory):
    """Its two workers outlive each case."""
    pools = [multiprocessing.get_context("spawn").Pool(1) for _ in range(2)]

    def on_both(function, *args):
        results = [pool.apply_async(function, (rank, *args)) for rank, pool in enumerate(pools)]
        return [result.get() for result in results]

    on_both(ranks.join, tmp_path_factory.mktemp("pool") / "store")
    yield on_both
    for pool in pools:
        pool.terminate()


@pytest.mark.parametrize("fault", ["none", "none-again", "raise", "none-after"])
def test_pool(on_both, fault):
    on_both(ranks.misbehave, fault)
