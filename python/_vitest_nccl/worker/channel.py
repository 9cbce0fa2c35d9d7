"""JSON lines to and from the engine. src/shared/protocol/link.ts is the other end."""

from __future__ import annotations

import _thread
import fcntl
import json
import os
import select
import termios
from collections import deque
from typing import TYPE_CHECKING, Any, TypeVar

from ..events import take_descriptor

if TYPE_CHECKING:
    from ..protocol import Failed, PythonAnswer, PythonError, PythonMessage, RankReport

FROM_NODE_FD = 3
TO_NODE_FD = 4
NOTHING_UNREAD = bytes(4)

T = TypeVar("T")


class Request:
    def __init__(self, channel: Channel, envelope: dict[str, Any]) -> None:
        self.method: str = envelope["method"]
        self.parameters: list[Any] = envelope["parameters"]
        self._channel = channel
        self.id: int = envelope["id"]

    def answer(self, value: PythonAnswer) -> None:
        self._channel.post({"id": self.id, "value": value})


class Channel:
    def __init__(self) -> None:
        # Tests may replace these.
        self._write, self._getpid, self._exit = os.write, os.getpid, os._exit
        self._encode, self._decode = json.JSONEncoder().encode, json.JSONDecoder().decode
        self._pid = os.getpid()
        self._incoming = take_descriptor(FROM_NODE_FD)
        self._outgoing = take_descriptor(TO_NODE_FD)
        self._writing = _thread.allocate_lock()
        self._requests: deque[Request] = deque()
        self._answers: deque[Any] = deque()
        self._read, self._select, self._unread = os.read, select.select, b""
        self._standard = [take_descriptor(os.dup(each)) for each in (0, 1, 2)]

    @property
    def is_forked(self) -> bool:
        """This is a child that a test has forked, and the channel is its parent's."""
        return self._getpid() != self._pid

    @property
    def is_output_read(self) -> bool:
        """Whether Node has read all the output that pytest did not capture. Only a socket can tell."""
        try:
            return all(
                fcntl.ioctl(each, termios.TIOCOUTQ, NOTHING_UNREAD) == NOTHING_UNREAD
                for each in self._standard[1:]
            )
        except OSError:
            return False

    def hand_back(self) -> None:
        """For the program that is about to replace this one."""
        # pytest may be capturing these.
        for number, descriptor in enumerate(self._standard):
            os.dup2(descriptor, number)
        os.dup2(self._incoming, FROM_NODE_FD)
        os.dup2(self._outgoing, TO_NODE_FD)

    def post(self, envelope: dict[str, Any]) -> None:
        """Node has it when this returns, even if the next line crashes or never ends."""
        if self.is_forked:
            return
        line = f"{self._encode(envelope)}\n".encode()
        with self._writing:
            while line:
                line = line[self._write(self._outgoing, line) :]

    def tell(self, message: PythonMessage) -> None:
        self.post({"method": message[0], "parameters": message[1:]})

    def tell_failure(
        self,
        error: PythonError,
        report: RankReport | None = None,
        is_in_teardown: bool = False,
        forbids_rerun: bool = False,
    ) -> None:
        failed: Failed = {
            "error": error,
            "report": report,
            "isInTeardown": is_in_teardown,
            "forbidsRerun": forbids_rerun,
        }
        self.tell(("failed", failed))

    def ask(self, message: PythonMessage) -> object:
        """Returns Node's answer. It is for one thread at a time."""
        self.post({"method": message[0], "parameters": message[1:], "id": 0})
        return None if self.is_forked else self._take(self._answers)

    def next_request(self) -> Request:
        return self._take(self._requests)

    def has_more(self, seconds: float) -> bool:
        """Whether Node sends anything within this time."""
        return bool(self._requests or self._select([self._incoming], [], [], seconds)[0])

    def _take(self, arrived: deque[T]) -> T:
        """The thread that waits also reads, since waking another would delay every case."""
        while not arrived:
            chunk = self._read(self._incoming, 1 << 16)
            if not chunk:
                self._exit(1)
            *lines, self._unread = (self._unread + chunk).split(b"\n")
            for line in lines:
                self._deliver(line)
        return arrived.popleft()

    def _deliver(self, line: bytes) -> None:
        """A broken line ends the process, since pytest would take an exception for a test's."""
        try:
            envelope = self._decode(line.decode())
            if "method" in envelope:
                self._requests.append(Request(self, envelope))
            else:
                self._answers.append(envelope.get("value"))
        except Exception as error:
            self._write(
                2, f"vitest-pool-nccl cannot read a message from Node: {error!r}\n".encode()
            )
            self._exit(1)
