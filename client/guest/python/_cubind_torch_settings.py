"""The settings, hardware and traits of a graph that PyTorch's key leaves out."""

from __future__ import annotations

import contextlib
import functools
import hashlib
import importlib
import os
import re
import shutil
import sys
from pathlib import Path
from typing import Any, Iterator

import _cubind_choices as choices
import _cubind_deposits as deposits
import _cubind_host as host
from _cubind_deposits import Declined

# Beside these, a variable counts if the compiler's source asks for it by name.
_FAMILIES = ("TORCH", "PYTORCH_", "TRITON_", "MLIR_", "LLVM_", "NVPTX_", "PTXAS_", "DISABLE_")
_SOURCES = ("_functorch", "_inductor", "_subclasses", "fx")
# A pattern that starts with plain letters is found much faster.
_READ = re.compile(rb'env(?:iron\.get\(|iron\[|(?<=getenv)\()\s*"(\w+)"')
# These say where things are kept, what is logged, or how the job is run.
_IDLE_VARIABLES = re.compile(
    r"\w+_(DIR|HOME|RANK)|TORCH(ELASTIC|_NCCL|_FR|_DISTRIBUTED|_LOGS|_CPP_LOG|_TRACE)\w*"
    r"|TORCHINDUCTOR_(COMPILE_THREADS|WORKER_START)|TORCH_WARM_POOL|PYTORCH_(CUDA_)?ALLOC_CONF"
    r"|PYTORCH_NVML_BASED_CUDA_CHECK|(CUDA_|LD_LIBRARY_|PYTHON)?PATH|CUDA_VISIBLE_DEVICES"
    r"|CONDA_\w+|RANK|HOME|USER|CI|\w+_(REDIS_\w+|SERVICE_\w+|PORT(_\w+)?)"
)
_CONFIGS_IN_PYTORCHS_KEY = ("torch._inductor.config", "torch._functorch.config")
_CONFIGS = ("torch._dynamo.config", "torch.compiler.config", "torch.fx.experimental._config")
_IDLE_FLAGS = ("thread_name", "graph_exec_group")
_OWN_NAMESPACES = (
    *("aten", "prim", "prims", "inductor", "debugprims", "rngprims", "quantized", "mkl", "mkldnn"),
    *("onednn", "quantized_decomposed", "c10d", "_c10d_functional", "_c10d_functional_autograd"),
    *("_dtensor", "fsdp", "streams", "profiler"),
)
_MARKS = ("custom", "recompute", "user_visible_output_idxs")


def _digest(value: object) -> str:
    return hashlib.sha256(ascii(value).encode()).hexdigest()


@functools.lru_cache(None)
def _named_variables() -> set[str]:
    root = Path(str(sys.modules["torch"].__file__)).parent
    sources = (file for folder in _SOURCES for file in (root / folder).rglob("*.py"))
    return {name.decode() for file in sources for name in _READ.findall(file.read_bytes())}


def variables() -> dict[str, str]:
    return {
        name: value
        for name, value in os.environ.items()
        if name.startswith(_FAMILIES) or name in _named_variables()
        if not _IDLE_VARIABLES.fullmatch(name)
    }


def add_variables(request: deposits.Request, values: dict[str, str]) -> None:
    for name, value in sorted(values.items()):
        if name.endswith("_PATH") and os.path.isfile(value):
            request.add_file(f"${name}", value)
        else:
            request.add_terms(f"${name}={value}")


def _flags(native: Any) -> Iterator[tuple[str, Any]]:
    """Whatever PyTorch's native code lets a program both set and get."""
    for getter in dir(native):
        name = getter[len("_get_") :]
        if getter.startswith("_get_") and name not in _IDLE_FLAGS:
            if name.endswith("_enabled") or hasattr(native, f"_set_{name}"):
                with contextlib.suppress(Exception):  # It takes arguments.
                    yield name, getattr(native, getter)()
    for backend in "cuda", "mkldnn":
        for operation in "matmul", "conv", "rnn":
            with contextlib.suppress(Exception):
                precision = native._get_fp32_precision_getter(backend, operation)
                yield f"{backend}.{operation}.fp32_precision", precision


def state_terms() -> Iterator[str]:
    torch = sys.modules["torch"]
    with host.without_warnings():
        flags = list(_flags(torch._C))
    yield from (f"PyTorch's {name}={value}" for name, value in flags if " at 0x" not in str(value))
    yield f"default dtype={torch.get_default_dtype()}"
    yield f"default device={torch.get_default_device()}"
    for device in "cpu", "cuda":
        is_on = torch.is_autocast_enabled(device)
        yield f"autocast on {device}={is_on}, {torch.get_autocast_dtype(device)}"
    yield f"dispatch keys added={torch._C._dispatch_tls_local_include_set()}"
    yield f"dispatch keys removed={torch._C._dispatch_tls_local_exclude_set()}"
    modes = torch.overrides._get_current_function_mode_stack()
    modes += torch.utils._python_dispatch._get_current_dispatch_mode_stack()
    yield f"modes={[type(mode).__qualname__ for mode in modes]}"
    for config in _CONFIGS:
        for name, value in _changed_options(config):
            yield f"{config}.{name}={value}"


def _changed_options(name: str) -> Iterator[tuple[str, float]]:
    """Numbers alone: other values may hold a folder or an address."""
    config = importlib.import_module(name)
    for option, entry in config._config.items():
        # One that is deprecated does nothing any more, and warns when it is read.
        is_own = entry.alias is None and not getattr(entry, "deprecated", False)
        value = getattr(config, option, None) if is_own else None
        if isinstance(value, (int, float)) and value != entry.default:
            yield option, value


