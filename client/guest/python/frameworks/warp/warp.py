"""Serves the calls by which Warp's native library compiles a CUDA module or builds with libmathdx.

Each writes its result to a file. Its inputs are its arguments, and what it is seen to read.
"""

from __future__ import annotations

import contextlib
import ctypes
import functools
import hashlib
import os
import re
from pathlib import Path
from types import ModuleType
from typing import Any, Callable, Iterator

import _cubind_deposits as deposits
import _cubind_watch as watch
from _cubind_deposits import Declined

_TYPES = {
    "text": ctypes.c_char_p,
    "texts": ctypes.POINTER(ctypes.c_char_p),
    "int": ctypes.c_int,
    "ints": ctypes.POINTER(ctypes.c_int),
    "size": ctypes.c_size_t,
    "sizes": ctypes.POINTER(ctypes.c_size_t),
    "flag": ctypes.c_bool,
}
_NO_INCLUDES = "folder_count:int folders:texts mathdx_folder:text"
# The parameters of wp_cuda_compile_NAME. One without a type is an int.
_PARAMETERS = {
    "program": "source:text name:text arch suffix:text own_folder:text folder_count folders:texts"
    " debug:flag optimization_level verbose:flag verify_fp:flag fast_math:flag fuse_fp:flag"
    " lineinfo:flag compile_time_trace:flag precompiled_headers:flag output:text pch_folder:text"
    " input_count:size inputs:texts input_sizes:sizes input_kinds:ints",
    "fft": f"output:text name:text {_NO_INCLUDES} arch size elements_per_thread direction precision"
    " shared_memory:ints",
    "dot": f"output:text name:text {_NO_INCLUDES} arch m n k a_precision b_precision c_precision"
    " type a_layout b_layout c_layout threads lda ldb ldc a_alignment b_alignment c_alignment"
    " static_block_dim suppress_errors",
    "solver": f"fatbin:text output:text name:text {_NO_INCLUDES} arch m n k function side diagonal"
    " precision a_layout b_layout fill_mode threads",
}
_UNKNOWN = "unknown version of Warp"

# Any other variable that the library finds set may change code, or ask for what a hit would not do.
_IDLE_VARIABLES = re.compile(
    # Where temporary files and caches go, and how make shares the processors.
    r"TMPDIR|HOME|LIBMATHDX_(TMPDIR|HOME)|CUDA_CACHE_\w+|MAKEFLAGS"
    # It is in the key where it matters.
    r"|PWD"
    # These are for the CUDA runtime, which is in the same library.
    r"|CUDA_(VISIBLE_DEVICES|DEVICE_ORDER|MODULE_LOADING)"
)

# By their include folders. NVRTC may use a precompiled header that any earlier compile with the
# same options made, and does not read its files again.
_shared_reads: dict[tuple[str, ...], watch.Reads] = {}
# Options that this process has compiled with, and that NVRTC keeps in part for later compiles.
_lasting: set[str] = set()
# Why nobody knows any longer what state the compilers are in.
_reasons_to_stop: list[str] = []


def _shown(text: bytes) -> str:
    return repr(text)[2:-1]


def _check_state(variables: watch.Variables) -> None:
    if _reasons_to_stop:
        raise Declined(_reasons_to_stop[0])
    for name in variables.found():
        if not _IDLE_VARIABLES.fullmatch(name):
            raise Declined(f"Warp has {_shown(os.fsencode(name))} set")


class _Build:
    """One call of the native library. As it stands, it is one of libmathdx, which has no source."""

    success: object = True

    def __init__(self, call: dict[str, Any]) -> None:
        self.call = call
        self.main_input = b""
        self.outputs = {"code.ltoir": call["output"]}
        if "fatbin" in call:
            self.outputs["library.fatbin"] = call["fatbin"]
        self.own_lasting: set[str] = set()
        self.reads, self.variables = watch.Reads(), watch.Variables()
        self.scratch = list(self.outputs.values())

    def describe(self, request: deposits.Request) -> None:
        if self.call["folder_count"] or self.call["folders"] or self.call["mathdx_folder"]:
            raise Declined(_UNKNOWN)

    def lasting_of_others(self) -> list[str]:
        return sorted(_lasting - self.own_lasting)

    def collect(self) -> dict[str, bytes]:
        files = {name: Path(os.fsdecode(path)).read_bytes() for name, path in self.outputs.items()}
        if "shared_memory" in self.call:
            files["shared_memory"] = b"%d" % self.call["shared_memory"]._obj.value
        return files

    def deliver(self, files: dict[str, bytes]) -> None:
        for name, path in self.outputs.items():
            Path(os.fsdecode(path)).write_bytes(files[name])
        if "shared_memory" in self.call:
            self.call["shared_memory"]._obj.value = int(files["shared_memory"])


