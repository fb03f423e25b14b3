"""Waits for the program to import a framework. It is small, since every Python loads it."""

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from importlib.machinery import ModuleSpec
    from types import ModuleType
    from typing import Any

_FOLDER = os.path.dirname(os.path.abspath(__file__))
_FRAMEWORKS = os.listdir(_FOLDER + "/frameworks")


def _own_module(name: str, file: str) -> "ModuleType":
    from importlib.util import module_from_spec, spec_from_file_location

    if name not in sys.modules:
        spec: Any = spec_from_file_location(name, f"{_FOLDER}/{file}.py")
        module = module_from_spec(spec)
        spec.loader.exec_module(module)
        sys.modules[name] = module
    return sys.modules[name]


def _adapter_of(name: str) -> "Any":
    package, _, inner = name.partition(".")
    if not inner or package + ".py" not in _FRAMEWORKS:
        return None
    try:
        _own_module("_cubind_deposits", "_cubind_deposits")
        return _own_module("_cubind_" + package, "frameworks/" + package).ADAPTERS.get(name)
    except Exception:
        return None


class FrameworkWatcher:
    def find_spec(self, name: str, path: "Any", target: "Any" = None) -> "ModuleSpec | None":
        adapt = _adapter_of(name)
        if adapt is None:
            return None
        later = sys.meta_path[sys.meta_path.index(self) + 1 :]
        specs = (each.find_spec(name, path, target) for each in later if hasattr(each, "find_spec"))
        spec: Any = next(filter(None, specs), None)
        loader: Any = getattr(spec, "loader", None)
        # Only a loader of one file is this module's alone.
        if getattr(loader, "name", None) != name:
            return None

        def run_and_adapt(module: "ModuleType") -> None:
            del loader.exec_module
            loader.exec_module(module)
            try:
                adapt(module)
            except Exception:  # A framework that is built otherwise runs as it did.
                pass

        loader.exec_module = run_and_adapt
        return spec  # type: ignore[no-any-return]


def watch() -> None:
    sys.meta_path.insert(0, FrameworkWatcher())
