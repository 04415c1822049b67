"""Making the Redis client: direct or through Sentinels, and in both cases following a failover."""

import time
from contextlib import ExitStack, suppress
from typing import Any

import redis
from pydantic import SecretStr
from redis.backoff import NoBackoff
from redis.connection import parse_url
from redis.retry import Retry

from stream_rec.errors import StreamRecError
from stream_rec.settings import Settings

_ROLE_CHECK_SECONDS = 1.0
_POOL: dict[str, Any] = {"protocol": 2, "max_connections": 1_000}


class _MasterPool(redis.ConnectionPool):
    """Reopens a connection whose server has become a replica.

    After a failover behind one address, old sockets stay open on the old master. A process that only reads would
    get no error there, and would serve stale data for good.
    """

    def get_connection(self, *arguments: Any, **options: Any) -> Any:
        connection: Any = super().get_connection(*arguments, **options)
        now = time.monotonic()
        if now - vars(connection).setdefault("role_checked_at", now) > _ROLE_CHECK_SECONDS:
            connection.role_checked_at = now
            try:
                with suppress(redis.ResponseError):  # A user who may not run INFO can still read.
                    connection.send_command("INFO", "replication")
                    if b"role:slave" in connection.read_response(disable_decoding=True):
                        connection.disconnect()  # The next command connects again.
            except BaseException:
                connection.disconnect()
                self.release(connection)
                raise
        return connection


def open_client(settings: Settings, timeout: float, resources: ExitStack) -> tuple[Any, str]:
    """The client, which `resources` will close, and its address with no user or password."""
    target = _target(settings)
    options = _options(timeout)
    if not settings.redis_sentinels:
        client = resources.enter_context(redis.Redis.from_pool(_MasterPool(**_POOL | options | target)))
        return client, target.get("path") or f"{target.get('host', 'localhost')}:{target.get('port', 6379)}"

    master, _ = target.pop("host", "mymaster"), target.pop("port", None)
    tls = {name: value for name, value in target.items() if name == "connection_class" or name.startswith("ssl_")}
    usual: dict[str, Any] = options | tls | {"protocol": 2, "socket_timeout": 1.0, "host": "localhost", "port": 26379}
    form = "[[USER]:PASSWORD@]HOST:PORT"
    sentinels = [usual | _parse(address, "redis_sentinels", form) for address in settings.redis_sentinels]
    finder: Any = redis.Sentinel([])
    # The constructor would give all Sentinels one user and password.
    finder.sentinels = [resources.enter_context(redis.Redis.from_pool(redis.ConnectionPool(**s))) for s in sentinels]
    secure = {"ssl": True} if target.pop("connection_class", None) is redis.SSLConnection else {}
    client = resources.enter_context(finder.master_for(master, **_POOL | options | target | secure))
    return client, f"{master} (by Sentinels {', '.join('{host}:{port}'.format_map(s) for s in sentinels)})"


def node_pool(settings: Settings, timeout: float, host: str, port: int) -> redis.ConnectionPool:
    """For another node of the Cluster that the settings name, with the same user, password and TLS."""
    target = _target(settings)
    if target.pop("path", None):
        del target["connection_class"]
    target.update(host=host, port=port)
    return redis.ConnectionPool(**_POOL | _options(timeout) | target)


def _options(timeout: float) -> dict[str, Any]:
    # Whoever calls decides whether to try again: a retry in the client could send a commit twice.
    return {"socket_timeout": timeout, "socket_connect_timeout": 1.0, "retry": Retry(NoBackoff(), 0)}


def _target(settings: Settings) -> dict[str, Any]:
    return _parse(settings.redis, "redis", "redis://[USER:PASSWORD@]HOST:PORT[/DB], rediss://... or unix://PATH")


def _parse(address: SecretStr, setting: str, form: str) -> dict[str, Any]:
    url = address.get_secret_value()
    try:
        return dict(parse_url(url if "://" in url else f"redis://{url}"))  # type: ignore[no-untyped-call]
    except ValueError:
        # The library's message can quote a part of the password.
        raise StreamRecError(
            f"Bad setting: {setting}: write {form}, with any special character in the password percent-encoded"
        ) from None
