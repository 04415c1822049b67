import subprocess
from contextlib import ExitStack, closing, suppress
from itertools import islice

import pytest
import redis

from stream_rec.errors import Unavailable
from stream_rec.local.broker import Broker
from stream_rec.local.redis_server import RedisServer, find_redis_server
from stream_rec.store.connection import Store
from stream_rec.store.figures.totals import read_figures
from tests.faults.audit import audit
from tests.faults.traffic import messages
from tests.harness import Servers, changed, consuming, eventually, free_port, run, send


def tcp_redis(resources, folder, port, *options):
    options = ("--port", str(port), "--bind", "127.0.0.1", "--repl-diskless-sync-delay", "0", *options)
    return resources.enter_context(closing(RedisServer(folder / str(port), options)))


def test_a_sentinel_failover_to_a_replica_that_is_behind(tmp_path):
    master_port, replica_port, sentinel_port = free_port(), free_port(), free_port()
    (tmp_path / "sentinel.conf").write_text(
        f"port {sentinel_port}\nbind 127.0.0.1\nsentinel monitor model 127.0.0.1 {master_port} 1\n"
        "sentinel down-after-milliseconds model 2000\nsentinel failover-timeout model 5000\n"
    )
    values = [value for _, value in islice(messages(0), 3_000)]
    with ExitStack() as resources:
        master = tcp_redis(resources, tmp_path, master_port)
        replica = tcp_redis(resources, tmp_path, replica_port, "--replicaof", "127.0.0.1", str(master_port))
        to_master, to_replica = redis.Redis.from_url(master.url), redis.Redis.from_url(replica.url)
        eventually(lambda: to_replica.info()["master_link_status"] == "up")
        sentinel = subprocess.Popen([find_redis_server(), tmp_path / "sentinel.conf", "--sentinel"], cwd=tmp_path)
        resources.callback(lambda: (sentinel.kill(), sentinel.wait()))
        broker = resources.enter_context(closing(Broker()))
        settings = Servers(broker.address, "redis://model", broker).new_model(
            redis_sentinels=[f"127.0.0.1:{sentinel_port}"]
        )

        def knows_the_replica():
            with suppress(redis.ConnectionError):
                replicas = redis.Redis("127.0.0.1", sentinel_port).sentinel_slaves("model")
                return replicas and replicas[0]["master-link-status"] == "ok"

        eventually(knows_the_replica)
        resources.enter_context(consuming(settings))
        send(settings, values[:1_000])
        meta = Store(settings).home.meta
        eventually(lambda: to_replica.hgetall(meta) == to_master.hgetall(meta))
        # With a wrong password the replica cannot come back, so it misses the next commits.
        to_replica.execute_command("CONFIG", "SET", "masteruser", "nobody", "masterauth", "wrong")
        to_master.client_kill_filter(_type="replica")
        send(settings, values[1_000:2_000])
        assert to_replica.hgetall(meta) != to_master.hgetall(meta)
        master.process.kill()
        send(settings, values[2_000:], wait=False)

        def caught_up():
            with suppress(Unavailable):
                return sum(Store(settings).offsets().values()) == len(values)

        eventually(caught_up)
        assert to_replica.info()["role"] == "master"
        audit(settings, values)


@pytest.mark.parametrize(
    ("options", "cause"),
    [(("--maxmemory-policy", "allkeys-lru"), "may evict"), (("--cluster-enabled", "yes"), "Cluster that is down")],
)
def test_an_unfit_redis_is_refused_at_start(settings, tmp_path, options, cause):
    with ExitStack() as resources:
        server = tcp_redis(resources, tmp_path, free_port(), "--cluster-port", str(free_port()), *options)
        result = run("consume", settings=changed(settings, redis=server.url))
    assert (result.returncode, result.stderr.count("\n")) == (1, 1)
    assert cause in result.stderr


def test_a_password_is_used_and_never_shown(settings, tmp_path):
    with ExitStack() as resources:
        port = free_port()
        redis.Redis.from_url(tcp_redis(resources, tmp_path, port).url).config_set("requirepass", "hunter2")
        refused = run("consume", settings=changed(settings, redis=f"redis://:hunter3@127.0.0.1:{port}"))
        assert read_figures(Store(changed(settings, redis=f"redis://:hunter2@127.0.0.1:{port}"))).users == 0
    assert "refused our user or password" in refused.stderr
    assert "hunter" not in refused.stderr
