"""Records a launched program's PyTorch facts, and prints its stacks when the pool asks.

It imports nothing that the program does not, and any failure of its own is dropped.
src/shared/programs/probe-folder.ts reads what it writes.
"""

from __future__ import annotations

import faulthandler
import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Sequence
    from importlib.machinery import ModuleSpec
    from types import ModuleType
    from typing import Any

# A real-time signal, which programs leave alone. probe-folder.ts has the same number.
STACK_SIGNAL = 60
C10D = "torch.distributed.distributed_c10d"
LONGEST_CHAIN = 16

_folder = ""
# Called with PyTorch's module once it has been imported, and with each group as it is made.
on_import: list[Callable[[ModuleType], None]] = []
on_group: list[Callable[[Any, list[int], list[str]], None]] = []


def _open(name: str) -> int:
    return os.open(os.path.join(_folder, name), os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o666)


def _quietly(action: Callable[[], object]) -> None:
    try:
        action()
    except Exception:
        pass


def _append(name: str, line: str) -> None:
    descriptor = _open(name)
    try:
        os.write(descriptor, f"{line}\n".encode())
    finally:
        os.close(descriptor)


def _record(**facts: object) -> None:
    import json

    _append("torch", json.dumps(facts))


def _class_of(value: object) -> str:
    return f"{type(value).__module__}.{type(value).__qualname__}"


def _backend_of(group: Any) -> object:
    """The GPU's backend if the group has one. Before PyTorch 2, a group is its own backend."""
    devices = sorted(getattr(group, "_device_types", []), key=lambda device: device.type != "cuda")
    return group._get_backend(devices[0]) if devices else group


def _record_torch() -> None:
    torch = sys.modules["torch"]
    code = getattr(torch._C, "_nccl_version", lambda: 0)()
    built_with = f"{code >> 32}.{(code >> 16) & 0xFFFF}.{code & 0xFFFF}" if code else None
    _record(version=str(torch.version.__version__), builtWithNccl=built_with)
    with open("/proc/self/maps") as maps:
        for path in {line.split(maxsplit=5)[-1].strip() for line in maps if "libnccl.so" in line}:
            _append("libraries", path)


def _record_group(c10d: ModuleType, group: Any, ranks: dict[int, int]) -> None:
    name = c10d._pg_names.get(group)
    # A rank that is not a member gets a placeholder, which has no name.
    if name is None:
        return
    chain = [_backend_of(group)]
    while hasattr(chain[-1], "wrapped_pg") and len(chain) < LONGEST_CHAIN:
        chain.append(getattr(chain[-1], "wrapped_pg"))
    members = sorted(ranks, key=ranks.__getitem__)
    classes = [_class_of(link) for link in chain]
    _record(name=str(name), ranks=members, chain=classes)
    for listener in on_group:
        listener(group, members, classes)


class GroupRanks(dict):  # type: ignore[type-arg]
    """Every way of making a group ends by storing its ranks, so no function needs wrapping."""

    def __setitem__(self, group: object, ranks: dict[int, int]) -> None:
        super().__setitem__(group, ranks)
        _quietly(lambda: _record_group(sys.modules[C10D], group, ranks))


def _watch_groups(c10d: ModuleType) -> None:
    setattr(c10d, "_pg_group_ranks", GroupRanks(c10d._pg_group_ranks))


class _C10dFinder:
    """Lets the other finders find PyTorch's module, and acts once that has been imported."""

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name != C10D:
            return None
        finders = [
            each for each in sys.meta_path if each is not self and hasattr(each, "find_spec")
        ]
        spec = next(filter(None, (each.find_spec(name, path, target) for each in finders)), None)
        if spec is not None:
            _quietly(lambda: self._follow(spec.loader))
        return spec

    def _follow(self, loader: Any) -> None:
        execute = loader.exec_module

        def exec_module(module: ModuleType) -> None:
            del loader.exec_module
            execute(module)
            _quietly(lambda: sys.meta_path.remove(self))
            _quietly(lambda: _watch_groups(module))
            _quietly(_record_torch)
            for listener in on_import:
                listener(module)

        loader.exec_module = exec_module


def _enlist() -> None:
    _quietly(lambda: _append("pythons", str(os.getpid())))


def start(folder: str) -> None:
    global _folder
    if _folder:
        return
    _folder = folder
    # This handler is written in C, so it answers even while the interpreter is stuck in a call.
    faulthandler.register(STACK_SIGNAL, _open("stacks"), all_threads=True)
    _enlist()
    os.register_at_fork(after_in_child=_enlist)
    sys.meta_path.insert(0, _C10dFinder())


def when_imported(listener: Callable[[ModuleType], None]) -> None:
    """A user's sitecustomize may have imported PyTorch already."""
    if C10D in sys.modules:
        listener(sys.modules[C10D])
    else:
        on_import.append(listener)


def report_crashes(library_probe: str, trace_descriptor: int) -> None:
    """Has a fatal signal write the native stack to the descriptor, and Python's to the folder."""
    import ctypes

    faulthandler.enable(_open(f"crash.{os.getpid()}"), all_threads=True)
    ctypes.CDLL(library_probe).vitest_nccl_report_crashes(trace_descriptor)
