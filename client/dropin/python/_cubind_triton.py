"""A cache manager for Triton: its own folder first, then cubind's deposits."""

from __future__ import annotations

import functools
import hashlib
import json
import os
import sys
from pathlib import Path
from types import ModuleType
from typing import Any

import _cubind_deposits as deposits

# A compile that fails is seen to end. A launcher's is not, so others wait for it only so long.
_KERNEL_SECONDS = 24 * 3600
_LAUNCHER_SECONDS = 60
# With these the user wants to see the compile, or changes it in ways that its key does not have.
_INSPECTING_VARIABLES = (
    *("LLVM_IR_ENABLE_DUMP", "MLIR_ENABLE_DUMP", "NVPTX_ENABLE_DUMP", "TRITON_DUMP_PTXAS_LOG"),
    *("TRITON_ALWAYS_COMPILE", "TRITON_KERNEL_DUMP", "TRITON_KERNEL_OVERRIDE", "USE_IR_LOC"),
)
_INSPECTING_KNOBS = {
    "compilation": ("always_compile", "dump_ir", "override", "use_ir_loc"),
    "runtime": ("add_stages_inspection_hook",),
}

# The code of the `compile` whose leases end with it.
_compile_code: object = None


def _knob(group: str, name: str) -> Any:
    return getattr(getattr(sys.modules.get("triton.knobs"), group, None), name, None)


def _is_inspected(options: Any) -> bool:
    return (
        any(os.environ.get(name, "") not in ("", "0") for name in _INSPECTING_VARIABLES)
        or any(_knob(group, name) for group, names in _INSPECTING_KNOBS.items() for name in names)
        or bool(getattr(options, "ir_override", None))
    )


def _ptxas_of(backend: Any) -> str:
    names = type(backend).add_stages.__globals__
    if "get_ptxas" not in names:
        return str(names["_path_to_binary"]("ptxas")[0])
    choose = names["get_ptxas"]
    takes_target = getattr(choose, "__wrapped__", choose).__code__.co_argcount > 0
    tool = choose(backend.target.arch) if takes_target else choose()
    return str(tool[0] if isinstance(tool, tuple) else tool.path)


def _without_ptxas_version(key: str, variables: dict[str, Any]) -> str:
    """Triton remembers the version of the first ptxas that it sees, and Inductor then names another.

    So one kernel has one key in Inductor's pool and another in its main process. The request has the
    content of the ptxas that would run instead.
    """
    parts = variables.get("key")
    if not parts or hashlib.sha256(parts.encode()).hexdigest() != variables.get("hash"):
        return key
    return hashlib.sha256(parts.replace(variables["backend"].hash(), "", 1).encode()).hexdigest()


def _with_hash(metadata: bytes, own_hash: str | None) -> bytes:
    depositors = json.loads(metadata).get("hash")
    if not depositors or not own_hash:
        return metadata
    return metadata.replace(depositors.encode(), own_hash.encode())


def _kernel_request(key: str, filename: str, variables: dict[str, Any]) -> list[str]:
    """`variables` are those of Triton's `compile`, which tells its manager only the key."""
    target, options = variables["target"], variables["options"]
    ptxas = os.path.abspath(_ptxas_of(variables["backend"]))
    status = os.stat(ptxas)
    arch = str(getattr(options, "arch", None) or f"sm{target.arch}").replace("sm", "sm_")
    return [
        *(os.path.splitext(filename)[0], arch, str(_KERNEL_SECONDS)),
        *(ptxas, f"{status.st_dev}:{status.st_ino}"),
        _without_ptxas_version(key, variables),
        *(filename, f"{target.backend} {target.arch} {arch} {target.warp_size}"),
        "binary only" if _knob("compilation", "store_binary_only") else "every stage",
    ]


def _launcher_request(key: str, filename: str) -> list[str]:
    """A launcher is host code, and Triton's key has little of what it was built against."""
    return [
        *(filename.partition(".")[0], "", str(_LAUNCHER_SECONDS), "", ""),
        *(key, filename, sys.modules["triton"].__version__, sys.version),
        *(os.confstr("CS_GNU_LIBC_VERSION") or "", os.environ.get("CC", "")),
    ]


def _manager_over(file_manager: Any) -> Any:
    class DepositCacheManager(file_manager):  # type: ignore[misc]
        def get_group(self, filename: str) -> Any:
            group = super().get_group(filename)
            if group and filename in group:
                return group
            caller = sys._getframe(1)
            try:
                if caller.f_code is not _compile_code:
                    raise LookupError
                if _is_inspected(caller.f_locals["options"]):
                    deposits.report_passed("Triton is told to dump, override or always compile")
                    return group
                request = _kernel_request(self.key, filename, caller.f_locals)
            except Exception:
                deposits.report_passed("unknown version or backend of Triton")
                return group
            files = deposits.find(self, request)
            if not files or filename not in files:
                return group
            files[filename] = _with_hash(files[filename], caller.f_locals.get("hash"))
            # Each file is renamed into place, and the group's list comes last.
            paths = {name: self.put(data, name) for name, data in files.items()}
            self.put_group(filename, paths)
            return paths

        def put_group(self, filename: str, group: dict[str, str]) -> Any:
            result = super().put_group(filename, group)
            if deposits.holds_lease(self):
                try:
                    deposits.deposit(
                        {name: Path(path).read_bytes() for name, path in group.items()}
                    )
                except OSError:  # The folder was cleared meanwhile.
                    deposits.give_up()
            return result

        def get_file(self, filename: str) -> Any:
            path = super().get_file(filename)
            # What else is kept by itself, such as the autotuner's timings, is of this machine.
            if path is not None or not filename.endswith(".so"):
                return path
            files = deposits.find(self, _launcher_request(self.key, filename))
            return self.put(files[filename], filename) if files and filename in files else None

        def put(self, data: Any, filename: str, binary: bool = True) -> Any:
            path = super().put(data, filename, binary)
            if filename.endswith(".so") and deposits.holds_lease(self):
                deposits.deposit({filename: data})
            return path

    return DepositCacheManager


def adapt_cache(module: Any) -> None:
    """Leaves the override and dump folders, and a manager that the program chose, as they are."""
    get_manager, file_manager = module.get_cache_manager, module.FileCacheManager
    own_manager = _manager_over(file_manager)

    @functools.wraps(get_manager)
    def get_cache_manager(*arguments: Any, **keywords: Any) -> Any:
        manager = get_manager(*arguments, **keywords)
        if type(manager) is file_manager and hasattr(manager, "key"):
            manager.__class__ = own_manager
        else:
            deposits.report_passed("Triton has the program's own cache manager")
        return manager

    module.get_cache_manager = get_cache_manager


def adapt_compiler(module: ModuleType) -> None:
    global _compile_code
    compile_kernel = module.compile
    _compile_code = compile_kernel.__code__

    @functools.wraps(compile_kernel)
    def compile_and_end_lease(*arguments: Any, **keywords: Any) -> Any:
        try:
            return compile_kernel(*arguments, **keywords)
        finally:
            deposits.give_up()

    vars(module)["compile"] = compile_and_end_lease
