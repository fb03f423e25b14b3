"""Sharing through a bucket that works."""

import json
import os
import signal
import subprocess
import threading
from pathlib import Path

from fleet import CUBIND, Fleet, Run
from servers import BUCKET, Front, eventually, refusal


def couriers_of(host):
    mark = f"CUBIND_CACHE_DIR={host['CUBIND_CACHE_DIR']}\0".encode()
    found = []
    for process in Path("/proc").glob("[0-9]*"):
        try:
            if (process / "comm").read_text() == "cubind-bucket\n":
                found += [int(process.name)] * (mark in (process / "environ").read_bytes())
        except OSError:
            pass
    return found


class Sharing(Fleet):
    def test_a_new_host_makes_one_request_for_each_kernel_and_few_more(self):
        self.assertEqual(self.run_on(self.host(), 0, 12, "pod-1"), Run(0, 12, []))
        for words in (["pod-1"], ["pod-2", "--shuffle", "1"]):
            self.front.requests.clear()
            self.assertEqual(self.run_on(self.host(), 0, 12, *words), Run(12, 0, []))
            self.assertEqual(self.counted("GET", "e"), 12)
            self.assertLessEqual(self.counted(), 12 + 3)

    def test_those_requests_go_side_by_side(self):
        self.run_on(self.host(), 0, 8)
        meeting = threading.Barrier(8)

        def meet(request):
            if "/e/" in request.path:
                meeting.wait(timeout=60)

        self.front.fault = meet
        self.assertEqual(self.run_on(self.host(), 0, 8), Run(8, 0, []))

    def test_a_program_that_grows_or_never_ends_is_remembered(self):
        self.run_on(self.host(), 0, 4)
        server = self.start(self.host(), 0, 8, "--stay")
        eventually(lambda: len(self.entries()) == 8)
        keys = [bytes.fromhex(name.split("/")[-1]) for name in self.entries()]

        def has_them_all(name):
            itinerary = self.minio.ask("GET", f"/{BUCKET}/{name}")[1]
            return all(key in itinerary for key in keys)

        eventually(lambda: any(map(has_them_all, self.minio.keys(self.prefix, "l"))))
        self.front = self.enterContext(Front(self.minio))
        self.assertEqual(self.run_on(self.host(), 0, 8, "--stay"), Run(8, 0, []))
        self.assertLessEqual(self.counted(), 8 + 3)
        self.assertEqual(self.finish(server), Run(4, 4, []))

    def test_misses_do_not_wait_for_uploads_but_the_end_of_a_job_does(self):
        may_upload = threading.Event()

        def hold(request):
            if request.method == "PUT" and "/b/" in request.path:
                may_upload.wait(timeout=120)

        self.front.fault = hold
        job = self.start(self.host(), 0, 3, "--stay", flags=())
        self.assertEqual([job.stdout.readline().strip() for _ in range(3)], self.oracle[:3])
        self.assertEqual(self.entries(), [])
        job.stdin.close()
        threading.Timer(0.5, may_upload.set).start()
        self.assertEqual(job.wait(), 0)
        self.assertEqual(len(self.entries()), 3)

    def test_the_command_has_uploaded_when_it_ends(self):
        (self.home / "k.cu").write_text("__global__ void k() {}")
        words = ["compile", self.home / "k.cu", "--arch=sm_80", "-o", self.home / "k", "--json"]
        for origin in ("compiled", "shared_cache"):
            self.assertIn(f'"{origin}"', self.cubind(self.host(), *words).stdout)
            self.assertEqual(len(self.entries()), 1)

    def test_eight_hosts_that_start_together_compile_each_kernel_once(self):
        hosts = [self.host(AWS_ENDPOINT_URL=self.minio.url) for _ in range(8)]
        for host in hosts:
            self.cubind(host, "stats")
        jobs = [self.start(host, 0, 8, "--shuffle", str(i % 3)) for i, host in enumerate(hosts)]
        self.assertEqual(sum(self.finish(job).compiles for job in jobs), 8)

    def test_a_store_without_conditional_writes_is_shared_too(self):
        self.front.fault = lambda request: (
            any(name in request.headers for name in ("If-Match", "If-None-Match"))
            and refusal(501, "NotImplemented")
        )
        self.assert_shares(self.host())

    def test_the_lease_of_a_host_that_has_died_lapses(self):
        self.run_on(self.host(), 0, 1)
        (lease,), (entry,) = self.minio.keys(self.prefix, "j"), self.entries()
        self.minio.ask("DELETE", f"/{BUCKET}/{entry}")
        self.minio.ask("PUT", f"/{BUCKET}/{lease}", b"a dead host's token")
        self.assert_shares(self.host())

    def test_what_has_half_expired_is_a_miss_and_is_mended(self):
        for kind in "ebl":
            self.run_on(self.host(), 0, 1)
            for key in self.minio.keys(self.prefix, kind):
                self.minio.ask("DELETE", f"/{BUCKET}/{key}")
            with self.subTest(kind):
                self.assert_shares(self.host())

    def test_an_itinerary_serves_no_entry_that_has_gone_and_no_other_header(self):
        self.run_on(self.host(), 0, 4)
        gone, damaged, *_ = self.entries()
        self.minio.ask("DELETE", f"/{BUCKET}/{gone}")
        self.minio.ask("PUT", f"/{BUCKET}/{damaged}", b"x" * 100)
        self.assertEqual(self.run_on(self.host(), 0, 4), Run(2, 2, []))
        self.addCleanup((self.root / "factor.h").write_text, "#define FACTOR 3\n")
        (self.root / "factor.h").write_text("#define FACTOR 4\n")
        self.oracle = [f"{i} {line.split()[1]}" for i, line in enumerate(self.oracle[1:])]
        self.assertEqual(self.run_on(self.host(), 0, 4), Run(0, 4, []))

    def test_an_entry_that_is_unsigned_signed_by_another_or_moved_is_not_served(self):
        for name in "ci", "other":
            script = (
                "openssl genpkey -algorithm ed25519 | tee $0.key | openssl pkey -pubout >$0.pub"
            )
            subprocess.run(["sh", "-ec", script, self.home / name], check=True)

        def hits_after(signer, kernels):
            self.run_on(self.host(CUBIND_SIGNING_KEY=signer and self.home / signer), 0, kernels)
            return hits_of_reader(kernels)

        def hits_of_reader(kernels):
            return self.run_on(self.host(CUBIND_TRUSTED_KEYS=self.home / "ci.pub"), 0, kernels).hits

        self.assertEqual([hits_after(key, 2) for key in (None, "other.key", "ci.key")], [0, 0, 2])
        first, second = (f"/{BUCKET}/{key}" for key in self.entries())
        self.minio.ask("PUT", second, self.minio.ask("GET", first)[1])
        self.assertEqual(hits_of_reader(2), 1)

    def test_an_entry_is_removed_from_the_bucket_too(self):
        host = self.host()
        self.run_on(host, 0, 1)
        removed = self.cubind(host, "remove", self.entries()[0].split("/")[-1])
        self.assertEqual((removed.returncode, self.entries()), (0, []), removed.stderr)

    def test_a_prefix_is_taken_as_it_is_written(self):
        self.prefix += "/équipe a+b%20&c"
        self.assert_shares(self.host(CUBIND_SHARED_CACHE=f"s3://{BUCKET}/{self.prefix}/\r"))
        self.assertEqual(len(self.entries()), 1)

    def test_the_courier_runs_only_for_a_bucket_and_is_started_again(self):
        host = self.host()
        self.run_on(host | {"CUBIND_SHARED_CACHE": ""}, 0, 1)
        self.assertEqual(couriers_of(host), [])
        self.run_on(host, 1, 2)
        (courier,) = couriers_of(host)
        os.kill(courier, signal.SIGKILL)
        self.assertEqual(self.run_on(host, 2, 3), Run(0, 1, []))
        self.assertEqual(len(self.entries()), 2)
        self.cubind(host, "stop")
        eventually(lambda: couriers_of(host) == [])

    def test_a_server_shares_by_its_flag_and_uploads_before_it_stops(self):
        host = self.host(CUBIND_SHARED_CACHE=None)
        address = f"unix:{self.home}/socket"
        flags = [f"--shared-cache=s3://{BUCKET}/{self.prefix}", f"--listen={address}"]
        flags += [f"--toolchain={Path(os.environ['TEST_NVRTC']).parents[1]}"]
        with subprocess.Popen(
            [CUBIND, "serve", *flags], env=host, stderr=subprocess.PIPE
        ) as server:
            self.addCleanup(server.kill)
            next(line for line in server.stderr if b"is ready" in line)
            client = self.host(CUBIND_SHARED_CACHE=None, CUBIND_SERVER=address)
            self.assertIn("3 compiles", self.start(client, 0, 3).communicate()[1])
            stats = json.loads(self.cubind(client, "stats", "--json").stdout)
            server.terminate()
        self.assertEqual((stats["compiles"], len(self.entries())), (3, 3))
        self.assertEqual(self.run_on(self.host(), 0, 3), Run(3, 0, []))

    def test_a_folder_remembers_a_program_too(self):
        folder = self.home / "team"
        self.run_on(self.host(CUBIND_SHARED_CACHE=str(folder)), 0, 4)
        # All but the entries and the itinerary, which is the largest list.
        files = [each for each in folder.rglob("*") if each.is_file()]
        lists = sorted((f for f in files if f.name[0] == "l"), key=lambda f: f.stat().st_size)
        for each in [*lists[:-1], *(f for f in files if f.name[0] == "b")]:
            each.unlink()
        self.assertEqual(self.run_on(self.host(CUBIND_SHARED_CACHE=str(folder)), 0, 4).hits, 4)
