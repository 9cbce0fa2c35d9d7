"""Runs pytest in a rank, as the engine asks."""
