"""Keeps the graphs of torch.compile: AOTAutograd's, and the FX graphs that Inductor compiles.

PyTorch looks in its own folder first. On a miss, a graph that cubind has is put into that folder,
and PyTorch looks again. So it checks the guards and loads the graph as it always does.
"""

from __future__ import annotations

import contextlib
import functools
import re
import sys
from types import ModuleType
from typing import Any, Callable

import _cubind_deposits as deposits
import _cubind_torch_backward as backward
import _cubind_witness
from _cubind_torch_compile import AOT, FX, TOOL, UNKNOWN, Compile, Family, folders

_OLDEST, _NEWEST = (2, 8), (2, 16)


def _is_known() -> bool:
    version = tuple(map(int, re.findall(r"\d+", sys.modules["torch"].__version__)[:2]))
    return _OLDEST <= version <= _NEWEST


def _is_caching() -> bool:
    config = sys.modules["torch._inductor.config"]
    return bool(config.fx_graph_cache and not config.force_disable_caches)


def _start(kind: str, module: Any, inputs: Any, options: dict[str, Any]) -> Compile | None:
    if kind == AOT:
        # PyTorch caches nothing for the other back ends.
        compiler = type(options.get("fw_compiler")).__name__
        if compiler != "SerializableAOTDispatchCompiler" or not _is_known():
            return None
    if not _is_caching():
        return None
    if not _is_known() or len(folders) < 2:
        raise NotImplementedError
    for callback in _cubind_witness.CALLBACKS:  # Dynamo would compile them.
        sys.modules["torch._dynamo.eval_frame"].skip_code(callback.__code__)
    return Compile(kind, module, inputs, options)


def _adapt_compiler(kind: str, name: str, owner: ModuleType) -> None:
    compile_graph = getattr(owner, name)

    @functools.wraps(compile_graph)
    def served(module: Any, example_inputs: Any, *rest: Any, **options: Any) -> Any:
        work = functools.partial(compile_graph, module, example_inputs, *rest, **options)
        try:
            compile = _start(kind, module, example_inputs, options)
        except Exception:
            compile = None
            deposits.report_passed(TOOL, UNKNOWN, "a graph")
            if outer := Compile.current():
                outer.decline(None)
        return compile.run(work) if compile else work()

    setattr(owner, name, served)


def _adapt_cache(kind: str, name: str, owner: ModuleType) -> None:
    if not _is_known():
        return
    cache = getattr(owner, name)
    find: Callable[..., Any] = cache.find_guarded_entry
    write: Callable[[str, bytes], None] = cache._write_to_local_cache

    def find_or_ask(key: str, local: bool, remote: Any, *rest: Any, **named: Any) -> Any:
        def look(in_folder: bool) -> Any:
            return find(key, local and in_folder, remote, *rest, **named)

        compile = Compile.current()
        return compile.find(kind, key, look, remote is not None) if compile else look(True)

    def keep(key: str, content: bytes) -> None:
        if kind == AOT:
            Family.current().keep(key, content)
        elif compile := Compile.current():
            compile.note_written(key, content)

    def write_and_keep(key: str, content: bytes) -> None:
        write(key, content)
        with contextlib.suppress(Exception):
            sys.modules["torch"]._disable_dynamo(keep)(key, content)

    cache.find_guarded_entry = staticmethod(find_or_ask)
    cache._write_to_local_cache = staticmethod(write_and_keep)
    folders[kind] = (cache, write)


def _adapt_inductors_cache(owner: ModuleType) -> None:
    make_key = owner.compiled_fx_graph_hash

    @functools.wraps(make_key)
    def make_whole_key(*arguments: Any, **keywords: Any) -> Any:
        key, *rest = make_key(*arguments, **keywords)
        compile = Compile.current()
        return (backward.completed_key(key) if compile and compile.is_backward else key, *rest)

    if _is_known():
        vars(owner)["compiled_fx_graph_hash"] = make_whole_key
        _adapt_cache(FX, "FxGraphCache", owner)


ADAPTERS = {
    "torch._dynamo.backends.common": functools.partial(
        _adapt_compiler, AOT, "aot_module_simplified"
    ),
    "torch._inductor.compile_fx": functools.partial(_adapt_compiler, FX, "_compile_fx_inner"),
    "torch._functorch._aot_autograd.autograd_cache": functools.partial(
        _adapt_cache, AOT, "AOTAutogradCache"
    ),
    "torch._inductor.codecache": _adapt_inductors_cache,
}
