"""Random edits to two checkouts, each followed by `nvcc -c` with and without `cubind run`."""

from __future__ import annotations

import os
import random
import re
import shutil
import unittest
from collections.abc import Callable
from pathlib import Path

from bench import (
    CUBIND,
    HIT,
    IN_THE_WAY,
    IS_LONG,
    MISS,
    NVCC,
    ToolTest,
    stand_in_the_way,
    streams_of,
    summary_of,
)

SEED = int(os.environ.get("TEST_SEED", "1"))
SOURCE = """#include "own.h"
#include <shaded.h>
#include <link.h>
#include <linked/inner.h>
#if __has_include("optional.h")
#include "optional.h"
#else
#define OPTIONAL none
#endif
#define QUOTED(...) #__VA_ARGS__
#define TEXT(...) QUOTED(__VA_ARGS__)
#include <place.h>
#define ALL %s OWN SHADED LINK INNER OPTIONAL OPTION NESTED VARIABLE COMPILER LEVEL
__device__ char on_device[] = "<<device " TEXT(ALL) " " PLACE ">>";
#ifndef __CUDA_ARCH__
#include "host.h"
char on_host[] = "<<host " TEXT(ALL HOST) " " PLACE ">>";
#endif
"""
MAIN = "#include <cstdio>\nextern char on_host[];\nint main() { puts(on_host); }\n"
WRAPPER = """#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>
int main(int count, char** words) {
  char level[99], *all[999] = {"g++", level, "@" FLAGS};
  snprintf(level, sizeof level, "-DLEVEL=%s", getenv("LEVEL"));
  for (int i = 1; i < count; ++i) all[i + 2] = words[i];
  return execvp("g++", all);
}
"""
# Each file, by its text for a value.
FILES = {
    "src/k.cu": SOURCE,
    "src/own.h": "#define OWN %s\n",
    "src/host.h": "#define HOST %s\n",
    "src/optional.h": "#define OPTIONAL %s\n",
    "src/unused.h": "#define OWN %s\n",
    "first/shaded.h": "#define SHADED first%s\n",
    "second/shaded.h": "#define SHADED second%s\n",
    "targets/a/link.h": "#define LINK a%s\n",
    "targets/b/link.h": "#define LINK b%s\n",
    "system-headers/a/inner.h": "#define INNER a%s\n",
    "system-headers/b/inner.h": "#define INNER b%s\n",
    "second/place.h": "#if %s\n#define PLACE __FILE__\n#else\n#define PLACE\n#endif\n",
    "options": '-I "" "-DOPTION=%s"\r\n',
    "nested": "-DNESTED=%s",
    "host/bin/g++": '#!/bin/sh\nexec g++ -DCOMPILER=%s -DLEVEL=$LEVEL "$@"\n',
    # For the wrapper that is a program.
    "../flags": "-DCOMPILER=%s\n",
}
OPTIONAL = ["src/optional.h", "first/shaded.h"]
# gcc opens a header in a system folder by its real path, so only readlink shows the second.
LINKS = {"second/link.h": "../targets/%s/link.h", "system-headers/linked": "%s"}
# What is no file. A script can read the variable that nothing reads, so there that counts too.
SETTINGS = ["variable", "level", "unread", "has script"]


