"""What Triton's results depend on, beside the kernel: its own files, and its settings."""

from __future__ import annotations

import functools
import hashlib
import inspect
import mmap
import os
import re
import sys
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any, Iterator

from _cubind_deposits import Declined

# Beside these, Triton names the variables that its own key has, and those of its knobs.
_FAMILIES = ("TRITON_", "MLIR_", "LLVM_", "NVPTX_", "PTXAS_", "OCG_")
_OTHER_KNOB_GROUPS = ("amd", "autotuning", "build", "cache", "proton", "redis")
# These do nothing in the stages, or only by way of the module, the options or a file of the key.
_IDLE_SETTINGS = re.compile(
    r"TRITON_(HOME|(CACHE|DUMP|OVERRIDE)_DIR|CACHE_(AUTOTUNING|MANAGER)|PRINT_AUTOTUNING"
    r"|(PTXAS|PTXAS_BLACKWELL|CUOBJDUMP|NVDISASM|LIBDEVICE|LIBCUDA|CUDACRT|CUDART)_PATH"
    r"|DEBUG|INTERPRET|FRONT_END_DEBUGGING|ALLOW_NON_CONSTEXPR_GLOBALS|STORE_BINARY_ONLY"
    r"|MOCK_PTX_VERSION|BACKENDS_IN_TREE|DEFAULT_BACKEND|ENABLE_NVTX|REMOTE_CACHE_BACKEND"
    r"|(CUPTI|HIP|PROFILE|PROTON|REDIS)_\w+)|PTXAS_OPTIONS"
    r"|knobs\.runtime\.(debug|(launch|kernel|jit)_\w+_hook)"
)
# These change the code, and do nothing else.
_CODE_SETTINGS = re.compile(
    r"TRITON_(DISABLE_LINE_INFO|F32_DEFAULT|(DEFAULT|FORCE_DISABLE)_FP_FUSION|OVERRIDE_ARCH)"
    r"|DISABLE_(MMA_V\d|FAST_REDUCTION)"
)
# It sets options of LLVM, which last for the life of the process.
_LASTING_SETTING = "DISABLE_LLVM_OPT"

_lasting: dict[str, str] = {}


def has_text(path: str, text: bytes) -> bool:
    with open(path, "rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as content:
        return content.find(text) >= 0


@functools.lru_cache(None)
def _python_source() -> bytes:
    root = Path(inspect.getfile(sys.modules["triton"])).parent
    patterns = ("*.py", "compiler/*.py", "runtime/*.py", "backends/*.py", "backends/nvidia/*.py")
    return b"\0".join(path.read_bytes() for each in patterns for path in sorted(root.glob(each)))


@functools.lru_cache(None)
def identity() -> str:
    """Triton has digested its native library already, but only some of its Python."""
    own = {
        **vars(sys.modules["triton.compiler.compiler"]),
        **vars(sys.modules["triton.runtime.cache"]),
    }
    return hashlib.sha256(own["triton_key"]().encode() + _python_source()).hexdigest()


@functools.lru_cache(None)
def _is_named_by_triton(variable: str) -> bool:
    name, library = os.fsencode(variable), inspect.getfile(sys.modules["triton._C.libtriton"])
    return name in _python_source() or has_text(library, name + b"\0")


def _knobs() -> Iterator[tuple[str, Any]]:
    for title, group in vars(sys.modules.get("triton.knobs", ModuleType(""))).items():
        if title in _OTHER_KNOB_GROUPS or not type(group).__name__.endswith("_knobs"):
            continue
        for name, knob in vars(type(group)).items():
            if hasattr(knob, "key"):
                yield knob.key, vars(group).get(name, os.environ.get(knob.key))
            elif not name.startswith("_") and not isinstance(knob, (FunctionType, property)):
                yield f"knobs.{title}.{name}", getattr(group, name) or None


def setting_terms() -> list[str]:
    """A setting that is not known to be harmless may ask for something that a hit would not do."""
    settings: dict[str, Any] = {
        **{name: os.environ[name] for name in os.environ if name.startswith(_FAMILIES)},
        **sys.modules["triton._C.libtriton"].get_cache_invalidating_env_vars(),
        **{name: value for name, value in _knobs() if value is not None},
        **_lasting,
    }
    if _LASTING_SETTING in settings:
        _lasting[_LASTING_SETTING] = settings[_LASTING_SETTING]
    terms = []
    for name, value in sorted(settings.items()):
        if _IDLE_SETTINGS.fullmatch(name):
            continue
        is_harmless = value in ("", "0", "false", False) or _CODE_SETTINGS.fullmatch(name)
        if not is_harmless and (name.startswith("knobs.") or _is_named_by_triton(name)):
            raise Declined(f"Triton has {name} set")
        terms.append(f"${name}={value}")
    return terms
