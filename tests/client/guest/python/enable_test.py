"""CUBIND_ENABLE. The oracle is the same Python without it."""

import os
import sysconfig

from installed import CUBIND, Installed

ON = {"CUBIND_ENABLE": "1"}
SELF = """import os, signal, sys
def own(name):
    return open("/proc/self/" + name, "rb").read()
print(os.getpid(), "dropin" in own("maps").decode())
kept = {k: v for k, v in os.environ.items() if not k.startswith(("CUBIND_", "LD_", "ASAN_"))}
print(ascii([sys.argv, own("cmdline"), own("comm"), sys.executable, sys.prefix, sys.path, kept]))
print(sys.flags, sorted(os.listdir("/proc/self/fd")), signal.getsignal(signal.SIGINT))
print(repr(sys.stdin.read()), flush=True)
os._exit(7)
"""
FAMILY = """import multiprocessing, os, subprocess, sys, cubind
def ask(term):
    cubind.cached("mine", [term], lambda: {})
    return os.environ["CUBIND_RUN_SOCKET"]
if __name__ == "__main__":
    for method in "spawn", "forkserver":
        with multiprocessing.get_context(method).Pool(1) as pool:
            assert pool.apply(ask, [method]) == os.environ["CUBIND_RUN_SOCKET"]
    subprocess.run([sys.executable, "ask.py", "mine:child"], check=True)
    more = {**os.environ, "CUBIND_REPORT": "own.json"}
    subprocess.run([sys.executable, "ask.py", "mine:other"], check=True, env=more)
"""
IS_SERVED = "print('dropin' in open('/proc/self/maps').read())"
EMBEDDING = """#include <Python.h>
int main(int count, char** words) {
  puts("before");
  fflush(stdout);
  return Py_BytesMain(count, words);
}
"""


class Enable(Installed):
    def test_python_keeps_its_id_arguments_and_input_however_it_is_started(self):
        (self.folder / "self.py").write_text(SELF)
        (self.folder / "link").symlink_to(self.python.parents[1])
        script = self.folder / "serve"
        script.write_text(f"#!{self.folder}/link/bin/python -u\n{SELF}")
        script.chmod(0o755)
        odd = ("", "--", "--summary", "a b", os.fsdecode(b"\xff"), "")
        for words, given, options in (
            ((self.python, "self.py", *odd), "input", {}),
            ((self.python, "-Ic", SELF, *odd), "input", {}),
            ((self.python, "-X", "dev", "-m", "self", "cubind"), "input", {"LC_ALL": "C"}),
            ((self.python, "-", *odd), SELF, {}),
            ((self.python,), SELF, {}),
            ((script, *odd), "input", {}),
            (("python", "self.py"), "", {"PATH": str(self.python.parent)}),
        ):
            seen = []
            for enable in "1", "0":
                process = self.start(*words, CUBIND_ENABLE=enable, **options)
                out, err = process.communicate(given)
                first, rest = out.split("\n", 1)
                self.assertEqual(first, f"{process.pid} {enable == '1'}", err)
                seen.append((rest, err, process.returncode))
            self.assertEqual(*seen)

    def test_without_the_variable_python_loads_nothing_of_cubind(self):
        names = "import sys; print(sorted(sys.modules))"
        installed = self.finish(self.python, "-c", names)
        (self.packages / "0-cubind.pth").unlink()
        self.assertEqual(self.finish(self.python, "-c", names), installed)

    def test_children_are_of_their_parents_run_unless_their_variables_differ(self):
        (self.folder / "family.py").write_text(FAMILY)
        _, err = self.finish(self.python, "family.py", CUBIND_SUMMARY="1", **ON)
        self.assertRegex(err, r"\Acubind: 0 hits, 4 compiles[^\n]*\n\Z")
        self.assertEqual(self.counts("own.json"), (0, 1, 0))
        _, err = self.finish(*self.asking("mine:child"), CUBIND_SUMMARY="1", **ON)
        self.assertRegex(err, r"\Acubind: 1 hit, 0 compiles[^\n]*\n\Z")

    def test_the_variables_of_a_run_on_another_machine_do_not_keep_it_out(self):
        out, _ = self.finish(CUBIND, "run", "--", "env", "-0", CUBIND_SUMMARY="1")
        inherited = dict(entry.split("=", 1) for entry in out.split("\0")[:-1])
        inherited["CUBIND_RUN_SOCKET"] += "-elsewhere"
        _, err = self.finish(self.python, "ask.py", "mine:a", **inherited, **ON)
        self.assertIn("1 compile", err)

    def test_other_pth_files_run_once_and_a_running_program_is_not_started_again(self):
        (self.packages / "00-other.pth").write_text("import os; os.write(1, b'other\\n')\n")
        plain, _ = self.finish(self.python, "-c", IS_SERVED)
        out, _ = self.finish(self.python, "-c", IS_SERVED, **ON)
        self.assertEqual(out, plain.replace("False", "True"))
        late = "import site, sys; print('once', flush=True); site.addsitedir(sys.argv[1])"
        out, _ = self.finish(self.python, "-Sc", late, self.packages, **ON)
        self.assertEqual(out, "once\nother\n")

    def test_a_program_that_embeds_python_runs_once_and_is_told(self):
        (self.folder / "host.c").write_text(EMBEDDING)
        flags = [f"-I{sysconfig.get_path('include')}", f"-L{sysconfig.get_config_var('LIBDIR')}"]
        flags += [f"-lpython{sysconfig.get_config_var('LDVERSION')}"]
        host = self.python.with_name("python_backend")
        self.finish("cc", "host.c", "-o", host, *flags, f"-Wl,-rpath,{flags[1][2:]}")
        out, err = self.finish(host, "-c", IS_SERVED, **ON)
        self.assertEqual(out, "before\nFalse\n")
        self.assertIn("embeds Python", err)

    def test_it_fails_on_a_miss_but_leaves_cubinds_own_commands_alone(self):
        strict = {"CUBIND_FAIL_ON_MISS": "1", **ON}
        _, err = self.finish(self.python, "ask.py", "mine:a", code=125, **strict)
        self.assertIn("compiled a with mine", err)
        self.assertEqual(self.finish(self.python, "ask.py", "mine:a", **strict), ("", ""))
        script = self.folder / "_cubind"
        script.write_text("from cubind.__main__ import main; main()")
        for words in ("-m", "cubind"), ("-Imcubind",), (script,):
            self.assertEqual(self.finish(self.python, *words, "stats", **strict)[1], "")

    def test_a_wrong_setting_or_a_broken_installation_costs_one_line(self):
        out, err = self.finish(self.python, "-c", IS_SERVED, CUBIND_ACCEPT="all", **ON)
        self.assertEqual(out, "False\n")
        self.assertRegex(err, r"\A[^\n]*CUBIND_ACCEPT[^\n]*\n\Z")
        for made in "made a\n", "":
            out, err = self.finish(self.python, "ask.py", "mine:a", CUBIND_TOOLCHAIN="/none", **ON)
            self.assertEqual(out, made)
            self.assertRegex(err, r"\A[^\n]*CUBIND_TOOLCHAIN[^\n]*\n\Z")
        (self.packages / "cubind/bin").unlink()
        out, err = self.finish(self.python, "-c", IS_SERVED, **ON)
        self.assertEqual(out, "False\n")
        self.assertRegex(err, r"\Acubind: CUBIND_ENABLE: [^\n]*\n\Z")
