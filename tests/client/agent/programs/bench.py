"""What the tests of nvcc and ptxas share. The oracle is the same call without `cubind run`."""

from __future__ import annotations

import json
import os
import re
import shutil
import signal
import subprocess
import tempfile
import time
import unittest
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Union

CUBIND = os.environ["TEST_CUBIND"]
NVCC = Path(os.environ["TEST_NVCC"])
IS_LONG = bool(os.environ.get("CUBIND_LONG_TESTS"))

Words = Sequence[Union[str, Path]]
Variables = Mapping[str, str]

HIT = "1 hit, 0 compiles, 0 links, 0 passed through"
MISS = "0 hits, 1 compile, 0 links, 0 passed through"
IN_THE_WAY = [
    "nothing",
    "a file",
    "an empty file",
    "a link",
    "a link to an empty file",
    "a link to nothing",
]


def storing(value: object) -> str:
    return f'extern "C" __global__ void k(int* out) {{ *out = {value}; }}\n'


def summary_of(done: subprocess.CompletedProcess[str]) -> str:
    return done.stderr.splitlines()[-1].removeprefix("cubind: ")


def streams_of(done: subprocess.CompletedProcess[str]) -> tuple[str, str]:
    """What the tool itself printed, without the times that it measured."""
    return done.stdout, re.sub(r"(?m)^(cubind: |.*Compile time = ).*\n", "", done.stderr)


def stand_in_the_way(output: Path, what: str) -> Callable[[], object]:
    """Puts something at an output's path. Returns a function that says what became of it."""
    other = output.with_name(output.name + ".other")
    for path in output, other:
        path.unlink(missing_ok=True)
    if what not in ("nothing", "a link to nothing"):
        other.write_text("" if "empty" in what else "old")
        other.chmod(0o600)
    if "link" in what:
        output.symlink_to(other.name)
    elif what != "nothing":
        os.link(other, output)
    return lambda: {
        "is a link": output.is_symlink(),
        "mode": output.stat().st_mode,
        "is written in place": other.exists() and other.samefile(output),
    }


def eventually(condition: Callable[[], object]) -> None:
    deadline = time.monotonic() + 120
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError("the condition never held")
        time.sleep(0.02)


class ToolTest(unittest.TestCase):
    """A folder with a cache and a daemon of its own. `self.folder` counts as a project's."""

    def setUp(self) -> None:
        self.root = Path(tempfile.mkdtemp(prefix="cubind-test-")).resolve()
        self.addCleanup(shutil.rmtree, self.root)
        self.folder = self.root / "work"
        self.here = self.folder
        self.temporary = self.root / "scratch"
        self.folder.mkdir()
        self.temporary.mkdir()
        self.variables = {
            name: value
            for name, value in os.environ.items()
            if not name.startswith(("CUBIND_", "NVCC_"))
        }
        self.variables.update(CUBIND_CACHE_DIR=str(self.root / "cache"), TMPDIR=str(self.temporary))
        self.addCleanup(self.call, [CUBIND, "stop"])
        # On a busy machine, a daemon that is slow to start would be taken for one that hangs.
        self.stats()

    def write(self, name: str | Path, text: str) -> Path:
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        if text.startswith("#!"):
            path.chmod(0o755)
        return path

    def start(self, words: Words, variables: Variables | None = None) -> subprocess.Popen[str]:
        """Starts a process group, which ends with the test."""
        process = subprocess.Popen(
            words,
            cwd=self.here,
            env={**self.variables, **(variables or {})},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            start_new_session=True,
        )

        def end() -> None:
            if process.returncode is None:
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
                process.communicate()

        self.addCleanup(end)
        return process

    def finish(
        self, process: subprocess.Popen[str], code: int = 0
    ) -> subprocess.CompletedProcess[str]:
        out, err = process.communicate()
        self.assertEqual(process.returncode, code, out + err)
        return subprocess.CompletedProcess(process.args, code, out, err)

    def call(
        self, words: Words, variables: Variables | None = None, code: int = 0
    ) -> subprocess.CompletedProcess[str]:
        return self.finish(self.start(words, variables), code)

    def expect(
        self, summary: str, words: Words, variables: Variables | None = None, code: int = 0
    ) -> subprocess.CompletedProcess[str]:
        """Runs the words under `cubind run`."""
        done = self.call([CUBIND, "run", "--summary", "--", *words], variables, code)
        self.assertIn(summary, summary_of(done), words)
        return done

    def alike(
        self, summary: str, words: Words, files: Sequence[str], variables: Variables | None = None
    ) -> None:
        """Under `cubind run`, the files and messages are the real tool's to the byte."""

        def result(done: subprocess.CompletedProcess[str]) -> object:
            contents = [(self.here / name).read_bytes() for name in files]
            for name in files:
                (self.here / name).unlink()
            return streams_of(done), [re.sub(rb"tmpxft_\w{8}", b"", text) for text in contents]

        plain = result(self.call(words, variables))
        self.assertTrue(result(self.expect(summary, words, variables)) == plain, words)

    def stats(self) -> dict[str, float]:
        stats: dict[str, float] = json.loads(self.call([CUBIND, "stats", "--json"]).stdout)
        return stats
