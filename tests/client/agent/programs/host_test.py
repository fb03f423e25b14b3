"""gcc, g++ and clang, and nvcc's links, each beside the same call without `cubind run`."""

from __future__ import annotations

import os
import sys
import tempfile
import unittest
from pathlib import Path

from bench import CUBIND, HIT, IN_THE_WAY, MISS, NVCC, ToolTest, Words, stand_in_the_way, summary_of

NOTHING = "caught nothing"
SHARED = ["-shared", "-fPIC"]
LOAD = "import ctypes, sys; print(ctypes.CDLL(sys.argv[1]).f())"


class HostTest(ToolTest):
    def twice(self, words: Words, files: list[str], variables=None) -> None:
        for summary in MISS, HIT:
            self.alike(summary, words, files, variables)

    def loaded(self, name: str | Path) -> int:
        return int(self.call([sys.executable, "-S", "-c", LOAD, self.here / name]).stdout)


class Compilers(HostTest):
    def test_compiles_and_links_are_the_real_tools(self) -> None:
        self.write("a,b/v.h", "#define V 7\n")
        self.write("a.cc", '#include "v.h"\nextern "C" int f() { int unused; return V; }\n')
        self.write("b.c", "int g() { return 2; }\n")
        self.write("words", "-Ia,b\r\n-DUNUSED\n")
        self.call(["gcc", "-c", "-fPIC", "b.c"])
        for compiler in "g++", "clang++":
            with self.subTest(compiler):
                call = [compiler, "-fPIC", "-Wall", "-I", "a,b"]
                self.twice([*call, "-c", "a.cc"], ["a.o"])
                self.twice([*call, "-c", "a.cc", "-MD", "-MP", "-oa b.o"], ["a b.o", "a b.d"])
                self.twice([*call, "-c", "a.cc", "-MMD", "-MF", "d", "-MQ$t", "-g"], ["a.o", "d"])
                self.twice([compiler, "@words", *SHARED, "a.cc", "b.o", "-o", "x.so"], ["x.so"])
                self.twice([compiler, "-shared", "b.o", "-lm"], ["a.out"])
                self.alike(HIT, [compiler, "-shared", "b.o", "-lm"], ["a.out"], {"HOSTNAME": "x"})

    def test_one_program_under_two_names_is_two_compilers(self) -> None:
        self.write("a.c", "int f() { return sizeof('a'); }\n")
        for compiler in "clang", "clang++":
            self.twice([compiler, "-w", *SHARED, "a.c"], ["a.out"])

    def test_gcc_is_known_wherever_its_texts_lie(self) -> None:
        program = """#include <stdio.h>
            const struct { char first[300000], text[20]; } all = {"x", "GCC_EXEC_PREFIX="};
            int main(int count, char** words) {
              return fputc(fgetc(fopen(words[2], "r")), fopen("a.out", "w")) < 0;
            }"""
        self.call(["gcc", self.write("a.c", program), "-o", "other-gcc"])
        self.twice(["./other-gcc", "-shared", "a.c"], ["a.out"])

    def test_the_order_of_words_counts(self) -> None:
        for number in 1, 2:
            self.write(f"{number}.c", f"__attribute__((weak)) int f() {{ return {number}; }}\n")
        for first, second in (1, 2), (2, 1):
            for summary in MISS, HIT:
                self.expect(summary, ["gcc", *SHARED, f"{first}.c", f"{second}.c"])
                self.assertEqual(self.loaded("a.out"), first)

    def test_cheap_calls_go_straight_to_the_tool(self) -> None:
        self.write("probe.c", "#include <stdio.h>\nint main() { return 0; }\n")
        self.write("probe.cc", "int main() { return 0; }\n")
        script = (
            "gcc --version && gcc -E probe.c && gcc -c probe.c && g++ -c probe.cc && "
            "gcc probe.o -o probe && ./probe && clang probe.c && ./a.out"
        )
        self.expect(NOTHING, ["sh", "-c", script])
        self.write("large.c", "".join(f"int variable{n} = {n};\n" for n in range(4000)))
        self.twice(["gcc", "-c", "large.c"], ["large.o"])

    def test_what_cannot_be_kept_is_the_real_tools(self) -> None:
        self.write("time.c", "const char* now = __TIME__;\n")
        self.write("a.c", "int f() { return 1; }\n")
        for compiler in "gcc", "clang":
            self.expect("(code that uses __TIME__", [compiler, *SHARED, "time.c"])
        self.expect("(the tool writes other files", ["gcc", *SHARED, "a.c", "-Wl,-Map=map"])
        self.assertIn("Memory Configuration", (self.folder / "map").read_text())
        self.expect("(code that does not build", ["gcc", *SHARED, "a.c", "-lnone"], code=1)
        self.assertEqual(self.stats()["entries"], 0)