class Project:
    def __init__(self, root: Path, chance: random.Random) -> None:
        self.root = root
        self.chance = chance
        self.folder = root / "place 0"
        self.other_checkout = root / "été"
        self.moves = 0
        self.values: dict[str, str] = {name: "0" for name in FILES if name not in OPTIONAL}
        self.values.update({name: "a" for name in LINKS}, **dict.fromkeys(SETTINGS, "0"))
        self.in_the_way = "nothing"
        self.history: list[dict[str, str]] = []
        self.nvcc = NVCC
        self.is_verbose = False
        (root / "another toolkit").symlink_to(NVCC.resolve().parents[1])
        self.reinstall()

    def put(self, name: str, value: str | None) -> None:
        """A file that exists is written in place, and keeps its size and mtime."""
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if value is None:
            self.values.pop(name, None)
            path.unlink(missing_ok=True)
            return
        self.values[name] = value
        if name in LINKS:
            path.unlink(missing_ok=True)
            path.symlink_to(LINKS[name] % value)
        elif name in FILES:
            before = path.stat() if path.exists() else None
            path.write_text(FILES[name] % value)
            path.chmod(0o755)
            if before:
                os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))

    def flip(self, name: str) -> None:
        self.put(name, {"0": "1", "1": "0", "a": "b", "b": "a"}[self.values.get(name, "1")])

    def toggle(self, name: str) -> None:
        self.put(name, None if name in self.values else "0")

    def reinstall(self) -> None:
        shutil.rmtree(self.folder, ignore_errors=True)
        (self.folder / "first").mkdir(parents=True)
        for name, value in dict(self.values).items():
            self.put(name, value)

    def move(self) -> None:
        self.moves += 1
        self.folder = self.folder.rename(self.root / f"place {self.moves}")

    def change_checkout(self) -> None:
        """The one that is left keeps its files as they are."""
        self.folder, self.other_checkout = self.other_checkout, self.folder
        self.reinstall()

    def change_output(self) -> None:
        self.in_the_way = self.chance.choice(IN_THE_WAY[1:])

    def respell(self) -> None:
        self.is_verbose = not self.is_verbose
        self.nvcc = self.root / "another toolkit/bin/nvcc" if self.is_verbose else NVCC

    def go_back(self) -> None:
        earlier = self.chance.choice(self.history)
        for name in {*earlier, *self.values}:
            self.put(name, earlier.get(name))

    def edits(self) -> list[tuple[str, Callable[[], None]]]:
        def on(edit: Callable[[str], None], name: str) -> tuple[str, Callable[[], None]]:
            return f"{edit.__name__} {name}", lambda: edit(name)

        return [
            *(on(self.flip, name) for name in [*FILES, *LINKS, *SETTINGS]),
            *(on(self.toggle, name) for name in OPTIONAL),
            *((edit.__name__, edit) for edit in [self.reinstall, self.move, self.respell]),
            *[("change checkout", self.change_checkout), ("change output", self.change_output)] * 2,
            *[("go back", self.go_back)] * 3,
        ]

    def seen(self) -> frozenset[tuple[str, str]]:
        """All that a compile can see."""
        hidden = {"src/unused.h"}
        if "first/shaded.h" in self.values:
            hidden.add("second/shaded.h")
        for link, target in zip(LINKS, ["targets/%s/link.h", "system-headers/%s/inner.h"]):
            hidden.add(target % ("b" if self.values[link] == "a" else "a"))
        hidden |= {"../flags"} if self.values["has script"] == "1" else {"host/bin/g++", "unread"}
        place = str(self.folder) if self.values["second/place.h"] == "1" else ""
        seen = {item for item in self.values.items() if item[0] not in hidden}
        return frozenset({*seen, ("place", place)})

    def variables(self) -> dict[str, str]:
        return {
            "NVCC_APPEND_FLAGS": f"-DVARIABLE={self.values['variable']}",
            "LEVEL": self.values["level"],
            "UNREAD": self.values["unread"],
        }

    def command(self, output: str) -> list[str | Path]:
        short = ["-c", "-I", "-isystem", "-optf", "-ccbin", "-t=1"]
        long = ["--compile", "--include-path", "--system-include", "--options-file"]
        long += ["--compiler-bindir", "--threads=2"]
        phase, include, system, options, host, threads = long if self.is_verbose else short
        at = self.folder
        compiler = (
            at / "host/bin/g++"
            if self.values["has script"] == "1"
            else self.root / "wrapper/bin/g++"
        )
        return [
            *(self.nvcc, phase, "-arch=sm_90", "--no-compress", threads, at / "src/k.cu"),
            *(include, at / "first", include, at / "second", system, at / "system-headers"),
            *(options, f"{at}/options,{at}/nested", host, compiler),
            *("-MD", "-MF", f"{output}.d", "-MT", "target", "-o", output),
        ]


class Edits(ToolTest):
    def test_no_result_is_stale_and_no_miss_is_needless(self) -> None:
        chance = random.Random(SEED)
        project = Project(self.folder, chance)
        (self.folder / "wrapper/bin").mkdir(parents=True)
        flags = f'-DFLAGS="{self.folder}/flags"'
        self.call(["gcc", flags, self.write("wrapper.c", WRAPPER), "-o", "wrapper/bin/g++"])
        self.call(["g++", "-c", self.write("main.cc", MAIN)])
        built: set[frozenset[tuple[str, str]]] = set()
        # Each kind of edit comes once before any comes again.
        edits: list[tuple[str, Callable[[], None]]] = [("nothing", lambda: None)]
        done: list[str] = []
        for step in range(1 + (500 if IS_LONG else len(project.edits()))):
            edits = edits or chance.sample(project.edits(), len(project.edits()))
            name, edit = edits.pop()
            edit()
            done.append(name)
            project.history.append(dict(project.values))
            story = f"seed {SEED}, after {done[-12:]}"

            fates = [
                stand_in_the_way(self.folder / name, project.in_the_way)
                for name in ("plain.o", f"{step}.o")
            ]
            plain = self.start(project.command("plain.o"), project.variables())
            words = [CUBIND, "run", "--summary", "--", *project.command(f"{step}.o")]
            served = self.call(words, project.variables())
            summary = summary_of(served)
            self.assertEqual(streams_of(served), streams_of(self.finish(plain)), story)
            self.assertEqual(fates[1](), fates[0](), story)
            self.assertEqual(self.result(f"{step}.o"), self.result("plain.o"), story)
            self.assertIn(HIT if project.seen() in built else MISS, summary, story)
            built.add(project.seen())
        print(f"{len(done) - 1} edits, {len(built)} compiles, {len(done) - len(built)} hits")

    def result(self, name: str) -> tuple[str, set[bytes], str]:
        """What the linked object prints, what its device code holds, and its dependency file."""
        libraries = [f"-L{NVCC.resolve().parents[1]}/{folder}" for folder in ("lib", "lib64")]
        self.call(
            [
                "g++",
                "main.o",
                name,
                *libraries,
                "-lcudart_static",
                "-ldl",
                "-lrt",
                "-pthread",
                "-o",
                "app",
            ]
        )
        printed = self.call(["./app"]).stdout
        on_device = set(re.findall(rb"<<device [^<>\0]+>>", (self.folder / name).read_bytes()))
        self.assertEqual((printed[:7], len(on_device)), ("<<host ", 1))
        return printed, on_device, (self.folder / f"{name}.d").read_text()


if __name__ == "__main__":
    unittest.main()
