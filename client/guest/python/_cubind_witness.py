"""Sees which Python code a thread runs.

From Python 3.12 that costs next to nothing, since a function of no interest is reported once.
Earlier versions must trace or profile the thread, which then takes half as long again.
"""

from __future__ import annotations

import contextlib
import ctypes
import functools
import gc
import sys
import threading
from types import FrameType, ModuleType
from typing import Any, Callable, Iterator

import _cubind_watch as watch

# What these call, such as a log's handler or a finder of modules, gives the work no result.
_BYSTANDERS = (
    *("_frozen_importlib", "importlib", "inspect", "linecache", "logging", "multiprocessing"),
    *("tqdm", "warnings"),
)
_METHODS_OF_BYSTANDERS = ("__getattr__", "fileno", "flush", "isatty", "write")
# CPython has given the others to debuggers, coverage, profilers and optimizers.
_TOOL_IDS = (4, 3)

_monitoring: Any = getattr(sys, "monitoring", None)
_lock = threading.Lock()
_witnesses: dict[int, Witness] = {}
_collector = 0  # The thread that is collecting garbage, which runs anybody's finalizers.
_tool: int | None = None
# Without sys.monitoring: the code that is not shown again, by its address.
_skipped: dict[int, object] = {}


class Witness:
    """Watches its own thread. What `describe` says of a frame that starts, it gives to `tell`.

    Code of which that has nothing to say may not be shown again, to any witness.
    """

    def __init__(
        self, describe: Callable[[FrameType], str | None], tell: Callable[[str], None]
    ) -> None:
        self._describe, self._tell = describe, tell
        self._base: FrameType | None = None
        self._set_tracing: Callable[[bool], None] = lambda _is_on: None

    def start(self, base: FrameType) -> bool:
        """Watches what `base` calls. False if another tool has taken the means."""
        global _tool
        with _lock:
            if _monitoring is None:
                if sys.gettrace() and sys.getprofile():
                    return False
                means = "Profile" if sys.gettrace() else "Trace"
                self._set_tracing = functools.partial(_set_tracing, means)
            elif _tool is None:
                _tool = next((i for i in _TOOL_IDS if _monitoring.get_tool(i) is None), None)
                if _tool is None:
                    return False
                _monitoring.use_tool_id(_tool, "cubind")
                _monitoring.register_callback(_tool, _monitoring.events.PY_START, _on_start)
            if not _witnesses:
                _set_active(True)
            self._base = base
            _witnesses[threading.get_ident()] = self
        self._set_tracing(True)
        return True

    def stop(self) -> None:
        if self._base is None:
            return
        self._base = None
        self._set_tracing(False)
        with _lock:
            del _witnesses[threading.get_ident()]
            if not _witnesses:
                _set_active(False)

    def examine(self, frame: FrameType) -> bool:
        """Whether its code need not be looked at again."""
        if not (text := self._describe(frame)):
            return True
        if _collector == threading.get_ident():
            return False
        caller: FrameType | None = frame
        while caller and caller is not self._base:
            if _is_bystander(caller):
                return False
            caller = caller.f_back
        self._tell(text)
        return False


def _is_bystander(frame: FrameType) -> bool:
    module, code = frame.f_globals.get("__name__"), frame.f_code
    if isinstance(module, str) and module.partition(".")[0] in _BYSTANDERS:
        return True
    if code.co_name not in _METHODS_OF_BYSTANDERS or not code.co_argcount:
        return False
    owner = frame.f_locals.get(code.co_varnames[0])
    if owner is sys.stdout or owner is sys.stderr:  # As a notebook's.
        return True
    # A module's own __getattr__ is a late part of its import. pickle asks every module for a name.
    is_given_name_alone = code.co_argcount == 1 and type(owner) is str
    return code.co_name == "__getattr__" and (
        is_given_name_alone or issubclass(type(owner), ModuleType)
    )


@contextlib.contextmanager
def untraced() -> Iterator[None]:
    """Spares cubind's own work the cost of tracing."""
    if witness := _witnesses.get(threading.get_ident()):
        witness._set_tracing(False)
    try:
        yield
    finally:
        if witness and witness._base:
            witness._set_tracing(True)


def _on_start(_code: object, _offset: int) -> Any:
    witness = _witnesses.get(threading.get_ident())
    return _monitoring.DISABLE if witness and witness.examine(sys._getframe(1)) else None


def _on_event(frame: FrameType, event: str, _argument: object) -> None:
    witness = _witnesses.get(threading.get_ident())
    if event == "call" and witness and witness.examine(frame):
        _skipped[id(frame.f_code)] = frame.f_code
        _tracer().CubindWatchSkipCode(ctypes.py_object(frame.f_code))


@functools.lru_cache(None)
def _tracer() -> ctypes.PyDLL:
    """guest/watch/python_calls.cc."""
    return ctypes.PyDLL(watch.LIBRARY)


def _set_tracing(means: str, is_on: bool) -> None:
    given = (_tracer().CubindWatchTraceCalls, ctypes.py_object(_on_event))
    ctypes.pythonapi[f"PyEval_Set{means}"](*(given if is_on else (None, None)))


def _on_collection_start(phase: str, _info: object) -> None:
    global _collector
    if phase == "start":
        _collector = threading.get_ident()


def _on_collection_stop(phase: str, _info: object) -> None:
    global _collector
    if phase == "stop":
        _collector = 0


def _set_active(is_active: bool) -> None:
    if is_active:
        # Other callbacks are called in between.
        gc.callbacks[:] = [_on_collection_start, *gc.callbacks, _on_collection_stop]
    else:
        for callback in _on_collection_start, _on_collection_stop:
            with contextlib.suppress(ValueError):
                gc.callbacks.remove(callback)
    if _monitoring:
        _monitoring.set_events(_tool, _monitoring.events.PY_START if is_active else 0)
    else:
        names = ("PyFrame_GetCode", "PyObject_CallFunction", "Py_DecRef")
        api = (ctypes.cast(ctypes.pythonapi[name], ctypes.c_void_p) for name in names)
        _tracer().CubindWatchResetCalls((ctypes.c_void_p * len(names))(*api))
        _skipped.clear()


# Python calls these in any thread.
CALLBACKS = (_on_start, _on_event, _on_collection_start, _on_collection_stop)
