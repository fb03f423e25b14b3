"""cubind compiles each CUDA kernel once. This package holds its command and its C++ library."""

import os

__all__ = ["cmake_dir"]

# The package's folder is an installation, with bin/, lib/ and include/.
_ROOT = os.path.dirname(os.path.abspath(__file__))


def cmake_dir() -> str:
    """The folder of cubindConfig.cmake, for `-Dcubind_DIR=` or CMAKE_PREFIX_PATH."""
    return os.path.join(_ROOT, "lib", "cmake", "cubind")
