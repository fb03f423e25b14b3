"""Random edits, each followed by a compile and a link with and without `cubind run`."""

from __future__ import annotations

import os
import random
import sys
import unittest

from bench import CUBIND, IS_LONG, ToolTest, streams_of, summary_of

SEED = int(os.environ.get("TEST_SEED", "1"))
SOURCE = """#include "own.h"
#include <shaded.h>
extern "C" {
int shaded(), archived(), scripted(), on_path();
extern char in_script[];
int f(int part) {
  const int parts[] = {%s, OWN, SHADED, shaded(), archived(), scripted(), on_path(),
                       int(long(in_script))};
  return parts[part];
}
}
"""
LOAD = "import ctypes, sys; print([ctypes.CDLL(sys.argv[1]).f(part) for part in range(7)])"
TEXTS = {
    "a.cc": SOURCE,
    "own.h": "#define OWN %s\n",
    "first/shaded.h": "#define SHADED 1%s\n",
    "second/shaded.h": "#define SHADED 2%s\n",
    "script.ld": "INPUT(scripted%s.o)\n",
    "second/libsymbols.so": "in_script = 0x1%s;\n",
}
# Each by the function that it has.
BINARIES = {
    "first/libshaded.a": "shaded",
    "second/libshaded.a": "shaded",
    "second/libshaded.so": "shaded",
    "archived.a": "archived",
    "scripted0.o": "scripted",
    "scripted1.o": "scripted",
    "path0/libon_path.a": "on_path",
    "path1/libon_path.a": "on_path",
}
OPTIONAL = ["first/shaded.h", "first/libshaded.a", "second/libshaded.so"]


class Edits(ToolTest):
    def put(self, name: str, value: int | None) -> None:
        """A file that exists is written in place, and keeps its mtime."""
        path = self.folder / name
        self.values[name] = value
        if name == "LIBRARY_PATH":
            return
        if value is None:
            return path.unlink(missing_ok=True)
        before = path.stat() if path.exists() else None
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(
            (TEXTS[name] % value).encode() if name in TEXTS else self.binary(name, value)
        )
        if before:
            os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))

    def binary(self, name: str, value: int) -> bytes:
        number = 10 * list(BINARIES).index(name) + value
        source = self.write("made/x.c", f"int {BINARIES[name]}() {{ return {number}; }}\n")
        made = source.with_suffix(os.path.splitext(name)[1])
        if made.suffix == ".so":
            self.call(["gcc", "-shared", "-fPIC", "made/x.c", "-o", made])
        else:
            self.call(["gcc", "-c", "-fPIC", "made/x.c", "-o", "made/x.o"])
            self.call(["ar", "crsD", "made/x.a", "made/x.o"])
        return made.read_bytes()

    def build(self, start: list[str], compiler: str) -> tuple[object, str]:
        """All that the build gave, and its last line."""
        libraries = (
            "-Lfirst -L$PWD/second -Wl,-rpath,$PWD/second -lshaded archived.a script.ld "
            "-lon_path -lsymbols"
        )
        options = "-fPIC -Ifirst -isystem second"
        script = (
            f"{compiler} {options} -MD -c a.cc && {compiler} -shared a.o {libraries} -o two.so && "
            f"{compiler} {options} -shared a.cc {libraries} -o one.so"
        )
        variables = {"LIBRARY_PATH": f"{self.folder}/path{self.values['LIBRARY_PATH']}"}
        done = self.call([*start, "sh", "-c", script], variables)
        outputs = [self.folder / name for name in ("a.d", "a.o", "one.so", "two.so")]
        loaded = [self.call([sys.executable, "-S", "-c", LOAD, x]).stdout for x in outputs[2:]]
        files = [(path.stat().st_mode, path.read_bytes()) for path in outputs]
        for path in outputs:
            path.unlink()
        return (loaded, streams_of(done), files), summary_of(done) if start else ""

    def test_no_result_is_stale_and_each_is_served_again(self) -> None:
        chance = random.Random(SEED)
        self.values: dict[str, int | None] = {}
        names = [*TEXTS, *BINARIES, "LIBRARY_PATH"]
        for name in names:
            self.put(name, None if name in OPTIONAL else 0)
        run = [CUBIND, "run", "--summary", "--"]
        edits: list[str] = []
        done: list[str] = []
        for _ in range(300 if IS_LONG else len(names) + len(OPTIONAL)):
            edits = edits or chance.sample(names + OPTIONAL, len(names + OPTIONAL))
            done.append(name := edits.pop())
            values = {0, 1, None} if name in OPTIONAL else {0, 1}
            self.put(name, chance.choice(sorted(values - {self.values[name]}, key=str)))
            compiler = chance.choice(["g++", "g++", "g++", "clang++"])
            story = f"seed {SEED}, {compiler}, after {done[-12:]}"
            plain, _ = self.build([], compiler)
            for summary in "0 passed through", "3 hits, 0 compiles":
                served, line = self.build(run, compiler)
                self.assertEqual(served[:2], plain[:2], story)
                self.assertTrue(served == plain, story)
                self.assertIn(summary, line, story)


if __name__ == "__main__":
    unittest.main()
