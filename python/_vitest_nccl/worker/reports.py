"""pytest's reports, as data."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

import pytest

from ..properties import write_property

if TYPE_CHECKING:
    from ..protocol import RankReport

# pytest's own fields, which are plain already.
PLAIN_FIELDS = {"nodeid", "location", "keywords", "outcome", "when", "sections", "duration"}


def is_plain(value: object) -> bool:
    """Whether JSON has a number, a text, a boolean or null for this value."""
    is_number = isinstance(value, float) and math.isfinite(value)
    return is_number or value is None or isinstance(value, (int, str))


def _plain(value: object) -> object:
    """A property, or a field that a plugin has added, may hold anything."""
    if isinstance(value, dict):
        return {str(key): _plain(each) for key, each in value.items()}
    if isinstance(value, (list, tuple)):
        return [_plain(each) for each in value]
    return value if is_plain(value) else str(value)


def reason_of_skip(report: Any) -> str:
    if hasattr(report, "wasxfail"):
        return f"xfail: {report.wasxfail.removeprefix('reason: ')}".removesuffix(": ")
    reason = report.longrepr[2] if isinstance(report.longrepr, tuple) else str(report.longrepr)
    return str(reason).removeprefix("Skipped: ")


def serialize(config: pytest.Config, report: Any, failure: int | None) -> RankReport:
    data = config.hook.pytest_report_to_serializable(config=config, report=report)
    if data.get("user_properties"):
        data["user_properties"] = list(map(write_property, data["user_properties"]))
    if isinstance(data["longrepr"], str) and not isinstance(report.longrepr, str):
        data["nccl_is_rendered"] = True
    text = (
        report.longreprtext if report.failed else reason_of_skip(report) if report.skipped else ""
    )
    return {
        "data": {key: each if key in PLAIN_FIELDS else _plain(each) for key, each in data.items()},
        "failure": failure,
        "text": text,
    }
