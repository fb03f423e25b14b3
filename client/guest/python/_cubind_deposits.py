"""Finds and makes deposits through an agent, in the messages of wire/deposit_messages.h.

Whatever goes wrong is a miss: the program then does the work by itself.
"""

from __future__ import annotations

import contextlib
import hashlib
import io
import os
import socket
import struct
import threading
import time
import weakref
from typing import Any, Callable, Iterable, Iterator, Tuple

WIRE_FORMAT = 0xCB1D0006
_FORMAT = struct.pack("I", WIRE_FORMAT)
_PROGRESS, _TALLY, _QUERY, _ANSWER, _MADE = range(5)
_TERM, _FILE, _PROGRAM, _HELD_PATH, _ORIGIN, _LIBRARY, _FOLDER, _VARIABLE = range(8)
_TURN_QUERY, _TURN_ANSWER = 13, 14
_FIND_OR_MAKE, _PUT, _REPLACE, _FIND = range(4)
COMPILING, TIMING, ONE_COMPILE, OWN_COMPILE = range(4)
_PASSED = 0
# The agent speaks twice a second, so this much silence means that it is stuck.
_PATIENCE_SECONDS = 4
_REST_SECONDS = 60
_AGENT = "\0" + os.environ.get("CUBIND_RUN_SOCKET", "")

# A path, whether it was read, and what was there: see wire/deposit_messages.h.
SeenFile = Tuple[str, bool, str]

_resting_until = 0.0
# By thread and query.
_leases: weakref.WeakValueDictionary[tuple[int, bytes], Lease] = weakref.WeakValueDictionary()
# Any of them may come to hold a lease, which a forked child's copy would keep from ending.
_connections: weakref.WeakSet[socket.socket] = weakref.WeakSet()


class Declined(Exception):
    """The framework does this work by itself, for the reason given."""


class Request:
    """What a result depends on, beside its main input. The name and target are for people.

    `other_agent` gives a connection where there is no run's agent to ask.
    """

    def __init__(
        self,
        tool: str,
        name: str,
        target: str,
        other_agent: Callable[[], socket.socket | None] = lambda: None,
    ) -> None:
        self._title = (tool, name, target)
        self._other_agent = other_agent
        self._parts: list[tuple[int, str, str, str]] = []

    def add_terms(self, *terms: str) -> None:
        """Each is best written as NAME=VALUE, which `cubind explain` can compare."""
        self._parts += [(_TERM, term, "", "") for term in terms]

    def add_note(self, name: str, value: str) -> None:
        """Describes the main input for `cubind explain`, and is no part of the key.

        If the input differs, that shows the notes that do. Of those that are digests it names only
        the first, and only if no other differs.
        """
        self.add_terms(f"\0{name}={value}")

    def add_file(self, label: str, path: str, is_run: bool = False) -> None:
        """Its content counts, and not where it is. If the maker runs it, that is not served."""
        self._add_content(_PROGRAM if is_run else _FILE, label, path)

    def add_library(self, label: str, path: str) -> None:
        """As a file, but a large shared library with a build id is known without being read."""
        self._add_content(_LIBRARY, label, path)

    def _add_content(self, kind: int, label: str, path: str) -> None:
        status = os.stat(path)
        inode = f"{status.st_dev}:{status.st_ino}"
        self._parts.append((kind, label, os.path.realpath(path), inode))

    def add_held_path(self, label: str, path: str) -> None:
        """A path that the result will have in it, spelled as it will be there."""
        self._parts.append((_HELD_PATH, label, path, ""))

    def add_origin(self, path: str) -> None:
        """Where the source is. This counts only under --keep-paths."""
        self._parts.append((_ORIGIN, "the source's path", os.path.abspath(path), ""))

    def add_folder(self, label: str, path: str) -> None:
        """What "/@LABEL" means in the files that a maker saw. By itself it does not count."""
        view = "".join(f"{_inode(place)} " for place in ("/", "/proc/self/ns/mnt"))
        self._parts.append((_FOLDER, label, path, view))

    def add_variables(self, values: dict[str, str]) -> None:
        """All that are set. One counts only for a result whose maker saw it asked for."""
        self._parts += [(_VARIABLE, name, value, "") for name, value in values.items()]

    def digest(self) -> bytes:
        """Tells two requests of one process apart."""
        return hashlib.sha256(_encode(self._parts)).digest()

    def find(self, main_input: bytes) -> dict[str, bytes] | Lease | None:
        """The files, or the lease to make them, or None. It waits while another has the lease."""
        return self._ask(_FIND_OR_MAKE, main_input)

    def look_up(self, main_input: bytes) -> dict[str, bytes] | None:
        """For work that nobody may wait for. A miss is counted when its result is put."""
        found = self._ask(_FIND, main_input)
        return found if isinstance(found, dict) else None

    def put(
        self,
        main_input: bytes,
        files: dict[str, bytes],
        seconds: float,
        replace: bool = False,
        variables: Iterable[str] = (),
    ) -> None:
        """Stores files that took `seconds` to make. Earlier ones stay, unless they are replaced."""
        lease = self._ask(_REPLACE if replace else _PUT, main_input)
        if isinstance(lease, Lease):
            lease.start -= seconds
            lease.deposit(files, variables=variables)

    def _ask(self, mode: int, main_input: bytes) -> dict[str, bytes] | Lease | None:
        query = _encode(
            (_QUERY, mode, self._title, hashlib.sha256(main_input).digest(), self._parts)
        )
        key = (threading.get_ident(), query)
        if own := _leases.get(key):  # This thread would wait for itself.
            own.give_up()
        agent = _connect(self._other_agent)
        answer = _exchange(agent, query) if agent else None
        if agent is None or answer is None:
            return None
        if answer.read(1) == b"\1":
            lease = _leases[key] = Lease(agent)
            return lease
        agent.close()
        return dict((os.fsdecode(_text(answer)), _text(answer)) for _ in range(_size(answer)))


