"""Runs compiles side by side in forked copies of the program, which the program does not notice.

A copy only fills caches. Whatever it fails to do, the program then does by itself, as it would have.
"""

from __future__ import annotations

import contextlib
import ctypes
import gc
import glob
import mmap
import os
import select
import signal
import struct
import sys
import tempfile
import time
import warnings
from pathlib import Path
from typing import IO, Callable, Iterator, NamedTuple, NoReturn, Sequence

import _cubind_deposits as deposits
import _cubind_host as host

# A copy can inherit a lock from a thread that it does not have, and then never moves again.
_LONGEST_STANDSTILL_SECONDS = 10
# A fork costs by the size of the program. Past this it gains nothing.
_LONGEST_FORK_SECONDS = 1
# Python's audit events that stay inside the process.
_INWARD_EVENTS = ("builtins.id", "code.", "compile", "exec", "function.", "object.", "sys._get")
_PLACE = struct.Struct("I")

_is_confined = False
_forks_pay = True


class Job(NamedTuple):
    """Of those on one host who have the same claim at the same time, one does the work."""

    claim: str
    # It may give a job that follows from it.
    work: Callable[[], Job | None]


def run_side_by_side(jobs: Sequence[Job]) -> None:
    """Starts them in order, as cores and memory come free. No copy is left when it returns."""
    global _forks_pay
    workers = min(len(jobs), len(os.sched_getaffinity(0)))
    if workers < 2 or not _forks_pay:
        return
    with contextlib.ExitStack() as stack:
        if not stack.enter_context(deposits.turn(deposits.COMPILING)):
            return
        # The copies share its offset, so each place is read once.
        queue = stack.enter_context(tempfile.TemporaryFile(buffering=0))
        queue.write(b"".join(map(_PLACE.pack, range(len(jobs)))))
        queue.seek(0)
        reading, writing = os.pipe()
        stack.callback(os.close, reading)
        start = time.thread_time()
        try:
            first = _fork(lambda: _Team(jobs, queue, writing).start(workers - 1))
        finally:
            os.close(writing)
        stack.callback(_end_group, first)
        _forks_pay = time.thread_time() - start < _LONGEST_FORK_SECONDS
        with contextlib.suppress(OSError):
            os.setpgid(first, first)
        _await_group(first, reading)


def has_spoken() -> bool:
    """Whether this copy has printed or warned during its job, which nobody has seen."""
    sys.stdout.flush()
    return os.lseek(1, 0, os.SEEK_CUR) > 0


@contextlib.contextmanager
def confined() -> Iterator[None]:
    """For the program's own code in a copy: it can open no file, socket or process."""
    global _is_confined
    _is_confined = True
    try:
        yield
    finally:
        _is_confined = False


def _refuse_outward(event: str, _arguments: object) -> None:
    if _is_confined and not event.startswith(_INWARD_EVENTS):
        raise PermissionError(event)


def _fork(run: Callable[[], None]) -> int:
    def run_and_exit() -> NoReturn:
        try:
            run()
        finally:
            os._exit(0)

    # A collection in the copy would finalize the program's garbage, such as its temporary folders.
    collects = gc.isenabled()
    gc.disable()
    try:
        with host.without_warnings():  # Python and JAX warn of any fork beside threads.
            child = os.fork()
        return child or run_and_exit()
    finally:
        if collects:
            gc.enable()


def _await_group(group: int, pipe: int) -> None:
    """The pipe ends with the last copy."""
    watch = select.poll()
    watch.register(pipe, 0)
    before = None
    while not watch.poll(_LONGEST_STANDSTILL_SECONDS * 500):
        now = _state_of(group)
        if now == before:
            return
        before = now


def _state_of(group: int) -> list[bytes]:
    """It changes whenever a member runs, if only to hear from the agent."""
    state = []
    for process in map(Path, glob.glob("/proc/[0-9]*")):
        with contextlib.suppress(OSError):
            if os.getpgid(int(process.name)) == group:
                state.append((process / "stat").read_bytes())
                state += (process / "status").read_bytes().splitlines()[-2:]
    return state


def _end_group(first: int) -> None:
    with contextlib.suppress(OSError):
        os.killpg(first, signal.SIGKILL)
    with contextlib.suppress(ChildProcessError):  # The program's own handler came first.
        os.waitpid(first, 0)


def _cut_off(*kept: int) -> None:
    """Takes from this copy all that it shares with the program."""
    os.setpgid(0, 0)
    gc.freeze()
    gc.enable()
    sys.settrace(None)
    sys.setprofile(None)
    for number in signal.valid_signals():
        if callable(signal.getsignal(number)):
            signal.signal(number, signal.SIG_DFL)
    null = os.open(os.devnull, os.O_RDWR)
    for descriptor in {0, 1, 2, *map(int, os.listdir("/proc/self/fd"))} - {null, *kept}:
        os.dup2(null, descriptor)
    protect = ctypes.CDLL(None).mprotect
    protect.argtypes = (ctypes.c_size_t, ctypes.c_size_t, ctypes.c_int)
    for span, rights, _ in host.mappings():
        if rights.startswith("rw") and rights.endswith("s"):
            protect(span.start, len(span), mmap.PROT_READ)
    with contextlib.suppress(OSError):  # If memory runs out, the kernel takes a copy first.
        Path("/proc/self/oom_score_adj").write_text("1000")
    sys.addaudithook(_refuse_outward)


class _Team:
    """The first copy. Each one that gets a core forks up to two more, so few stand idle."""

    def __init__(self, jobs: Sequence[Job], queue: IO[bytes], pipe: int) -> None:
        self._jobs, self._queue, self._pipe = jobs, queue, pipe
        # They stay, so that none is finalized.
        self._streams = (sys.stdout, sys.stderr)

    def start(self, more: int) -> None:
        _cut_off(self._queue.fileno(), self._pipe)
        sys.stdout = sys.stderr = open(1, "w", errors="replace", closefd=False)  # noqa: SIM115
        vars(warnings)["_showwarnmsg"] = print
        self._work(more, deposits.OWN_COMPILE)

    def _work(self, more: int, kind: int = deposits.ONE_COMPILE) -> None:
        """`more` is how many copies may come from this one."""
        with tempfile.TemporaryFile() as output:
            os.dup2(output.fileno(), 1)
            os.dup2(1, 2)
        shares = [share for share in (more - more // 2, more // 2) if share]
        children = []
        job = self._next()
        while job:
            following = None
            with deposits.turn(kind, job.claim) as is_granted:
                if is_granted:
                    with contextlib.suppress(OSError):
                        while shares and self._queue.tell() < len(self._jobs) * _PLACE.size:
                            share = shares.pop()
                            children.append(_fork(lambda: self._work(share - 1)))  # noqa: B023
                    sys.stdout.flush()
                    os.lseek(1, 0, os.SEEK_SET)
                    with contextlib.suppress(Exception):
                        following = job.work()
            job = following or self._next()
        for child in children:
            os.waitpid(child, 0)

    def _next(self) -> Job | None:
        watch = select.poll()
        watch.register(self._pipe, 0)
        is_wanted = not watch.poll(0)
        place = self._queue.read(_PLACE.size) if is_wanted else b""
        return self._jobs[_PLACE.unpack(place)[0]] if place else None
