"""The fixtures by which a suite tells xdist's workers apart. They work whether or not it is installed."""

from __future__ import annotations

import os

import pytest


class WorkerFixtures:
    def __init__(self) -> None:
        self._variables = os.environ.copy()

    @pytest.fixture(scope="session")
    def worker_id(self) -> str:
        """The worker that runs this case, such as gw0. All its ranks have the same."""
        return self._variables["PYTEST_XDIST_WORKER"]

    @pytest.fixture(scope="session")
    def testrun_uid(self) -> str:
        """This id is the same in all workers, and differs from run to run."""
        return self._variables["PYTEST_XDIST_TESTRUNUID"]
