#!/usr/bin/env python3
"""Times programs that use Triton's autotuner, and compares the kernels that they choose.

Needs a GPU, and a Python with PyTorch and Triton. Timings disturb each other, so nothing runs side
by side. Each program checks its own results.
"""

import argparse
import json
import os
import shutil
import statistics
import sys
import time
from dataclasses import dataclass
from pathlib import Path

from compare import Bench, new_bench

# Runs the program, and notes each tuning's times and how often a GPU timer was read.
WATCHER = """
import json, runpy, sys, torch
from triton.runtime.autotuner import Autotuner
tunings, readings, elapsed_time = {}, [], torch.cuda.Event.elapsed_time
torch.cuda.Event.elapsed_time = lambda *events: readings.append(1) or elapsed_time(*events)
def note(tuner, times):
    vars(tuner)["times"] = times
    problem = f"{tuner.base_fn.__name__} {list(tuner.cache)[-1]}"
    tunings[problem] = {str(config): each[0] for config, each in times.items()}
Autotuner.configs_timings = property(lambda tuner: tuner.times, note)
runpy.run_path(sys.argv[1], run_name="__main__")
print(json.dumps([tunings, len(readings)]))
"""


@dataclass
class Run:
    seconds: float
    tunings: dict[str, dict[str, float]]
    readings: int
    summary: str


def run(bench: Bench, program: Path, home: Path, *flags: str) -> Run:
    command = [sys.executable, "-c", WATCHER, str(program)]
    start = time.perf_counter()
    done = bench.call([bench.cubind, "run", *flags, "--", *command] if flags else command, home)
    seconds = time.perf_counter() - start
    tunings, readings = json.loads(done.stdout.splitlines()[-1])
    said = "".join(line for line in done.stderr.splitlines() if line.startswith("cubind:"))
    return Run(seconds, tunings, readings, said)


def slowness(chooser: Run, judge: Run) -> str:
    """How long one run's winners took in another run, over that run's own."""
    ratios = []
    for problem, times in judge.tunings.items():
        own = chooser.tunings[problem]
        ratios.append(times[min(own, key=own.__getitem__)] / min(times.values()))
    return f"mean {statistics.geometric_mean(ratios):.4f} x, worst {max(ratios):.4f} x"


def measure(cubind: str, program: Path, repeats: int) -> None:
    with new_bench(cubind) as bench:
        first = run(bench, program, bench.emptied_home(), "--summary")
        home = bench.fresh_home()
        cold = run(bench, program, home)
        print(f"{program.name}: plain cold {cold.seconds:.1f} s, {len(cold.tunings)} tunings")
        print(f"  first run {first.seconds:.1f} s, {first.seconds / cold.seconds:.3f} x")
        print(f"    {first.summary}", flush=True)

        flags = ("--summary", "--fail-on-miss")
        pairs = [
            (run(bench, program, home), run(bench, program, bench.emptied_home(), *flags))
            for _ in range(repeats)
        ]
        warm, second = (statistics.median(each.seconds for each in runs) for runs in zip(*pairs))
        print(f"  plain warm {warm:.2f} s, {pairs[0][0].readings} timer readings")
        readings = sum(pair[1].readings for pair in pairs)
        print(f"  emptied home {second:.2f} s, {second / warm:.3f} x, {readings} timer readings")
        print(f"    {pairs[0][1].summary}", flush=True)

        for timings in home.glob("**/*.autotune.json"):
            timings.unlink()
        again = run(bench, program, home)
        for name, chooser, judge in (
            ("cubind's winners in the cold run", first, cold),
            ("another plain run's winners in the cold run", again, cold),
            ("cubind's winners in that other run", first, again),
            ("the cold run's winners in that other run", cold, again),
        ):
            print(f"  {name}: {slowness(chooser, judge)}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cubind", default="cubind", help="the command to measure")
    parser.add_argument("--repeats", type=int, default=3, help="warm runs of each kind")
    parser.add_argument("programs", nargs="+", type=Path, help="Python files, as triton_app.py")
    options = parser.parse_args()
    cubind = os.path.abspath(shutil.which(options.cubind) or options.cubind)
    for program in options.programs:
        measure(cubind, program.resolve(), options.repeats)


if __name__ == "__main__":
    main()
