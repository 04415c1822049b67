"""Redis's refusals, users and passwords, and a failover that leaves old sockets open."""

import re
import socket
import subprocess
import threading
from contextlib import ExitStack, closing, suppress
from itertools import islice

import pytest
import redis

from stream_rec import errors
from stream_rec.errors import StreamRecError, Unavailable
from stream_rec.local.redis_server import RedisServer, find_redis_server
from stream_rec.settings import Settings
from stream_rec.store.commit.scripts import check_rights
from stream_rec.store.connection import Store
from tests.faults.audit import audit
from tests.faults.traffic import messages
from tests.harness import changed, consuming, eventually, free_port, ready, run, running, send


@pytest.fixture
def resources():
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def new_redis(resources, tmp_path):
    """Starts a Redis, and returns its port and an administrator's client."""

    def start(*options):
        port = free_port()
        options = ("--port", str(port), "--bind", "127.0.0.1", "--repl-diskless-sync-delay", "0", *options)
        server = resources.enter_context(closing(RedisServer(tmp_path / str(port), ("--appendonly", "no", *options))))
        return port, resources.enter_context(redis.Redis.from_url(server.url))

    return start


WRITES = {
    "alone": lambda client: client.set("stream-rec:a", "private"),
    "in a transaction": lambda client: client.pipeline().set("stream-rec:a", "private").execute(),
    "in a script": lambda client: client.eval("redis.call('SET', KEYS[1], 'private')", 1, "stream-rec:a"),
}


def failure(url, action, **settings):
    with closing(Store(Settings(redis=url, **settings))) as store, pytest.raises(StreamRecError) as raised:  # noqa: SIM117
        with store.client() as client:
            action(client)
    return raised.value


@pytest.mark.parametrize("write", WRITES)
def test_a_full_redis_is_named(new_redis, write):
    port, _ = new_redis("--maxmemory", "1")
    error = failure(f"redis://127.0.0.1:{port}", WRITES[write])
    assert isinstance(error, errors.RedisFull)
    assert "maxmemory" in str(error)


def test_a_redis_that_fills_up_just_before_exec_is_named(new_redis):
    port, admin = new_redis()

    def write(client):
        client.execute_command("MULTI")
        client.execute_command("SET", "a", "b")
        admin.config_set("maxmemory", 1)
        client.execute_command("EXEC")

    assert isinstance(failure(f"redis://127.0.0.1:{port}", write), errors.RedisFull)


@pytest.mark.parametrize("write", WRITES)
@pytest.mark.parametrize(("rule", "advice"), [("~* +@all -set", "+set"), ("~other:* +@all", "~stream-rec:*")])
def test_a_denied_command_or_key_is_named(new_redis, write, rule, advice):
    port, admin = new_redis()
    admin.execute_command("ACL SETUSER", "app", "on", ">hunter2", *rule.split())
    error = failure(f"redis://app:hunter2@127.0.0.1:{port}", WRITES[write])
    assert advice in str(error)
    assert not isinstance(error, Unavailable)
    assert not re.search("password|hunter|private", str(error))


@pytest.mark.parametrize("command", ["eval", "zadd", "xadd", "info"])
def test_a_user_who_cannot_commit_is_refused_at_the_start(new_redis, command):
    port, admin = new_redis()
    admin.execute_command("ACL SETUSER", "app", "on", ">hunter2", "~*", "+@all", f"-{command}")
    store = Store(Settings(redis=f"redis://app:hunter2@127.0.0.1:{port}"))
    with pytest.raises(StreamRecError, match=rf"Add \+{command} "):
        store.check_server() if command == "info" else check_rights(store)
    assert not admin.keys()


ACL_RULE = (
    "+@string +@hash +@list +@sortedset +@stream +@transaction +eval "
    "+unlink +exists +pexpire +rename +copy +type +info +asking"
)


def test_the_least_acl_rule_is_enough_for_every_command(settings, new_redis, resources, tmp_path):
    port, admin = new_redis()
    admin.execute_command("ACL SETUSER", "app", "on", ">secret", f"~{settings.key_prefix}:*", *ACL_RULE.split())
    settings, port = changed(settings, redis=f"redis://app:secret@127.0.0.1:{port}", idle_user_days=1e4), free_port()
    (tmp_path / "log.csv").write_text("".join(f"{n % 7},{n % 11},{1 + n % 5},{1_700_000_000 + n}\n" for n in range(70)))
    resources.enter_context(consuming(settings))
    send(settings, [value for _, value in islice(messages(0), 1_000)])
    commands = [
        ("replay", tmp_path / "log.csv", "--wait"),
        ("status",),
        ("backup", tmp_path / "backup"),
        ("restore", tmp_path / "backup"),
        ("export", tmp_path / "export"),
        ("dead-letters", "--resend"),
        ("fit", tmp_path / "log.csv", "--overwrite"),
    ]
    for command in commands:
        result = run(*command, settings=settings)
        assert result.returncode == 0, result.stderr
    with running("serve", "--port", port, settings=settings) as service, ready(service, port) as client:
        for route in ("recommendations?", "predict?item_id=1&", "users?", "similar-users?"):
            client.get(f"/v1/{route}user_id=1").raise_for_status()
        for route in ("status", "scenarios"):
            client.get(f"/v1/{route}").raise_for_status()
        client.delete("/v1/users", params={"user_id": 1, "wait": True}).raise_for_status()
    # The library tells Redis its own name if it may, and does without if not.
    assert {entry["object"] for entry in admin.acl_log()} <= {"client|setinfo"}


