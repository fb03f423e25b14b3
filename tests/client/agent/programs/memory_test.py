"""Compiles in a control group of their own, whose memory would not hold them all at once."""

from __future__ import annotations

import os
import re
import signal
import subprocess
import unittest
from pathlib import Path

from bench import CUBIND, HIT, ToolTest, eventually, summary_of

# g++ takes about 250 MiB for it, and under a second.
HEAVY = """#include <stddef.h>
#define TEN(x) x x x x x x x x x x
const char text%d[] = {TEN(TEN(TEN(TEN(TEN(TEN("0123456789012345678901234567890123456789"))))))};
"""
# Room for three of those. Under AddressSanitizer each of the twelve agents takes 45 MiB besides.
LIMIT = (900 + 12 * 45 * (b"libasan" in Path(CUBIND).read_bytes())) << 20


class Memory(ToolTest):
    def setUp(self) -> None:
        # The daemon stays outside the group.
        super().setUp()
        groups = Path("/proc/self/cgroup").read_text()
        old = re.search(r":memory:(.*)", groups)
        own = f"memory{old[1]}" if old else re.search(r"0::(.*)", groups)[1]
        self.group = Path("/sys/fs/cgroup", own.lstrip("/"), self.root.name)
        try:
            self.group.mkdir()
            self.addCleanup(self.remove_group)
            limit = self.group / ("memory.limit_in_bytes" if old else "memory.max")
            limit.write_text(str(LIMIT))
        except OSError:
            self.skipTest("this user cannot limit a control group's memory")

    def remove_group(self) -> None:
        eventually(lambda: not (self.group / "cgroup.procs").read_text())
        self.group.rmdir()

    def compile(self, number: int) -> subprocess.Popen[str]:
        source = self.write(f"{number}.cc", HEAVY % number)
        join = ["sh", "-c", f'echo $$ > {self.group}/cgroup.procs && exec "$@"', "sh"]
        # AddressSanitizer would hold on to 256 MiB that each agent has freed.
        sanitizer = {"ASAN_OPTIONS": os.environ.get("ASAN_OPTIONS", "") + ":quarantine_size_mb=1"}
        return self.start([*join, CUBIND, "run", "--summary", "--", "g++", "-c", source], sanitizer)

    def compilers(self) -> int:
        names = subprocess.run(
            ["cat", *(f"/proc/{pid}/comm" for pid in self.members())],
            capture_output=True,
            input=b"",
        )
        return names.stdout.split().count(b"cc1plus")

    def members(self) -> list[str]:
        return (self.group / "cgroup.procs").read_text().split()

    def test_twelve_that_start_at_once_all_succeed(self) -> None:
        jobs = [self.compile(number) for number in range(12)]
        counts = set()
        eventually(lambda: counts.add(self.compilers()) or all(j.poll() is not None for j in jobs))
        for job in jobs:
            self.assertIn("1 compile", summary_of(self.finish(job)))
        self.assertIn(max(counts), (2, 3))

    def test_one_that_is_stopped_holds_up_neither_a_hit_nor_a_miss(self) -> None:
        self.write("a.c", "int f() { return 1; }\n")
        link = ["gcc", "-shared", "-fPIC", "a.c"]
        self.expect("1 compile", link)
        stopped = self.compile(0)
        eventually(self.compilers)
        os.killpg(stopped.pid, signal.SIGSTOP)
        self.expect(HIT, link)
        self.assertIn("1 compile", summary_of(self.finish(self.compile(1))))
        os.killpg(stopped.pid, signal.SIGCONT)
        self.assertIn("1 compile", summary_of(self.finish(stopped)))


if __name__ == "__main__":
    unittest.main()
