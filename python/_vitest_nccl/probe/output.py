"""Sends a child's output to files of its own, so that the pool can label it."""

from __future__ import annotations

import os

from .. import events

STREAMS = {1: "stdout", 2: "stderr"}
# What mpirun runs as, in Open MPI 4 and 5.
OPEN_MPI_LAUNCHERS = ("orterun", "prte")


def _target(pid: int, descriptor: int | str) -> str:
    try:
        return os.readlink(f"/proc/{pid}/fd/{descriptor}")
    except FileNotFoundError:
        return ""


def _find_stream(target: str, of_pool: dict[str, str]) -> str | None:
    """The pool's stream that this leads to, directly or as the file of an ancestor."""
    folder, _, name = target.rpartition("/")
    is_ancestors = folder == os.path.realpath(events.folder)
    stream = name.partition(".")[0] if is_ancestors else of_pool.get(target)
    return stream if stream in STREAMS.values() else None


def _is_plain_mpirun(pid: int) -> bool:
    """This mpirun passes its ranks' output on, and was not told to tag it or to save it."""
    if "OMPI_COMM_WORLD_RANK" not in os.environ:
        return False
    with open(f"/proc/{pid}/cmdline", "rb") as file:
        words = os.fsdecode(file.read()).split("\0")
    options = [word for word in words if word.startswith("-")]
    options += [name for name in os.environ if "_MCA_" in name]
    is_told = any("output" in each or "xml" in each for each in options)
    return not is_told and os.path.basename(os.readlink(f"/proc/{pid}/exe")) in OPEN_MPI_LAUNCHERS


def _find_streams_through_mpirun(of_pool: dict[str, str]) -> dict[int, str | None]:
    """mpirun reads a rank's stdout from a terminal and its stderr from a pipe. A shell may move them."""
    mpirun, pid = os.getppid(), os.getpid()
    streams = {each: _find_stream(_target(mpirun, each), of_pool) for each in STREAMS}
    held = [_target(mpirun, each) for each in os.listdir(f"/proc/{mpirun}/fd")]
    is_unmoved = _target(pid, 1).startswith("/dev/pts/") and _target(pid, 2) in held
    return streams if is_unmoved and all(streams.values()) else {}


def separate() -> None:
    """Only where it would have gone to the pool. A test that captures it must still get it."""
    with open(f"{events.folder}/outputs") as file:
        reaper, *targets = file.read().splitlines()
    if os.getppid() == int(reaper):
        return
    of_pool = dict(zip(targets, STREAMS.values()))
    streams = {each: _find_stream(_target(os.getpid(), each), of_pool) for each in STREAMS}
    if not any(streams.values()) and _is_plain_mpirun(os.getppid()):
        streams = _find_streams_through_mpirun(of_pool)
    for descriptor, stream in streams.items():
        if stream:
            own = events.open_file(f"{stream}.{os.getpid()}")
            os.dup2(own, descriptor)
            os.close(own)
