"""Has stage.mjs gather the engine, and puts that into the wheel."""

from __future__ import annotations

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class EngineHook(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        if not (shutil.which("node") and shutil.which("npm")):
            sys.exit(
                "Building pytest-nccl needs Node 20.19 or later and npm on the PATH. A wheel that "
                "has been built elsewhere needs neither."
            )
        self._temporary = tempfile.TemporaryDirectory(prefix="pytest-nccl-")
        folder = Path(self._temporary.name, "bundle")
        command = ["node", "scripts/wheel/stage.mjs", str(folder)]
        staged = subprocess.run(
            command, cwd=self.root, stdout=subprocess.PIPE, text=True, check=False
        )
        if staged.returncode:
            sys.exit(staged.returncode)
        build_data["force_include"][str(folder)] = "pytest_nccl/bundle"
        build_data.update(pure_python=False, tag=f"py3-none-{staged.stdout.strip()}")
