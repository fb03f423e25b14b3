#!/usr/bin/env python3
"""Times the configure and build of a plain C project, with and without `cubind run`.

Each run under cubind has an empty cache. It needs gcc and make, and no GPU.
"""

import argparse
import os
import shutil
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

HEADERS = ["stdio", "stdlib", "string", "unistd", "fcntl", "math", "time", "signal", "none", "nil"]
CONFIGURE = f"""
for header in {" ".join(HEADERS)}; do
  printf '#include <%s.h>\\nint main(void) {{ return 0; }}\\n' $header >conftest.c
  gcc -E conftest.c >/dev/null 2>&1
  gcc -O2 -c conftest.c 2>/dev/null
  gcc -O2 conftest.c -o conftest 2>/dev/null && ./conftest && echo "#define HAVE_$header" >>config.h
done
"""
MAKEFILE = """
CFLAGS = -O2 -fPIC
objects = $(patsubst %.c,%.o,$(wildcard part*.c))
libparts.so: $(objects)
\tgcc -shared $^ -o $@
"""
FUNCTION = """
int sum{0}(const char* text) {{
  int sum = 0;
  for (size_t i = 0; i < strlen(text); ++i) sum = sum * {0} + text[i];
  return printf("%d", sum);
}}
"""
FILES, FUNCTIONS = 30, 25


def seconds(start: list[str], project: Path) -> float:
    with tempfile.TemporaryDirectory(prefix="cubind-bench-") as folder:
        environment = {k: v for k, v in os.environ.items() if not k.startswith("CUBIND_")}
        environment["CUBIND_CACHE_DIR"] = f"{folder}/cache"
        copy = shutil.copytree(project, f"{folder}/project")
        command = [*start, "sh", "-c", "sh ./configure; make"]
        before = time.perf_counter()
        subprocess.run(command, cwd=copy, env=environment, check=True, capture_output=True)
        elapsed = time.perf_counter() - before
        if start:
            subprocess.run([start[0], "stop"], env=environment, check=True, capture_output=True)
    return elapsed


def write_project(folder: Path) -> None:
    (folder / "configure").write_text(CONFIGURE)
    (folder / "Makefile").write_text(MAKEFILE)
    for file in range(FILES):
        functions = (FUNCTION.format(file * FUNCTIONS + n) for n in range(FUNCTIONS))
        includes = '#include "config.h"\n#include <stdio.h>\n#include <string.h>\n'
        (folder / f"part{file}.c").write_text(includes + "".join(functions))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cubind", default="cubind", help="the command to measure")
    parser.add_argument("--project", type=Path, help="a real one, with a script `configure`")
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    run = [os.path.abspath(shutil.which(options.cubind) or options.cubind), "run", "--"]
    with tempfile.TemporaryDirectory(prefix="cubind-bench-") as made:
        write_project(Path(made))
        project = options.project or Path(made)
        pairs = [(seconds([], project), seconds(run, project)) for _ in range(options.rounds)]
    plain, served = (statistics.median(times) for times in zip(*pairs))
    print(f"plain {plain:.2f} s, under cubind run {served:.2f} s: {served / plain:.3f} x")


if __name__ == "__main__":
    main()
