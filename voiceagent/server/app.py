"""The ASGI app that serves an agent, and its routes."""

from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager
from functools import partial
from pathlib import Path
from urllib.parse import parse_qsl

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route, WebSocketRoute
from starlette.types import Receive, Scope, Send
from starlette.websockets import WebSocket

from voiceagent.agent import Agent
from voiceagent.errors import BadInput, describe_exception, log
from voiceagent.net import access
from voiceagent.recording.folder import check_writable
from voiceagent.secret_masking import find_exception_secrets
from voiceagent.server import twilio
from voiceagent.server.bodies import json_object, read_body
from voiceagent.server.gate import Gate
from voiceagent.server.realtime.refusals import Refusal
from voiceagent.server.realtime.session import Session
from voiceagent.server.realtime.settings import LONGEST_REQUEST
from voiceagent.server.reception import Reception
from voiceagent.server.served_call import Dialect
from voiceagent.server.socket_link import SocketLink
from voiceagent.server.twilio_signature import AUTH_TOKEN_ENV, SHARED_KEY_ENV, is_signed
from voiceagent.server.webrtc.signalling import WebRtcRoutes
from voiceagent.server.wire import PastLimit, Wire

_PAGE = Path(__file__).with_name("page")
_PAGE_HEADERS = {"content-security-policy": "default-src 'self'; img-src data:; frame-ancestors 'self'"}
_PAGE_KINDS = {"html": "text/html", "js": "text/javascript", "css": "text/css"}
_LONGEST_FORM = 65_536


