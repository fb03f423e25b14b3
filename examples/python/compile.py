"""Compiles a kernel on a cubind server over TLS, with nothing of cubind's but its proto.

    pip install grpcio grpcio-tools
    python -m grpc_tools.protoc -I proto --python_out=examples/python \
        --grpc_python_out=examples/python cubind/v1/cubind.proto
    python examples/python/compile.py saxpy.cu sm_90 saxpy.cubin

It reads CUBIND_SERVER (tls://HOST:PORT), CUBIND_SERVER_CA, CUBIND_TOKEN, CUBIND_CLIENT_CERT and
CUBIND_CLIENT_KEY. The source may include the toolkit's headers.
"""

import argparse
import hashlib
import os
import sys
from pathlib import Path

import grpc
from cubind.v1 import cubind_pb2, cubind_pb2_grpc


def file_named_by(variable: str) -> bytes | None:
    path = os.environ.get(variable)
    return Path(path).read_bytes() if path else None


def connect(server: str) -> grpc.Channel:
    credentials = grpc.ssl_channel_credentials(
        root_certificates=file_named_by("CUBIND_SERVER_CA"),
        private_key=file_named_by("CUBIND_CLIENT_KEY"),
        certificate_chain=file_named_by("CUBIND_CLIENT_CERT"),
    )
    if token := os.environ.get("CUBIND_TOKEN", "").strip():
        credentials = grpc.composite_channel_credentials(
            credentials, grpc.access_token_call_credentials(token)
        )
    options: list[tuple[str, int | str]] = [
        ("grpc.max_receive_message_length", -1),
        ("grpc.lb_policy_name", "round_robin"),
        ("grpc.enable_http_proxy", 0),
    ]
    return grpc.secure_channel(server.removeprefix("tls://"), credentials, options)


def main() -> int:
    parser = argparse.ArgumentParser(description="Compile a kernel on a cubind server.")
    parser.add_argument("source", type=Path)
    parser.add_argument("target", help="such as sm_90")
    parser.add_argument("output", type=Path)
    arguments = parser.parse_args()
    server = os.environ.get("CUBIND_SERVER", "")
    if not server.startswith("tls://") or "," in server:
        parser.error("set CUBIND_SERVER to one tls://HOST:PORT")

    try:
        source = cubind_pb2.Source(
            name=os.fsencode(arguments.source.name),
            text=cubind_pb2.Blob(data=arguments.source.read_bytes()),
        )
        request = cubind_pb2.CompileRequest(source=source, targets=[arguments.target])
        with connect(server) as channel:
            [result] = cubind_pb2_grpc.CubindStub(channel).Compile(request).results
    except OSError as error:
        parser.error(str(error))
    except grpc.RpcError as error:
        print(f"{error.code().name}: {error.details()}", file=sys.stderr)
        return 3

    # An error in the code is a result, with the compiler's log.
    sys.stderr.buffer.write(result.log)
    if not result.succeeded:
        return 1
    if hashlib.sha256(result.output.data).digest() != result.output.digest:
        print("the code does not match its digest", file=sys.stderr)
        return 3
    arguments.output.write_bytes(result.output.data)
    print(f"{len(result.output.data)} bytes, {cubind_pb2.Origin.Name(result.origin)}")
    return 0


if __name__ == "__main__":
    sys.exit(main())
