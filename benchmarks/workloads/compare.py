#!/usr/bin/env python3
"""Times unchanged GPU programs with and without `cubind run`, and prints the ratios.

Needs a GPU, nvcc, ninja, and a Python with CuPy, SciPy, PyTorch, Triton, JAX, numba-cuda and
cuda.core. The programs run side by side, each with a daemon and a cache of its own; so does each
plain run with its cubind run. That takes about 16 cores. On fewer, name one program at a time.
"""

import argparse
import importlib.util
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
import uuid
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import TypeVar

PROGRAMS = ["cupy", "torch", "numba", "cuda_core", "triton", "inductor", "nvcc", "jax", "extension"]
PROGRAMS += ["tuned"]
# They need flashinfer-python and transformers, so they run only when they are named.
OPTIONAL = ["flashinfer", "llm"]
PARTS = [*PROGRAMS, "attention", "changed", "ranks", "nvcc_ranks", "idle"]
# These use several cores each, so they run alone.
WIDE = ["inductor", "tuned", "llm", "nvcc", "jax"]
# A deposit is verified when it is a hit, so these are run twice.
DEPOSITING = ["triton", "inductor", "tuned", "llm", "nvcc", "jax", "extension", "flashinfer"]
# These are known to pass --fail-on-miss, and so also start from a pack.
PACKED = ["cupy", "nvcc", "triton", "inductor", "tuned", "llm", "jax", "flashinfer"]
RANKS = 8
# These would take a framework's cache out of the home folder, or cubind to another server.
UNSET = (
    "XDG_CACHE_HOME",
    "CUPY_CACHE_DIR",
    "CUDA_CACHE_PATH",
    "CUDA_CACHE_DISABLE",
    "PYTORCH_KERNEL_CACHE_PATH",
    "TRITON_CACHE_DIR",
    "TRITON_HOME",
    "TORCH_EXTENSIONS_DIR",
    "JAX_COMPILATION_CACHE_DIR",
    "CUBIND_SERVER",
    "CUBIND_SHARED_CACHE",
)

T = TypeVar("T")


def together(calls: Sequence[Callable[[], T]]) -> list[T]:
    with ThreadPoolExecutor(len(calls)) as pool:
        return list(pool.map(lambda call: call(), calls))


@dataclass
class Outcome:
    seconds: float
    summary: str


@dataclass
class Bench:
    """One cubind cache, and the home folders of the runs beside it."""

    cubind: str
    folder: Path
    variables: dict[str, str] = field(default_factory=dict)

    @property
    def cache(self) -> Path:
        return self.folder / "cache"

    def fresh_home(self) -> Path:
        return Path(tempfile.mkdtemp(prefix="home-", dir=self.folder))

    def emptied_home(self) -> Path:
        """As a new pod has it: at the last one's path, with nothing in it."""
        home = self.folder / "home"
        shutil.rmtree(home, ignore_errors=True)
        home.mkdir()
        return home

    def call(self, command: list[str], home: Path) -> subprocess.CompletedProcess[str]:
        environment = {name: value for name, value in os.environ.items() if name not in UNSET}
        environment.update(
            HOME=str(home), NUMBA_CACHE_DIR=str(home / "numba"), CUBIND_CACHE_DIR=str(self.cache)
        )
        environment["TORCHINDUCTOR_CACHE_DIR"] = str(home / "inductor")
        environment.update(self.variables)
        done = subprocess.run(
            command, env=environment, cwd=home, capture_output=True, text=True, check=False
        )
        if done.returncode != 0:
            raise RuntimeError(f"{' '.join(command)} exited with {done.returncode}:\n{done.stderr}")
        return done

    def run(self, program: str, home: Path, *flags: str) -> Outcome:
        """Runs plainly, or under `cubind run FLAGS`. Each program checks its own results."""
        command = [sys.executable, str(Path(__file__).resolve().parent / f"{program}_app.py")]
        if flags:
            command = [self.cubind, "run", *flags, "--", *command]
        start = time.perf_counter()
        errors = self.call(command, home).stderr.splitlines()
        said = [line for line in errors if line.startswith("cubind:")]
        return Outcome(time.perf_counter() - start, "\n".join(said))

    def jobs(self) -> int:
        stats = json.loads(self.call([self.cubind, "stats", "--json"], self.folder).stdout)
        return sum(int(stats[name]) for name in ("compiles", "links", "deposits"))

    def stop(self) -> None:
        self.call([self.cubind, "stop"], self.folder)


@contextmanager
def new_bench(cubind: str) -> Iterator[Bench]:
    with tempfile.TemporaryDirectory(prefix="cubind-bench-") as folder:
        bench = Bench(cubind, Path(folder))
        try:
            yield bench
        finally:
            bench.stop()


