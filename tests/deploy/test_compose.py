"""docker-compose.yml as `docker-compose config` reads it, which needs no engine."""

import json
import os
import re
import shutil
import subprocess
import sys
from contextlib import ExitStack, contextmanager
from itertools import islice
from pathlib import Path

import httpx
import pytest
import redis
from confluent_kafka.admin import AdminClient, ConfigResource

from stream_rec.local.redis_server import find_redis_server
from stream_rec.settings import Settings, load_settings
from stream_rec.store.connection import Store
from stream_rec.store.keys import SHARDS
from tests.apache_kafka import POM
from tests.deploy.files import GRAFANA, PROMETHEUS, ROOT, read_yaml
from tests.deploy.image_kafka import image_kafka
from tests.faults.audit import topic_messages
from tests.faults.traffic import write_transaction
from tests.harness import eventually, free_port
from tests.programs import program

DEFAULTS = {name: field.default for name, field in Settings.model_fields.items()}


def checkout(folder):
    shutil.copy(ROOT / "docker-compose.yml", folder)
    shutil.copytree(ROOT / "deploy", folder / "deploy")
    make_env(folder)
    return folder


def make_env(folder):
    subprocess.run([sys.executable, folder / "deploy" / "make_env.py"], check=True)


def secrets_in(folder):
    return dict(line.split("=") for line in (folder / ".env").read_text().splitlines())


def config(folder, **variables):
    command = [program("docker-compose"), "config", "--format", "json"]
    return subprocess.run(command, cwd=folder, env={"HOME": str(folder)} | variables, capture_output=True, text=True)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return checkout(tmp_path_factory.mktemp("checkout"))


@pytest.fixture(scope="module")
def services(folder):
    result = config(folder)
    assert (result.returncode, result.stderr) == (0, "")
    return json.loads(result.stdout)["services"]


def test_secrets_are_new_private_and_never_overwritten(folder, tmp_path):
    first = secrets_in(checkout(tmp_path))
    make_env(tmp_path)
    assert secrets_in(tmp_path) == first
    assert len({*first.values(), *secrets_in(folder).values()}) == 2 * len(first)
    assert (tmp_path / ".env").stat().st_mode & 0o077 == 0


def test_no_secret_has_a_default(folder):
    for name in secrets_in(folder):
        result = config(folder, **{name: ""})
        assert result.returncode != 0
        assert name in result.stderr
        assert "make_env.py" in result.stderr


def test_every_secret_comes_from_the_env_file(folder, services):
    given = [
        value
        for service in services.values()
        for name, value in service.get("environment", {}).items()
        if re.search("PASSWORD|KEY|AUTH", name)
    ]
    assert sorted(given) == sorted(secrets_in(folder).values())


def test_every_service_is_pinned_checked_and_on_loopback(services):
    for name, service in services.items():
        assert "build" in service or re.search(r":v?\d+\.\d+\.\d+$", service["image"]), name
        assert all(port["host_ip"] == "127.0.0.1" for port in service.get("ports", [])), name
        mounts = service.get("volumes", [])
        assert all(Path(mount["source"]).exists() for mount in mounts if mount["type"] == "bind"), name
        if name != "topics":
            assert service["healthcheck"]["test"], name
            assert any(mount["type"] == "volume" for mount in mounts), name


def test_kafka_keeps_its_log_on_the_volume_and_advertises_addresses_that_work(services):
    kafka = services["kafka"]
    settings, (port,), (volume,) = kafka["environment"], kafka["ports"], kafka["volumes"]
    listening, advertised = (
        dict(listener.split("://") for listener in settings[name].split(","))
        for name in ("KAFKA_LISTENERS", "KAFKA_ADVERTISED_LISTENERS")
    )
    assert settings["KAFKA_LOG_DIRS"] == volume["target"]
    assert int(settings["KAFKA_LOG_RETENTION_HOURS"]) == 30 * 24
    assert listening["HOST"] == f":{port['target']}"
    assert advertised["HOST"] == f"127.0.0.1:{port['published']}" == DEFAULTS["kafka"]
    assert advertised["NETWORK"] == f"kafka{listening['NETWORK']}"
    assert advertised["NETWORK"] == services["consumer"]["environment"]["STREAM_REC_KAFKA"]


def test_the_tests_run_the_kafka_that_compose_names(services):
    version = re.search(r"<kafka.version>(.+)</kafka.version>", POM.read_text())[1]
    assert services["kafka"]["image"] == services["topics"]["image"] == f"apache/kafka:{version}"


