"""Warp under `cubind run`, against the same program without it."""

import os
import shutil
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

CUBIND = Path(os.environ["CUBIND_TEST_PROGRAM"])
PROGRAM = Path(__file__).resolve().with_name("warp_program.py")
KERNELS = """
import os
import warp as wp

here = os.path.dirname(__file__)
options = wp.ModuleBuildOptions(
    extra_cuda_include_dirs=[here + "/first", here + "/second"],
    extra_cuda_preamble='#include "factor.h"',
)
wp.set_module_options({{"extra_build_options": options, "enable_backward": False}})

@wp.func_native("return x * FACTOR;")
def scaled(x: float) -> float: ...

@wp.func
def shifted(x: float):
    return x + {shift}

@wp.kernel
def work(a: wp.array(dtype=float)):
    a[0] = scaled(shifted(a[1]))
"""
PASTE = "#define PASTE(a, b) a##b\n"


class WarpTest(unittest.TestCase):
    def setUp(self):
        self.root = Path(self.enterContext(tempfile.TemporaryDirectory())).resolve()
        self.folder = self.root / "work"
        for name in "first", "second":
            (self.folder / name).mkdir(parents=True)
        self.environment = {
            **{k: v for k, v in os.environ.items() if not k.startswith(("CUBIND_", "WARP_"))},
            "CUBIND_CACHE_DIR": str(self.root / "cache"),
            "WARP_CACHE_PATH": str(self.root / "warp"),
            "PYTHONPATH": os.environ["CUBIND_TEST_WARP"],
        }
        self.addCleanup(
            subprocess.run, [CUBIND, "stop"], env=self.environment, capture_output=True, check=True
        )

    def write(self, name, text):
        (self.folder / name).write_text(text)

    def run_program(self, before, steps):
        shutil.rmtree(self.root / "warp", ignore_errors=True)
        process = subprocess.run(
            [*before, sys.executable, "-B", PROGRAM, *steps],
            cwd=self.folder,
            env=self.environment,
            capture_output=True,
            text=True,
            timeout=300,
        )
        self.assertEqual(process.returncode, 0, process.stderr)
        self.log = process.stderr
        return process.stdout.splitlines()

    def plain(self, *steps):
        return self.run_program([], steps)

    def served(self, summary, *steps, flags=()):
        results = self.run_program([CUBIND, "run", "--summary", *flags, "--"], steps)
        self.assertIn(summary, self.log)
        return results

    def as_plain(self, summary, *steps):
        expected = self.plain(*steps)
        self.assertEqual(self.served(summary, *steps), expected)
        return expected


class Modules(WarpTest):
    def test_edits_give_a_plain_runs_bytes_and_undoing_them_is_a_hit(self):
        self.write("kernels.py", KERNELS.format(shift=1.0))
        self.write("second/factor.h", "#define FACTOR 3.0f\n")
        first = self.served("0 hits, 1 compile, 0 links, 0 passed", "module()")
        self.write("kernels.py", KERNELS.format(shift=2.0))
        function = self.as_plain("0 hits, 1 compile", "module()")
        self.write("kernels.py", KERNELS.format(shift=1.0))
        self.write("second/factor.h", "#define FACTOR 5.0f\n")
        header = self.as_plain("0 hits, 1 compile", "module()")
        self.assertEqual(len({*first, *function, *header}), 3)
        self.write("second/factor.h", "#define FACTOR 3.0f\n")
        self.assertEqual(self.as_plain("1 hit, 0 compiles, 0 links, 0 passed", "module()"), first)