class Outputs(HostTest):
    def test_a_library_gets_the_mode_that_its_linker_gives(self) -> None:
        self.write("a.c", "int f() { return 1; }\n")
        for linker in "bfd", "gold":
            link = f"gcc -fuse-ld={linker} -shared -fPIC a.c -o x.so"
            self.expect(MISS, link.split())
            for mask, what in zip(["022", "077", "002"] * 2, IN_THE_WAY):
                with self.subTest(linker=linker, what=what):
                    fates = []
                    for start in [], [CUBIND, "run", "--summary", "--"]:
                        fate = stand_in_the_way(self.folder / "x.so", what)
                        done = self.call([*start, "sh", "-c", f"umask {mask}; {link}"])
                        fates.append((fate(), (self.folder / "x.so").read_bytes()))
                    self.assertIn(HIT, summary_of(done))
                    self.assertTrue(fates[0] == fates[1], [fate for fate, _ in fates])
            (self.folder / "x.so").unlink()

    def test_its_name_counts_only_if_it_holds_it(self) -> None:
        self.write("a.c", "int f() { return 1; }\n")
        self.write("versions", "V1 { global: f; };\n")
        for options, second in ([], HIT), (["-Wl,--version-script=versions"], MISS):
            for summary, name in (MISS, "first.so"), (second, "second.so"):
                self.alike(summary, ["gcc", *SHARED, "a.c", *options, "-o", name], [name])

    def test_a_library_without_a_soname_is_named_as_it_was_spelt(self) -> None:
        self.write("a.c", "int g(); int f() { return g(); }\n")
        self.call(["gcc", *SHARED, self.write("g.c", "int g() { return 1; }\n"), "-o", "libg.so"])
        self.call(["gcc", "-c", "-fPIC", "a.c"])
        for path in "libg.so", "./libg.so", self.folder / "libg.so":
            self.twice(["gcc", "-shared", "-Wl,--no-as-needed", path, "a.o"], ["a.out"])

    def test_a_random_folder_counts_only_if_the_code_has_it(self) -> None:
        header = "#define WHERE __FILE__\n"
        uses = "int f() { char copy[99] = WHERE; return copy[sizeof WHERE - 7]; }\n"
        for text, second in ("int f() { return 1; }\n", HIT), (uses, MISS):
            for summary in MISS, second:
                with tempfile.TemporaryDirectory(dir=self.temporary) as folder:
                    Path(folder, "v.h").write_text(header)
                    Path(folder, "a.c").write_text("#include <v.h>\n" + text)
                    words = ["gcc", "-O2", *SHARED, f"{folder}/a.c", f"-I{folder}", "-o"]
                    self.alike(summary, [*words, f"{folder}/x.so"], [f"{folder}/x.so"])

    def test_two_checkouts_share_what_holds_no_path(self) -> None:
        for line, second in ("", HIT), ("assert(x);", MISS):
            for checkout, summary in ("one", MISS), ("other", second):
                text = f"#include <cassert>\nint f(int x) {{ {line} return x; }}\n"
                source = self.write(f"{checkout}/a.cc", text)
                self.here = source.parent
                self.alike(summary, ["g++", "-O2", "-c", source], ["a.o"])

    def test_a_large_library_counts_by_its_symbols_and_build(self) -> None:
        self.write("a.c", "int g(); int f() { return g(); }\n")
        link = ["gcc", *SHARED, "a.c", "-Wl,--as-needed", "-L.", "-llarge"]
        for name in "g", "h":
            self.write("large.c", f"char data[17 << 20] = {{1}}; int {name}() {{ return 1; }}\n")
            self.call(["gcc", *SHARED, "large.c", "-Wl,--build-id=0x01", "-o", "liblarge.so"])
            self.twice(link, ["a.out"])


