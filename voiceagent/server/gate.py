"""Who may call: whoever has the server's token, or a client secret that was issued with it."""

import time

from starlette.middleware import Middleware
from starlette.middleware.cors import CORSMiddleware
from starlette.requests import HTTPConnection
from starlette.responses import Response

from voiceagent.net import access
from voiceagent.profile import Serve
from voiceagent.server.realtime import client_secrets
from voiceagent.server.realtime.permissions import Permissions
from voiceagent.server.wire import Json

_LOOPBACK_ORIGIN = r"https?://(localhost|127(\.\d+){3}|\[::1\])(:\d+)?"


class Gate:
    """Its checks give the refusal, if there is one."""

    def __init__(self, profile: Serve) -> None:
        self._token = access.token()
        self._profile = profile
        self._origins = profile.origins

    @property
    def cors(self) -> list[Middleware]:
        """Lets the pages that may call read the answers."""
        allowing = Middleware(
            CORSMiddleware,
            allow_origins=list(self._origins),
            allow_origin_regex=None if self._token else _LOOPBACK_ORIGIN,
            allow_methods=["GET", "POST"],
            allow_headers=["*"],
            expose_headers=["location"],
        )
        return [allowing]

    def check_owner(self, connection: HTTPConnection) -> Response | None:
        return access.check(connection, self._token, self._origins)

    def check_caller(self, connection: HTTPConnection, has_a_call: bool = False) -> Response | None:
        """A call may outlast the secret that began it."""
        secret, grant = self._secret_of(connection)
        if not grant:
            return self.check_owner(connection)
        if grant.expires_at < time.time() and not has_a_call:
            return access.refusal(401, "the client secret has expired", "client_secret_expired")
        return access.check(connection, self._token and secret, self._origins)

    def issue_secret(self, order: Json) -> Json:
        return client_secrets.issue(order, self._token, self._profile)

    def get_permissions(self, connection: HTTPConnection) -> Permissions:
        """Return the permissions of a connection that has passed `check_caller`."""
        _, grant = self._secret_of(connection)
        return Permissions(self._profile, grant)

    def _secret_of(self, connection: HTTPConnection) -> tuple[str, client_secrets.Grant | None]:
        for key in access.keys_of(connection):
            if grant := client_secrets.grant_in(key, self._token):
                return key, grant
        return "", None