def compare(options: argparse.Namespace, program: str) -> str:
    seconds: dict[str, list[float]] = defaultdict(list)
    # Of pairs of runs, which the host slows down alike.
    ratios: dict[str, list[float]] = defaultdict(list)
    summaries: dict[str, str] = {}
    later_jobs = 0

    def pair(plain: Callable[[], Outcome], name: str, bench: Bench, *flags: str) -> None:
        under: Callable[[], Outcome] = partial(bench.run, program, bench.emptied_home(), *flags)
        if not options.in_turn:
            base, served = together([plain, under])
        elif len(seconds[name]) % 2:
            served, base = under(), plain()
        else:
            base, served = plain(), under()
        seconds["plain cold" if name == "first" else "plain warm"].append(base.seconds)
        seconds[name].append(served.seconds)
        ratios[name].append(served.seconds / base.seconds)
        summaries[name] = served.summary

    def pair_on_new_host(name: str, variables: dict[str, str], *flags: str) -> None:
        """Its cache is empty, and no daemon runs."""
        cache = {"CUBIND_CACHE_DIR": tempfile.mkdtemp(prefix="cache-", dir=bench.folder)}
        host = replace(bench, variables=variables | cache)
        try:
            pair(plain, name, host, *flags)
        finally:
            host.stop()

    for _ in range(options.rounds):
        with new_bench(options.cubind) as bench:
            plain = partial(replace(bench, variables={}).run, program, bench.fresh_home())
            if options.bucket:
                bench.variables["CUBIND_SHARED_CACHE"] = f"{options.bucket}/{uuid.uuid4()}"
            pair(plain, "first", bench, "--summary")
            pack = str(bench.folder / "app.pack")
            bench.call([options.cubind, "export", pack], bench.folder)
            jobs = bench.jobs()
            for _repeat in range(options.repeats):
                pair(plain, "second", bench, "--summary")
            later_jobs += bench.jobs() - jobs
            for _repeat in range(options.repeats):
                bench.stop()
                pair(plain, "second, daemon stopped", bench, "--summary")
                if program in PACKED:
                    flags = ("--summary", "--fail-on-miss")
                    pair_on_new_host("from a pack", {"CUBIND_PACKS": pack}, *flags)
                if options.bucket:
                    switches = {"CUBIND_ENABLE": "1", "CUBIND_SUMMARY": "1"}
                    pair_on_new_host("from a bucket", bench.variables | switches)
            if options.keep:
                bench.stop()
                shutil.copytree(bench.cache, options.keep / program, dirs_exist_ok=True)

    median = {name: statistics.median(values) for name, values in seconds.items()}
    lines = [program]
    for name, values in seconds.items():
        baseline = "plain cold" if name == "first" else "plain warm"
        ratio = f"{statistics.median(ratios[name]):.3f} x {baseline}" if name in ratios else ""
        if name in ratios and name != "first":
            ratio += f", {median[name] / median['plain cold']:.3f} x plain cold"
        each = " ".join(f"{value:.2f}" for value in values)
        lines.append(f"  {name:23}{median[name]:6.2f} s  {ratio:39} ({each})")
    lines.append(f"  compiles and links in second runs: {later_jobs}")
    lines += [f"  {name}: {summary}" for name, summary in summaries.items()]
    return "\n".join(lines)


def changed(options: argparse.Namespace) -> str:
    """CuPy after an edit of a header that its kernels include, in a copy of its package."""
    spec = importlib.util.find_spec("cupy")
    assert spec and spec.origin, "CuPy is not installed"
    package = Path(spec.origin).parent
    with new_bench(options.cubind) as bench:
        site = bench.folder / "site"
        shutil.copytree(package, site / "cupy", copy_function=os.symlink)
        for neighbour in package.parent.iterdir():
            if neighbour != package:
                (site / neighbour.name).symlink_to(neighbour)
        bench.variables["PYTHONPATH"] = str(site)
        header = site / "cupy/_core/include/cupy/carray.cuh"
        text = header.read_text()
        header.unlink()
        header.write_text(text)
        plain, _ = together(
            [
                partial(bench.run, "cupy", bench.fresh_home(), *flags)
                for flags in ([], ["--summary"])
            ]
        )
        runs = []
        for edit in range(options.rounds):
            bench.stop()
            header.write_text(f"{text}// Edit {edit}.\n")
            runs.append(bench.run("cupy", bench.fresh_home(), "--summary"))
        seconds = statistics.median(run.seconds for run in runs)
        return (
            f"cupy after a header's edit, daemon stopped: {seconds:.2f} s, "
            f"{seconds / plain.seconds:.3f} x plain cold ({plain.seconds:.2f} s)\n"
            + "\n".join(f"  {run.seconds:.2f} s: {run.summary}" for run in runs)
        )


