"""Single calls of nvcc and ptxas: what is served, to whom, and what goes to the real tool."""

from __future__ import annotations

import os
import shutil
import tempfile
import unittest
from pathlib import Path

from bench import (
    CUBIND,
    HIT,
    MISS,
    NVCC,
    ToolTest,
    Words,
    prerequisites,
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

    def test_code_that_varies_from_run_to_run_is_no_difference(self) -> None:
        self.write("k.cu", "namespace { __global__ void k() {} }\n")
        words: Words = [NVCC, "-fatbin", "-G", "-arch=sm_90", "k.cu"]
        self.expect(MISS, words)
        self.assertIn("1 not verified", self.call([CUBIND, "run", "--verify", "--", *words]).stderr)

    def test_verify_finds_a_difference_and_gives_the_real_tools_code(self) -> None:
        self.write("k.cu", storing("V"))
        host = self.write("g++", '#!/bin/sh\nexec g++ -DV=`printenv HIDDEN` "$@"\n')
        words: Words = [*PTX, "-ccbin", host, "k.cu"]
        self.expect(MISS, words, {"HIDDEN": "111"})
        done = self.call([CUBIND, "run", "--verify", "--", *words], {"HIDDEN": "222"})
        self.assertIn("1 verified, 1 difference", summary_of(done))
        self.assertIn("222", (self.folder / "k.ptx").read_text())

    def test_a_tool_is_served_under_any_name(self) -> None:
        self.write("k.cu", storing(1))
        self.call([*PTX, "k.cu"])
        self.expect(MISS, [PTXAS, "-arch=sm_90", "k.ptx", "-o", "one"])
        copy = shutil.copy(PTXAS, self.folder / "assembler-blackwell")
        os.rename(self.folder / "k.ptx", self.folder / "other.ptx")
        self.expect(HIT, ["sh", "-c", f"'{copy}' -arch=sm_90 other.ptx -o two; true"])
        self.assertEqual((self.folder / "one").read_bytes(), (self.folder / "two").read_bytes())


class Places(ToolTest):
    def test_a_source_in_a_temporary_folder_counts_by_content(self) -> None:
        for name, summary in ("one.cu", MISS), ("two.cu", HIT):
            source = self.write(Path(tempfile.mkdtemp(dir=self.folder), name), WARNS)
            os.utime(self.write("out.ptx", ""), (0, 0))
            done = self.expect(summary, [*PTX, "-lineinfo", source, "-MD", "-o", "out.ptx"])
            self.assertIn(f"{source}(1): warning", done.stderr)
            self.assertIn(str(source), prerequisites(self.folder / "out.d")[1])
            self.assertGreaterEqual(
                (self.folder / "out.ptx").stat().st_mtime, source.stat().st_mtime
            )

    def test_line_information_keeps_real_paths(self) -> None:
        for folder in "one", "two":
            source = self.write(f"{folder}/k.cu", storing(1))
            self.expect(MISS, [*PTX, "-lineinfo", source])
            self.assertIn(str(source), (self.folder / "k.ptx").read_text())

    def test_a_header_that_is_named_outright_does_not_move_with_its_folder(self) -> None:
        named = self.write("one/v.h", "#define V 111\n")
        self.write("two/v.h", "#define V 111\n")
        self.write("k.cu", f'#include "{named}"\n' + storing("V"))
        self.expect(MISS, [*PTX, f"-I{self.folder}/one", "k.cu"])
        named.write_text("#define V 222\n")
        self.expect(MISS, [*PTX, f"-I{self.folder}/two", "k.cu"])
        self.assertIn("222", (self.folder / "k.ptx").read_text())

    def test_another_host_compiler_on_the_path_or_in_a_variable_compiles_anew(self) -> None:
        self.write("k.cu", "#ifndef V\n#define V 111\n#endif\n" + storing("V"))
        host = self.write("bin/gcc", f'#!/bin/sh\nexec {shutil.which("gcc")} -DV=222 "$@"\n')
        search_path = self.variables["PATH"]
        for summary, variables, value in [
            (MISS, {}, "111"),
            (HIT, {"PATH": f"{self.folder}/venv/bin:{search_path}", "UNRELATED": "1"}, "111"),
            (MISS, {"PATH": f"{host.parent}:{search_path}"}, "222"),
            (MISS, {"NVCC_CCBIN": str(host)}, "222"),
            (MISS, {"NVCC_PREPEND_FLAGS": "-DV=333"}, "333"),
        ]:
            self.expect(summary, [*PTX, "k.cu"], variables)
            self.assertIn(value, (self.folder / "k.ptx").read_text())
        explained = self.call([CUBIND, "explain"]).stdout
        self.assertIn("-DV added", explained)


class RealTool(ToolTest):
    def test_what_is_not_understood_goes_to_it_with_a_reason(self) -> None:
        self.write("k.cu", storing(1))
        self.write("clock.cu", storing("__TIME__[7]"))
        self.expect("1 passed through (nvcc --keep: 1)", [*PTX, "--keep", "k.cu"])
        self.assertTrue(list(self.folder.glob("k.*.ii")))
        self.expect("(code that mentions __TIME__ or __DATE__: 1)", [*PTX, "clock.cu"])
        self.assertTrue((self.folder / "clock.ptx").exists())
        self.expect("(the unknown option --novel: 1)", [*PTX, "--novel", "k.cu"], code=1)
        link: Words = [NVCC, "-shared", "-Xcompiler=-fPIC", f"-L{NVCC.parents[1]}/lib", "k.cu"]
        failed = self.call([CUBIND, "run", "--fail-on-miss", "--", *link], code=125)
        self.assertIn("a compile and link by nvcc", failed.stderr)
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
