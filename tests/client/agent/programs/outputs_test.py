"""A miss and a hit leave the files and messages that the real tool does."""

from __future__ import annotations

import os
import pty
import subprocess
import unittest
from contextlib import suppress

from bench import CUBIND, HIT, IN_THE_WAY, MISS, NVCC, ToolTest, Words, stand_in_the_way, storing

PTX: Words = [NVCC, "-ptx", "-arch=sm_90"]
WARNS = 'extern "C" __global__ void k(int* out) { int unused; *out = 1; }\n'


class Files(ToolTest):
    def test_what_stands_at_the_output_meets_the_same_fate(self) -> None:
        self.write("k.cu", storing(1))
        self.write("f.c", "int f(void) { return V; }\n")
        self.call([*PTX, "k.cu"])
        output = self.folder / "out"
        ptxas: Words = [NVCC.resolve().with_name("ptxas"), "-arch=sm_90", "k.ptx"]
        clang: Words = [NVCC, "-c", "f.c", "-ccbin", "clang", "-allow-unsupported-compiler"]
        # Whatever stood there in the miss, the hits must be right.
        commands: list[tuple[Words, str]] = [
            ([*PTX, "k.cu"], "a link to nothing"),
            (ptxas, "a file"),
            ([*clang, "-DV=1"], "nothing"),
            *(([NVCC, "-c", "f.c", f"-DV={len(what)}"], what) for what in IN_THE_WAY[::2]),
        ]
        fates: dict[tuple[str, str], object] = {}
        for words, in_the_miss in commands:
            for summary, what in [(MISS, in_the_miss), *((HIT, what) for what in IN_THE_WAY)]:
                kind = (str(words[:-1]), what)
                if kind not in fates:
                    fate = stand_in_the_way(output, what)
                    self.call([*words, "-o", output])
                    fates[kind] = fate()
                fate = stand_in_the_way(output, what)
                self.expect(summary, [*words, "-o", output])
                self.assertEqual(fate(), fates[kind], (words, what))
                self.assertGreater(output.stat().st_size, len("old"))

    def test_a_dependency_file_is_nvccs_own(self) -> None:
        for folder, summary in ("one", MISS), ("é two", HIT):
            self.write(f"{folder}/include/v.h", "#define V 1\n")
            self.write(f"{folder}/out/.keep", "")
            source = self.write(f"{folder}/k.cu", '#include "v.h"\n' + storing("V"))
            self.here = source.parent
            words: Words = [*PTX, "-isystem", self.here / "include", source]
            self.alike(summary, [*words, "-MD", "-MP"], ["k.ptx", "k.d"])
            self.alike(HIT, [*words, "-MD", "-MP", "-odir", "out"], ["out/k.ptx", "out/k.d"])
            self.alike(HIT, [*words, "-MD", "-MP", "-o", "a b.x"], ["a b.x", "a b.d"])

    def test_an_empty_word_in_an_options_file_stays_a_word(self) -> None:
        self.write("k.cu", storing("V"))
        for value in 111, 222:
            self.write("flags", f'-I "" -DV={value}\n')
            self.alike(MISS, [*PTX, "-optf", "flags", "k.cu"], ["k.ptx"])

    def test_an_option_that_cubind_does_not_know_is_served(self) -> None:
        self.write("f.c", "int f(void) { return 1; }\n")
        words: Words = [NVCC, "-c", "-forward-unknown-opts", "-fno-ident", "f.c"]
        for summary in MISS, HIT:
            self.alike(summary, words, ["f.o"])


class Messages(ToolTest):
    def test_they_name_the_callers_own_paths(self) -> None:
        for folder, summary in ("one", MISS), ("two", HIT):
            self.alike(summary, [*PTX, self.write(f"{folder}/k.cu", WARNS)], ["k.ptx"])

    def test_two_host_compilers_get_their_warning(self) -> None:
        self.write("k.cu", storing(1))
        hosts = [self.write(f"{name}/bin/g++", '#!/bin/sh\nexec g++ "$@"\n') for name in "ab"]
        for host in hosts:
            first = {"NVCC_PREPEND_FLAGS": f"-ccbin={hosts[0]}"}
            self.alike(MISS, [*PTX, "-ccbin", host, "k.cu"], ["k.ptx"], first)

    def on_a_terminal(self, words: Words) -> bytes:
        ours, its = pty.openpty()
        variables = {**self.variables, "TERM": "xterm"}
        with subprocess.Popen(words, cwd=self.folder, env=variables, stderr=its):
            os.close(its)
            text = b""
            with suppress(OSError), open(ours, "rb", buffering=0) as terminal:
                while piece := terminal.read(4096):
                    text += piece
        return text

    def test_a_terminal_gets_their_colours_and_a_pipe_does_not(self) -> None:
        self.write("k.cu", WARNS)
        plain = self.on_a_terminal([*PTX, "k.cu"])
        self.assertIn(b"\x1b[", plain)
        for hits in 0, 1:
            self.assertEqual(self.on_a_terminal([CUBIND, "run", "--", *PTX, "k.cu"]), plain)
            self.assertEqual(self.stats()["hits"], hits)
        self.alike(MISS, [*PTX, "k.cu"], ["k.ptx"])


if __name__ == "__main__":
    unittest.main()
