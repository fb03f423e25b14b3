"""Keeps the times that Inductor takes of its candidates on a GPU. It then chooses as it did.

Inductor compiles its candidates side by side already, and looks in its own folder first.
"""

from __future__ import annotations

import contextlib
import copy
import functools
import importlib
import math
import os
import sys
import time
from types import ModuleType
from typing import Any, Callable, Iterable, Iterator

import _cubind_choices as choices
import _cubind_deposits as deposits


class _Table:
    """The stored times of one problem's candidates, by their names."""

    def __init__(self, choice: choices.Choice) -> None:
        self._choice = choice
        found = choice.find()
        self.times: dict[str, float] = {}
        with contextlib.suppress(AttributeError, TypeError, ValueError):
            times = {name: float(value) for name, value in found.items()}
            self.times = {} if any(map(math.isnan, times.values())) else times

    def has(self, names: Iterable[str]) -> bool:
        return all(name in self.times for name in names)

    @contextlib.contextmanager
    def timing(self) -> Iterator[dict[str, float]]:
        """What is put into the dictionary is stored, unless every candidate has failed."""
        start = time.monotonic()
        self.times = {}
        with deposits.turn(deposits.TIMING):
            yield self.times
        if any(map(math.isfinite, self.times.values())):
            self._choice.keep(self.times, self.times.items(), time.monotonic() - start)


def _choice(
    name: str, source: str, *terms: str, device: int | None = None
) -> choices.Choice | None:
    """None where nothing is to be kept, as in a process of Inductor's pool, which has no GPU."""
    torch, config = sys.modules["torch"], importlib.import_module("torch._inductor.config")
    if not torch.version.cuda or not torch.cuda.is_initialized():
        return None
    if config.force_disable_caches or not config.autotune_local_cache:
        return None
    gpu = torch.cuda.get_device_properties(device)
    build = importlib.import_module("torch._inductor.codecache").torch_key().hex()
    terms = (f"PyTorch's digest={build}", *choices.gpu_terms(gpu), *terms)
    return _one_choice(name, f"sm_{gpu.major}{gpu.minor}", terms, source)


# Inductor comes back to a problem several times, and cubind is asked once.
_one_choice = functools.lru_cache(None)(choices.Choice)
_one_table = functools.lru_cache(None)(_Table)


def _table(name: str, source: str, *terms: str, device: int | None = None) -> _Table | None:
    choice = _choice(name, source, *terms, device=device)
    return _one_table(choice) if choice else None


@contextlib.contextmanager
def _standing_in(owner: Any, name: str, function: Any) -> Iterator[None]:
    setattr(owner, name, function)
    try:
        yield
    finally:
        vars(owner).pop(name, None)


def _wrap(owner: Any, name: str, prepare: Callable[..., Any], serve: Any = None) -> None:
    """`serve` is given what `prepare` gives, and the method. If that is None, the method runs."""
    method = getattr(owner, name)

    @functools.wraps(method)
    def served(*arguments: Any, **keywords: Any) -> Any:
        prepared = None
        try:
            prepared = prepare(*arguments, **keywords)
        except Exception:
            deposits.report_passed(choices.TOOL, "unknown version of PyTorch")
        if prepared is None:
            return method(*arguments, **keywords)
        return serve(prepared, method, *arguments, **keywords)

    setattr(owner, name, served)


# Pointwise kernels, reductions, and the program's own Triton kernels in a graph.


def _name_of(config: Any) -> str:
    return ", ".join(f"{name}={value}" for name, value in sorted(config.all_kwargs().items()))


def _kernel_table(kernel: Any, *terms: str) -> _Table | None:
    """The file is named after the kernel's source, which has its sizes and Triton's digest."""
    if kernel.device_props.type != "cuda" or not kernel.filename:
        return None
    name = kernel.inductor_meta.get("kernel_name", "a kernel")
    return _table(name, os.path.basename(kernel.filename), *terms, device=kernel.device_props.index)


def _candidates_table(kernel: Any, *_arguments: Any, **_keywords: Any) -> _Table | None:
    return _kernel_table(kernel)


def _drop_losers(kernel: Any, warm_cache_only: bool = False, *_rest: Any, **_named: Any) -> None:
    """Before they are loaded, and before they are compiled unless the pool has done that."""
    configs = [each.config for each in kernel.compile_results] or kernel.configs or ()
    if warm_cache_only or kernel.launchers or len(configs) < 2:
        return
    table, names = _candidates_table(kernel), list(map(_name_of, configs))
    if (
        table
        and table.has(names)
        and (best := min(table.times, key=table.times.__getitem__)) in names
    ):
        place = slice(names.index(best), names.index(best) + 1)
        kernel.compile_results = kernel.compile_results[place]
        kernel.configs = kernel.configs and kernel.configs[place]


def _time_candidates(table: _Table, time_all: Any, kernel: Any, *rest: Any, **named: Any) -> Any:
    if table.has([_name_of(each.config) for each in kernel.launchers]):
        with _standing_in(
            kernel, "bench", lambda each, *_, **__: table.times[_name_of(each.config)]
        ):
            return time_all(kernel, *rest, **named)
    with table.timing() as times:
        timings = time_all(kernel, *rest, **named)
        times.update((_name_of(each.config), float(value)) for each, value in timings.items())
    return timings


