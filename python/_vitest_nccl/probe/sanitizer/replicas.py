"""Reports digests of DDP's parameters and of replicated DTensors, after each step of an optimizer."""

from __future__ import annotations

import functools
import itertools
import sys
import weakref
from collections.abc import Iterator
from dataclasses import dataclass
from types import FrameType
from typing import Any

from ... import events, hooks
from ..calls.callers import find_main_site, find_site
from .unseen import unseen

# JSON's numbers are exact below 2 ** 53.
DIGESTS = 1 << 52
# Any large odd number serves.
MIXER = 0x2545F4914F6CDD1D
ELEMENTS_AT_ONCE = 1 << 22


@dataclass
class _Steps:
    # Ranks make their models, and first step their optimizers, in the same order.
    number: int
    count: int = 0


_numbers = itertools.count()
_models: weakref.WeakKeyDictionary[Any, _Steps] = weakref.WeakKeyDictionary()
_optimizers: weakref.WeakKeyDictionary[Any, _Steps] = weakref.WeakKeyDictionary()

Named = list[tuple[str, Any]]


def _digest(torch: Any, tensor: Any) -> int:
    """A sum of whole numbers is exact in any order. Each is mixed first, or two changes could cancel."""
    kind = {1: torch.int8, 2: torch.int16}.get(tensor.element_size(), torch.int32)
    total = 0
    for part in tensor.detach().contiguous().reshape(-1).view(kind).split(ELEMENTS_AT_ONCE):
        mixed = torch.arange(len(part), device=part.device).mul_(1 << 32).add_(part).mul_(MIXER)
        total = total * MIXER + int(mixed.bitwise_xor_(mixed >> 32).mul_(MIXER).sum())
    return total % DIGESTS


def _of_ddp(torch: Any, stepped: list[Any]) -> Iterator[tuple[list[int], _Steps, Named]]:
    own = set(map(id, stepped))
    for model, steps in list(_models.items()):
        named = [
            (f"DDP's parameter {name}", parameter)
            for name, parameter in model.module.named_parameters()
            if id(parameter) in own and name not in model.parameters_to_ignore
        ]
        if named:
            steps.count += 1
            yield torch.distributed.get_process_group_ranks(model.process_group), steps, named


def _of_dtensors(
    torch: Any, optimizer: Any, stepped: list[Any]
) -> Iterator[tuple[list[int], _Steps, Named]]:
    names = [name for group in optimizer.param_groups for name in group.get("param_names", [])]
    by_ranks: dict[tuple[int, ...], Named] = {}
    for index, parameter in enumerate(stepped):
        name = names[index] if names else f"number {index}, of shape {list(parameter.shape)},"
        for dimension, placement in enumerate(getattr(parameter, "placements", ())):
            if placement.is_replicate() and parameter.device_mesh.get_coordinate() is not None:
                group = parameter.device_mesh.get_group(dimension)
                ranks = tuple(torch.distributed.get_process_group_ranks(group))
                local = parameter._local_tensor
                by_ranks.setdefault(ranks, []).append((f"the DTensor parameter {name}", local))
    if by_ranks:
        steps = _optimizers[optimizer] = _optimizers.get(optimizer) or _Steps(next(_numbers))
        steps.count += 1
        yield from ((list(ranks), steps, named) for ranks, named in by_ranks.items())


def _is_inner_step(frame: FrameType | None) -> bool:
    """An optimizer such as ZeroRedundancyOptimizer steps another, and only then shares the result."""
    steps = 0
    while frame:
        code = frame.f_code
        steps += code.co_name == "wrapper" and code.co_filename.endswith("/optim/optimizer.py")
        frame = frame.f_back
    return steps > 1


def _report(torch: Any, optimizer: Any) -> None:
    is_captured = torch.cuda.is_initialized() and torch.cuda.is_current_stream_capturing()
    if is_captured or _is_inner_step(sys._getframe()) or not torch.distributed.is_initialized():
        return
    stepped = [parameter for group in optimizer.param_groups for parameter in group["params"]]
    for ranks, steps, named in [*_of_ddp(torch, stepped), *_of_dtensors(torch, optimizer, stepped)]:
        with unseen(torch):
            digests = {
                name: _digest(torch, tensor)
                for name, tensor in named
                if type(tensor) in (torch.Tensor, torch.nn.Parameter) and not tensor.is_meta
            }
        events.record(
            {
                "type": "replicas",
                "ranks": ranks,
                "model": steps.number,
                "step": steps.count,
                "site": find_site(sys._getframe()) or find_main_site(),
                "digests": digests,
            }
        )


def watch(torch: Any) -> None:
    kind = torch.nn.parallel.DistributedDataParallel
    original = kind.__init__

    @functools.wraps(original)
    def __init__(self: Any, *args: Any, **kwargs: Any) -> None:
        original(self, *args, **kwargs)
        _models[self] = _Steps(next(_numbers))

    def on_step(optimizer: Any, *_: object) -> None:
        if not torch.compiler.is_compiling():
            hooks.REPLICAS.attempt(lambda: _report(torch, optimizer))

    kind.__init__ = __init__
    sys.modules["torch.optim.optimizer"].register_optimizer_step_post_hook(on_step)
