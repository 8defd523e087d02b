"""Filters the parameters that become `conversation.caller` and `conversation.query_params`."""

import itertools
import os
import re
from collections.abc import Mapping
from urllib.parse import unquote

from voiceagent.net import access
from voiceagent.server.twilio_signature import AUTH_TOKEN_ENV, SHARED_KEY_ENV

MAX_PARAMETER_COUNT = 32
MAX_PARAMETER_CHARS = 500  # of a name, and of a value
_EXCLUDED_NAME = re.compile(r"(?i)voiceagent|model|authorization|.*(?:key|token|secret|password)")
_CLIENT_SECRET = re.compile(rf"\b{access.SECRET_PREFIX}|{access.SECRET_PREFIX}eJ")  # "eJ" is zlib's header
_CREDENTIAL_VARIABLES = (access.TOKEN_ENV, AUTH_TOKEN_ENV, SHARED_KEY_ENV)


def filter_parameters(parameters: Mapping[str, object]) -> dict[str, str]:
    """Return the string parameters within the size limits, without credentials, because they are recorded."""
    accepted = (
        (_truncate_text(name), _truncate_text(value))
        for name, value in parameters.items()
        if isinstance(value, str) and not _EXCLUDED_NAME.fullmatch(name) and not contains_credential(name, value)
    )
    return dict(itertools.islice(accepted, MAX_PARAMETER_COUNT))


def contains_credential(name: str, value: str) -> bool:
    """Return whether a parameter contains a client secret or one of the server's credentials."""
    credentials = [_normalize_text(os.environ.get(variable, "").strip()) for variable in _CREDENTIAL_VARIABLES]
    text = _normalize_text(f"{name}={value}")
    return bool(_CLIENT_SECRET.search(text)) or any(credential in text for credential in credentials if credential)


def _normalize_text(text: str) -> str:
    """Undo URL encoding, which a nested URL still has, and which turns an unescaped `+` into a space."""
    return unquote(text).replace("+", " ")


def _truncate_text(text: str) -> str:
    return text[:MAX_PARAMETER_CHARS].encode(errors="replace").decode()
