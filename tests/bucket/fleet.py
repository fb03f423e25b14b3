"""Hosts, each with a cache and a daemon of its own, that run kernels.py on one bucket."""

import itertools
import os
import re
import subprocess
import sys
import tempfile
import unittest
from dataclasses import dataclass
from pathlib import Path

from servers import BUCKET, SECRET, Front, Minio, clean_environment

CUBIND = Path(os.environ["CUBIND_TEST_PROGRAM"])
PROGRAM = [sys.executable, "-S", Path(__file__).with_name("kernels.py"), os.environ["TEST_NVRTC"]]
MOST_KERNELS = 24


@dataclass
class Run:
    hits: int
    compiles: int
    notices: list  # The lines before the summary.


class Fleet(unittest.TestCase):
    """Each test has a prefix of its own, and reaches the server through `self.front`."""

    @classmethod
    def setUpClass(cls):
        cls.root = Path(cls.enterClassContext(tempfile.TemporaryDirectory(prefix="b")))
        cls.minio = cls.enterClassContext(Minio(os.environ["TEST_MINIO"], cls.root))
        cls.numbers = itertools.count()
        (cls.root / "factor.h").write_text("#define FACTOR 3\n")
        plain = [*PROGRAM, "0", str(MOST_KERNELS)]
        cls.oracle = subprocess.check_output(plain, cwd=cls.root, text=True).splitlines()

    def setUp(self):
        self.prefix = f"test-{next(self.numbers)}"
        self.home = self.root / self.prefix
        self.home.mkdir()
        self.front = self.enterContext(Front(self.minio))

    def host(self, **variables):
        """The environment of a new one. None takes a variable out."""
        environment = {
            **clean_environment(self.home),
            **self.minio.variables(),
            "AWS_ENDPOINT_URL": self.front.url,
            "CUBIND_SHARED_CACHE": f"s3://{BUCKET}/{self.prefix}",
            "CUBIND_CACHE_DIR": str(self.root / f"host-{next(self.numbers)}"),
            "CUBIND_WORKERS": "1",
            **variables,
        }
        environment = {name: value for name, value in environment.items() if value is not None}
        self.addCleanup(self.cubind, environment, "stop")
        return environment

    def cubind(self, host, *words, program=CUBIND):
        command = [program, *words]
        return subprocess.run(command, env=host, cwd=self.root, capture_output=True, text=True)

    def start(self, host, first, end, *words, flags=("--summary",)):
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        command = [CUBIND, "run", *flags, "--", *PROGRAM, str(first), str(end), *words]
        process = subprocess.Popen(command, env=host, cwd=self.root, text=True, **pipes)
        process.kernels, process.host = self.oracle[first:end], host
        return self.enterContext(process)

    def finish(self, process):
        """Checks that each result is right, and that no secret was shown."""
        out, err = process.communicate(timeout=300)
        self.assertEqual(process.returncode, 0, err)
        self.assertCountEqual(out.splitlines(), process.kernels)
        shown = err + self.log_of(process.host)
        for name in ("AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN"):
            self.assertNotIn(process.host.get(name, SECRET), shown)
        *notices, summary = err.splitlines()
        counts = re.match(r"cubind: (\d+) hits?, (\d+) compiles?, 0 links, 0 passed", summary)
        self.assertTrue(counts, err)
        return Run(int(counts[1]), int(counts[2]), notices)

    def run_on(self, host, first, end, *words):
        return self.finish(self.start(host, first, end, *words))

    def log_of(self, host):
        return (Path(host["CUBIND_CACHE_DIR"]) / "daemon.log").read_text()

    def assert_shares(self, host):
        """What `host` makes, a host with the usual settings finds."""
        self.assertEqual(self.run_on(host, 0, 1), Run(0, 1, []))
        self.assertEqual(self.run_on(self.host(), 0, 1), Run(1, 0, []))

    def assert_one_line(self, host, text, kernels=2):
        run = self.run_on(host, 0, kernels)
        self.assertEqual(len(run.notices), 1, run.notices)
        self.assertIn(text, run.notices[0])
        return run

    def entries(self):
        return self.minio.keys(self.prefix, "e")

    def counted(self, method=None, kind=None):
        """The requests since the front's list was cleared, but for the daemons' probes."""
        found = [(each.method, each.path.split("/")[-2]) for each in self.front.requests]
        return sum(k != "p" and method in (m, None) and kind in (k, None) for m, k in found)
