"""Usage: as_other_gpu.py ARCH PROGRAM

Runs a CuPy program, and has CuPy ask for each kernel as it would on a GPU of ARCH (such as 80)
too. Under `cubind run`, that shows whether `cubind warm` has carried the kernels over.
"""

import contextlib
import runpy
import sys
from typing import Any

from cupy.cuda import compiler, driver

other_arch, program = sys.argv[1:]
compile_with_cache = compiler._compile_with_cache_cuda


def compile_for_both(source: str, options: Any, arch: Any, *rest: Any, **named: Any) -> Any:
    # This GPU cannot load the other's code.
    with contextlib.suppress(driver.CUDADriverError):
        compile_with_cache(source, options, other_arch, *rest, **named)
    return compile_with_cache(source, options, arch, *rest, **named)


compiler._compile_with_cache_cuda = compile_for_both
sys.argv = [program]
runpy.run_path(program, run_name="__main__")
