"""Checks the syntax of the sources that use CUDA's API, against CUBIND_TEST_TOOLKIT's headers.

Arguments: the build folder, then the include folders of the toolkit that it was made with.
"""

import os
import re
import subprocess
import sys
from pathlib import Path

from compile_units import units_of

SKIPPED = 77
USES_CUDA = re.compile(r"<(cuda|nvrtc|nvJitLink)\.h>|\b(NVJITLINK|NVRTC|CU|CUDA_ERROR)_[A-Z]")


def main() -> int:
    toolkit = os.environ.get("CUBIND_TEST_TOOLKIT")
    if not toolkit:
        print("CUBIND_TEST_TOOLKIT names no other toolkit")
        return SKIPPED
    build, *usual_folders = sys.argv[1:]
    includes = [f"-isystem{folder}" for folder in Path(toolkit).glob("nvidia/*/include")]
    checked = 0
    for unit in units_of(Path(build)):
        sources = [
            source
            for source in unit.sources
            if source.suffix == ".cc" and source.exists() and USES_CUDA.search(source.read_text())
        ]
        if not sources or not set(unit.options) & set(usual_folders):
            continue
        options = ["/nonexistent" if word in usual_folders else word for word in unit.options]
        print(*sources, sep="\n", flush=True)
        subprocess.run(
            [unit.compiler, *options, *includes, "-fsyntax-only", "-xc++", "-"],
            input="".join(f'#include "{source}"\n' for source in sources).encode(),
            cwd=unit.folder,
            check=True,
        )
        checked += len(sources)
    assert checked >= 5, "the sources that use CUDA were not found"
    return 0


if __name__ == "__main__":
    sys.exit(main())
