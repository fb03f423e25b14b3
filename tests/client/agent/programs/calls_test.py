"""Single calls of nvcc and ptxas: what is served, to whom, and what goes to the real tool."""

from __future__ import annotations

import os
import shutil
import unittest

from bench import (
    CUBIND,
    HIT,
    MISS,
    NVCC,
    ToolTest,
    Words,
    storing,
    streams_of,
    summary_of,
)

PTXAS = NVCC.resolve().with_name("ptxas")
PTX: Words = [NVCC, "-ptx", "-arch=sm_90"]
WARNS = 'extern "C" __global__ void k(int* out) { int unused; *out = 1; }\n'


class Forms(ToolTest):
    def check(self, words: Words, output: str, is_repeatable: bool = True) -> None:
        """A miss and a hit give the files and messages of the real tool."""
        path = self.folder / output
        plain = self.call(words)
        expected = path.read_bytes()
        for summary in MISS, HIT:
            path.unlink()
            self.assertEqual(streams_of(self.expect(summary, words)), streams_of(plain))
            if summary == MISS and not is_repeatable:
                expected = path.read_bytes()
            self.assertTrue(path.read_bytes() == expected, words)

    def verify(self, words: Words) -> None:
        done = self.call([CUBIND, "run", "--verify", "--", *words])
        self.assertIn("1 verified, 0 differences", summary_of(done), words)

    def test_device_code_is_the_real_tools(self) -> None:
        self.write("k.cu", WARNS)
        targets = [
            "-gencode=arch=compute_80,code=sm_80",
            "-gencode=arch=compute_90,code=compute_90",
        ]
        forms: list[tuple[Words, str]] = [
            ([NVCC, "--cubin", "--gpu-architecture", "sm_90", "-Xptxas", "-v", "k.cu"], "k.cubin"),
            ([NVCC, "-fatbin", *targets, "k.cu", "--output-file=a b.fatbin"], "a b.fatbin"),
            ([*PTX, "k.cu"], "k.ptx"),
            ([PTXAS, "-v", "--gpu-name=sm_90", "k.ptx", "-o", "k.ptx.o"], "k.ptx.o"),
        ]
        for words, output in forms:
            self.check(words, output)
            self.verify(words)
        self.assertEqual([self.stats()[name] for name in ("deposits", "hits")], [4, 8])

    def test_objects_and_lto_ir(self) -> None:
        self.write("k.cu", "namespace { __global__ void k() {} }\nvoid f() { k<<<1, 1>>>(); }\n")
        forms: list[tuple[Words, str]] = [
            ([NVCC, "-dc", "-arch=sm_90", "-Xcompiler", "-fPIC,-O1", "k.cu"], "k.o"),
            ([NVCC, "-dc", "-gencode=arch=compute_90,code=lto_90", "k.cu"], "k.o"),
        ]
        for words, output in forms:
            self.check(words, output, is_repeatable=False)
            self.verify(words)

    def test_an_object_from_another_checkout_is_compared(self) -> None:
        source = "#include <cuda/std/utility>\nstatic __global__ void k() {}\nvoid f() { k<<<1, 1>>>(); }\n"
        self.expect(MISS, [NVCC, "-c", "-O2", self.write("one/k.cu", source)])
        self.verify([NVCC, "-c", "-O2", self.write("second/k.cu", source)])

    def test_verify_finds_a_difference_and_it_is_not_served_again(self) -> None:
        # What is under /proc is taken to be no input.
        host = self.write("g++", '#!/bin/sh\nexec g++ -DV=$(cat /proc/self/oom_score_adj) "$@"\n')
        sources = [("-ptx", storing("V")), ("-c", storing("V")), ("-c", "int f() { return V; }\n")]
        for phase, source in sources:
            self.write("k.cu", source)
            words: Words = [NVCC, phase, "-ccbin", host, "k.cu"]
            self.expect(MISS, ["choom", "-n", "777", "--", *words])
            other: Words = ["choom", "-n", "888", "--", *words]
            done = self.call([CUBIND, "run", "--verify", "--", *other])
            self.assertIn("1 verified, 1 difference", summary_of(done), source)
            self.expect(MISS, other)
        self.assertIn("888", (self.folder / "k.ptx").read_text())

    def test_a_tool_is_served_under_any_name(self) -> None:
        self.write("k.cu", storing(1))
        self.call([*PTX, "k.cu"])
        self.expect(MISS, [PTXAS, "-arch=sm_90", "k.ptx", "-o", "one"])
        copy = shutil.copy(PTXAS, self.folder / "assembler-blackwell")
        os.rename(self.folder / "k.ptx", self.folder / "other.ptx")
        self.expect(HIT, ["sh", "-c", f"'{copy}' -arch=sm_90 other.ptx -o two; true"])
        self.assertEqual((self.folder / "one").read_bytes(), (self.folder / "two").read_bytes())


class RealTool(ToolTest):
    def test_what_is_not_understood_goes_to_it_with_a_reason(self) -> None:
        self.write("k.cu", storing(1))
        self.expect("1 passed through (nvcc --keep: 1)", [*PTX, "--keep", "k.cu"])
        self.assertTrue(list(self.folder.glob("k.*.ii")))
        self.expect("(code that does not build: 1)", [*PTX, "--novel", "k.cu"], code=1)
        self.call([CUBIND, "run", "--fail-on-miss", "--", NVCC, "-E", "k.cu"])
        other_files: Words = [NVCC, "-c", "-Xcompiler=-fstack-usage", self.write("f.c", "int f();")]
        self.expect("(the tool writes other files than its outputs: 1)", other_files)
        self.assertTrue((self.folder / "f.su").exists())
        failed = self.call([CUBIND, "run", "--fail-on-miss", "--", NVCC, "-lib", "k.cu"], code=125)
        self.assertIn("nvcc --lib or --run", failed.stderr)
        version = self.expect("caught nothing", [NVCC, "--version"])
        self.assertEqual(version.stdout, self.call([NVCC, "--version"]).stdout)
        self.assertEqual(self.stats()["entries"], 0)

    def test_an_error_is_its_own_and_is_not_stored(self) -> None:
        self.write("k.cu", '#include "late.h"\n' + storing("V"))
        plain = self.call([*PTX, "k.cu"], code=1)
        served = self.expect("(code that does not build: 1)", [*PTX, "k.cu"], code=1)
        self.assertEqual(streams_of(served), streams_of(plain))
        self.assertFalse((self.folder / "k.ptx").exists())
        self.write("late.h", "#define V 1\n")
        self.expect(MISS, [*PTX, "k.cu"])
        self.assertEqual(list(self.temporary.iterdir()), [])

    def test_it_takes_over_when_the_server_is_gone(self) -> None:
        self.write("k.cu", storing(1))
        self.expect("1 passed through", [*PTX, "k.cu"], {"CUBIND_SERVER": f"unix:{self.root}/none"})
        self.assertTrue((self.folder / "k.ptx").exists())


if __name__ == "__main__":
    unittest.main()
