"""The exchange that every framework's adapter uses, through a real run, agent and daemon."""

import json
import os
import subprocess
import sys
import tempfile
import textwrap
import unittest
from pathlib import Path

CUBIND = Path(os.environ["CUBIND_TEST_PROGRAM"])
PRELUDE = f"""
import sys
sys.path.append({str(CUBIND.parents[1] / "lib/cubind/python")!r})
from _cubind_deposits import Lease, Request
request = Request("mytool", "work", "sm_90")
"""


class Exchange(unittest.TestCase):
    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.environment = {k: v for k, v in os.environ.items() if not k.startswith("CUBIND_")}
        self.on_host("first")

    def on_host(self, name, **variables):
        self.environment = {
            **self.environment,
            "CUBIND_CACHE_DIR": str(self.folder / name),
            **variables,
        }
        self.addCleanup(
            subprocess.run, [CUBIND, "stop"], env=self.environment, capture_output=True, check=True
        )

    def start(self, text, *flags):
        program = [sys.executable, "-B", "-u", "-c", PRELUDE + textwrap.dedent(text)]
        return self.enterContext(
            subprocess.Popen(
                [CUBIND, "run", "--summary", *flags, "--", *program],
                env=self.environment,
                text=True,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
            )
        )

    def output_of(self, text, summary, *flags):
        process = self.start(text, *flags)
        out, err = process.communicate(timeout=120)
        self.assertEqual(process.returncode, 0, err)
        self.assertIn(summary, err)
        return out.strip()

    def found(self, key):
        return self.output_of(f"print(request.find({key!r}))", "1 hit, 0 compiles")

    def test_a_shared_folder_that_cannot_be_made_is_named_before_any_upload(self):
        (self.folder / "file").touch()
        self.on_host("second", CUBIND_SHARED_CACHE=str(self.folder / "file/team"))
        self.output_of("request.find(b'key').fail()", "the shared cache is not used")

    def test_one_thread_holds_several_leases_and_ends_them_in_any_order(self):
        self.output_of(
            """
            leases = {key: request.find(key) for key in (b"a", b"b", b"c")}
            for key in (b"b", b"c", b"a"):
                leases[key].deposit({"é": key + b"\\0", "empty": b""})
            """,
            "0 hits, 3 compiles, 0 links, 0 passed",
        )
        for key in (b"a", b"b", b"c"):
            self.assertEqual(self.found(key), str({"empty": b"", "é": key + b"\0"}))

    def test_a_thread_that_asks_again_does_not_wait_for_itself(self):
        self.output_of(
            """
            first, second = request.find(b"a"), request.find(b"a")
            first.deposit({"code": b"first"})
            second.deposit({"code": b"second"})
            """,
            "0 hits, 1 compile",
        )
        self.assertEqual(self.found(b"a"), str({"code": b"second"}))

    def test_a_put_keeps_what_is_there_and_a_replace_does_not(self):
        for value, replace, kept in (
            (b"1", False, b"1"),
            (b"2", False, b"1"),
            (b"3", True, b"3"),
            (b"1", True, b"1"),
        ):
            self.output_of(f"request.put(b'a', dict(v={value}), 7, {replace})", "0 hits, 1 compile")
            self.assertEqual(self.found(b"a"), str({"v": kept}))
        self.output_of("request.find(b'a')", "7.0 s saved")

    def test_a_put_does_not_wait_for_one_who_has_the_lease_and_is_at_work(self):
        holder = self.start(
            """
            import select
            with request.find(b"a"):
                print("held")
                while not select.select([0], [], [], 0)[0]:
                    pass
            """
        )
        self.assertEqual(holder.stdout.readline(), "held\n")
        self.output_of("request.put(b'a', {'v': b'put'}, 0)", "1 compile")
        self.assertEqual(self.found(b"a"), str({"v": b"put"}))

    def test_a_maker_that_is_stopped_gives_way(self):
        holder = self.start(
            """
            import os, signal
            lease = request.find(b"a")
            print("held")
            os.kill(os.getpid(), signal.SIGSTOP)
            """
        )
        self.addCleanup(holder.kill)
        self.assertEqual(holder.stdout.readline(), "held\n")
        self.output_of("request.find(b'a').deposit({'v': b'next'})", "0 hits, 1 compile")
        self.assertEqual(self.found(b"a"), str({"v": b"next"}))

    def test_a_replace_reaches_a_shared_folder(self):
        self.on_host("one", CUBIND_SHARED_CACHE=str(self.folder / "shared"))
        self.output_of("request.put(b'a', {'v': b'old'}, 0)", "1 compile")
        self.on_host("two")
        self.output_of("request.put(b'a', {'v': b'new'}, 0, replace=True)", "1 compile")
        self.on_host("three")
        self.assertEqual(self.found(b"a"), str({"v": b"new"}))

    def test_a_lease_that_an_exception_ends_stores_nothing(self):
        text = """
            try:
                with request.find(b"a"):
                    raise ValueError
            except ValueError:
                print(isinstance(request.find(b"a"), Lease))
            """
        self.assertEqual(self.output_of(text, "code that does not build: 1"), "True")

    def test_verify_compares_all_files_but_those_that_may_differ(self):
        make = "request.find(b'a').deposit(dict(code={}, notes={}), ['notes'])"
        self.output_of(make.format(b"1", b"x"), "1 compile")
        self.output_of(make.format(b"1", b"y"), "1 verified, 0 differences", "--verify")
        self.output_of(make.format(b"2", b"x"), "1 verified, 1 difference", "--verify")

    def test_a_library_counts_by_its_build_id_if_it_is_large_and_else_by_content(self):
        path = self.folder / "library.so"
        ask = f"request.add_library('own', {str(path)!r}); r = request.find(b'a');"
        ask += "isinstance(r, Lease) and r.deposit({'v': b''})"
        for build_id, size, last_byte, summary in (
            ("0x11111111", 16 << 20, b"a", "0 hits, 1 compile"),
            ("0x11111111", 16 << 20, b"b", "1 hit, 0 compiles"),
            ("0x22222222", 16 << 20, b"a", "0 hits, 1 compile"),
            ("0x11111111", 1 << 20, b"a", "0 hits, 1 compile"),
            ("0x11111111", 1 << 20, b"b", "0 hits, 1 compile"),
            ("none", 16 << 20, b"a", "0 hits, 1 compile"),
            ("none", 16 << 20, b"b", "0 hits, 1 compile"),
        ):
            link = ["cc", "-shared", "-xc", os.devnull, f"-Wl,--build-id={build_id}", "-o", path]
            subprocess.run(link, check=True)
            with path.open("r+b") as file:
                file.seek(size)
                file.write(last_byte)
            self.output_of(ask, summary)

    def test_the_command_knows_a_tool_by_its_entries(self):
        def listed():
            words = [CUBIND, "list", "--json", "--tool", "mytool"]
            return subprocess.run(words, env=self.environment, capture_output=True, text=True)

        self.assertRegex(listed().stderr, r"is none of ([a-z]+, )+ptxas, ([a-z]+, )+and no entry")
        self.output_of("request.put(b'a', {'v': b''}, 0)", "1 compile")
        entries = json.loads(listed().stdout)["entries"]
        self.assertEqual([entry["name"] for entry in entries], ["work"])