class NvccLinks(HostTest):
    def test_a_library_is_served_from_sources_and_from_objects(self) -> None:
        self.write("v.h", "#define V 1\n")
        self.write(
            "k.cu", '#include "v.h"\n__global__ void k() {}\nextern "C" int f() { return V; }'
        )
        nvcc: Words = [
            NVCC,
            "-arch=sm_90",
            "-Xcompiler=-fPIC",
            f"-L{NVCC.resolve().parents[1]}/lib",
        ]
        for value, summary in (1, MISS), (1, HIT), (2, MISS):
            self.write("v.h", f"#define V {value}\n")
            self.expect(summary, [*nvcc, "--shared", "k.cu", "-o", "k.so"], {"HOSTNAME": summary})
            self.assertEqual(self.loaded("k.so"), value)
            self.assertTrue(os.access(self.folder / "k.so", os.X_OK))
            (self.folder / "k.so").unlink()
        self.call([*nvcc, "-dc", "k.cu"])
        for summary in MISS, HIT:
            self.expect(summary, [*nvcc, "-dlink", "k.o"])
            self.expect(summary, [*nvcc, "-shared", "-nodlink", "k.o", "a_dlink.o", "-o", "l.so"])
            self.assertEqual(self.loaded("l.so"), 2)
            (self.folder / "l.so").unlink()


class OtherCompilers(ToolTest):
    def test_one_that_was_loaded_is_named(self) -> None:
        library = next(NVCC.resolve().parents[1].glob("**/libnvvm.so*"))
        load: Words = [
            sys.executable,
            "-c",
            "import ctypes, sys; ctypes.CDLL(sys.argv[1])",
            library,
        ]
        self.expect("; the program loaded libnvvm, not served", load)
        failed = self.call([CUBIND, "run", "--fail-on-miss", "--", *load], code=125)
        self.assertIn("the program loaded libnvvm, which cubind does not serve", failed.stderr)

    def test_a_program_of_nvrtc_that_was_made_unseen_is_named_and_is_no_miss(self) -> None:
        """As cuDNN's are. Its entry point takes no plain source, so this one is made by address."""
        library = next(NVCC.resolve().parents[1].glob("lib*/libnvrtc.so.*"))
        code = """
import ctypes as c, subprocess, sys
nvrtc, handle = c.CDLL(sys.argv[1]), c.c_void_p()
listing = subprocess.check_output(["nm", "-D", sys.argv[1]], text=True).splitlines()
places = {line.split()[-1].partition("@")[0]: line.split()[0] for line in listing}
base = c.cast(nvrtc.nvrtcVersion, c.c_void_p).value - int(places["nvrtcVersion"], 16)
create = c.CFUNCTYPE(c.c_int)(base + int(places["nvrtcCreateProgram"], 16))
create.argtypes = (c.c_void_p, c.c_char_p, c.c_char_p, c.c_int, c.c_void_p, c.c_void_p)
assert create(c.byref(handle), b"__global__ void k() {}", b"k.cu", 0, None, None) == 0
assert nvrtc.nvrtcCompileProgram(handle, 0, None) == 0
"""
        gate: Words = [CUBIND, "run", "--summary", "--fail-on-miss", "--"]
        done = self.call([*gate, sys.executable, "-c", code, library])
        self.assertIn("1 passed through (unknown handle: 1)", done.stderr)
        self.assertIn("private interface for cuDNN, which cubind does not serve", done.stderr)


if __name__ == "__main__":
    unittest.main()
