#!/usr/bin/env python3
"""Times whole calls of nvcc on a CUB kernel: plain, and as misses and hits of each cache.

ccache and sccache are measured where they are on PATH. It needs no GPU.
"""

import argparse
import os
import shutil
import statistics
import subprocess
import tempfile
import time
from collections import defaultdict
from pathlib import Path

SOURCE = """#include <cub/block/block_radix_sort.cuh>
extern "C" __global__ void sort(float* values) {
  using Sort = cub::BlockRadixSort<float, 128, 4>;
  __shared__ Sort::TempStorage storage;
  float own[4];
  for (int i = 0; i < 4; ++i) own[i] = values[threadIdx.x * 4 + i] * %d.5f;
  Sort(storage).Sort(own);
  for (int i = 0; i < 4; ++i) values[threadIdx.x * 4 + i] = own[i];
}
"""
FORMS = {
    "-c -o": ["-c", "-o", "k.out"],
    "-cubin -o": ["-cubin", "-o", "k.out"],
    "--cubin --output-file": ["--cubin", "--output-file", "k.out"],
}
STAGES = ["first", "again", "other folder"]
# ccache does not trust a file that is as new as the compile.
SETTLING_SECONDS = 2.5


def seconds(command: list[str], folder: Path, environment: dict[str, str]) -> float:
    (folder / "k.out").unlink(missing_ok=True)
    start = time.perf_counter()
    subprocess.run(command, cwd=folder, env=environment, check=True, stdout=subprocess.DEVNULL)
    elapsed = time.perf_counter() - start
    if (folder / "k.out").stat().st_size == 0:
        raise RuntimeError(f"{command[0]} wrote an empty output")
    return elapsed


def measure(
    launchers: dict[str, list[str]],
    words: list[str],
    folders: list[tuple[Path, Path]],
    environment: dict[str, str],
) -> None:
    """Each pair of folders has a source that no cache has seen."""
    plain = []
    times: dict[tuple[str, str], list[float]] = defaultdict(list)
    for one, other in folders:
        plain.append(seconds([*words, str(one / "k.cu")], one, environment))
        for name, launcher in launchers.items():
            for stage, folder in zip(STAGES, [one, one, other]):
                command = [*launcher, *words, str(folder / "k.cu")]
                times[name, stage].append(seconds(command, folder, environment))
    baseline = statistics.median(plain)
    print(f"  {'nvcc':8}{baseline * 1000:7.0f} ms")
    for name in launchers:
        medians = [statistics.median(times[name, stage]) for stage in STAGES]
        cells = [
            f"{stage} {median * 1000:5.0f} ms ({baseline / median:5.2f} x as fast)"
            for stage, median in zip(STAGES, medians)
        ]
        print(f"  {name:8}{'   '.join(cells)}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cubind", default="cubind", help="the command to measure")
    parser.add_argument("--nvcc", default="nvcc")
    parser.add_argument("--rounds", type=int, default=3, help="sources for each form")
    options = parser.parse_args()
    cubind, nvcc = (
        os.path.abspath(shutil.which(name) or name) for name in (options.cubind, options.nvcc)
    )
    launchers = {"cubind": [cubind, "run", "--"]}
    launchers.update({name: [name] for name in ("ccache", "sccache") if shutil.which(name)})

    with tempfile.TemporaryDirectory(prefix="cubind-bench-") as temporary:
        root = Path(temporary)
        environment = {
            name: value
            for name, value in os.environ.items()
            if not name.startswith(("CUBIND_", "CCACHE_", "SCCACHE_"))
        }
        environment.update(
            CUBIND_CACHE_DIR=str(root / "cubind"),
            CCACHE_DIR=str(root / "ccache"),
            SCCACHE_DIR=str(root / "sccache"),
            SCCACHE_SERVER_UDS=str(root / "sccache.socket"),
        )
        folders = [
            (root / f"one-{number}", root / f"other-{number}")
            for number in range(len(FORMS) * options.rounds)
        ]
        for number, pair in enumerate(folders):
            for folder in pair:
                folder.mkdir()
                (folder / "k.cu").write_text(SOURCE % number)
        time.sleep(SETTLING_SECONDS)

        def call(command: list[str]) -> None:
            subprocess.run(command, env=environment, check=True, stdout=subprocess.DEVNULL)

        servers = [([cubind, "stats"], [cubind, "stop"])]
        if "sccache" in launchers:
            servers.append((["sccache", "--start-server"], ["sccache", "--stop-server"]))
        try:
            for start, _stop in servers:
                call(start)
            for number, (form, words) in enumerate(FORMS.items()):
                print(form)
                own = folders[number :: len(FORMS)]
                measure(launchers, [nvcc, "-arch=sm_90", *words], own, environment)
        finally:
            for _start, stop in servers:
                call(stop)


if __name__ == "__main__":
    main()
