"""What XLA's compiler depends on beside its program: its libraries, tools, settings and devices."""

from __future__ import annotations

import base64
import contextlib
import functools
import hashlib
import mmap
import os
import re
import sys
from pathlib import Path
from typing import Any, Iterator

import _cubind_deposits as deposits

_VARIABLES = re.compile(
    r"(XLA|PJRT|LLVM|MLIR|DNNL|ONEDNN)_|NPROC$"
    r"|TF_(CUDNN|DETERMINISTIC|DISABLE|ENABLE|FORCE|FP16|PER_DEVICE|USE|XLA)_"
)
_GPU_VARIABLES = re.compile(
    r"(CUBLAS|CUDNN|MOSAIC_GPU|NVPTX|OCG|PTXAS|TRITON)_|DISABLE_(FAST|LLVM|MMA|PTXAS)_"
    r"|NVIDIA_TF32_OVERRIDE$|NCCL_(MAX_NCHANNELS|MIN_NCHANNELS|NTHREADS)$"
)
# XLA_FLAGS counts flag by flag. The others say where to cache, or belong to Triton's server.
_IDLE_VARIABLES = re.compile(
    r"XLA_(FLAGS|PYTHON_CLIENT_PREALLOCATE)|TRITON_(HOME|CACHE_\w+|\w*(SERVER|SERVICE|PORT)\w*)"
)
# These ask for something that a hit would not do, or name more files than can be followed.
_BUSY_VARIABLES = re.compile(r"DUMP|DEBUG|TIMING|REPRODUCER|PLUGIN_PATHS")
_BUSY_FLAGS = re.compile(r"_(dump|log|print|file|filename|path|dir)(_|$)|_from$")
_TOOLKIT_FLAG = "xla_gpu_cuda_data_dir"
_OFF = ("", "0", "false")

_JAXLIB = re.compile(r"libjax_common\.so")
_PLUGIN = re.compile(r"xla_cuda_plugin\.so|pjrt_c_api_gpu_plugin\.so")
# cuDNN compiles some kernels with the first, and some builds of XLA link with the second.
_COMPILERS = re.compile(r"lib(nvrtc|nvJitLink)\.so[.\d]*")
_VERSIONS = {
    "the CUDA driver": "cuda_driver",
    "the CUDA runtime": "cuda_runtime",
    "cuBLAS": "cublas",
    "cuDNN": "cudnn",
}


class Declined(Exception):
    """JAX compiles this by itself, for the reason given."""


def flags_of(options: Any) -> dict[str, str]:
    """Those of XLA_FLAGS, and then the `compiler_options` of this compile."""
    flags = {}
    for word in os.environ.get("XLA_FLAGS", "").split():
        name, has_value, value = word.partition("=")
        flags[name.lstrip("-")] = value if has_value else "true"
    for name, value in options.env_option_overrides:
        flags[name] = str(value).lower() if isinstance(value, bool) else str(value)
    return flags


def is_off(value: str) -> bool:
    return value.lower() in _OFF


def add_settings(request: deposits.Request, options: Any, is_gpu: bool) -> None:
    if os.environ.get("XLA_FLAGS", "").strip()[:1] not in ("", "-"):
        raise Declined("XLA_FLAGS names a file")
    # XLA reads its variable once, and the program may have changed it since.
    if options.executable_build_options.debug_options.xla_dump_to:
        raise Declined("XLA has xla_dump_to set")
    for name, value in sorted(flags_of(options).items()):
        if name == _TOOLKIT_FLAG:
            continue
        if not is_off(value) and (_BUSY_FLAGS.search(name) or "/" in value):
            raise Declined(f"XLA has {name} set")
        request.add_terms(f"--{name}={value}")
    for name in sorted(os.environ):
        counts = _VARIABLES.match(name) or (is_gpu and _GPU_VARIABLES.match(name))
        if not counts or _IDLE_VARIABLES.fullmatch(name):
            continue
        value = os.environ.get(name, "")
        if _BUSY_VARIABLES.search(name) and not is_off(value):
            raise Declined(f"XLA has {name} set")
        if "/" in value and os.path.isfile(value):
            request.add_library(f"the file in {name}", value)
        else:
            request.add_terms(f"${name}={value}")


def mapped_files() -> Iterator[tuple[range, str]]:
    with open("/proc/self/maps", "rb") as lines:
        for line in lines:
            span, *_, path = os.fsdecode(line).rstrip("\n").split(None, 5)
            if path.startswith("/"):
                yield range(*(int(end, 16) for end in span.split("-"))), path


def _stamp_of(path: str) -> tuple[int, int, int]:
    status = os.stat(path)
    return status.st_ino, status.st_size, status.st_mtime_ns


def _recorded_digest(library: Path) -> str | None:
    """The SHA-256 in its wheel's list of files, unless it has changed since that was written."""
    _, size, time = _stamp_of(str(library))
    for site in list(library.parents)[1:4]:
        name = library.relative_to(site).as_posix()
        line = re.compile(rf"^{re.escape(name)},sha256=([\w-]{{43}}),{size}$", re.MULTILINE)
        for record in site.glob(f"{name[:3]}*.dist-info/RECORD"):
            found = line.search(record.read_text("utf-8", "replace"))
            if found and time <= record.stat().st_mtime_ns:
                return base64.urlsafe_b64decode(found[1] + "=").hex()
    return None


