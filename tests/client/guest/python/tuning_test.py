"""Triton's autotuner under `cubind run`. The oracle is a plain run."""

import json
import os
import re
import sys
import time
import unittest
from concurrent.futures import ThreadPoolExecutor

from triton_test import CUBIND, HERE, TritonRuns

PROGRAM = (sys.executable, HERE / "tuning_program.py")
several_cores = unittest.skipIf(len(os.sched_getaffinity(0)) < 2, "there is only one core")


class Tunings(TritonRuns):
    def tuned(self, *words, flags=None, code=0, **variables):
        """Plainly, unless there are flags for `cubind run`."""
        run = () if flags is None else (CUBIND, "run", "--summary", *flags, "--")
        done = self.call(*run, *PROGRAM, *words, code=code, **variables)
        *printed, last = done.stdout.splitlines()
        self.summary = done.stderr
        said = done.stderr.partition("cubind: ")[0]
        return json.loads(last) | {"printed": printed, "said": said}

    def first_run(self, *words):
        """It must see all that a plain run sees. Gives how many kernels each compiled by itself."""
        plain, first = self.tuned(*words), self.tuned(*words, flags=())
        counts = plain.pop("compiled_here"), first.pop("compiled_here")
        self.assertEqual(first, plain)
        return counts

    def choices(self):
        listed = json.loads(self.call(CUBIND, "list", "--tool", "tuning", "--json").stdout)
        return [entry["key"] for entry in listed["entries"]]


class Choices(Tunings):
    def test_a_hit_times_nothing_and_loads_the_winner_alone(self):
        first = self.tuned("simple", flags=["--fail-on-miss"], code=125)
        self.assertIn("compiled scale with tuning", self.summary)
        self.assertEqual((len(first["timed"]), first["winner"]), (3, 64))
        pack = self.folder / "choices.pack"
        self.call(CUBIND, "export", pack)
        elsewhere = {"CUBIND_CACHE_DIR": self.folder / "other", "CUBIND_PACKS": pack}
        self.addCleanup(self.call, CUBIND, "stop", **elsewhere)
        second = self.tuned("simple", flags=["--fail-on-miss"], **elsewhere)
        self.assertIn("2 hits, 0 compiles, 0 links, 0 passed", self.summary)
        self.assertEqual((second["timed"], second["events"]), ([], ["zeroed"]))
        self.assertEqual((second["winner"], second["code"]), (64, first["code"]))

        (key,) = self.choices()
        shown = re.findall(r"(\d+)\.0000 ms  BLOCK=(\d+)", self.call(CUBIND, "show", key).stdout)
        expected = sorted(zip(first["timed"], (1024, 64, 512)))
        self.assertEqual([(int(ms), int(block)) for ms, block in shown], expected)

    def test_a_choice_serves_only_its_gpu_problem_and_candidates(self):
        self.environment["CUBIND_SHARED_CACHE"] = str(self.folder / "shared")
        self.call(CUBIND, "stop")
        self.tuned("simple", flags=())
        for change in (
            'gpu=["H200", 132, 80]',
            'gpu=["H100", 60, 80]',
            'gpu=["H100", 132, 40]',
            "sizes=[1001]",
            "blocks=[1024, 512]",
        ):
            self.assertTrue(self.tuned("simple", change, flags=())["timed"], change)
        host = {"CUBIND_CACHE_DIR": self.folder / "other"}
        self.addCleanup(self.call, CUBIND, "stop", **host)
        self.assertEqual(self.tuned("simple", flags=["--fail-on-miss"], **host)["timed"], [])

    def test_a_winner_that_no_longer_compiles_is_replaced(self):
        self.assertEqual(self.tuned("largest", flags=())["winner"], 1024)
        again = self.tuned("largest", "limit=512", flags=())
        self.assertEqual((again["winner"], len(again["timed"])), (512, 3))
        last = self.tuned("largest", "limit=512", flags=())
        self.assertEqual((last["winner"], last["timed"]), (512, []))

    def test_retune_replaces_the_choice_and_the_one_in_tritons_folder(self):
        keeps = "cache_results" in (self.tools.parents[2] / "runtime/autotuner.py").read_text()
        words = ("largest", f"keeps={json.dumps(keeps)}")
        own = {"TRITON_CACHE_DIR": self.folder / "triton"}
        self.assertEqual(self.tuned(*words, "limit=512", flags=(), **own)["winner"], 512)
        self.assertEqual(self.tuned(*words, flags=["--retune"], **own)["winner"], 1024)
        for variables in (own, {}):
            later = self.tuned(*words, flags=(), **variables)
            self.assertEqual((later["winner"], later["timed"]), (1024, []))

    def test_a_damaged_choice_is_a_miss_and_is_replaced(self):
        # Stores the text for the program's own problem, in place of the timings.
        spoil = (
            "import json, runpy, sys, _cubind_choices;"
            "text = sys.argv.pop(1); sys.argv.pop(0);"
            "_cubind_choices.json = type('', (), {'dumps': lambda _: text});"
            "runpy.run_path(sys.argv[0])"
        )
        for text in ("[[", '[["BLOCK=7", [1]]]'):
            command = (sys.executable, "-c", spoil, text, PROGRAM[1], "simple")
            self.call(CUBIND, "run", "--retune", "--", *command)
            self.assertEqual(len(self.tuned("simple", flags=())["timed"]), 3)
        self.assertEqual(self.tuned("simple", flags=())["timed"], [])
        self.assertEqual(len(self.choices()), 1)

    def test_a_loop_of_the_programs_own_runs_as_it_did(self):
        self.assertEqual(self.first_run("own_loop"), (3, 3))
        self.assertIn("the program has its own loop over the candidates", self.summary)


