"""A folder counts when it reached the result, and only then."""

from __future__ import annotations

import os
import tempfile
import unittest
import uuid
from pathlib import Path

from bench import CUBIND, HIT, MISS, NVCC, ToolTest, Words, storing

PTX: Words = [NVCC, "-ptx", "-arch=sm_90"]
ACCEPT = {"CUBIND_ACCEPT": "paths"}
ASSERTS = "#include <cassert>\n__global__ void k(int* x) { assert(x); }\n"
ANONYMOUS = (
    "namespace { __global__ void k() {} }\nstatic void* keep __attribute__((used)) = (void*)k;\n"
)
# gcc copies it eight bytes at a time, so the object does not have it in one piece.
COPIES = "void use(char*);\nvoid f() { char path[4096] = __FILE__; use(path); }\n"


class Folders(ToolTest):
    def test_a_result_that_holds_a_folder_is_not_shared(self) -> None:
        forms: list[tuple[Words, str, str]] = [
            (PTX, "k.cu", ASSERTS),
            ([NVCC, "-fatbin", "-lineinfo", "-Xfatbin=-compress-all"], "k.cu", storing(1)),
            ([NVCC, "-c"], "k.cu", COPIES),
            ([NVCC, "-c"], "k.cc", COPIES),
            ([NVCC, "-c"], "k.cc", "#include <cassert>\nvoid f(int x) { assert(x); }\n"),
            ([NVCC, "-c", "-g", "-Xcompiler=-gz"], "k.cc", "int f() { return 1; }\n"),
        ]
        for words, name, text in forms:
            for folder in "tmp/alice", "tmp/bob":
                self.expect(MISS, [*words, self.write(f"{folder}/{name}", text), "-o", "out"])

    def test_a_relative_name_is_shared_unless_the_working_directory_is_added(self) -> None:
        for folder, summary in ("alice", MISS), ("bob", HIT):
            self.write(f"{folder}/src/k.cu", ASSERTS)
            self.here = self.folder / folder
            self.alike(summary, [*PTX, "src/k.cu"], ["k.ptx"])
            self.alike(MISS, [*PTX, "-lineinfo", "src/k.cu"], ["k.ptx"])
        self.here /= "src"
        self.alike(MISS, [*PTX, "k.cu"], ["k.ptx"])

    def test_only_the_folder_that_it_holds_counts(self) -> None:
        for source, include, summary in ("a", "c", MISS), ("b", "c", HIT), ("b", "d", MISS):
            header = self.write(f"{include}/k.h", ASSERTS)
            self.here = self.write(f"{source}/k.cu", "#include <k.h>\n").parent
            self.alike(summary, [*PTX, "-I", header.parent, self.here / "k.cu"], ["k.ptx"])

    def test_accepting_paths_shares_it_and_explain_says_so(self) -> None:
        alice, bob, carol = (
            self.write(f"{name}/k.cu", ASSERTS) for name in ("alice", "bob", "carol")
        )
        self.expect(MISS, [*PTX, alice], ACCEPT)
        self.alike(MISS, [*PTX, bob], ["k.ptx"])
        self.assertIn("--accept paths", self.call([CUBIND, "explain"]).stdout)
        self.expect(HIT, [*PTX, carol], ACCEPT)
        self.alike(HIT, [*PTX, alice], ["k.ptx"])
        refused = self.call([CUBIND, "run", "--accept", "pahts", "--", "true"], code=125)
        self.assertIn("'pahts'", refused.stderr)

    def test_kept_paths_share_nothing(self) -> None:
        for folder, summary in ("one", MISS), ("two", MISS), ("one", HIT):
            source = self.write(f"{folder}/k.cu", storing(1))
            self.expect(summary, [*PTX, source], {"CUBIND_KEEP_PATHS": "1"})

    def test_a_random_name_counts_for_nothing_in_device_code(self) -> None:
        def drawn() -> Path:
            return self.write(
                Path(tempfile.mkdtemp(dir=self.folder), f"{uuid.uuid4()}.cu"), ASSERTS
            )

        for summary in MISS, HIT:
            self.expect(summary, [*PTX, "-lineinfo", drawn(), "-o", "out"])
            self.expect(MISS, [*PTX, "-G", drawn(), "-o", "out"])
            self.expect(MISS, [NVCC, "-c", self.write(drawn().with_name("k.cu"), ASSERTS)])

    def test_a_header_that_is_named_outright_does_not_move_with_its_folder(self) -> None:
        root = self.folder / "one"
        quoted = "#define QUOTED(x) #x\n#define TEXT(x) QUOTED(x)\n"
        for include in [
            f'#include "{root}/v.h"\n',
            f"{quoted}#define ROOT {root}\n#include TEXT(ROOT/v.h)\n",
            f"{quoted}#define LAST one\n#include TEXT({self.folder}/LAST/v.h)\n",
        ]:
            for folder in "one", "two":
                self.write(f"{folder}/v.h", "#define V 111\n")
                self.write(f"{folder}/k.cu", include + storing("V"))
            self.expect(MISS, [*PTX, root / "k.cu"])
            self.write("one/v.h", "#define V 222\n")
            self.expect(MISS, [*PTX, self.folder / "two/k.cu"])
            self.assertIn("222", (self.folder / "k.ptx").read_text())

    def test_pragma_once_goes_by_todays_mtimes(self) -> None:
        self.write("f.c", 'int f = 10\n#include "a/h.h"\n#include "b/h.h"\n;')
        twins = [self.write(f"{folder}/h.h", "#pragma once\n+1\n") for folder in "ab"]
        for summary, times in (MISS, (1, 1)), (HIT, (2, 2)), (MISS, (2, 3)), (HIT, (5, 4)):
            for path, time in zip(twins, times):
                os.utime(path, (time, time))
            self.alike(summary, [NVCC, "-c", "f.c"], ["f.o"])

    def test_profile_data_goes_beside_the_object(self) -> None:
        self.write("f.c", "int f(void) { return 1; }\n")
        self.write("flags", "-fprofile-arcs\n")
        for output in "one", "two":
            self.expect(MISS, [NVCC, "-c", "-Xcompiler=@flags", "f.c", "-o", f"{output}.o"], ACCEPT)
            self.assertIn(f"/{output}.gcda".encode(), (self.folder / f"{output}.o").read_bytes())


