"""Serves JAX's executables, in the place of its call of XLA's compiler.

JAX traces and lowers as it always does. Its own cache stays in front, and is not switched on.
"""

from __future__ import annotations

import collections
import contextlib
import ctypes
import functools
import hashlib
import inspect
import io
import os
import re
import sys
import time
import weakref
from types import ModuleType
from typing import Any, Callable

import _cubind_deposits as deposits
import _cubind_host as host
import _cubind_watch as watch
import _cubind_xla as xla
from _cubind_ballot import Ballot
from _cubind_deposits import Declined
from _cubind_mlir import hold_paths

_PARAMETERS = ["backend", "module", "executable_devices", "options", "host_callbacks"]
_UNKNOWN = "unknown version of JAX"
# XLA calls the program's Python for these while it compiles.
_COMPILED_BY_PYTHON = {
    "CustomSPMDPartitioning": "custom_partitioning",
    "InspectSharding": "inspect_array_sharding",
}
_CUSTOM_CALL = re.compile(r'(?:custom_call @|call_target_name = )(?:"([^"]*)"|([\w$.]+))')
_HOST_CODE = re.compile(r"_xla_compute_type|mosaic_gpu")
# JAX's key has what these do to the options. They are repeated so that `explain` can name them.
_NAMED_SETTINGS = ("optimization_level", "memory_fitting_level", "use_shardy_partitioner")
# Below a server's limit for one file.
_PART_SIZE = 128 << 20

# By a custom call's name: its handlers by stage, and what else was said of it.
_registrations: dict[str, list[tuple[dict[str, Any], str]]] = collections.defaultdict(list)
_has_own_passes = False


class _Stored:
    def __init__(self, data: bytes) -> None:
        self.data = data


# By the id of the executable that was loaded from each, and that keeps it alive.
_loaded: weakref.WeakValueDictionary[int, _Stored] = weakref.WeakValueDictionary()


def _part(name: str) -> Any:
    return sys.modules[f"jax._src.{name}"]


def _name_of(module: Any) -> str:
    name = _part("compiler").ir.StringAttr(module.operation.attributes["sym_name"]).value
    return re.sub(r"^(jit|pmap)_(.*)", r"\1(\2)", name)


def _digest(data: bytes | memoryview) -> str:
    return hashlib.sha256(data).hexdigest()


@functools.lru_cache(None)
def _library_of(handler: Any) -> str | None:
    """None for a handler that is in no file, such as a callback of ctypes."""
    api = ctypes.pythonapi
    name_of = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(("PyCapsule_GetName", api))
    signature = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    address = signature(("PyCapsule_GetPointer", api))(handler, name_of(handler))
    paths = (each.path for each in host.mappings() if address in each.span)
    return next((path for path in paths if os.path.isfile(path)), None)


@functools.lru_cache(None)
def _loads_host_callbacks() -> bool:
    load = _part("compilation_cache").get_executable_and_time
    return "host_callbacks" in inspect.signature(load).parameters


def _interface_of(executable: Any) -> bytes:
    """All that two right compiles must agree on, since XLA picks kernels by timing them."""
    facts = []
    with contextlib.suppress(RuntimeError):  # A backend may not tell.
        sizes = executable.get_compiled_memory_stats()
        facts += [sizes.argument_size_in_bytes, sizes.output_size_in_bytes]
        facts += [each.SerializeToString() for each in executable.get_output_shardings() or ()]
    return repr(facts).encode()


