"""Keeps the autotuner's choices, and compiles its candidates side by side before it times them.

Triton's own loop still asks for each candidate's time, picks the least, and zeroes the arguments.
Only the answers are stood in for, so a launch that needs no tuning runs none of this.
"""

from __future__ import annotations

import contextlib
import functools
import hashlib
import math
import os
import sys
import threading
import time
import weakref
from types import FrameType, FunctionType, ModuleType
from typing import Any, Callable

import _cubind_choices as choices
import _cubind_copies as copies
import _cubind_deposits as deposits
from _cubind_deposits import Declined
from _cubind_triton_settings import identity, setting_terms


class _Thread(threading.local):
    def __init__(self) -> None:
        # Those that cubind is tuning. A timer or a hook may launch another kernel that is tuned.
        self.tuners: list[Any] = []
        # What Triton's loop has yet to ask for, as the call's arguments, the candidate and its time.
        self.times: list[tuple[Any, ...]] = []

    def has_time_for(self, tuner: Any, config: Any) -> bool:
        return any(each is config and call is tuner.nargs for call, each, _ in self.times[:1])


_thread = _Thread()
# For each tuner, the kernels that this process has compiled. Other sizes often need the same.
_compiled: weakref.WeakKeyDictionary[Any, set[str]] = weakref.WeakKeyDictionary()


def _described(value: Any) -> str:
    """As repr, but the same in every process."""
    if isinstance(value, (tuple, list)):
        return f"({', '.join(map(_described, value))})"
    if hasattr(value, "data_ptr"):
        return f"{value.dtype}{list(getattr(value, 'shape', ()))}"
    if hasattr(value, "cache_key"):
        return str(value.cache_key)
    if isinstance(value, functools.partial):
        return _described((value.func, value.args, sorted(value.keywords.items())))
    return getattr(value, "__qualname__", None) or repr(value).partition(" at 0x")[0]


def _kind_of(value: Any, is_specialized: bool) -> str:
    """Roughly what the code is compiled for. Where it is too coarse, a choice is still checked."""
    if isinstance(value, tuple):
        return f"({', '.join(_kind_of(each, is_specialized) for each in value)})"
    kind = str(getattr(value, "dtype", type(value).__name__))
    number = value.data_ptr() if hasattr(value, "data_ptr") else value
    if not is_specialized or not isinstance(number, int):
        return kind
    return "1" if number == 1 else kind + ("" if number % 16 else ", aligned")


def _name_of(config: Any) -> str:
    settings = {**config.all_kwargs(), "pre_hook": config.pre_hook}
    return ", ".join(f"{k}={_described(v)}" for k, v in settings.items() if v is not None)


def _knob(path: str) -> Any:
    knobs: Any = sys.modules.get("triton.knobs")
    return functools.reduce(lambda group, name: getattr(group, name, None), path.split("."), knobs)


def _milliseconds(timing: Any) -> float:
    """A timer gives a number, or several of which the first counts most."""
    return float(timing[0] if isinstance(timing, (list, tuple)) else timing)


