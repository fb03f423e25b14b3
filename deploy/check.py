#!/usr/bin/env python3
"""Checks deploy/ without a cluster or a container engine.

Each file goes through its own tool. Then the command lines of the chart, the Compose file and the
systemd unit are run on loopback, with their paths moved into a temporary folder, and must serve a
compile.

It needs the build of scripts/test; helm, promtool, docker-compose (or docker compose), systemd-analyze,
openssl and valkey-server or redis-server; and Python's pyyaml, grpcio and grpcio-tools.
"""

import argparse
import base64
import contextlib
import importlib
import json
import os
import re
import shlex
import shutil
import socket
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import yaml  # type: ignore[import-untyped, unused-ignore]

DEPLOY = Path(__file__).resolve().parent
CHART = DEPLOY / "helm/cubind"
KERNEL = 'extern "C" __global__ void fill(int* out) { out[threadIdx.x] = 42; }\n'
EVERY_CHART_OPTION = (
    "--set=autoscaling.enabled=true,podMonitor.enabled=true,cache.persistent=false,"
    "tls.existingSecret=a,tls.clientCaSecret=b,auth.existingSecret=c,sharedCache.caSecret=d,"
    "sharedCache.url=rediss://valkey:6379,sharedCache.usePassword=true,salt=a: $(b),"
    "extraArgs={--max-queue=5},nodeSelector.pool=cpu"
)

Manifests = dict[tuple[str, str], Any]


def expect(condition: object, complaint: str) -> None:
    if not condition:
        sys.exit(f"deploy/check.py: {complaint}")


def run(*words: str | Path, env: Mapping[str, str] | None = None, stdin: str = "") -> str:
    environment = {**os.environ, **(env or {})}
    done = subprocess.run(words, env=environment, input=stdin, capture_output=True, text=True)
    expect(done.returncode == 0, f"{words[:3]} failed:\n{done.stdout}{done.stderr}")
    return done.stdout


def free_port() -> str:
    with socket.create_server(("127.0.0.1", 0)) as server:
        return str(server.getsockname()[1])


def fetch(port: str, path: str) -> str:
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with opener.open(f"http://127.0.0.1:{port}{path}", timeout=60) as response:
        return str(response.read().decode())


def moved(words: Sequence[str], moves: Mapping[str, str]) -> list[str]:
    """Replaces paths, hosts and ports. Kubernetes and Compose both read $$ as $."""
    moves = {**moves, "$$": "$"}
    longest_first = sorted(moves, key=lambda old: -len(old))
    pattern = re.compile("|".join(re.escape(old) for old in longest_first))
    return [pattern.sub(lambda match: moves[match[0]], word) for word in words]


@contextlib.contextmanager
def serving(
    words: Sequence[str], ready: str, env: Mapping[str, str] | None = None
) -> Iterator[None]:
    """Runs a server while the block does. SIGTERM must end it cleanly."""
    with tempfile.NamedTemporaryFile() as log:
        server = subprocess.Popen(words, stdout=log, stderr=log, env=env)
        try:
            deadline = time.monotonic() + 120
            while ready not in (text := Path(log.name).read_text()):
                expect(server.poll() is None and time.monotonic() < deadline, f"{words}:\n{text}")
                time.sleep(0.05)
            yield
        finally:
            server.terminate()
            server.wait()
        expect(server.returncode == 0, f"{words} ended with {server.returncode}")


@contextlib.contextmanager
def two_replicas(
    folder: Path, replica: Sequence[str], valkey: Sequence[str], moves: Mapping[str, str]
) -> Iterator[list[tuple[str, str]]]:
    """Gives each replica's gRPC port and HTTP port."""
    program = shutil.which("valkey-server") or "redis-server"
    moves = {**moves, "0.0.0.0": "127.0.0.1", "6379": free_port()}
    valkey = moved(valkey, {**moves, "valkey-server": f"{program} --bind 127.0.0.1"})
    ports = [(free_port(), free_port()) for _ in range(2)]
    with contextlib.ExitStack() as servers:
        servers.enter_context(serving(valkey, "Ready to accept"))
        for grpc, http in ports:
            own = {"7420": grpc, "7421": http, "/var/cache/cubind": f"{folder}/cache-{grpc}"}
            servers.enter_context(serving(moved(replica, {**moves, **own}), " is ready"))
        yield ports


