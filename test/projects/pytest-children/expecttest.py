"""Stands in for the package that PyTorch's test classes import, and that these tests do not use."""

import unittest


class TestCase(unittest.TestCase):
    pass
