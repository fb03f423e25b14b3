"""cubind compiles each CUDA kernel once. This package has its command and its libraries."""

import os

from cubind._cached import cached
from cubind._installation import ROOT

__all__ = ["cached", "cmake_dir"]


def cmake_dir() -> str:
    """The folder of cubindConfig.cmake, for `-Dcubind_DIR=` or CMAKE_PREFIX_PATH."""
    return os.path.join(ROOT, "lib", "cmake", "cubind")
