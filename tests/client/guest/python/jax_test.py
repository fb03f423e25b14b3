"""JAX on the CPU under `cubind run`. Each run has a fresh home folder; the oracle is a plain run."""

import os
import shutil
import socket
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

from triton_test import CUBIND, HERE, HIT, MISS, Runs

JAX = os.environ.get("CUBIND_TEST_JAX", "")
PYTHON = os.environ.get("CUBIND_TEST_JAX_PYTHON") or sys.executable
PROGRAM = HERE / "jax_program.py"
HANDLER = """
#include "xla/ffi/api/c_api.h"
extern "C" XLA_FFI_Error* Fill(XLA_FFI_CallFrame* call) {
  auto* question = call->extension_start;
  if (question != nullptr && question->type == XLA_FFI_Extension_Metadata) {
    XLA_FFI_Metadata* answer = ((XLA_FFI_Metadata_Extension*)question)->metadata;
    answer->api_version.major_version = XLA_FFI_API_MAJOR;
    answer->api_version.minor_version = XLA_FFI_API_MINOR;
  } else {
    *(float*)((XLA_FFI_Buffer*)call->rets.rets[0])->data = VALUE;
  }
  return nullptr;
}
"""


def counts(hits=0, compiles=0, passed=0):
    return f" {hits} hits?, {compiles} compiles?, 0 links, {passed} passed"


@unittest.skipUnless(JAX, "CUBIND_TEST_JAX is not set")
class JaxRuns(Runs):
    def setUp(self):
        super().setUp()
        own = ("JAX_", "XLA_")
        self.environment = {k: v for k, v in self.environment.items() if not k.startswith(own)}
        self.environment["PYTHONPATH"] = JAX
        self.environment["PYTHONPYCACHEPREFIX"] = str(Path(JAX, "bytecode"))
        # From 0.12 on, JAX would pass a large constant as an argument.
        self.environment["JAX_USE_SIMPLIFIED_JAXPR_CONSTANTS"] = "false"
        self.call(CUBIND, "stats")

    def plain(self, *steps, program=PROGRAM, **variables):
        return self.call(PYTHON, program, *steps, **variables).stdout

    def served(self, *steps, summary, flags=(), program=PROGRAM, **variables):
        done = self.call(
            CUBIND, "run", "--summary", *flags, "--", PYTHON, program, *steps, **variables
        )
        self.assertRegex(done.stderr, summary)
        return done.stdout

    def reasons(self):
        return self.call(CUBIND, "explain", "--limit=1").stdout

    def has(self, file, text):
        source = Path(JAX, "jax/_src", file)
        return source.exists() and text in source.read_text()


