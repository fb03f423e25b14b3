"""The wheel of dist/, in fresh virtual environments outside the checkout, with no toolkit named."""

import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[2]
sys.path.append(str(CHECKOUT / "tests/bucket"))

from servers import BUCKET, Minio  # noqa: E402

BUILD = CHECKOUT / "build/wheel"
CUB_KERNEL = """#include <cub/block/block_reduce.cuh>
extern "C" __global__ void total(float* x) {
  using Reduce = cub::BlockReduce<float, 128>;
  __shared__ Reduce::TempStorage storage;
  x[blockIdx.x] = Reduce(storage).Sum(x[threadIdx.x]);
}
"""
NOTEBOOK = """import nbclient, nbformat, sys
cell = nbformat.v4.new_code_cell(sys.argv[1])
nbclient.NotebookClient(nbformat.v4.new_notebook(cells=[cell]), kernel_name=sys.argv[2]).execute()
print(cell.outputs[0].text)
"""
CELL = """import ctypes, glob, sys
nvrtc = ctypes.CDLL(glob.glob(sys.prefix + "/lib/*/*/nvidia/cu13/lib/libnvrtc.so.13")[0])
program = ctypes.c_void_p()
nvrtc.nvrtcCreateProgram(ctypes.byref(program), b"__global__ void k() {}", b"k.cu", 0, None, None)
print("status", nvrtc.nvrtcCompileProgram(program, 0, None))
"""


class Installed(unittest.TestCase):
    extra = ""
    others = ()

    @classmethod
    def setUpClass(cls):
        cls.folder = Path(tempfile.mkdtemp()).resolve()
        cls.addClassCleanup(shutil.rmtree, cls.folder)
        (cls.wheel,) = (CHECKOUT / "dist").glob("cubind-*-py3-none-manylinux_2_28_x86_64.whl")
        cls.venv = cls.folder / "my café"
        cls.python, cls.cubind = cls.venv / "bin/python", cls.venv / "bin/cubind"
        subprocess.run([sys.executable, "-m", "venv", cls.venv], check=True)
        # As the recipe for a machine with no network does.
        pip, wheels = [cls.python, "-m", "pip", "--quiet"], cls.folder / "wheels"
        download = [*pip, "download", "--dest", wheels, f"{cls.wheel}[{cls.extra}]"]
        subprocess.run([*download, *cls.others], check=True)
        install = [*pip, "install", "--no-compile", "--no-index", "--find-links", wheels]
        subprocess.run([*install, f"cubind[{cls.extra}]", *cls.others], check=True)
        (cls.package,) = cls.venv.glob("lib/python3*/site-packages/cubind")
        cls.environment = {"HOME": str(cls.folder), "PATH": "/usr/bin:/bin:/usr/sbin"}
        cls.addClassCleanup(cls.output_of, cls.cubind, "stop")
        (cls.folder / "total.cu").write_text(CUB_KERNEL)

    @classmethod
    def output_of(cls, *command):
        done = subprocess.run(
            command,
            cwd=cls.folder,
            env=cls.environment,
            capture_output=True,
            text=True,
            check=False,
        )
        if done.returncode != 0:
            raise AssertionError(f"{command}: exit {done.returncode}\n{done.stdout}{done.stderr}")
        return done.stdout

    def origin_of_compile(self, *cubind):
        answer = self.output_of(*cubind, "compile", "total.cu", "--arch", "sm_90", "--json")
        return json.loads(answer)["results"][0]["origin"]

    def check_compiles_and_hits(self):
        self.assertEqual(self.origin_of_compile(self.cubind), "compiled")
        self.assertEqual(self.origin_of_compile(self.python, "-m", "cubind"), "cache")
        self.assertIn(f"{self.package.parent}/nvidia", self.output_of(self.cubind, "doctor"))


class Cuda12Test(Installed):
    extra = "cu12"

    def test_it_compiles_cub_with_its_environments_nvrtc_and_hits(self):
        self.check_compiles_and_hits()


