"""Tuning on a GPU, with the PyTorch and Triton of the Python that runs the tests."""

import subprocess
import sys
import unittest

from triton_test import CUBIND, HERE, Runs

PROBE = "import torch, triton; assert torch.cuda.is_available()"
HAS_GPU = not subprocess.run([sys.executable, "-c", PROBE], capture_output=True).returncode


@unittest.skipUnless(HAS_GPU, "this machine has no GPU with PyTorch and Triton")
class Tuning(Runs):
    def count(self, step, *flags):
        """In a new pod, whose home folder is the last one's, with nothing in it."""
        home = self.folder / "home"
        subprocess.run(["rm", "-rf", home], check=True)
        home.mkdir()
        # Without its graph caches, Inductor comes to each choice again.
        variables = {"TORCHINDUCTOR_FX_GRAPH_CACHE": 0, "TORCHINDUCTOR_AUTOGRAD_CACHE": 0}
        variables |= {"HOME": home, "TORCHINDUCTOR_CACHE_DIR": home / "inductor"}
        program = (sys.executable, HERE / "tuning_gpu_program.py", step)
        done = self.call(CUBIND, "run", "--summary", *flags, "--", *program, **variables)
        self.assertNotIn("unknown version", done.stderr)
        return int(done.stdout)

    def test_tritons_hit_times_nothing_and_leaves_the_arguments_as_tuning_does(self):
        self.assertGreater(self.count("kernels"), 0)
        self.assertEqual(self.count("kernels", "--fail-on-miss"), 0)
        self.assertGreater(self.count("kernels", "--retune"), 0)

    def test_inductors_hit_times_nothing(self):
        self.assertGreater(self.count("graphs"), 0)
        self.assertEqual(self.count("graphs"), 0)
        self.assertGreater(self.count("graphs", "--retune"), 0)

    def test_a_templates_candidates_are_not_compiled_one_by_one(self):
        self.assertEqual(self.count("templates"), 0)
