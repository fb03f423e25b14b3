"""A program that knows nothing of cubind, and tunes Triton kernels. It needs no GPU.

Triton's driver here only names a target, and each call is a warm-up, which compiles and launches
nothing. So the timer ranks a kernel by the size of its code. It prints what it saw as JSON.

Usage: tuning_program.py STEP [NAME=JSON]..., where the names are those of OPTIONS.
"""

import json
import mmap
import os
import sys
import threading
import time
import types
from pathlib import Path

import triton
import triton.language as tl
from triton.backends.compiler import GPUTarget
from triton.runtime.autotuner import Autotuner

OPTIONS = {"gpu": ["H100", 132, 80], "sizes": [1000], "blocks": [1024, 64, 512], "limit": 4096}
OPTIONS |= {"shift": 0, "keeps": False}
OPTIONS |= {name: json.loads(text) for name, text in (w.split("=", 1) for w in sys.argv[2:])}
# Triton's own key has no value that is read through a module.
constants = types.ModuleType("constants")
constants.LIMIT, constants.FACTOR = tl.constexpr(OPTIONS["limit"]), tl.constexpr(1)
seen = {"timed": [], "events": [], "compiled_here": 0}
made = []


class TargetOnly:
    def get_current_device(self):
        return 0

    def get_current_stream(self, device):
        return 0

    def get_current_target(self):
        return GPUTarget("cuda", 80, 32)

    def get_device_interface(self):
        return self

    def get_device_properties(self, device):
        names = ("name", "multi_processor_count", "total_memory")
        return types.SimpleNamespace(**dict(zip(names, OPTIONS["gpu"])))


class Array:
    dtype = tl.float32

    def data_ptr(self):
        return 256

    def zero_(self):
        seen["events"].append("zeroed")


@triton.jit
def scale(values, size, BLOCK: tl.constexpr, SHIFT: tl.constexpr):
    tl.static_assert(BLOCK <= constants.LIMIT)
    at = values + tl.arange(0, BLOCK)
    tl.store(at, tl.exp(tl.load(at, tl.arange(0, BLOCK) < size)) * constants.FACTOR + SHIFT)


@triton.jit
def talk(values, size, BLOCK: tl.constexpr, SHIFT: tl.constexpr):
    tl.static_print("front end", BLOCK)


def children():
    return [
        text
        for task in Path("/proc/self/task").glob("*")
        if (text := (task / "children").read_text())
    ]


def watch(frame, event, value):
    if event == "call" and frame.f_code.co_name == "make_cubin":
        seen["compiled_here"] += 1
    if event == "return" and frame.f_code.co_name == "run" and hasattr(value, "asm"):
        made.append(value)


def timer(call, quantiles):
    assert not children(), "a compile runs during the timing"
    seen["timed"].append(None)
    sys.setprofile(watch)
    try:
        call()
    finally:
        sys.setprofile(None)
    size = seen["timed"][-1] = len(made[-1].asm["ptx"].partition(".section")[0])
    return [size, size - 1, size + 1]


def tuner_of(kernel, kind=Autotuner, hook=None, **more):
    configs = [triton.Config({"BLOCK": block}, pre_hook=hook) for block in OPTIONS["blocks"]]
    if OPTIONS["keeps"]:
        more["cache_results"] = True
    names = kernel.arg_names
    return kind(kernel, names, configs, ["size"], ["values"], None, do_bench=timer, **more)


def tune(tuner, **keywords):
    for size in OPTIONS["sizes"]:
        kernel = tuner.run(Array(), size, grid=(1,), warmup=True, **keywords)
    seen["winner"] = tuner.best_config.kwargs["BLOCK"]
    seen["code"] = kernel.asm["ptx"]


def simple():
    tune(tuner_of(scale), SHIFT=OPTIONS["shift"])


def largest():
    class Reversed(Autotuner):
        def _bench(self, *arguments, config, **keywords):
            seen["events"].append(config.kwargs["BLOCK"])
            times = super()._bench(*arguments, config=config, **keywords)
            return [1 / each if each < float("inf") else each for each in times]

    tune(tuner_of(scale, Reversed), SHIFT=0)


def own_loop():
    class Own(Autotuner):
        def run(self, *arguments, **keywords):
            self.nargs = dict(zip(self.arg_names, arguments))
            times = {c: self._bench(*arguments, config=c, **keywords) for c in self.configs}
            self.best_config = min(times, key=times.get)
            return self.fn.run(*arguments, **keywords, **self.best_config.all_kwargs())

    tune(tuner_of(scale, Own), SHIFT=0)


def heuristic():
    def shift(arguments):
        seen["events"].append(arguments["BLOCK"])
        return arguments["BLOCK"] // 64

    tune(tuner_of(triton.heuristics({"SHIFT": shift})(scale)))


def hooks():
    """They reach outside the process in three ways, and change what the kernel reads."""
    shared, log = mmap.mmap(-1, 1), Path(os.environ["HOME"], "log")
    descriptor = os.open(log, os.O_WRONLY | os.O_CREAT | os.O_APPEND)

    def hook(arguments):
        constants.FACTOR = tl.constexpr(constants.FACTOR.value + 1)
        os.write(descriptor, b"descriptor ")
        if arguments["BLOCK"] == 64:
            shared[0] += 1
        with log.open("a") as file:
            file.write("file ")

    scale.add_pre_run_hook(lambda *_, **keywords: print("run", keywords["BLOCK"]))
    tune(tuner_of(scale, hook=hook), SHIFT=0)
    seen["events"] += [shared[0], log.read_text()]


def talking():
    tune(tuner_of(talk), SHIFT=0)


def held_lock():
    """A copy made by a fork has the lock, but not the thread that would release it."""
    lock, parent = threading.Lock(), os.getpid()
    lock.acquire()

    def shift(arguments):
        return 0 if os.getpid() == parent else lock.acquire()

    tune(tuner_of(triton.heuristics({"SHIFT": shift})(scale)))


def broken():
    try:
        tune(tuner_of(scale), SHIFT=0)
    except triton.CompilationError as error:
        seen["error"] = str(error)


def ranks():
    """Waits until the file `go` exists."""
    Path(f"ready-{os.getpid()}").touch()
    while not Path("go").exists():
        time.sleep(0.01)
    simple()


triton.runtime.driver.set_active(TargetOnly())
globals()[sys.argv[1]]()
print(json.dumps(seen))