class Lease:
    """The right to make a deposit, while all others wait for it. A thread may hold any number.

    As a context it ends by itself: it fails on an Exception, and is otherwise given up.
    """

    def __init__(self, agent: socket.socket) -> None:
        self._agent = agent
        self.start = time.monotonic()

    def deposit(
        self,
        files: dict[str, bytes],
        uncompared: Iterable[str] = (),
        seen_files: Iterable[SeenFile] = (),
        variables: Iterable[str] = (),
    ) -> None:
        """--verify passes over `uncompared`, which may differ between two right results.

        The result is only for those who have the same at `seen_files`, and in `variables`.
        """
        seen = (list(seen_files), list(variables))
        self._end(True, list(files.items()), list(uncompared), seen, "")

    def fail(self, refusal: str = "") -> None:
        """Each of those who wait then does the work by itself.

        `refusal` tells the summary why work that went well is not stored.
        """
        self._end(False, [], [], ([], []), refusal)

    def give_up(self) -> None:
        """Says nothing of the work, as after Ctrl-C: the next of those who wait gets the lease."""
        self._agent.close()

    def _end(self, succeeded: bool, *rest: object) -> None:
        _exchange(self._agent, _encode((_MADE, succeeded, time.monotonic() - self.start, *rest)))

    def __enter__(self) -> Lease:
        return self

    def __exit__(self, _kind: object, error: BaseException | None, _trace: object) -> None:
        self.fail() if isinstance(error, Exception) else self.give_up()


@contextlib.contextmanager
def turn(kind: int, claim: str = "") -> Iterator[bool]:
    """Waits for a turn of wire/turn_messages.h, and says whether it was granted."""
    agent = _connect()
    answer = _exchange(agent, _encode((_TURN_QUERY, kind, claim)), _TURN_ANSWER) if agent else None
    with agent or contextlib.nullcontext():
        yield answer is not None and answer.read(1) == b"\1"


def report_passed(tool: str, reason: str, name: str = "a kernel") -> None:
    if agent := _connect():
        _exchange(agent, _encode((_TALLY, _PASSED, f"{name} with {tool}", reason, 0.0, tool)))


def _inode(path: str) -> str:
    try:
        status = os.stat(path)
    except OSError:
        return "0:0"
    return f"{status.st_dev}:{status.st_ino}"


def _encode(value: Any) -> bytes:
    """A tuple is a struct, and an int has one byte."""
    if isinstance(value, (int, float)):
        return struct.pack("B" if isinstance(value, int) else "d", value)
    if isinstance(value, (str, bytes)):
        data = os.fsencode(value)
        return struct.pack("Q", len(data)) + data
    size = struct.pack("Q", len(value)) if isinstance(value, list) else b""
    return size + b"".join(map(_encode, value))


def _size(stream: io.BufferedIOBase) -> int:
    return int(struct.unpack("Q", stream.read(8))[0])


def _text(stream: io.BufferedIOBase) -> bytes:
    size = _size(stream)
    if len(data := stream.read(size)) < size:
        raise ConnectionResetError
    return data


def _connect(
    other_agent: Callable[[], socket.socket | None] = lambda: None,
) -> socket.socket | None:
    global _resting_until
    try:
        if time.monotonic() >= _resting_until and (agent := _connect_to_run() or other_agent()):
            _connections.add(agent)
            agent.settimeout(_PATIENCE_SECONDS)
            return agent
    except socket.timeout:
        _resting_until = time.monotonic() + _REST_SECONDS
    except Exception:  # Test suites and sandboxes forbid sockets with errors of their own.
        pass
    return None


def _connect_to_run() -> socket.socket | None:
    with contextlib.ExitStack() as stack:
        agent = stack.enter_context(socket.socket(socket.AF_UNIX))
        _connections.add(agent)
        agent.settimeout(_PATIENCE_SECONDS)
        if _AGENT != "\0" and agent.connect_ex(_AGENT) == 0:
            # Anyone can take the name of an abstract socket that is free.
            peer = agent.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12)
            if struct.unpack("iII", peer)[1] == os.geteuid():
                stack.pop_all()
                return agent
    return None


def _exchange(agent: socket.socket, message: bytes, kind: int = _ANSWER) -> io.BytesIO | None:
    """The fields of the answer. Without one the connection is closed."""
    global _resting_until
    with contextlib.ExitStack() as stack:
        stack.enter_context(agent)
        try:
            rest = memoryview(_encode(_FORMAT + message))
            while rest:
                rest = rest[agent.send(rest, socket.MSG_NOSIGNAL) :]
            with agent.makefile("rb") as stream:
                while (frame := io.BytesIO(_text(stream))).read(5) == _FORMAT + bytes([_PROGRESS]):
                    if notices := _text(frame):
                        with contextlib.suppress(OSError):
                            os.write(2, notices)
            if frame.getbuffer()[:5] == _FORMAT + bytes([kind]):
                stack.pop_all()
                return frame
        except socket.timeout:
            _resting_until = time.monotonic() + _REST_SECONDS
        except Exception:  # As a rule, the agent has hung up.
            pass
    return None


def _forget_connections() -> None:
    for agent in list(_connections):
        # close() would wait for a reader, whose thread this process does not have.
        if (descriptor := agent.detach()) >= 0:
            os.close(descriptor)


os.register_at_fork(after_in_child=_forget_connections)