class _Round:
    """One tuning of one kernel, for the arguments of one call."""

    def __init__(self, tuner: Any, loop: FrameType, arguments: Any, keywords: Any) -> None:
        self._tuner, self._arguments, self._keywords = tuner, arguments, keywords
        self.configs = list(loop.f_locals["pruned_configs"])
        self._names = list(map(_name_of, self.configs))
        self._is_copy = False
        self._jit_class = sys.modules["triton.runtime.jit"].JITFunction
        self._kernel = tuner.fn
        while not isinstance(self._kernel, self._jit_class):
            if not hasattr(self._kernel, "fn"):
                raise Declined("Triton interprets the kernel")
            if hasattr(self._kernel, "configs"):
                raise Declined("one autotuner wraps another")
            self._kernel = self._kernel.fn

        self._driver = driver = sys.modules["triton.runtime.driver"].driver.active
        self._device, self._target = driver.get_current_device(), driver.get_current_target()
        if self._target.backend != "cuda":
            raise Declined("a backend of Triton other than NVIDIA's")
        backend = sys.modules["triton.compiler.compiler"].make_backend(self._target)
        ptxas = hashlib.sha256(backend.hash().encode()).hexdigest()
        code = [f"Triton's digest={identity()}", f"ptxas's digest={ptxas}", *setting_terms()]
        code += self._argument_terms()
        self._source = self._kernel.cache_key
        self._code = hashlib.sha256(ascii((self._source, code)).encode()).hexdigest()
        do_bench = vars(tuner).get("_do_bench", vars(tuner).get("do_bench"))
        timer = (do_bench, tuner.num_warmups, tuner.num_reps, tuner.use_cuda_graph)
        self._terms = [
            *code,
            f"problem={_described(loop.f_locals['key'])}",
            f"candidates={'; '.join(self._names)}",
            f"timer={_described(timer)}",
        ]

    def _argument_terms(self) -> list[str]:
        parameters = {each.name: each for each in self._kernel.params}
        terms = []
        for name, value in sorted({**self._tuner.nargs, **self._keywords}.items()):
            parameter = parameters.get(name)
            if parameter and not parameter.is_constexpr:
                terms.append(f"{name}={_kind_of(value, not parameter.do_not_specialize)}")
            elif name != "grid":
                terms.append(f"{name}={_described(value)}")
        return terms

    def times(self) -> list[Any]:
        """What the tuner's timer gave for each candidate, now or in an earlier run."""
        choice = self._choice()
        if stored := self._usable(choice and choice.find()):
            return stored
        start = time.monotonic()
        with contextlib.suppress(Exception):
            if len(_thread.tuners) == 1:  # Otherwise this is in the middle of a timing.
                self._compile_side_by_side()
        with deposits.turn(deposits.TIMING):
            tuner, arguments, keywords = self._tuner, self._arguments, self._keywords
            times = [tuner._bench(*arguments, config=each, **keywords) for each in self.configs]
        with contextlib.suppress(TypeError, ValueError):  # A timer may give anything that sorts.
            firsts = list(zip(self._names, map(_milliseconds, times)))
            if choice and any(math.isfinite(first) for _, first in firsts):
                choice.keep(list(zip(self._names, times)), firsts, time.monotonic() - start)
        return times

    def _choice(self) -> choices.Choice | None:
        name = self._kernel.__name__
        try:
            gpu = self._driver.get_device_interface().get_device_properties(self._device)
            terms = self._terms + choices.gpu_terms(gpu)
        except Exception:
            deposits.report_passed(choices.TOOL, "Triton's driver does not name its GPU", name)
            return None
        return choices.Choice(name, f"sm_{self._target.arch}", terms, self._source)

    def _usable(self, stored: Any) -> list[Any] | None:
        """The stored times, if they are of today's candidates and the winner takes this call."""
        try:
            names, times = zip(*stored)
            if list(names) != self._names or any(math.isnan(_milliseconds(t)) for t in times):
                return None
            winner = self.configs[times.index(min(times))]
            keywords = {**self._keywords, **winner.all_kwargs()}
            if winner.pre_hook:
                winner.pre_hook({**self._tuner.nargs, **keywords})
            # Triton compiles and loads a kernel for an empty grid, and launches nothing.
            self._tuner.fn.run(*self._arguments, **{**keywords, "grid": (0,)})
        except Exception:
            return None
        return list(times)

    def _compile_side_by_side(self) -> None:
        done = _compiled.setdefault(self._tuner, set())
        mode = getattr(sys.modules.get("triton.runtime._async_compile"), "active_mode", None)
        manager = _knob("cache.manager_class") or os.environ.get("TRITON_CACHE_MANAGER")
        if manager or (mode and mode.get()):
            return
        # With fewer warps each thread has more code, which takes longer to compile.
        jobs = [
            copies.Job(self._code + name, functools.partial(self._compile, config))
            for name, config in sorted(zip(self._names, self.configs), key=lambda c: c[1].num_warps)
            if self._code + name not in done
        ]
        done.update(job.claim for job in jobs)
        # Each copy would otherwise do this.
        __import__("triton.compiler.code_generator")
        copies.run_side_by_side(jobs)

    def _has_program_code(self) -> bool:
        """Whether any runs between the tuner and the compiler, where it can change what is read."""
        tuner, kernel = self._tuner, self._kernel
        return bool(
            tuner.fn is not kernel
            or getattr(kernel.run, "__func__", None) is not self._jit_class.run
            or type(tuner)._bench is not sys.modules["triton.runtime.autotuner"].Autotuner._bench
            or tuner.user_defined_pre_hook
            or tuner.user_defined_post_hook
            or any(config.pre_hook for config in self.configs)
            or kernel.pre_run_hooks
            or getattr(kernel, "cache_hook", None)
            or _knob("runtime.jit_cache_hook")
        )

    def _compile(self, config: Any) -> copies.Job:
        """In a copy of the program, which has no GPU."""
        kernel, driver = self._kernel, self._driver
        if not self._is_copy:
            self._prepare_copy()
        calls: list[Any] = []
        kernel.run = lambda *arguments, **keywords: calls.append((arguments, keywords))
        keywords = {**self._keywords, **config.all_kwargs()}
        with copies.confined():
            with contextlib.suppress(Exception):  # As a rule, it has used the GPU.
                if config.pre_hook:
                    config.pre_hook({**self._tuner.nargs, **keywords})
            self._tuner.fn.run(*self._arguments, **keywords)
        arguments, keywords = calls[0]
        made = self._jit_class.run(kernel, *arguments, **{**keywords, "warmup": True})

        def build_launcher() -> None:
            driver.launcher_cls(made.src, made.metadata)

        return copies.Job(self._code, build_launcher)

    def _prepare_copy(self) -> None:
        """A kernel goes into Triton's own folder only if the program would see no difference.

        Otherwise the program runs the front end again, and cubind serves it the stages after that.
        """
        self._is_copy = True
        manager_class = sys.modules["triton.runtime.cache"].FileCacheManager
        put_group, is_private = manager_class.put_group, self._has_program_code()
        manager_class.put_group = lambda *given: (
            is_private or copies.has_spoken() or put_group(*given)
        )
        self._kernel.pre_run_hooks = []
        self._kernel._call_hook = lambda *_arguments, **_keywords: None
        self._driver.get_current_device = lambda: self._device
        self._driver.get_current_target = lambda: self._target
        self._driver.get_current_stream = lambda _device=None: 0
        # A compiler that the program has changed is the program's own code.
        vars(deposits)["report_passed"] = lambda *_reason: sys.exit()


