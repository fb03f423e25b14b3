"""Usage: tidy.py CLANG_TIDY BUILD FILE...: checks files as the build compiles them, in units.

The files of a unit are joined into one text. Included, as in the build, they would count as headers,
in which clang does not look for unused constants.
"""

import os
import re
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

from compile_units import Unit, units_of

CONFIG = Path(__file__).resolve().parents[1] / ".clang-tidy"
FAULTY = """#include "absl/synchronization/mutex.h"
constexpr int kUnused = 1;
absl::Mutex mutex;
int count ABSL_GUARDED_BY(mutex);
int Read() { return count; }
"""


def run(clang_tidy: str, arguments: list[str], folder: Path) -> str:
    """Returns the report, which is empty if all is well."""
    command = [clang_tidy, "--quiet", f"--config-file={CONFIG}", *arguments]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
    if done.returncode == 0:
        return ""
    return f"{done.stdout}{done.stderr}clang-tidy exited with {done.returncode}\n"


def check_unit(clang_tidy: str, unit: Unit) -> str:
    lines = [
        (f"{source}:{number}", line)
        for source in unit.sources
        for number, line in enumerate(source.read_bytes().splitlines(), start=1)
    ]
    beside = sorted({f"-iquote{source.parent}" for source in unit.sources})
    with tempfile.NamedTemporaryFile(suffix=".cc") as joined:
        joined.writelines(line + b"\n" for _, line in lines)
        joined.flush()
        report = run(clang_tidy, [joined.name, "--", *beside, *unit.options], unit.folder)
    place = re.escape(joined.name) + r":(\d+)"
    return re.sub(place, lambda found: lines[int(found[1]) - 1][0], report)


def finds_faults(clang_tidy: str, build: Path) -> bool:
    """The locks' annotations are macros that can expand to nothing, and then any code would pass."""
    sound, faulty = build / "sound.cc", build / "faulty.cc"
    sound.write_text("int Zero() { return 0; }\n")
    faulty.write_text(FAULTY)
    report = check_unit(clang_tidy, Unit([sound, faulty], "c++", ["-std=c++20", "-Wall"], build))
    expected = (r"faulty\.cc:2:.*unused-const-variable", r"faulty\.cc:5:.*thread-safety-analysis")
    return all(re.search(fault, report) for fault in expected)


def main() -> int:
    clang_tidy, build_name, *names = sys.argv[1:]
    build = Path(build_name).resolve()
    if not finds_faults(clang_tidy, build):
        sys.exit("clang-tidy misses an unused constant, or a read without its lock")
    wanted = {Path(name).resolve() for name in names}
    units = [
        replace(unit, sources=sources)
        for unit in units_of(build)
        if (sources := [source for source in unit.sources if source.resolve() in wanted])
    ]
    units.sort(key=lambda unit: -sum(source.stat().st_size for source in unit.sources))
    # A file that the build does not know is checked with the flags of its nearest neighbour.
    others = wanted - {source.resolve() for unit in units for source in unit.sources}
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        reports = [pool.submit(check_unit, clang_tidy, unit) for unit in units]
        reports += [
            pool.submit(run, clang_tidy, [f"-p={build}", str(file)], build) for file in others
        ]
        for report in reports:
            print(report.result(), end="", flush=True)
    print(f"Checked {len(wanted)} files in {len(reports)} units.")
    return any(report.result() for report in reports)


if __name__ == "__main__":
    sys.exit(main())
