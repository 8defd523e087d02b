"""An HTTP client that has its connection open before it is needed."""

from collections.abc import AsyncIterator, Iterator, Mapping
from contextlib import asynccontextmanager, contextmanager, suppress
from typing import Any

import anyio
import httpx2

from voiceagent.errors import VoiceAgentError
from voiceagent.net import trace
from voiceagent.net.endpoint import Endpoint

_TOUCH_EVERY_S = 45  # most servers close a connection that has been idle for a minute
_CONNECT_S = 10
_STEPS = {"connection.connect_tcp": "connect_s", "connection.start_tls": "tls_s"}


class Http:
    spare = 0  # connections that are known to be open: the pool does not tell

    def __init__(self, endpoint: Endpoint, headers: Mapping[str, str], free_url: str) -> None:
        """A GET of `free_url` costs nothing."""
        self.endpoint = endpoint
        self.client = httpx2.AsyncClient(
            headers=headers,
            timeout=None,  # each stage has its own deadline
            limits=httpx2.Limits(max_connections=None, max_keepalive_connections=32, keepalive_expiry=600),
            trust_env=endpoint.may_use_proxy,
            verify=endpoint.new_tls_context() or True,
            event_hooks={"request": [_stamp_connecting], "response": [_stamp_response]},
        )
        self._free_url = free_url
        self._free_answer: httpx2.Response | None = None
        self._idle: anyio.CancelScope | None = None

    async def open(self) -> None:
        with self.explained(), anyio.move_on_after(_CONNECT_S):
            self._free_answer = answer = await self.client.get(self._free_url)
            # Any other answer shows a connection. A key may be right and yet lack the scope for this route.
            if answer.status_code == 401 and "scope" not in answer.text:
                raise self.endpoint.refusal(401, "")
            return
        raise self.endpoint.unreachable("")

    async def get(self, url: str) -> httpx2.Response:
        with self.explained():
            return await self.client.get(url, timeout=_CONNECT_S)

    async def look_up(self, url: str) -> Any:
        """The JSON there, or None: a server may lack the route, and a key the right to read it."""
        with suppress(VoiceAgentError, ValueError):
            answer = (url == self._free_url and self._free_answer) or await self.get(url)
            return answer.json() if answer.is_success else None
        return None

    async def keep_warm(self) -> None:
        while not self.endpoint.key_refused:
            with anyio.move_on_after(_TOUCH_EVERY_S) as self._idle:
                await anyio.sleep_forever()
            with suppress(VoiceAgentError):  # a real request will report it
                await self.open()

    async def aclose(self) -> None:
        await self.client.aclose()

    @asynccontextmanager
    async def post(self, url: str, body: Mapping[str, Any]) -> AsyncIterator[httpx2.Response]:
        with self.explained():
            response = await self.client.send(self.client.build_request("POST", url, json=body), stream=True)
            try:
                if response.status_code != 200:
                    detail = (await anext(response.aiter_bytes(), b"")).decode(errors="replace")
                    raise self.endpoint.refusal(response.status_code, detail, response.headers)
                yield response
            finally:
                with anyio.move_on_after(1, shield=True):  # hanging up is what stops the server
                    await response.aclose()

    def check_event_stream(self, response: httpx2.Response) -> None:
        """Raise `Refused` unless `response` has server-sent events. Some servers answer any path with a page."""
        if "text/event-stream" not in (content_type := response.headers.get("content-type", "no content type")):
            raise self.endpoint.build_route_error(f"sent {content_type}, expected text/event-stream")

    @contextmanager
    def explained(self) -> Iterator[None]:
        """Around a request: its failures become ours."""
        self.endpoint.check_key()
        try:
            yield
        except VoiceAgentError:
            raise
        except Exception as error:
            if isinstance(cause := error.__cause__, httpx2.ConnectError) or isinstance(error, httpx2.ConnectError):
                raise self.endpoint.unreachable(cause or error) from None
            raise self.endpoint.failure(error) from None
        except BaseException:
            if self._idle:  # a cancelled request takes its connection with it, so open another now
                self._idle.cancel()
            raise


async def _stamp_connecting(request: httpx2.Request) -> None:
    began = 0.0

    async def on_step(name: str, _: object) -> None:
        nonlocal began
        step, _, edge = name.rpartition(".")
        if step in _STEPS and edge == "started":
            began = anyio.current_time()
            trace.note(connection_reused=False)
            trace.note_host(request.url.host)
        elif step in _STEPS:
            trace.spend(_STEPS[step], anyio.current_time() - began)

    trace.note(connection_reused=True)
    request.extensions["trace"] = on_step


async def _stamp_response(response: httpx2.Response) -> None:
    trace.note(headers=anyio.current_time(), status=response.status_code)
    trace.note_id(response.headers)
    trace.note_timing(response.headers)
    if stream := response.extensions.get("network_stream"):
        trace.note_connection(stream.get_extra_info)
