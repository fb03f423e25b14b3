"""What a library author has: an installed cubind, and folders outside the checkout."""

import os
import shutil
import subprocess
import tempfile
import unittest
from pathlib import Path

HERE = Path(__file__).resolve().parent
CHECKOUT = HERE.parents[1]
BUILD = Path(os.environ.get("CUBIND_TEST_BUILD", CHECKOUT / "build"))


def cache_variable(name):
    for line in (BUILD / "CMakeCache.txt").read_text().splitlines():
        if line.startswith(name + ":"):
            return line.split("=", 1)[1]
    return ""


CMAKE = cache_variable("CMAKE_COMMAND")
NVCC = Path(cache_variable("CUDAToolkit_NVCC_EXECUTABLE"))


class Workspace(unittest.TestCase):
    """The tests of a class share a folder, whose name has a space and an accent."""

    @classmethod
    def setUpClass(cls):
        scratch = Path(tempfile.mkdtemp())
        cls.addClassCleanup(shutil.rmtree, scratch)
        cls.folder = scratch / "my café"
        cls.folder.mkdir()
        cls.environment = {k: v for k, v in os.environ.items() if not k.startswith("CUBIND_")}
        cls.environment["CUBIND_CACHE_DIR"] = str(scratch / "cache")
        # Otherwise a daemon that cannot start would go unnoticed.
        cls.environment["CUBIND_IN_PROCESS"] = "never"
        cls.addClassCleanup(cls.attempt, BUILD / "bin/cubind", "stop")

    @classmethod
    def attempt(cls, *command):
        return subprocess.run(
            command,
            check=False,
            cwd=cls.folder,
            env=cls.environment,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
            errors="replace",
        )

    @classmethod
    def output_of(cls, *command):
        done = cls.attempt(*command)
        if done.returncode != 0:
            raise AssertionError(f"{command} exited with {done.returncode}:\n{done.stdout}")
        return done.stdout

    @classmethod
    def install(cls):
        """Installs cubind, and then moves the installation."""
        cls.output_of(CMAKE, "--install", BUILD, "--prefix", cls.folder / "staged")
        return (cls.folder / "staged").rename(cls.folder / "installed")

    @classmethod
    def copy_project(cls, name):
        return shutil.copytree(HERE / "project", cls.folder / name)

    @staticmethod
    def configure_command(project, prefix, *options):
        return [
            *(CMAKE, "-S", project, "-B", project / "build"),
            f"-DCMAKE_PREFIX_PATH={prefix}",
            f"-DCMAKE_CXX_COMPILER={cache_variable('CMAKE_CXX_COMPILER')}",
            f"-DCUDAToolkit_ROOT={NVCC.parents[1]}",
            *options,
        ]

    @classmethod
    def configure(cls, project, prefix, *options):
        return cls.output_of(*cls.configure_command(project, prefix, *options))

    @classmethod
    def build(cls, project, *options):
        return cls.output_of(CMAKE, "--build", project / "build", *options)

    def require(self, *programs):
        for program in programs:
            if shutil.which(program) is None:
                self.skipTest(f"{program} is not installed")
