"""A virtual environment that is laid out as one with the wheel, around this build."""

import json
import os
import shutil
import subprocess
import tempfile
import time
import unittest
import venv
from pathlib import Path

CUBIND = Path(os.environ["CUBIND_TEST_PROGRAM"])
CHECKOUT = Path(__file__).resolve().parents[4]
# Each word is TOOL:TERM, "wait" for a line of input, or "stay" for a child that takes the rest.
ASK = """import os, sys, time, cubind
for word in sys.argv[1:]:
    if word == "wait":
        print("waiting", flush=True)
        sys.stdin.readline()
    elif word == "stay":
        if os.fork():
            break
    else:
        tool, term = word.split(":")
        def make():
            print("made", term, flush=True)
            time.sleep(0.02)
            return {"out": term.encode() * 100}
        assert cubind.cached(tool, [term], make) == {"out": term.encode() * 100}
"""


class Installed(unittest.TestCase):
    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory())).resolve()
        venv.create(self.folder / "my café", symlinks=True)
        self.python = self.folder / "my café/bin/python"
        (self.packages,) = self.folder.glob("my café/lib/python3*/site-packages")
        shutil.copytree(CHECKOUT / "python/cubind", self.packages / "cubind")
        for name in "bin", "lib", "libexec":
            (self.packages / "cubind" / name).symlink_to(CUBIND.parents[1] / name)
        for name in "0-cubind.pth", "_cubind_enable.py":
            shutil.copy(CHECKOUT / "python" / name, self.packages)
        (self.folder / "ask.py").write_text(ASK)
        self.environment = {
            **{k: v for k, v in os.environ.items() if not k.startswith(("CUBIND_", "LC_", "LANG"))},
            "CUBIND_CACHE_DIR": str(self.folder / "cache"),
        }
        self.addCleanup(self.finish, CUBIND, "stop")

    def start(self, *words, executable=None, **variables):
        process = subprocess.Popen(
            words,
            executable=executable,
            cwd=self.folder,
            env={**self.environment, **variables},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )
        self.enterContext(process)
        self.addCleanup(process.kill)
        return process

    def finish(self, *words, given="", code=0, **options):
        """Returns its output and its errors."""
        process = self.start(*words, **options)
        out, err = process.communicate(given, timeout=120)
        self.assertEqual(process.returncode, code, out + err)
        return out, err

    def asking(self, *words, flags=()):
        return (CUBIND, "run", *flags, "--", self.python, "ask.py", *words)

    def report(self, name="report.json"):
        return json.loads((self.folder / name).read_text())

    def counts(self, name="report.json"):
        report = self.report(name)
        return report["hits"], report["misses"], report["passed_through"]

    def await_that(self, condition):
        deadline = time.monotonic() + 120
        while not condition():
            self.assertLess(time.monotonic(), deadline)
            time.sleep(0.05)