class _Compile:
    def __init__(self, backend: Any, module: Any, devices: Any, options: Any, callbacks: Any):
        self._backend, self._module, self._devices = backend, module, devices
        self._options, self._callbacks = options, callbacks
        self.name = _name_of(module)

    def ballot(self) -> Ballot | None:
        """None unless XLA would compile this together with other processes."""
        store = _part("distributed").global_state.client
        ranks = sorted({device.process_index for device in self._devices})
        usual = str(self._backend.platform == "gpu")
        is_off = xla.is_off(xla.flags_of(self._options).get("xla_gpu_shard_autotuning", usual))
        if store is None or len(ranks) < 2 or is_off:
            return None
        return Ballot(store, self.name, self._backend.process_index(), ranks)

    def make_key(self) -> None:
        self._check_choices()
        is_gpu = self._backend.platform != "cpu"
        if is_gpu and "cuda" not in self._backend.platform_version:
            raise Declined("a backend of JAX other than CUDA and the CPU")
        own = next(d for d in self._devices if d.process_index == self._backend.process_index())
        target = f"sm_{str(own.compute_capability).replace('.', '')}" if is_gpu else "cpu"
        self.request = request = deposits.Request("jax", self.name, target)
        xla.add_jaxlib(request)
        self.variables = watch.Variables(of_others=True)
        request.add_variables(self.variables.values)
        xla.add_settings(request, self._options)
        request.add_terms(f"the number of devices={len(self._devices)}")
        if is_gpu:
            cores = getattr(own, "core_count", "?")
            request.add_terms(f"the GPU={own.device_kind} ({target}, {cores} cores)")
            memory = getattr(own, "device_memory_bytes_limit", None)
            request.add_terms(f"the GPU memory that JAX may use={memory}")
            xla.add_cuda(request, self._options)
        text = self._module.operation.get_asm(
            enable_debug_info=True, large_elements_limit=8, assume_verified=True
        )
        if not is_gpu or _HOST_CODE.search(text):
            xla.add_cpu(request)
        for name in sorted({quoted or plain for quoted, plain in _CUSTOM_CALL.findall(text)}):
            self._add_custom_call(name)
        self._add_options()

        program, places = self._digest_of_program(), _digest(hold_paths(request, text).encode())
        main = re.search(r"@main\((.*?)(\) -> |\) \{)", text)
        arguments = re.findall(r"%arg\d+: tensor<([^>]*)>", main[1] if main else "")
        request.add_note("the arguments", ", ".join(arguments))
        request.add_note("the computation", program)
        request.add_note("the source lines of the function or its callers", places)
        self.main_input = (program + places).encode()

    def _check_choices(self) -> None:
        config = _part("config")
        if not config.enable_compilation_cache.value:
            raise Declined("the program has turned JAX's cache off")
        if config.compilation_cache_dir.value or _part("compilation_cache")._cache is not None:
            raise Declined("JAX has the program's own cache")
        if type(self._backend) is not _part("compiler").xc.Client:
            raise Declined("JAX compiles for devices that are not here")
        if _has_own_passes:
            raise Declined("the program has added a pass to XLA")
        if self._options.executable_build_options.fdo_profile:
            raise Declined("XLA compiles by a profile")
        if self._callbacks and not _loads_host_callbacks():
            raise Declined("this JAX cannot load an executable with a host callback")

    def _add_custom_call(self, name: str) -> None:
        """A handler is found by its name when it is loaded, but XLA may ask it things before."""
        if name in _COMPILED_BY_PYTHON:
            raise Declined(f"a JAX function uses {_COMPILED_BY_PYTHON[name]}")
        for handlers, traits in _registrations.get(name, ()):
            self.request.add_terms(f"the registration of {name}={traits}")
            for stage, handler in sorted(handlers.items()):
                if library := _library_of(handler):
                    self.request.add_library(f"the library of {name}", library)
                elif stage == "instantiate":
                    raise Declined("a custom call of JAX runs Python while it is compiled")

    def _add_options(self) -> None:
        """JAX's own key, of all but the program."""
        for name in _NAMED_SETTINGS:
            setting = getattr(_part("config"), name, None)
            self.request.add_terms(f"jax_{name}={getattr(setting, 'value', None)}")
        compiler = _part("compiler")
        nothing = compiler.ir.Module.parse("module @m {}", self._module.context)
        devices = compiler.np.array(list(self._devices), dtype=object)
        key = _part("cache_key").get(nothing, devices, self._options, self._backend)
        self.request.add_terms(f"JAX's key of its options and devices={_digest(key.encode())}")

    def _digest_of_program(self) -> str:
        """With its constants, which the text leaves out, and without its locations."""
        with self._module.context:
            copy = self._module.operation.clone(ip=False)
            strip = _part("cache_key").pm.PassManager.parse("builtin.module(strip-debuginfo)")
            strip.run(copy.operation)
        bytecode = io.BytesIO()
        copy.operation.write_bytecode(bytecode)
        return _digest(bytecode.getbuffer())

    def load(self, files: dict[str, bytes]) -> Any:
        """None if XLA refuses it."""
        with contextlib.suppress(Exception):
            data = b"".join(files[name] for name in sorted(files) if name.startswith("executable"))
            rest = [self._callbacks] if self._callbacks else []
            loaded = self._backend.deserialize_executable(data, self._devices, self._options, *rest)
            stored = _Stored(data)
            loaded.keep_alive(stored)
            _loaded[id(loaded)] = stored
            return loaded
        return None

    def result_of(self, executable: Any, origin: str) -> tuple[dict[str, bytes], list[str]]:
        """Its files, and the variables that it depends on."""
        variables = xla.variables_asked(self.variables)
        try:
            data = self._backend.serialize_executable(executable)
            files = {"interface": _interface_of(executable), "origin": origin.encode()}
        except Exception:  # As when it is above 2 GiB.
            raise Declined("XLA cannot store the executable") from None
        for number, start in enumerate(range(0, len(data), _PART_SIZE)):
            files[f"executable {number:03}"] = data[start : start + _PART_SIZE]
        return files, variables


