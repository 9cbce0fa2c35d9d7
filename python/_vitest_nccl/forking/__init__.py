"""Forks pytest's processes from one that has imported PyTorch. docs/forking.md has the rules."""
