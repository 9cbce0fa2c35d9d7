"""One pytest session on one rank. In place of pytest's loop, it runs what the engine asks for."""

from __future__ import annotations

import os
import pdb  # noqa: T100
import sys
import traceback
from typing import TYPE_CHECKING, Callable

import pytest

from .. import events
from ..paths import ImportedFiles
from . import command, mpi, variables
from .capture import Capture
from .cases import Cases
from .channel import Channel, Request
from .collection import Collecting
from .describe import describe_case
from .early_starts import EarlyStarts
from .fixtures import Fixtures, MisplacedFixtures
from .options import Options
from .plugin import EarlyErrors
from .relay import Relay
from .reruns import Reruns
from .timeouts import Timeouts, default_timeout

if TYPE_CHECKING:
    from ..protocol import (
        CaseRequest,
        CaseResult,
        Collection,
        CollectRequest,
        Offer,
        PythonAnswer,
        SessionEnd,
    )

# These plugins have chosen the cases by now. The user's pytest has them too, with the results of all ranks.
OF_THE_WHOLE_RUN = ("lfplugin", "stepwiseplugin")


def _do_nothing(*_args: object, **_kwargs: object) -> None:
    pass


class _Loop:
    def __init__(self, run: Callable[[pytest.Session], bool | None]) -> None:
        self._run = run

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self, session: pytest.Session) -> bool | None:
        return self._run(session)


class Session:
    def __init__(
        self, channel: Channel, request: Request, on_collected: Callable[[int], None] | None
    ) -> None:
        settings: CollectRequest = request.parameters[0]
        is_rank = settings["per"] == "rank"
        self._channel, self._request, self._settings = channel, request, settings
        self._on_collected = on_collected
        self._errors = EarlyErrors(channel)
        self._relay = Relay(channel, settings, not is_rank or os.environ["RANK"] == "0")
        self._options = Options(channel, settings)
        self._collecting = Collecting(channel, settings)
        self._fixtures = Fixtures(channel, settings["backend"]) if is_rank else MisplacedFixtures()
        self._imported = ImportedFiles()
        self._listed: Collection | None = None
        self._properties_sent = 0

    def run_pytest(self) -> None:
        channel, args = self._channel, self._settings["args"]
        events.hold_file()
        if self._settings["mpiAddress"]:
            mpi.join(self._settings["mpiAddress"])
        command.pose_as_pytest(self._settings["script"], args)
        variables.note_reads(channel)
        plugins = [self._errors, self._relay, self._options, self._collecting, self._fixtures]
        try:
            status = int(pytest.main(list(args), [*plugins, Capture(), Timeouts(channel), self]))
        except Exception:
            # The exception has been told as an error, and would end a plain pytest with a traceback.
            traceback.print_exc()
            status = 1
        warnings = self._relay.take_warnings()
        end: SessionEnd = {
            "type": "ended",
            "status": status,
            "warnings": warnings,
            "junitProperties": self._take_properties(),
        }
        if self._listed:
            end["listed"] = self._listed
        self._answer(end)

    @pytest.hookimpl(trylast=True)
    def pytest_configure(self) -> None:
        if self._settings["debugger"] == "elsewhere":
            for owner in (pdb, pytest):
                setattr(owner, "set_trace", _do_nothing)

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        """pytest calls the latest plugin first, and another's loop would run cases unseen."""
        session.config.pluginmanager.register(_Loop(self._run_loop))

    def _run_loop(self, session: pytest.Session) -> bool | None:
        config = session.config
        if config.option.collectonly:
            self._listed = self._describe_collection(session, Reruns(config))
            return None
        if self._on_collected and session.items and not session.testsfailed:
            self._on_collected(self._settings["worldSize"])
        for name in OF_THE_WHOLE_RUN:
            config.pluginmanager.set_blocked(name)
        reruns = Reruns(config)
        cases = Cases(self._channel, session, reruns, self._settings["per"])
        config.pluginmanager.register(cases)
        self._relay.is_replayed = True
        self._answer(self._describe_collection(session, reruns))
        return self._serve(session, cases)

    def _serve(self, session: pytest.Session, cases: Cases) -> bool:
        early = EarlyStarts(self._channel, self._settings)
        # The case that this rank begins before its request has come.
        begun: CaseRequest | None = None
        while True:
            result = None if begun is None else self._run_case(cases, "run", begun)
            self._request = self._channel.next_request()
            method, parameter = self._request.method, self._request.parameters[0]
            if begun and not (method == "run" and begun.items() <= parameter.items()):
                raise ValueError(f"vitest-pool-nccl offered {begun}, and asked for {parameter}")
            if method == "close":
                return self._close(session, cases, parameter)
            result = result or self._run_case(cases, method, parameter)
            self._complete(session.items[parameter["index"]].nodeid, result)
            self._report_case(
                cases, result, early, parameter["offer"] if cases.has_passed else None
            )
            begun = early.begin_next(self._request.id)

    def _run_case(self, cases: Cases, method: str, request: CaseRequest) -> CaseResult:
        if method not in ("run", "tearDown"):
            raise ValueError(f"vitest-pool-nccl has no request {method!r}")
        self._fixtures.forget_destroyed()
        result = cases.run(request) if method == "run" else cases.tear_down(request)
        if self._channel.is_forked:
            # A test's forked child has returned into pytest.
            os._exit(0)
        return result

    def _describe_collection(self, session: pytest.Session, reruns: Reruns) -> Collection:
        return {
            "type": "collected",
            "cases": [describe_case(item, reruns) for item in session.items],
            "deselected": self._collecting.deselected,
            "reports": self._collecting.reports,
            "timeout": default_timeout(session.config),
            "warnings": self._relay.take_warnings(),
        }

    def _report_case(
        self, cases: Cases, result: CaseResult, early: EarlyStarts, offer: Offer | None
    ) -> None:
        """The rank must accept before its last message, since the engine then counts who has."""
        if result["checksDevice"]:
            self._answer(result)
            error = cases.check_device()
            early.consider(None if error else offer)
            self._channel.tell(("deviceChecked", error))
        else:
            early.consider(offer)
            self._answer(result)

    def _complete(self, node_id: str, result: CaseResult) -> None:
        current = self._options.has_coverage and sys.modules["coverage"].Coverage.current()
        if current:
            # Now, since the next case may get this process killed.
            current.save()
        junit = self._options.junit
        if junit and (node_id, None) in junit.node_reporters:
            result["junitAttributes"] = dict(junit.node_reporter(node_id).attrs)
        result["junitProperties"] = self._take_properties()
        result["warnings"] = self._relay.take_warnings()

    def _take_properties(self) -> list[list[str]]:
        junit = self._options.junit
        added = junit.global_properties[self._properties_sent :] if junit else []
        self._properties_sent += len(added)
        return [list(each) for each in added]

    def _close(self, session: pytest.Session, cases: Cases, status: int) -> bool:
        """The session's last hooks see the status that all ranks together have come to."""
        cases.tear_down_all()
        self._errors.is_over = True
        if status == pytest.ExitCode.TESTS_FAILED:
            session.testsfailed = max(session.testsfailed, 1)
        elif status not in (pytest.ExitCode.OK, pytest.ExitCode.NO_TESTS_COLLECTED):
            pytest.exit("the engine has ended the session", status)
        return True

    def _answer(self, value: PythonAnswer) -> None:
        files = self._imported.take_new()
        if files:
            self._channel.tell(("imported", files))
        self._request.answer(value)
