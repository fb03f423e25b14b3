"""Serves the stages of Triton's compiler that come after its front end.

Triton looks in its own folder, runs its front end, and writes its files and metadata as it always
does. Only the functions that make each stage's text from the last one's are stood in for.
"""

from __future__ import annotations

import atexit
import contextlib
import functools
import hashlib
import inspect
import json
import os
import re
import sys
import threading
import uuid
from pathlib import Path
from types import ModuleType
from typing import Any, Callable, Iterator

import _cubind_deposits as deposits
from _cubind_deposits import Declined
from _cubind_mlir import hold_paths
from _cubind_triton_settings import has_text, identity, setting_terms

Stage = Callable[[Any, "dict[str, Any]"], Any]

_LINES = re.compile(r'(?<="):\d+:\d+')
_METADATA = "metadata.json"
# Triton's own key, and two that count in other terms.
_UNKEYED = {"hash", "extern_libs", "triton_version"}

_has_set_up_llvm = False
# Its `leases` end with the call of Triton's compile that this thread is in.
_compile = threading.local()


def _check_options(options: Any) -> None:
    if getattr(options, "ir_override", None):
        raise Declined("Triton has ir_override set")
    for word in (getattr(options, "ptx_options", None) or "").split():
        is_plain = re.fullmatch(r"-[\w-]+(=\w+)?|\d+", word)
        if not is_plain or os.path.lexists(word.rpartition("=")[2]):
            raise Declined("Triton gives ptxas an option that may name a file")


def _call(function: Any, *arguments: Any) -> Any:
    """Earlier versions of Triton take only the first of the arguments."""
    return function(*arguments[: len(inspect.signature(function).parameters)])


@functools.lru_cache(None)
def _is_ptxas_itself(path: str, *_stamp: int) -> bool:
    with open(path, "rb") as file:
        return file.read(4) == b"\x7fELF" and has_text(path, b"\0Ptx optimizing assembler\0")


def _ptxas_of(names: dict[str, Any], arch: int) -> str | None:
    """None for a wrapper. Nothing tells what that will do, so it is always run."""
    if "get_ptxas" in names:
        tool = _call(names["get_ptxas"], arch)
    else:
        tool = names["_path_to_binary"]("ptxas")
    path = tool[0] if isinstance(tool, tuple) else tool.path
    if "/" not in path:
        return None
    status = os.stat(path)
    stamp = (status.st_dev, status.st_ino, status.st_ctime_ns)
    return path if _is_ptxas_itself(path, *stamp) else None


def _set_up_llvm(make_ptx: Stage) -> None:
    """Leaves LLVM as a real compile would have.

    Triton 3.3 sets an option when it first makes PTX, which changes every later kernel's LLVM IR.
    """
    global _has_set_up_llvm
    if not _has_set_up_llvm:
        _has_set_up_llvm = True
        with contextlib.suppress(Exception):
            sys.modules["triton._C.libtriton"].llvm.init_targets()
            make_ptx("define ptx_kernel void @nothing() { ret void }", {})


def _describe(request: deposits.Request, source: Any) -> None:
    """What `explain` can name when the front end has made something else of the kernel."""
    function = getattr(source, "fn", source)
    request.add_note("the source", _digest(function.src))
    for name, kind in source.signature.items():
        request.add_note(f"the type of {name}", str(kind))
    for (place, *inner), value in source.constants.items():
        if not inner and " at 0x" not in str(value):
            request.add_note(function.arg_names[place], str(value))
    aligned = [function.arg_names[place] for (place, *_), hints in source.attrs.items() if hints]
    request.add_note("the arguments that are multiples of 16", f"({', '.join(aligned)})")


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


