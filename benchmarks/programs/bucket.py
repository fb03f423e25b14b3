#!/usr/bin/env python3
"""Times a new host's run from a bucket, and counts its requests. It needs no GPU.

It takes the build, MinIO and mocks of scripts/test. Each run has an empty cache and a new daemon.
The groups are `far`, `entries` and `faults`.
"""

import argparse
import importlib
import itertools
import os
import random
import shutil
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[2]
sys.path.insert(0, str(CHECKOUT / "tests/bucket"))
servers = importlib.import_module("servers")

Variables = dict[str, str]


class Bench:
    def __init__(self, options: argparse.Namespace, folder: Path) -> None:
        self.options, self.folder, self.hosts = options, folder, itertools.count()
        self.cubind = options.build / "bin/cubind"
        self.minio = servers.Minio(options.build / "minio/bin/minio", folder)
        self.front = servers.Front(self.minio)
        (folder / "factor.h").write_text("#define FACTOR 3\n")

    def bucket(self, prefix: str) -> Variables:
        url = f"s3://{servers.BUCKET}/{prefix}"
        keys: Variables = self.minio.variables()
        return keys | {"CUBIND_SHARED_CACHE": url, "AWS_ENDPOINT_URL": self.front.url}

    def run(self, variables: Variables, kernels: int, then: str = "") -> tuple[float, int, str]:
        """Gives the seconds, the requests and the output of a new host."""
        cache = self.folder / f"host-{next(self.hosts)}"
        host = servers.clean_environment(self.folder) | variables | {"CUBIND_CACHE_DIR": str(cache)}
        script = CHECKOUT / "tests/bucket/kernels.py"
        program = [sys.executable, "-S", script, self.options.nvrtc, "0", str(kernels)]

        def call(*words: object) -> str:
            command = [str(word) for word in (self.cubind, *words)]
            done = subprocess.run(command, env=host, cwd=self.folder, capture_output=True)
            done.check_returncode()
            return (done.stdout + done.stderr).decode()

        self.front.requests.clear()
        start = time.perf_counter()
        output = call("run", "--summary", "--", *program)
        seconds, requests = time.perf_counter() - start, len(self.front.requests)
        if then:
            call(*then.split())
        call("stop")
        shutil.rmtree(cache)
        return seconds, requests, output

    def compare(self, cases: dict[str, Variables], kernels: int) -> None:
        """In turns. Every run must be all hits."""
        runs: dict[str, list[tuple[float, int, str]]] = {name: [] for name in cases}
        for _ in range(self.options.runs):
            for name, variables in cases.items():
                runs[name].append(self.run(variables, kernels))
                if f"{kernels} hit" not in runs[name][-1][2]:
                    sys.exit(f"{name}: {runs[name][-1][2][-500:]}")
        medians = [statistics.median(run[0] for run in each) for each in runs.values()]
        for (name, each), median in zip(runs.items(), medians):
            requests = max(run[1] for run in each)
            print(f"{name:32} {median:6.2f} s {median - medians[0]:+6.2f} s {requests:5} requests")

    def far(self) -> None:
        _, requests, _ = self.run(self.bucket("far"), 200, then="export far.pack")
        print(f"The first host made {requests} requests for 200 kernels")
        self.front.fault = lambda _: time.sleep(0.03)
        pack = {"CUBIND_PACKS": "far.pack"}
        self.compare({"from a pack": pack, "from a bucket 30 ms away": self.bucket("far")}, 200)

    def entries(self) -> None:
        """The others are links to one of MinIO's objects, since uploading them takes minutes."""
        cases = {}
        for count in (10_000, 100_000):
            cases[f"among {count} entries"] = self.bucket(str(count))
            self.run(self.bucket(str(count)), 20)
            model = self.minio.data / servers.BUCKET / self.minio.keys(str(count), "e")[0]
            for number in range(count - 20):
                if number % 50_000 == 0:  # A file takes only so many links.
                    source = shutil.copy(model / "xl.meta", self.folder / f"{count}-{number}")
                (copy := model.with_name(os.urandom(32).hex())).mkdir()
                os.link(source, copy / "xl.meta")
            if self.minio.ask("GET", f"/{copy.relative_to(self.minio.data)}")[0] != 200:
                sys.exit("MinIO does not take the links for objects")
        self.compare(cases, 20)

    def faults(self) -> None:
        """Each run misses 30 kernels, and is compared with one that has no shared cache."""
        dice, ended = random.Random(1), threading.Event()
        busy = servers.refusal(503, "SlowDown")

        def wait(seconds: float) -> None:
            ended.wait(seconds)

        faults: dict[str, Callable[[object], object]] = {
            "none": lambda _: None,
            "503 for a third": lambda _: dice.random() < 1 / 3 and busy,
            "503 for all": lambda _: busy,
            "0.3 s for each": lambda _: wait(0.3),
            "1.5 s for each": lambda _: wait(1.5),
            "a tenth hangs": lambda _: wait(60 * (dice.random() < 0.1)),
            "silent": lambda _: wait(60),
            "killed midway": lambda _: len(self.front.requests) > 100 and self.minio.kill(),
        }
        for number, (name, self.front.fault) in enumerate(faults.items()):
            alone, _, right = self.run({}, 30)
            seconds, requests, output = self.run(self.bucket(f"fault-{number}"), 30)
            if output.splitlines()[:30] != right.splitlines()[:30]:
                sys.exit(f"{name}: wrong code")
            lines = output.count("cubind:") - 1
            print(f"{name:20} {seconds - alone:+6.2f} s {requests:5} requests {lines} lines")
        ended.set()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("groups", nargs="*", default=["far", "entries", "faults"])
    parser.add_argument("--build", type=Path, default=CHECKOUT / "build")
    parser.add_argument("--nvrtc", default="/usr/local/cuda/lib64/libnvrtc.so")
    parser.add_argument("--runs", type=int, default=5)
    options = parser.parse_args()
    for group in options.groups:
        with tempfile.TemporaryDirectory(prefix="cubind-bench-") as folder:
            bench = Bench(options, Path(folder))
            with bench.minio, bench.front:
                {"far": bench.far, "entries": bench.entries, "faults": bench.faults}[group]()


if __name__ == "__main__":
    main()
