"""cubind as a dependency of somebody else's CMake project."""

import os
import re
import shutil
from pathlib import Path

from workspace import BUILD, CHECKOUT, CMAKE, HERE, NVCC, Workspace, cache_variable


def fragments_built(log):
    return sorted(re.findall(r"Building fragment Scale_([a-z]+)_", log))


class InstalledPackageTest(Workspace):
    @classmethod
    def setUpClass(cls):
        super().setUpClass()
        cls.prefix = cls.install()

    def test_nothing_of_the_tests_is_installed(self):
        folders = {path.name for path in self.prefix.iterdir()}
        self.assertEqual(folders, {"bin", "include", "lib", "libexec", "share"})

    def test_the_demo_builds_all_that_is_installed(self):
        if cache_variable("CMAKE_GENERATOR") != "Ninja":
            self.skipTest("only Ninja can say what a target needs")
        demo = (CHECKOUT / "scripts/demo").read_text()
        targets = re.search("^compile (.*)", demo, re.MULTILINE)[1].split()
        ninja = cache_variable("CMAKE_MAKE_PROGRAM")
        plan = self.output_of(ninja, "-C", BUILD, "-t", "commands", *targets)
        binaries = {
            str(path.relative_to(self.prefix))
            for path in self.prefix.rglob("*")
            if path.is_file() and not path.is_symlink() and path.read_bytes()[:4] == b"\x7fELF"
        }
        self.assertIn("bin/cubind", binaries)
        # Configuring copies AWS's libraries, so no target has to.
        fetched = Path(cache_variable("CUBIND_AWS_ROOT"), "lib").glob("*")
        binaries -= {f"lib/cubind/aws/{path.name}" for path in fetched}
        self.assertEqual(binaries - set(re.findall(r" -o (\S+)", plan)), set())

    def check_builds_and_follows_changes(self, generator):
        project = self.copy_project(generator)
        self.configure(project, self.prefix, "-G", generator)
        self.assertEqual(fragments_built(self.build(project)), ["int"])
        self.assertRegex(self.output_of(project / "build/app"), r"mad\S+ .*, 1234, 7;")
        self.assertEqual(fragments_built(self.build(project)), [])

        (project / "include/factor.h").write_text("#define FACTOR 4321\n")
        self.assertEqual(fragments_built(self.build(project)), ["int"])
        self.assertRegex(self.output_of(project / "build/app"), r"mad\S+ .*, 4321, 7;")

        (project / "matrix.json").write_text('{"T": ["float", "int"]}')
        self.assertEqual(fragments_built(self.build(project, "--target", "pieces")), ["float"])
        self.build(project)
        self.assertIn(b"Scale<float>", (project / "build/libpieces.a").read_bytes())
        self.assertIn(b"Scale<int>", (project / "build/app").read_bytes())
        self.assertNotIn(b"Scale<float>", (project / "build/app").read_bytes())
        return project

    def test_a_project_builds_with_ninja_and_finds_the_daemon(self):
        self.require("ninja")
        project = self.check_builds_and_follows_changes("Ninja")

        (project / "matrix.json").write_text('{"T": ["float"]}')
        failed = self.attempt(CMAKE, "--build", project / "build")
        self.assertNotEqual(failed.returncode, 0)
        self.assertIn("author::kernels::Scale was not built for these arguments", failed.stdout)
        self.assertIn("author::kernels::Scale<float>", failed.stdout)

    def test_a_project_builds_with_make_and_finds_the_daemon(self):
        self.require("make")
        self.check_builds_and_follows_changes("Unix Makefiles")

    def test_the_guide_builds(self):
        project = self.folder / "guide"
        project.mkdir()
        guide = (CHECKOUT / "docs/shipping.md").read_text("utf-8")
        for name, text in re.findall(r"```\w+\n(?://|#) (\S+)\n(.*?)```", guide, re.DOTALL):
            (project / name).write_text(text)
        self.configure(project, self.prefix)
        self.assertEqual(self.build(project).count("Building fragment"), 6)
        self.assertIn("Transform<float>", self.output_of("nm", "-C", project / "build/libmylib.a"))

    def check_headers(self, *compiler):
        self.require(compiler[0])
        include = self.prefix / "include"
        unit = shutil.copy(HERE / "every_template.cc", self.folder)
        self.output_of(*compiler, "-std=c++17", "-I", include, "-c", unit, "-o", os.devnull)

    def test_the_headers_compile_under_gcc(self):
        self.check_headers("g++", "-Wall", "-Wextra", "-Wpedantic", "-Wconversion", "-Werror")

    def test_the_headers_compile_under_clang(self):
        self.check_headers("clang++", "-Wall", "-Wextra", "-Wpedantic", "-Wconversion", "-Werror")

    def test_the_headers_compile_under_nvcc(self):
        self.check_headers(NVCC, "-x", "cu", "-arch=sm_80", "-Werror", "all-warnings")

    def test_the_headers_need_only_the_standard_library(self):
        text = "".join(path.read_text() for path in (self.prefix / "include/cubind").iterdir())
        for header in re.findall(r"#include (.*)", text):
            self.assertRegex(header, r'^(<[a-z_]+>|"cubind/\w+\.h")$')

    def test_the_library_exports_the_public_api_alone(self):
        library = self.prefix / "lib/libcubind.so"
        listing = self.output_of("nm", "--dynamic", "--defined-only", "--demangle", library)
        exported = {line.split(maxsplit=2)[2] for line in listing.splitlines()}
        self.assertIn("cubind::abi1::HasGpu()@@CUBIND_1", exported)
        for symbol in exported - {"CUBIND_1"}:
            self.assertRegex(symbol, r"^((typeinfo|typeinfo name|vtable) for )?cubind::abi1::")
            self.assertNotRegex(symbol, r"^[^(]*::(Impl|Access|Loaded\w+)::")