class Headers(WarpTest):
    def test_each_way_to_reach_a_header_counts(self):
        both = "folders=['first', 'second'], value='V'"
        (self.folder / "second/inner").mkdir()
        self.write("second/outer.h", '#include "inner/../beside.h"\n')
        self.write("first/next.h", "#include_next <next.h>\n")
        choice = "\n#define V 7\n#else\n#define V 3\n#endif"
        heads = {
            # The source, the header that it finds at first, and the one that is then written.
            "#include <a.h>": ("second/a.h", "first/a.h"),
            '#include "b.h"': ("first/b.h", "b.h"),
            f'#include "{self.root}/c.h"': ("../c.h", "../c.h"),
            '#include "../d.h"': ("../d.h", "../d.h"),
            "#include <outer.h>": ("second/beside.h", "second/beside.h"),
            "#include <next.h>": ("second/next.h", "second/next.h"),
            '/*\n*/ %: /* a\n */ inc\\\nlude "e.h"': ("e.h", "e.h"),
            '#if __has_include("f.h")' + choice: ("unused.h", "second/f.h"),
            PASTE + '#if PASTE(__has_, include)("g.h")' + choice: ("unused.h", "g.h"),
            '#define NAME "h.h"\n#include NAME': ("h.h", "h.h"),
        }
        steps = [f"cuda({head!r}, {both}, use_precompiled_headers=False)" for head in heads]
        for old, _ in heads.values():
            self.write(old, "#define V 3\n")
        before = self.served("0 hits, 10 compiles, 0 links, 0 passed", *steps)
        self.assertEqual(self.served("10 hits, 0 compiles", *steps), before)
        for _, new in heads.values():
            self.write(new, "#define V 7\n")
        after = self.as_plain("0 hits, 10 compiles, 0 links, 0 passed", *steps)
        self.assertFalse(set(before) & set(after))

    def test_a_stale_precompiled_header_is_never_stored(self):
        self.write("v.h", "#define V 3\n")
        step = """cuda('#include "v.h"', 'V')"""
        other = """cuda('#include "v.h"', 'V + 1')"""
        # The second compile takes the header from the first one's precompiled header.
        steps = step, other, "write('v.h', '#define V 7')", step
        old = self.served("0 hits, 2 compiles, 0 links, 1 passed through (a file changed", *steps)
        self.assertFalse(set(old) & set(self.as_plain("0 hits, 2 compiles", other, step)))

    def test_another_working_directory_has_its_own_headers(self):
        self.write("first/v.h", "#define V 3\n")
        steps = [
            f"cuda({head!r}, 'V', folders=[{str(self.folder / 'first')!r}])"
            for head in ('#include "first/v.h"', f'#include "{self.folder}/first/v.h"')
        ]
        before = self.served("0 hits, 2 compiles", *steps)
        self.folder = self.root / "other"
        (self.folder / "first").mkdir(parents=True)
        self.write("first/v.h", "#define V 7\n")
        self.assertNotEqual(self.served("0 hits, 1 compile", steps[0]), before[:1])
        (self.root / "work/first/v.h").write_text("#define V 7\n")
        self.write("first/v.h", "#define V 3\n")
        self.assertNotEqual(self.served("0 hits, 1 compile", steps[1]), before[1:])

    def test_a_folder_that_may_move_counts_by_what_is_in_it(self):
        step = (
            "cuda('#include <v.h>', 'V', folders=['../{}'], use_precompiled_headers=False)".format
        )
        for name, value in ("a", 3), ("b", 3), ("c", 7):
            (self.root / name).mkdir()
            self.write(f"../{name}/v.h", f"#define V {value}\n")
        steps = map(step, "abc")
        a, b, c = self.served("1 hit, 2 compiles", *steps, flags=["--accept", "paths"])
        self.assertEqual(a, b)
        self.assertNotEqual(a, c)