def compile_kernel(folder: Path, server: str, client: Mapping[str, str]) -> str:
    """Returns the result's origin."""
    (folder / "fill.cu").write_text(KERNEL)
    words = ["compile", f"{folder}/fill.cu", "--arch=sm_90", "--json", "-o", f"{folder}/fill.cubin"]
    output = run("cubind", *words, "--server", server, env=client)
    return str(json.loads(output)["results"][0]["origin"])


def expect_sharing(folder: Path, ports: list[tuple[str, str]], client: Mapping[str, str]) -> None:
    origins = [compile_kernel(folder, f"tls://localhost:{grpc}", client) for grpc, _ in ports]
    expect(origins == ["compiled", "shared_cache"], f"the replicas did not share: {origins}")


def render(*options: str) -> Manifests:
    run("helm", "lint", "--strict", CHART, *options)
    documents = yaml.safe_load_all(run("helm", "template", "cubind", CHART, *options))
    return {(each["kind"], each["metadata"]["name"]): each for each in documents if each}


def mount_secrets(folder: Path, pod: Any, manifests: Manifests) -> dict[str, str]:
    """Writes the Secrets that the pod's container mounts, and says where each went."""
    volumes = {volume["name"]: volume.get("secret") for volume in pod["volumes"]}
    moves = {}
    for mount in pod["containers"][0]["volumeMounts"]:
        if secret := volumes.get(mount["name"]):
            place = folder / secret["secretName"]
            place.mkdir(exist_ok=True)
            for name, data in manifests["Secret", secret["secretName"]]["data"].items():
                (place / name).write_bytes(base64.b64decode(data))
            moves[mount["mountPath"]] = str(place)
    return moves


def example_pod_variables(folder: Path, manifests: Manifests) -> dict[str, str]:
    pod = yaml.safe_load((DEPLOY / "helm/gpu-pod.yaml").read_text())["spec"]
    moves = mount_secrets(folder, pod, manifests)
    variables = {}
    for variable in pod["containers"][0]["env"]:
        if key := variable.get("valueFrom", {}).get("secretKeyRef"):
            data = manifests["Secret", key["name"]]["data"][key["key"]]
            variables[variable["name"]] = base64.b64decode(data).decode()
        else:
            [variables[variable["name"]]] = moved([variable["value"]], moves)
    service = manifests["Service", "cubind"]["spec"]
    expect(service["clusterIP"] == "None", "the service is not headless")
    expect(
        variables["CUBIND_SERVER"] == f"tls://cubind:{service['ports'][0]['port']}",
        "the example pod does not name the service",
    )
    run(
        "openssl",
        "verify",
        "-CAfile",
        variables["CUBIND_SERVER_CA"],
        "-verify_hostname",
        "cubind",
        folder / "cubind-tls/tls.crt",
    )
    return variables


def check_chart(folder: Path) -> None:
    full = render(EVERY_CHART_OPTION)["StatefulSet", "cubind"]["spec"]["template"]["spec"]
    known = run("cubind", "serve", "--help").split()
    for flag in full["containers"][0]["args"]:
        expect(flag.split("=")[0] in known, f"the chart renders the unknown {flag}")

    manifests = render("--set=auth.deposits=true")
    pod = manifests["StatefulSet", "cubind"]["spec"]["template"]["spec"]
    replica = pod["containers"][0]
    valkey = manifests["Deployment", "cubind-valkey"]["spec"]["template"]["spec"]["containers"][0]
    moves = {**mount_secrets(folder, pod, manifests), "//cubind-valkey": "//127.0.0.1"}
    client = example_pod_variables(folder, manifests)
    commands = (each["command"] + each["args"] for each in (replica, valkey))
    with two_replicas(folder, next(commands), next(commands), moves) as ports:
        expect_sharing(folder, ports, client)
        grpc, http = ports[0]
        for probe in ("livenessProbe", "readinessProbe"):
            fetch(http, replica[probe]["httpGet"]["path"])
        check_monitoring(folder, fetch(http, "/metrics"))
        check_python_example(folder, {**client, "CUBIND_SERVER": f"tls://localhost:{grpc}"})