class _Folder:
    """Writes a kernel's files as Triton's manager does, but spares those that others may read.

    On a network disk, replacing a file breaks the reads of those who have it open.
    """

    def __init__(self, manager: Any, group: str) -> None:
        self._path, self._group = Path(manager.cache_dir), group
        self._get_group = manager.get_group

    def put(self, data: Any, filename: str, binary: bool = True) -> str:
        path = self._path / filename
        draft = self._path / f"tmp.pid_{os.getpid()}_{uuid.uuid4()}" / filename
        draft.parent.mkdir(parents=True)
        if isinstance(data, bytes):
            draft.write_bytes(data)
        else:
            draft.write_text(str(data))
        with contextlib.suppress(OSError):  # The name is taken, or the disk has no links.
            os.link(draft, path)
        if path.exists() and path.read_bytes() == draft.read_bytes():
            draft.unlink()
        elif self._group in (self._get_group(self._group) or ()):
            return str(draft)  # Another kernel with the same key of Triton's came first.
        else:
            draft.replace(path)
        with contextlib.suppress(OSError):
            draft.parent.rmdir()
        return str(path)


class _Kernel:
    """One compile. The first stage to be called has the front end's module, and so the key."""

    def __init__(self, backend: Any, names: dict[str, Any], options: Any, source: Any) -> None:
        _check_options(options)
        arch = backend.target.arch
        target = str(getattr(options, "arch", None) or f"sm{arch}").replace("sm", "sm_")
        self._request = request = deposits.Request("triton", source.name.lstrip("@"), target)
        request.add_terms(f"Triton's digest={identity()}", *setting_terms())
        request.add_terms(f"language={getattr(source, 'language', None)}")
        # Both follow from the version of ptxas, but Triton remembers that of an earlier one.
        version = _call(names["get_ptx_version_from_options"], options, arch)
        features = _call(names["get_features"], options, arch)
        request.add_terms(f"the version of PTX={version} ({features})")
        request.add_terms(f"Triton's version={sys.modules['triton'].__version__}")
        for name, path in options.extern_libs:
            request.add_file(name, path)
        ptxas = _ptxas_of(names, arch)
        if ptxas:
            request.add_file("ptxas", ptxas, is_run=True)
        request.add_origin(getattr(source, "path", None) or inspect.getfile(source.fn.fn))
        with contextlib.suppress(Exception):  # A file of IR has no arguments.
            _describe(request, source)

        self._last = "cubin" if ptxas else "ptx"
        self._metadata: dict[str, str] | None = None  # Before the first stage, as JSON.
        self._found: dict[str, bytes] | None = None
        self._lease: deposits.Lease | None = None
        self._leases: contextlib.ExitStack = _compile.leases
        self._made: dict[str, bytes] = {}

    def stand_in(self, stages: dict[str, Stage]) -> None:
        names = list(stages)
        self._make_ptx = stages["ptx"]
        for name in names[: names.index(self._last) + 1]:
            stages[name] = functools.partial(self._run, name, stages[name])

    def _run(self, name: str, stage: Stage, module: Any, metadata: dict[str, Any]) -> Any:
        if self._metadata is None:
            self._metadata = self._as_json(metadata)
            found = self._find(name, str(module), self._metadata)
            if isinstance(found, deposits.Lease):
                self._lease = self._leases.enter_context(found)
            elif found:
                self._found = found
                metadata.update(json.loads(found[_METADATA]))
                _set_up_llvm(self._make_ptx)
        if self._found:
            data = self._found[f"kernel.{name}"]
            return data if name == "cubin" else data.decode()

        result = stage(module, metadata)
        if self._lease:
            self._made[f"kernel.{name}"] = result if name == "cubin" else str(result).encode()
            if name == self._last:
                after = self._as_json(metadata)
                news = {
                    key: metadata[key] for key in after if after[key] != self._metadata.get(key)
                }
                # The earlier forms may hold another caller's paths.
                earlier = list(self._made)[:-1]
                self._made[_METADATA] = json.dumps(news, default=vars).encode()
                self._lease.deposit(self._made, uncompared=earlier)
        return result

    def _find(self, first: str, text: str, metadata: dict[str, str]) -> Any:
        request = self._request
        request.add_terms(f"stages={first} to {self._last}")
        # The metadata starts as the target and the options.
        request.add_terms(*(f"{key}={metadata[key]}" for key in sorted(metadata.keys() - _UNKEYED)))
        text = hold_paths(request, text)
        code = _digest(_LINES.sub("", text))
        request.add_note("a function or constant that the kernel uses", code)
        request.add_note("the kernel's line numbers", _digest(text))
        return request.find(text.encode())

    @staticmethod
    def _as_json(metadata: dict[str, Any]) -> dict[str, str]:
        return {key: json.dumps(value, default=vars) for key, value in metadata.items()}


