import os

import pytest

RANK = int(os.environ["RANK"])


def pytest_addoption(parser):
    parser.addoption("--flavour")


def logged(name):
    with open(f"events-{RANK}", "a") as events:
        print(name, file=events)


def scoped(scope):
    @pytest.fixture(scope=scope, name=f"per_{scope}")
    def fixture():
        logged(f"+{scope}")
        yield logged
        logged(f"-{scope}")

    return fixture


per_session, per_module, per_class, per_function = map(
    scoped, ["session", "module", "class", "function"]
)


@pytest.fixture
def rank():
    return RANK


@pytest.fixture
def device():
    return "the suite's own"
