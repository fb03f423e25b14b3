"""Serves the calls by which Warp's native library compiles a CUDA module or builds with libmathdx.

Each takes all its inputs as arguments, but for the headers, and writes its result to a file.
"""

from __future__ import annotations

import contextlib
import ctypes
import functools
import hashlib
import itertools
import mmap
import os
import re
import stat
import struct
from pathlib import Path
from types import ModuleType
from typing import Any, Callable, Iterator

import _cubind_deposits as deposits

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

# What Warp's compilers were seen to read, and the families of those, but for the few that only
# say where temporary files go or how to share the processors.
_COMPILER_VARIABLES = re.compile(
    rb"(NVRTC|NVJITLINK_|LIBNVVM_|NV_NVVM_|NVVM_|LLVM_OVERRIDE_PRODUCER=|EDG_|OCG_|CAN_FINALIZE_"
    rb"|LIBMATHDX_(?!TMPDIR=|HOME=)|CUDA_[0-9a-f]{8}=|WARP_DEBUG=|WARP_DUMP_)"
)
_RUN_TIME_LIBRARY = re.compile(rb"(lib(c|m|dl|rt|pthread|gcc_s|stdc\+\+)|ld-linux[\w-]*)\.so\.\d+")

_GAP = rb"(?:[ \t\f\v]|/\*(?:[^*]|\*(?!/))*\*/)*"
_NAME = rb'("[^"\n]+"|<[^>\n]+>)?'
# These only look ahead, so that a match in a comment or a string hides no real one.
_INCLUDES = [
    re.compile(rb"%b(?=%b(?:include(?:_next)?|import|embed)\b%b%b)" % (mark, _GAP, _GAP, _NAME))
    for mark in (b"#", b"%:")
]
_HAS_INCLUDE = re.compile(rb"__has_(?:include|embed)\w*(?=%b(?:\(%b%b)?)" % (_GAP, _GAP, _NAME))
_TIME = re.compile(rb"__(?:DATE|TIME|TIMESTAMP)__")

# What each path held when this process first compiled with it. NVRTC goes on using a precompiled
# header whatever becomes of the files.
_first_seen: dict[bytes, str] = {}
# Options that this process has compiled with, and that NVRTC keeps in part for later compiles.
_lasting: set[str] = set()
# Why nobody knows any longer what state the compilers are in.
_reasons_to_stop: list[str] = []
_names_by_digest: dict[str, tuple[list[bytes], str]] = {}


class _Declined(Exception):
    """Warp compiles this by itself, for the reason given."""


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def _shown(text: bytes) -> str:
    return repr(text)[2:-1]


