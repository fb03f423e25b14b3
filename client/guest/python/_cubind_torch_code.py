"""Tells PyTorch's code from the program's, and gives the terms for the code that is loaded."""

from __future__ import annotations

import contextlib
import functools
import hashlib
import importlib.metadata
import importlib.util
import math
import opcode
import operator
import os
import sys
import time
from importlib.machinery import EXTENSION_SUFFIXES
from types import FrameType, ModuleType
from typing import Any, Iterator

from _cubind_deposits import Declined

# PyTorch's own key has the content of these.
_FRAMEWORK = ("torch", "triton")
# What its compiler calls. One that is missing here keeps graphs from being shared.
_DEPENDENCIES = (
    *("functorch", "torchgen", "cuda", "dill", "filelock", "gmpy2", "jinja2", "markupsafe"),
    *("mpmath", "networkx", "numpy", "opt_einsum", "optree", "packaging", "setuptools", "sympy"),
    *("tabulate", "tqdm", "typing_extensions"),
)
_GENERATED = ("<eval_with_key>", "<lambdifygenerated-", "<class 'networkx.")
_LIBRARIES = ("libtorch_cpu.so", "libtorch_cuda.so", "libtorch_python.so")
_STANDARD_LIBRARY = os.path.dirname(os.__file__) + "/"
_OWN_FOLDER = os.path.dirname(__file__) + "/"


@functools.lru_cache(None)
def _places(packages: tuple[str, ...]) -> tuple[str, ...]:
    places: list[str] = []
    for package in packages:
        with contextlib.suppress(ImportError, ValueError):
            spec = importlib.util.find_spec(package)
            if spec and spec.submodule_search_locations:
                places += [folder + "/" for folder in spec.submodule_search_locations]
            elif spec and spec.origin:
                places.append(spec.origin)
    return tuple(places)


def _is_pythons(file: str) -> bool:
    """Or cubind's, which may be installed within Python's folder."""
    inner = file[len(_STANDARD_LIBRARY) :] if file.startswith(_STANDARD_LIBRARY) else None
    is_standard = inner is not None and not inner.startswith(("site-packages/", "dist-packages/"))
    return is_standard or file.startswith(("<frozen ", _OWN_FOLDER))


@functools.lru_cache(None)
def is_vouched_file(file: str) -> bool:
    return _is_pythons(file) or file.startswith(_places(_FRAMEWORK + _DEPENDENCIES))


def is_vouched_module(name: object) -> bool:
    """Some modules have no file, or one that Inductor wrote."""
    package = name.partition(".")[0] if isinstance(name, str) else ""
    if package in (*_FRAMEWORK, *_DEPENDENCIES, *sys.builtin_module_names, "pybind11_builtins"):
        return True
    file = _file_of(sys.modules.get(package))
    return file is not None and is_vouched_file(file)


def is_vouched_code(file: str, names: dict[str, Any]) -> bool:
    """Code that was made from a text belongs to the module whose names it has."""
    if is_vouched_file(file) or file.startswith(_GENERATED):
        return True
    module = names.get("__name__")
    if file.startswith("<"):
        return is_vouched_module(module) or str(module).startswith("namedtuple_")
    return str(module).startswith("torch._inductor.")


def _reaches_out(value: object) -> bool:
    if issubclass(type(value), ModuleType):
        return value not in (math, operator)
    return value is os.environ or value is os.getenv


def describe_foreign(frame: FrameType) -> str | None:
    """Names the function, unless we can vouch for it."""
    code, names = frame.f_code, frame.f_globals
    if is_vouched_code(code.co_filename, names):
        return None
    # PyTorch makes small functions from texts, in no module. If such a function is the program's,
    # its code is in the key as a hook's, and it has only its arguments to go by.
    if code.co_filename.startswith("<") and "__name__" not in names:
        if code.co_name in ("<module>", "<genexpr>", "<listcomp>"):
            return None
        imports = opcode.opmap["IMPORT_NAME"] in code.co_code[::2] or "open" in code.co_names
        if not imports and not any(_reaches_out(names.get(name)) for name in code.co_names):
            return None
    file = os.path.basename(code.co_filename)
    return f"{code.co_name} of {names.get('__name__') if file == '__init__.py' else file}"