class SubprojectTest(Workspace):
    """Builds all of cubind again only if CUBIND_LONG_TESTS is set, since that takes minutes."""

    def check(self, name, option):
        self.require("ninja")
        project = self.copy_project(name)
        dependencies = re.search(
            "CMAKE_PREFIX_PATH:.*=(.*)|$", (BUILD / "CMakeCache.txt").read_text()
        )
        self.configure(project, dependencies[1] or "", "-G", "Ninja", option)
        plan = self.output_of("ninja", "-C", project / "build", "-t", "commands", "app")
        for part in ("libcubind.so", "cubind-daemon", "cubind-worker", ".fatbin"):
            self.assertIn(part, plan)
        self.assertNotIn("gtest", plan)
        self.assertIn("CMAKE_BUILD_TYPE:STRING=\n", (project / "build/CMakeCache.txt").read_text())
        if os.environ.get("CUBIND_LONG_TESTS"):
            self.build(project, "--target", "app", "--parallel", str(os.cpu_count()))
            self.assertRegex(self.output_of(project / "build/app"), r"mad\S+ .*, 1234, 7;")

    def test_add_subdirectory(self):
        self.check("nested", f"-DCUBIND_FOLDER={CHECKOUT}")

    def test_fetch_content_from_git(self):
        self.require("git")
        repository = self.folder / "repository"
        outputs = shutil.ignore_patterns(".*", "build", "dist", BUILD.name)
        shutil.copytree(CHECKOUT, repository, ignore=outputs)
        git = ["git", "-C", repository, "-c", "user.name=Test", "-c", "user.email=test@invalid"]
        self.output_of(*git, "init", "--initial-branch=main")
        self.output_of(*git, "add", ".")
        self.output_of(*git, "commit", "--no-gpg-sign", "--message=All")
        self.check("fetched", f"-DCUBIND_URL={repository.as_uri()}")