class _ModuleBuild(_Build):
    success = 0

    def __init__(self, call: dict[str, Any]) -> None:
        super().__init__(call)
        self.main_input = call["source"]
        ending = call["output"].rpartition(b".")[2]
        self._form = ending.decode() if ending in (b"ptx", b"ltoir") else "cubin"
        self.outputs = {f"module.{self._form}": call["output"]}
        if call["debug"]:
            self.own_lasting.add("debug")
        if call["optimization_level"] != 3:
            self.own_lasting.add(f"optimization level {call['optimization_level']}")
        self._folders = [call["own_folder"], *(call["folders"] or [])[: call["folder_count"]]]
        folders = tuple(map(os.fsdecode, self._folders))
        self.reads = watch.Reads(folders)
        if call["precompiled_headers"]:
            self.reads = _shared_reads.setdefault(folders, self.reads)
        self.scratch += [call["pch_folder"]] if call["pch_folder"] else []

    def describe(self, request: deposits.Request) -> None:
        call = self.call
        if b"/" in call["name"] or not all(map(os.path.isabs, self._folders)):
            raise Declined(_UNKNOWN)
        if call["verbose"] or call["compile_time_trace"]:
            raise Declined("Warp is asked for a log or a trace of the compile")
        request.add_terms(f"form={self._form}", f"suffix={_shown(call['suffix'])}")
        pointers = ctypes.cast(call["inputs"], ctypes.POINTER(ctypes.c_void_p))
        for number in range(call["input_count"]):
            data = ctypes.string_at(pointers[number], call["input_sizes"][number])
            digest = hashlib.sha256(data).hexdigest()
            request.add_terms(f"input{number}'s digest={digest}, {call['input_kinds'][number]}")

        # Asserts name the headers. A debugger opens them, so there no random name may be another's.
        has_tables = call["debug"] or call["lineinfo"] or self._form == "ltoir"
        places = {f"include{number}": folder for number, folder in enumerate(self._folders)}
        if has_tables:
            places["cwd"] = self._working_directory()
        for label, folder in places.items():
            if has_tables:
                request.add_terms(f"{label}={_shown(folder)}")
            else:
                request.add_held_path(label, os.fsdecode(folder) + "/")

    @staticmethod
    def _working_directory() -> bytes:
        """NVRTC may spell it as PWD does."""
        real, spelled = os.getcwdb(), os.environb.get(b"PWD", b"")
        is_alias = spelled != real and os.path.isabs(spelled) and os.path.realpath(spelled) == real
        return real + b" as " + spelled if is_alias else real


