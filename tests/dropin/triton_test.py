"""Triton under `cubind run`. Each run has a fresh home folder; the oracle is a plain run."""

import os
import shutil
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

HERE = Path(__file__).resolve().parent
CUBIND = os.environ.get("CUBIND_TEST_PROGRAM", HERE.parents[1] / "build/bin/cubind")
TRITON = os.environ.get("CUBIND_TEST_TRITON", "")


class Runs(unittest.TestCase):
    def setUp(self):
        self.folder = Path(tempfile.mkdtemp())
        self.addCleanup(shutil.rmtree, self.folder)
        self.environment = {
            name: value
            for name, value in os.environ.items()
            if not name.startswith(("CUBIND_", "TRITON_", "PYTHON"))
        }
        self.environment["CUBIND_CACHE_DIR"] = str(self.folder / "cache")
        self.addCleanup(self.call, CUBIND, "stop")

    def call(self, *command, code=0, **variables):
        home = {"HOME": tempfile.mkdtemp(dir=self.folder)}
        environment = self.environment | home | {name: str(variables[name]) for name in variables}
        done = subprocess.run(
            command, env=environment, cwd=self.folder, capture_output=True, text=True, check=False
        )
        self.assertEqual(done.returncode, code, done.stderr)
        return done


class PythonTest(Runs):
    def test_a_python_sees_its_own_path_variables_and_sitecustomize(self):
        (self.folder / "sitecustomize.py").write_text("print('customized')")
        report = (
            "import os, sys;"
            "print(sys.path, os.environ.get('PYTHONPATH'), sys.modules.get('sitecustomize'))"
        )
        for path in ("", f"PYTHONPATH={self.folder}", "PYTHONPATH=$PYTHONPATH:/more"):
            command = ("sh", "-c", f'{path} "$0" -c "$1"', sys.executable, report)
            served = self.call(CUBIND, "run", "--", *command)
            self.assertEqual((served.stdout, served.stderr), (self.call(*command).stdout, ""))

    def test_a_triton_that_is_built_otherwise_runs_as_it_did(self):
        (self.folder / "triton/runtime").mkdir(parents=True)
        (self.folder / "triton/runtime/cache.py").write_text("print('imported')")
        done = self.call(CUBIND, "run", "--", sys.executable, "-c", "import triton.runtime.cache")
        self.assertEqual((done.stdout, done.stderr), ("imported\n", ""))


@unittest.skipUnless(TRITON, "CUBIND_TEST_TRITON is not set")
class TritonTest(Runs):
    def setUp(self):
        super().setUp()
        self.environment["PYTHONPATH"] = f"{TRITON}:{HERE}"
        self.environment["PYTHONPYCACHEPREFIX"] = str(Path(TRITON, "bytecode"))
        self.call(CUBIND, "stats")

    def plain(self, *steps, **variables):
        return self.call(sys.executable, HERE / "triton_program.py", *steps, **variables).stdout

    def served(self, *steps, summary, flag="--summary", folder=HERE, **variables):
        program = (sys.executable, folder / "triton_program.py", *steps)
        done = self.call(CUBIND, "run", flag, "--", *program, **variables)
        self.assertRegex(done.stderr, summary)
        return done.stdout

    def test_a_version_of_ptxas_that_triton_remembers_wrongly_costs_no_compile(self):
        expected = self.served("kernel:1", summary="0 hits, 1 compile")
        self.assertEqual(self.served("forget", "kernel:1", summary="1 hit, 0 compiles"), expected)

    def test_a_kernel_is_compiled_once_for_each_target_and_ptxas(self):
        expected = self.plain("kernel:1", "kernel:1:90")
        self.served("kernel:1", summary="0 hits, 1 compile, 0 links, 0 passed")
        both = self.served("kernel:1", "kernel:1:90", summary="1 hit, 1 compile, 0 links, 0 passed")
        self.assertEqual(both, expected)
        self.served("kernel:1", flag="--verify", summary="1 verified, 0 differences")

        # It says the same name and version, which is all that Triton's key has of it.
        other = self.folder / "ptxas"
        shutil.copy(Path(TRITON, "triton/backends/nvidia/bin/ptxas"), other)
        self.served("kernel:1", summary="1 hit, 0 compiles", TRITON_PTXAS_PATH=other)
        with other.open("ab") as file:
            file.write(b"patched")
        self.served("kernel:1", summary="0 hits, 1 compile", TRITON_PTXAS_PATH=other)

    def test_verifying_overlooks_the_path_in_an_assert(self):
        self.served("asserting_kernel", summary="0 hits, 1 compile")
        shutil.copy(HERE / "triton_program.py", self.folder)
        self.served(
            "asserting_kernel",
            flag="--verify",
            folder=self.folder,
            summary="1 verified, 0 differences",
        )

    def test_a_pool_that_shares_a_folder_compiles_once(self):
        lines = self.served("pool:3", summary=r"[0-2] hits?, 1 compile, 0 links, 0 passed")
        self.assertEqual(len(set(lines.splitlines())), 1)

    def test_nobody_waits_for_a_compile_that_failed_or_died(self):
        refusals = self.served("bad_kernel_here_and_in_a_child", summary="does not build: 2")
        self.assertEqual(refusals, "refused\n" * 2)
        self.served("die_before_the_group_is_whole", code=-9, summary="0 compiles")
        self.served("kernel:1", summary="0 hits, 1 compile")

    def test_dumps_overrides_and_the_users_manager_work_as_before(self):
        original = self.served("kernel:123", summary="1 compile")
        dumps = self.folder / "dumps"
        self.served("kernel:123", summary="1 passed", TRITON_KERNEL_DUMP=1, TRITON_DUMP_DIR=dumps)
        (ptx,) = dumps.glob("*/fill.ptx")
        ptx.write_text(ptx.read_text().replace(" 123;", " 456;"))
        for other in set(ptx.parent.iterdir()) - {ptx}:
            other.unlink()
        overriding = {"TRITON_KERNEL_OVERRIDE": 1, "TRITON_OVERRIDE_DIR": dumps}
        overridden = self.served("kernel:123", summary="1 passed", **overriding)
        self.assertNotIn(original, overridden)
        own = self.served(
            "kernel:123",
            summary="own cache manager",
            TRITON_CACHE_MANAGER="triton_program:OwnManager",
        )
        self.assertEqual(sorted(own.splitlines()), sorted(["own manager", original.strip()]))

    def test_an_isolated_python_and_a_server_that_is_down_change_no_result(self):
        program = f"import sys; sys.path[:0] = [{TRITON!r}, {str(HERE)!r}]; import triton_program"
        prefix = "pycache_prefix=" + self.environment["PYTHONPYCACHEPREFIX"]
        isolated = (sys.executable, "-IX", prefix, "-c", program + "; triton_program.kernel(1)")
        expected = self.call(CUBIND, "run", "--", *isolated).stdout
        down = f"unix:{self.folder}/none"
        # The kernel, and then its call of ptxas.
        self.assertEqual(self.served("kernel:1", summary="2 passed", CUBIND_SERVER=down), expected)

    def test_a_launcher_needs_no_c_compiler_the_second_time(self):
        if "compile_module_from_src" not in Path(TRITON, "triton/runtime/build.py").read_text():
            self.skipTest("this Triton builds a launcher only where there is a driver")
        compiler = self.folder / "cc"
        compiler.symlink_to(shutil.which("gcc"))
        self.served("launcher", summary="0 hits, 1 compile", CC=compiler)
        compiler.unlink()
        self.assertEqual(self.served("launcher", summary="1 hit", CC=compiler), "it is loaded\n")
