"""A link in front of the embedded broker, which a test can slow down, measure or give a sign-in."""

import socket
import struct
import threading
import time
from contextlib import suppress

API_VERSIONS, SASL_HANDSHAKE, SASL_AUTHENTICATE, FETCH, LIST_OFFSETS, SYNC_GROUP = 18, 17, 36, 1, 2, 14


class Relay:
    """Kafka answers a connection's requests in order, so each is passed on and answered before the next."""

    def __init__(self, broker, upload_bytes_per_second=float("inf")):
        host, port = broker.address.split(":")
        self._target, self._rate = (host, int(port)), upload_bytes_per_second
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.address = f"127.0.0.1:{self._listener.getsockname()[1]}"
        self.fetch_sizes = []
        broker.control("broker_set_host_port", 1, b"127.0.0.1", self._listener.getsockname()[1])
        threading.Thread(target=self._accept, daemon=True).start()

    def close(self):
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()

    def answer(self, api, request, forward):
        time.sleep(len(request) / self._rate)
        reply = forward(request)
        if api == FETCH:
            self.fetch_sizes.append(len(reply))
        return reply

    def _accept(self):
        with suppress(OSError):
            while True:
                threading.Thread(target=self._serve, args=(self._listener.accept()[0],), daemon=True).start()

    def _serve(self, client):
        with suppress(OSError, struct.error), client, socket.create_connection(self._target) as broker:
            requests, replies = client.makefile("rb"), broker.makefile("rb")

            def forward(request):
                broker.sendall(_framed(request))
                return _frame(replies)

            while request := _frame(requests):
                client.sendall(_framed(self.answer(int.from_bytes(request[:2]), request, forward)))


class LateOffsetsRelay(Relay):
    """Once the group has formed, the first connection to ask where a partition ends gets its first answer late."""

    def __init__(self, broker):
        super().__init__(broker)
        self._is_due = False

    def answer(self, api, request, forward):
        self._is_due |= api == SYNC_GROUP
        if api == LIST_OFFSETS and self._is_due:
            self._is_due = False
            time.sleep(1.5)
        return forward(request)


class OAuthRelay(Relay):
    """Takes SASL/OAUTHBEARER, and lets in the tokens that pass `accepts`."""

    def __init__(self, broker, accepts):
        super().__init__(broker)
        self._accepts = accepts

    def answer(self, api, request, forward):
        correlation = request[4:8]
        if api == SASL_HANDSHAKE:
            return correlation + struct.pack(">hih", 0, 1, 11) + b"OAUTHBEARER"
        if api == SASL_AUTHENTICATE:
            token = request.partition(b"auth=Bearer ")[2].partition(b"\x01")[0].decode()
            return correlation + struct.pack(">hhi", 0 if self._accepts(token) else 58, -1, 0)
        if api == API_VERSIONS and int.from_bytes(request[2:4]) > 0:
            return correlation + struct.pack(">hBhhhB", 35, 2, API_VERSIONS, 0, 0, 0)  # Ask again in version 0.
        reply = forward(request)
        if api == API_VERSIONS:
            count = int.from_bytes(reply[6:10]) + 2
            return reply[:6] + struct.pack(">i6h", count, SASL_HANDSHAKE, 0, 1, SASL_AUTHENTICATE, 0, 0) + reply[10:]
        return reply


def _frame(stream):
    return stream.read(struct.unpack(">i", stream.read(4))[0])


def _framed(body):
    return struct.pack(">i", len(body)) + body
