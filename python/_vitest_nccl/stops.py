"""Why a session ends before its last case."""

from __future__ import annotations

import traceback
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from .protocol import Stop


def describe_leaving(error: BaseException) -> Stop:
    """For an exception that has left pytest itself."""
    if isinstance(error, pytest.exit.Exception):
        status = 2 if error.returncode is None else int(error.returncode)
        return {"kind": "exit", "reason": error.msg, "status": status}
    if isinstance(error, KeyboardInterrupt):
        place = traceback.extract_tb(error.__traceback__)[-1]
        reason = str(error) or f"KeyboardInterrupt at {place.filename}:{place.lineno}"
        return {"kind": "interrupt", "reason": reason, "status": 2}
    return {"kind": "internalError", "reason": traceback.format_exc(), "status": 3}


def describe_stop(session: pytest.Session) -> Stop | None:
    if session.shouldfail:
        return {"kind": "shouldfail", "reason": str(session.shouldfail), "status": 1}
    if session.shouldstop:
        return {"kind": "shouldstop", "reason": str(session.shouldstop), "status": 2}
    return None