class App:
    """Serves `agent`, one conversation for each connection. With `record`, each becomes a recording in that folder.

    To mount it in another app, give that app `lifespan=app.lifespan`, which loads the models.
    """

    def __init__(self, agent: Agent, *, record: str | Path | None = None) -> None:
        folder = Path(record) if record else None
        if folder:
            check_writable(folder)
        elif agent.assembly.profile.serve.require_recording:
            raise BadInput("serve.require_recording is true, so give a directory with --record or App(record=...)")
        agent.assembly.has_guests = True
        self._agent = agent
        self._profile = profile = agent.assembly.profile
        self._gate = Gate(profile.serve)
        self._reception = Reception(agent.assembly, folder)
        self._webrtc = WebRtcRoutes(profile, self._gate, self._reception)
        self.slots = self._reception.slots  # internal
        self._routes = Starlette(
            routes=[
                *_page_routes(),
                Route("/health", self._report_health),
                Route("/ready", self._ready),
                Route("/metrics", self._show_metrics),
                Route("/v1/realtime", self._try_the_key),
                WebSocketRoute("/v1/realtime", self._realtime),
                Route("/v1/realtime/client_secrets", self._issue_secret, methods=["POST"]),
                *self._webrtc.routes,
                Route("/twilio/voice", self._ring, methods=["POST"]),
                WebSocketRoute("/twilio/stream", self._phone),
            ],
            exception_handlers=dict.fromkeys((HTTPException, PastLimit, Refusal), _refuse),
            lifespan=self.lifespan,
        )

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await self._routes(scope, receive, send)

    @asynccontextmanager
    async def lifespan(self, _: object = None) -> AsyncIterator[None]:
        """Loads the agent's models, and answers calls until it is left."""
        async with self._agent:
            await self._reception.open()
            try:
                yield
            except BaseException as error:
                cause = find_exception_secrets(error).mask_error_text(describe_exception(error))
                log.error("The server takes no more calls, because its lifespan was ended by %s", cause)
                raise
            finally:
                self._reception.close()
                await self._webrtc.close()

    async def drain(self, seconds: float | None = None) -> None:
        """Turn new callers away, and give the others `seconds`, or the profile's `serve.drain_s`, to finish."""
        await self._reception.drain(self._profile.serve.drain_s if seconds is None else seconds)

    async def _report_health(self, request: Request) -> Response:
        is_alive = self._reception.is_alive
        return JSONResponse({"alive": is_alive}, 200 if is_alive else 503)

    async def _ready(self, request: Request) -> Response:
        recording_status = "off"
        if recording := self._reception.recording:
            await recording.probe_directory()
            recording_status = "failing" if recording.is_failing else "ok"
        why = self._reception.unavailable(may_wait=False)
        body = {"ready": not why, "reason": why and why.code, "recording": recording_status}
        return JSONResponse(body, 503 if why else 200)

    async def _show_metrics(self, request: Request) -> Response:
        refused = self._gate.check_owner(request)
        return refused or Response(self._reception.metrics.text(), media_type="text/plain; version=0.0.4")

    async def _try_the_key(self, request: Request) -> Response:
        """A browser is not told why a websocket was refused, so the page asks here."""
        return self._gate.check_caller(request) or Response(status_code=204)

    async def _issue_secret(self, request: Request) -> Response:
        if refused := self._gate.check_owner(request):
            return refused
        order = json_object(await read_body(request, LONGEST_REQUEST), "the body")
        return JSONResponse(self._gate.issue_secret(order))

    async def _realtime(self, socket: WebSocket) -> None:
        if refused := self._gate.check_caller(socket):
            return await self._deny(socket, refused)
        offered = socket.scope.get("subprotocols", ())
        await socket.accept("realtime" if "realtime" in offered else None)
        wire = Wire(SocketLink(socket))
        if not await self._turn_away(wire, Session):
            dialect = partial(Session, parameters=socket.query_params, permissions=self._gate.get_permissions(socket))
            hold = self._reception.admit(wire, dialect)
            await hold()

    async def _ring(self, request: Request) -> Response:
        body = await read_body(request, _LONGEST_FORM)
        fields = parse_qsl(body.decode(errors="replace"), keep_blank_values=True)
        if not is_signed(request, fields):
            return _unsigned()
        await self._reception.check_required_recording()
        if why := self._reception.unavailable():
            self._reception.count_refusal(why.code)
        return Response(twilio.BUSY if why else twilio.answer(request, dict(fields)), media_type="text/xml")

    async def _phone(self, socket: WebSocket) -> None:
        if not is_signed(socket):
            return await self._deny(socket, _unsigned())
        await socket.accept()
        wire = Wire(SocketLink(socket))
        if not await self._turn_away(wire, twilio.Twilio):
            hold = self._reception.admit(wire, twilio.Twilio)
            await hold()

    async def _deny(self, socket: WebSocket, response: Response) -> None:
        self._reception.count_refusal("not_allowed")
        can_say_why = "websocket.http.response" in socket.scope.get("extensions", {})
        await (socket.send_denial_response(response) if can_say_why else socket.close(1008))

    async def _turn_away(self, wire: Wire, dialect: type[Dialect]) -> bool:
        await self._reception.check_required_recording()
        if why := self._reception.unavailable():
            self._reception.count_refusal(why.code)
            await wire.close(why, dialect.farewell(why))
        return bool(why)


async def _refuse(request: Request, error: Exception) -> Response:
    match error:
        case HTTPException(status_code=status, detail=message):
            response = access.refusal(status, message)
            response.headers.update(error.headers or {})
            return response
        case PastLimit(code=code):
            return access.refusal(503, str(error), code)
    code, message, *_ = error.args
    return access.refusal(400, message, code)


def _page_routes() -> Iterator[Route]:
    async def show(content: bytes, kind: str, request: Request) -> Response:
        return Response(content, headers=_PAGE_HEADERS, media_type=kind)

    for suffix, kind in _PAGE_KINDS.items():
        for file in _PAGE.glob(f"*.{suffix}"):
            yield Route(f"/{file.name}".removesuffix("index.html"), partial(show, file.read_bytes(), kind))


def _unsigned() -> Response:
    return access.refusal(403, f"the request is not signed with the server's {AUTH_TOKEN_ENV} or {SHARED_KEY_ENV}")
