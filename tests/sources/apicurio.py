"""A real Schema Registry: Apicurio, from Maven Central, which speaks Confluent's API. It needs Java 21."""

import json
import os
import subprocess
import tarfile
from base64 import b64decode
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx
from filelock import FileLock

from tests.apache_kafka import CACHE, QUICK_START, reserve_port
from tests.harness import eventually
from tests.programs import program

VERSION = "3.3.3"
FOLDER = CACHE / f"apicurio-{VERSION}"


def _fetch():
    CACHE.mkdir(parents=True, exist_ok=True)
    with FileLock(CACHE / "apicurio.lock"):
        if not FOLDER.exists():
            artifact = f"-Dartifact=io.apicurio:apicurio-registry-app:{VERSION}:tar.gz:all"
            subprocess.run(
                [program("mvn"), "-B", "-q", "dependency:copy", artifact, f"-DoutputDirectory={CACHE}"], check=True
            )
            with tarfile.open(CACHE / f"apicurio-registry-app-{VERSION}-all.tar.gz") as archive:
                archive.extractall(partial := FOLDER.with_name("apicurio.partial"), filter="data")
            partial.rename(FOLDER)


class Apicurio:
    def __init__(self, url):
        self.url = url
        self.descriptors = {}
        """By schema id, for a test's gateway to answer with."""

    def register(self, subject, kind, schema, references=()):
        body = {"schemaType": kind, "schema": schema, "references": list(references)}
        return (
            httpx.post(f"{self.url}/subjects/{subject}/versions", json=body, timeout=60).raise_for_status().json()["id"]
        )


def encoded_by_java(messages):
    """Each is (format, schema id, schema, value), and gives its bytes and its Protobuf descriptor in Base64.

    The registry's jars hold Avro's and Protobuf's Java libraries.
    """
    lines = "".join(
        f"{kind}\t{number}\t{' '.join(schema.split())}\t{json.dumps(value)}\n"
        for kind, number, schema, value in messages
    )
    jars = os.pathsep.join(str(FOLDER / "lib" / part / "*") for part in ("main", "boot"))
    command = [program("java-21"), *QUICK_START, "-cp", jars, Path(__file__).with_name("Encoder.java")]
    printed = (line.split(",") for line in subprocess.check_output(command, input=lines, text=True).split())
    return [(b64decode(message), descriptor) for message, descriptor in printed]


@contextmanager
def apicurio(folder):
    java = program("java-21")
    _fetch()
    ports = {"http": reserve_port(), "management": reserve_port()}
    options = [
        f"-Dquarkus.{name}.{each}" for name, port in ports.items() for each in ("host=127.0.0.1", f"port={port}")
    ]
    url = f"http://127.0.0.1:{ports['http']}/apis/ccompat/v7"
    command = [java, *QUICK_START, *options, "-jar", FOLDER / "quarkus-run.jar"]
    with (
        (folder / "registry.log").open("w") as log,
        subprocess.Popen(command, stdout=log, stderr=log, cwd=folder) as process,
    ):

        def answers():
            assert process.poll() is None, (folder / "registry.log").read_text()
            with suppress(httpx.TransportError):
                return httpx.get(f"{url}/subjects").is_success

        try:
            eventually(answers)
            yield Apicurio(url)
        finally:
            process.kill()