def check_buckets(folder: Path) -> None:
    """The chart's replicas, and then the example's pods, share through MinIO."""
    sys.path.insert(0, str(DEPLOY.parent / "tests/bucket"))
    servers = importlib.import_module("servers")
    build = Path(shutil.which("cubind") or "").parents[1]
    with servers.Minio(build / "minio/bin/minio", folder) as minio:
        values = f"url=s3://{servers.BUCKET}/chart endpoint={minio.url} credentialsSecret=keys"
        manifests = render(*(f"--set=sharedCache.{value}" for value in values.split()))
        expect(("Deployment", "cubind-valkey") not in manifests, "a bucket comes with a Valkey")
        pod = manifests["StatefulSet", "cubind"]["spec"]["template"]["spec"]
        replica = pod["containers"][0]
        expect(("ServiceAccount", pod["serviceAccountName"]) in manifests, "no service account")
        expect(replica["envFrom"] == [{"secretRef": {"name": "keys"}}], "the keys are not passed")
        base = servers.clean_environment(folder) | minio.variables()
        env = base | {each["name"]: each["value"] for each in replica["env"]}
        expect(env["AWS_ENDPOINT_URL_S3"] == minio.url, "the endpoint is not passed")
        moves = {**mount_secrets(folder, pod, manifests), "0.0.0.0": "127.0.0.1"}
        ports = [(free_port(), free_port()) for _ in range(2)]
        with contextlib.ExitStack() as running:
            for grpc, http in ports:
                own = {"7420": grpc, "7421": http, "/var/cache/cubind": f"{folder}/cache-{grpc}"}
                words = moved(replica["command"] + replica["args"], moves | own)
                running.enter_context(serving(words, " is ready", env))
            expect_sharing(folder, ports, example_pod_variables(folder, manifests))

        *_, job = yaml.safe_load_all((DEPLOY / "helm/bucket-job.yaml").read_text())
        app = job["spec"]["template"]["spec"]["containers"][0]
        (folder / "secret").write_text(os.urandom(32).hex())
        moves = {"YOUR_BUCKET": servers.BUCKET, "/etc/cubind": str(folder)}
        env = base | {each["name"]: moved([each["value"]], moves)[0] for each in app["env"]}
        tool = ["nvcc", "-cubin", f"{folder}/fill.cu", "-o", f"{folder}/job.cubin"]
        for number, summary in enumerate(["1 compile,", "1 hit,"]):
            env["CUBIND_CACHE_DIR"] = f"{folder}/pod-{number}"
            words = [*app["command"][:-2], *tool]
            said = subprocess.run(words, env=env, capture_output=True, text=True).stderr
            subprocess.run(["cubind", "stop"], env=env, capture_output=True)
            expect(summary in said, f"the example's pods did not share: {said}")


def check_monitoring(folder: Path, metrics: str) -> None:
    run("promtool", "check", "metrics", stdin=metrics)
    run("promtool", "check", "config", DEPLOY / "compose/prometheus.yaml")
    panels = json.loads((DEPLOY / "monitoring/dashboard.json").read_text())["panels"]
    queries = [target["expr"] for panel in panels for target in panel["targets"]]
    rules = [
        {"record": f"r{i}", "expr": re.sub(r"\$__\w+", "5m", q)} for i, q in enumerate(queries)
    ]
    (folder / "rules.yaml").write_text(json.dumps({"groups": [{"name": "all", "rules": rules}]}))
    run("promtool", "check", "rules", folder / "rules.yaml")

    served = set(re.findall(r"^cubind_\w+", metrics, re.MULTILINE))
    used = " ".join(queries) + (DEPLOY / "monitoring/alerts.yaml").read_text()
    unknown = set(re.findall(r"cubind_\w+", used)) - served
    expect(not unknown, f"the dashboard or an alert uses {unknown}, which the server lacks")
    listed = set(re.findall(r"`(cubind_\w+)", (DEPLOY.parent / "docs/server.md").read_text()))
    families = set(re.findall(r"^# TYPE (\w+)", metrics, re.MULTILINE))
    expect(listed == families, f"docs/server.md and the server differ in {listed ^ families}")