class _Compiler:
    """Stands in for one function of the native library."""

    def __init__(self, kind: str, function: Any, library: str) -> None:
        parameters = [each.partition(":") for each in _PARAMETERS[kind].split()]
        types = [_TYPES[name or "int"] for _, _, name in parameters]
        result = ctypes.c_size_t if kind == "program" else ctypes.c_bool
        if (list(function.argtypes), function.restype) != (types, result):
            raise Declined(_UNKNOWN)
        self._kind, self._function, self._library = kind, function, library
        self._names = [name for name, _, _ in parameters]
        self._options = [name for name, _, of in parameters if of in ("", "flag")]

    def __getattr__(self, name: str) -> Any:
        return getattr(self._function, name)

    def __call__(self, *arguments: Any) -> Any:
        build, found, lasting = None, None, None
        with _passing_on_faults():
            if len(arguments) != len(self._names):
                raise Declined(_UNKNOWN)
            call = dict(zip(self._names, arguments))
            build = _ModuleBuild(call) if self._kind == "program" else _Build(call)
            lasting = build.lasting_of_others()
            found = self._find(build, lasting)
        if build is None:
            _reasons_to_stop.append(_UNKNOWN)
            return self._function(*arguments)
        if isinstance(found, dict):
            with contextlib.suppress(OSError):  # Warp then says what is wrong with its folder.
                build.deliver(found)
                return build.success

        with contextlib.ExitStack() as stack:
            lease = stack.enter_context(found) if isinstance(found, deposits.Lease) else None
            if build.reads not in _shared_reads.values():
                stack.callback(build.reads.forget)
            _lasting.update(build.own_lasting)
            with build.reads.watching(map(os.fsdecode, build.scratch)):
                result = self._function(*arguments)
            if lease and result != build.success:
                lease.fail()
            elif lease and build.lasting_of_others() == lasting:
                try:
                    _deposit(build, lease)
                except Exception as error:
                    lease.fail(_reason_of(error))
            return result

    def _find(self, build: _Build, lasting: list[str]) -> dict[str, bytes] | deposits.Lease | None:
        _check_state(build.variables)
        call = build.call
        family = "compute" if "module.ptx" in build.outputs else "sm"
        target = f"{family}_{call['arch']:d}{_shown(call.get('suffix', b''))}"
        # A module's name ends in Warp's hash of it, which changes with each edit.
        name = re.sub(r"_[0-9a-f]{7}\.cu$", "", _shown(call["name"]))
        request = deposits.Request("warp", name, target)
        request.add_library("Warp's library", self._library)
        request.add_terms(f"function={self._kind}")
        request.add_terms(f"name={_shown(call['name'])}", f"compiled after={', '.join(lasting)}")
        request.add_terms(*(f"{option}={call[option]:d}" for option in self._options))
        build.describe(request)
        build.reads.describe(request)
        request.add_variables(build.variables.values)
        return request.find(build.main_input)


def _deposit(build: _Build, lease: deposits.Lease) -> None:
    _check_state(watch.Variables())
    asked = build.variables.asked_by_now(_IDLE_VARIABLES)
    # LTO-IR is opaque, and notes the folders that it was made in.
    opaque = [name for name in build.outputs if name.endswith(".ltoir")]
    lease.deposit(build.collect(), opaque, build.reads.files(build.main_input), asked)


def _reason_of(error: Exception) -> str:
    return str(error) if isinstance(error, Declined) else _UNKNOWN


@contextlib.contextmanager
def _passing_on_faults() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        deposits.report_passed("warp", _reason_of(error))


def _report_calls(library: Any, name: str, reason: str) -> None:
    function: Callable[..., Any] = getattr(library, name)

    def report_and_call(*arguments: Any) -> Any:
        deposits.report_passed("warp", reason)
        return function(*arguments)

    setattr(library, name, report_and_call)


def _adapt_runtime(runtime: Any) -> None:
    core = runtime.core
    kinds = {f"wp_cuda_compile_{kind}": kind for kind in _PARAMETERS}
    try:
        if not watch.is_watched(path := core._name):
            raise Declined("a build of Warp whose compilers cannot be watched")
        stand_ins = {name: _Compiler(kinds[name], getattr(core, name), path) for name in kinds}
    except Exception as error:
        for name in kinds:
            _report_calls(core, name, _reason_of(error))
    else:
        vars(core).update(stand_ins)
    if hasattr(getattr(runtime, "llvm", None), "wp_compile_cuda"):
        _report_calls(runtime.llvm, "wp_compile_cuda", "Warp compiles CUDA with Clang")


def _adapt(context: ModuleType) -> None:
    with _passing_on_faults():
        start = context.Runtime.__init__

        @functools.wraps(start)
        def start_and_adapt(runtime: Any, *arguments: Any, **keywords: Any) -> None:
            with watch.awaiting("warp.so"):
                start(runtime, *arguments, **keywords)
            with _passing_on_faults():
                _adapt_runtime(runtime)

        context.Runtime.__init__ = start_and_adapt


def _adapt_if_old(context: ModuleType) -> None:
    """Warp's own code was here before it moved to warp._src, and then a forwarder to that."""
    if getattr(vars(context).get("Runtime"), "__module__", None) == context.__name__:
        _adapt(context)


ADAPTERS = {"warp._src.context": _adapt, "warp.context": _adapt_if_old}
