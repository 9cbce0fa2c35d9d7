"""Keeps the sanitizer's own operators from the program's modes, and from autograd."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import Any


@contextlib.contextmanager
def unseen(torch: Any) -> Iterator[None]:
    with torch._C._DisableTorchDispatch(), torch._C.DisableTorchFunction(), torch.no_grad():
        yield
