"""The TypeScript client, packed and installed as a user would."""

import shutil
import socket
import subprocess
from pathlib import Path

import pytest

from tests.harness import changed
from tests.programs import program
from tests.service.serving import serving

SOURCE = Path(__file__).parents[2] / "clients/typescript"


def npm(folder, *arguments, **options):
    subprocess.run([program("npm"), "--no-audit", "--no-fund", *arguments], cwd=folder, check=True, **options)


@pytest.fixture(scope="module")
def package(tmp_path_factory):
    folder = tmp_path_factory.mktemp("client") / "typescript"
    shutil.copytree(SOURCE, folder, ignore=shutil.ignore_patterns("node_modules", "*.tgz"))
    npm(folder, "ci")
    npm(folder, "pack")
    return folder


def test_the_types_are_those_of_the_service(package, settings):
    with serving(settings) as api:
        npm(package, "run", "types", input=api.http.get("/openapi.json").content)
    assert (package / "src/schema.ts").read_text() == (SOURCE / "src/schema.ts").read_text(), "see docs/contributing.md"


def test_a_shop_compiles_and_runs_against_the_service(package, stack, tmp_path):
    shutil.copy(Path(__file__).with_name("shop.mts"), tmp_path)
    (tmp_path / "package.json").write_text("{}")
    npm(tmp_path, "install", *package.glob("*.tgz"))
    modules = package / "node_modules"
    options = ["--strict", "--module", "nodenext", "--typeRoots", modules / "@types", "--types", "node"]
    subprocess.run([modules / ".bin/tsc", *options, "shop.mts"], cwd=tmp_path, check=True)
    with serving(changed(stack, admin_keys=["admin"])) as api, socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        addresses = str(api.http.base_url), f"http://127.0.0.1:{deaf.getsockname()[1]}"
        subprocess.run([program("node"), "shop.mjs", *addresses], cwd=tmp_path, check=True)
