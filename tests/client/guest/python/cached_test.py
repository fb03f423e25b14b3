"""`cubind.cached`, in a package that is laid out as the wheel's is, with real agents and daemons."""

import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import textwrap
import unittest
from pathlib import Path

CUBIND = Path(os.environ["CUBIND_TEST_PROGRAM"])
CHECKOUT = Path(__file__).resolve().parents[4]
PRELUDE = """
import os, signal, sys, threading
from pathlib import Path
from cubind import cached

def is_made(terms, files=(), tool="mine", meanwhile=lambda: None):
    calls = []
    def make():
        calls.append(meanwhile())
        return {"out": b"result"}
    assert cached(tool, terms, make, files) == {"out": b"result"}
    assert len(calls) <= 1
    return bool(calls)

def error_of(work):
    try:
        work()
    except BaseException as error:
        return error
"""


class CachedTest(unittest.TestCase):
    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.package = self.folder / "packages/cubind"
        shutil.copytree(CHECKOUT / "python/cubind", self.package)
        for name in "lib", "libexec":
            (self.package / name).symlink_to(CUBIND.parents[1] / name)
        self.environment = {
            **{k: v for k, v in os.environ.items() if not k.startswith("CUBIND_")},
            "CUBIND_CACHE_DIR": str(self.folder / "cache"),
            "PYTHONPATH": str(self.package.parent),
        }
        self.addCleanup(self.command, "stop")

    def command(self, *words):
        return subprocess.check_output([CUBIND, *words], env=self.environment, text=True)

    def start(self, text, *before):
        flags = ["-B", "-u", "-W", "error::ResourceWarning"]
        process = self.enterContext(
            subprocess.Popen(
                [*before, sys.executable, *flags, "-c", PRELUDE + textwrap.dedent(text)],
                cwd=self.folder,
                env=self.environment,
                text=True,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
            )
        )
        self.addCleanup(process.kill)
        return process

    def finish(self, process, log=""):
        out, err = process.communicate(timeout=120)
        self.assertEqual(process.returncode, 0, err)
        self.assertIn(log, err) if log else self.assertEqual(err, "")
        return out

    def check(self, text):
        return self.finish(self.start(text))

    def check_in_run(self, text, summary, *flags):
        return self.finish(self.start(text, CUBIND, "run", "--summary", *flags, "--"), summary)


class Keys(CachedTest):
    def test_a_result_is_shared_between_processes_in_a_run_and_outside(self):
        self.check("assert is_made(['a']) and not is_made(['a'])")
        self.check_in_run("assert not is_made(['a']) and is_made(['b'])", "1 hit, 1 compile")
        self.check("assert not is_made(['b'])")
        self.check_in_run("assert is_made(['b'])", "1 verified, 0 differences", "--verify")
        entries = json.loads(self.command("list", "--json", "--tool", "mine"))["entries"]
        self.assertCountEqual([entry["name"] for entry in entries], ["a", "b"])

    def test_no_two_lists_of_terms_or_tools_share_a_result(self):
        self.check(
            r"""
            lists = [[], [""], ["", ""], ["ab"], [b"ab"], ["b'ab'"], ["a", "b"], ["b", "a"],
                     ["a\0b"], ["é"], ["\\xe9"], ["\udcc3\udca9"], ["\ud800"], [b"\xff"],
                     ["x" * 5_000_000 + "1"], ["x" * 5_000_000 + "2"]]
            for is_new in True, False:
                assert [is_made(terms) for terms in lists] == [is_new] * len(lists)
                for tool in "other", "nvrtc", "nvcc", "triton":
                    assert is_made([], tool=tool) == is_new
            """
        )

    def test_a_hit_has_the_same_names_and_bytes_in_the_same_order(self):
        self.check(
            r"""
            names = ["z", "", "../a/b", "names.json", "0", "\0\ud800é", "k.cubin", "n" * 5000]
            results = [{}, {"empty": b""}, {name: ascii(name).encode() for name in names},
                       {"large": os.urandom(20 << 20)}, {str(n): b"%d" % n for n in range(2000)}]
            for number, result in enumerate(results):
                for make in lambda: result, lambda: sys.exit(f"{number} was made again"):
                    assert list(cached("mine", [str(number)], make).items()) == list(result.items())
            """
        )

    def test_files_count_by_content_and_order(self):
        self.check(
            """
            a, b, copy = map(Path, ("a", "b", "copy"))
            a.write_text("1"), b.write_text("2"), copy.write_text("1")
            assert is_made([], [a, b]) and not is_made([], ["copy", b]) and is_made([], [b, a])
            a.write_text("3")
            assert is_made([], [a, b])
            """
        )

    def test_nothing_is_stored_if_a_file_changes_meanwhile(self):
        self.check(
            """
            a, link = Path("a"), Path("link")
            Path("b").write_text("2")
            def replace_and_undo():
                a.rename("old"), a.write_text("2"), a.write_text("1")
            changes = [lambda: a.write_text("2"), a.unlink, replace_and_undo,
                       lambda: (link.unlink(), link.symlink_to("b"))]
            link.symlink_to("a")
            for number, change in enumerate(changes):
                a.write_text("1")
                assert is_made([str(number)], [link], meanwhile=change)
                a.write_text("1")
                assert is_made([str(number)], [a]), number
            """
        )

    def test_the_manuals_example_makes_its_result_once(self):
        page = (CHECKOUT / "docs/python.md").read_text()
        example = re.search(r"```python\n(.*?)```", page, re.DOTALL)[1]
        (self.folder / "kernel.in").write_text("out[i] = in[i] * FACTOR;")
        first, second = (self.check(f"__file__ = 'kernel.in'\n{example}") for _ in range(2))
        self.assertEqual(first, "generating\n" + second)


