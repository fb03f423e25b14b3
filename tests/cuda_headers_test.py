"""Checks the syntax of the sources that use CUDA's API, against CUBIND_TEST_TOOLKIT's headers.

Arguments: the build folder, then the include folders of the toolkit that it was made with.
"""

import json
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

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
    for entry in json.loads(Path(build, "compile_commands.json").read_text()):
        words = shlex.split(entry["command"])
        if not set(words) & set(usual_folders) or not entry["file"].endswith(".cc"):
            continue
        if not Path(entry["file"]).exists() or not USES_CUDA.search(
            Path(entry["file"]).read_text()
        ):
            continue
        words = ["/nonexistent" if word in usual_folders else word for word in words]
        print(entry["file"], flush=True)
        subprocess.run([*words, *includes, "-fsyntax-only"], cwd=entry["directory"], check=True)
        checked += 1
    assert checked >= 5, "the sources that use CUDA were not found"
    return 0


if __name__ == "__main__":
    sys.exit(main())
