"""Finds what the program has put into PyTorch, where a compile could come upon it.

The same files may register a pass in one run and not in the next. A stored graph was made without
running any such code, which proves something only for a process that has the same registered.
"""

from __future__ import annotations

import collections
import functools
import gc
import hashlib
import sys
import threading
from itertools import chain, compress
from operator import attrgetter, not_
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any, Callable, Counter, Iterable

import _cubind_torch_code as code

# Tables are searched in these. In PyTorch's other modules, only functions and classes are.
_COMPILER = (
    *("torch._decomp", "torch._functorch", "torch._higher_order_ops", "torch._inductor"),
    *("torch._library", "torch._ops", "torch._prims", "torch._refs", "torch._subclasses"),
    *("torch.fx", "torch.nn.modules.module"),
)
# Its objects, and the modules that it loads, are compiled kernels. They change as they are run.
_RUNTIME = "torch._inductor.runtime."
_UNSEARCHED = ("torch._dynamo", _RUNTIME + "compile_tasks.")
# It is that far from a module to the handler of a pattern, or to an operator's kernel.
_DEPTH = 5
_WRAPPINGS = 3
_TABLES = (dict, collections.OrderedDict, collections.defaultdict)
_LISTS = (list, tuple, set, collections.deque)
_WRAPPERS = (functools.partial, staticmethod, classmethod, property)
# What the search makes of a value, by its type.
_NOTHING, _TABLE, _OBJECT, _CLASS, _FUNCTION, _METHOD, _WRAPPER, _FOREIGN = range(8)
_CONTAINERS = (_TABLE, _OBJECT, _CLASS)


class _Memo(dict):  # type: ignore[type-arg]
    """Unlike functools' caches, it answers without a call."""

    def __init__(self, function: Callable[[Any], Any]) -> None:
        self._function = function

    def __missing__(self, key: Any) -> Any:
        self[key] = answer = self._function(key)
        return answer


def _role_of(kind: Any) -> int:
    if kind in _TABLES + _LISTS:
        return _TABLE
    if kind in _WRAPPERS:
        return _WRAPPER
    if kind in (FunctionType, MethodType):
        return _FUNCTION if kind is FunctionType else _METHOD
    if issubclass(kind, type):
        return _CLASS
    if not code.is_vouched_module(kind.__module__):
        return _NOTHING if issubclass(kind, ModuleType) else _FOREIGN
    if kind.__module__.startswith(_RUNTIME):
        return _NOTHING
    is_compilers = kind.__module__.startswith(_COMPILER) and kind.__dictoffset__
    is_tensor = issubclass(kind, sys.modules["torch"].Tensor)
    return _OBJECT if kind is threading.local or (is_compilers and not is_tensor) else _NOTHING


_roles = _Memo(_role_of)
_is_vouched_file = _Memo(code.is_vouched_file)
_is_vouched_module = _Memo(code.is_vouched_module)


def _by_role(values: list[Any]) -> list[list[Any]]:
    groups: list[list[Any]] = [[] for _ in range(_FOREIGN + 1)]
    roles = list(map(_roles.__getitem__, map(type, values)))
    for role, value in zip(compress(roles, roles), compress(values, roles)):
        groups[role].append(value)
    return groups


def _digest_of_code(source: CodeType) -> str:
    """A function that was made from a text is in no file."""
    constants = [
        _digest_of_code(each) if type(each) is CodeType else each
        for each in source.co_consts
        if type(each) is not frozenset  # Its order varies.
    ]
    return hashlib.sha256(ascii((source.co_code, source.co_names, constants)).encode()).hexdigest()