@functools.lru_cache(None)
def _loaded(names: re.Pattern[str]) -> list[tuple[str, tuple[int, int, int], str | None]]:
    """As at the first compile, so that it does not matter what compiles go on to load."""
    paths = {path for _, path in mapped_files() if names.match(os.path.basename(path))}
    if not all(map(os.path.exists, paths)):
        raise Declined("JAX was replaced while the program ran")
    ordered = sorted(paths, key=os.path.basename)
    return [(path, _stamp_of(path), _recorded_digest(Path(path))) for path in ordered]


def _add_loaded(request: deposits.Request, names: re.Pattern[str], label: str = "") -> None:
    """JAX's newer libraries have no build id, and reading them takes longer than all of a run's hits."""
    if label and not _loaded(names):
        raise Declined(f"unknown build of {label}")
    for path, stamp, digest in _loaded(names):
        name = label or os.path.basename(path).partition(".")[0]
        if _stamp_of(path) != stamp:
            raise Declined("JAX was replaced while the program ran")
        if digest:
            request.add_terms(f"{name}'s digest={digest}")
        else:
            request.add_file(name, path)


def add_jaxlib(request: deposits.Request) -> None:
    request.add_terms(f"jaxlib's version={sys.modules['jax._src.lib'].version_str}")
    _add_loaded(request, _JAXLIB, "jaxlib")


@functools.lru_cache(None)
def _processor() -> tuple[str, str]:
    with open("/proc/cpuinfo", encoding="utf-8", errors="replace") as file:
        first = dict(re.findall(r"(.*?)\s*: (.*)", "".join(iter(file.readline, "\n"))))
    names = ("vendor_id", "cpu family", "model", "flags", "CPU part", "Features")
    features = repr([first.get(name) for name in names]).encode()
    return first.get("model name", ""), hashlib.sha256(features).hexdigest()


def add_cpu(request: deposits.Request) -> None:
    """XLA writes code for this processor, and divides loops among its cores."""
    model, features = _processor()
    request.add_terms(f"the CPU={model}", f"the CPU's digest={features}")
    request.add_terms(f"the number of cores={len(os.sched_getaffinity(0))}")


@functools.lru_cache(None)
def _version_of(tool: str, _stamp: tuple[int, int, int]) -> tuple[int, ...]:
    with open(tool, "rb") as file:
        if file.read(4) == b"\x7fELF":
            with mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as content:
                at = content.find(b"Cuda compilation tools, release ")
                if found := re.search(rb", V(\d+)\.(\d+)\.(\d+)", content[at : at + 64]):
                    return tuple(map(int, found.groups()))
    raise Declined(f"XLA's {os.path.basename(tool)} is a wrapper")


def _fallback_toolkits() -> list[str]:
    """XLA's versions search these in different orders, so all that are there count."""
    plugin = os.path.dirname(_loaded(_PLUGIN)[0][0])
    wheels = [f"{up}/nvidia/{name}" for up in ("..", "../..") for name in ("cu13", "cuda_nvcc")]
    near = [f"{plugin}/{each}" for each in (*wheels, "cuda", "../../../..", "../../../../..")]
    named = [os.environ.get(name, "") for name in ("CUDA_HOME", "CUDA_PATH", "CUDA_ROOT")]
    return [*filter(None, named), "cuda_sdk_lib", "/usr/local/cuda", "/opt/cuda", *near, "."]


def _existing(folders: list[str], name: str) -> Iterator[str]:
    paths = (os.path.join(folder, name) for folder in folders)
    return (os.path.realpath(path) for path in paths if os.path.isfile(path))


def _add_tool(request: deposits.Request, name: str, toolkit: str) -> None:
    def version_of(path: str) -> tuple[int, ...]:
        return _version_of(path, _stamp_of(path))

    paths = []
    for path in _existing([f"{toolkit}/bin", *os.get_exec_path()], name):
        paths.append(path)
        # XLA may pass over these.
        if version_of(path) >= (11, 8) and version_of(path) != (12, 3, 103):
            break
    else:
        paths += _existing(_fallback_toolkits(), f"bin/{name}")
    for path in dict.fromkeys(paths):
        request.add_terms(f"{name}'s version={'.'.join(map(str, version_of(path)))}")
        request.add_file(name, path)


@functools.lru_cache(None)
def _version_terms() -> list[str]:
    terms = []
    for title, name in _VERSIONS.items():
        ask = getattr(sys.modules["jax._src.lib"].cuda_versions, f"{name}_get_version")
        with contextlib.suppress(Exception):  # It is not installed.
            terms.append(f"{title}'s version={ask()}")
    return terms


def add_cuda(request: deposits.Request, options: Any) -> None:
    _add_loaded(request, _PLUGIN, "JAX's CUDA plug-in")
    request.add_terms(*_version_terms())
    _add_loaded(request, _COMPILERS)
    toolkit = options.executable_build_options.debug_options.xla_gpu_cuda_data_dir
    toolkit = dict(options.env_option_overrides).get(_TOOLKIT_FLAG, toolkit)
    for name in ("ptxas", "nvlink"):
        _add_tool(request, name, toolkit)
    library = "nvvm/libdevice/libdevice.10.bc"
    paths = list(_existing([toolkit], library)) or _existing(_fallback_toolkits(), library)
    for path in dict.fromkeys(paths):
        request.add_file("libdevice", path)