class Keys(JaxRuns):
    def test_a_hit_is_what_a_plain_run_makes_also_from_a_pack(self):
        steps = ("scale", "inspected", "reserialized", "factorized", "constant:1")
        expected = self.plain(*steps)
        self.assertEqual(self.served(*steps, summary=counts(compiles=5)), expected)
        self.assertEqual(self.served(*steps, summary=counts(hits=5)), expected)
        self.served(*steps, flags=["--verify"], summary="5 verified, 0 differences")

        pack = self.folder / "jax.pack"
        self.call(CUBIND, "export", "--tool", "jax", pack)
        self.call(CUBIND, "clear")
        flags, summary = ["--fail-on-miss"], counts(hits=5)
        self.assertEqual(
            self.served(*steps, flags=flags, summary=summary, CUBIND_PACKS=pack), expected
        )

    def test_constants_shapes_and_options_count(self):
        self.served("scale", "constant:1", "option:xla_cpu_enable_fast_min_max:true", summary="3 c")
        for step, reason in (
            ("constant:2", "the computation changed"),
            ("scale:2:8", "the arguments 4xf32 → 8xf32"),
            ("option:xla_cpu_enable_fast_min_max:false", "fast_min_max true → false"),
        ):
            self.served(step, summary=MISS)
            self.assertIn(reason, self.reasons())
        self.assertEqual(self.served("constant:2", summary=HIT), "constant: 2.0\n")

    def test_flags_and_cores_count(self):
        self.served("scale", summary=MISS, XLA_PYTHON_CLIENT_PREALLOCATE="false")
        self.served("scale", summary=HIT)
        self.served("scale", summary=MISS, XLA_FLAGS="--xla_cpu_enable_fast_math=true")
        self.assertRegex(self.reasons(), r"jit\(scaled\).*\n +--xla_cpu_enable_fast_math added\n$")
        if len(cores := os.sched_getaffinity(0)) > 1:
            self.addCleanup(os.sched_setaffinity, 0, cores)
            os.sched_setaffinity(0, [min(cores)])
            self.served("scale", summary=MISS)

    def test_a_variable_counts_if_xla_asks_for_it(self):
        self.served("scale", summary=MISS, HOSTNAME="one", SOME_JOB="1")
        self.served("scale", summary=HIT, HOSTNAME="two", TMPDIR=self.folder, no_proxy="a")
        # No list of cubind's has this name.
        name = "NPROC"
        for value, summary, reason in (
            ("1", MISS, "added"),
            ("2", MISS, "changed"),
            ("1", HIT, ""),
        ):
            self.served("scale", summary=summary, **{name: value})
            if reason:
                self.assertIn(f"the variable {name} {reason}", self.reasons())
        self.served("scale", summary=HIT)
        # XLA has its answer by the time that the program removes it.
        self.served(f"forget:{name}", "scale", summary=MISS, **{name: "1"})
        for variables in {name: PROGRAM}, {"TF_CPP_VMODULE": "nothing=1"}:
            for _ in range(2):
                self.served("scale", summary=counts(passed=1) + ".*XLA has .* set", **variables)

    def test_an_executable_names_its_own_source_lines(self):
        first, second = (self.folder / name / "app.py" for name in ("alice", "böb b"))
        for program in (first, second):
            program.parent.mkdir()
            shutil.copy(PROGRAM, program)
        text = self.served("inspected", program=first, summary=MISS)
        self.assertIn("alice", text)
        accept = ["--accept", "paths"]
        self.assertEqual(self.served("inspected", program=second, flags=accept, summary=HIT), text)
        self.assertNotIn("alice", self.served("inspected", program=second, summary=MISS))
        self.assertIn("with --accept paths", self.reasons())

        first.write_text("\n" + first.read_text())
        self.assertNotEqual(self.served("inspected", program=first, summary=MISS), text)
        self.assertIn("the source lines of the function or its callers changed", self.reasons())

    def test_jaxlib_counts_by_its_content(self):
        """A copy is known by the same digest, whether that is read from its wheel's list or not."""
        self.served("scale", summary=MISS)
        copy = self.folder / "copy"
        shutil.copytree(Path(JAX, "jaxlib"), copy / "jaxlib")
        listing = next(Path(JAX).glob("jaxlib-*.dist-info"))
        shutil.copytree(listing, copy / listing.name)
        library, path = copy / "jaxlib/libjax_common.so", f"{copy}:{JAX}"
        os.utime(library)
        self.served("scale", summary=HIT, PYTHONPATH=path)
        with open(library, "r+b") as file:
            file.seek(15)  # Padding.
            file.write(b"\0")
            file.seek(-1, os.SEEK_END)
            file.write(b"\1")
        self.served("scale", summary=MISS, PYTHONPATH=path)
        self.assertRegex(self.reasons(), r"\n +jaxlib changed\n$")


