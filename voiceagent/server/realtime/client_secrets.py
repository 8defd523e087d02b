"""Short-lived keys that a backend asks for and gives to a page, which then never holds the server's token.

A secret is signed with the token and holds all that there is to know of it, so any worker with that token accepts it.
"""

import base64
import hmac
import json
import time
import zlib
from typing import Annotated, Literal, NamedTuple

from pydantic import Field, StrictBool, TypeAdapter

from voiceagent.net.access import SECRET_PREFIX
from voiceagent.profile import Serve
from voiceagent.server.identity import MAX_PARAMETER_CHARS, MAX_PARAMETER_COUNT, contains_credential
from voiceagent.server.realtime.items import new_id
from voiceagent.server.realtime.refusals import Refusal, storable, validated
from voiceagent.server.realtime.settings import LONGEST_REQUEST, Fields, Settings
from voiceagent.server.wire import Json

_LONGEST = 6000  # proxies allow a header 8 kB

_CallerText = Annotated[str, Field(max_length=MAX_PARAMETER_CHARS)]


class _Lifetime(Fields):
    anchor: Literal["created_at"] = "created_at"
    seconds: int = Field(default=600, ge=10, le=7200)


class _Order(Fields):
    expires_after: _Lifetime = _Lifetime()
    session: Json = Field(default_factory=dict)
    caller: dict[_CallerText, _CallerText] = Field(default_factory=dict, max_length=MAX_PARAMETER_COUNT)
    client_instructions: StrictBool | None = None
    client_tools: StrictBool | None = None


class Grant(NamedTuple):
    """The signed content of a client secret. For a permission that is None, the profile decides."""

    expires_at: int
    session: Json  # settings for its calls
    caller: dict[str, str] = {}  # noqa: RUF012
    client_instructions: bool | None = None
    client_tools: bool | None = None


_GRANT_ADAPTER = TypeAdapter(Grant)


def issue(body: Json, token: str, profile: Serve) -> Json:
    """Return the response to a request for a client secret, or raise `Refusal` if part of it could not hold."""
    order = validated(_Order, storable(body), "body")
    settings = Settings().updated(order.session)
    if any(contains_credential(name, value) for name, value in order.caller.items()):
        raise Refusal("invalid_value", "caller must not contain a token or a secret, because it is recorded.", "caller")
    for permission in ("client_instructions", "client_tools"):
        if getattr(order, permission) and getattr(profile, permission) is False:
            raise Refusal("invalid_value", f"{permission} cannot be true: serve.{permission} is false.", permission)
    expires_at = round(time.time()) + order.expires_after.seconds
    grant = Grant(expires_at, order.session, order.caller, order.client_instructions, order.client_tools)
    packed = _encoded(zlib.compress(json.dumps(grant, separators=(",", ":"), ensure_ascii=False).encode()))
    value = f"{SECRET_PREFIX}{packed}.{_signature(packed, token)}"
    if len(value) > _LONGEST:
        cause = f"The session and caller do not fit in a client secret of {_LONGEST} characters"
        raise Refusal("invalid_value", f"{cause}: give long instructions to the Agent.", "session")
    return {"value": value, "expires_at": grant.expires_at, "session": settings.shown(new_id("sess"))}


def grant_in(key: str, token: str) -> Grant | None:
    """None unless `key` is a secret that was issued with `token`. It may have expired."""
    packed, _, signature = key.removeprefix(SECRET_PREFIX).partition(".")
    if len(key) > _LONGEST or not hmac.compare_digest(signature.encode(), _signature(packed, token).encode()):
        return None
    try:
        content = zlib.decompressobj().decompress(base64.urlsafe_b64decode(f"{packed}=="), 2 * LONGEST_REQUEST)
        return _GRANT_ADAPTER.validate_json(content)
    except ValueError, zlib.error:  # with no token, any local program can compute a valid signature
        return None


def _signature(packed: str, token: str) -> str:
    return _encoded(hmac.digest(token.encode(), f"client secret {packed}".encode(), "sha256"))


def _encoded(data: bytes) -> str:
    """Encode `data` as unpadded URL-safe base64, which is valid in a websocket subprotocol's name."""
    return base64.urlsafe_b64encode(data).decode().rstrip("=")
