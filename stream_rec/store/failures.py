"""Redis's errors as ours, in words that name the cause. None quotes a password or a command's arguments."""

import re

import redis
from redis.sentinel import MasterNotFoundError

from stream_rec.errors import RedisDenied, RedisFull, StreamRecError, Unavailable
from stream_rec.settings import Settings

FAILURES = (redis.ResponseError, redis.ConnectionError, redis.TimeoutError, redis.InvalidResponse)

# A refusal inside EXEC or a script comes as a general error, in words that differ between versions.
_DENIED_COMMAND = re.compile(r"(?:no permissions to run the|unknown command) ['`]([\w|]+)")
_DENIED = re.compile(r"NOPERM|ACL failure|The user executing the script can't")


def explain(error: redis.RedisError, address: str, settings: Settings) -> StreamRecError:
    server = f"Redis at {address}"
    if isinstance(error, redis.ResponseError):
        return _refusal(error, server, settings.key_prefix)
    if isinstance(error, redis.AuthenticationError):
        return StreamRecError(f"{server} refused our user or password. Check --redis.")
    if isinstance(error, MasterNotFoundError):
        return _no_master(str(error), server, len(settings.redis_sentinels))
    cause = "it is still loading its data" if isinstance(error, redis.BusyLoadingError) else "no answer"
    return Unavailable(f"Cannot reach {server} ({cause}). Start it, or name another with --redis or --data-dir.")


def _refusal(error: redis.ResponseError, server: str, key_prefix: str) -> StreamRecError:
    # In a pipeline the library quotes the command, which holds users' data.
    cause = str(error).rpartition("caused error: ")[2]
    if command := _DENIED_COMMAND.search(cause):
        name = command[1].lower()
        return RedisDenied(f"{server} denies us the command {name.upper()}. Add +{name} to our user's ACL rule.")
    if isinstance(error, redis.exceptions.NoPermissionError) or _DENIED.search(cause):
        if re.search(r"\bkeys?\b", cause):
            return RedisDenied(f"{server} denies us a key. Add ~{key_prefix}:* to our user's ACL rule.")
        return RedisDenied(f"{server} denies us a command. ACL LOG names it: add it to our user's ACL rule.")
    if isinstance(error, redis.OutOfMemoryError) or "OOM command not allowed" in cause:
        return RedisFull(f"{server} is out of memory. Raise its maxmemory.")
    if isinstance(error, redis.ReadOnlyError) or "READONLY" in cause:
        return Unavailable(f"{server} is a read-only replica. Unless a failover is under way, give --redis the master.")
    if isinstance(error, redis.exceptions.ClusterDownError):
        return Unavailable(f"{server} is in a Cluster that is down. Unless a failover is under way, check its slots.")
    if isinstance(error, redis.exceptions.AskError | redis.exceptions.TryAgainError):
        return Unavailable(f"{server} is still moving one of our slots to another node.")
    return Unavailable(f"{server} refused a command: {cause[:200]}")


def _no_master(report: str, server: str, sentinels: int) -> StreamRecError:
    """The library tells of each Sentinel's failure only in its message."""
    refused, denied = report.count("AuthenticationError"), report.count("NoPermissionError")
    if not refused + denied:
        return Unavailable(f"Cannot reach {server} (no Sentinel names a live master of that name).")
    if refused:
        cause = "refused our user or password. Write each in `redis_sentinels` as [USER]:PASSWORD@HOST:PORT"
    else:
        cause = "denies us the command SENTINEL MASTERS. Add +sentinel|masters to our user's ACL rule there"
    # While one Sentinel may yet answer, waiting can help.
    kind = Unavailable if refused + denied < sentinels else StreamRecError if refused else RedisDenied
    return kind(f"Cannot find {server}: a Sentinel {cause}.")
