import pytest


@pytest.mark.usefixtures("per_session", "per_module", "per_class")
class TestFirst:
    def test_a(self, per_function):
        per_function("a")

    class TestInner:
        def test_b(self, per_function):
            per_function("b")


def test_c(per_module):
    per_module("c")
