"""What `record_property` was given, on its way through Node, which would turn 1.0 into 1."""

from __future__ import annotations

import ast
from typing import Any

LITERAL = "nccl_literal"


def _evaluate(text: str) -> object:
    """Gives the text itself if it is no literal."""
    try:
        return ast.literal_eval(text)
    except (ValueError, SyntaxError, TypeError):
        return text


def write_property(pair: Any) -> list[object]:
    name, value = pair
    text = str(value)
    is_literal = not isinstance(value, str) and repr(_evaluate(text)) == text
    return [str(name), {LITERAL: text} if is_literal else text]


def read_property(pair: Any) -> tuple[str, object]:
    name, value = pair
    return name, _evaluate(value[LITERAL]) if isinstance(value, dict) else value
