"""Runs the manual's shell examples, and compares their output with what it shows."""

from __future__ import annotations

import os
import re
import shlex
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import unittest
from contextlib import suppress
from pathlib import Path

from manual import CHECKOUT, PAGES, README, Step, steps_of

CUBIND = Path(os.environ["TEST_CUBIND"])
NVCC = Path(os.environ["TEST_NVCC"])
TRITON = os.environ["TEST_TRITON"]

# As the manual has them.
HOME = "/home/me"
PORT = "7420"

MASKS = {
    r"\d{4}-\d\d-\d\d \d\d:\d\d(:\d\d)?": "DATE",
    r"\b\d+\.\d s\b": "TIME",
    r'\b[\d.]+ (B|[KMG]iB|bytes)\b|(?<="size_bytes": )\d+': "SIZE",
    r"\b[0-9a-f]{16,}\b": "DIGEST",
    r"(?<=asked for by )\S+:\d+": "CLIENT",
    r" +": " ",
}


def masked(text: str) -> str:
    for pattern, mask in MASKS.items():
        text = re.sub(pattern, mask, text)
    return text


def shows(shown: str, printed: str) -> bool:
    lines = masked(shown).splitlines()
    pattern = "".join(
        r"(.*\n)*" if line.strip() == "..." else re.escape(line) + "\n" for line in lines
    )
    return re.fullmatch(pattern, masked(printed)) is not None


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


class Examples(unittest.TestCase):
    def new_machine(self) -> tuple[Path, dict[str, str]]:
        """A folder with a home that has only the examples, and the variables of its user."""
        root = Path(tempfile.mkdtemp(prefix="cubind-test-")).resolve()
        root.chmod(0o755)  # In its messages, cubind shortens the random name of a private folder.
        self.addCleanup(shutil.rmtree, root)
        self.addCleanup(self.stop_daemons, root)
        shutil.copytree(CHECKOUT / "docs/examples", root / "home/docs/examples")
        for name in "bin", "tmp":
            (root / name).mkdir()
        python = root / "bin/python"
        python.write_text(f'#!/bin/sh\nexec {shlex.quote(sys.executable)} -B "$@"\n')
        python.chmod(0o755)
        variables = {
            name: value
            for name, value in os.environ.items()
            if not name.startswith(("CUBIND_", "NVCC_", "TRITON_", "XDG_"))
        }
        variables.update(
            HOME=str(root / "home"),
            TMPDIR=str(root / "tmp"),
            PATH=f"{root}/bin:{CUBIND.parent}:{NVCC.parent}:{os.environ['PATH']}",
            PYTHONPATH=TRITON,
        )
        return root, variables

    def stop_daemons(self, root: Path) -> None:
        for address in list(root.rglob("run/daemon.sock")):
            variables = {"CUBIND_CACHE_DIR": str(address.parents[1])}
            subprocess.run([CUBIND, "stop"], env=variables, capture_output=True, check=True)

    def run_page(self, page: Path, steps: list[Step]) -> None:
        root, variables = self.new_machine()
        port = str(free_port())
        script = "set -e\n" + "".join(
            f"{{\n{step.command.replace(PORT, port)}}} >{shlex.quote(f'{root}/{n}.out')} 2>&1\n"
            for n, step in enumerate(steps)
        )
        shell = subprocess.Popen(
            ["bash", "-c", script],
            cwd=root / ("home" if page == README else "home/docs/examples"),
            env=variables,
            stdin=subprocess.DEVNULL,
            umask=0o022,
            start_new_session=True,
        )
        with suppress(subprocess.TimeoutExpired):
            shell.wait(300)
        if shell.returncode is None:
            os.killpg(shell.pid, signal.SIGKILL)
            shell.wait()

        last = "The commands do not parse."
        for step, path in zip(steps, (root / f"{n}.out" for n in range(len(steps)))):
            if not path.exists():
                break
            printed = path.read_text("utf-8").replace(variables["HOME"], HOME)
            last = f"$ {step.command}{printed}"
            if step.output is not None and not shows(step.output, printed):
                with self.subTest(page=page.name):
                    self.fail(f"\n{last}\nThe page shows:\n{step.output}")
        self.assertEqual(shell.returncode, 0, f"\n{last}")

    @unittest.skipUnless(TRITON, "CUBIND_TEST_TRITONS names no Triton")
    def test_each_pages_commands_print_what_it_shows(self):
        for page in PAGES:
            if steps := steps_of(page):
                with self.subTest(page=page.name):
                    self.run_page(page, steps)
                self.doCleanups()

    def test_the_readmes_first_success_is_among_them(self):
        self.assertRegex(steps_of(README)[-1].output, r"cubind: [1-9]\d* hits, 0 compiles")


class Comparison(unittest.TestCase):
    def test_times_sizes_and_digests_may_differ(self):
        self.assertTrue(
            shows("146f0c5e9a7b31d2  2.9 KiB 0.4 s\n", "0123456789abcdef 640 B 12.0 s\n")
        )

    def test_counts_and_words_may_not(self):
        self.assertFalse(shows("3 hits, 0 compiles\n", "0 hits, 3 compiles\n"))
        self.assertFalse(shows("factor.h changed\n", "factor.h is gone\n"))

    def test_only_dots_stand_for_more_lines(self):
        self.assertFalse(shows("", "a warning\n"))
        self.assertFalse(shows("a\nc\n", "a\nb\nc\n"))
        self.assertTrue(shows("a\n...\nc\n", "a\nb\nc\n"))
        self.assertFalse(shows("a\n...\nc\n", "a\nb\n"))
