"""The README's examples against `stream-rec demo`, and the demo from an installed package."""

import json
import os
import re
import subprocess
import sys
import time
from itertools import islice
from pathlib import Path

import numpy as np
import psutil
import pytest

from stream_rec.contracts.event_rules import EventRules
from stream_rec.local import shop
from tests.harness import environment, eventually, free_port, ready, run, running
from tests.model.making import START, events, hit_rate, leading_up_to, trained
from tests.programs import program

ROOT = Path(__file__).parents[2]
BLOCKS = re.findall(r"```(?:sh|python)\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)


def block(containing):
    (found,) = (text for text in BLOCKS if containing in text)
    return found


def test_the_readmes_curls_and_producer():
    program("curl")
    port = free_port()
    with running("demo", "--port", port, stdout=subprocess.PIPE) as demo, ready(demo, port) as client:
        said = "".join(demo.stdout.readline() for _ in range(4))
        assert "generated" in said
        assert f"http://127.0.0.1:{port}/" in said
        figures = eventually(lambda: (now := client.get("/v1/status").json())["events_learned"] > 3_000 and now)
        assert figures["rolling_hit_rate"] is not None

        lines = block("curl").replace(":8000", f":{port}").splitlines()
        before, _, after = (json.loads(subprocess.check_output(line, shell=True)) for line in lines)
        assert before["items"] != after["items"]
        assert [item["categories"] for item in after["items"]].count(["Camping"]) >= 2

        broker, folder = re.search(r"Kafka: +(\S+),", said)[1], Path(re.search(r"--data-dir (\S+)", said)[1])
        subprocess.run([sys.executable, "-c", block("Producer").replace("127.0.0.1:PORT", broker)], check=True)
        eventually(lambda: "classic-telescope" in client.get("/v1/users?user_id=me").text)
    assert (demo.returncode, folder.exists()) == (0, False)


def test_the_generated_shop_has_tastes_that_the_model_finds():
    """Every event is ranked. A running demo ranks a sample, which depends on chance and on timing."""
    shown = list(islice(shop.events(), 3_000))
    users, items = (
        np.unique([event[name] for event in shown], return_inverse=True)[1] for name in ("user_id", "item_id")
    )
    _, ratings, weights, *_ = zip(*(EventRules().interpret(event, time.time()) for event in shown), strict=True)
    stream = events(users, items, ratings, weights, leading_up_to(START, len(shown), 0.001))
    outcome = trained().learn(stream, np.ones(len(shown), bool))
    assert hit_rate(outcome.ranks) > 1.9 * hit_rate(outcome.trending_ranks)


def test_the_demo_goes_on_after_its_redis_dies():
    port = free_port()
    with running("demo", "--port", port) as demo, ready(demo, port) as client:
        before = eventually(lambda: client.get("/v1/status").json()["events_learned"])
        (redis,) = psutil.Process(demo.pid).children()
        redis.kill()
        eventually(lambda: client.get("/v1/status").json().get("events_learned", 0) > before + 2_000, 60)


def test_the_readmes_commands_for_your_own_data(tmp_path):
    rows = [f"{user},{item},click,{1_700_000_000 + item}" for user in ("me", "you") for item in range(len(user) * 3)]
    (tmp_path / "events.csv").write_text("\n".join(["user,item,event,timestamp", *rows]))
    (tmp_path / "items.csv").write_text("item_id,title\n7,Tent\n")
    lines = [line.partition("#")[0].split()[1:] for line in block("stream-rec up").splitlines()]
    _, evaluate, up, *others = (
        [tmp_path / word if word in ("shop", "events.csv", "items.csv") else word for word in line] for line in lines
    )
    assert run(*evaluate).returncode == 0
    port = free_port()
    with running(*up, "--port", port) as stack, ready(stack, port):
        results = [run(*command) for command in others]
    assert [result.returncode for result in results] == [0, 0, 0]
    assert "Tent" in results[-1].stdout


def test_a_demo_takes_its_scale_from_its_log(tmp_path):
    (tmp_path / "log.csv").write_text("user,item,rating\na,x,0\na,y,10\nb,x,7\n")
    port = free_port()
    with running("demo", tmp_path / "log.csv", "--port", port) as demo, ready(demo, port) as client:
        eventually(lambda: client.get("/v1/status").json()["events_learned"] == 3)


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_installed_package_runs_the_demo_outside_the_checkout(tmp_path, source):
    uv = os.environ.get("UV") or program("uv")
    if source == "wheel":
        subprocess.run([uv, "build", "--quiet", "--wheel", "--out-dir", tmp_path, ROOT], check=True)
    package = next(tmp_path.glob("*.whl")) if source == "wheel" else f"git+{ROOT.as_uri()}"
    subprocess.run([uv, "venv", "--quiet", "--python", sys.executable, tmp_path / "env"], check=True)
    subprocess.run([uv, "pip", "install", "--quiet", "--python", tmp_path / "env", package], check=True)
    port = free_port()
    command = [tmp_path / "env/bin/stream-rec", "demo", "--port", str(port)]
    with subprocess.Popen(command, cwd=tmp_path, env=environment() | {"PYTHONPATH": ""}) as demo:
        try:
            with ready(demo, port) as client:
                eventually(lambda: client.get("/v1/recommendations?user_id=me").json()["items"])
                assert client.get("/").is_success
        finally:
            demo.terminate()


@pytest.mark.parametrize("command", ["--help", "status"])
def test_help_and_status_load_no_heavy_library(settings, command):
    arguments = [sys.executable, "-X", "importtime", "-m", "stream_rec", command]
    result = subprocess.run(arguments, env=environment(settings), capture_output=True, text=True, check=True)
    loaded = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert "typer" in loaded
    assert not loaded & {"numba", "numpy", "polars", "scipy", "fastapi", "plotly", "optuna"}
