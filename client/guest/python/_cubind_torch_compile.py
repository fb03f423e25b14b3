"""One compile of a graph: its key, the watch over it, and what is found or stored for it."""

from __future__ import annotations

import contextlib
import hashlib
import os
import re
import sys
import threading
import time
import weakref
from types import FrameType
from typing import Any, Callable, Iterator

import _cubind_choices as choices
import _cubind_deposits as deposits
import _cubind_torch_backward as backward
import _cubind_torch_code as code
import _cubind_torch_hooks as hooks
import _cubind_torch_settings as settings
from _cubind_torch_process import Process
from _cubind_witness import Witness, untraced

# Gives what PyTorch finds, with or without its folder: an entry or None, and its bytes.
Look = Callable[[bool], Any]

TOOL = "inductor"
AOT, FX = "aot", "fx"
UNKNOWN = "unknown version of PyTorch"
# PyTorch calls each collective through this file.
_COLLECTIVES = "/torch/distributed/c10d_logger.py"
_CODE = "code.py"

# PyTorch's class for each kind of entry, and the function with which that writes to its folder.
folders: dict[str, tuple[Any, Callable[[str, bytes], None]]] = {}
_process = Process()
_local = threading.local()
# By Dynamo's TracingContext, which a backward graph has too, though it is compiled much later.
_families: weakref.WeakKeyDictionary[Any, Family] = weakref.WeakKeyDictionary()
# Our key and the digest of each FX graph that this process has shared, or was served.
_vouched: set[tuple[bytes, bytes]] = set()


def _is_strict() -> bool:
    return "framework-keys" not in re.split("[, ]", os.environ.get("CUBIND_ACCEPT", ""))


def _rank() -> str | None:
    ranks = sys.modules["torch"].distributed
    is_job = ranks.is_available() and ranks.is_initialized()
    return f"{ranks.get_rank()} of {ranks.get_world_size()}" if is_job else None


def _describe_frame(frame: FrameType) -> str | None:
    # A rank that hit would leave the others waiting in a collective.
    if frame.f_code.co_filename.endswith(_COLLECTIVES):
        return "a collective ran in a graph's compile"
    name = code.describe_foreign(frame)
    return f"{name} ran in a graph's compile" if name and _is_strict() else None


def _install(files: dict[str, bytes], look: Look) -> Any:
    """Puts the entries into PyTorch's folder, and takes them back if PyTorch cannot use them."""
    names = [name.partition(".") for name in sorted(files, reverse=True)]
    entries = [(kind, key, files[f"{kind}.{key}"]) for kind, _, key in names if kind in folders]
    with contextlib.suppress(OSError):
        for kind, key, content in entries:
            folders[kind][1](key, content)
    if (found := look(True))[0] is not None:
        return found
    for kind, key, content in entries:
        name = sys.modules["torch._inductor.codecache"].sha256_hash(content)
        with contextlib.suppress(OSError):
            os.unlink(os.path.join(folders[kind][0]._get_tmp_dir_for_key(key), name))
    return None


class Family:
    """The graphs that come of one of Dynamo's. Once one is not shared, no later one is."""

    def __init__(self) -> None:
        self.is_shared = True
        self.reason: str | None = None
        self.seconds = 0.0
        self.hooks: list[str] | None = None
        # By PyTorch's keys: the FX graphs so far, and the requests that await AOTAutograd's entry.
        self.graphs: dict[str, bytes] = {}
        self.awaited: dict[str, tuple[deposits.Request, bool]] = {}

    @staticmethod
    def current() -> Family:
        if compile := Compile.current():
            return compile.family
        context = sys.modules["torch._guards"].TracingContext.try_get()
        return _families.setdefault(context, Family()) if context else Family()

    def keep(self, key: str, content: bytes) -> None:
        """AOTAutograd's entry is stored with the FX graphs that it names, whose layouts it has."""
        if key in self.awaited:
            request, replaces = self.awaited.pop(key)
            names = [name for name in self.graphs if name.encode() in content]
            files = {f"{FX}.{name}": self.graphs[name] for name in names}
            compile = Compile.current()
            seconds = self.seconds + (time.monotonic() - compile.start if compile else 0)
            request.put(key.encode(), {f"{AOT}.{key}": content, **files}, seconds, replaces)
            if not self.awaited:
                self.graphs.clear()