class Cuda13Test(Installed):
    extra = "cu13"
    others = ("ipykernel", "nbclient", "uv")

    def binaries(self):
        files = (path for path in self.package.rglob("*") if path.is_file())
        return [path for path in files if path.read_bytes().startswith(b"\x7fELF")]

    def test_it_compiles_cub_with_its_environments_nvrtc_and_hits(self):
        self.check_compiles_and_hits()

    def test_it_is_small_and_needs_no_glibc_above_2_28(self):
        self.assertLess(self.wheel.stat().st_size, 50e6)
        for binary in (self.cubind, *self.binaries()):
            versions = self.output_of("readelf", "--version-info", binary)
            needed = max(map(int, re.findall(r"GLIBC_2\.(\d+)", versions)), default=0)
            self.assertLessEqual(needed, 17 if "dropin" in binary.name else 28, binary)

    def test_its_libraries_are_private_and_have_their_notices(self):
        system = r"lib(c|m|dl|rt|pthread|resolv|gcc_s)\.so"
        for binary in self.binaries():
            needed = re.findall(
                r"Shared library: \[(lib.*)\]", self.output_of("readelf", "-d", binary)
            )
            foreign = [name for name in needed if not re.match(system + r"|.*-cubind\.so", name)]
            is_public = binary.name.startswith("libcubind.so")
            self.assertEqual(foreign, ["libstdc++.so.6"] * is_public, binary)
        notices = self.package / "share/doc/cubind/third-party"
        listed = [line.split()[0] for line in (notices / "INDEX").read_text().splitlines()]
        self.assertLessEqual({"libgrpc", "libstdcxx", "rocksdb", "cli11"}, set(listed))
        for name in listed:
            self.assertTrue(any(path.is_file() for path in (notices / name).rglob("*")), name)
        self.assertIn("GNU GENERAL PUBLIC LICENSE", (notices / "libstdcxx/COPYING3").read_text())
        for name in "libstdcxx", "libseccomp":
            self.assertRegex((notices / name / "SOURCE").read_text(), r"https://\S+\d")

    def test_its_libraries_look_in_the_systems_folders(self):
        bundled = self.package / "lib/cubind/bundled"
        for library in bundled.iterdir():
            self.assertFalse(bytes(BUILD) in library.read_bytes(), library)
        (crypto,) = bundled.glob("libcrypto*")
        self.assertTrue(b'OPENSSLDIR: "/etc/ssl"' in crypto.read_bytes())

    def test_two_hosts_share_through_a_bucket(self):
        program = CHECKOUT / "build/minio/bin/minio"
        if not program.exists():
            self.skipTest("scripts/test has not fetched MinIO")
        with Minio(program, self.folder) as minio:
            shared = {"CUBIND_SHARED_CACHE": f"s3://{BUCKET}", "AWS_EC2_METADATA_DISABLED": "true"}
            variables = [f"{name}={value}" for name, value in (minio.variables() | shared).items()]
            for origin in ("compiled", "shared_cache"):
                cubind = (
                    "env",
                    *variables,
                    f"CUBIND_CACHE_DIR={self.folder / origin}",
                    self.cubind,
                )
                self.addCleanup(self.output_of, *cubind, "stop")
                self.assertEqual(self.origin_of_compile(*cubind), origin)

    def test_the_command_starts_where_uv_has_installed_links(self):
        uv, linked = self.venv / "bin/uv", self.folder / "linked"
        self.output_of(uv, "venv", "--offline", "--python", sys.executable, linked)
        options = ("--offline", "--link-mode=symlink", "--python", linked / "bin/python")
        self.output_of(uv, "pip", "install", *options, self.wheel)
        self.assertTrue((linked / "bin/cubind").is_symlink())
        self.assertEqual(self.output_of(linked / "bin/cubind", "run", "--", "echo", "it"), "it\n")

    def test_a_program_gets_the_signals_and_variables_that_it_would(self):
        report = ("sh", "-c", "grep SigIgn /proc/self/status; env | grep -v 'CUBIND\\|LD_\\|ASAN'")
        for cubind in ([self.cubind], [self.python, "-m", "cubind"]):
            self.assertEqual(self.output_of(*cubind, "run", "--", *report), self.output_of(*report))

    def test_the_command_starts_python_only_where_it_cannot_tell_its_package(self):
        def starts_python(cubind):
            command = ("sh", "-c", 'PYTHONVERBOSE=1 "$0" --version 2>&1', cubind)
            output = self.output_of(*command)
            self.assertIn(self.output_of(self.package / "bin/cubind", "--version"), output)
            return "import " in output

        (self.folder / "link").symlink_to(self.cubind)
        self.assertFalse(starts_python(self.cubind))
        self.assertFalse(starts_python(self.folder / "link"))
        prefix = self.folder / "[a] prefix"
        shutil.copytree(self.venv / "bin", prefix / "bin", symlinks=True)
        self.assertTrue(starts_python(prefix / "bin/cubind"))
        (prefix / "lib").mkdir()
        (prefix / "lib/python3.1").symlink_to("python3.8")  # As conda has.
        for pythons, version in enumerate(("3.8", "3.9"), start=1):
            (prefix / f"lib/python{version}").mkdir(parents=True)
            copy = prefix / f"lib/python{version}/site-packages/cubind"
            shutil.copytree(self.package, copy, symlinks=True, copy_function=os.link)
            self.assertEqual(starts_python(prefix / "bin/cubind"), pythons > 1)

    def test_a_variable_puts_its_python_under_cubind(self):
        # The shell's id is the one that Python must keep.
        source = CELL.replace("k()", "enabled()") + "import os; print(os.getpid())"
        enabled = ("env", "CUBIND_ENABLE=1", "CUBIND_REPORT=report.json")
        for hits in range(2):
            command = ("sh", "-c", 'echo $$; exec "$@"', "sh", *enabled, self.python, "-c", source)
            self.assertRegex(self.output_of(*command), r"\A(\d+)\nstatus 0\n\1\n\Z")
            counts = json.loads((self.folder / "report.json").read_text())["tools"]["nvrtc"]
            self.assertEqual((counts["hits"], counts["misses"]), (hits, 1 - hits))
        self.output_of(*enabled, "CUBIND_FAIL_ON_MISS=1", self.venv / "bin/_cubind", "stats")

    def test_a_notebook_compiles_once(self):
        def hits():
            return json.loads(self.output_of(self.cubind, "stats", "--json"))["hits"]

        kernel = json.loads((self.venv / "share/jupyter/kernels/cubind/kernel.json").read_text())
        self.assertEqual(kernel["display_name"], "Python 3 (cubind)")
        before = hits()
        client = (self.python, "-c", NOTEBOOK, CELL)
        self.assertIn("status 0", self.output_of(*client, "cubind"))
        self.assertIn("status 0", self.output_of(self.cubind, "run", "--", *client, "python3"))
        self.assertEqual(hits(), before + 1)

    def test_the_systems_compiler_builds_a_program_against_its_cmake_package(self):
        project = self.folder / "project"
        shutil.copytree(Path(__file__).with_name("project"), project)
        package = self.output_of(self.python, "-c", "import cubind; print(cubind.cmake_dir())")
        cmake = shutil.which("cmake")
        self.output_of(cmake, "-S", project, "-B", project, f"-Dcubind_DIR={package.strip()}")
        self.output_of(cmake, "--build", project)
        self.assertEqual(self.output_of(project / "app"), "compiled\ncaught, 0 in flight\n")

    def test_it_compiles_and_hits_in_a_root_with_glibc_2_28(self):
        if subprocess.run(
            ["unshare", "--map-root-user", "--mount", "true"], check=False
        ).returncode:
            self.skipTest("cannot make namespaces")
        root = self.folder / "root"
        (sysroot,) = BUILD.glob("prefix/*/sysroot")
        shutil.copytree(
            sysroot / "lib64", root / "lib64", ignore=shutil.ignore_patterns("*.a", "locale")
        )
        # The platform's libstdc++ is for NVIDIA's libraries.
        for library in ("prefix/lib/libgcc_s.so.1", "platform/lib/libstdc++.so.6"):
            shutil.copy(BUILD / library, root / "lib64")
        shutil.copy(self.folder / "total.cu", root)
        for name in ("dev", "home", "packages", "proc", "tmp"):
            (root / name).mkdir()
        script = """mount --rbind /dev root/dev; mount --rbind /proc root/proc
            mount --bind "$0" root/packages; HOME=/home exec chroot root "$@" """
        inside = ("unshare", "--map-root-user", "--mount", "sh", "-ec", script, self.package.parent)
        self.assertIn("version 2.28", self.output_of(*inside, "/lib64/libc.so.6"))
        cubind = (*inside, "/packages/cubind/bin/cubind")
        self.addCleanup(self.output_of, *cubind, "stop")
        self.assertEqual([self.origin_of_compile(*cubind) for _ in range(2)], ["compiled", "cache"])
