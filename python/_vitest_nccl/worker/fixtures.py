"""The fixtures world, solo, subgroup and device. A suite's own of the same name wins."""

from __future__ import annotations

import contextlib
import importlib
import os
from collections.abc import Iterable, Iterator
from typing import Any, Callable

import pytest

from .. import hooks
from ..probe import calls
from .channel import Channel


def _import_torch() -> Any:
    try:
        importlib.import_module("torch.distributed")
    except ModuleNotFoundError as error:
        pytest.fail(f"This fixture needs PyTorch in the interpreter of the python option: {error}")
    return importlib.import_module("torch")


class Fixtures:
    def __init__(self, channel: Channel, backend: str) -> None:
        self._channel = channel
        self._backend = backend
        self._local_rank = int(os.environ["LOCAL_RANK"])
        self._place = {name.lower(): int(os.environ[name]) for name in ("RANK", "WORLD_SIZE")}
        self._groups: list[Any] = []
        # PyTorch 2.4 deadlocks if it frees a Gloo group whose thread is still freeing a tensor.
        self._spent: list[Any] = []
        self._world_request: Any = None
        self._store: Any = None

    def forget_destroyed(self) -> None:
        """If a case has destroyed one of the groups, the next case that asks gets new ones."""
        if not (self._groups and hooks.FIXTURES.check(request=self._world_request)):
            return
        live = _import_torch().distributed.distributed_c10d._world.pg_map
        if any(group not in live for group in self._groups):
            self._world_request._fixturedef.finish(self._world_request)

    def pytest_runtest_call(self, item: Any) -> None:
        for name in ("world", "solo"):
            value = getattr(item, "funcargs", {}).get(name)
            if any(value is group for group in self._groups):
                calls.mention(value)

    @contextlib.contextmanager
    def _off_the_clock(self) -> Iterator[None]:
        self._channel.tell(("startingWorld", True))
        try:
            yield
        finally:
            self._channel.tell(("startingWorld", False))

    def _open_device(self) -> Any:
        torch = _import_torch()
        if self._backend == "host":
            return torch.device("cpu")
        if not (torch.cuda.is_available() and torch.distributed.is_nccl_available()):
            pytest.fail(
                f"The backend is nccl, but PyTorch {torch.__version__} cannot use CUDA and NCCL "
                "here. Install a build that can, or set VITEST_NCCL_BACKEND=host to run on Gloo."
            )
        torch.cuda.set_device(self._local_rank)
        return torch.device("cuda", self._local_rank)

    def _start_world(self, distributed: Any, device: Any) -> None:
        given: dict[str, Any] = (
            {"backend": "nccl", "device_id": device}
            if device.type == "cuda"
            else {"backend": "gloo"}
        )
        if self._store:
            # A later world would otherwise read the addresses that an earlier one left in the store.
            given.update(store=distributed.PrefixStore("again", self._store), **self._place)
        distributed.init_process_group(**given)
        if hooks.FIXTURES.check(request=self._world_request):
            self._store = distributed.distributed_c10d._get_default_store()

    def _new_group(self, ranks: list[int], name: str) -> Any:
        distributed = _import_torch().distributed
        with self._off_the_clock():
            group = distributed.new_group(ranks, group_desc=name)
        if distributed.get_rank() in ranks:
            self._groups.append(group)
        return group

    @pytest.fixture(scope="session")
    def device(self) -> Any:
        """This rank's GPU, or on the host backend the CPU."""
        with self._off_the_clock():
            return self._open_device()

    @pytest.fixture(scope="session")
    def _vitest_nccl_world(self, request: pytest.FixtureRequest) -> Iterator[Any]:
        """Under a name of its own, so that solo and subgroup work beside a suite's own world."""
        self._world_request = request
        with self._off_the_clock():
            distributed, device = _import_torch().distributed, self._open_device()
            is_ours = not distributed.is_initialized()
            if is_ours:
                self._start_world(distributed, device)
        self._groups = [distributed.group.WORLD]
        yield self._groups[0]
        is_current = distributed.group.WORLD is self._groups[0]
        if device.type == "cpu":
            self._spent += self._groups
        self._groups = []
        if is_ours and is_current:
            with self._off_the_clock():
                distributed.destroy_process_group()

    @pytest.fixture(scope="session")
    def world(self, _vitest_nccl_world: Any) -> Any:
        """The default process group: NCCL, or on the host backend Gloo."""
        return _vitest_nccl_world

    @pytest.fixture(scope="session")
    def solo(self, _vitest_nccl_world: Any) -> Any:
        """This rank's own single-rank group."""
        groups = [self._new_group([rank], "solo") for rank in range(_vitest_nccl_world.size())]
        return groups[_vitest_nccl_world.rank()]

    @pytest.fixture(scope="session")
    def subgroup(self, _vitest_nccl_world: Any) -> Callable[[Iterable[int]], Any]:
        """A function from a list of ranks to their group. Every rank calls it, as for new_group."""
        made: dict[str, Any] = {}

        def subgroup(ranks: Iterable[int]) -> Any:
            members = sorted(ranks)
            name = f"world[{','.join(map(str, members))}]"
            if name not in made:
                made[name] = self._new_group(members, name)
            calls.mention(made[name])
            return made[name]

        return subgroup


def _refuse(name: str) -> Any:
    def fixture(self: object) -> None:
        pytest.fail(
            f"The fixture {name} needs pytest on every rank, and this file runs it once. Pass "
            "--nccl-ranks, set pytest: { per: 'rank' }, or add a "
            "`# @nccl-per rank` comment."
        )

    return pytest.fixture(scope="session", name=name)(fixture)


class MisplacedFixtures:
    """For a file whose cases start the ranks."""

    world, solo, subgroup, device = map(_refuse, ("world", "solo", "subgroup", "device"))

    def forget_destroyed(self) -> None:
        pass