def _identity(path: str) -> str:
    """The build id and size of a library that has its compilers inside it."""
    with open(path, "rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as elf:
        start, size, count = struct.unpack_from("<40xQ10xHH", elf)
        sections = [struct.unpack_from("<4xI16xQQI", elf, start + n * size) for n in range(count)]
        build_id = b""
        for kind, offset, length, link in sections:
            if kind == 6:  # SHT_DYNAMIC, in which 1 is DT_NEEDED.
                for tag, value in struct.iter_unpack("<qQ", elf[offset : offset + length]):
                    at = sections[link][1] + value
                    if tag == 1 and not _RUN_TIME_LIBRARY.fullmatch(elf[at : elf.find(b"\0", at)]):
                        raise _Declined("a build of Warp that links to other libraries")
            elif kind == 7 and elf[offset + 8 : offset + 16] == b"\3\0\0\0GNU\0":  # SHT_NOTE
                build_id = elf[offset + 16 : offset + length]
        if not build_id:
            raise _Declined("a build of Warp that has no build id")
        return f"{build_id.hex()}, {len(elf)} bytes"


def _check_variables() -> None:
    """os.environ lacks what native code and os.putenv have set."""
    environment = ctypes.POINTER(ctypes.c_char_p).in_dll(ctypes.pythonapi, "environ")
    for number in itertools.count():
        if _reasons_to_stop:
            raise _Declined(_reasons_to_stop[0])
        if not environment or (entry := environment[number]) is None:
            return
        if _COMPILER_VARIABLES.match(entry):
            _reasons_to_stop.append(f"Warp has {_shown(entry.partition(b'=')[0])} set")


def _names_in(source: bytes) -> tuple[list[bytes], str]:
    """Each "name" and <name> that the text could have looked up, and why there may be more."""
    names, doubt = [], ""
    lines = source.replace(b"\r\n", b"\n")
    # Compilers differ on a space after the backslash, and on a lone CR.
    readings = {
        lines.replace(b"\\\n", b""),
        re.sub(rb"\\[ \t]*\n", b"", lines.replace(b"\r", b"\n")),
    }
    for text in readings:

        def line_before(match: re.Match[bytes], text: bytes = text) -> bytes:
            return text[text.rfind(b"\n", 0, match.start()) + 1 : match.start()].strip()

        for match in itertools.chain(*(pattern.finditer(text) for pattern in _INCLUDES)):
            if match[1]:
                names.append(match[1])
            elif (before := line_before(match)) in (b"", b"\xef\xbb\xbf") or before.endswith(b"*/"):
                doubt = "a Warp module includes a file that a macro names"
        for match in _HAS_INCLUDE.finditer(text):
            before = line_before(match)
            # In a macro, it would look beside whichever file uses that.
            if match[1] and (match[1].startswith(b"<") or re.match(rb"#\s*(el)?if\b", before)):
                names.append(match[1])
            elif not re.search(rb"(\bdefined\s*\(?|#\s*ifn?def|#\s*endif\s*/[/*].*)$", before):
                doubt = "a Warp module includes a file that a macro names"
        if b"??=" in text or b"??/" in text:
            doubt = "a Warp module has a trigraph"
        if _TIME.search(text):
            doubt = "a Warp module mentions the date or time"
    return sorted(set(names)), doubt


class _Headers:
    """Every file that a source could read, whichever way its conditions and its searches go."""

    def __init__(self, source: bytes, folders: list[bytes]) -> None:
        # By path, which is relative if it starts from the working directory. "" if it is missing.
        self.digests: dict[bytes, str] = {}
        self.stamps: dict[bytes, tuple[int, ...]] = {}
        self.doubt = ""
        self._folders = folders
        self._followed: set[tuple[object, ...]] = set()
        self._waiting: list[tuple[bytes, str]] = [(b"", self._take(source))]
        for folder, digest in self._waiting:
            names, doubt = _names_by_digest[digest]
            self.doubt = self.doubt or doubt
            for name in names:
                for place in [folder, *folders] if name.startswith(b'"') else folders:
                    path = os.path.join(place, name[1:-1])
                    self._look_at(path)
                    self._look_at(os.path.normpath(path))  # Another file, if ".." follows a link.

    @staticmethod
    def _take(text: bytes) -> str:
        if (digest := _digest(text)) not in _names_by_digest:
            _names_by_digest[digest] = _names_in(text)
        return digest

    def _look_at(self, path: bytes) -> None:
        if path in self.digests:
            return
        self.digests[path] = ""
        try:
            status = os.stat(path)
            if stat.S_ISDIR(status.st_mode):
                self.digests[path] = "a folder"
                return
            if not stat.S_ISREG(status.st_mode):
                raise OSError
            with open(path, "rb") as file:
                self.digests[path] = digest = self._take(file.read())
        except (FileNotFoundError, NotADirectoryError):
            return
        except (OSError, ValueError):
            self.doubt = self.doubt or "a Warp module names a header that cannot be read"
            return
        self.stamps[path] = (status.st_dev, status.st_ino, status.st_ctime_ns)
        # Headers that include each other through ".." have names without end.
        folder = os.path.dirname(path)
        place = (digest, os.path.realpath(folder), os.path.realpath(os.path.normpath(folder)))
        if place not in self._followed:
            self._followed.add(place)
            self._waiting.append((folder, digest))

    def terms(self) -> Iterator[str]:
        """A path that has no term was missing. `#pragma once` tells files by their inodes."""
        first_names: dict[tuple[int, ...], str] = {}
        for path, digest in self.digests.items():
            if digest:
                yield f"{(name := self._label(path))}'s digest={digest}"
                if path in self.stamps and first_names.setdefault(self.stamps[path], name) != name:
                    yield f"{name}'s other name={first_names[self.stamps[path]]}"

    def _label(self, path: bytes) -> str:
        for number, folder in enumerate(self._folders):
            if path.startswith(folder + b"/"):
                return f"<include{number}>{_shown(path[len(folder) :])}"
        return _shown(os.path.join(b".", path))


class _Build:
    """One call of the native library. As it stands, it is one of libmathdx, which reads no file."""

    success: object = True

    def __init__(self, call: dict[str, Any]) -> None:
        self.call = call
        self.main_input = b""
        self.outputs = {"code.ltoir": call["output"]}
        if "fatbin" in call:
            self.outputs["library.fatbin"] = call["fatbin"]
        self.own_lasting: set[str] = set()

    def describe(self, request: deposits.Request) -> None:
        if self.call["folder_count"] or self.call["folders"] or self.call["mathdx_folder"]:
            raise _Declined(_UNKNOWN)

    def is_as_described(self) -> bool:
        return True

    def note_real_compile(self) -> None:
        _lasting.update(self.own_lasting)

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
        self._headers = _Headers(call["source"], self._folders)

    def describe(self, request: deposits.Request) -> None:
        call, headers = self.call, self._headers
        if b"/" in call["name"] or not all(map(os.path.isabs, self._folders)):
            raise _Declined(_UNKNOWN)
        if call["verbose"] or call["compile_time_trace"]:
            raise _Declined("Warp is asked for a log or a trace of the compile")
        if headers.doubt:
            raise _Declined(headers.doubt)
        if not self._has_first_headers():
            raise _Declined("a header of a Warp module changed while the program ran")
        request.add_terms(f"form={self._form}", f"suffix={_shown(call['suffix'])}")
        request.add_terms(*headers.terms())
        pointers = ctypes.cast(call["inputs"], ctypes.POINTER(ctypes.c_void_p))
        for number in range(call["input_count"]):
            digest = _digest(ctypes.string_at(pointers[number], call["input_sizes"][number]))
            request.add_terms(f"input{number}'s digest={digest}, {call['input_kinds'][number]}")

        # Asserts name the headers. A debugger opens them, so there no random name may be another's.
        has_tables = call["debug"] or call["lineinfo"] or self._form == "ltoir"
        places = {f"include{number}": folder for number, folder in enumerate(self._folders)}
        if has_tables or not all(map(os.path.isabs, headers.stamps)):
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

    def _has_first_headers(self) -> bool:
        digests = self._headers.digests
        return all(_first_seen.get(path, digests[path]) == digests[path] for path in digests)

    def is_as_described(self) -> bool:
        before, now = self._headers, _Headers(self.main_input, self._folders)
        is_same = (now.digests, now.stamps) == (before.digests, before.stamps)
        if not is_same:  # Nobody knows which of the two a precompiled header now has.
            _first_seen.update(dict.fromkeys(now.stamps.keys() | before.stamps.keys(), "changed"))
        return is_same and self._has_first_headers()

    def note_real_compile(self) -> None:
        super().note_real_compile()
        if self.call["precompiled_headers"]:
            for path, digest in self._headers.digests.items():
                if _first_seen.setdefault(path, digest) != digest:
                    _first_seen[path] = "changed"


class _Compiler:
    """Stands in for one function of the native library."""

    def __init__(self, kind: str, function: Any, identity: str) -> None:
        parameters = [each.partition(":") for each in _PARAMETERS[kind].split()]
        types = [_TYPES[name or "int"] for _, _, name in parameters]
        result = ctypes.c_size_t if kind == "program" else ctypes.c_bool
        if (list(function.argtypes), function.restype) != (types, result):
            raise _Declined(_UNKNOWN)
        self._kind, self._function, self._identity = kind, function, identity
        self._names = [name for name, _, _ in parameters]
        self._options = [name for name, _, of in parameters if of in ("", "flag")]

    def __getattr__(self, name: str) -> Any:
        return getattr(self._function, name)

    def __call__(self, *arguments: Any) -> Any:
        build, found, lasting = None, None, None
        with _passing_on_faults():
            if len(arguments) != len(self._names):
                raise _Declined(_UNKNOWN)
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

        with found if isinstance(found, deposits.Lease) else contextlib.nullcontext() as lease:
            build.note_real_compile()
            result = self._function(*arguments)
            with _passing_on_faults():
                is_sound = build.is_as_described() and build.lasting_of_others() == lasting
                if lease and result != build.success:
                    lease.fail()
                elif lease and is_sound:
                    # LTO-IR is opaque, and notes the folders that it was made in.
                    opaque = [name for name in build.outputs if name.endswith(".ltoir")]
                    lease.deposit(build.collect(), uncompared=opaque)
            return result

    def _find(self, build: _Build, lasting: list[str]) -> dict[str, bytes] | deposits.Lease | None:
        _check_variables()
        call = build.call
        family = "compute" if "module.ptx" in build.outputs else "sm"
        target = f"{family}_{call['arch']:d}{_shown(call.get('suffix', b''))}"
        # A module's name ends in Warp's hash of it, which changes with each edit.
        name = re.sub(r"_[0-9a-f]{7}\.cu$", "", _shown(call["name"]))
        request = deposits.Request("warp", name, target)
        request.add_terms(f"Warp's library={self._identity}", f"function={self._kind}")
        request.add_terms(f"name={_shown(call['name'])}", f"compiled after={', '.join(lasting)}")
        request.add_terms(*(f"{option}={call[option]:d}" for option in self._options))
        build.describe(request)
        return request.find(build.main_input)


def _reason_of(error: Exception) -> str:
    return str(error) if isinstance(error, _Declined) else _UNKNOWN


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
        _check_variables()  # Some are read as the library loads.
        identity = _identity(core._name)
        stand_ins = {name: _Compiler(kinds[name], getattr(core, name), identity) for name in kinds}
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
            start(runtime, *arguments, **keywords)
            with _passing_on_faults():
                _adapt_runtime(runtime)

        context.Runtime.__init__ = start_and_adapt


def _adapt_if_old(context: ModuleType) -> None:
    """Warp's own code was here before it moved to warp._src, and then a forwarder to that."""
    if getattr(vars(context).get("Runtime"), "__module__", None) == context.__name__:
        _adapt(context)


ADAPTERS = {"warp._src.context": _adapt, "warp.context": _adapt_if_old}
