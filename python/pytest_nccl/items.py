"""Stand-ins for the cases that the ranks have collected. None imports anything of the suite's."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from _vitest_nccl.protocol import FrontCase


class RankFile(pytest.File):
    def collect(self) -> list[pytest.Item]:
        return []


class RankClass(pytest.Class):
    """Editors go by this type. It has no class of the suite's behind it."""

    def collect(self) -> list[pytest.Item]:
        return []


class RankCase(pytest.Item):
    def runtest(self) -> None:
        raise RuntimeError(f"{self.nodeid} runs only in the ranks")

    def reportinfo(self) -> tuple[Path, int | None, str]:
        return self.path, self.location[1], self.location[2]


class Items:
    def __init__(self, session: pytest.Session) -> None:
        self._session = session
        self._parents: dict[tuple[str, ...], pytest.Collector] = {}

    def make(self, case: FrontCase) -> RankCase:
        parent = self._find_parent(case, len(case["suites"]))
        item = RankCase.from_parent(parent, name=case["name"], nodeid=case["nodeId"])
        # pytest works it out once, and keeps it there.
        vars(item)["location"] = tuple(case["location"])
        return item

    def make_deselected(self, node_id: str) -> RankCase:
        return RankCase.from_parent(self._session, name=node_id, nodeid=node_id)

    def _find_parent(self, case: FrontCase, depth: int) -> Any:
        key = (case["file"], *case["suites"][:depth])
        if key not in self._parents and depth == 0:
            node_id = case["nodeId"].partition("::")[0]
            self._parents[key] = RankFile.from_parent(
                self._session, path=Path(key[0]), nodeid=node_id
            )
        elif key not in self._parents:
            self._parents[key] = RankClass.from_parent(
                self._find_parent(case, depth - 1), name=key[-1]
            )
        return self._parents[key]
