"""An S3 server and a Spark standalone cluster, all on loopback."""

import json
import os
import shutil
import socket
import sys
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import pyarrow.fs
import pyspark
import pytest

from nli_spark.spark.launch import INTERPRETER
from tests.processes import LOOPBACK, QUICK_JVM, free_ports, running, wait_for

BUCKET, ACCESS_KEY, SECRET_KEY, REGION = "essays", "test-access", "test-secret", "us-east-1"


@dataclass(frozen=True)
class Store:
    bucket: str
    client: pyarrow.fs.S3FileSystem
    hadoop_options: dict


@dataclass(frozen=True)
class Cluster:
    master: str
    workers: dict  # each process by the folder of its executors' files


@pytest.fixture(scope="package")
def store(tmp_path_factory):
    if not shutil.which("weed"):
        pytest.skip("SeaweedFS's `weed` is not on PATH")
    folder = tmp_path_factory.mktemp("s3")
    keys = [{"accessKey": ACCESS_KEY, "secretKey": SECRET_KEY}]
    identity = {"name": "test", "credentials": keys, "actions": ["Admin", "Read", "Write", "List"]}
    (folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
    names = [f"{part}.port{kind}" for part in ("master", "volume", "filer", "s3") for kind in ("", ".grpc")]
    ports = dict(zip(names, free_ports(len(names)), strict=True))
    options = {
        **ports,
        "dir": folder,
        "ip": LOOPBACK,
        "ip.bind": LOOPBACK,
        "master.telemetry": "false",
        "master.volumeSizeLimitMB": 64,
        "volume.max": 40,
        "volume.minFreeSpace": 0,
        "filer.localSocket": "filer.sock",
        "s3": "true",
        "s3.config": folder / "s3.json",
        "s3.localSocket": "s3.sock",
        "s3.port.iceberg": 0,
    }
    command, log = (
        ["weed", "server", *(f"-{name}={value}" for name, value in options.items())],
        folder / "log",
    )
    endpoint = f"http://{LOOPBACK}:{ports['s3.port']}"
    with running(command, log, cwd=folder) as server:
        wait_for(lambda: listens(ports["s3.port"]), server, log, 180)
        client = pyarrow.fs.S3FileSystem(
            endpoint_override=endpoint,
            access_key=ACCESS_KEY,
            secret_key=SECRET_KEY,
            region=REGION,
            request_timeout=60,
            allow_bucket_creation=True,
        )
        client.create_dir(BUCKET)
        hadoop_options = {
            "fs.s3a.endpoint": endpoint,
            "fs.s3a.endpoint.region": REGION,
            "fs.s3a.path.style.access": "true",
            # With this provider alone, no other source of keys is asked.
            "fs.s3a.aws.credentials.provider": "org.apache.hadoop.fs.s3a.SimpleAWSCredentialsProvider",
            "fs.s3a.access.key": ACCESS_KEY,
            "fs.s3a.secret.key": SECRET_KEY,
            "fs.s3a.attempts.maximum": "2",
            "fs.s3a.retry.limit": "2",
        }
        yield Store(BUCKET, client, hadoop_options)


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    """Two workers of one core. The Python on their PATH is not this environment's."""
    folder, home = tmp_path_factory.mktemp("cluster"), Path(pyspark.__file__).parent
    (folder / INTERPRETER).symlink_to(Path(sys.executable).resolve())
    environment = {
        **{name: value for name, value in os.environ.items() if not name.startswith(("PYSPARK", "PYTHON"))},
        "PATH": f"{folder}:{os.environ['PATH']}",
        "SPARK_HOME": str(home),
        "SPARK_CONF_DIR": str(folder),
        "SPARK_LOCAL_IP": LOOPBACK,
        "SPARK_DAEMON_JAVA_OPTS": f"{QUICK_JVM} -Dspark.master.rest.enabled=false",
    }
    (port,) = free_ports(1)
    master = f"spark://{LOOPBACK}:{port}"
    with ExitStack() as stack:

        def start(name, daemon, arguments, ready):
            command = [home / "bin/spark-class", f"org.apache.spark.deploy.{daemon}", "--host", LOOPBACK]
            log, variables = folder / f"{name}.log", {**environment, "SPARK_LOCAL_DIRS": str(folder / name)}
            process = stack.enter_context(
                running([*command, "--webui-port", 0, *arguments], log, env=variables)
            )
            wait_for(lambda: ready in log.read_text(), process, log, 180)
            return process

        start("master", "master.Master", ["--port", port], "New state: ALIVE")
        workers = {
            folder / name: start(
                name,
                "worker.Worker",
                ["--cores", 1, "--memory", "2g", "--work-dir", folder / name / "work", master],
                "Successfully registered",
            )
            for name in ("first", "second")
        }
        yield Cluster(master, workers)
    # Each executor has left a copy of the Python environment.
    for worker in workers:
        shutil.rmtree(worker, ignore_errors=True)


def listens(port):
    with socket.create_connection((LOOPBACK, port), 1):
        return True
