"""nvcc beside other processes: ranks, signals, sandboxes and build systems."""

from __future__ import annotations

import os
import shutil
import signal
import subprocess
import unittest
from contextlib import suppress
from pathlib import Path

from bench import CUBIND, HIT, MISS, NVCC, ToolTest, Words, eventually, storing, summary_of

RUN: Words = [CUBIND, "run", "--summary", "--"]
PTX: Words = [NVCC, "-ptx", "-arch=sm_90", "k.cu"]


def names_in_group(group: int) -> set[str]:
    """Those of its processes that still run."""
    names = set()
    for path in Path("/proc").glob("[0-9]*/stat"):
        with suppress(OSError):
            name, _, rest = path.read_text().partition("(")[2].rpartition(") ")
            state, _parent, its_group = rest.split()[:3]
            if int(its_group) == group and state != "Z":
                names.add(name)
    return names


class Ranks(ToolTest):
    def setUp(self) -> None:
        super().setUp()
        self.write("k.cu", storing(1))
        # A held one keeps a core busy, and so makes progress.
        host = self.write(
            "g++", '#!/bin/sh\n[ -z "$HOLD" ] || exec nice yes >/dev/null\nexec g++ "$@"\n'
        )
        self.words: Words = [*RUN, *PTX, "-ccbin", host]

    def start_held(self) -> subprocess.Popen[str]:
        held = self.start([*self.words, "-o", "held.ptx"], {"HOLD": "1"})
        eventually(lambda: "yes" in names_in_group(held.pid))
        return held

    def test_those_that_ask_at_once_compile_once(self) -> None:
        ranks = [self.start([*self.words, "-o", f"{rank}.ptx"]) for rank in range(8)]
        summaries = [summary_of(self.finish(rank)) for rank in ranks]
        self.assertEqual(sum(HIT in summary for summary in summaries), 7, summaries)
        self.assertEqual(len({path.read_text() for path in self.folder.glob("?.ptx")}), 1)
        self.assertEqual(self.stats()["deposits"], 1)

    def test_the_next_goes_on_when_the_first_is_killed(self) -> None:
        held = self.start_held()
        waiting = self.start(self.words)
        # Each has made a look-up and a build, and the first was asked to run the tool.
        eventually(lambda: self.stats()["round_trips"] >= 5)
        self.assertIsNone(waiting.poll())
        os.killpg(held.pid, signal.SIGKILL)
        self.assertIn(MISS, summary_of(self.finish(waiting)))
        self.assertFalse((self.folder / "held.ptx").exists())

    def test_the_next_goes_on_when_the_first_is_suspended(self) -> None:
        held = self.start_held()
        os.killpg(held.pid, signal.SIGSTOP)
        self.assertIn(MISS, summary_of(self.call(self.words)))
        self.assertIsNone(held.poll())

    def test_a_compile_that_was_suspended_goes_on_and_is_stored(self) -> None:
        host = self.write(
            "pausing/g++",
            '#!/bin/sh\nwhile [ -d /proc/$(cat pause) ] && sleep 0.05; do :; done\nexec g++ "$@"\n',
        )
        gate = self.start(["sleep", "600"])
        self.write("pause", str(gate.pid))
        words: Words = [*RUN, *PTX, "-ccbin", host]
        first = self.start(words)
        eventually(lambda: "sleep" in names_in_group(first.pid))
        os.killpg(first.pid, signal.SIGSTOP)
        gate.kill()
        gate.communicate()
        # With a script as the compiler every variable counts, so this has a result of its own.
        self.assertIn(MISS, summary_of(self.call(words, {"OTHER": "1"})))
        os.killpg(first.pid, signal.SIGCONT)
        self.assertIn(MISS, summary_of(self.finish(first)))
        self.assertIn(HIT, summary_of(self.call(words)))

    def test_an_output_that_another_process_overwrites_is_not_stored(self) -> None:
        host = self.write(
            "slow/g++",
            '#!/bin/sh\ng++ "$@" || exit\n'
            'case "$*" in *k.o*) while [ ! -s k.o ] || ! grep -q other k.o; do sleep 0.05; done; esac\n',
        )
        self.write("k.cc", "int f() { return 1; }\n")
        first = self.start([*RUN, NVCC, "-c", "-ccbin", host, "k.cc"])
        eventually(lambda: "sleep" in names_in_group(first.pid))
        self.write("k.o", "other")
        self.assertIn("1 passed through", summary_of(self.finish(first)))
        self.assertEqual(self.stats()["entries"], 0)

    def test_an_interrupt_ends_the_real_tool_and_leaves_no_output(self) -> None:
        # A shell starts a background job with this signal ignored, which children would inherit.
        signal.signal(signal.SIGINT, signal.default_int_handler)
        held = self.start_held()
        os.killpg(held.pid, signal.SIGINT)
        self.finish(held, -signal.SIGINT)
        eventually(lambda: not names_in_group(held.pid))
        self.assertEqual({path.name for path in self.folder.iterdir()}, {"k.cu", "g++"})
        # nvcc itself leaves these when it is interrupted so early.
        left = {path.name for path in self.temporary.iterdir()}
        self.assertEqual({name for name in left if not name.startswith("tmpxft_")}, set())
        self.assertEqual(self.stats()["entries"], 0)


