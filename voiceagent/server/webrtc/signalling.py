"""The HTTP side of a call over WebRTC."""

from collections.abc import Awaitable, Callable
from functools import partial
from typing import TYPE_CHECKING

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from voiceagent.errors import BadInput, VoiceAgentError
from voiceagent.profile import Profile
from voiceagent.server.bodies import json_object, read_body
from voiceagent.server.gate import Gate
from voiceagent.server.realtime.refusals import storable
from voiceagent.server.realtime.session import Session
from voiceagent.server.realtime.settings import LONGEST_REQUEST, Settings
from voiceagent.server.reception import Reception
from voiceagent.server.webrtc.offer import read_offer
from voiceagent.server.webrtc.switchboard import Switchboard, why_no_webrtc
from voiceagent.server.wire import Wire

if TYPE_CHECKING:
    from voiceagent.server.webrtc.peer import Peer


class WebRtcRoutes:
    def __init__(self, profile: Profile, gate: Gate, reception: Reception) -> None:
        self._gate = gate
        self._reception = reception
        self._why_not = why_no_webrtc(profile)
        self._switchboard = None if self._why_not else Switchboard(profile)
        route = partial(Route, middleware=gate.cors)
        self.routes = [
            route("/v1/realtime/ice", self._show_ice, methods=["GET", "OPTIONS"]),
            route("/v1/realtime/calls", self._call, methods=["POST", "OPTIONS"]),
            route("/v1/realtime/calls/{id}/hangup", self._hang_up, methods=["POST", "OPTIONS"]),
        ]

    async def close(self) -> None:
        if self._switchboard:
            await self._switchboard.close()

    async def _show_ice(self, request: Request) -> Response:
        if refused := self._gate.check_caller(request):
            return refused
        return JSONResponse(self._board().ice.configuration(), headers={"cache-control": "no-store"})

    async def _call(self, request: Request) -> Response:
        def admit(peer: Peer) -> Callable[[], Awaitable[None]]:
            self._reception.demand_room()  # again, since answering takes time
            wire = Wire(peer, [{"type": "session.update", "session": session}] if session else [])
            dialect = partial(Session, parameters=request.query_params, permissions=permissions, track=peer.playout)
            return self._reception.admit(wire, dialect)

        if refused := self._gate.check_caller(request):
            self._reception.count_refusal("not_allowed")
            return refused
        board, permissions = self._board(), self._gate.get_permissions(request)
        body = await read_body(request, LONGEST_REQUEST)
        try:
            offer = read_offer(request.headers.get("content-type", ""), body)
            session = json_object(offer.session, "the form's field session")
            permissions.update_settings(Settings(), storable(session))
            await self._reception.check_required_recording()
            self._reception.demand_room()
            id, answer = await board.answer(offer.sdp, admit)
        except VoiceAgentError as error:
            raise HTTPException(400 if isinstance(error, BadInput) else 502, str(error)) from None
        return Response(answer, 201, {"location": f"{request.url.path}/{id}"}, "application/sdp")

    async def _hang_up(self, request: Request) -> Response:
        if refused := self._gate.check_caller(request, has_a_call=True):
            return refused
        if not self._board().hang_up(request.path_params["id"]):
            raise HTTPException(404, "this worker holds no such call")
        return Response()

    def _board(self) -> Switchboard:
        if not self._switchboard:
            raise HTTPException(501, self._why_not)
        return self._switchboard
