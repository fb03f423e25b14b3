"""Random edits to a Triton program, each followed by a run with and without `cubind run`."""

import json
import os
import random
import re
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor

from triton_test import CUBIND, TritonRuns

SEED = int(os.environ.get("TEST_SEED", "1"))
LONG_STEPS = int(os.environ.get("TEST_STEPS", "300")) if os.environ.get("CUBIND_LONG_TESTS") else 0
IMPORTS = "import triton\nimport triton.language as tl\n"
FILES = {
    "app.py": """import hashlib, json, sys, triton
sys.dont_write_bytecode = True  # An edit keeps a file's time and size.
import kernels
target = triton.backends.compiler.GPUTarget("cuda", 80, 32)
for kernel in (kernels.make({closure}), kernels.apart):
    source = triton.compiler.ASTSource(kernel, dict(out="*i32"))
    built = triton.compile(source, target=target, options=dict(num_warps={option}))
    stages = hashlib.sha256(repr(sorted(built.asm.items())).encode()).hexdigest()
    print(json.dumps([stages, repr(built.metadata)]))
""",
    "config.py": IMPORTS
    + """SCALE = tl.constexpr({module_constant})
UNUSED = tl.constexpr({unused_constant})
class Sizes:
    STEP = tl.constexpr({class_constant})
""",
    "helpers.py": IMPORTS
    + """{line}
@triton.jit
def inner(x):
    return x ^ {inner_helper}
@triton.jit
def outer(x):
    return inner(x) {outer_helper} x
@triton.jit
def unused(x):
    return x + {unused_helper}
""",
    "kernels.py": IMPORTS
    + """import config, helpers
OFFSET = tl.constexpr({global_constant})
def make(value):
    kept = tl.constexpr(value)
    @triton.jit
    def mixed(out):
        at = out + tl.arange(0, 256) * config.Sizes.STEP
        x = helpers.outer(tl.load(at) * config.SCALE)  # {comment}
        tl.store(out + OFFSET, tl.sum(x, 0) + {captured})
    return mixed
@triton.jit
def apart(out):
    tl.store(out, tl.load(out) * {other_kernel})
""",
}
NUMBERS = (3, 5, 6)
CHOICES = {
    **dict.fromkeys(("module_constant", "class_constant", "global_constant", "closure"), NUMBERS),
    **dict.fromkeys(("inner_helper", "other_kernel"), NUMBERS),
    **dict.fromkeys(("unused_constant", "unused_helper", "comment"), range(100)),
    "outer_helper": "+-*",
    "line": ("", "\n"),
    "option": (4, 2),
    "checkout": ("alice", "bob"),
    "ptxas": ("ptxas", "ptxas-blackwell"),
    "way_to_ptxas": ("script", "link", "copy"),
    "script_option": ("-O3", "-O1"),
}


class Edits(TritonRuns):
    def test_no_result_is_stale_and_no_miss_is_needless(self):
        chance = random.Random(SEED)
        values = {name: choices[0] for name, choices in CHOICES.items()}
        history, edits, done, built = [], ["nothing"], [], set()
        hits = compiles = 0
        for _ in range(1 + (LONG_STEPS or len(CHOICES) + 1)):
            # Each kind of edit comes once before any comes again.
            edits = edits or chance.sample([*CHOICES, "undo"], len(CHOICES) + 1)
            done.append(edit := edits.pop())
            if edit == "undo":
                values = chance.choice(history)
            elif edit != "nothing":
                others = [value for value in CHOICES[edit] if value != values[edit]]
                values = {**values, edit: chance.choice(others)}
            history.append(values)
            story = f"seed {SEED}, after {done[-12:]}"

            plain, served = self.run_both(values)
            self.assertEqual(served.stdout, plain.stdout, story)
            kernels = {json.loads(line)[0] for line in plain.stdout.splitlines()}
            self.assertEqual(len(kernels), 2, story)
            counts = re.search(r"(\d+) hits?, (\d+) compiles?, 0 links, 0 passed", served.stderr)
            self.assertTrue(counts, f"{story}: {served.stderr}")
            # Behind a script, ptxas is a job of its own.
            jobs = 2 if values["way_to_ptxas"] == "script" else 1
            new = {(kernel, jobs) for kernel in kernels} - built
            self.assertEqual(int(counts[1]) + int(counts[2]), jobs * len(kernels), story)
            self.assertLessEqual(int(counts[2]), jobs * len(new), story)
            built |= new
            hits, compiles = hits + int(counts[1]), compiles + int(counts[2])
        print(f"{len(done) - 1} edits, {compiles} compiles, {hits} hits")

    def run_both(self, values):
        project = self.folder / values["checkout"]
        project.mkdir(exist_ok=True)
        # A Triton without knobs is one of those that cannot read a closure.
        has_closures = (self.tools / "../../../knobs.py").exists()
        captured = "kept" if has_closures else values["closure"]
        for name, text in FILES.items():
            # ptxas puts a file's size and time in the line table.
            (project / name).write_text(text.format(captured=captured, **values).ljust(1000, "#"))
            os.utime(project / name, (1e9, 1e9))
        command = (sys.executable, project / "app.py")
        variables = {"TRITON_PTXAS_PATH": self.ptxas(values), "LEVEL": values["script_option"]}
        with ThreadPoolExecutor() as pool:
            plain = pool.submit(self.call, *command, **variables)
            served = self.call(CUBIND, "run", "--summary", "--", *command, **variables)
        return plain.result(), served

    def ptxas(self, values):
        """No way's path tells which ptxas it leads to."""
        real, way = self.tools / values["ptxas"], values["way_to_ptxas"]
        if way == "copy":
            return shutil.copy(real, self.folder / "copy")
        link = self.folder / "link"
        link.unlink(missing_ok=True)
        link.symlink_to(real)
        return link if way == "link" else self.script("script", f'exec "{link}" $LEVEL "$@"')
