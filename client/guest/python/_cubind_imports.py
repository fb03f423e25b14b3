"""Waits for the program to import a framework. It is small, since every Python loads it.

frameworks/PACKAGE/TOOL.py serves that package's work as that tool. Its ADAPTERS has a function for
each module of the package that it wants, which is given that module once it has run.
"""

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from importlib.machinery import ModuleSpec
    from types import ModuleType
    from typing import Any, Iterator

_FOLDER = os.path.dirname(os.path.abspath(__file__))
_FRAMEWORKS = os.listdir(_FOLDER + "/frameworks")
_OWN_MODULES = [file for file in os.listdir(_FOLDER) if file.startswith("_cubind_")]
_loaded: "dict[str, list[ModuleType]]" = {}


def _own_spec(name: str, file: str) -> "Any":
    from importlib.util import spec_from_file_location

    return spec_from_file_location(name, f"{_FOLDER}/{file}")


def _load_adapters(package: str) -> "Iterator[ModuleType]":
    from importlib.util import module_from_spec

    for file in sorted(os.listdir(f"{_FOLDER}/frameworks/{package}")):
        if file.endswith(".py"):
            spec = _own_spec(f"_cubind_{package}_{file[:-3]}", f"frameworks/{package}/{file}")
            module = sys.modules[spec.name] = module_from_spec(spec)
            try:
                spec.loader.exec_module(module)
            except Exception:
                continue
            yield module


def _adapters_of(name: str) -> "list[Any]":
    package, _, inner = name.partition(".")
    if not inner or package not in _FRAMEWORKS:
        return []
    if package not in _loaded:
        _loaded[package] = list(_load_adapters(package))
    return [each.ADAPTERS[name] for each in _loaded[package] if name in each.ADAPTERS]


class FrameworkWatcher:
    def find_spec(self, name: str, path: "Any", target: "Any" = None) -> "ModuleSpec | None":
        if name + ".py" in _OWN_MODULES:
            return _own_spec(name, name + ".py")  # type: ignore[no-any-return]
        adapters = _adapters_of(name)
        if not adapters:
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
            for adapt in adapters:
                try:
                    adapt(module)
                except Exception:  # A framework that is built otherwise runs as it did.
                    pass

        loader.exec_module = run_and_adapt
        return spec  # type: ignore[no-any-return]


def watch() -> None:
    sys.meta_path.insert(0, FrameworkWatcher())