class Calls(JaxRuns):
    def test_a_host_callback_is_the_one_of_this_run(self):
        loads = self.has("compilation_cache.py", "host_callbacks")
        passed = counts(passed=1) + ".*host callback"
        self.served("callback:1", summary=MISS if loads else passed)
        result = self.served("callback:2", summary=HIT if loads else passed)
        self.assertEqual(result, "callback: [2. 3. 4. 5.]\n")

    def test_a_custom_call_counts_by_its_library(self):
        library = self.folder / "libfill.so"
        for value, summary in ((1, MISS), (2, MISS), (1, HIT)):
            options = ("-shared", "-fPIC", f"-I{JAX}/jaxlib/include", f"-DVALUE={value}")
            command = ("c++", *options, "-xc++", "-", "-o", library)
            subprocess.run(command, input=HANDLER, text=True, check=True)
            result = self.served(f"foreign:{library}", summary=summary)
            self.assertEqual(result, f"foreign: {value}.0\n")

    def test_python_that_runs_in_a_compile_is_always_run(self):
        devices = {"XLA_FLAGS": "--xla_force_host_platform_device_count=2"}
        steps = ["sharding_seen"] + ["own_pass", "scale"] * self.has("xla_transform.py", "def reg")
        summary = counts(passed=(len(steps) + 1) // 2) + ".*inspect_array_sharding"
        result = self.served(*steps, summary=summary, **devices)
        self.assertIn("seen while compiling", result)
        self.assertEqual(result, self.plain(*steps, **devices))


class Choices(JaxRuns):
    def test_a_program_keeps_its_own_cache_its_lack_of_one_and_its_dumps(self):
        self.served("scale", summary=MISS)
        own, dumps = self.folder / "own", self.folder / "dumps"
        at_once = {"JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": 0}
        step = f"configure:jax_compilation_cache_dir:{own}"
        self.served(step, "scale", summary=counts(passed=1) + ".*own cache", **at_once)
        self.assertTrue(list(own.glob("jit_scaled-*")))
        off = {"JAX_ENABLE_COMPILATION_CACHE": "false"}
        self.served("scale", summary=counts(passed=1) + ".*cache off", **off)
        self.served("scale", summary="xla_dump_to set", XLA_FLAGS=f"--xla_dump_to={dumps}")
        self.assertTrue(list(dumps.glob("*jit_scaled*")))

    def test_an_unknown_version_runs_as_it_did(self):
        (self.folder / "jax/_src").mkdir(parents=True)
        (self.folder / "jax/_src/compiler.py").write_text(
            "def backend_compile(): print('compiled')"
        )
        code = "import jax._src.compiler as c; c.backend_compile()"
        done = self.call(CUBIND, "run", "--summary", "--", PYTHON, "-c", code, PYTHONPATH="")
        self.assertEqual(done.stdout, "compiled\n")
        self.assertIn("unknown version of JAX", done.stderr)


class Faults(JaxRuns):
    def test_an_error_is_jaxs_own_and_what_xla_refuses_is_compiled(self):
        expected = self.plain("wrong", "scale")
        self.assertEqual(self.served("wrong", "scale", summary="compile"), expected)
        result = self.served("refuse_loads", "scale", summary=counts(hits=1, compiles=1))
        self.assertTrue(expected.endswith(result))

    def test_a_damaged_entry_is_a_miss(self):
        shared = {"CUBIND_SHARED_CACHE": self.folder / "shared"}
        expected = self.served("scale", summary=MISS, **shared)
        self.call(CUBIND, "clear")
        files = (path for path in (self.folder / "shared").rglob("*") if path.is_file())
        largest = max(files, key=lambda path: path.stat().st_size)
        data = bytearray(largest.read_bytes())
        data[len(data) // 2] ^= 1
        largest.unlink()
        largest.write_bytes(data)
        self.assertEqual(self.served("scale", summary=MISS, **shared), expected)

    def test_an_executable_is_kept_in_parts(self):
        step = f"constant:7:{34 << 20}"
        self.served(step, summary=MISS)
        self.assertEqual(self.served(step, summary=HIT), "constant: 7.0\n")
        key = self.call(CUBIND, "list").stdout.splitlines()[1].split()[0]
        self.assertIn("executable 001", self.call(CUBIND, "show", key).stdout)


class Ranks(JaxRuns):
    """The CPU's compiler needs no other process, but the flag has them vote as on a GPU."""

    SHARDED = "--xla_gpu_shard_autotuning=true"

    def job(self, *caches, flags="", steps=()):
        """Returns each rank's standard error. One without a cache runs plainly."""
        with socket.socket() as free:
            free.bind(("127.0.0.1", 0))
            address = "{}:{}".format(*free.getsockname())
        ranks = []
        for rank, cache in enumerate(caches):
            variables = {"COORDINATOR": address, "RANK": str(rank), "XLA_FLAGS": flags}
            variables["HOME"] = tempfile.mkdtemp(dir=self.folder)
            if cache:
                variables["CUBIND_CACHE_DIR"] = str(self.folder / cache)
                self.addCleanup(self.call, CUBIND, "stop", CUBIND_CACHE_DIR=self.folder / cache)
            start = (CUBIND, "run", "--summary", "--") if cache else ()
            ranks.append(
                subprocess.Popen(
                    (*start, PYTHON, PROGRAM, "join", *steps, "total"),
                    env=self.environment | variables,
                    stdout=subprocess.PIPE,
                    stderr=subprocess.PIPE,
                    text=True,
                )
            )
            self.addCleanup(ranks[-1].kill)
        outputs = [rank.communicate() for rank in ranks]
        for out, err in outputs:
            self.assertIn("total: 6.0\n", out, err)
        return [err for _, err in outputs]

    def check(self, outputs, *summaries):
        for output, summary in zip(outputs, summaries):
            self.assertRegex(output, summary)

    def test_each_process_keeps_what_it_compiled(self):
        self.check(self.job("a", "b"), MISS, MISS)
        self.check(self.job("a", "c"), HIT, MISS)
        self.check(self.job("a", "b"), HIT, HIT)

    def test_processes_that_compile_together_load_only_together(self):
        in_vain = counts(hits=1, compiles=1)
        self.check(self.job("a", "b", flags=self.SHARDED), MISS, MISS)
        self.check(self.job("a", "b", flags=self.SHARDED), HIT, HIT)
        self.check(self.job("c", "b", flags=self.SHARDED), MISS, in_vain)
        # Now their executables are of two compiles.
        self.check(self.job("a", "b", flags=self.SHARDED), in_vain, in_vain)
        self.check(self.job("a", None, flags=self.SHARDED, steps=["impatient"]), in_vain)


if __name__ == "__main__":
    unittest.main()
