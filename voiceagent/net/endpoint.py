"""Where a remote provider is, its key, and what its refusals mean. No message made here holds the key."""

import itertools
import os
import re
import ssl
from collections.abc import Mapping
from urllib.parse import urlsplit

import httpx2

from voiceagent.errors import BadInput, Busy, Gone, Invalid, Refused, VoiceAgentError, WrongKey
from voiceagent.net import trace
from voiceagent.profile import Service

LOOPBACK = ("127.0.0.1", "localhost", "::1")
_LONGEST_CAUSE = 300
_LONGEST_DETAIL = 2000
_SHORTEST_KEY = 16  # people give a server that checks none a word such as "none"
_MIN_NON_WORD_KEY_LENGTH = 8
_UNKNOWN_ROUTE_STATUSES = (404, 405, 501)
_REQUEST_PATH = re.compile(r"""(?:https?:/|(?<![\w.-]))/[^\s"'<>`]*""")
# How servers say that they lack a {0}. That a model does not support some option is another matter.
_LACKS = (
    r"(no such|unknown|invalid|unsupported|unrecognized|not a valid|access to( the requested)?)[ _]{0}(_id)?\b"
    r"|(?<![a-z]){0}(?:(?!\. ).){{0,100}}?(not.?found|not.exist|no longer (available|exists)"
    r"|decommissioned|sunset|retired|has been (deprecated|removed))"
    r"|\b{0}(_not_available| (id|identifier|name) is invalid)"
    r"|\b(loc|param)\W+(body\W+)?{0}\b"
)
_SIGNS_OF_GONE = {
    "voice": re.compile(_LACKS.format("voice") + "|library voices|voice_model_mismatch", re.IGNORECASE),
    "model": re.compile(_LACKS.format("model") + "|DeploymentNotFound|not_found_error.*model", re.IGNORECASE),
}


