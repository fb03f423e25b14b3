"""Triton under `cubind run`. Each run has a fresh home folder; the oracle is a plain run."""

import os
import shutil
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

HERE = Path(__file__).resolve().parent
CUBIND = os.environ.get("CUBIND_TEST_PROGRAM") or HERE.parents[3] / "build/bin/cubind"
TRITON = os.environ.get("CUBIND_TEST_TRITON", "")
HIT = "1 hit, 0 compiles, 0 links, 0 passed"
MISS = "0 hits, 1 compile, 0 links, 0 passed"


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

    def test_a_python_that_runs_no_sitecustomize_sees_its_own_path(self):
        report = "import os, sys; print(sys.path, os.environ.get('PYTHONPATH'))"
        for options in ("-I", "-BE", "-S", "-W ignore -Xutf8 -sI"):
            command = (sys.executable, *options.split(), "-c", report)
            self.assertEqual(
                self.call(CUBIND, "run", "--", *command).stdout, self.call(*command).stdout
            )

    def test_an_option_of_the_program_is_not_taken_for_one_of_python(self):
        report = "import sys; print('_cubind_imports' in sys.modules)"
        command = (sys.executable, "-Wignore::ImportWarning", "-c", report, "-I")
        self.assertEqual(self.call(CUBIND, "run", "--", *command).stdout, "True\n")

    def test_a_triton_that_is_built_otherwise_runs_as_it_did(self):
        (self.folder / "triton/runtime").mkdir(parents=True)
        (self.folder / "triton/runtime/cache.py").write_text("print('imported')")
        done = self.call(CUBIND, "run", "--", sys.executable, "-c", "import triton.runtime.cache")
        self.assertEqual((done.stdout, done.stderr), ("imported\n", ""))


@unittest.skipUnless(TRITON, "CUBIND_TEST_TRITON is not set")
class TritonRuns(Runs):
    def setUp(self):
        super().setUp()
        self.environment["PYTHONPATH"] = f"{TRITON}:{HERE}"
        self.environment["PYTHONPYCACHEPREFIX"] = str(Path(TRITON, "bytecode"))
        self.tools = Path(TRITON, "triton/backends/nvidia/bin")
        self.call(CUBIND, "stats")

    def plain(self, *steps, folder=HERE, **variables):
        return self.call(sys.executable, folder / "triton_program.py", *steps, **variables).stdout

    def served(self, *steps, summary, flags=(), folder=HERE, **variables):
        program = (sys.executable, folder / "triton_program.py", *steps)
        done = self.call(CUBIND, "run", "--summary", *flags, "--", *program, **variables)
        self.assertRegex(done.stderr, summary)
        return done.stdout

    def checkout(self, folder):
        (self.folder / folder).mkdir(exist_ok=True)
        shutil.copy(HERE / "triton_program.py", self.folder / folder)
        return self.folder / folder

    def script(self, name, text):
        (self.folder / name).write_text(f"#!/bin/sh\n{text}\n")
        (self.folder / name).chmod(0o755)
        return self.folder / name


