"""A real Redis behind a relay, so that it keeps its address across restarts and a commit's reply can be lost."""

import os
import socket
import threading
from contextlib import suppress

import redis

from stream_rec.local.redis_server import RedisServer

_OPTIONS = ("--appendfsync", "everysec", "--auto-aof-rewrite-percentage", "0")


class FlakyRedis:
    def __init__(self, folder):
        self._folder = folder
        self._server = RedisServer(folder, _OPTIONS)
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.url = f"redis://127.0.0.1:{self._listener.getsockname()[1]}"
        self.lose_a_reply = threading.Event()
        """Set it, and the next commit is carried out but never answered. It is then cleared."""
        threading.Thread(target=self._accept, daemon=True).start()

    def command(self, *words):
        with redis.Redis.from_url(self._server.url) as client:
            return client.execute_command(*words)

    def log_size(self):
        return self._log().stat().st_size

    def kill(self):
        self._server.process.kill()
        self._server.close()

    def restart(self, log_size=None):
        """With `log_size`, all that was written after that point is lost, as in a power cut."""
        if log_size is not None:
            os.truncate(self._log(), log_size)
        self._server = RedisServer(self._folder, _OPTIONS)

    def close(self):
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()
        self._server.close()

    def _log(self):
        return max(self._folder.glob("appendonlydir/*.incr.aof"), key=lambda path: path.stat().st_mtime)

    def _accept(self):
        with suppress(OSError):
            while True:
                threading.Thread(target=self._serve, args=[self._listener.accept()[0]], daemon=True).start()

    def _serve(self, client):
        doomed = threading.Event()

        def requests():
            with suppress(OSError):
                while data := client.recv(1 << 20):
                    if self.lose_a_reply.is_set() and b"\r\nappend\r\n" in data:
                        self.lose_a_reply.clear()
                        doomed.set()
                    server.sendall(data)
            with suppress(OSError):
                server.shutdown(socket.SHUT_RDWR)

        with client, socket.socket(socket.AF_UNIX) as server, suppress(OSError):
            client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            try:
                server.connect(self._server.url.removeprefix("unix://"))
                threading.Thread(target=requests, daemon=True).start()
                while data := server.recv(1 << 20):
                    if doomed.is_set():
                        break
                    client.sendall(data)
            finally:
                client.shutdown(socket.SHUT_RDWR)
