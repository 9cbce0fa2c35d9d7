"""Prints the private names of other packages that python/ uses, and those that its table of hooks has."""

import ast
import json
import pathlib
import re
import sys

root = pathlib.Path(sys.argv[1])
sys.path.insert(0, str(root))
from _vitest_nccl import hooks

used = set()
for path in root.rglob("*.py"):
    for node in ast.walk(ast.parse(path.read_text())) if path.name != "hooks.py" else []:
        if isinstance(node, ast.Attribute):
            if getattr(node.value, "id", None) != "self":
                used.add(node.attr)
        elif isinstance(node, ast.Constant) and isinstance(node.value, str):
            used.add(node.value)
names = [name for hook in hooks.TABLE.values() for name in (*hook.needs, *hook.optional)]
private = [name for name in used if re.fullmatch(r"_[A-Za-z]\w*(?<!_)", name)]
listed = re.findall(r"\w+", " ".join(names))
print(json.dumps({"used": sorted(private), "listed": listed}))