def _spaces_under(module: ModuleType) -> Iterator[Any]:
    yield module
    for value in vars(module).values():
        if isinstance(value, ModuleType) and value.__name__.startswith(module.__name__ + "."):
            yield from _spaces_under(value)


def _adapt_backend(backend_class: Any, compile_code: object) -> None:
    add_stages = backend_class.add_stages
    names = add_stages.__globals__

    def check_is_unchanged() -> None:
        is_instrumented = getattr(sys.modules.get("triton._instrumentation"), "_callbacks", None)
        if is_instrumented or any(space.get(name) is not value for space, name, value in parts):
            raise Declined("the program has changed Triton's compiler")

    def serve(backend: Any, stages: dict[str, Stage], options: Any, caller: Any) -> None:
        if backend.target.backend != "cuda":
            raise Declined("a backend of Triton other than NVIDIA's")
        check_is_unchanged()
        if type(backend) is not backend_class or caller.f_code is not compile_code:
            raise Declined("the program has changed Triton's compiler")
        manager = caller.f_locals["fn_cache_manager"]
        if type(manager) is not sys.modules["triton.runtime.cache"].FileCacheManager:
            raise Declined("Triton has the program's own cache manager")
        folder = _Folder(manager, caller.f_locals["metadata_filename"])
        _Kernel(backend, names, options, caller.f_locals["src"]).stand_in(stages)
        manager.put = folder.put

    @functools.wraps(add_stages)
    def add_served_stages(backend: Any, stages: Any, options: Any, *rest: Any, **named: Any) -> Any:
        result = add_stages(backend, stages, options, *rest, **named)
        try:
            serve(backend, stages, options, sys._getframe(1))
        except Declined as reason:
            deposits.report_passed("triton", str(reason))
        except Exception:
            deposits.report_passed("triton", "unknown version of Triton")
        return result

    backend_class.add_stages = add_served_stages
    native = _spaces_under(sys.modules["triton._C.libtriton"])
    parts = [
        (space, name, value)
        for space in (names, vars(backend_class), *map(vars, native))
        for name, value in space.items()
        if not name.startswith("__")
    ]
    # Triton's native library complains on standard error of any object of its that is left.
    atexit.register(parts.clear)


def _adapt(compiler: ModuleType) -> None:
    compile_kernel = compiler.compile

    @functools.wraps(compile_kernel)
    def compile_and_end_lease(*arguments: Any, **keywords: Any) -> Any:
        outer = getattr(_compile, "leases", None)
        try:
            with contextlib.ExitStack() as _compile.leases:
                return compile_kernel(*arguments, **keywords)
        finally:
            _compile.leases = outer or contextlib.ExitStack()

    vars(compiler)["compile"] = compile_and_end_lease
    for backend in compiler.backends.values():
        _adapt_backend(backend.compiler, compile_kernel.__code__)


def _adapt_host_builds(build: ModuleType) -> None:
    """A launcher's asserts name its random folder, which Triton removes before it loads the code."""
    run_compiler = build._build

    @functools.wraps(run_compiler)
    def mark_and_run(*arguments: Any, **keywords: Any) -> Any:
        with contextlib.suppress(Exception):
            given = inspect.signature(run_compiler).bind(*arguments, **keywords).arguments
            Path(given["srcdir"], ".cubind-passing").touch()
        return run_compiler(*arguments, **keywords)

    vars(build)["_build"] = mark_and_run


ADAPTERS = {"triton.compiler.compiler": _adapt, "triton.runtime.build": _adapt_host_builds}
