"""Running a private Redis that keeps its data in a folder."""

import asyncio
import fcntl
import logging
import re
import shutil
import signal
import subprocess
import tempfile
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import IO

import redis
from filelock import FileLock
from platformdirs import user_cache_path
from redis.backoff import NoBackoff
from redis.retry import Retry

from stream_rec.errors import StreamRecError

log = logging.getLogger(__name__)

_PACKAGE = "redis-server >=8,<9"
_LEFTOVER_SECONDS = 60


def find_redis_server() -> Path:
    """The one on PATH or, without one, conda-forge's build in the user's cache folder."""
    if on_path := shutil.which("redis-server"):
        return Path(on_path)
    prefix = user_cache_path("stream-rec", ensure_exists=True) / "redis"
    program, complete = prefix / "bin" / "redis-server", prefix / "complete"
    with FileLock(prefix.with_suffix(".lock")):
        if not complete.exists():
            log.info("No redis-server is on PATH. Installing conda-forge's build into %s", prefix)
            try:
                asyncio.run(_install(prefix))
            except Exception as error:
                cause = " ".join(str(error).split())
                raise StreamRecError(f"Cannot install Redis ({cause}). Put redis-server on PATH.") from None
            complete.touch()
    return program


async def _install(prefix: Path) -> None:
    import rattler

    packages = await rattler.solve(["conda-forge"], [_PACKAGE], virtual_packages=rattler.VirtualPackage.detect())
    await rattler.install(packages, prefix, show_progress=False)


class RedisServer:
    """Listens on a socket that only this user can open, and syncs every commit to disk unless `options` differ."""

    def __init__(self, folder: Path, options: Sequence[str] = ()) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self._folder = folder
        self._socket_note = folder / "socket-path"
        self._log = folder / "redis.log"
        program = find_redis_server()
        # Not in the data folder, whose path may be too long for a socket.
        self._socket = Path(tempfile.mkdtemp(prefix="stream-rec-")) / "redis.sock"
        self.url = f"unix://{self._socket}"
        self._command = [str(program), "--port", "0", "--unixsocket", str(self._socket), "--unixsocketperm", "600"]
        self._command += ["--save", "", "--appendonly", "yes", "--appendfsync", "always"]
        self._command += ["--logfile", self._log.name, *options]
        try:
            self.start()
        except BaseException:
            shutil.rmtree(self._socket.parent, ignore_errors=True)
            raise

    def start(self) -> None:
        """Block until Redis has loaded its data. If it has died, this starts it again at the same address."""
        # Redis inherits this lock, so it is held for just as long as a Redis uses the folder.
        with (self._folder / "redis.lock").open("w") as lock:
            self._stop_leftover(lock)
            self._socket_note.write_text(str(self._socket))
            # A session of its own, so that Ctrl-C leaves it up until the consumer has finished its batch.
            self.process = subprocess.Popen(
                self._command,
                cwd=self._folder,
                pass_fds=[lock.fileno()],
                start_new_session=True,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
            )
        try:
            self._wait_until_loaded()
        except BaseException:
            self.process.terminate()
            self.process.wait()
            raise

    def cause_of_exit(self) -> str:
        code = self.process.returncode
        if code < 0:
            hint = ", as when memory runs out" if -code == signal.SIGKILL else ""
            return f"It was ended by signal {-code}{hint}. Its log is {self._log}"
        with suppress(OSError, IndexError):
            last_warning = re.findall(r" # (.+)", self._log.read_text(errors="replace"))[-1]
            return f"The last warning in {self._log} is: {last_warning}"
        return f"It exited with status {code}. Its log is {self._log}"

    def close(self) -> None:
        self.process.terminate()
        self.process.wait()
        shutil.rmtree(self._socket.parent, ignore_errors=True)

    def _wait_until_loaded(self) -> None:
        with _client(self._socket) as client:
            while self.process.poll() is None:
                with suppress(redis.ConnectionError):
                    client.ping()
                    return
                time.sleep(0.005)
        raise StreamRecError(f"Redis stopped at its start. {self.cause_of_exit()}")

    def _stop_leftover(self, lock: IO[str]) -> None:
        """A crash leaves our Redis running. Stop it cleanly, so that the new one finds all its data."""
        deadline = time.monotonic() + _LEFTOVER_SECONDS
        while time.monotonic() < deadline:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                socket = Path(self._socket_note.read_text())
                with suppress(redis.RedisError, OSError), _client(socket) as client:
                    client.shutdown()
                    time.sleep(0.05)
                    socket.parent.rmdir()
                time.sleep(0.05)
            else:
                return
        raise StreamRecError(f"A Redis still uses {self._log.parent} and does not answer. Stop it, and try again.")


def _client(socket: Path) -> redis.Redis:
    return redis.Redis(unix_socket_path=str(socket), retry=Retry(NoBackoff(), 0))