def create_topics(kafka, services):
    shell, flags, script = services["topics"]["command"]
    # `config` prints a file that can be read again, so its dollars are still doubled.
    subprocess.run([shell, flags, kafka.run_here(script.replace("$$", "$"))], check=True)


@pytest.fixture(scope="module")
def compose_kafka(needs_apache_kafka, services, tmp_path_factory):
    """Started from Compose's variables, found healthy by its check, and given topics by its script."""
    with image_kafka(tmp_path_factory.mktemp("compose") / "kafka", services["kafka"]["environment"]) as kafka:
        _, *check = services["kafka"]["healthcheck"]["test"]
        subprocess.run(kafka.run_here(" ".join(check)), shell=True, check=True)
        create_topics(kafka, services)
        yield kafka


def test_kafka_has_the_topics_that_consumers_need_and_keeps_events_30_days(compose_kafka, services):
    create_topics(compose_kafka, services)  # As at every later `up`.
    admin = AdminClient({"bootstrap.servers": compose_kafka.host_address})
    topics = {name: len(topic.partitions) for name, topic in admin.list_topics(timeout=30).topics.items()}
    topics.pop("__consumer_offsets", None)
    assert topics == {DEFAULTS["topics"][0]: 16, DEFAULTS["dead_letter_topic"]: 1}
    (answer,) = admin.describe_configs([ConfigResource("topic", DEFAULTS["topics"][0])]).values()
    days = [int(answer.result(30)[name].value) / 86_400_000 for name in ("retention.ms", "segment.ms")]
    assert days == [30, 1]


def test_kafka_takes_transactions_though_it_is_alone(compose_kafka):
    settings = Settings(kafka=compose_kafka.host_address, topics=[DEFAULTS["dead_letter_topic"]], dead_letter_topic="-")
    values = write_transaction(settings, partitions=[0], commit=True)
    assert eventually(lambda: [message.value() for message in topic_messages(settings)]) == values


def test_consumers_scale_and_prometheus_looks_for_each(folder, services):
    consumer = json.loads(config(folder, CONSUMERS="5").stdout)["services"]["consumer"]
    assert consumer["deploy"]["replicas"] == 5
    assert not {"ports", "container_name"} & consumer.keys()
    jobs = read_yaml(PROMETHEUS / "prometheus.yml")["scrape_configs"]
    sought = {name: found["port"] for job in jobs for found in job["dns_sd_configs"] for name in found["names"]}
    assert sought == {"consumer": DEFAULTS["metrics_port"], "service": DEFAULTS["port"]}
    assert sought.keys() <= services.keys()


def test_the_cluster_profile_makes_a_cluster_that_consumers_are_pointed_at(folder, tmp_path):
    services = json.loads(config(folder, COMPOSE_PROFILES="cluster", REDIS_HOST="redis-1").stdout)["services"]
    assert services["consumer"]["environment"]["STREAM_REC_REDIS"].endswith("@redis-1:6379")
    programs = {"PATH": f"{find_redis_server().parent}:{os.environ['PATH']}"}
    ports = list(islice((port for port in iter(free_port, None) if port < 55_536), 3))  # Its bus is 10,000 higher.
    *shell, script = (word.replace("$$", "$") for word in services["cluster"]["command"])
    with ExitStack() as running:
        for number, port in enumerate(ports, 1):
            node, script = services[f"redis-{number}"], script.replace(f"redis-{number}:6379", f"localhost:{port}")
            assert not node.get("ports")
            command = node["command"][-1].replace("$$", "$").replace("docker-entrypoint.sh ", "")
            (tmp_path / str(port)).mkdir()
            here = f"{command} --bind 127.0.0.1 --port {port} --logfile redis.log"
            server = subprocess.Popen([*shell, here], cwd=tmp_path / str(port), env=programs | node["environment"])
            running.callback(lambda server=server: (server.kill(), server.wait()))
            check = node["healthcheck"]["test"][-1].replace("redis-cli", f"redis-cli -p {port}")
            eventually(lambda: not subprocess.run([*shell, check], env=programs | node["environment"]).returncode)  # noqa: B023
        for _ in range(2):  # As at every later `up`.
            subprocess.run([*shell, script], env=programs | services["cluster"]["environment"], check=True, timeout=60)
        store = Store(Settings(redis=f"redis://:{secrets_in(folder)['REDIS_PASSWORD']}@127.0.0.1:{ports[0]}"))
        assert {int(store.info(shard)["tcp_port"]) for shard in range(SHARDS)} == set(ports)