class Callers(CachedTest):
    def test_of_many_threads_and_processes_one_makes_it(self):
        text = """
            def work():
                os.write(1, b"made\\n")
                os.read(0, 1)
            threads = [threading.Thread(target=is_made, args=(["a"], (), "mine", work))
                       for _ in range(8)]
            for thread in threads:
                thread.start()
            os.write(1, b"asking\\n")
            """
        maker = self.start(text)
        self.assertCountEqual([maker.stdout.readline() for _ in range(2)], ["made\n", "asking\n"])
        others = [self.start(text), self.start(text, CUBIND, "run", "--")]
        for other in others:
            self.assertEqual(other.stdout.readline(), "asking\n")
        self.assertEqual([self.finish(each) for each in (maker, *others)], [""] * 3)

    def test_calls_nest_also_when_the_variables_change_between_them(self):
        self.check(
            """
            def inner():
                os.environ["ANY"] = "1"
                assert is_made(["inner"])
            assert is_made(["outer"], meanwhile=inner)
            assert not is_made(["outer"]) and not is_made(["inner"])
            assert is_made(["same"], meanwhile=lambda: is_made(["same"]))
            """
        )

    def test_a_forked_child_has_its_own_calls_and_leaves_its_parents_alone(self):
        self.check(
            """
            def fork():
                if not os.fork():
                    os._exit(0 if is_made(["child"]) else 1)
                assert os.wait()[1] == 0
            assert is_made(["parent"], meanwhile=fork)
            assert not is_made(["parent"]) and not is_made(["child"])
            assert isinstance(error_of(os.wait), ChildProcessError)
            """
        )

    def test_a_maker_that_is_killed_gives_way_though_its_child_lives(self):
        maker = self.start(
            """
            def fork_and_die():
                if os.fork():
                    os.kill(os.getpid(), signal.SIGKILL)
                os.read(0, 1)
                os._exit(0)
            is_made(["a"], meanwhile=fork_and_die)
            """
        )
        self.assertEqual(maker.wait(120), -9)
        self.check("assert is_made(['a']) and not is_made(['a'])")


class Faults(CachedTest):
    def test_an_exception_of_make_passes_through_and_stores_nothing(self):
        self.check(
            """
            for error in OSError("mine"), KeyboardInterrupt():
                def fail():
                    raise error
                assert error_of(lambda: cached("mine", [repr(error)], fail)) is error
                assert is_made([repr(error)]) and not is_made([repr(error)])
            """
        )

    def test_bad_arguments_and_results_are_named(self):
        errors = {
            "'My-Tool', [], dict": "ValueError tool must be 1 to 32 lower-case letters and digits",
            "None, [], dict": "TypeError tool must be a str, not NoneType",
            "'mine', 'abc', dict": "TypeError terms must be a list or a tuple, not str",
            "'mine', {'a': 'b'}, dict": "TypeError terms must be a list or a tuple, not dict",
            "'mine', ['a', 1], dict": "TypeError terms[1] must be a str or bytes, not int",
            "'mine', [], {}": "TypeError make must be a function, not dict",
            "'mine', [], dict, 'a.h'": "TypeError files must be a list or a tuple, not str",
            "'mine', [], dict, [0]": "TypeError files[0] must be a path, not int",
            "'mine', [], dict, ['gone.h']": "FileNotFoundError [Errno 2]",
            "'mine', [], dict, ['.']": "ValueError files must be regular files",
            "'mine', [], list": "TypeError make must return a dict of names and bytes, not list",
            "'mine', [], lambda: {1: b''}": "TypeError make must return names that are str, not 1",
            "'mine', [], lambda: {'a': ''}": "TypeError make must return bytes for 'a', not str",
        }
        lines = self.check(
            f"""
            for arguments in {list(errors)}:
                error = error_of(lambda: eval("cached(" + arguments + ")"))
                print(type(error).__name__, error)
            """
        ).splitlines()
        self.assertEqual(len(lines), len(errors))
        for line, expected in zip(lines, errors.values()):
            self.assertIn(expected, line)

    def test_make_is_called_where_cubind_cannot_be_reached(self):
        twice = "assert is_made(['a']) and is_made(['a'])"
        no_server = f"os.environ['CUBIND_SERVER'] = 'unix:{self.folder}/nothing'\n"
        no_cache = "os.environ['CUBIND_CACHE_DIR'] = '/dev/null/cache'\n"
        process = self.start(no_server + no_cache + twice)
        self.assertEqual(process.wait(120), 0, process.stderr.read())
        for name in "libexec", "lib":
            (self.package / name).unlink()
            self.check(twice)

    def test_an_agent_that_hangs_is_tried_once(self):
        (self.package / "libexec").unlink()
        agent = self.package / "libexec/cubind/cubind-agent"
        agent.parent.mkdir(parents=True)
        agent.write_text("#!/bin/sh\necho started >>starts\nread -r line\n")
        agent.chmod(0o755)
        self.check("assert is_made(['a']) and is_made(['a'])")
        self.assertEqual((self.folder / "starts").read_text(), "started\n")

    def test_it_works_in_a_program_with_unusual_settings(self):
        self.environment["CUBIND_RUN_SOCKET"] = f"{self.folder}/a run that has ended"
        self.check(
            """
            import socket
            socket.setdefaulttimeout(0)
            signal.signal(signal.SIGCHLD, signal.SIG_IGN)
            os.close(0), os.close(1)
            assert is_made(["a"], meanwhile=lambda: error_of(lambda: os.write(1, b"noise")))
            assert not is_made(["a"])
            """
        )