class Options(WarpTest):
    def test_each_option_and_linked_input_counts(self):
        steps = [
            "cuda()",
            "cuda(arch=80)",
            "cuda(arch_suffix='a')",
            "cuda(ending='ptx')",
            "cuda(fast_math=True)",
            "cuda(fuse_fp=False)",
            "cuda(lineinfo=True)",
            "linked(3)",
            "linked(5)",
        ]
        expected = self.as_plain("0 hits, 11 compiles, 0 links, 0 passed", *steps)
        self.assertEqual(len(set(expected)), len(steps))
        self.assertEqual(self.served("11 hits, 0 compiles", *steps), expected)
        self.folder = self.folder / "first"
        elsewhere = self.as_plain("1 hit, 1 compile", "cuda()", "cuda(lineinfo=True)")
        self.assertNotIn(elsewhere[1], expected)

    def test_code_that_an_earlier_option_changed_is_not_served_to_others(self):
        self.served("0 hits, 2 compiles", "cuda(optimization_level=1)", "cuda()")
        self.as_plain("0 hits, 1 compile", "cuda()")
        self.served("1 verified, 0 differences", "cuda()", flags=["--verify"])


class Passing(WarpTest):
    def test_a_compile_error_is_as_in_a_plain_run(self):
        step = "cuda(value='unheard_of', use_precompiled_headers=False)"
        expected, log = self.plain(step), self.log
        self.assertIn('"unheard_of" is undefined', log)
        self.assertEqual(self.served("code that does not build: 2", step, step), expected * 2)
        self.assertIn(log, self.log)

    def test_what_cannot_be_known_is_left_to_warp(self):
        steps = [
            "cuda(value='__TIME__[7]')",
            f"cuda({PASTE!r}, 'PASTE(__TI, ME__)[1]')",
            "cuda(compile_time_trace=True)",
            "os.putenv('CAN_FINALIZE_DEBUG', '0') or cuda()",
        ]
        for result in self.served("0 hits, 0 compiles, 0 links, 4 passed", *steps):
            self.assertRegex(result, "^[0-9a-f]{64}$")
        self.assertIn("may use __TIME__ or __DATE__: 2", self.log)
        self.assertIn("a log or a trace of the compile: 1", self.log)
        self.assertIn("Warp has CAN_FINALIZE_DEBUG set: 1", self.log)

    def test_a_variable_counts_only_if_the_library_asks_for_it(self):
        self.served("0 hits, 1 compile", "cuda()")
        self.environment.update(HOSTNAME="another", TMPDIR=str(self.folder), NVRTC_UNHEARD_OF="1")
        # The first is read in each compile, and the second as the library loads.
        steps = "cuda()", "os.putenv('NVVM_IR_VER_CHK', '0') or cuda()"
        self.served("1 hit, 0 compiles, 0 links, 1 passed through (Warp has NVVM_IR_VER", *steps)
        self.environment["AS_SECURE_LOG_FILE"] = "log"
        steps = "wp.init()", "os.unsetenv('AS_SECURE_LOG_FILE') or cuda()"
        self.served("0 hits, 0 compiles, 0 links, 1 passed through (Warp has AS_SECURE", *steps)

    def test_a_library_that_was_loaded_unwatched_compiles_by_itself(self):
        load = "ctypes.CDLL(wp.__path__[0] + '/bin/warp.so')"
        self.served("compilers cannot be watched: 1", load, "cuda()")

    def test_a_warp_that_is_built_otherwise_compiles_by_itself(self):
        self.as_plain("unknown version of Warp: 1", "change_a_parameter()", "cuda()")


class Mathdx(WarpTest):
    """Under CUBIND_LONG_TESTS it also takes a product and a solver, and a plain run of all."""

    def test_a_hit_has_the_code_and_the_shared_memory_of_the_miss(self):
        is_long = os.environ.get("CUBIND_LONG_TESTS")
        steps = ["fft(64)", "dot()", "solver()"] if is_long else ["fft(64)"]
        run, count = self.as_plain if is_long else self.served, 2 * len(steps)
        made = run(f"0 hits, {count} compiles, 0 links, 0 passed", *steps)
        for result in made:
            self.assertRegex(result, "[0-9a-f]{64}")
        self.assertRegex(made[0], "^[1-9][0-9]* bytes")
        self.assertEqual(self.served(f"{count} hits, 0 compiles", *steps), made)
