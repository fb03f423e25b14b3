"""A real S3-compatible server on loopback, and mocks to put in front of it and beside it.

As a program it runs the server, prints the variables that lead to it, and waits to be ended.
"""

import contextlib
import hashlib
import hmac
import http.client
import http.server
import json
import os
import re
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time
import urllib.parse
from dataclasses import dataclass
from pathlib import Path

BUCKET = "kernels"
KEY, SECRET = "cubind-test-key", "a-secret-of-the-tests"
UNWANTED = re.compile(r"AWS_|CUBIND_|.*_proxy$", re.IGNORECASE)


def clean_environment(home):
    """This process's, without any way to a real account or to a cloud's metadata address."""
    kept = {name: value for name, value in os.environ.items() if not UNWANTED.match(name)}
    return kept | {"HOME": str(home), "AWS_EC2_METADATA_DISABLED": "true"}


def eventually(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError(condition)
        time.sleep(0.05)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


class Minio:
    def __init__(self, program, folder):
        self.port, self.data = free_port(), Path(folder) / "objects"
        self.url = f"http://127.0.0.1:{self.port}"
        self.command = [program, "server", "--quiet", f"--address=127.0.0.1:{self.port}", self.data]
        self.environment = clean_environment(folder) | {
            "MINIO_ROOT_USER": KEY,
            "MINIO_ROOT_PASSWORD": SECRET,
            "MINIO_BROWSER": "off",
            "MINIO_UPDATE": "off",
            "MINIO_SCANNER": "off",
            "MINIO_CI_CD": "on",  # It takes less memory.
        }
        self.start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.kill()

    def start(self):
        self.process = subprocess.Popen(
            self.command, env=self.environment, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
        )

        def has_bucket():
            assert self.process.poll() is None, "MinIO has ended"
            with contextlib.suppress(OSError):
                return self.ask("PUT", f"/{BUCKET}")[0] in (200, 409)

        eventually(has_bucket)

    def kill(self):
        self.process.kill()
        self.process.wait()

    def variables(self):
        return {
            "AWS_ENDPOINT_URL": self.url,
            "AWS_ACCESS_KEY_ID": KEY,
            "AWS_SECRET_ACCESS_KEY": SECRET,
        }

    def ask(self, method, path, body=b"", service="s3", **more_headers):
        """Signs by itself, so that it owes nothing to the code under test."""
        now = time.strftime("%Y%m%dT%H%M%SZ", time.gmtime())
        digest, path = hashlib.sha256(body).hexdigest(), urllib.parse.quote(path)
        headers = {
            "host": f"127.0.0.1:{self.port}",
            "x-amz-content-sha256": digest,
            "x-amz-date": now,
        }
        names, scope = ";".join(headers), f"{now[:8]}/us-east-1/{service}/aws4_request"
        lines = [f"{name}:{value}" for name, value in headers.items()]
        request = "\n".join([method, path, "", *lines, "", names, digest])
        text = f"AWS4-HMAC-SHA256\n{now}\n{scope}\n{hashlib.sha256(request.encode()).hexdigest()}"
        key = f"AWS4{SECRET}".encode()
        for part in [*scope.split("/"), text]:
            key = hmac.digest(key, part.encode(), "sha256")
        headers["authorization"] = (
            f"AWS4-HMAC-SHA256 Credential={KEY}/{scope},SignedHeaders={names},Signature={key.hex()}"
        )
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", self.port)) as connection:
            connection.request(method, path, body, headers | more_headers)
            response = connection.getresponse()
            return response.status, response.read()

    def keys(self, prefix, kind):
        folder = self.data / BUCKET / prefix / "bucket-1" / kind
        return sorted(f"{prefix}/bucket-1/{kind}/{each.name}" for each in folder.glob("*"))

    def session(self, *actions):
        """Temporary credentials that allow those actions, under the names that AWS's JSON has."""
        rule = {"Effect": "Allow", "Action": actions or ["s3:*"], "Resource": ["arn:aws:s3:::*"]}
        policy = json.dumps({"Version": "2012-10-17", "Statement": [rule]})
        form = {"Action": "AssumeRole", "Version": "2011-06-15", "Policy": policy}
        kind = {"content-type": "application/x-www-form-urlencoded"}
        status, body = self.ask("POST", "/", urllib.parse.urlencode(form).encode(), "sts", **kind)
        assert status == 200, body
        fields = ("AccessKeyId", "SecretAccessKey", "SessionToken", "Expiration")
        return {name: re.search(f"<{name}>([^<]*)", body.decode())[1] for name in fields}


@dataclass
class Request:
    method: str
    path: str
    headers: http.client.HTTPMessage
    body: bytes


def refusal(status, code, **headers):
    return status, headers, f"<Error><Code>{code}</Code></Error>".encode()


class Mock(http.server.ThreadingHTTPServer):
    """Lists its requests. `answer` gives a status, headers and a body, or None to hang up."""

    request_queue_size = 256

    def __init__(self, answer, tls=None, port=0):
        super().__init__(("127.0.0.1", port), Handler)
        self.answer, self.requests = answer, []
        if tls:
            self.socket = tls.wrap_socket(self.socket, True, do_handshake_on_connect=False)
        self.url = f"{'https://localhost' if tls else 'http://127.0.0.1'}:{self.server_port}"
        threading.Thread(target=self.serve_forever, args=[0.05], daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def handle_error(self, request, client_address):
        if not isinstance(sys.exc_info()[1], OSError):
            super().handle_error(request, client_address)


class Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def serve(self):
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        request = Request(self.command, self.path, self.headers, body)
        self.server.requests.append(request)
        answer = self.server.answer(request)
        if answer is None:
            self.close_connection = True
            return
        status, headers, body = answer
        self.send_response_only(status)
        for name, value in (headers | {"Content-Length": len(body)}).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    do_GET = do_PUT = do_POST = do_DELETE = serve

    def log_message(self, *_):
        pass


class Front(Mock):
    """Stands before a server. `fault` may take its time, and answers in its place, or gives None."""

    def __init__(self, server, tls=None):
        super().__init__(lambda request: self.fault(request) or self.forward(request), tls)
        self.behind, self.fault, self.local = server, lambda request: None, threading.local()

    def shutdown_request(self, request):
        if hasattr(self.local, "line"):
            self.local.line.close()
        super().shutdown_request(request)

    def forward(self, request):
        if not hasattr(self.local, "line"):
            self.local.line = http.client.HTTPConnection("127.0.0.1", self.behind.port)
        self.local.line.request(request.method, request.path, request.body, dict(request.headers))
        response = self.local.line.getresponse()
        kept = {k: v for k, v in response.getheaders() if k in ("Date", "Last-Modified", "ETag")}
        return response.status, kept, response.read()


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    with tempfile.TemporaryDirectory() as scratch, Minio(sys.argv[1], scratch) as minio:
        variables = minio.variables() | {"HOME": scratch, "AWS_EC2_METADATA_DISABLED": "true"}
        print(*(f"{name}={value}" for name, value in variables.items()), flush=True)
        signal.pause()