class Graph:
    """A module of FX with its inputs, read before the compile changes it."""

    def __init__(self, module: Any, inputs: Any) -> None:
        self._torch = torch = sys.modules["torch"]
        self._inputs = list(inputs)
        self._values = list(inputs)
        self._constants: list[Any] = []
        self._marks: list[Any] = []
        self._operations: list[Any] = []
        self.has_collectives = False
        self.foreign_operator: str | None = None
        for part in getattr(module, "gm", module).modules():
            for node in part.graph.nodes if isinstance(part, torch.fx.GraphModule) else ():
                self._read(part, node)

    def _read(self, module: Any, node: Any) -> None:
        torch = self._torch
        value = node.meta.get("val", node.meta.get("example_value"))
        self._operations.append((node.name, node.args, node.kwargs))
        self._values += value if isinstance(value, (list, tuple)) else [value]
        self._marks += [(node.name, node.meta[key]) for key in _MARKS if node.meta.get(key)]
        if node.op == "get_attr":
            constant = functools.reduce(getattr, node.target.split("."), module)
            if type(constant) is torch.Tensor:
                self._constants.append(constant)
        for operator in (node.target, *node.args[:2]):  # A wrapper has its own among these.
            if isinstance(operator, (torch._ops.OpOverload, torch._ops.OpOverloadPacket)):
                namespace = str(operator).partition(".")[0]
                self.has_collectives |= "c10d" in namespace or namespace == "_dtensor"
                if namespace not in _OWN_NAMESPACES:
                    self.foreign_operator = str(operator)

    def _devices(self) -> set[Any]:
        tensors = (each for each in self._values if isinstance(each, self._torch.Tensor))
        # Nothing is vectorized or run in parallel for a single number.
        return {each.device for each in tensors if each.device.type != "cpu" or each.dim() > 0}

    def _gpus(self) -> list[Any]:
        places = sorted({each.index for each in self._devices() if each.type == "cuda"})
        return [self._torch.cuda.get_device_properties(place) for place in places]

    def target(self) -> str:
        return next((f"sm_{gpu.major}{gpu.minor}" for gpu in self._gpus()), "cpu")

    def add_hardware(self, request: deposits.Request) -> None:
        kinds = {device.type for device in self._devices()} - {"meta"}
        if kinds - {"cpu", "cuda"} or ("cuda" in kinds and not self._torch.version.cuda):
            raise Declined("a graph for a GPU other than NVIDIA's")
        for gpu in self._gpus():
            request.add_terms(*choices.gpu_terms(gpu))
        if "cuda" in kinds:  # Its kernels remember their files.
            folder = sys.modules["torch._inductor.codecache"].cache_dir()
            request.add_held_path("Inductor's folder", os.path.join(folder, "kernels"))
        if "cpu" in kinds:
            request.add_terms(*host.processor_terms(), f"threads={self._torch.get_num_threads()}")
            compilers = sys.modules["torch._inductor.config"].cpp.cxx
            for name in [compilers] if isinstance(compilers, str) else compilers:
                if name and (path := shutil.which(name)):
                    request.add_file("the C++ compiler", path)

    def terms(self) -> Iterator[str]:
        tensors = [each for each in self._inputs if isinstance(each, self._torch.Tensor)]
        yield f"the inputs' classes={sorted({type(each).__qualname__ for each in tensors})}"
        yield f"inputs that share memory={self._aliases(tensors)}"
        yield f"dynamic sizes={self._dynamic_sizes()}"
        with self._torch.utils._python_dispatch._disable_current_modes():
            pinned = [place for place, each in enumerate(self._constants) if each.is_pinned()]
        yield f"pinned constants={pinned}"
        yield f"annotations={_digest(self._marks)}"

    def add_notes(self, request: deposits.Request, key: object) -> None:
        """The parts of PyTorch's key that most often differ."""
        for config in _CONFIGS_IN_PYTORCHS_KEY:
            options = ", ".join(f"{name}={value}" for name, value in _changed_options(config))
            request.add_note(config, f"({options or 'the defaults'})")
        tensors = (each for each in self._inputs if isinstance(each, self._torch.Tensor))
        kinds = dict.fromkeys(f"{each.dtype}{list(each.shape)}" for each in tensors)
        request.add_note("the inputs", ", ".join(list(kinds)[:8]))
        request.add_note("the operations that were traced", _digest(self._operations))
        request.add_note("an input's layout or an option of PyTorch", _digest(key))

    def _aliases(self, tensors: list[Any]) -> list[Any]:
        groups: dict[int, list[Any]] = {}
        for place, tensor in enumerate(tensors):
            with contextlib.suppress(NotImplementedError, RuntimeError):  # It has no storage.
                storage = tensor.untyped_storage()._cdata
                groups.setdefault(storage, []).append((place, str(tensor.storage_offset())))
        return [group for group in groups.values() if len(group) > 1]

    def _dynamic_sizes(self) -> list[str]:
        """Kernels are chosen for the first sizes, and simplified by the ranges."""
        nodes = [each.node for each in self._inputs if isinstance(each, self._torch.SymInt)]
        return [f"{n.hint} in {n.shape_env.bound_sympy(n.expr)}" for n in nodes if n.shape_env]
