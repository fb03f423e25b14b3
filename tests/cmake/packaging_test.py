"""The bundle and the Debian package."""

import re
import shutil
from pathlib import Path

from workspace import BUILD, CMAKE, Workspace, cache_variable

HOSTS_OWN = re.compile(r"lib(c|m|dl|rt|pthread|resolv|gcc_s|stdc\+\+)\.so")


class PackagingTest(Workspace):
    def pack(self, generator, pattern):
        if not cache_variable("gRPC_DIR").startswith("/usr/lib"):
            self.skipTest("packages are made from a build against the distribution's libraries")
        cpack = Path(CMAKE).with_name("cpack")
        self.output_of(cpack, "-G", generator, "--config", BUILD / "CPackConfig.cmake", "-B", ".")
        (package,) = self.folder.glob(pattern)
        return package

    def check_compiles(self, prefix):
        (self.folder / "k.cu").write_text('extern "C" __global__ void packed() {}\n')
        cubind = prefix / "bin/cubind"
        self.output_of(cubind, "compile", "k.cu", "--arch", "compute_80", "-o", "k.ptx")
        self.assertIn(".entry packed", (self.folder / "k.ptx").read_text())
        self.output_of(cubind, "stop")
        if cache_variable("CUBIND_AWS_ROOT"):
            libraries = self.output_of("ldd", prefix / "libexec/cubind/cubind-bucket")
            self.assertRegex(libraries, rf"libs2n\S* => {re.escape(str(prefix))}/")
            self.assertRegex(libraries, rf"libcrypto\S* => {re.escape(str(prefix))}/")

    def test_the_bundle_works_anywhere_on_its_own_libraries(self):
        self.require("patchelf", "dpkg-query")
        shutil.unpack_archive(self.pack("TGZ", "cubind-*.tar.gz"), self.folder / "unpacked")
        (bundle,) = (self.folder / "unpacked").iterdir()

        notices = bundle / "share/doc/cubind/third-party"
        packages = dict(line.split()[:2] for line in (notices / "INDEX").read_text().splitlines())
        for binary in [
            bundle / "bin/cubind",
            bundle / "lib/libcubind.so",
            *bundle.glob("libexec/*/*"),
        ]:
            for name, path in re.findall(
                r"(\S+) => (.*?)(?: \(0x|$)", self.output_of("ldd", binary), re.MULTILINE
            ):
                if not HOSTS_OWN.match(name):
                    self.assertTrue(
                        Path(path).resolve().is_relative_to(bundle), f"{binary}: {path}"
                    )
                    if Path(path).parent.name == "aws":
                        package = name[3:].partition(".")[0].replace("crypto", "openssl")
                        self.assertNotEqual(list((notices / "aws" / package).iterdir()), [])
                    else:
                        self.assertTrue((notices / f"{packages[name]}.txt").read_bytes())
        self.assertIn("Apache License", (notices / "common-licenses/Apache-2.0").read_text())
        self.check_compiles(bundle)

        project = self.copy_project("project")
        self.configure(project, bundle)
        self.build(project)
        self.assertIn(".entry scale", self.output_of(project / "build/app"))

    def test_the_debian_package_depends_on_the_systems_libraries(self):
        self.require("dpkg-shlibdeps", "file")
        package = self.pack("DEB", "cubind_*.deb")
        depends = self.output_of("dpkg-deb", "--field", package, "Depends")
        for library in ("libgrpc++", "librocksdb", "libseccomp"):
            self.assertIn(library, depends)
        self.output_of("dpkg-deb", "--extract", package, "root")
        self.assertEqual(list(self.folder.glob("root/**/libgrpc*")), [])
        self.check_compiles(self.folder / "root/usr")
