"""What XLA's compiler depends on beside its program: its libraries, tools, settings and devices."""

from __future__ import annotations

import base64
import contextlib
import functools
import mmap
import os
import re
import sys
from pathlib import Path
from typing import Any, Iterator

import _cubind_deposits as deposits
import _cubind_host as host
import _cubind_watch as watch
from _cubind_deposits import Declined

# XLA's own libraries are watched. These are for what is not: JAX's Python, and CUDA's and Mosaic's
# libraries and tools.
_KEYED_VARIABLES = re.compile(
    r"(XLA|PJRT|CUBLAS|CUDNN|LLVM|MLIR|MOSAIC_GPU|NVPTX|OCG|PTXAS|TRITON)_|NVIDIA_TF32_OVERRIDE$"
)
_IDLE_VARIABLES = re.compile(
    # It counts flag by flag.
    r"XLA_FLAGS"
    # Their whole effect shows in the devices, tools and libraries that are in the key.
    r"|CUDA_(VISIBLE_DEVICES|DEVICE_ORDER|HOME|PATH|ROOT)|(LD_LIBRARY_)?PATH|PWD"
    # Where files go, and what is logged.
    r"|HOME|(TEST_)?TMPDIR|TE?MP(DIR)?|TRITON_(HOME|CACHE_\w+)|TF_CPP_MIN_LOG_LEVEL|TERM|TZ(DIR)?"
    # How the job is run, and how its processes reach each other or Triton's server.
    r"|XLA_PYTHON_CLIENT_PREALLOCATE|CUDA_MODULE_LOADING|JAX_TRACEBACK_FILTERING"
    r"|(GCS|GRPC|MPITRAMPOLINE)_\w+|(?i:\w+_proxy)|TRITON_\w*(SERVER|SERVICE|PORT)\w*"
)
# These ask for something that a hit would not do, or name more files than can be followed.
_BUSY_VARIABLES = re.compile(r"DUMP|DEBUG|VLOG|VMODULE|TIMING|REPRODUCER|PLUGIN_PATHS")
_BUSY_FLAGS = re.compile(r"_(dump|log|print|file|filename|path|dir)(_|$)|_from$")
_TOOLKIT_FLAG = "xla_gpu_cuda_data_dir"
_OFF = ("", "0", "false")

_JAXLIB = ("libjax_common.so",)
_PLUGIN = ("xla_cuda_plugin.so", "pjrt_c_api_gpu_plugin.so")
# cuDNN compiles some kernels with the first, and some builds of XLA link with the second.
_COMPILERS = ("libnvrtc.so", "libnvJitLink.so")
_VERSIONS = {
    "the CUDA driver": "cuda_driver",
    "the CUDA runtime": "cuda_runtime",
    "cuBLAS": "cublas",
    "cuDNN": "cudnn",
}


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


def _check_variable(name: str, value: str) -> None:
    is_busy = _BUSY_VARIABLES.search(name) and not is_off(value)
    if is_busy or (_names_file(value) and not _KEYED_VARIABLES.match(name)):
        raise Declined(f"XLA has {name} set")


def _names_file(value: str) -> bool:
    return "/" in value and os.path.isfile(value)


def watch_libraries() -> None:
    for name in _JAXLIB + _PLUGIN:
        watch.watch_variables_of(name)


def variables_asked(before: watch.Variables) -> list[str]:
    """All that XLA has asked for in this process, since it keeps many an answer."""
    names = before.asked_by_now(_IDLE_VARIABLES)
    for name in sorted(before.values.keys() & names):
        _check_variable(name, before.values[name])
    return names


def add_settings(request: deposits.Request, options: Any) -> None:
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
    for name, value in sorted(os.environ.copy().items()):
        if not _KEYED_VARIABLES.match(name) or _IDLE_VARIABLES.fullmatch(name):
            continue
        _check_variable(name, value)
        if _names_file(value):
            request.add_library(f"the file in {name}", value)
        else:
            request.add_terms(f"${name}={value}")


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
def _loaded(names: tuple[str, ...]) -> list[tuple[str, tuple[int, int, int], str | None]]:
    """As at the first compile, so that it does not matter what compiles go on to load."""
    paths = {path for _, _, path in host.mappings() if os.path.basename(path).startswith(names)}
    if not all(map(os.path.exists, paths)):
        raise Declined("JAX was replaced while the program ran")
    ordered = sorted(paths, key=os.path.basename)
    return [(path, _stamp_of(path), _recorded_digest(Path(path))) for path in ordered]


@functools.lru_cache(None)
def _is_watched(names: tuple[str, ...]) -> bool:
    paths = {path for path, _, _ in _loaded(names)}
    return bool(paths) and paths <= watch.Variables(of_others=True).libraries


def _add_loaded(request: deposits.Request, names: tuple[str, ...], label: str = "") -> None:
    """JAX's newer libraries have no build id, and reading them takes longer than all of a run's hits."""
    if label and not _is_watched(names):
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


def add_cpu(request: deposits.Request) -> None:
    """XLA writes code for this processor, and divides loops among its cores."""
    request.add_terms(*host.processor_terms())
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
