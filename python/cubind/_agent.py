"""An agent for a process that is in no run, started as client/wire/library_messages.h says."""

from __future__ import annotations

import contextlib
import fcntl
import os
import select
import socket
import struct
import threading

from cubind._installation import ROOT

_PROGRAM = os.path.join(ROOT, "libexec", "cubind", "cubind-agent")
_PATIENCE_SECONDS = 4

_lock = threading.RLock()
_latest: Agent | None = None


class Agent:
    """It runs for as long as this object lives, or one that it has made a connection for."""

    def __init__(self, wire_format: int, surroundings: tuple[dict[str, str], str, int]) -> None:
        self.surroundings = surroundings
        self.control, far = _socket_pair()
        self.control.settimeout(_PATIENCE_SECONDS)
        # subprocess would wait for any child that another thread forks meanwhile.
        with far:
            streams = [(os.POSIX_SPAWN_DUP2, far.fileno(), stream) for stream in range(3)]
            words = [_PROGRAM, "library", str(wire_format)]
            starter = os.posix_spawn(_PROGRAM, words, surroundings[0], file_actions=streams)
        # The loader may complain first. A starter that hangs is left behind.
        while (said := self.control.recv(4096)) and not said.endswith(b"\0"):
            pass
        # The agent is the starter's child, so the program has none that it did not make.
        with contextlib.suppress(ChildProcessError):
            os.waitpid(starter, 0)
        if not said:
            raise ConnectionRefusedError

    def has_ended(self) -> bool:
        events = select.poll()
        events.register(self.control, select.POLLIN)
        return bool(events.poll(0))

    def connect(self) -> socket.socket:
        near, far = _socket_pair()
        with far:
            rights = (socket.SOL_SOCKET, socket.SCM_RIGHTS, struct.pack("i", far.fileno()))
            self.control.sendmsg([b"\0"], [rights], socket.MSG_NOSIGNAL)
        near.agent = self
        return near


class _Socket(socket.socket):
    agent: Agent

    def __del__(self) -> None:
        self.close()


def _socket_pair() -> tuple[_Socket, _Socket]:
    """Neither end is a standard stream, to which a program that has closed its own would write."""
    first, second = socket.socketpair()
    with first, second:
        near, far = (
            _Socket(fileno=fcntl.fcntl(end, fcntl.F_DUPFD_CLOEXEC, 3)) for end in (first, second)
        )
    os.set_blocking(far.fileno(), True)  # Whatever the program's default timeout.
    return near, far


def _surroundings() -> tuple[dict[str, str], str, int]:
    """What an agent takes from the process that starts it."""
    variables = {
        name: value
        for name, value in os.environ.copy().items()
        if name not in ("LD_PRELOAD", "LD_AUDIT") and not name.startswith("CUBIND_RUN_")
    }
    return variables, os.readlink("/proc/self/cwd"), os.geteuid()


def connect(wire_format: int) -> socket.socket:
    """Raises an exception if no agent can be had."""
    global _latest
    surroundings = _surroundings()
    lock = _lock
    if not lock.acquire(timeout=_PATIENCE_SECONDS):
        raise socket.timeout
    try:
        if _latest is None or _latest.surroundings != surroundings or _latest.has_ended():
            _latest = Agent(wire_format, surroundings)
        agent = _latest
    finally:
        lock.release()
    return agent.connect()


def _leave_agent_to_parent() -> None:
    global _latest, _lock
    if _latest:
        _latest.control.close()
    _latest, _lock = None, threading.RLock()


os.register_at_fork(after_in_child=_leave_agent_to_parent)
