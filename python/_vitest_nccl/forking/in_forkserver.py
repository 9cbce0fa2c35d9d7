"""The second forkserver of forkserver.py imports this, which preloads as it is imported."""

from __future__ import annotations

import json
import os

from .. import hooks
from .forkserver import file_of
from .hidden import HiddenModules
from .preload import Preload


def _preload() -> None:
    owner, server = os.getppid(), os.getpid()
    preload = Preload(json.loads(file_of(owner, "settings").read_text()))

    def begin_child() -> None:
        """A child that has begun its work cannot start afresh, so the run says what may differ."""
        if os.getppid() == server:
            preload.seeds.renew()
            HiddenModules(preload, hooks.FORKSERVER_IMPORT.lose)

    os.register_at_fork(after_in_child=begin_child)
    # A reader must never find the file empty before the obstacle is in it.
    file_of(owner, "partial").write_text(preload.obstacle or "")
    file_of(owner, "partial").rename(file_of(owner, "obstacle"))


_preload()