def test_grafana_finds_its_dashboard_and_prometheus(services):
    grafana = services["grafana"]
    mounted = {mount["target"]: Path(mount["source"]) for mount in grafana["volumes"]}
    (provider,) = read_yaml(GRAFANA / "dashboards" / "provider.yml")["providers"]
    (source,) = read_yaml(GRAFANA / "datasources" / "prometheus.yml")["datasources"]
    home = Path(grafana["environment"]["GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH"])
    assert str(home.parent) == provider["options"]["path"]
    assert (mounted[str(home.parent)] / home.name).is_file()
    assert source["url"] == f"http://prometheus:{services['prometheus']['ports'][0]['target']}"
    assert source["jsonData"]["timeInterval"] == read_yaml(PROMETHEUS / "prometheus.yml")["global"]["scrape_interval"]


def test_the_examples_in_the_settings_file_are_valid(tmp_path):
    examples = re.findall(r"^# (\w+ = .+)", (ROOT / "deploy" / "settings.toml").read_text(), re.M)
    (tmp_path / "settings.toml").write_text("\n".join(examples))
    assert load_settings(tmp_path / "settings.toml").model_fields_set == {"rating_scale", "weights", "variants"}


@contextmanager
def process(command, **options):
    with subprocess.Popen(command, **options) as started:
        try:
            yield started
        finally:
            started.terminate()


def test_redis_a_consumer_and_the_service_run_as_configured(folder, services, compose_kafka, tmp_path):
    """Their own commands, variables and health checks, as plain processes with the addresses changed to loopback."""
    redis_port, metrics_port, port = free_port(), free_port(), free_port()
    keys, redis_server = secrets_in(folder), find_redis_server()
    path = os.pathsep.join([str(redis_server.parent), str(Path(sys.executable).parent), os.environ["PATH"]])
    with ExitStack() as running:
        moves = {
            "kafka:19092": compose_kafka.network_address,
            "redis:6379": f"127.0.0.1:{redis_port}",
            "redis-cli": f"redis-cli -p {redis_port}",
            "0.0.0.0": "127.0.0.1",
            "127.0.0.1:9108/": f"127.0.0.1:{metrics_port}/",
            "127.0.0.1:8000/": f"127.0.0.1:{port}/",
            "/etc/stream-rec.toml": str(folder / "deploy" / "settings.toml"),
        }

        def moved(text):
            return re.sub("|".join(map(re.escape, moves)), lambda found: moves[found[0]], text)

        def start(name, before=(), after=()):
            service = services[name]
            variables = {"PATH": path} | {key: moved(value) for key, value in service["environment"].items()}
            kind, *check = map(moved, service["healthcheck"]["test"])

            def healthy():
                ran = subprocess.run(check, shell=kind == "CMD-SHELL", env=variables, capture_output=True)
                return ran.returncode == 0

            assert not healthy()
            command = [*before, *service["command"], *map(str, after)]
            started = running.enter_context(process(command, env=variables, cwd=tmp_path))
            eventually(lambda: started.poll() is not None or healthy())
            assert started.poll() is None

        start("redis", after=["--bind", "127.0.0.1", "--port", redis_port])
        start("consumer", ["stream-rec"], ["--metrics-port", metrics_port])
        start("service", ["stream-rec"], ["--port", port])

        with pytest.raises(redis.AuthenticationError):
            redis.Redis("127.0.0.1", redis_port).ping()
        with redis.Redis("127.0.0.1", redis_port, password=keys["REDIS_PASSWORD"]) as client:
            assert (client.info()["aof_enabled"], client.info()["maxmemory_policy"]) == (1, "noeviction")

        def post(key):
            event = {"user_id": "ana", "item_id": "tent", "rating": 4}
            return httpx.post(f"http://127.0.0.1:{port}/v1/events", json=event, headers={"X-API-Key": key}, timeout=30)

        def status():
            url = f"http://127.0.0.1:{port}/v1/status"
            return httpx.get(url, headers={"X-API-Key": keys["READ_KEY"]}, timeout=30).json()

        assert (post("").status_code, post(keys["READ_KEY"]).status_code) == (401, 403)
        assert post(keys["ADMIN_KEY"]).is_success
        assert eventually(lambda: status()["events_learned"]) == 1