class Keys(TritonRuns):
    def test_a_kernel_is_compiled_once_for_each_target_and_ptxas(self):
        expected = self.plain("kernel:1", "kernel:1:90")
        self.served("kernel:1", summary=MISS)
        both = self.served("kernel:1", "kernel:1:90", summary="1 hit, 1 compile, 0 links, 0 passed")
        self.assertEqual(both, expected)
        self.served("kernel:1", flags=["--verify"], summary="1 verified, 0 differences")

        # It says the same name and version, which is all that Triton's key has of it.
        other = shutil.copy(self.tools / "ptxas", self.folder)
        self.served("kernel:1", summary=HIT, TRITON_PTXAS_PATH=other)
        with open(other, "ab") as file:
            file.write(b"patched")
        self.served("kernel:1", summary=MISS, TRITON_PTXAS_PATH=other)

    def test_tritons_own_key_is_no_part_of_ours(self):
        expected = self.served("kernel:1", summary=MISS)
        self.assertEqual(self.served("kernel:1", summary=HIT, TRITON_MOCK_PTX_VERSION=1), expected)

    def test_a_library_counts_by_its_content(self):
        library = shutil.copy(self.tools / "../lib/libdevice.10.bc", self.folder)
        self.served("kernel:1", summary=MISS)
        self.served("kernel:1", summary=HIT, TRITON_LIBDEVICE_PATH=library)
        with open(library, "ab") as file:
            file.write(bytes(4))
        self.served("kernel:1", summary=MISS, TRITON_LIBDEVICE_PATH=library)

    def test_files_of_ir_and_gluon_kernels_are_served(self):
        steps = ["ir_file"] + ["gluon_kernel"] * Path(TRITON, "triton/experimental/gluon").exists()
        expected = self.plain(*steps)
        self.served(*steps, summary=f"0 hits, {len(steps)} compiles?, 0 links, 0 passed")
        self.assertEqual(self.served(*steps, summary=f"{len(steps)} hits?, 0 compiles"), expected)

    def test_a_kernel_names_its_own_folder_unless_another_is_accepted(self):
        alice, bob, carol = map(self.checkout, ("alice", "böb b", "carol"))
        accept = ["--accept", "paths"]
        first = self.served("asserting_kernel", folder=alice, summary=MISS)
        self.assertIn("alice", first)
        shared = self.served("asserting_kernel", folder=bob, flags=accept, summary=HIT)
        self.assertEqual(shared, first)
        verified = "1 verified, 0 differences"
        self.served("asserting_kernel", folder=bob, flags=[*accept, "--verify"], summary=verified)
        own = self.served("asserting_kernel", folder=carol, summary=MISS)
        self.assertEqual(own, first.replace("alice", "carol"))
        self.assertIn("with --accept paths", self.call(CUBIND, "explain").stdout)

    def test_a_folder_counts_for_nothing_if_it_is_random_or_not_in_the_result(self):
        drawn = [self.checkout(tempfile.mkdtemp(dir=self.folder)) for _ in range(2)]
        named = [self.checkout(name) for name in ("alice", "bob")]
        for (first, second), variables in ((drawn, {}), (named, {"TRITON_DISABLE_LINE_INFO": 1})):
            self.served("kernel:1", folder=first, summary=MISS, **variables)
            self.served("kernel:1", folder=second, summary=HIT, **variables)
        for folder in drawn:
            self.served(
                "kernel:1", folder=folder, flags=["--keep-paths"], summary=MISS, **variables
            )

    def test_code_that_verify_found_wrong_is_not_served_again(self):
        wrong = self.served("sabotage", "kernel:1", summary=MISS)
        right = self.served("kernel:1", flags=["--verify"], summary="1 verified, 1 difference")
        self.assertNotEqual(right, wrong)
        self.assertEqual(self.served("kernel:1", summary=MISS), right)

    def test_a_host_module_is_served_until_its_compiler_changes(self):
        steps, first, same, changed = ["kernel:1"], MISS, HIT, HIT
        # The oldest Triton builds one only where there is a driver.
        if "compile_module_from_src" in Path(TRITON, "triton/runtime/build.py").read_text():
            steps.append("launcher")
            first, same, changed = "0 hits, 2 compiles", "2 hits, 0 compiles", "1 hit, 1 compile"
        for text, summary in ("old", first), ("old", same), ("new", changed):
            compiler = self.script("cc", f'exec gcc -DDOC={text} "$@"')
            served = self.served(*steps, summary=summary, CC=compiler)
        self.assertEqual(served, self.plain(*steps, CC=compiler))


