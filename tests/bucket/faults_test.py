"""A bucket that fails costs one line, and few requests that a program waits for."""

import email.utils
import random
import shutil
import threading
import time

from fleet import CUBIND, MOST_KERNELS, Fleet, Run
from servers import BUCKET, Mock, eventually, refusal


class Faults(Fleet):
    def test_one_that_is_unreachable_is_used_once_it_is_back(self):
        self.minio.kill()
        host = self.host(AWS_ENDPOINT_URL=self.minio.url)
        try:
            self.assert_one_line(host, f"cannot connect to 127.0.0.1:{self.minio.port}")
        finally:
            self.minio.start()
        eventually(lambda: "again" in self.log_of(host))
        self.assertEqual(self.run_on(host, 2, 3), Run(0, 1, []))
        self.assertEqual(len(self.entries()), 1)

    def test_one_that_is_silent_is_waited_for_once(self):
        ended = threading.Event()
        self.addCleanup(ended.set)
        self.front.fault = lambda request: ended.wait() and None
        self.assert_one_line(self.host(), "it does not answer", kernels=8)
        self.assertEqual(self.counted(), 1)

    def test_one_that_is_slow_is_left_out(self):
        self.front.fault = lambda request: time.sleep(0.75)
        self.assert_one_line(self.host(), "it answers too slowly", kernels=8)
        # Five waits at most, and a look at a lease is two requests at once.
        self.assertLessEqual(self.counted(), 7)

    def test_one_that_throttles_some_requests_is_asked_again(self):
        seen = set()

        def throttle_once(request):
            name = request.method, request.path
            return name not in seen and (seen.add(name) or refusal(503, "SlowDown"))

        self.front.fault = throttle_once
        self.assertEqual(self.run_on(self.host(), 0, 2), Run(0, 2, []))
        seen.clear()
        self.assertEqual(self.run_on(self.host(), 0, 2), Run(2, 0, []))

    def test_one_that_throttles_all_is_left_out(self):
        self.front.fault = lambda request: refusal(503, "SlowDown")
        host = self.host()
        self.assert_one_line(host, "503 SlowDown", kernels=MOST_KERNELS)
        self.assertIn("going on without it", self.log_of(host))
        # One read, of each kernel's first entry, would be four requests.
        self.assertLess(self.counted("GET", "e"), 4 * MOST_KERNELS)

    def test_eight_hosts_get_right_code_while_it_fails_at_random_and_is_killed(self):
        dice, has_died = random.Random(1), threading.Event()

        def fail(request):
            if request.method == "PUT" and "/e/" in request.path and len(self.entries()) >= 3:
                has_died.set()
            if dice.random() < 0.05:
                time.sleep(dice.uniform(0.1, 3))
            return dice.random() < 0.2 and refusal(503, "SlowDown")

        self.front.fault = fail
        jobs = [self.start(self.host(), 0, 8, "--shuffle", str(seed)) for seed in range(8)]
        eventually(lambda: has_died.is_set() or all(job.poll() is not None for job in jobs))
        self.minio.kill()
        self.addCleanup(self.minio.start)
        for job in jobs:
            run = self.finish(job)
            self.assertEqual(run.hits + run.compiles, 8)

    def test_an_answer_that_is_not_s3s_is_a_miss(self):
        portal = self.enterContext(Mock(lambda request: (200, {}, b"<html>Please log in</html>")))
        self.assertEqual(self.run_on(self.host(AWS_ENDPOINT_URL=portal.url), 0, 2).compiles, 2)

    def test_a_wrong_clock_is_named_and_made_up_for(self):
        def be_ahead(request):
            now = time.time() + 600
            limit = time.strftime("%Y%m%dT%H%M%SZ", time.gmtime(now - 300))
            date = email.utils.formatdate(now, usegmt=True)
            is_late = request.headers["x-amz-date"] < limit
            return is_late and refusal(403, "RequestTimeTooSkewed", Date=date)

        self.front.fault = be_ahead
        self.assert_one_line(self.host(), "this host's clock is minutes or more behind")
        self.assertEqual(len(self.entries()), 2)

    def test_a_wrong_setting_is_named_and_no_secret_is_shown(self):
        host, secure = self.host(), self.front.url.replace("http", "https")
        for number, (variables, text) in enumerate(
            [
                ({"AWS_SECRET_ACCESS_KEY": "hunter2"}, "credentials (SignatureDoesNotMatch)"),
                ({"AWS_ACCESS_KEY_ID": "nobody"}, "credentials (InvalidAccessKeyId)"),
                ({"AWS_ACCESS_KEY_ID": ""}, "found no credentials"),
                ({"AWS_SECRET_ACCESS_KEY": ""}, "AWS_SECRET_ACCESS_KEY is not"),
                ({"AWS_PROFILE": "lost"}, "no profile 'lost'"),
                ({"AWS_REGION": "a/b"}, "AWS_REGION is not"),
                ({"AWS_ENDPOINT_URL": "http://me:hunter2@127.0.0.1"}, "write its endpoint"),
                (
                    {"AWS_CA_BUNDLE": "lost.pem", "AWS_ENDPOINT_URL": secure},
                    "AWS_CA_BUNDLE: cannot read",
                ),
                ({"CUBIND_SHARED_CACHE": "s3://lost/prefix"}, "there is no such bucket"),
                ({"CUBIND_SHARED_CACHE": f"s3://me:hunter2@{BUCKET}"}, "s3://BUCKET/PREFIX"),
                ({"CUBIND_SHARED_CACHE": "s3://"}, "s3://BUCKET/PREFIX"),
            ]
        ):
            with self.subTest(text):
                job = self.start(host | variables, 2 * number, 2 * number + 2)
                job.host = host
                (line,) = self.finish(job).notices
                self.assertIn(text, line)
                self.assertNotIn("hunter2", line + self.log_of(host))
        self.assertEqual(self.entries(), [])

    def test_doctor_tries_it_out(self):
        host = self.host()
        self.assertIn(f"s3://{BUCKET}/{self.prefix}", self.cubind(host, "doctor").stdout)
        wrong = self.cubind(host | {"AWS_ACCESS_KEY_ID": "nobody"}, "doctor")
        self.assertIn("refuses the credentials", wrong.stdout)

    def test_a_build_without_the_courier_says_so(self):
        copy = self.home / "copy"
        for part in ("bin", "libexec", "lib"):
            left_out = shutil.ignore_patterns("cubind-bucket", "aws", "*.a")
            shutil.copytree(CUBIND.parents[1] / part, copy / part, symlinks=True, ignore=left_out)
        flag = f"--shared-cache=s3://{BUCKET}"
        served = self.cubind(self.host(), "serve", flag, program=copy / "bin/cubind")
        self.assertIn("no support for buckets", served.stderr)
