"""Gives each fork the random state that a fresh process would have drawn for itself.

Equal seeds would hide a missing broadcast.
"""

from __future__ import annotations

import contextlib
import gc
import os
import random
import sys
import types
import weakref
from collections.abc import Iterator
from typing import Any

# NumPy draws 128 bits where it is given no seed.
LONGEST_GIVEN_SEED_BITS = 64


def _torch_seed() -> int | None:
    torch: Any = sys.modules.get("torch")
    return torch.initial_seed() if torch else None


def _find_numpy_obstacle() -> str | None:
    """The objects of earlier imports are frozen, so this looks only at the last one's."""
    numpy: Any = sys.modules.get("numpy.random")
    if not numpy:
        return None
    shared = numpy.mtrand._rand._bit_generator
    if shared._seed_seq is None:
        return "seeds NumPy's generator"
    for each in gc.get_objects():
        if issubclass(type(each), numpy.BitGenerator) and each is not shared:
            entropy = getattr(each._seed_seq, "entropy", None)
            if isinstance(entropy, int) and entropy.bit_length() > LONGEST_GIVEN_SEED_BITS:
                return "makes a NumPy generator with no seed"
    return None


class Seeds:
    def __init__(self) -> None:
        # What the last import did that no fork can repeat. It follows the module's name.
        self.obstacle: str | None = None
        self._unseeded: weakref.WeakSet[random.Random] = weakref.WeakSet()

    @contextlib.contextmanager
    def noting(self) -> Iterator[None]:
        kind: Any = random.Random
        seed, seed_shared, torch_seed = kind.seed, random.seed, _torch_seed()
        shared: Any = getattr(seed_shared, "__self__")

        def noting_seed(generator: Any, a: Any = None, *args: Any, **kwargs: Any) -> None:
            seed(generator, a, *args, **kwargs)
            if a is None:
                self._unseeded.add(generator)
            elif generator is shared:
                self.obstacle = "seeds Python's generator"
            else:
                self._unseeded.discard(generator)

        kind.seed, random.seed = noting_seed, types.MethodType(noting_seed, shared)
        try:
            yield
        finally:
            kind.seed, random.seed = seed, seed_shared
        if torch_seed not in (None, _torch_seed()):
            self.obstacle = "seeds PyTorch's generator"
        self.obstacle = self.obstacle or _find_numpy_obstacle()

    def renew(self) -> None:
        """Before any of the suite's code, which may set these itself. Python renews `random`."""
        sys.modules["torch"].default_generator.seed()
        if "numpy.random" in sys.modules:
            sys.modules["numpy.random"].seed()
        for generator in list(self._unseeded):
            generator.seed()
        # Ranks that pass each other tensors must agree on this key, and fresh ones do not.
        if "multiprocessing" in sys.modules:
            sys.modules["multiprocessing"].current_process().authkey = os.urandom(32)
