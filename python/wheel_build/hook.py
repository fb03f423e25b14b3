"""Hatchling's build hook: builds cubind for glibc 2.28, and puts the installation in the package.

The compiler and libraries are conda-forge's, so it needs no root. All goes into build/wheel.
"""

import os
import shutil
import subprocess
import sys
from pathlib import Path
from typing import Any

from auditwheel.wheel_abi import analyze_wheel_abi
from hatchling.builders.hooks.plugin.interface import BuildHookInterface

HERE = Path(__file__).resolve().parent
sys.path.insert(0, str(HERE))

import conda_packages  # noqa: E402
import private_libraries  # noqa: E402

PLATFORM = "manylinux_2_28_x86_64"
TOOLS = "x86_64-conda-linux-gnu"
BUILD_PACKAGES = [
    *("cmake 4.*", "gxx_linux-64 16.*", "ninja", "patchelf", "pkg-config"),
    *("sysroot_linux-64 2.28.*", "libgrpc 1.83.*", "rocksdb 11.*", "cli11", "libhiredis"),
    *("libseccomp", "nlohmann_json", "prometheus-cpp", "spdlog", "aws-c-auth 1.0.*"),
]
# The kernel's newer interfaces are used where it has them. The C++ library is the platform's.
PLATFORM_PACKAGES = ["kernel-headers_linux-64 6.12.*", "libstdcxx-ng 8.*"]
HEADER_ONLY_PACKAGES = {"cli11", "nlohmann_json"}


def stage(root: Path, arguments: list[str], variables: dict[str, str]) -> None:
    script = 'source scripts/setup.bash; stage "$@"'
    command = ["bash", "-euo", "pipefail", "-c", script, "wheel", *arguments]
    subprocess.run(command, cwd=root, env=os.environ | variables, check=True)


def build_launcher(prefix: Path, output: Path) -> None:
    compiler, source = prefix / "bin" / f"{TOOLS}-gcc", HERE / "launcher.cc"
    subprocess.run([compiler, "-O2", "-s", "-fno-exceptions", source, "-o", output], check=True)
    # conda-forge's compiler adds its own folder.
    subprocess.run([prefix / "bin/patchelf", "--remove-rpath", output], check=True)


class CubindHook(BuildHookInterface):  # type: ignore[misc]
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        root = Path(self.root)
        folder = root / "build" / "wheel"
        prefix, platform, staged = folder / "prefix", folder / "platform", folder / "staged"
        conda_packages.fetch(prefix, BUILD_PACKAGES)
        conda_packages.fetch(platform, PLATFORM_PACKAGES)
        variables = {
            "PATH": f"{prefix}/bin:{Path(sys.executable).parent}:{os.environ['PATH']}",
            "PKG_CONFIG_PATH": f"{prefix}/lib/pkgconfig",
            "CC": f"{TOOLS}-gcc",
            "CXX": f"{TOOLS}-g++",
            "CFLAGS": "",
            "CXXFLAGS": f"-isystem {platform}/{TOOLS}/sysroot/usr/include",
            "LDFLAGS": f"-Wl,-rpath-link,{prefix}/lib",
        }
        shutil.rmtree(staged, ignore_errors=True)
        options = [
            "-DCUBIND_WERROR=OFF",
            f"-DCMAKE_PREFIX_PATH={prefix}",
            f"-DCMAKE_PROJECT_cubind_INCLUDE={HERE}/platform.cmake",
            f"-DCUBIND_PLATFORM_LIBSTDCXX={platform}/lib/libstdc++.so.6",
        ]
        stage(root, [str(folder / "cmake"), str(staged), *options], variables)
        copied = private_libraries.bundle(staged, prefix, strip=prefix / "bin" / f"{TOOLS}-strip")
        owners = conda_packages.owners(prefix)
        packages = {owners[library] for library in copied}
        packages |= {each for each in owners.values() if each.name in HEADER_ONLY_PACKAGES}
        gpl_text = next(prefix.glob("packages/binutils_impl*/info/licenses/COPYING3"))
        conda_packages.write_notices(packages, gpl_text, staged / "share/doc/cubind/third-party")
        build_launcher(prefix, folder / "launcher")
        build_data["shared_scripts"][str(folder / "launcher")] = "cubind"
        build_data.update(pure_python=False, tag=f"py3-none-{PLATFORM}")
        build_data["force_include"].update(
            {str(part): f"cubind/{part.name}" for part in staged.iterdir()}
        )

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        found = analyze_wheel_abi(
            None,
            None,
            Path(artifact_path),
            frozenset(),
            disable_isa_ext_check=False,
            allow_graft=False,
        )
        if found.overall_policy < found.policies.get_policy_by_name(PLATFORM):
            raise RuntimeError(
                f"auditwheel finds the wheel fit only for {found.overall_policy.name}"
            )
