"""cuTile's exports through tileiras, each beside a plain run."""

from __future__ import annotations

import os
import sys
import unittest

from bench import ToolTest

PROGRAM = """import hashlib, io
import cuda.tile as ct
from cuda.tile import compilation

@ct.kernel
def scale(a):
    ct.store(a, (ct.bid(0),), ct.load(a, (ct.bid(0),), (16,)) * %d)

vector = compilation.ArrayConstraint(
    ct.float32, 1, index_dtype=ct.int32, stride_lower_bound_incl=0, alias_groups=(),
    may_alias_internally=False, stride_constant=(1,))
signature = compilation.KernelSignature([vector], compilation.CallingConvention.cutile_python_v1())
cubin = io.BytesIO()
compilation.export_kernel(scale, [signature], cubin, gpu_code="sm_90", output_format="cubin")
print(hashlib.sha256(cubin.getvalue()).hexdigest())
"""


class CuTile(ToolTest):
    def test_each_kernel_is_a_plain_runs(self) -> None:
        def in_new_pod(name: str) -> dict[str, str]:
            home = self.root / name
            home.mkdir()
            return {
                "HOME": str(home),
                "XDG_CACHE_HOME": str(home),
                "HOSTNAME": name,
                "PYTHONPATH": os.environ["TEST_CUTILE"],
            }

        seen = set()
        # cuTile first has tileiras assemble an empty program, to learn its version.
        for factor, first in (2, "0 hits, 2 compiles"), (3, "1 hit, 1 compile"):
            words = [sys.executable, self.write("app.py", PROGRAM % factor)]
            plain = self.call(words, in_new_pod(f"plain{factor}")).stdout
            seen.add(plain)
            for pod, summary in enumerate([first, "2 hits, 0 compiles, 0 links, 0 passed"]):
                served = self.expect(summary, words, in_new_pod(f"{pod}of{factor}"))
                self.assertEqual(served.stdout, plain)
        self.assertEqual(len(seen), 2)


if __name__ == "__main__":
    unittest.main()
