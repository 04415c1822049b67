"""Silent and slow connections time out, and give way to real requests."""

import asyncio
import resource
import socket
from contextlib import ExitStack, suppress

import httpx
import pytest
import uvicorn
from fastapi import Response

from stream_rec.contracts import limits
from stream_rec.service.connections import bounded_connections
from tests.service.serving import serving_process

GET = b"GET /healthz HTTP/1.1\r\nHost: localhost\r\n"
STALLS = {
    "no bytes": b"",
    "half a head": GET,
    "idle after an answer": GET + b"\r\n",
    "half a second head": GET + b"\r\n" + GET,
    "half a body": b"POST /v1/events HTTP/1.1\r\nHost: localhost\r\nContent-Length: 99\r\n\r\n[",
}


def connect(api, sockets, sent):
    connection = sockets.enter_context(socket.create_connection(("127.0.0.1", api.http.base_url.port), timeout=30))
    connection.sendall(sent)
    return connection


@pytest.fixture
def many_open_files():
    before = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(before[0], limits.CONNECTIONS + 1_000), before[1]))
    yield
    resource.setrlimit(resource.RLIMIT_NOFILE, before)


@pytest.mark.usefixtures("many_open_files")
@pytest.mark.parametrize(("open_files", "stalled"), [(None, limits.CONNECTIONS + 100), (512, 600)])
def test_stalled_connections_give_way(stack, open_files, stalled):
    def limit_files():
        resource.setrlimit(resource.RLIMIT_NOFILE, (256, open_files or resource.getrlimit(resource.RLIMIT_NOFILE)[1]))

    with serving_process(stack, preexec_fn=limit_files) as api:
        for name, sent in STALLS.items():
            with ExitStack() as sockets:
                for number in range(1, stalled + 1):
                    connect(api, sockets, sent)
                    if number % 100 == 0 or number == stalled:
                        # On a new connection, and through Redis, which needs a file too.
                        answer = httpx.get(api.http.base_url.join("/v1/recommendations?user_id=u"), verify=False)
                        assert answer.status_code == 200, (name, number)


def test_stalled_connections_are_closed_and_a_busy_one_is_not(stack):
    def is_closed(connection):
        with suppress(TimeoutError):
            with suppress(ConnectionError):
                while connection.recv(1 << 16):
                    pass
            return True

    with serving_process(stack) as api, ExitStack() as sockets:
        busy = connect(api, sockets, b"")
        stalled = [connect(api, sockets, sent) for name, sent in STALLS.items() if name != "half a body"]
        dripping = connect(api, sockets, GET + b"X-Slow: ")
        for connection in (*stalled, dripping):
            connection.settimeout(0.1)
        for _ in range(60):
            with suppress(ConnectionError):
                dripping.sendall(b"a")
            busy.sendall(GET + b"\r\n")
            answer = b""
            while not answer.endswith(b"}"):
                answer += busy.recv(1 << 16) or pytest.fail("the busy connection was closed")
            if all([is_closed(connection) for connection in (*stalled, dripping)]):  # noqa: C419
                return
        pytest.fail("a stalled connection is still open")


def test_at_the_limit_one_who_never_reads_gives_way_and_one_who_waits_for_us_does_not():
    async def check():
        begun, finish = asyncio.Queue(), asyncio.Event()

        async def app(scope, receive, send):
            if scope["path"] == "/large":
                await Response(bytes(32 << 20))(scope, receive, send)
            begun.put_nowait(scope["path"])
            if scope["path"] == "/slow":
                await finish.wait()
                await Response()(scope, receive, send)

        async def ask(path):
            reader, writer = await asyncio.open_connection(*listener.getsockname())
            sockets.callback(writer.close)
            writer.write(GET.replace(b"/healthz", path) + b"\r\n")
            return reader

        server = uvicorn.Server(uvicorn.Config(app, log_config=None, lifespan="off", **bounded_connections(2)))
        with socket.create_server(("127.0.0.1", 0)) as listener, ExitStack() as sockets:
            serving, readers = asyncio.create_task(server.serve([listener])), []
            for path in (b"/slow", b"/large", b"/slow"):
                readers.append(await ask(path))
                await begun.get()
            assert b" 503 " in await (await ask(b"/slow")).readline()
            finish.set()
            assert [await reader.readline() for reader in readers[::2]] == [b"HTTP/1.1 200 OK\r\n"] * 2
            server.should_exit = True
            await serving

    asyncio.run(asyncio.wait_for(check(), 30))