class Names(ToolTest):
    def link(self) -> None:
        self.call(
            [
                NVCC,
                f"-L{NVCC.parents[1]}/lib",
                self.write("main.cc", "int main() {}\n"),
                "a.o",
                "b.o",
            ]
        )

    def test_equal_sources_in_two_folders_link(self) -> None:
        for name in "ab":
            source = self.write(f"{name}/unit.cu", ANONYMOUS)
            self.expect(MISS, [NVCC, "-c", source, "-o", f"{name}.o"], ACCEPT)
        self.link()

    def test_one_source_for_two_targets_links_and_is_served_to_each(self) -> None:
        self.write("stub.cu", "")
        for summary in MISS, HIT:
            for name in "ab":
                self.expect(summary, [NVCC, "-dc", "stub.cu", "-o", f"{name}.o"])
        self.link()

    def test_an_object_that_is_moved_aside_links_with_the_next(self) -> None:
        self.write("stub.cu", "")
        twice = 'for name in a b; do "$0" -dc stub.cu && mv stub.o $name.o; done'
        self.expect("1 compile, 0 links, 1 passed through", ["sh", "-c", twice, NVCC])
        self.link()

    def test_names_made_from_the_path_count_where_others_can_see_them(self) -> None:
        for folder, summary in ("one", MISS), ("two", HIT):
            source = self.write(f"{folder}/k.cu", storing(1))
            self.expect(summary, [NVCC, "-c", source])
            self.expect(MISS, [NVCC, "-dc", source])
        self.expect(HIT, [NVCC, "-dc", self.write("three/k.cu", storing(1))], ACCEPT)


if __name__ == "__main__":
    unittest.main()
