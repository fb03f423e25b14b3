"""`cubind run --report`, and the variables of that command's flags."""

import os
import socket

from installed import CUBIND, Installed

REPORT = ("--report", "report.json")


class Report(Installed):
    def waiting(self, *words, **variables):
        process = self.start(*self.asking(*words, flags=REPORT), **variables)
        while (line := process.stdout.readline()) != "waiting\n":
            self.assertTrue(line)
        return process

    def await_counts(self, *counts):
        self.await_that(lambda: (self.folder / "report.json").exists() and self.counts() == counts)

    def test_it_is_up_to_date_while_the_program_runs_and_final_when_that_ends(self):
        program = self.waiting("one:a", "two:a", "wait", "one:a")
        self.await_counts(0, 2, 0)
        with (self.folder / "report.json").open() as earlier:
            program.stdin.close()
            self.assertEqual(program.wait(), 0)
            report = self.report()
            self.assertIn('"hits": 0', earlier.read())
        saved = report["seconds_saved"]
        self.assertGreaterEqual(saved, 0.02)
        none = {"hits": 0, "misses": 1, "passed_through": 0, "seconds_saved": 0}
        tools = {"one": {**none, "hits": 1, "seconds_saved": saved}, "two": none}
        self.assertEqual(report, {**tools["one"], "misses": 2, "tools": tools})
        self.assertEqual(program.stderr.read(), "")
        self.assertEqual([name for name in os.listdir(self.folder) if name[0] == "."], [])

    def test_each_kind_of_call_counts_under_its_tool(self):
        (self.folder / "k.cu").write_text("__global__ void k() {}")
        passing = "import _cubind_deposits as d; d.report_passed('triton', 'a reason')"
        script = """set -e; "$0" compile k.cu --arch 90; "$0" link k.cu --arch 90; "$1" -c "$2"
            "$0" run -- "$1" ask.py mine:a; "$0" compile k.cu --arch 90"""
        words = ("sh", "-c", script, CUBIND, self.python, passing)
        variables = {"CUBIND_REPORT": "report.json\r", "CUBIND_FAIL_ON_MISS": "1"}
        _, err = self.finish(CUBIND, "run", "--", *words, code=125, **variables)
        self.assertRegex(
            err, r"\A[^\n]* 4 calls were not[^\n]*\n  compiled a with mine\n  compiled k"
        )
        self.assertEqual(
            {tool: list(each.values())[:3] for tool, each in self.report()["tools"].items()},
            {"nvrtc": [1, 1, 0], "nvjitlink": [0, 1, 0], "triton": [0, 0, 1], "mine": [0, 1, 0]},
        )

    def test_runs_at_one_time_add_up_and_the_next_starts_from_nothing(self):
        ranks = [self.waiting("mine:all", f"mine:{n}", "wait", "mine:all") for n in range(3)]
        self.await_counts(2, 4, 0)
        ranks.pop().kill()
        for rank in ranks:
            rank.stdin.write("\n")
            rank.stdin.flush()
        self.assertEqual([rank.wait() for rank in ranks], [0, 0])
        self.assertEqual(self.counts(), (4, 4, 0))
        self.await_that(lambda: not (self.folder / ".report.json.runs").exists())
        for _ in range(2):
            self.finish(*self.asking("mine:all", flags=REPORT))
            self.assertEqual(self.counts(), (1, 0, 0))

        enabled = {"CUBIND_ENABLE": "1", "CUBIND_REPORT": "report.json"}
        self.finish(self.python, "-c", "pass", **enabled)
        self.assertEqual(self.counts(), (1, 0, 0))
        self.finish(*self.asking(flags=REPORT))
        self.assertEqual(self.counts(), (0, 0, 0))

    def test_it_follows_a_process_that_outlives_the_program(self):
        program = self.waiting("mine:a", "stay", "wait", "mine:a")
        self.assertEqual(program.wait(), 0)
        self.assertEqual(self.counts(), (0, 1, 0))
        program.stdin.close()
        self.await_counts(1, 1, 0)

    def test_each_run_may_have_its_own_and_a_bad_place_costs_one_line(self):
        program = self.start(*self.asking("mine:a", flags=("--report", "new/{host}-{pid}")))
        program.wait()
        self.assertEqual(self.counts(f"new/{socket.gethostname()}-{program.pid}"), (0, 1, 0))
        os.mkfifo(self.folder / "pipe")
        for place in "ask.py/report", "new", "pipe":
            _, err = self.finish(*self.asking("mine:a", flags=("--report", place)))
            self.assertRegex(err, rf"\Acubind: --report[^\n]*{place}[^\n]*\n\Z")

    def test_flags_and_variables_reach_the_program_and_the_agent(self):
        show = ("--", "sh", "-c", 'echo "$CUBIND_RETUNE/$CUBIND_ACCEPT"')
        for flags, value, seen in (
            (("--retune", "--accept", "paths"), "", "1/paths\n"),
            ((), "true", "1/\n"),
            ((), "0", "/\n"),
        ):
            self.assertEqual(
                self.finish(CUBIND, "run", *flags, *show, CUBIND_RETUNE=value)[0], seen
            )
        self.finish(*self.asking("mine:a"))
        self.assertIn("1 verified", self.finish(*self.asking("mine:a"), CUBIND_VERIFY="1")[1])
