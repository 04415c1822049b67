"""Who may do what. With API keys, a key decides. Without them, only programs on this machine and our own pages may.

Every path under /v1/ needs at least a read key. A route or router that writes, or that shows users' data, adds
`dependencies=[ADMIN_ONLY]`.
"""

import hashlib
import hmac
import ipaddress
from collections.abc import Mapping
from enum import IntEnum
from functools import lru_cache
from urllib.parse import urlsplit

from fastapi import Depends, HTTPException, Request
from fastapi.security import APIKeyHeader, HTTPBearer
from starlette.types import Scope

from stream_rec.config.serving import ServingSettings
from stream_rec.errors import StreamRecError

API_PREFIX = "/v1/"
KEY_SCHEMES = [Depends(HTTPBearer(auto_error=False)), Depends(APIKeyHeader(name="X-API-Key", auto_error=False))]
"""These only tell /docs how to send a key."""


class Role(IntEnum):
    NOBODY = 0
    READER = 1
    ADMIN = 2


class Access:
    def __init__(self, settings: ServingSettings) -> None:
        keys = [(key, Role.READER) for key in settings.read_keys] + [(key, Role.ADMIN) for key in settings.admin_keys]
        self._roles = [(_digest(key.get_secret_value().encode()), role) for key, role in keys]
        self.has_keys = bool(keys)
        if not keys and not _is_loopback(settings.host):
            raise StreamRecError(
                f"Listening on {settings.host or 'every address'} needs API keys. "
                "Set STREAM_REC_ADMIN_KEYS and STREAM_REC_READ_KEYS, or listen on 127.0.0.1."
            )

    def admit(self, scope: Scope, headers: Mapping[bytes, bytes]) -> None:
        """Note the caller's role in the scope, or raise `HTTPException`."""
        if not self.has_keys:
            _refuse_other_origins(scope, headers)
            scope["role"] = Role.ADMIN
            return
        scope["role"] = self._role_of(_given_key(headers))
        if scope["role"] is Role.NOBODY and scope["path"].startswith(API_PREFIX):
            raise _no_key()

    def _role_of(self, key: bytes) -> Role:
        # Digests are of one length and all are compared, so the time taken tells nothing of any key.
        given = _digest(key)
        return Role(max(role * hmac.compare_digest(given, digest) for digest, role in self._roles))


def require_admin(scope: Scope) -> None:
    if scope["role"] is Role.NOBODY:
        raise _no_key()
    if scope["role"] is not Role.ADMIN:
        raise HTTPException(403, "This needs an admin key, since it writes or shows users' data.")


async def _admin_only(request: Request) -> None:
    require_admin(request.scope)


ADMIN_ONLY = Depends(_admin_only)


def _no_key() -> HTTPException:
    cause = "Send a valid API key, as `Authorization: Bearer KEY` or `X-API-Key: KEY`."
    return HTTPException(401, cause, {"WWW-Authenticate": "Bearer"})


def _digest(key: bytes) -> bytes:
    return hashlib.sha256(key).digest()


def _given_key(headers: Mapping[bytes, bytes]) -> bytes:
    scheme, _, token = headers.get(b"authorization", b"").partition(b" ")
    return headers.get(b"x-api-key") or (token.strip() if scheme.lower() == b"bearer" else b"")


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


@lru_cache(maxsize=16)
def _names_this_machine(host_header: bytes) -> bool:
    try:
        return _is_loopback(urlsplit(f"//{host_header.decode()}").hostname or "")
    except ValueError:
        return False


def _refuse_other_origins(scope: Scope, headers: Mapping[bytes, bytes]) -> None:
    """Browsers say where a request comes from, and a page cannot forge that. Other programs say nothing."""
    host = headers.get(b"host", b"localhost")
    if not _names_this_machine(host):  # Another site's name that resolves to us: DNS rebinding.
        raise HTTPException(403, "Without API keys, the Host header must be localhost or a loopback address.")
    origin = headers.get(b"origin")
    ours = origin is None or origin.partition(b"://")[2] == host
    if ours and headers.get(b"sec-fetch-site", b"none") in (b"none", b"same-origin"):
        return
    follows_a_link = scope["method"] == "GET" and headers.get(b"sec-fetch-dest") == b"document"
    if not follows_a_link or scope["path"].startswith(API_PREFIX):
        raise HTTPException(403, "Without API keys, a page from another origin may not call this service.")
