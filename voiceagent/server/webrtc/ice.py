"""The STUN and TURN servers of a call, with the time-limited credentials of coturn's `use-auth-secret`."""

import base64
import hmac
import os
import secrets
import time

from voiceagent.errors import BadInput
from voiceagent.profile import Profile
from voiceagent.server.wire import Json

TURN_SECRET_ENV = "VOICEAGENT_TURN_SECRET"
_SPARE_S = 300  # for connecting, and for clocks that differ


class IceServers:
    def __init__(self, profile: Profile) -> None:
        self._settings = profile.webrtc
        self._secret = os.environ.get(TURN_SECRET_ENV, "").strip()
        # A relay is renewed with the same credentials for as long as the call lasts.
        self._lifetime_s = profile.serve.wait_s + 60 * profile.serve.max_minutes + _SPARE_S
        if self._settings.turn and not self._secret:
            raise BadInput(f"webrtc.turn lists a server, so set {TURN_SECRET_ENV} to its static-auth-secret.")

    def configuration(self) -> Json:
        """As a browser's `RTCPeerConnection` takes it."""
        servers: list[Json] = []
        if self._settings.stun:
            servers.append({"urls": self._settings.stun})
        if self._settings.turn:
            servers.append({"urls": self._settings.turn, **self._credentials()})
        return {"iceServers": servers, "iceTransportPolicy": "relay" if self._settings.relay_only else "all"}

    def _credentials(self) -> Json:
        username = f"{round(time.time() + self._lifetime_s)}:{secrets.token_hex(4)}"
        signature = hmac.digest(self._secret.encode(), username.encode(), "sha1")
        return {"username": username, "credential": base64.b64encode(signature).decode()}