class Compile:
    """A call of AOTAutograd or of Inductor. The latter is as a rule within the former."""

    def __init__(self, kind: str, module: Any, inputs: Any, options: dict[str, Any]) -> None:
        self.kind, self.family, self._outer = kind, Family.current(), Compile.current()
        self.start = time.monotonic()
        self._graph = settings.Graph(module, inputs)
        self._options, self.is_backward = options, bool(options.get("is_backward"))
        self._witness = Witness(_describe_frame, self.decline)
        self._request: deposits.Request | None = None
        self._lease: deposits.Lease | None = None
        self._key: str | None = None
        self._made: bytes | None = None
        self._replaces = choices.retunes()
        self._is_hit = self._is_reported = False

    @staticmethod
    def current() -> Compile | None:
        return getattr(_local, "compile", None)

    def run(self, work: Callable[[], Any]) -> Any:
        self._frame, _local.compile = sys._getframe(), self
        try:
            with self._declining():
                self._begin()
            result = work()
            self._witness.stop()
            with self._declining():
                self._end(result)
            return result
        finally:
            self._witness.stop()
            if self._lease:
                self._lease.give_up()
            _local.compile = self._outer
            del self._frame

    @contextlib.contextmanager
    def _declining(self) -> Iterator[None]:
        try:
            yield
        except deposits.Declined as reason:
            self.decline(str(reason))
        except Exception:
            self.decline(UNKNOWN)

    def _begin(self) -> None:
        if self._outer is None and _is_strict():
            _process.before_compile()
        # Its schema, and native code that stands for it, take part without running any Python.
        if self._graph.foreign_operator and _is_strict():
            self.decline(f"a graph calls the operator {self._graph.foreign_operator}")
        if self._outer is None:
            self._watch()
        elif self._outer._is_hit:  # PyTorch could not load it after all, and nothing watches.
            self.decline(None)

    def _watch(self) -> None:
        if self.family.is_shared and (_is_strict() or _rank()):
            if not self._witness.start(self._frame):
                self.decline("debuggers or profilers keep cubind from watching a graph's compile")

    def decline(self, reason: str | None) -> None:
        """Without a reason, the summary does not count it."""
        family = self.family
        if family.is_shared:
            family.is_shared, family.reason = False, reason
            family.graphs.clear()
            family.awaited.clear()
        compile = Compile.current()
        while compile:
            compile._witness.stop()
            if lease := compile._lease:
                compile._lease = None
                lease.fail(reason or UNKNOWN)
                compile._note_reported()
            compile = compile._outer

    def find(self, kind: str, key: str, look: Look, has_remote: bool) -> Any:
        if kind != self.kind:
            return self._find_part(look)
        self._key = key
        if has_remote:
            self.decline("PyTorch has the program's own remote cache")
        found = look(has_remote or not choices.retunes())
        with self._declining():
            if found[0] is not None:
                self._take_own(key, found[1])
            elif self.family.is_shared:
                found = self._ask(key, look) or found
            if kind == AOT and found[0] is not None:
                found = (backward.for_any_pass(found[0]), *found[1:])
        self._is_hit = found[0] is not None
        if self._is_hit:
            self._witness.stop()
        return found

    def _find_part(self, look: Look) -> Any:
        """An FX graph that AOTAutograd's entry names. If it is lost or damaged, both are made."""
        found = look(True)
        if found[0] is None and self._is_hit and self._key:
            self._is_hit = False
            if self._outer is None:
                self._watch()
            with self._declining():
                if self.family.is_shared:
                    self.family.awaited[self._key] = (self._make_request(), True)
        return found

    def _take_own(self, key: str, content: bytes) -> None:
        """Nothing tells how an entry in PyTorch's folder was made, unless this process saw it."""
        if self.kind == FX and self.family.awaited:
            if (self._make_request().digest(), hashlib.sha256(content).digest()) not in _vouched:
                self.decline(None)
            elif self.family.is_shared:
                self.family.graphs[key] = content

    def _vouch(self, request: deposits.Request, key: str, content: bytes) -> None:
        _vouched.add((request.digest(), hashlib.sha256(content).digest()))
        if self.family.awaited:
            self.family.graphs[key] = content

    def _name(self) -> str:
        number = sys.modules["torch._guards"].CompileContext.current_compile_id() or ""
        part = "backward" if self.is_backward else "forward"
        return f"{'' if self.kind == AOT else part} graph {number}".strip()

    def _make_request(self) -> deposits.Request:
        with untraced():
            return self._describe()

    def _describe(self) -> deposits.Request:
        graph, family = self._graph, self.family
        request = deposits.Request(TOOL, self._name(), graph.target())
        request.add_terms(f"--accept framework-keys={not _is_strict()}", *graph.terms())
        graph.add_hardware(request)
        graph.add_notes(request, self._key)
        # AOTAutograd turns a distributed tensor into each rank's own.
        if _rank() and (self.kind == AOT or graph.has_collectives):
            request.add_terms(f"rank={_rank()}")
        if _is_strict():
            table = hooks.digest_of_table(self._options.get("decompositions") or {})
            request.add_terms(f"decompositions={table}", *settings.state_terms())
            request.add_terms(f"the program's compilers={hooks.foreign_among(self._options)}")
            _process.add_to(request)
            if family.hooks is None:
                family.hooks = _process.hook_terms()
            request.add_terms(*family.hooks)
        return request

    def _may_wait(self) -> bool:
        """AOTAutograd's entry is whole only after the backward pass, and so after collectives.

        Inductor waits for the GPU, whose queue may hold a collective that another has yet to join.
        """
        return self.kind == FX and not (_rank() and sys.modules["torch"].cuda.is_initialized())

    def _ask(self, key: str, look: Look) -> Any:
        self._request = request = self._make_request()
        if not self.family.is_shared:
            return None
        ask = request.find if self._may_wait() else request.look_up
        files = None if choices.retunes() else ask(key.encode())
        if isinstance(files, deposits.Lease):
            self._lease = files
        elif files and (found := _install(files, look)):
            if self.kind == FX:
                self._vouch(request, key, found[1])
            return found
        elif files:
            self._replaces = True
        if self.kind == AOT:
            self.family.awaited[key] = (request, self._replaces)
        return None

    def note_written(self, key: str, content: bytes) -> None:
        if self.kind == FX and key == self._key:
            self._made = content

    def _end(self, result: Any) -> None:
        family = self.family
        if self.kind == FX and not self._is_hit and hasattr(result, "source_code"):
            if self._made and self._request and self._key and family.is_shared:
                self._store(self._request, self._key, self._made, result.source_code)
            elif not sys.modules["torch._functorch.config"].bundled_autograd_cache:
                self.decline("PyTorch does not cache this graph")
            self._report()
        elif self.kind == AOT and self._key and not self._is_hit:
            self._report()
        if self._outer is None:
            family.seconds += time.monotonic() - self.start
            if family.reason is None and _is_strict():
                _process.after_compile()

    def _report(self) -> None:
        if self.family.reason and not self._is_reported:
            deposits.report_passed(TOOL, self.family.reason, self._name())
            self._note_reported()

    def _note_reported(self) -> None:
        self._is_reported = True
        if self._outer:
            self._outer._is_reported = True

    def _store(self, request: deposits.Request, key: str, content: bytes, source: str) -> None:
        self._vouch(request, key, content)
        text = re.sub(r"(?m)^\s*#.*\n", "", source).encode(errors="backslashreplace")
        files = {f"{FX}.{key}": content, _CODE: text}
        if lease := self._lease:
            self._lease = None
            config = sys.modules["torch._inductor.config"]
            is_timed = config.max_autotune or config.max_autotune_gemm or config.benchmark_fusion
            lease.deposit(files, uncompared=files if is_timed else [f"{FX}.{key}"])
        else:
            request.put(key.encode(), files, time.monotonic() - self.start, self._replaces)
