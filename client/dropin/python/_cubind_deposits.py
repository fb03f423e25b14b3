"""Asks the run's helper for deposits. helper/triton_exchange.h describes the messages.

Whatever goes wrong is a miss: the program then compiles by itself.
"""

from __future__ import annotations

import contextlib
import hashlib
import os
import socket
import struct
import threading
import time

_MAGIC = b"triton1\0"
# The helper speaks twice a second, so this much silence means that it is stuck.
_PATIENCE_SECONDS = 4
_REST_SECONDS = 60
_HELPER = "\0" + os.environ.get("CUBIND_RUN_SOCKET", "")

_resting_until = 0.0
# By thread: what it was told to make. A thread never waits while it holds a lease.
_leases: dict[int, tuple[object, socket.socket]] = {}


class Request:
    """What a result depends on, beside its main input. The name and target are for people."""

    def __init__(self, tool: str, name: str, target: str) -> None:
        self.title = [tool, name, target]
        self.parts: list[str] = []

    def add_terms(self, *terms: str) -> None:
        """Each is best written as NAME=VALUE, which `cubind explain` can compare."""
        for term in terms:
            self.parts += ["term", term, "", ""]

    def add_file(self, label: str, path: str) -> None:
        """Its content counts, and not where it is."""
        self._add_content("file", label, path)

    def add_program(self, label: str, path: str) -> None:
        """A file that the maker runs. The deposit has what that makes, so it is not served."""
        self._add_content("program", label, path)

    def add_held_path(self, label: str, path: str) -> None:
        """A path that the result will have in it, spelled as it will be there."""
        self.parts += ["held", label, path, ""]

    def add_origin(self, path: str) -> None:
        """Where the source is. This counts only under --keep-paths."""
        self.parts += ["origin", "origin", os.path.abspath(path), ""]

    def _add_content(self, kind: str, label: str, path: str) -> None:
        status = os.stat(path)
        self.parts += [kind, label, os.path.realpath(path), f"{status.st_dev}:{status.st_ino}"]


def _send(helper: socket.socket, words: list[bytes]) -> None:
    frame = _MAGIC + b"".join(struct.pack("Q", len(word)) + word for word in words)
    rest = memoryview(struct.pack("Q", len(frame)) + frame)
    while rest:
        rest = rest[helper.send(rest, socket.MSG_NOSIGNAL) :]


def _read(helper: socket.socket, size: int) -> memoryview:
    whole = rest = memoryview(bytearray(size))
    while rest:
        count = helper.recv_into(rest)
        if count == 0:
            raise ConnectionResetError
        rest = rest[count:]
    return whole


def _receive(helper: socket.socket) -> list[bytes]:
    while True:
        rest = _read(helper, struct.unpack("Q", _read(helper, 8))[0])[len(_MAGIC) :]
        words = []
        while rest:
            end = 8 + struct.unpack("Q", rest[:8])[0]
            words.append(bytes(rest[8:end]))
            rest = rest[end:]
        if words[:1] != [b"working"]:
            return words
        for lines in words[1:]:
            with contextlib.suppress(OSError):
                os.write(2, lines)


def _begin(words: list[bytes]) -> tuple[list[bytes], socket.socket | None]:
    """Returns the answer, and the connection if the answer is "make"."""
    global _resting_until
    if time.monotonic() < _resting_until:
        return [], None
    try:
        with contextlib.ExitStack() as stack:
            helper = stack.enter_context(socket.socket(socket.AF_UNIX))
            helper.settimeout(_PATIENCE_SECONDS)
            helper.connect(_HELPER)
            # Anyone can take the name of an abstract socket that is free.
            peer = helper.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12)
            if struct.unpack("iII", peer)[1] == os.geteuid():
                _send(helper, words)
                answer = _receive(helper)
                if answer != [b"make"]:
                    return answer, None
                stack.pop_all()
                return answer, helper
    except socket.timeout:
        _resting_until = time.monotonic() + _REST_SECONDS
    except Exception:  # Test suites and sandboxes forbid sockets with errors of their own.
        pass
    return [], None


def find(asker: object, request: Request, main_input: bytes) -> dict[str, bytes] | None:
    """The files of a deposit. On a miss this thread may get the lease, for `asker` to end."""
    give_up()
    title, parts = map(os.fsencode, request.title), map(os.fsencode, request.parts)
    answer, lease = _begin([b"find", *title, hashlib.sha256(main_input).digest(), *parts])
    if lease is not None:
        _leases[threading.get_ident()] = (asker, lease)
    if answer[:1] != [b"found"]:
        return None
    return dict(zip(map(os.fsdecode, answer[1::2]), answer[2::2]))


def holds_lease(asker: object) -> bool:
    return _leases.get(threading.get_ident(), (None,))[0] is asker


def _end_lease(words: list[bytes]) -> None:
    _, lease = _leases.pop(threading.get_ident(), (None, None))
    if lease is not None:
        with lease, contextlib.suppress(OSError):
            _send(lease, words)
            _receive(lease)


def deposit(files: dict[str, bytes]) -> None:
    _end_lease([b"made", *(word for name in files for word in (os.fsencode(name), files[name]))])


def report_failure() -> None:
    """Each of those who wait for this thread's lease then does the work by itself."""
    _end_lease([b"failed"])


def give_up() -> None:
    """Says nothing of the work, as after Ctrl-C: the next of those who wait gets the lease."""
    _, lease = _leases.pop(threading.get_ident(), (None, None))
    if lease is not None:
        lease.close()


def report_passed(tool: str, reason: str) -> None:
    if "CUBIND_RUN_SUMMARY_PID" in os.environ:
        _begin([b"passed", tool.encode(), os.fsencode(reason)])


def _forget_leases() -> None:
    while _leases:
        _leases.popitem()[1][1].close()


os.register_at_fork(after_in_child=_forget_leases)