@several_cores
class SideBySide(Tunings):
    def test_copies_compile_the_candidates_before_any_is_timed(self):
        self.assertEqual(self.first_run("simple", "sizes=[1000, 1001]"), (3, 0))
        self.assertIn(", 5 compiles, 0 links, 0 passed", self.summary)

    def test_a_subclass_and_a_heuristic_are_called_as_before(self):
        self.assertEqual(self.first_run("largest"), (3, 0))
        self.assertEqual(self.first_run("heuristic"), (3, 0))

    def test_hooks_act_once_and_their_changes_reach_the_kernels(self):
        self.first_run("hooks")

    def test_what_the_front_end_prints_comes_once_and_in_order(self):
        self.assertEqual(self.first_run("talking"), (3, 0))

    def test_a_candidate_that_does_not_compile_fails_as_it_did(self):
        self.assertEqual(self.first_run("simple", "limit=512"), (2, 0))
        self.assertEqual(self.first_run("broken", "blocks=[128, 100, 256]"), (1, 0))
        self.assertEqual(len(self.choices()), 1)

    def test_copies_that_stand_still_are_ended(self):
        self.assertEqual(self.first_run("held_lock"), (3, 3))

    def test_ranks_compile_each_candidate_once(self):
        words = ("ranks", "blocks=[32, 64, 128, 256, 512, 1024]")
        with ThreadPoolExecutor() as pool:
            reports = [self.folder / f"report-{rank}.json" for rank in range(3)]
            ranks = [pool.submit(self.tuned, *words, flags=("--report", each)) for each in reports]
            while len(list(self.folder.glob("ready-*"))) < 3 and not any(r.done() for r in ranks):
                time.sleep(0.05)
            (self.folder / "go").touch()
        self.assertEqual([rank.result()["compiled_here"] for rank in ranks], [0, 0, 0])
        self.assertEqual(len({rank.result()["code"] for rank in ranks}), 1)
        # Each rank times by itself, so any number of them may offer the choice at once.
        counts = [json.loads(each.read_text())["tools"].get("triton") for each in reports]
        self.assertEqual(sum(each["misses"] + each["passed_through"] for each in counts if each), 6)
        self.assertEqual(len(self.choices()), 1)
