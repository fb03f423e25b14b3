"""torch.compile on the CPU under `cubind run`, against the same program with empty caches.

Starting PyTorch takes seconds, so each run compiles many graphs.
"""

import json
import os
import re
import shutil
import subprocess
import tempfile
import unittest
from pathlib import Path

CUBIND = os.environ["CUBIND_TEST_PROGRAM"]
PYTHON = os.environ["CUBIND_TEST_TORCH"]
PROGRAM = Path(__file__).resolve().with_name("inductor_program.py")


class InductorTest(unittest.TestCase):
    def setUp(self):
        self.root = Path(self.enterContext(tempfile.TemporaryDirectory())).resolve()
        self.home = self.root / "home"
        self.program = Path(shutil.copy(PROGRAM, self.root))
        # Without compiled modules, PyTorch takes twice as long to start.
        dropped = ("CUBIND_", "TORCH", "XDG_", "PYTHONDONTWRITEBYTECODE")
        self.environment = {
            **{name: value for name, value in os.environ.items() if not name.startswith(dropped)},
            "CUBIND_CACHE_DIR": str(self.root / "cache"),
            "HOME": str(self.home),
            "TMPDIR": str(self.home),
            "TORCHINDUCTOR_COMPILE_THREADS": "1",
            # It spares PyTorch some trial builds.
            "TORCHINDUCTOR_VEC_ISA_OK": "1",
        }
        self.addCleanup(self.cubind, "stop")

    def call(self, *command, **variables):
        process = subprocess.run(
            command,
            cwd=self.root,
            env={**self.environment, **variables},
            capture_output=True,
            text=True,
            timeout=580,
        )
        self.assertEqual(process.returncode, 0, process.stderr)
        return process

    def cubind(self, *words, **variables):
        return self.call(CUBIND, *words, **variables).stdout

    def run_program(self, before, graphs, keeps_home=False, **variables):
        """Gives each graph's value, and sets `compiled` to those that Inductor compiled."""
        if not keeps_home:
            shutil.rmtree(self.home, ignore_errors=True)
            self.home.mkdir()
        process = self.call(*before, PYTHON, self.program, *graphs, **{"FACTOR": "1", **variables})
        self.log = process.stderr
        results = json.loads(process.stdout.splitlines()[-1])
        self.compiled = [name for name in graphs if results[name]["compiles"]]
        return {name: result["value"] for name, result in results.items()}

    def plain(self, graphs, **options):
        return self.run_program([], graphs, **options)

    def served(self, graphs, *flags, **options):
        return self.run_program([CUBIND, "run", "--summary", *flags, "--"], graphs, **options)

    def causes(self):
        """What `cubind explain` says below the line of each miss."""
        return "\n".join(re.findall(r"(?m)^ +(.*)", self.cubind("explain")))

    def check_each_changes(self, graphs, **variables):
        """Gives the log of the run that filled the cache."""
        before = self.served(graphs, **variables)
        log = self.log
        expected = self.plain(graphs, FACTOR="2", **variables)
        for name in graphs:
            self.assertNotEqual(expected[name], before[name], f"{name} would show no stale hit")
        self.assertEqual(self.served(graphs, FACTOR="2", **variables), expected)
        return log


class Hits(InductorTest):
    def test_a_fresh_home_compiles_nothing_from_a_pack_until_the_program_is_edited(self):
        graphs = ["inference", "training", "dynamic", "forward_alone", "bundled"]
        graphs += ["beside_lazy_modules", "in_a_notebook"]
        first = self.served(graphs)
        self.assertEqual(self.compiled, graphs)
        self.assertIn(" 0 passed through", self.log)
        for name in graphs[-2:]:
            self.assertTrue(first[name][1], f"PyTorch did not call the program's code in {name}")
        pack = str(self.root / "graphs.pack")
        self.cubind("export", "--tool", "inductor", pack)

        self.program.write_text(PROGRAM.read_text() + "# An edit.\n")
        self.served(["inference"])
        self.assertEqual(self.compiled, ["inference"])
        self.assertIn("inductor_program.py", self.causes())

        shutil.copy(PROGRAM, self.program)
        self.cubind("clear")
        self.assertEqual(self.served(graphs, "--fail-on-miss", CUBIND_PACKS=pack), first)
        self.assertEqual(self.compiled, [])
        self.assertIn("7 hits, 0 compiles", self.log)
        warnings = re.findall(r"\w*Warning: .*", self.log)

        # PyTorch's folder is now as if it had compiled them.
        self.assertEqual(self.plain(graphs, keeps_home=True), first)
        self.assertEqual(self.compiled, [])
        self.assertEqual(warnings, re.findall(r"\w*Warning: .*", self.log))

    def test_a_later_graph_has_the_same_key_after_a_hit_as_after_a_compile(self):
        graphs = ["marked_on_import", "inference"]
        first, second = self.served(graphs), self.served(graphs)
        self.assertEqual(self.compiled, [])
        self.assertGreater(first["marked_on_import"], second["marked_on_import"])

    def test_it_does_not_matter_how_cubind_is_installed_and_started(self):
        """In conda and in Python's own images, packages lie within the standard library."""
        first = self.served(["inference"])["inference"]
        ask = "import site; print(site.getsitepackages()[0])"
        packages = self.call(PYTHON, "-c", ask).stdout.strip()
        copy = Path(self.enterContext(tempfile.TemporaryDirectory(dir=packages)))
        for part in "bin", "lib", "libexec":
            shutil.copytree(Path(CUBIND).parents[1] / part, copy / part, copy_function=os.link)
        shutil.copy(PROGRAM.parents[4] / "python/_cubind_enable.py", self.root)
        start = [copy / "bin/cubind", "run", "--fail-on-miss", "--"]
        values = self.run_program(start, ["enabled", "inference"], CUBIND_ENABLE="1")
        self.assertEqual((values["inference"], self.compiled), (first, []))