class _Search:
    """It meets some 400,000 values for each graph, so it takes a whole level at a time."""

    def __init__(self) -> None:
        self.found: Counter[str] = collections.Counter()
        self._seen: set[int] = set()

    def run(self, modules: list[ModuleType], depth: int) -> None:
        modules = [each for each in modules if issubclass(type(each), ModuleType)]
        tables = self._new(object.__getattribute__(each, "__dict__") for each in modules)
        classes: list[Any] = []
        for _ in range(depth + 1):
            members = gc.get_referents(*gc.get_referents(*map(vars, classes)))
            groups = self.examine(gc.get_referents(*tables), False), self.examine(members, True)
            tables, objects, classes = (groups[0][role] + groups[1][role] for role in _CONTAINERS)
            tables, objects, classes = map(self._new, (filter(None, tables), objects, classes))
            # FX keeps the globals of any module that has asked it to wrap a function.
            tables = [each for each in tables if type(each) is not dict or "__spec__" not in each]
            tables += self._new(map(vars, objects))
            classes = [each for each in classes if str(each.__module__).startswith("torch")]

    def _new(self, values: Iterable[Any]) -> list[Any]:
        values = list(values)
        by_address = dict(zip(map(id, values), values))
        addresses = by_address.keys() - self._seen
        self._seen |= addresses
        return list(map(by_address.__getitem__, addresses))

    def examine(self, values: list[Any], are_methods: bool, depth: int = _WRAPPINGS) -> Any:
        groups = _by_role(values)
        self.found.update(f"a {_class_name(type(each))}" for each in groups[_FOREIGN])
        self.found.update(
            _class_name(each)
            for each in groups[_CLASS]
            if not _is_vouched_module[str(each.__module__)]
        )
        functions = groups[_FUNCTION]
        files = map(attrgetter("__code__.co_filename"), functions)
        for function in compress(functions, map(not_, map(_is_vouched_file.__getitem__, files))):
            source, module = function.__code__, function.__globals__.get("__name__")
            # PyTorch makes many of its methods from texts, in no module.
            is_own = are_methods and module is None
            if not is_own and not code.is_vouched_code(source.co_filename, function.__globals__):
                self.found[f"{module}.{source.co_name} ({_digest_of_code(source)[:16]})"] += 1
        if depth > 0 and values:  # PyTorch wraps most of what it is given.
            closures = list(map(attrgetter("__closure__"), functions))
            cells = chain.from_iterable(compress(closures, closures))
            wrapped = gc.get_referents(*self._new(chain(cells, groups[_WRAPPER])))
            self.examine(wrapped, are_methods, depth - 1)
            self.examine(gc.get_referents(*self._new(groups[_METHOD])), True, depth - 1)
        return groups


def _class_name(kind: type) -> str:
    return f"{kind.__module__}.{kind.__qualname__}"


def searched_modules() -> dict[str, ModuleType]:
    return {
        name: module
        for name, module in sys.modules.copy().items()
        if name.partition(".")[0] == "torch" and not name.startswith(_UNSEARCHED)
    }


def foreign_hooks() -> Counter[str]:
    """In how many places each is."""
    modules = searched_modules()
    search = _Search()
    search.run([module for name, module in modules.items() if name.startswith(_COMPILER)], _DEPTH)
    search.run(list(modules.values()), 1)
    return search.found


def any_holds_foreign(modules: Iterable[ModuleType]) -> bool:
    search = _Search()
    search.run(list(modules), 1)
    return bool(search.found)


def foreign_among(options: dict[str, Any]) -> list[str]:
    """A back end of the program's may give AOTAutograd its own compilers or partitioner."""
    search = _Search()
    values = [getattr(each, "compiler_fn", each) for each in options.values()]
    search.examine(values, False, 2 * _WRAPPINGS)
    return sorted(search.found)


def operator_tables() -> dict[Any, Any]:
    """A program can also change how an operator is compiled without giving code of its own."""
    tables = {
        "lowering": sys.modules["torch._inductor.lowering"].lowerings,
        "decomposition": sys.modules["torch._inductor.decomposition"].decompositions,
    }
    entries: dict[Any, Any] = {
        (title, operator): function
        for title, table in tables.items()
        for operator, function in table.copy().items()
    }
    kernels = sys.modules["torch.library"]._impls.copy()
    entries.update((("kernel", name), None) for name in kernels if name.startswith("aten/"))
    return entries


def digest_of_table(entries: dict[Any, Any]) -> str:
    def name_of(thing: Any) -> str:
        if type(thing) is str or type(thing).__module__ == "torch._ops":
            return str(thing)
        return str(getattr(thing, "__qualname__", ""))

    def line(key: Any, function: Any) -> str:
        return " ".join(map(name_of, (*key, function) if type(key) is tuple else (key, function)))

    lines = sorted(line(*entry) for entry in entries.items())
    return hashlib.sha256(ascii(lines).encode()).hexdigest()
