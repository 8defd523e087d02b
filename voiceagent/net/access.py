"""Where a server listens, and who may use it: anyone with its token; or, if it has none, programs on this machine."""

import hmac
import ipaddress
import os
import re
import socket
from collections.abc import Collection, Generator
from contextlib import contextmanager
from urllib.parse import unquote, urlsplit

import uvicorn
from starlette.datastructures import Headers
from starlette.requests import HTTPConnection
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from voiceagent.errors import BadInput, VoiceAgentError

TOKEN_ENV = "VOICEAGENT_TOKEN"
SECRET_PREFIX = "ek_"  # of a client secret: OpenAI's browser SDK takes no other
_KEY_PROTOCOL = "openai-insecure-api-key."
_MAX_REQUEST_HEAD_BYTES = 65_536
# Such as X-Forwarded-For, X-Real-IP, True-Client-IP, CF-Connecting-IPv6 and CloudFront-Viewer-Address.
_CLIENT_HEADER = re.compile(r".*(?:forwarded-for|(?:-|client|socket)ip(?:v6)?|-addr(?:ess)?)")
_FORWARDED_HEADERS = ("forwarded", "x-forwarded")
_FORWARDED_PARAMETER = re.compile(r"(?i)(?:^|[,;])\s*(for|host)\s*=([^,;]*)")


def token() -> str:
    return os.environ.get(TOKEN_ENV, "").strip()


def token_for(host: str) -> str:
    if not token() and not is_loopback(host):
        raise BadInput(f"--host {host} can be reached from other machines, so set {TOKEN_ENV} to a long random token.")
    return token()


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def listen(host: str, port: int) -> socket.socket:
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        raise VoiceAgentError(f"cannot listen on {host}, port {port}: {error.strerror}") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # its connections inherit this
    return listener


def address(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    return f"http://{f'[{host}]' if ':' in host else host}:{port}"


class Server(uvicorn.Server):
    """Leaves the signals to its caller, and finds a vanished client within 20 s."""

    def __init__(self, app: ASGIApp, longest_message: int) -> None:
        config = uvicorn.Config(
            app,
            log_level="warning",
            lifespan="off",
            http="h11",  # it limits the size of a request's head, and httptools does not
            h11_max_incomplete_event_size=_MAX_REQUEST_HEAD_BYTES,
            ws_max_size=longest_message,
            ws_ping_interval=10,
            ws_ping_timeout=10,
            ws_per_message_deflate=False,
            timeout_keep_alive=120,
            timeout_graceful_shutdown=1,
        )
        super().__init__(config)

    @contextmanager
    def capture_signals(self) -> Generator[None]:
        yield


def refusal(status: int, message: str, code: str | None = None) -> JSONResponse:
    """In OpenAI's shape, and with Deepgram's header."""
    error = {
        "message": message,
        "type": "invalid_request_error" if status < 500 else "server_error",
        "param": None,
        "code": code,
    }
    return JSONResponse({"error": error}, status, {"dg-error": ascii(message)[1:-1]})


def keys_of(connection: HTTPConnection) -> list[str]:
    """A browser cannot set a websocket's headers, so it offers its key as a subprotocol."""
    offered = [unquote(name.removeprefix(_KEY_PROTOCOL)) for name in connection.scope.get("subprotocols", ())]
    bearer = connection.headers.get("authorization", "").partition(" ")[2]
    return [bearer, unquote(bearer), *offered]  # a browser's header holds few characters


def check(connection: HTTPConnection, token: str, origins: Collection[str] = ()) -> JSONResponse | None:
    """The refusal, if there is one."""
    host, origin = connection.headers.get("host", ""), connection.headers.get("origin")
    if token:
        if not any(hmac.compare_digest(key.encode(), token.encode()) for key in keys_of(connection)):
            return refusal(401, f"the key must be {TOKEN_ENV}")
    elif not _is_local_request(connection):
        return refusal(403, f"without {TOKEN_ENV}, only programs and pages on this machine are served")
    own = origin is None or origin.partition("://")[2] == host or (not token and is_loopback(_host(origin)))
    return None if own or origin in origins else refusal(403, "pages from this origin are not served")


class Guard:
    def __init__(self, app: ASGIApp, token: str) -> None:
        self._app = app
        self._token = token

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        refused = scope["type"] != "lifespan" and check(HTTPConnection(scope), self._token)
        await (refused or self._app)(scope, receive, send)


def _is_local_request(connection: HTTPConnection) -> bool:
    """Return whether the peer, the `Host` header and every address that a proxy reports are loopback.

    A remote web page can reach loopback through a name that it controls, and a mounted app may listen anywhere.
    """
    peer = connection.client.host if connection.client else "::1"
    addresses = [peer, connection.headers.get("host", ""), *_get_forwarded_addresses(connection.headers)]
    return all(is_loopback(address) or is_loopback(_host(f"//{address}")) for address in addresses)


def _get_forwarded_addresses(headers: Headers) -> list[str]:
    """Return every client address and public host that proxies report, each possibly with a port.

    If a header shows that there is a proxy, and none names the client, the result includes "unknown", as in RFC 7239.
    """
    clients: list[str] = []
    hosts: list[str] = []
    is_proxied = False
    for raw_name, value in headers.items():
        name = raw_name.replace("_", "-")
        is_proxied |= name == "via" or "forwarded" in name
        if name in _FORWARDED_HEADERS:
            for parameter, address in _FORWARDED_PARAMETER.findall(value):
                (clients if parameter.lower() == "for" else hosts).append(address)
        elif name == "x-forwarded-host":
            hosts += value.split(",")
        elif _CLIENT_HEADER.fullmatch(name):
            clients += value.split(",")
    if is_proxied and not clients:
        clients.append("unknown")
    return [address.strip(' \t"') for address in clients + hosts]


def _host(url: str) -> str:
    try:
        return urlsplit(url).hostname or ""
    except ValueError:
        return ""