def ranks(options: argparse.Namespace) -> str:
    with new_bench(options.cubind) as bench:
        start = partial(bench.run, "cupy")
        plain = together([partial(start, bench.fresh_home())] * RANKS)
        served = together([partial(start, bench.fresh_home(), "--summary")] * RANKS)
        return (
            f"{RANKS} CuPy ranks, one home folder: plain {max(r.seconds for r in plain):.2f} s, "
            f"cubind {max(r.seconds for r in served):.2f} s, {bench.jobs()} compiles\n"
            + "\n".join(f"  {rank.summary}" for rank in served)
        )


def nvcc_ranks(options: argparse.Namespace) -> str:
    """Each has a home folder of its own, since the program's own cache is not made for sharing."""
    with new_bench(options.cubind) as bench:
        served = together(
            [partial(bench.run, "nvcc", bench.fresh_home(), "--summary") for _ in range(RANKS)]
        )
        return (
            f"{RANKS} nvcc ranks: {max(r.seconds for r in served):.2f} s, {bench.jobs()} compiles\n"
            + "\n".join(f"  {rank.summary}" for rank in served)
        )


def idle(options: argparse.Namespace) -> str:
    """What `cubind run` adds to programs that never compile."""
    programs = {
        "python -c pass": [sys.executable, "-c", "pass"],
        "a shell that starts 200 processes": [
            "sh",
            "-c",
            "for i in $(seq 200); do /bin/true; done",
        ],
    }
    lines = []
    with new_bench(options.cubind) as bench:

        def milliseconds(command: list[str]) -> float:
            start = time.perf_counter()
            bench.call(command, bench.folder)
            return (time.perf_counter() - start) * 1000

        for name, command in programs.items():
            served = [options.cubind, "run", "--", *command]
            pairs = [(milliseconds(command), milliseconds(served)) for _ in range(21)]
            plain, under = (statistics.median(times) for times in zip(*pairs))
            lines.append(
                f"{name}: plain {plain:.0f} ms, cubind {under:.0f} ms, {under / plain:.2f} x"
            )
    return "\n".join(lines)


def verify(options: argparse.Namespace, program: str) -> str:
    """It comes first, so that no timed run is the one that reads the libraries from the disk."""
    with new_bench(options.cubind) as bench:
        runs = [
            bench.run(program, bench.emptied_home(), "--verify")
            for _ in range(2 if program in DEPOSITING else 1)
        ]
        return "\n".join(f"{program}, verified: {run.summary}" for run in runs)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cubind", default="cubind", help="the command to measure")
    parser.add_argument("--rounds", type=int, default=3, help="cold runs of each program")
    parser.add_argument("--repeats", type=int, default=2, help="warm runs of each kind in a round")
    parser.add_argument(
        "--in-turn",
        action="store_true",
        help="run each plain run and its cubind run one after the other, first this and then that",
    )
    parser.add_argument("--keep", type=Path, help="a folder to copy each filled cache into")
    parser.add_argument(
        "--bucket",
        metavar="s3://BUCKET/PREFIX",
        help="also start from there, by CUBIND_ENABLE; this Python must have the wheel",
    )
    parser.add_argument("--only", nargs="+", choices=PARTS + OPTIONAL, help="the parts to run")
    options = parser.parse_args()
    options.cubind = os.path.abspath(shutil.which(options.cubind) or options.cubind)
    parts = options.only or PARTS
    programs = [program for program in PROGRAMS + OPTIONAL if program in parts]

    failures: list[RuntimeError] = []

    def report(part: Callable[[], str]) -> None:
        try:
            print(part(), flush=True)
        except RuntimeError as failure:
            failures.append(failure)
            print(failure, file=sys.stderr, flush=True)

    stages = [
        [partial(verify, options, part) for part in parts if part in (*programs, "attention")],
        [partial(compare, options, program) for program in programs if program not in WIDE],
        *([partial(compare, options, program)] for program in programs if program in WIDE),
        [partial(changed, options)] * ("changed" in parts),
        [partial(ranks, options)] * ("ranks" in parts),
        [partial(nvcc_ranks, options)] * ("nvcc_ranks" in parts),
        [partial(idle, options)] * ("idle" in parts),
    ]
    for stage in filter(None, stages):
        together([partial(report, part) for part in stage])
    sys.exit(1 if failures else 0)


if __name__ == "__main__":
    main()
