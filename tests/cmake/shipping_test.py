"""An author's library, installed and moved to a machine that has no other cubind."""

import os
import re
import shutil
from pathlib import Path

from workspace import CHECKOUT, CMAKE, Workspace, cache_variable

STATIC_USER = """
cmake_minimum_required(VERSION 3.25)
project(user LANGUAGES CXX)
find_package(mylib REQUIRED)
add_executable(user user.cc)
target_link_libraries(user PRIVATE mylib::mylib)
"""
# The launch needs a GPU. Without one, the call still gets as far as the driver.
STATIC_USER_SOURCE = """
#include <cstdio>
#include <exception>
struct CUstream_st;
namespace mylib { enum class OperationOp { Square }; }
template <typename T> void Transform(mylib::OperationOp, T*, int, CUstream_st*);
int main() {
  try {
    Transform<float>(mylib::OperationOp::Square, nullptr, 1, nullptr);
    std::puts("launched");
  } catch (const std::exception& error) {
    std::puts(error.what());
  }
}
"""


class ShippingTest(Workspace):
    example: Path
    prefix: Path

    @classmethod
    def setUpClass(cls) -> None:
        super().setUpClass()
        cls.prefix = cls.install()
        examples = shutil.copytree(CHECKOUT / "examples", cls.folder / "examples")
        cls.example = examples / "shipped"
        cls.configure(cls.example, cls.prefix)
        cls.build(cls.example)

    def ship(self, project: Path, name: str) -> Path:
        self.output_of(CMAKE, "--install", project / "build", "--prefix", self.folder / "made")
        return Path((self.folder / "made").rename(self.folder / name))

    def hide(self, *paths: Path) -> None:
        for path in paths:
            self.addCleanup(path.rename(f"{path}.hidden").rename, path)

    def run_shipped(self, root: Path, *variables: str) -> tuple[list[str], set[str]]:
        """The hashes of the example's kernels, and where they came from."""
        cleared = ("-uCUDA_HOME", "-uCUDA_PATH", "-uCUBIND_IN_PROCESS", "PATH=/nowhere")
        output = self.output_of("env", *cleared, *variables, root / "bin/shipped")
        self.assertEqual(len(re.findall("matches the CPU|skipped the launch", output)), 2, output)
        found = re.findall(r"code (\w+), (\w+)", output)
        self.assertEqual(len(found), 2, output)
        return [code for code, _ in found], {origin for _, origin in found}

    def test_the_example_gives_one_code_with_a_daemon_and_with_the_library_alone(self) -> None:
        root = self.ship(self.example, "moved")
        lists = self.example / "CMakeLists.txt"
        whole = lists.read_text()
        lists.write_text(whole.replace("runtime(poly", "runtime(poly LIBRARY_ONLY"))
        self.build(self.example)
        alone = self.ship(self.example, "alone")
        lists.write_text(whole)
        self.build(self.example)
        self.hide(self.prefix, self.example)

        code, origins = self.run_shipped(root)
        self.assertEqual(origins, {"compiled"})
        self.assertEqual(self.run_shipped(root), (code, {"cache"}))
        self.output_of(root / "lib/cubind-runtime/bin/cubind", "stop")

        files = [path for path in (alone / "lib/cubind-runtime").rglob("*") if path.is_file()]
        self.assertEqual({path.name.split(".")[0] for path in files}, {"libcubind"})
        self.assertEqual(self.run_shipped(alone), (code, {"in_process"}))
        self.assertNotRegex(self.output_of("ldd", root / "bin/shipped"), "grpc|protobuf|absl")

    def test_the_toolkit_that_the_program_would_load_is_used_both_ways(self) -> None:
        cuda12 = cache_variable("CUBIND_TEST_CUDA12")
        if not cuda12:
            self.skipTest("there is no second toolkit")
        self.require("patchelf")
        libraries = next(Path(cuda12).resolve().rglob("libnvrtc.so.12")).parent
        root = self.ship(self.example, "with CUDA 12")
        usual, _ = self.run_shipped(root, "CUBIND_IN_PROCESS=always")
        pinned, _ = self.run_shipped(root, "CUBIND_IN_PROCESS=always", f"CUDA_HOME={cuda12}")
        self.assertNotEqual(pinned, usual)

        served = self.run_shipped(root, "CUBIND_IN_PROCESS=never", f"LD_LIBRARY_PATH={libraries}")
        self.assertEqual(served[0], pinned)
        self.output_of("patchelf", "--add-rpath", libraries, root / "lib/libpoly.so")
        for way in ("never", "always"):
            self.assertEqual(self.run_shipped(root, f"CUBIND_IN_PROCESS={way}")[0], pinned)

    def test_embedded_headers_follow_their_folder(self) -> None:
        def library() -> bytes:
            self.build(self.example, "--target", "poly")
            return (self.example / "build/libpoly.so").read_bytes()

        added = self.example / "device/poly/new café.cuh"
        for text in (b"// first\r\n", b'// \\ "second" ; ]] \0'):
            added.write_bytes(text)
            self.assertIn(text, library())
        added.unlink()
        self.assertNotIn(os.fsencode(added.name), library())

    def test_the_guides_static_library_is_exported_with_all_that_its_users_need(self) -> None:
        project = self.folder / "static"
        project.mkdir()
        guide = (CHECKOUT / "docs/shipping.md").read_text("utf-8")
        blocks = r"```\w+\n(?://|#) (?:The end of )?(\S+)\n(.*?)```"
        for name, text in re.findall(blocks, guide, re.DOTALL):
            with (project / name).open("a") as file:
                file.write(text)
        self.configure(project, self.prefix)
        self.build(project)
        root = self.ship(project, "exported")
        self.hide(self.prefix, project)

        user = self.folder / "user"
        user.mkdir()
        (user / "CMakeLists.txt").write_text(STATIC_USER)
        (user / "user.cc").write_text(STATIC_USER_SOURCE)
        self.configure(user, root)
        self.build(user)
        self.assertRegex(self.output_of(user / "build/user"), "^(launched|no GPU can be used)")
        self.assertIn(b"mylib::Operation<float, Square>", (user / "build/user").read_bytes())
        self.assertIn(f"{root}/lib/cubind-runtime", self.output_of("ldd", user / "build/user"))
