"""Takes the place of pytest's collection and of its loop, and shows what the engine sends."""

from __future__ import annotations

import sys
from collections.abc import Generator
from typing import TYPE_CHECKING, Any

import pytest
from _vitest_nccl import alone
from _vitest_nccl.stops import describe_stop

from .engine import Engine, EngineLost
from .replay import Replay
from .screen import Screen
from .termination import Termination

if TYPE_CHECKING:
    from _vitest_nccl.protocol import RunEnd, Stop

Wrapper = Generator[None, Any, None]

# The ranks have changed these for themselves, or they would make this process act on a case.
NOT_TAKEN = (
    "basetemp",
    "usepdb",
    "trace",
    "setuponly",
    "setupshow",
    "setupplan",
    "no_cov",
    "log_file",
    "cacheclear",
)


class Front:
    def __init__(self, engine: Engine, is_listing: bool) -> None:
        self._engine, self._is_listing = engine, is_listing
        self._screen = Screen()
        self._replay: Replay
        # A message that has been received, and that a later hook must deal with.
        self._pending: list[tuple[str, Any]] = []
        self._end: RunEnd | None = None
        self._status: int | None = None
        self._has_begun = False

    def _receive(self, *methods: str) -> tuple[str, Any]:
        """Shows what comes before the next of these, or before the engine's last message."""
        while True:
            method, parameter = self._pending.pop() if self._pending else self._engine.receive()
            if method == "wrote":
                self._screen.show_written(parameter)
            elif method == "printed":
                self._screen.show_printed(parameter)
            elif method == "finished":
                self._status = parameter
                return method, parameter
            elif method == "ended":
                self._end = parameter
                if method in methods:
                    return method, parameter
            elif method in methods:
                return method, parameter

    @pytest.hookimpl(hookwrapper=True, tryfirst=True, specname="pytest_cmdline_main")
    def pytest_finish_with_engine(self, config: pytest.Config) -> Wrapper:
        alone.turn_off_xdist(config)
        for name in ("usepdb", "trace", "cacheclear"):
            alone.turn_off(config, name, False)
        alone.leave_log_file(config)
        config.option.pythonwarnings = ["ignore"]
        # The ranks note which cases are new, and a case that is slow is not slow here.
        for name in ("nfplugin", "faulthandler"):
            config.pluginmanager.set_blocked(name)
        self._has_begun = True
        self._screen.take_over()
        termination = Termination()
        outcome = yield
        self._screen.hand_back()
        if not outcome.excinfo:
            outcome.force_result(self._finish(int(outcome.get_result())))
        elif isinstance(outcome.excinfo[1], pytest.UsageError):
            self._finish(pytest.ExitCode.USAGE_ERROR)
        try:
            self._engine.close()
        finally:
            termination.end()

    def close_if_unused(self) -> None:
        if not self._has_begun:
            self._engine.close()

    def _finish(self, own: int) -> int:
        sys.stdout.flush()
        try:
            self._engine.tell(("finish", own))
            while self._status is None:
                try:
                    self._receive()
                except KeyboardInterrupt:
                    # The engine must still write its report. It stops waiting for the ranks now.
                    self._engine.tell(("interrupt", None))
        except EngineLost as error:
            print(error, file=sys.stderr)
        return pytest.ExitCode.INTERNAL_ERROR if self._status is None else self._status

    @pytest.hookimpl(tryfirst=True)
    def pytest_cmdline_main(self, config: pytest.Config) -> int | None:
        """A conftest.py may change any option, so this pytest's session begins once the ranks have theirs."""
        try:
            wanted = ("ended",) if self._is_listing else ("ended", "configured", "failedOutside")
            method, parameter = self._receive(*wanted)
        except KeyboardInterrupt:
            return pytest.ExitCode.INTERRUPTED
        except EngineLost:
            return pytest.ExitCode.INTERNAL_ERROR
        if method == "configured":
            known = set(vars(config.option)) - set(NOT_TAKEN)
            vars(config.option).update({k: v for k, v in parameter.items() if k in known})
        elif method == "failedOutside":
            self._pending.append((method, parameter))
        elif not (self._is_listing and config.option.collectonly):
            self._show_summary()
            return pytest.ExitCode.OK
        return None

    @pytest.hookimpl(trylast=True)
    def pytest_configure(self, config: pytest.Config) -> None:
        self._screen.find_reporter(config)

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection(self, session: pytest.Session) -> bool:
        self._replay = Replay(session)
        if self._end:
            # Rank 0 has printed the list. This session shows nothing, and is only for editors.
            self._replay.list_for_editor(self._end["listed"])
        while not (self._screen.is_own or self._end):
            method, parameter = self._receive("warned", "collected", "failedOutside", "ended")
            self._take(session, method, parameter)
            if method in ("collected", "failedOutside"):
                session.config.hook.pytest_collection_finish(session=session)
                self._screen.is_own = True
        return True

    def _take(self, session: pytest.Session, method: str, parameter: Any) -> None:
        if method == "warned":
            self._replay.warn(parameter)
        elif method == "failedOutside":
            self._replay.report_collector(parameter)
        elif method == "collected":
            before = session.testsfailed
            self._replay.collect(parameter)
            errors = session.testsfailed - before
            if errors and not (
                session.config.option.continue_on_collection_errors or session.shouldfail
            ):
                reason = f"{errors} error{'s' if errors > 1 else ''} during collection"
                self._engine.answer({"kind": "shouldstop", "reason": reason, "status": 2})
            else:
                self._engine.answer(describe_stop(session))
        elif method == "caseStarted":
            items = session.items
            nextitem = items[parameter + 1] if parameter + 1 < len(items) else None
            session.config.hook.pytest_runtest_protocol(item=items[parameter], nextitem=nextitem)

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self, session: pytest.Session) -> bool:
        while not self._end:
            methods = ("warned", "collected", "failedOutside", "caseStarted", "ended")
            self._take(session, *self._receive(*methods))
        end = self._end
        self._screen.begin_summary()
        alone.add_coverage(session.config, end["coverageFiles"])
        self._replay.add_suite_properties(end["junitProperties"])
        if end["stop"]:
            self._stop(session, end["stop"], end["isShown"])
        return True

    def _stop(self, session: pytest.Session, stop: Stop, is_shown: bool) -> None:
        """Raises what pytest's own loop would."""
        kind, reason = stop["kind"], stop["reason"]
        if is_shown or (kind == "exit" and reason):
            pytest.exit(reason or "the ranks have ended", stop["status"])
        if kind == "shouldfail":
            session.shouldfail = reason
            raise session.Failed(reason)
        if kind == "internalError":
            raise RuntimeError(f"pytest raised this in a rank:\n{reason}")
        if kind == "shouldstop":
            session.shouldstop = reason
        if stop["status"] == pytest.ExitCode.INTERRUPTED:
            raise session.Interrupted(reason or "the ranks did not get to their cases")

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> bool:
        """One attempt. The engine may give it up, and go on to something else."""
        item.config.hook.pytest_runtest_logstart(nodeid=item.nodeid, location=item.location)
        methods = ("attempted", "caseStarted", "warned", "failedOutside", "ended")
        method, parameter = self._receive(*methods)
        if method == "attempted":
            self._replay.finish_attempt(item, parameter)
            self._engine.answer(describe_stop(item.session))
        elif method != "ended":
            self._pending.append((method, parameter))
        return True

    @pytest.hookimpl(tryfirst=True)
    def pytest_report_teststatus(self, report: pytest.TestReport) -> object:
        if str(report.outcome) == "rerun":
            return "rerun", "R", ("RERUN", {"yellow": True})
        status = getattr(report, "nccl_status", None)
        return status and (
            *status[:2],
            tuple(status[2]) if isinstance(status[2], list) else status[2],
        )

    @pytest.hookimpl(tryfirst=True, optionalhook=True)
    def pytest_timeout_set_timer(self) -> bool:
        return True

    @pytest.hookimpl(tryfirst=True)
    def pytest_internalerror(self) -> None:
        self._screen.is_own = True

    def pytest_keyboard_interrupt(self) -> None:
        """The ranks must end now, and not after the summary."""
        self._screen.is_own |= self._end is None
        if not self._end:
            self._engine.tell(("interrupt", None))

    @pytest.hookimpl(hookwrapper=True, trylast=True)
    def pytest_terminal_summary(self) -> Wrapper:
        """The plugins of this process write first, so that the ranks' copies of that can be left out."""
        yield
        self._show_summary()

    def pytest_unconfigure(self) -> None:
        """Under --no-summary, the ranks' last output has had no other place."""
        self._show_summary()

    def _show_summary(self) -> None:
        self._screen.show_summary(self._end["summary"] if self._end else [])