class Processes(TritonRuns):
    def test_a_pool_that_shares_a_folder_compiles_once_and_replaces_no_file(self):
        lines = self.served("watch_renames", "pool:3", summary="2 hits, 1 compile, 0 links, 0 pass")
        self.assertEqual(lines, self.plain("kernel:7") * 3)

    def test_what_is_in_tritons_folder_is_used_but_never_deposited(self):
        own = self.folder / "triton"
        wrong = self.plain("sabotage", "kernel:1", TRITON_CACHE_DIR=own)
        kept = self.served("kernel:1", summary="caught nothing", TRITON_CACHE_DIR=own)
        self.assertEqual(kept, wrong)
        right = self.served("kernel:1", summary=MISS)
        self.assertNotEqual(right, wrong)

        # Without their list the files are the remains of a compile that died.
        next(own.glob("*/__grp__*")).unlink()
        self.assertEqual(self.served("kernel:1", summary=HIT, TRITON_CACHE_DIR=own), right)
        self.assertEqual(self.plain("kernel:1", TRITON_CACHE_DIR=own), right)

    def test_the_front_end_runs_once(self):
        for summary in (MISS, HIT):
            self.assertEqual(self.served("talking_kernel", summary=summary), "front end\n")

    def test_nobody_waits_for_a_compile_that_failed_or_died(self):
        refusals = self.served("bad_kernel_here_and_in_a_child", summary="does not build: 2")
        self.assertEqual(refusals.count("refused\n"), 2)
        self.served("die_at_ptxas", "kernel:1", code=-9, summary="0 compiles")
        self.served("kernel:1", summary=MISS)

    def test_other_tools_are_served_while_a_kernel_is_compiled(self):
        (self.folder / "k.cu").write_text("__global__ void k() {}")
        self.served("nvcc_at_ptxas", "kernel:1", summary="0 hits, 2 compiles, 0 links, 0 passed")
        self.served("nvcc_at_ptxas", "kernel:2", summary="1 hit, 1 compile, 0 links, 0 passed")

    def test_an_isolated_python_and_a_server_that_is_down_change_no_result(self):
        program = f"import sys; sys.path[:0] = [{TRITON!r}, {str(HERE)!r}]; import triton_program"
        prefix = "pycache_prefix=" + self.environment["PYTHONPYCACHEPREFIX"]
        isolated = (sys.executable, "-IX", prefix, "-c", program + "; triton_program.kernel(1)")
        expected = self.call(CUBIND, "run", "--", *isolated).stdout
        self.call(CUBIND, "clear")
        down = f"unix:{self.folder}/none"
        # The kernel, and then its call of ptxas.
        self.assertEqual(self.served("kernel:1", summary="2 passed", CUBIND_SERVER=down), expected)


class Debugging(TritonRuns):
    def setUp(self):
        super().setUp()
        self.original = self.served("kernel:123", summary=MISS)

    def test_dumps_overrides_and_the_users_manager_work_as_before(self):
        dumps = self.folder / "dumps"
        self.served("kernel:123", summary="1 passed", TRITON_KERNEL_DUMP=1, TRITON_DUMP_DIR=dumps)
        (ptx,) = dumps.glob("*/fill.ptx")
        ptx.write_text(ptx.read_text().replace(" 123;", " 456;"))
        for other in set(ptx.parent.iterdir()) - {ptx}:
            other.unlink()
        overriding = {"TRITON_KERNEL_OVERRIDE": 1, "TRITON_OVERRIDE_DIR": dumps}
        overridden = self.served("kernel:123", summary="1 passed", **overriding)
        self.assertNotIn(self.original, overridden)
        own = self.served(
            "kernel:123",
            summary="own cache manager",
            TRITON_CACHE_MANAGER="triton_program:OwnManager",
        )
        self.assertEqual(own, "own manager\n" + self.original)

    def test_a_variable_that_triton_reads_has_its_effect_every_time(self):
        for name in ("first", "second"):
            reason = "Triton has TRITON_REPRODUCER_PATH set: 1"
            self.served("kernel:123", summary=reason, TRITON_REPRODUCER_PATH=self.folder / name)
            self.assertTrue(list(self.folder.glob(name + "*")))
        self.served(
            "kernel:123", summary="Pass execution timing|Execution time", MLIR_ENABLE_TIMING=1
        )

    def test_a_variable_that_triton_does_not_name_costs_one_miss(self):
        for summary in (MISS, HIT):
            self.served("kernel:123", summary=summary, TRITON_SERVER_VERSION="2.60")

    def test_a_program_that_changes_a_pass_or_listens_gets_a_real_compile(self):
        changed = self.served("skip_a_pass", "kernel:123", summary="has changed Triton's compiler")
        self.assertEqual(changed, self.plain("skip_a_pass", "kernel:123"))
        self.assertNotEqual(changed, self.original)
        if Path(TRITON, "triton/knobs.py").exists():
            heard = self.served("listen", "kernel:123", summary="compilation.listener set")
            self.assertEqual(heard, "cache_hit=False\n" + self.original)
