"""What `cubind explain` says of frameworks and tools, of shared caches, and to a server's clients."""

import json
import os
import socket
import subprocess
import sys
import tempfile
import time
import unittest
from pathlib import Path

from triton_test import CUBIND, Runs, TritonRuns

NVCC = os.environ.get("TEST_NVCC", "nvcc")
PTXAS = str(Path(NVCC).resolve().with_name("ptxas"))
NOTHING = "the cache had nothing of this name"

TRITON_APP = """
import os, triton, triton.language as tl
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource

OFFSET = tl.constexpr(int(os.environ.get("OFFSET", 1)))

@triton.jit
def shift(out, BLOCK: tl.constexpr):
    tl.store(out + tl.arange(0, BLOCK), OFFSET)

for block in os.environ.get("BLOCKS", "32 64").split():
    source = ASTSource(shift, {"out": "*i32", "BLOCK": "constexpr"}, {"BLOCK": int(block)})
    target = GPUTarget("cuda", int(os.environ.get("ARCH", 90)), 32)
    triton.compile(source, target, {"num_warps": int(os.environ.get("WARPS", 4))})
"""
PTX = """.version 8.0
.target sm_80
.address_size 64
.visible .entry {name}()
{{
.reg .b32 %r<{registers}>;
ret;
}}
"""


class Explaining(Runs):
    def misses(self, **variables):
        """Each one's name and reasons, newest first."""
        text = self.call(CUBIND, "explain", "--json", **variables).stdout
        return [(miss["name"], *miss["reasons"]) for miss in json.loads(text)["misses"]]

    def assemble(self, *options, file="k.ptx", name="scale", registers=2, **variables):
        (self.folder / file).write_text(PTX.format(name=name, registers=registers))
        command = (PTXAS, file, "-o", "k.cubin", *(options or ["-arch=sm_90"]))
        self.call(CUBIND, "run", "--", *command, **variables)
        return self.misses(**variables)[0]


class Triton(Explaining, TritonRuns):
    def run_app(self, folder="one", text=TRITON_APP, **variables):
        (self.folder / folder).mkdir(exist_ok=True)
        (self.folder / folder / "app.py").write_text(text)
        self.call(CUBIND, "run", "--", sys.executable, f"{folder}/app.py", **variables)
        return self.misses()

    def test_it_names_the_kernel_and_the_cause(self):
        second, first = self.run_app()
        self.assertEqual(first, ("shift", NOTHING))
        self.assertEqual(second[:2], ("shift", "BLOCK 32 → 64"))
        self.assertIn("only those that this run made", second[2])

        for _, reason in self.run_app("two")[:2]:
            self.assertRegex(reason, "path that differs: .*/one/ → .*/two/; with --accept paths")
        for changes, reason in (
            ({"WARPS": 8}, "num_warps 4 → 8"),
            ({"ARCH": 80}, "target sm_90 → sm_80"),
            ({"OFFSET": 2}, "a function or constant that the kernel uses changed"),
            ({"text": "\n" + TRITON_APP}, "the kernel's line numbers changed"),
            ({"text": TRITON_APP.replace("), OFFSET)", "), 7)")}, "the source changed"),
        ):
            self.assertEqual(self.run_app(BLOCKS=32, **changes)[0], ("shift", reason))


class Ptxas(Explaining):
    def test_a_temporary_file_is_known_by_its_kernel(self):
        def drawn():
            with tempfile.NamedTemporaryFile(dir=self.folder, suffix=".ptx", delete=False) as file:
                return file.name

        mangled = "_Z5scaleIfEvPT_"
        self.assertEqual(self.assemble(file=drawn(), name=mangled), ("scale", NOTHING))
        edited = self.assemble(file="tempfile-node7-5c1f0e2a-804-6", name=mangled, registers=3)
        self.assertEqual(edited, ("scale", "the source changed"))
        self.assertEqual(self.assemble(name="fill"), ("fill in k.ptx", NOTHING))

    def test_options_are_named_once(self):
        self.assemble("-arch=sm_90", "-O3")
        self.assertEqual(self.assemble("-arch=sm_90", "-O1")[1:], ("--opt-level 3 → 1",))
        self.assertEqual(self.assemble("-arch=sm_80", "-O3")[1:], ("target sm_90 → sm_80",))

    def test_files_and_variables_have_their_own_names(self):
        (self.folder / "include").mkdir()
        (self.folder / "k.cu").write_text('#include "a.h"\n#include "b.h"\n')
        for number in (1, 2):
            for header in ("a.h", "include/b.h"):
                (self.folder / header).write_text(f"// {header} {number}\n")
            command = (NVCC, "-ptx", "-arch=sm_90", "-Iinclude", f"-DA={number}", "-DB", "k.cu")
            self.call(CUBIND, "run", "--", *command)
        reasons = ("-DA 1 → 2", "include folder 1's b.h changed", "a.h changed")
        self.assertEqual(self.misses()[0], ("k.cu", *reasons))