def _compile_and_put(
    job: _Compile, compile_: Callable[[], Any], origin: str, replace: bool = False
) -> Any:
    start = time.monotonic()
    executable = compile_()
    try:
        files, variables = job.result_of(executable, origin)
        job.request.put(job.main_input, files, time.monotonic() - start, replace, variables)
    except Declined as reason:
        deposits.report_passed("jax", str(reason), job.name)
    return executable


def _serve_alone(job: _Compile, compile_: Callable[[], Any]) -> Any:
    """The one who has the lease needs nothing of those who wait for it."""
    found = job.request.find(job.main_input)
    if found is None:
        return compile_()
    if isinstance(found, dict):
        return job.load(found) or _compile_and_put(job, compile_, "", replace=True)
    with found:
        executable = compile_()
        try:
            files, variables = job.result_of(executable, "")
            found.deposit(files, files.keys() - {"interface"}, variables=variables)
        except Declined as reason:
            found.fail(str(reason))
    return executable


def _serve_together(job: _Compile, compile_: Callable[[], Any], ballot: Ballot) -> Any:
    """Nobody takes a lease, whose holder would wait for those who wait for it."""
    found = job.request.look_up(job.main_input)
    loaded = job.load(found) if found else None
    origin = ballot.cast(found.get("origin", b"").decode() if found and loaded else None)
    if origin is None:
        return loaded
    return _compile_and_put(job, compile_, origin, replace=found is not None)


def _serve(arguments: Callable[[], Any], compile_: Callable[[], Any]) -> Any:
    name, ballot = "a function", None
    try:
        job = _Compile(*arguments())
        name, ballot = job.name, job.ballot()
        job.make_key()
    except Exception as error:
        reason = str(error) if isinstance(error, Declined) else _UNKNOWN
    else:
        return _serve_together(job, compile_, ballot) if ballot else _serve_alone(job, compile_)
    deposits.report_passed("jax", reason, name)
    if ballot:
        ballot.cast(None)
    return compile_()


def _before(owner: Any, name: str, note: Callable[..., None]) -> None:
    function = getattr(owner, name)

    @functools.wraps(function)
    def note_and_call(*arguments: Any, **keywords: Any) -> Any:
        with contextlib.suppress(Exception):
            note(*arguments, **keywords)
        return function(*arguments, **keywords)

    setattr(owner, name, note_and_call)


def _watch_custom_calls(client: Any) -> None:
    def note_handler(name: str, fn: Any, *rest: Any, **named: Any) -> None:
        handlers = dict(fn) if isinstance(fn, dict) else {"execute": fn}
        _registrations[name].append((handlers, repr((rest, named))))

    def note_partitioning(name: str, **_named: Any) -> None:
        _registrations[name].append(({}, "batch partitionable"))

    _before(client, "register_custom_call_target", note_handler)
    _before(client, "register_custom_call_as_batch_partitionable", note_partitioning)


def _keep_serializable(owner: Any, name: str) -> None:
    """XLA leaves the CPU's kernels out when it writes down an executable that it has loaded."""
    if serialize := getattr(owner, name, None):

        def serialize_or_recall(*arguments: Any) -> Any:
            stored = _loaded.get(id(arguments[-1]))
            return stored.data if stored else serialize(*arguments)

        setattr(owner, name, serialize_or_recall)


def _adapt(compiler: ModuleType) -> None:
    try:
        compile_ = compiler.backend_compile_and_load
        signature = inspect.signature(compile_)
        if list(signature.parameters) != _PARAMETERS:
            raise Declined
        _watch_custom_calls(compiler.xc)
        _keep_serializable(compiler.xc.Client, "serialize_executable")
        _keep_serializable(compiler.xc.LoadedExecutable, "serialize")
        compiler.traceback_util.register_exclusion(__file__)
    except Exception:
        return deposits.report_passed("jax", _UNKNOWN, "every function")

    @functools.wraps(compile_)
    def compile_or_load(*arguments: Any, **keywords: Any) -> Any:
        return _serve(
            lambda: signature.bind(*arguments, **keywords).args,
            lambda: compile_(*arguments, **keywords),
        )

    vars(compiler)["backend_compile_and_load"] = compile_or_load


def _watch_passes(transform: ModuleType) -> None:
    def note_pass(*_arguments: Any, **_keywords: Any) -> None:
        global _has_own_passes
        _has_own_passes = True

    _before(transform, "register_hlo_module_transformation", note_pass)


ADAPTERS = {"jax._src.compiler": _adapt, "jax._src.xla_transform": _watch_passes}
