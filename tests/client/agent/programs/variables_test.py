"""What a result depends on beside files: variables, the clock and the CPU."""

from __future__ import annotations

import json
import shutil
import unittest

from bench import CUBIND, HIT, MISS, NVCC, ToolTest, Words, storing

PTX: Words = [NVCC, "-ptx", "-arch=sm_90"]
C: Words = [NVCC, "-c", "f.c"]
CLOCK = "(code that uses __TIME__ or __DATE__: 1)"
WRAPPER = """#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
extern char** environ;
char* find(char** all) {
  while (strncmp(*all, "LEVEL=", 6)) ++all;
  return *all + 6;
}
int main(int count, char** words, char** third) {
  char define[99], *all[999] = {"gcc", define};
  snprintf(define, sizeof define, "-DV=%s", LEVEL);
  memcpy(all + 2, words + 1, count * sizeof *words);
  return execvp("gcc", all);
}
"""


class Variables(ToolTest):
    def setUp(self) -> None:
        super().setUp()
        self.write("f.c", "int f = V;\n")

    def test_another_host_compiler_on_the_path_or_in_a_variable_compiles_anew(self) -> None:
        self.write("k.cu", "#ifndef V\n#define V 111\n#endif\n" + storing("V"))
        host = self.write("bin/gcc", f'#!/bin/sh\nexec {shutil.which("gcc")} -DV=222 "$@"\n')
        search_path = self.variables["PATH"]
        for summary, variables, value in [
            (MISS, {}, "111"),
            (HIT, {"PATH": f"{self.folder}/venv/bin:{search_path}", "UNRELATED": "1"}, "111"),
            (HIT, {"TMPDIR": str(self.folder), "TERM": "other", "HOME": str(self.folder)}, "111"),
            (MISS, {"PATH": f"{host.parent}:{search_path}"}, "222"),
            (MISS, {"NVCC_CCBIN": str(host)}, "222"),
            (MISS, {"NVCC_PREPEND_FLAGS": "-DV=333"}, "333"),
        ]:
            self.expect(summary, [*PTX, "k.cu"], variables)
            self.assertIn(value, (self.folder / "k.ptx").read_text())
        explained = self.call([CUBIND, "explain"]).stdout
        self.assertIn("-DV added", explained)

    def test_a_variable_counts_however_a_wrapper_reads_it(self) -> None:
        flags = self.write("flags.sh", 'FLAGS="-DV=$LEVEL"\n')
        hosts = [self.write("script/gcc", f'#!/bin/sh\n. {flags}\nexec gcc $FLAGS "$@"\n')]
        ways = [
            ['getenv("LEVEL")'],
            ["find(environ)"],
            ["find(third)"],
            ['getenv("LEVEL")', "-static"],
        ]
        for level, *options in ways:
            hosts.append(self.write(f"{len(hosts)}/gcc", ""))
            self.call(
                ["gcc", self.write("w.c", WRAPPER), f"-DLEVEL={level}", *options, "-o", hosts[-1]]
            )
        for host in hosts:
            for summary, level in (MISS, "1"), (MISS, "2"), (HIT, "1"):
                self.alike(summary, [*C, "-ccbin", host], ["f.o"], {"LEVEL": level})
        self.expect(HIT, [*C, "-ccbin", hosts[1]], {"LEVEL": "1", "UNRELATED": "1"})
        self.assertIn("LEVEL changed", self.call([CUBIND, "explain"]).stdout)

    def test_one_that_was_asked_for_counts_once_it_is_set(self) -> None:
        self.expect(MISS, [*C, "-DV=1"])
        self.alike(MISS, [*C, "-DV=1"], ["f.o"], {"GCC_ROOT": "/none"})

    def test_what_nvccs_shell_expands_counts(self) -> None:
        for value in "12":
            home = self.write(f"{value}/v.h", f"#define V {value}\n").parent
            self.alike(MISS, [*C, "-Xcompiler=-DV=$LEVEL"], ["f.o"], {"LEVEL": value})
            self.alike(MISS, [*C, "-Xcompiler=-include,~/v.h"], ["f.o"], {"HOME": str(home)})
        self.expect(HIT, [*C, "-Xcompiler=-DV=$LEVEL"], {"LEVEL": "1", "UNRELATED": "1"})


class Machine(ToolTest):
    def test_the_clock_is_told_by_its_use(self) -> None:
        clang: Words = ["-ccbin", "clang++", "-allow-unsupported-compiler"]
        self.write("k.cu", "// No __TIME__ here.\n" + storing(1))
        self.write("pasted.cu", "#define JOIN(a, b) a##b\n" + storing("JOIN(__TI, ME__)[7]"))
        for host in [], clang:
            self.expect(MISS, [*PTX, *host, "k.cu"])
            self.expect(CLOCK, [*PTX, *host, "pasted.cu"])
        self.expect(CLOCK, [*PTX, self.write("stamp.cu", storing("__TIMESTAMP__[7]"))])
        self.write("f.c", "char f[] = __DATE__;\n")
        self.expect(CLOCK, C)
        for summary, epoch in (MISS, "0"), (MISS, "100000"), (HIT, "0"):
            self.alike(summary, C, ["f.o"], {"SOURCE_DATE_EPOCH": epoch})

    def test_code_for_this_cpu_depends_on_it(self) -> None:
        self.write("f.c", "int f(int x) { return x + 1; }\n")
        self.write("flags", "-march=native\n")
        host = self.write("host/gcc", '#!/bin/sh\nN=nat\nexec gcc -march=${N}ive "$@"\n')
        ways: list[Words] = [
            ["-Xcompiler=-march=native"],
            ["-Xcompiler=@flags"],
            ["-ccbin", host],
            [],
        ]
        for way in ways:
            self.call([CUBIND, "clear"])
            for summary in MISS, HIT:
                self.expect(summary, [*C, *way])
            (entry,) = json.loads(self.call([CUBIND, "list", "--json"]).stdout)["entries"]
            self.assertEqual("/@CPU" in self.call([CUBIND, "show", entry["key"]]).stdout, bool(way))


if __name__ == "__main__":
    unittest.main()