def _loop_of(frame: Any, run_code: object) -> FrameType | None:
    """The call of Autotuner.run that asks, if nothing of the program's lies in between."""
    while frame and frame.f_globals.get("__name__") == "triton.runtime.autotuner":
        if frame.f_code is run_code:
            return frame  # type: ignore[no-any-return]
        frame = frame.f_back
    return None


def _served(bench: Callable[..., Any], run_code: object) -> Callable[..., Any]:
    @functools.wraps(bench)
    def served_bench(tuner: Any, /, *arguments: Any, **keywords: Any) -> Any:
        if any(tuner is each for each in _thread.tuners):
            return bench(tuner, *arguments, **keywords)
        if not _thread.has_time_for(tuner, keywords.get("config")):
            tuning = _round_of(tuner, _loop_of(sys._getframe(1), run_code), arguments, keywords)
            if tuning is None:
                return bench(tuner, *arguments, **keywords)
            _thread.tuners.append(tuner)
            try:
                times = tuning.times()
            finally:
                _thread.tuners.pop()
            _thread.times = [(tuner.nargs, *each) for each in zip(tuning.configs, times)]
        return _thread.times.pop(0)[2]

    return served_bench


def _round_of(tuner: Any, loop: FrameType | None, arguments: Any, keywords: Any) -> _Round | None:
    name = getattr(getattr(tuner, "base_fn", None), "__name__", "a kernel")
    try:
        if loop is None:
            raise Declined("the program has its own loop over the candidates")
        keywords = dict(keywords)
        if keywords.pop("config") is next(iter(loop.f_locals["pruned_configs"])):
            return _Round(tuner, loop, arguments, keywords)
    except Declined as reason:
        deposits.report_passed(choices.TOOL, str(reason), name)
    except Exception:
        deposits.report_passed(choices.TOOL, "unknown version of Triton", name)
    return None


def _hide_own_timings() -> None:
    """Triton then times again, and writes over them."""
    manager_class = sys.modules["triton.runtime.cache"].FileCacheManager
    get_file = manager_class.get_file
    manager_class.get_file = lambda manager, name: (
        None if name.endswith(".autotune.json") else get_file(manager, name)
    )


def _adapt(autotuner: ModuleType) -> None:
    base = autotuner.Autotuner
    run_code = base.run.__code__
    if "_bench" not in vars(base):
        deposits.report_passed(choices.TOOL, "unknown version of Triton")
        return

    def serve(tuner_class: Any) -> None:
        if isinstance(vars(tuner_class).get("_bench"), FunctionType):
            tuner_class._bench = _served(tuner_class._bench, run_code)

    def serve_subclass(subclass: Any, /, **keywords: Any) -> None:
        super(base, subclass).__init_subclass__(**keywords)
        serve(subclass)

    serve(base)
    base.__init_subclass__ = classmethod(serve_subclass)
    if choices.retunes():
        _hide_own_timings()


ADAPTERS = {"triton.runtime.autotuner": _adapt}