class Fleets(Explaining):
    def host(self, name, **variables):
        variables["CUBIND_CACHE_DIR"] = self.folder / name
        self.addCleanup(
            subprocess.run,
            (CUBIND, "stop"),
            capture_output=True,
            check=False,
            env=self.environment | {"CUBIND_CACHE_DIR": str(self.folder / name)},
        )
        return variables

    def serve(self, name, depositors="tokens"):
        """Its address. It knows the tokens alice, bob and admin."""
        (self.folder / "tokens").write_text("alice-token\nbob-token\n")
        (self.folder / "admins").write_text("admin-token\n")
        with socket.socket() as free:
            free.bind(("127.0.0.1", 0))
            address = "{}:{}".format(*free.getsockname())
        flags = (
            "--token-file=tokens",
            f"--deposit-token-file={depositors}",
            "--admin-token-file=admins",
        )
        command = (CUBIND, "serve", f"--listen=tcp://{address}", f"--cache-dir={name}", *flags)
        server = subprocess.Popen(
            command, cwd=self.folder, env=self.environment, stderr=subprocess.DEVNULL
        )
        self.addCleanup(server.wait)
        self.addCleanup(server.terminate)
        asker = self.environment | {"CUBIND_SERVER": address, "CUBIND_TOKEN": "admin-token"}
        while subprocess.run(
            (CUBIND, "stats"), env=asker, capture_output=True, check=False
        ).returncode:
            self.assertIsNone(server.poll())
            time.sleep(0.05)
        return address

    def test_a_new_host_compares_with_the_shared_cache(self):
        old, new = (self.host(name, CUBIND_SHARED_CACHE=self.folder / "shared") for name in "ab")
        self.assemble("-arch=sm_90", "-O3", **old)
        self.assertEqual(self.assemble("-arch=sm_90", "-O1", **new)[1:], ("--opt-level 3 → 1",))
        # What came later is no reason.
        self.assertEqual(self.misses(**old), [("scale in k.ptx", NOTHING)])

    def test_a_client_sees_its_own_misses_and_nothing_of_the_others(self):
        server = self.serve("server")
        alice = self.host("alice", CUBIND_SERVER=server, CUBIND_TOKEN="alice-token")
        bob = self.host("bob", CUBIND_SERVER=server, CUBIND_TOKEN="bob-token")
        self.assemble(name="secret_kernel", **alice)
        self.assemble("-arch=sm_90", "-O3", "--maxrregcount=77", **alice)
        lack = "the cache's result had an option or input that this lacks"
        self.assertCountEqual(
            self.assemble("-arch=sm_90", "-O1", **bob)[1:], (lack, "--opt-level changed to 1")
        )
        self.assertEqual(self.assemble("-arch=sm_90", "-O2", **bob)[1:], ("--opt-level 1 → 2",))
        self.assertEqual(len(self.misses(**bob)), 2)
        # Neither her token nor her folder is enough.
        self.assertEqual(self.misses(**self.host("carol", **alice)), [])
        self.assertEqual(self.misses(**alice | {"CUBIND_TOKEN": "bob-token"}), [])
        everything = self.misses(**bob | {"CUBIND_TOKEN": "admin-token"})
        self.assertEqual(len(everything), 4)
        self.assertIn("--maxrregcount removed", everything[1])

    def test_what_a_server_would_not_take_is_explained_on_the_host(self):
        server = self.serve("server", depositors="admins")
        alice = self.host("alice", CUBIND_SERVER=server, CUBIND_TOKEN="alice-token")
        self.assemble("-arch=sm_90", "-O3", **alice)
        self.assertEqual(self.assemble("-arch=sm_90", "-O1", **alice)[1:], ("--opt-level 3 → 1",))

    def test_every_replica_is_asked(self):
        servers = [self.serve(name) for name in ("first", "second")]
        for server, name in zip(servers, ("fill", "scale")):
            alice = self.host("alice", CUBIND_SERVER=server, CUBIND_TOKEN="alice-token")
            self.assemble(name=name, **alice)
        misses = self.misses(**alice | {"CUBIND_SERVER": ",".join(servers)})
        self.assertCountEqual(misses, [("fill in k.ptx", NOTHING), ("scale in k.ptx", NOTHING)])


class PassedCalls(Explaining):
    def test_they_are_listed_without_a_summary_until_the_cache_is_cleared(self):
        (self.folder / "k.ptx").write_text("no PTX")
        self.call(CUBIND, "run", "--", PTXAS, "k.ptx", code=255)
        self.assertEqual(
            self.misses(), [("k.ptx with ptxas", "passed through: code that does not build")]
        )
        self.call(CUBIND, "clear")
        self.assertEqual(self.misses(), [])

    def test_they_are_listed_when_the_server_is_the_reason(self):
        away = {"CUBIND_SERVER": f"unix:{self.folder}/no.sock"}
        (self.folder / "k.cu").write_text("")
        self.call(CUBIND, "run", "--", NVCC, "-ptx", "--keep", "k.cu", **away)
        done = self.call(CUBIND, "explain", code=3, **away)
        self.assertIn("passed through: nvcc --keep", done.stdout)
        self.assertIn("no.sock", done.stderr)

    def test_a_framework_may_give_any_reason_and_the_log_stays_small(self):
        report = (
            "import sys, _cubind_deposits as d\n"
            "for n in range(500): d.report_passed('mine', f'a\\ttab {n} ' + 'é' * 200, 'wörk')"
        )
        for _ in range(3):
            self.call(CUBIND, "run", "--", sys.executable, "-c", report)
        name, reason = self.misses()[0]
        self.assertEqual((name, reason[:27]), ("wörk with mine", "passed through: a\ttab 99 éé"))
        logs = (self.folder / "cache").glob("passed.log*")
        self.assertLess(sum(log.stat().st_size for log in logs), 140_000)


if __name__ == "__main__":
    unittest.main()