class Endpoint:
    """The variable `vendor_key_env` is read only for the vendor's own service, or if `api_key_env` names it."""

    def __init__(self, settings: Service, vendor_url: str, vendor_key_env: str, key: str = "") -> None:
        self._settings = settings
        self.url = re.sub("^ws", "http", settings.base_url or vendor_url).rstrip("/")
        self.origin = re.sub(r"/v[12](/.*)?$", "", self.url)  # people paste the address with or without its path
        self.is_vendor = _is_vendor_url(self.url, vendor_url)
        # A proxy named in the environment must not carry a conversation that was meant to stay here.
        self.may_use_proxy = urlsplit(self.url).hostname not in LOOPBACK
        self._vendor_key_env = vendor_key_env
        self._key_env = settings.api_key_env or (vendor_key_env if self.is_vendor else "")
        # Whether the vendor's other variables, such as an organisation's ID, may be sent here too.
        self.gets_vendor_credentials = self.is_vendor or self._key_env == vendor_key_env
        self.key = key or _read_key(self._key_env)
        if self.is_vendor and not self.key:
            raise BadInput(f"Set {self._key_env} to use {self.origin}, or point base_url at your own server.")
        if not re.fullmatch(r"[!-~]*", self.key):
            raise BadInput(f"{self._key_env} holds a space or a character that no key has.")
        for name in (self._key_env, vendor_key_env):
            if len(secret := _read_key(name)) >= _SHORTEST_KEY and secret in str(settings.extra):
                raise BadInput(f"{settings.stage}.extra holds the key from {name}, and profiles are recorded.")
        self._has_key = bool(self.key)
        self.key = self.key or "no-key-was-set"
        self.key_refused = False

    def new_tls_context(self) -> ssl.SSLContext | None:
        """With the system's roots. It is slow to make, and one that HTTP has used offers HTTP's protocols."""
        try:
            return httpx2.create_ssl_context() if self.url.startswith("https") else None
        except OSError as error:
            raise BadInput(f"The certificates that SSL_CERT_FILE names cannot be read: {error}") from None

    def check_key(self) -> None:
        """A refused key is never sent again."""
        if self.key_refused:
            raise WrongKey(self._describe_key_refusal())

    def _describe_key_refusal(self) -> str:
        """Return the cause of a 401, with the variable or setting to change."""
        setting = f"{self._settings.stage}.api_key_env"
        if self._has_key:
            return f"{self.origin} refused the key; check {self._key_env}"
        if self._key_env:
            return f"{self.origin} requires a key; set {self._key_env}, which {setting} names"
        return (
            f"{self.origin} requires a key; set {setting} to the name of the variable that holds it."
            f" Without that setting, {self._vendor_key_env} is sent only to the vendor's own service"
        )

    def refusal(self, status: int, detail: object, headers: Mapping[str, str] | None = None) -> VoiceAgentError:
        trace.note(status=status)
        self.key_refused |= status == 401
        self.check_key()
        message = self._safe(f"answered {status}: {detail}")
        is_unknown_route = status < 400 or status in _UNKNOWN_ROUTE_STATUSES
        is_transient = status in (408, 409, 429) or (status >= 500 and not is_unknown_route)
        if is_transient and "insufficient_quota" not in message:
            return Busy(message, _retry_after(headers or {}))
        said = self._mask_key(str(detail))[:_LONGEST_DETAIL]
        cause = remove_paths(said)
        if named := [name for name in self._settings.extra if _mentions(cause, name)]:
            message = f"{self._settings.stage}.extra.{named[0]}: {message}"
        elif key := self._lacking(status, cause):
            return self.gone(key, message)
        elif is_unknown_route:
            return self.build_route_error(f"answered {status}: {detail}")
        elif status == 403 and not self._has_key:
            message = f"{message}; if it requires a key, set {self._settings.stage}.api_key_env"
        return Invalid(message, said) if status in (400, 422) else Refused(message)

    def build_handshake_error(self) -> WrongKey:
        """Return the error for a bare 403, which ASGI servers give both for a wrong key and for an unknown route."""
        trace.note(status=401)
        self.key_refused = True
        other_cause = f". Or {self._settings.stage}.base_url has a wrong path" if self._has_custom_url else ""
        return WrongKey(self._describe_key_refusal() + other_cause)

    def build_route_error(self, cause: str) -> Refused:
        """Return the error for an answer that is not this API's. It names `base_url` if the user has set that."""
        if not self._has_custom_url:
            return Refused(self._safe(cause))
        settings = self._settings
        suffix_hint = ", which usually ends in /v1" if settings.provider == "openai" else ""
        advice = f"check that {settings.base_url} is the API's address{suffix_hint}"
        return Refused(f"{settings.stage}.base_url: {self._safe(cause)}; {advice}")

    @property
    def _has_custom_url(self) -> bool:
        return bool(self._settings.base_url) and self._settings.provider != "local"

    def _lacking(self, status: int, said: str) -> str | None:
        names = {key: getattr(self._settings, key) for key in _SIGNS_OF_GONE if hasattr(self._settings, key)}
        worded = (key for key in names if _SIGNS_OF_GONE[key].search(said))
        not_found = (key for key, name in names.items() if status == 404 and name and _mentions(said, name))
        return next(itertools.chain(worded, not_found), None)

    def gone(self, key: str, cause: str) -> Gone:
        """`key` is "model" or "voice"."""
        name = getattr(self._settings, key)
        subject = repr(name) if name else f"the {key}"
        return Gone(f"{self._settings.stage}.{key}: {subject} is not available; name another. {cause}")

    def failure(self, cause: object) -> VoiceAgentError:
        return VoiceAgentError(self._safe(f"broke off: {str(cause) or type(cause).__name__}"))

    def unreachable(self, cause: object) -> VoiceAgentError:
        if _is_untrusted(cause):
            advice = "add its issuer to the system's roots, or name it in SSL_CERT_FILE"
            return Refused(f"{self._safe(f'has a certificate that is not trusted ({cause})')}; {advice}")
        message = self._safe(f"cannot be reached ({str(cause) or 'no answer'}); is the server running?")
        return VoiceAgentError(f"{message} Check {self._settings.stage}.base_url" if self._has_custom_url else message)

    def _safe(self, text: str) -> str:
        return f"{self.origin} {' '.join(self._mask_key(text).split())[:_LONGEST_CAUSE]}"

    def _mask_key(self, text: str) -> str:
        """Hide the key in `text`, unless it is a dummy such as "x" or "none", which ordinary words may contain."""
        min_length = _SHORTEST_KEY if self.key.isalpha() else _MIN_NON_WORD_KEY_LENGTH
        return text.replace(self.key, "[key]") if len(self.key) >= min_length else text


def remove_paths(text: str) -> str:
    """Remove URLs and paths from a server's error. An echoed request would seem to name its model or voice."""
    return _REQUEST_PATH.sub("", text)


def _read_key(variable_name: str) -> str:
    return os.environ.get(variable_name, "").strip()


def _is_vendor_url(url: str, vendor_url: str) -> bool:
    """Return whether `url` uses TLS and is `vendor_url`'s host or a regional one, as api.eu.deepgram.com is."""
    domain = (urlsplit(vendor_url).hostname or "").removeprefix("api.")
    parts, labels = urlsplit(url), r"([a-z0-9-]+\.)*"
    host_pattern = rf"{labels}api\.{labels}{re.escape(domain)}"
    return parts.scheme == "https" and bool(re.fullmatch(host_pattern, parts.hostname or ""))


def _mentions(said: str, name: str) -> bool:
    return bool(re.search(rf"\b{re.escape(name)}\b", said))


def _is_untrusted(cause: object) -> bool:
    while isinstance(cause, BaseException) and not isinstance(cause, ssl.SSLCertVerificationError):
        cause = cause.__cause__ or cause.__context__
    return isinstance(cause, ssl.SSLCertVerificationError)


def _retry_after(headers: Mapping[str, str]) -> float:
    for name, unit in (("retry-after-ms", 0.001), ("retry-after", 1)):
        if re.fullmatch(r"\d+(\.\d+)?", value := headers.get(name, "")):
            return float(value) * unit
    return 0