def check_python_example(folder: Path, client: Mapping[str, str]) -> None:
    outputs = [f"--python_out={folder}", f"--grpc_python_out={folder}"]
    proto = DEPLOY.parent / "proto"
    run(sys.executable, "-m", "grpc_tools.protoc", f"-I{proto}", *outputs, "cubind/v1/cubind.proto")
    example = DEPLOY.parent / "examples/python/compile.py"
    run(
        sys.executable,
        example,
        folder / "fill.cu",
        "sm_90",
        folder / "python.cubin",
        env={**client, "PYTHONPATH": str(folder)},
    )
    cubins = [(folder / name).read_bytes() for name in ("fill.cubin", "python.cubin")]
    expect(cubins[0] == cubins[1], "the Python example got other code than the command did")


def check_compose(folder: Path) -> None:
    copy = Path(shutil.copytree(DEPLOY, folder / "deploy", ignore=lambda *_: ["secrets"]))
    run(copy / "compose/make-secrets")
    compose = ["docker-compose"] if shutil.which("docker-compose") else ["docker", "compose"]
    config = run(*compose, "--file", copy / "compose/compose.yaml", "config")
    services = yaml.safe_load(config)["services"]
    for service in services.values():
        for volume in service.get("volumes", []):
            expect(volume["type"] != "bind" or Path(volume["source"]).exists(), f"no {volume}")
    secrets = copy / "compose/secrets"
    client = {
        "CUBIND_SERVER_CA": f"{secrets}/ca.crt",
        "CUBIND_TOKEN": (secrets / "token").read_text(),
    }
    # The image's entry point, and its CUBIND_CACHE_DIR.
    replica = ["cubind", *services["replica-2"]["command"], "--cache-dir=/var/cache/cubind"]
    moves = {"/run/secrets": str(secrets), "//valkey": "//127.0.0.1"}
    with two_replicas(folder, replica, services["valkey"]["command"], moves) as ports:
        expect_sharing(folder, ports, client)


def check_systemd(folder: Path) -> None:
    unit = (DEPLOY / "systemd/cubind.service").read_text()
    program = json.dumps(shutil.which("cubind"), ensure_ascii=False)
    (folder / "cubind.service").write_text(unit.replace("ExecStart=cubind", f"ExecStart={program}"))
    # This option makes a warning about the unit an error.
    run("systemd-analyze", "verify", "--recursive-errors=no", folder / "cubind.service")
    [line] = re.findall(r"^ExecStart=(.*)", unit, re.MULTILINE)
    moves = {
        "/var/cache/cubind": f"{folder}/cache",
        "/run/cubind": str(folder),
        "--socket-group cubind": f"--socket-group {os.getgid()}",
    }
    with serving(shlex.split(moved([line], moves)[0]), " is ready"):
        expect(compile_kernel(folder, f"unix:{folder}/cubind.sock", {}) == "compiled", "no compile")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", nargs="?", type=Path, default=DEPLOY.parent / "build")
    programs = parser.parse_args().build.resolve() / "bin"
    expect((programs / "cubind").exists(), f"there is no cubind in {programs}; build it first")
    os.environ["PATH"] = f"{programs}:{os.environ['PATH']}"
    for name in [name for name in os.environ if name.startswith("CUBIND_")]:
        del os.environ[name]
    for check in (check_chart, check_buckets, check_compose, check_systemd):
        with tempfile.TemporaryDirectory() as folder:
            check(Path(folder))
        print(f"{check.__name__}: passed", flush=True)


if __name__ == "__main__":
    main()
