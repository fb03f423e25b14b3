"""Endpoints, regions and credentials, found as AWS's tools find them.

The mocks hand out credentials that the real server has issued, and it checks each signature.
"""

import json
import ssl
import subprocess
import time
import urllib.parse

from fleet import Fleet, Run
from servers import KEY, SECRET, Front, Mock, eventually, refusal

NO_KEYS = {"AWS_ACCESS_KEY_ID": None, "AWS_SECRET_ACCESS_KEY": None}


def variables_of(session):
    return {
        "AWS_ACCESS_KEY_ID": session["AccessKeyId"],
        "AWS_SECRET_ACCESS_KEY": session["SecretAccessKey"],
        "AWS_SESSION_TOKEN": session["SessionToken"],
    }


def as_role(session):
    role = session | {"Code": "Success", "Token": session["SessionToken"]}
    return 200, {}, json.dumps(role).encode()


def as_sts(session, action="AssumeRoleWithWebIdentity"):
    text = "".join(f"<{name}>{value}</{name}>" for name, value in session.items())
    for element in ("Credentials", f"{action}Result", f"{action}Response"):
        text = f"<{element}>{text}</{element}>"
    return 200, {}, text.encode()


class Credentials(Fleet):
    def write(self, name, text):
        (self.home / name).parent.mkdir(exist_ok=True)
        (self.home / name).write_bytes(text.encode())
        return str(self.home / name)

    def scopes(self):
        signatures = [each.headers["authorization"] for each in self.front.requests]
        return [each.split("Credential=")[1].split("/") for each in signatures]

    def certificate(self):
        cert, key = self.home / "cert.pem", self.home / "key.pem"
        words = "req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256 -subj /CN=localhost"
        more = ["-addext", "subjectAltName=DNS:localhost", "-out", cert, "-keyout", key]
        subprocess.run(["openssl", *words.split(), *more], check=True, capture_output=True)
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        tls.load_cert_chain(cert, key)
        return tls, str(cert)

    def web_identity(self, sts_url):
        return {
            **NO_KEYS,
            "AWS_ENDPOINT_URL_STS": sts_url,
            "AWS_ROLE_ARN": "arn:aws:iam::1:role/kernels",
            "AWS_WEB_IDENTITY_TOKEN_FILE": self.write("token", "a.pods+token"),
        }

    def test_credentials_that_only_read_are_no_fault(self):
        self.run_on(self.host(), 0, 3)
        for actions in (["s3:GetObject", "s3:ListBucket"], ["s3:GetObject"]):
            self.front.requests.clear()
            reader = self.host(**variables_of(self.minio.session(*actions)))
            self.assertEqual(self.run_on(reader, 0, 6), Run(3, 3, []))
            self.assertEqual(self.counted("PUT"), 1)
        self.assertIn("(read-only)", self.cubind(reader, "doctor").stdout)
        self.assertEqual(len(self.entries()), 3)

    def test_credentials_that_cannot_read_are_named(self):
        session = self.minio.session("s3:GetBucketLocation")
        self.assert_one_line(self.host(**variables_of(session)), "denies access")

    def test_each_run_on_a_daemon_has_its_own_credentials(self):
        host, session = self.host(), self.minio.session("s3:GetObject", "s3:PutObject")
        self.run_on(host, 0, 1)
        self.front.requests.clear()
        self.run_on(host | variables_of(session), 1, 2)
        self.assertEqual({scope[0] for scope in self.scopes()}, {session["AccessKeyId"]})

    def test_a_profile_gives_the_endpoint_the_region_and_the_keys(self):
        config = (
            f"\ufeff[profile ml]\nregion = eu-west-3\nservices = mine\nendpoint_url = {self.minio.url}\n"
            f"[services mine]\ns3 =\n  endpoint_url = {self.front.url}\n"
        )
        self.write(".aws/config", config.replace("\n", "\r\n"))
        keys = f"[ml]\r\naws_access_key_id = {KEY}\r\naws_secret_access_key = {SECRET}\r\n"
        self.write("clés d'été", keys)
        path = f"{self.prefix}/clés d'été"
        variables = {"AWS_PROFILE": "ml", "AWS_SHARED_CREDENTIALS_FILE": path}
        # Should the endpoint be overlooked, the proxy keeps the requests on this machine.
        host = self.host(**NO_KEYS, **variables, AWS_ENDPOINT_URL=None, HTTPS_PROXY=self.front.url)
        self.assertEqual(self.run_on(host, 0, 1), Run(0, 1, []))
        self.assertEqual({scope[2] for scope in self.scopes()}, {"eu-west-3"})
        self.assertEqual(len(self.entries()), 1)

    def test_a_profile_runs_its_credential_process(self):
        output = self.write("output", json.dumps(self.minio.session() | {"Version": 1}))
        self.write(".aws/config", f"[default]\ncredential_process = cat {output}\n")
        self.assert_shares(self.host(**NO_KEYS))

    def test_a_web_identity_is_exchanged_at_the_sts_that_is_named(self):
        sts = self.enterContext(Mock(lambda request: as_sts(self.minio.session())))
        host = self.host(**self.web_identity(sts.url))
        self.assert_shares(host)
        form = urllib.parse.parse_qs(sts.requests[0].body.decode())
        self.assertEqual(form["WebIdentityToken"], ["a.pods+token"])
        self.assertEqual(form["RoleArn"], [host["AWS_ROLE_ARN"]])

        sts.answer = lambda request: refusal(400, "InvalidIdentityToken")
        self.assert_one_line(self.host(**self.web_identity(sts.url)), "400 InvalidIdentityToken")

    # That is where AWS's own is, and the library makes the calls.
    def test_roles_are_assumed_at_an_sts_on_port_443(self):
        def answer(request):
            form = urllib.parse.parse_qs(request.body.decode())
            return as_sts(self.minio.session(), form["Action"][0])

        tls, cert = self.certificate()
        try:
            sts = self.enterContext(Mock(answer, tls, port=443))
        except OSError:
            self.skipTest("this user cannot listen on port 443")
        self.assert_shares(self.host(**self.web_identity(sts.url), AWS_CA_BUNDLE=cert))
        self.assertIn(b"a.pods%2Btoken", sts.requests[0].body)

        self.write(
            ".aws/config",
            "[default]\nregion = us-east-1\nrole_arn = arn:aws:iam::1:role/k\nsource_profile = me\n"
            "[profile me]\naws_access_key_id = mine\naws_secret_access_key = secret\n",
        )
        host = self.host(**NO_KEYS, AWS_ENDPOINT_URL_STS=sts.url, AWS_CA_BUNDLE=cert)
        self.assertEqual(self.run_on(host, 0, 1), Run(1, 0, []))
        self.assertIn("Credential=mine/", sts.requests[-1].headers["authorization"])

    def test_a_containers_role_is_renewed_before_it_ends(self):
        sessions, moments = [self.minio.session(), self.minio.session()], []

        def answer(request):
            moments.append(time.time())
            if len(moments) > 1:
                return as_role(sessions[1])
            end = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(moments[0] + 7))
            return as_role(sessions[0] | {"Expiration": end})

        role = self.enterContext(Mock(answer))
        host = self.host(
            **NO_KEYS,
            AWS_CONTAINER_CREDENTIALS_FULL_URI=f"{role.url}/v1/credentials",
            AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE=self.write("token", "the pod's"),
        )
        self.assertEqual(self.run_on(host, 0, 1), Run(0, 1, []))
        self.assertEqual(role.requests[0].headers["authorization"], "the pod's")
        eventually(lambda: len(moments) == 2)
        self.assertEqual(self.run_on(host, 1, 2), Run(0, 1, []))
        self.assertEqual(self.scopes()[-1][0], sessions[1]["AccessKeyId"])
        self.assertLess(moments[1], moments[0] + 6)

    def test_an_instances_role_is_used_unless_that_is_turned_off(self):
        def answer(request):
            if request.method == "PUT":
                return 200, {}, b"a-token"
            if request.headers["x-aws-ec2-metadata-token"] != "a-token":
                return 401, {}, b""
            return (
                as_role(self.minio.session())
                if "my-role" in request.path
                else (200, {}, b"my-role")
            )

        metadata = self.enterContext(Mock(answer))
        variables = NO_KEYS | {"AWS_EC2_METADATA_SERVICE_ENDPOINT": metadata.url}
        self.assert_one_line(self.host(**variables), "found no credentials")
        self.assertEqual(metadata.requests, [])
        self.assert_shares(self.host(**variables, AWS_EC2_METADATA_DISABLED="false"))

    def test_the_buckets_region_is_learned(self):
        self.front.fault = lambda request: (
            "/ap-south-1/" not in request.headers["authorization"]
            and refusal(301, "PermanentRedirect", **{"x-amz-bucket-region": "ap-south-1"})
        )
        self.assert_shares(self.host(AWS_REGION="us-west-2"))

    def test_tls_takes_only_a_certificate_that_is_trusted(self):
        tls, cert = self.certificate()
        secure = self.enterContext(Front(self.minio, tls))
        self.assert_one_line(self.host(AWS_ENDPOINT_URL_S3=secure.url), "TLS")
        self.assertEqual(secure.requests, [])
        self.assert_shares(self.host(AWS_ENDPOINT_URL_S3=secure.url, AWS_CA_BUNDLE=cert))
        self.assertNotEqual(secure.requests, [])