class Sandboxes(ToolTest):
    def setUp(self) -> None:
        super().setUp()
        self.write("k.cu", '#include "v.h"\n' + storing("V"))
        self.call(["gcc", Path(__file__).with_name("confine.c").resolve(), "-o", "confine"])

    def build(self, around: Words, value: int) -> str:
        self.write("v.h", f"#define V {value}\n")
        summary = summary_of(self.call([*around, *RUN, *PTX]))
        self.assertIn(str(value), (self.folder / "k.ptx").read_text())
        return summary

    def test_ptrace_sees_what_a_listener_would(self) -> None:
        for value, how in enumerate(["listener", "no-listener", "no-seccomp"], start=1111):
            self.assertIn(MISS, self.build(["./confine", how], value), how)
            self.assertIn(HIT, self.build([], value), how)

    def test_a_server_that_the_host_compiler_starts_can_go_on_opening_files(self) -> None:
        host = self.write(
            "host/g++",
            "#!/bin/sh\n"
            "if mkdir started 2>/dev/null; then (read line <orders; echo yes >answer) >/dev/null 2>&1 & fi\n"
            'exec g++ "$@"\n',
        )
        self.write("v.h", "#define V 1\n")
        os.mkfifo(self.folder / "orders")
        answer = self.folder / "answer"
        for how in [], *(["./confine", how] for how in ["no-listener", "no-seccomp"]):
            done = self.call([*how, *RUN, *PTX, "-ccbin", host])
            self.assertIn("the tool leaves a process behind", summary_of(done), how)
            self.write("orders", "go\n")
            eventually(lambda: answer.exists() and answer.read_text() == "yes\n")
            answer.unlink()
            shutil.rmtree(self.folder / "started")

    def test_a_signal_does_not_make_a_watched_call_fail(self) -> None:
        # dash's handler of SIGCHLD restarts no call.
        host = self.write(
            "host/g++",
            "#!/bin/sh\nv=111\nfor job in $(seq 100); do\n  /bin/true &\n"
            f"  for look in {' x' * 30}; do [ -f k.cu ] || v=222; done\n"
            'done\nwait\nexec g++ -DV=$v "$@"\n',
        )
        self.write("v.h", "")
        self.expect(MISS, [*PTX, "-ccbin", host])
        self.assertIn("111", (self.folder / "k.ptx").read_text())

    def test_what_cannot_be_observed_is_not_stored(self) -> None:
        self.assertIn("does not let cubind observe", self.build(["./confine", "blind"], 1111))
        self.assertEqual(self.stats()["entries"], 0)
        self.assertIn(MISS, self.build([], 1111))
        self.assertIn(HIT, self.build(["./confine", "blind"], 1111))

    def test_a_user_namespace(self) -> None:
        unshare = ["unshare", "--user", "--map-current-user"]
        if subprocess.run([*unshare, "true"], check=False).returncode != 0:
            self.skipTest("this machine allows no user namespace")
        self.assertIn(MISS, self.build(unshare, 1111))
        self.assertIn(HIT, self.build(unshare, 1111))
        self.assertIn(MISS, self.build(unshare, 2222))


class Builds(ToolTest):
    def write_project(self, folder: str) -> Path:
        self.write(f"{folder}/include/value.h", "#define VALUE 1\n")
        self.write(
            f"{folder}/value.cu",
            '#include "value.h"\n' + storing("VALUE") + "int Value() { return VALUE; }\n",
        )
        self.write(
            f"{folder}/main.cu",
            '#include <stdio.h>\nint Value();\nint main() { printf("%d", Value()); }\n',
        )
        return self.folder / folder

    def test_ninja_builds_links_runs_and_rebuilds_rightly(self) -> None:
        def ninja(project: Path, summary: str, value: str) -> None:
            self.expect(summary, ["ninja", "-C", project])
            self.assertEqual(self.call([project / "app"]).stdout, value)
            self.assertIn("no work to do", self.call(["ninja", "-C", project]).stdout)

        one, two = self.write_project("one"), self.write_project("two")
        for project in one, two:
            (project / "build.ninja").write_text(
                f"rule unit\n  command = {NVCC} -MD -MF $out.d -I{project}/include -c $in -o $out\n"
                "  depfile = $out.d\n  deps = gcc\n"
                f"rule link\n  command = {NVCC} -L{NVCC.parents[1]}/lib $in -o $out\n"
                f"build value.o: unit {project}/value.cu\nbuild main.o: unit {project}/main.cu\n"
                "build app: link value.o main.o\n"
            )
        ninja(one, "0 hits, 3 compiles, 0 links, 0 passed through", "1")
        ninja(two, "3 hits, 0 compiles", "1")
        self.call(["ninja", "-C", two, "-t", "clean"])
        self.call([CUBIND, "run", "--fail-on-miss", "--", "ninja", "-C", two])
        self.write("one/include/value.h", "#define VALUE 2\n")
        ninja(two, "caught nothing", "1")
        ninja(one, "0 hits, 2 compiles,", "2")
        self.write("two/include/value.h", "#define VALUE 2\n")
        ninja(two, "2 hits, 0 compiles", "2")

    def test_cmake_takes_it_as_a_compiler_launcher(self) -> None:
        self.write_project(".")
        self.write(
            "CMakeLists.txt",
            "cmake_minimum_required(VERSION 3.18)\nproject(app CUDA)\n"
            f'set(CMAKE_CUDA_COMPILER_LAUNCHER "{CUBIND};run;--")\n'
            "add_executable(app main.cu value.cu)\n"
            "target_include_directories(app PRIVATE include)\n",
        )
        compiler = [f"-DCMAKE_CUDA_COMPILER={NVCC}", "-DCMAKE_CUDA_ARCHITECTURES=90"]
        self.call(["cmake", "-G", "Ninja", "-B", "build", *compiler])
        for hits in 0, 2:
            self.call(["cmake", "--build", "build", "--clean-first"])
            self.assertEqual(self.call(["build/app"]).stdout, "1")
            self.assertEqual([self.stats()[name] for name in ("deposits", "hits")], [2, hits])


if __name__ == "__main__":
    unittest.main()