def test_sentinels_users_and_passwords_are_used_and_never_shown(new_redis, resources, tmp_path):
    (master, admin), port = new_redis(), free_port()
    admin.config_set("requirepass", "hunter1")
    (tmp_path / "sentinel.conf").write_text(
        f"port {port}\nbind 127.0.0.1\nrequirepass hunter2\n"
        "user finder on >hunter@3 +sentinel|masters\nuser idler on >hunter4\n"
        f"sentinel monitor model 127.0.0.1 {master} 1\nsentinel auth-pass model hunter1\n"
    )
    sentinel = subprocess.Popen([find_redis_server(), tmp_path / "sentinel.conf", "--sentinel"], cwd=tmp_path)
    resources.callback(lambda: (sentinel.kill(), sentinel.wait()))

    def listening():
        with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
            return True

    eventually(listening)
    url = "redis://:hunter1@model"
    for sign_in in (":hunter2", "finder:hunter%403", "redis://finder:hunter%403"):
        settings = Settings(redis=url, redis_sentinels=f"127.0.0.1:{free_port()},{sign_in}@127.0.0.1:{port}")
        with closing(Store(settings)) as store:
            store.check_server()
        assert not re.search("hunter|finder", f"{settings!r} {store.address}")
    refusals = {"": "user or password", ":hunter5@": "user or password", "idler:hunter4@": "+sentinel|masters"}
    for sign_in, cause in refusals.items():
        error = failure(url, lambda client: client.ping(), redis_sentinels=[f"{sign_in}127.0.0.1:{port}"])
        assert (cause in str(error), isinstance(error, Unavailable), "hunter" in str(error)) == (True, False, False)
    result = run("status", "--set", f"redis_sentinels=:hunter/6@127.0.0.1:{port}", "--redis", url)
    assert ("percent-encoded" in result.stderr, "hunter" in result.stderr) == (True, False)


class OneAddress:
    """New connections go to `target`, and old ones stay where they are, as with a managed Redis."""

    def __init__(self, target):
        self.target = target
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.url = f"redis://127.0.0.1:{self._listener.getsockname()[1]}"
        threading.Thread(target=self._accept, daemon=True).start()

    def close(self):
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()

    def _accept(self):
        with suppress(OSError):
            while True:
                ends = self._listener.accept()[0], socket.create_connection(("127.0.0.1", self.target))
                for pair in (ends, ends[::-1]):
                    threading.Thread(target=self._copy, args=pair, daemon=True).start()

    def _copy(self, source, sink):
        with source, suppress(OSError):
            sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while data := source.recv(1 << 20):
                sink.sendall(data)
            sink.shutdown(socket.SHUT_RDWR)


def test_consumers_and_services_follow_a_failover_behind_one_address(settings, new_redis, resources):
    old_port, old = new_redis()
    new_port, new = new_redis("--replicaof", "127.0.0.1", str(old_port))
    address = resources.enter_context(closing(OneAddress(old_port)))
    settings, port = changed(settings, redis=address.url), free_port()
    values, meta = [value for _, value in islice(messages(0), 1_000)], Store(settings).home.meta
    resources.enter_context(consuming(settings))
    send(settings, values[:500])
    service = resources.enter_context(running("serve", "--port", port, settings=settings))
    client = resources.enter_context(ready(service, port))
    eventually(lambda: new.hgetall(meta) == old.hgetall(meta))

    new.replicaof("NO", "ONE")
    old.replicaof("127.0.0.1", free_port())  # Read-only, and cut off from the new master's writes.
    address.target = new_port
    send(settings, values[500:], wait=False)
    eventually(lambda: sum(Store(settings).offsets().values()) == len(values), 30)
    audit(settings, values)
    send(settings, [{"user_id": "after", "item_id": "failover", "type": "click"}])
    eventually(lambda: client.get("/v1/items", params={"item_id": "failover"}).json().get("known_item"), 30)