def _file_of(module: object) -> str | None:
    """A lazy module is not made to load."""
    if not issubclass(type(module), ModuleType):
        return None
    file = object.__getattribute__(module, "__dict__").get("__file__")
    return file if isinstance(file, str) else None


@functools.lru_cache(None)
def _start_of_process() -> float:
    with open("/proc/self/stat", "rb") as status:
        ticks = int(status.read().rpartition(b")")[2].split()[19])
    age = time.clock_gettime(time.CLOCK_BOOTTIME) - ticks / os.sysconf("SC_CLK_TCK")
    return time.time() - age + 0.02  # The ticks are rounded down.


@functools.lru_cache(None)
def _digest(module: str, file: str) -> str:
    try:
        with open(file, "rb") as source:
            content, written = source.read(), os.fstat(source.fileno()).st_mtime
    except OSError:
        try:  # As from a zip file.
            loader: Any = sys.modules[module].__loader__
            content, written = loader.get_data(file), 0.0
        except Exception:
            if "." not in module:
                raise Declined(f"the file of module {module} cannot be read") from None
            return "no file"
    # The process may then have loaded an earlier text.
    mark = ", written while the program ran" if written > _start_of_process() else ""
    return hashlib.sha256(content).hexdigest() + mark


def _typed_program() -> str:
    """The text of a main module that has no file."""
    cells = getattr(sys.modules["__main__"], "_ih", None)  # IPython's.
    if isinstance(cells, list):
        return repr(cells)
    words = getattr(sys, "orig_argv", [])
    if "-c" in words[:-1]:
        return str(words[words.index("-c") + 1])
    raise Declined("the program has no file")


def loaded_files() -> dict[str, str]:
    """Of each module that is not PyTorch's, Python's or cubind's."""
    files = {name: _file_of(module) for name, module in sys.modules.copy().items()}
    return {
        name: file
        for name, file in files.items()
        if file and not name.startswith(("torch.", "triton.", "_cubind_")) and not _is_pythons(file)
        if name not in _FRAMEWORK and name != "__mp_main__"
    }


@functools.lru_cache(None)
def _versions() -> list[str]:
    torch = sys.modules["torch"]
    terms = [f"Python={sys.version}", f"PyTorch={torch.__version__}, {torch.version.git_version}"]
    # They run to gigabytes, and have no build id.
    for name in _LIBRARIES:
        with contextlib.suppress(OSError):
            terms.append(f"{name}'s size={os.path.getsize(f'{torch.__path__[0]}/lib/{name}')}")
    for package in _DEPENDENCIES:
        with contextlib.suppress(ImportError):
            terms.append(f"{package}'s version={importlib.metadata.version(package)}")
    return terms


def _is_installed(file: str) -> bool:
    return "/site-packages/" in file or "/dist-packages/" in file


def code_terms(files: dict[str, str]) -> Iterator[str]:
    """One for each installed package, and one for each other file."""
    yield from _versions()
    if "__main__" not in files:
        yield f"the program's text={hashlib.sha256(ascii(_typed_program()).encode()).hexdigest()}"
    packages: dict[str, Any] = {}
    for module, file in sorted(files.items()):
        if file.endswith(tuple(EXTENSION_SUFFIXES)):
            continue
        if _is_installed(file):
            digest = packages.setdefault(module.partition(".")[0], hashlib.sha256())
            digest.update(ascii((module, _digest(module, file))).encode())
        else:
            yield f"{os.path.basename(file)} (module {module})={_digest(module, file)}"
    for package, digest in packages.items():
        yield f"the loaded part of package {package}={digest.hexdigest()}"


def libraries(files: dict[str, str]) -> Iterator[tuple[str, str]]:
    """The label and path of each native library that could add to PyTorch."""
    paths = sorted(sys.modules["torch"].ops.loaded_libraries, key=os.path.basename)
    paths += [
        file
        for _, file in sorted(files.items())
        if file.endswith(tuple(EXTENSION_SUFFIXES)) and not is_vouched_file(file)
    ]
    return ((os.path.basename(path), path) for path in paths if os.path.exists(path))