def _descent_table(kernel: Any, launcher: Any, *_arguments: Any, **_keywords: Any) -> Any:
    return _kernel_table(kernel, f"search from={_name_of(launcher.config)}")


def _config_named(name: str, start: Any) -> Any:
    """The search changes numbers alone."""
    config = copy.deepcopy(start)
    for field, text in (setting.split("=", 1) for setting in name.split(", ")):
        if text != str(start.all_kwargs()[field]):
            (config.kwargs if field in config.kwargs else vars(config))[field] = int(text)
    return config


def _descend(table: _Table, descend: Any, kernel: Any, *rest: Any, **named: Any) -> Any:
    """Coordinate descent makes its candidates as it goes, so only its end is stored."""
    search = kernel.coordesc_tuner.autotune

    def served_search(try_config: Any, start: Any, *more: Any, **keywords: Any) -> Any:
        with contextlib.suppress(Exception):
            ((name, milliseconds),) = table.times.items()
            best = _config_named(name, start)
            with _standing_in(kernel, "bench", lambda *_, **__: milliseconds):
                try_config(best)
            return best
        with table.timing() as times:
            best = search(try_config, start, *more, **keywords)
            milliseconds = kernel.coordesc_tuner.lookup_in_cache(best)
            times[_name_of(best)] = float(milliseconds or 0)
        return best

    with _standing_in(kernel.coordesc_tuner, "autotune", served_search):
        return descend(kernel, *rest, **named)


def _adapt_kernels(heuristics: ModuleType) -> None:
    tuner = heuristics.CachingAutotuner
    _wrap(tuner, "precompile", _drop_losers)
    _wrap(tuner, "benchmark_all_configs", _candidates_table, _time_candidates)
    _wrap(tuner, "coordinate_descent_tuning", _descent_table, _descend)
    if choices.retunes():
        heuristics.AutotuneCache.read_best = lambda *_arguments, **_keywords: None


# Templates: matrix products, convolutions and FlexAttention.


def _template_name(candidate: Any) -> str:
    return f"{getattr(candidate, 'description', '')} ({candidate.hash_key()})".strip()


def _template_table(
    _cache: Any, candidates: Any, op: str, inputs: str, benchmark: Any, **named: Any
) -> _Table | None:
    # All ranks time a collective together, or none does.
    if "'cuda'" not in inputs or sys._getframe(2).f_locals.get("is_collective"):
        return None
    products = sys.modules["torch"].backends.cuda.matmul
    table = _table(
        op,
        "\n".join(map(_template_name, candidates)),
        f"problem={op} of {inputs}",
        f"size hint={named.get('hint_override')}",
        f"precision={getattr(products, 'fp32_precision', None) or products.allow_tf32}",
    )
    # Without a timer, Inductor only wants to know whether it must compile the candidates.
    return table if benchmark or (table and table.has(map(_template_name, candidates))) else None


def _time_templates(
    table: _Table,
    look_up: Any,
    cache: Any,
    candidates: Any,
    op: str,
    inputs: str,
    benchmark: Any,
    **named: Any,
) -> Any:
    def stored_or_timed(wanted: Any) -> Any:
        if table.has(map(_template_name, wanted)):
            return {each: table.times[_template_name(each)] for each in wanted}
        with table.timing() as times:
            timings = benchmark(wanted)
            times.update((_template_name(each), float(ms)) for each, ms in timings.items())
        return timings

    return look_up(cache, candidates, op, inputs, stored_or_timed, **named)


# Whether to pad a product's inputs, and whether to fuse a kernel with its neighbour.


def _time_fusion(
    table: _Table, run: Any, scheduling: Any, module: Any, *rest: Any, **named: Any
) -> Any:
    if table.has(["fused"]):
        return table.times["fused"], module.__file__
    with table.timing() as times:
        result = run(scheduling, module, *rest, **named)
        times["fused"] = float(result[0])
    return result


def _fusion_table(_scheduling: Any, module: Any, *_rest: Any, **_named: Any) -> _Table | None:
    return _table("a fusion", os.path.basename(module.__file__), "problem=fusion")


def _adapt_fusions(codegen: ModuleType) -> None:
    _wrap(codegen.TritonScheduling, "benchmark_codegened_module", _fusion_table, _time_fusion)


def _adapt_padding(padding: ModuleType) -> None:
    def choice_of(key: str, *_value: Any) -> choices.Choice | None:
        return _choice("padding", "", f"problem={key}")

    def get(choice: choices.Choice, own: Any, key: str) -> Any:
        pads = own(key)
        if pads is None:
            pads = choice.find()
        return pads if isinstance(pads, bool) else None

    def put(choice: choices.Choice, own: Any, key: str, pads: bool) -> None:
        choice.keep(bool(pads), (), 0.0)
        own(key, pads)

    _wrap(padding, "get_cached_should_pad", choice_of, get)
    _wrap(padding, "set_cached_should_pad", choice_of, put)


def _adapt_templates(caches: ModuleType) -> None:
    _wrap(caches.PersistentCache, "lookup", _template_table, _time_templates)
    if choices.retunes():
        caches.CacheBase.get_local_cache = lambda _cache: {}


ADAPTERS = {
    "torch._inductor.runtime.triton_heuristics": _adapt_kernels,
    "torch._inductor.codecache": _adapt_templates,
    "torch._inductor.codegen.triton": _adapt_fusions,
    "torch._inductor.fx_passes.pad_mm": _adapt_padding,
}