class ProgramsCode(InductorTest):
    def test_a_graph_is_not_shared_if_the_programs_code_took_part(self):
        culprits = {
            "custom_gradient": "the operator test.copy",
            "custom_fake": "the operator test.convert",
            "custom_schema": "the operator test.clear",
            "a_decomposition": "swapped_product of inductor_program.py",
            "a_lowering": "swapped_lowering of inductor_program.py",
            "a_pass": "uuid of inductor_program.py",
            "a_subclass": "__tensor_flatten__ of inductor_program.py",
        }
        log = self.check_each_changes(list(culprits))
        for culprit in culprits.values():
            self.assertIn(culprit, log)
        self.assertNotIn("graph", self.cubind("list", "--tool", "inductor"))


class Additions(InductorTest):
    def test_what_is_registered_in_the_second_run_alone_counts(self):
        kinds = ["decomposition", "lowering", "pattern", "patch", "kernel", "fallback", "text"]
        kinds += ["compiler"]
        graphs = [f"added_{kind}" for kind in kinds]
        self.assertIn(" 0 passed through", self.check_each_changes(graphs))


class Settings(InductorTest):
    def test_what_pytorchs_key_leaves_out_counts(self):
        graphs = ["autocast_type", "default_type", "attention_backend", "threads"]
        log = self.check_each_changes([*graphs, "shared_memory", "size_hint"])
        self.assertNotIn("graph", log.splitlines()[-1])
        for cause in "autocast on cpu", "default dtype", "sdp_enabled", "threads":
            self.assertIn(cause, self.causes())

    def test_a_graph_serves_whether_or_not_the_backward_pass_keeps_it(self):
        self.check_each_changes(["kept_graph", "kept_graph_by_inductor_alone"])
        self.assertEqual(self.compiled, ["kept_graph_by_inductor_alone"])

    def test_explain_names_what_changed_in_pytorchs_key(self):
        for factor in "12":
            self.served(["other_operation", "other_option", "other_layout"], FACTOR=factor)
        for cause in "the operations that were traced", "epilogue_fusion=False", "input's layout":
            self.assertIn(cause, self.causes())


class Choices(InductorTest):
    def test_accepting_pytorchs_key_shares_what_the_programs_code_made(self):
        graphs, accept = ["custom_gradient", "a_pass"], ("--accept", "paths,framework-keys")
        first = self.served(graphs, *accept)
        self.program.write_text(PROGRAM.read_text() + "# An edit.\n")
        self.assertEqual(self.served(graphs, *accept, "--fail-on-miss"), first)
        self.assertEqual(self.compiled, [])

    def test_the_program_keeps_its_own_choices(self):
        graphs = ["caches_off", "own_remote_cache", "own_profiler", "unknown_version"]
        values = self.served(graphs)
        self.assertEqual(values["own_remote_cache"], ["get", "put"])
        self.assertEqual(values["own_profiler"], True)
        self.assertIn("PyTorch has the program's own remote cache", self.log)
        self.assertIn("unknown version of PyTorch: 1", self.log)
        # Only the graph under the profiler, in its two parts.
        self.assertIn("0 hits, 2 compiles", self.log)


class Renewal(InductorTest):
    def test_a_damaged_graph_is_replaced_and_retuning_replaces_any(self):
        first = self.served(["damaged"], DAMAGE="1")
        self.assertEqual(self.served(["damaged"]), first)
        self.assertEqual(self.compiled, ["damaged"])
        self.assertEqual(self.served(["damaged"]), first)
        self.assertEqual(self.compiled, [])
        self.assertEqual(self.served(["damaged"], keeps_home=True, CUBIND_RETUNE="1"), first)
        self.assertEqual(self.compiled, ["damaged"])
        self.assertIn("0 hits, 2 compiles", self.log)


class Ranks(InductorTest):
    def test_ranks_compile_a_graph_once_unless_they_talk_as_they_do(self):
        # The pass that talks is the program's, so without this the graph would not be shared anyway.
        compiles = self.served(["ranks"], "--accept", "framework-keys")["ranks"]
        self.assertEqual(sorted(compiles), [[0, 1], [1, 1]])
        self.assertIn("a collective ran in a graph's compile", self.log)
