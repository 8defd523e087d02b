"""Replaces secrets in text with `[hidden]`.

A secret is recognised in two ways. Its value is known, from a variable or setting whose name denotes a secret. Or the
text itself marks it: by its position in a URL, by a name before it, or by the shape of a generated key.
"""

import base64
import os
import re
import traceback
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice, pairwise
from types import ModuleType
from typing import Any
from urllib.parse import parse_qsl, quote, unquote, urlsplit

type NamedValue = tuple[str, str]

HIDDEN = "[hidden]"

_MIN_SECRET_CHARS = 4  # a shorter value would match all over
_MAX_SECRET_CHARS = 8192
_MAX_ERROR_CHARS = 32_000  # the patterns run on an event loop
_MAX_SCAN_DEPTH = 3  # as in `conversation.data["token"]`
_MAX_SCANNED_VALUES = 20_000
_MAX_SCANNED_MEMBERS = 1000  # of one object

_SECRET_WORD = (
    r"(?:token|secret|pass(?:word|wd|phrase|code)|authorization|bearer|credentials?|cookie"
    r"|(?:api|access|account|auth|client|encryption|license|private|secret|signing)[ _-]?key)"
)
_AMBIGUOUS_WORD = r"(?:key|auth|sig(?:nature)?|(?<![a-z])(?:pass|pwd?|pin))"
# These match a name in snake case, at the end of a word, so that max_tokens and author do not count.
_SECRET_SETTING = re.compile(rf"(?:{_SECRET_WORD}|pass|_pwd?|(?<![a-z])pin$)(?![a-z])")
_AMBIGUOUS_SETTING = re.compile(r"(?:key|auth|sig(?:nature)?)(?![a-z])")
_SECRET_VARIABLE = re.compile(rf"(?:{_SECRET_WORD}|(?<![a-z])(?:pwd?|pin))[_\d]*$")
_IDENTIFIER_SETTING = re.compile(r"(?<![a-z])(?<!session.)(?:id|uuid|project|workspace|tenant|account|commit)s?$")
_NUMERIC_SECRET_SETTING = re.compile(r"(?:pass(?:word|wd|code)?|pin)$")
_PLAIN_WORD = re.compile(r"[a-z_]{1,12}")
_UUID = re.compile(r"(?i)[\da-f]{8}(?:-[\da-f]{4}){3}-[\da-f]{12}")

_VALUE = r"""b?"(?:\\.|[^"\\\n])+"|b?'(?:\\.|[^'\\\n])+'|\{[^{}\n]+\}|[^\s"'&;]*[^\s"'&;,.)}]"""
_SCHEME = r"(?:(?:bearer|basic|digest|token) +)?+"
# Each pattern's group `secret` is replaced.
_SECRET_PATTERNS = [
    re.compile(pattern, re.IGNORECASE)
    for pattern in (
        r"-----BEGIN [A-Z ]*PRIVATE KEY-----(?P<secret>[\s\S]*?)(?:-----END|\Z)",
        # A URL's userinfo, and a DSN with no scheme.
        r"://[^\s:/@]*+:(?!\d+[/?])(?P<secret>\S{1,512})@",
        r"://(?P<secret>[^\s:/@]++)@",
        r"(?<![\w.:/-])(?!(?:mailto|sips?|e-?mail|to|from):)[\w.-]++:(?P<secret>[^\s:/@]++)@\w",
        r"""(?:authorization|cookie): ?+(?P<secret>[^\n"']+)""",
        # name=value, "name": "value", and a command's option.
        rf"(?:{_SECRET_WORD}|{_AMBIGUOUS_WORD})(?:=|\s=\s){_SCHEME}(?P<secret>{_VALUE})",
        rf"""{_SECRET_WORD}["'] ?: ?(?P<secret>{_VALUE})""",
        rf"""--[\w-]{{0,30}}?{_SECRET_WORD}(?: |["'], )(?P<secret>{_VALUE})""",
        # name: value, but not the prose in "Wrong password: try again".
        rf"{_SECRET_WORD}: ?+(?![a-z]+ [a-z]){_SCHEME}(?P<secret>{_VALUE})",
        # HTTP credentials, but not "Bearer authentication" or "basic subscription".
        r"\b(?-i:Bearer) (?!token|auth|scheme|header)(?P<secret>[\w.+/=~-]{6,})",
        r"\b(?:bearer|basic) (?=\S{16}|\S{1,15}=)(?P<secret>[\w.+/=~-]{8,})",
        # Keys with a vendor's prefix, and JSON Web Tokens.
        r"(?-i:(?<![\w-])(?P<secret>(?:[sr]k[-_]|gh[opsur]_|github_pat_|glpat-|xox[a-z]-|hf_|AKIA|AIza)[\w-]{12,}))",
        r"(?-i:(?<![\w-])(?P<secret>eyJ[\w-]{8,}\.[\w.-]+))",
    )
]
# These two patterns also match identifiers, so they do not apply after an `_IDENTIFIER_LABEL`.
# The first is a word with letters and digits, shortly after a name: "the password is hunter2".
_SECRET_IN_PROSE = re.compile(
    rf"""(?i){_SECRET_WORD}(?::? [a-z]+){{0,3}}?:? ["']?"""
    r"""(?=[^\s"']{0,99}\d)(?=[^\s"']{0,99}[a-z])(?P<secret>[^\s"']{5,}[^\s"',.;:)])"""
)
_LONG_WORD = re.compile(r"(?P<secret>[\w+-]{20,}={0,2})", re.ASCII)
_IDENTIFIER_LABEL = re.compile(
    r"(?<![a-z])(?<!session.)(?:id|order|booking|reservation|appointment|ticket|invoice|charge|payment|transaction"
    r"""|customer|product|item|sku|parcel|shipment|tracking|reference)s?(?:[ _](?:number|no\.?|code))?[ :=#/"']{1,4}$"""
)
_MAX_LABEL_CHARS = 32


class KnownSecrets:
    """Secret values, to be found in text as they are, percent-encoded, or escaped by `repr`."""

    def __init__(self, values: Iterable[str]) -> None:
        spellings = {
            spelling
            for value in values
            if _MIN_SECRET_CHARS <= len(value) <= _MAX_SECRET_CHARS
            for spelling in (value, quote(value, safe="", errors="replace"), repr(value)[1:-1])
        }
        longest_first = sorted(spellings, key=len, reverse=True)
        self._pattern = re.compile("|".join(map(re.escape, longest_first)) or "(?!)")

    def mask_values(self, text: str) -> str:
        """Replace only these values."""
        return self._pattern.sub(HIDDEN, text)

    def mask_error_text(self, text: str) -> str:
        """Replace these values, and whatever the text itself marks as a secret. Text past a limit is dropped."""
        if len(text) > _MAX_ERROR_CHARS:
            text = text[:_MAX_ERROR_CHARS].rsplit(" ", 1)[0]  # without a word that was cut in two
        text = self.mask_values(text)
        for pattern in _SECRET_PATTERNS:
            text = pattern.sub(_hide_secret_group, text)
        text = _SECRET_IN_PROSE.sub(_hide_unless_identifier, text)
        return _LONG_WORD.sub(_hide_generated_key, text)


def find_exception_secrets(error: BaseException) -> KnownSecrets:
    """Collect the secrets that `error` may quote: from the environment, and from the variables of its frames."""
    values = [value for name, value in expand_settings(os.environ.items()) if is_secret_setting(name, value)]
    for name, value in _scan_variables(error):
        if " " in value and value.endswith((".", "!", "?")):  # WRONG_PASSWORD = "That password is wrong."
            continue
        # A lowercase `key` is usually a dict's, while a constant is named as a setting is.
        is_named_secret = _SECRET_VARIABLE.search(_to_snake_case(name)) or name.endswith(("KEY", "PASS"))
        candidates = expand_settings([(name, value)]) if is_named_secret else split_url(value)
        values += [part for label, part in candidates if is_secret_setting(label, part, by_shape=False)]
    return KnownSecrets(values)


def is_secret_setting(name: str, value: str, by_shape: bool = True) -> bool:
    """Return whether a setting holds a secret, judged by its name or, with `by_shape`, by its value."""
    name = _to_snake_case(name)
    if re.fullmatch(r"(?i)true|false|none|\d{1,5}", value):
        return value.isdigit() and bool(_NUMERIC_SECRET_SETTING.search(name))
    if _SECRET_SETTING.search(name):
        return True
    if _AMBIGUOUS_SETTING.search(name) and not _PLAIN_WORD.fullmatch(value):  # not SORT_KEY=name
        return True
    return by_shape and not _IDENTIFIER_SETTING.search(name) and _has_key_shape(value)


def expand_settings(settings: Iterable[NamedValue]) -> Iterator[NamedValue]:
    """Yield each setting, and the parts of its value that may be quoted alone."""
    for name, value in settings:
        yield name, value
        yield from split_url(value)
        if " " in value:  # "Bearer KEY", or a whole header
            prefix, _, last_word = value.rpartition(" ")
            yield f"{name} {prefix}", last_word


def split_url(url: str) -> Iterator[NamedValue]:
    """Yield a URL's credentials, path segments and query parameters, each with a name. Other text yields nothing."""
    if "://" not in url:
        return
    with suppress(ValueError):
        parts = urlsplit(url)
        user, password = parts.username or "", parts.password or ""
        yield "password", password or user
        yield "password", unquote(password or user)
        if user or password:
            yield "password", base64.b64encode(unquote(f"{user}:{password}").encode()).decode()
        yield "", user
        for parent, segment in pairwise(parts.path.split("/")):
            yield parent if _IDENTIFIER_SETTING.search(parent) else "", segment
        yield from parse_qsl(parts.query)
        for pair in parts.query.split("&"):  # undecoded, too
            name, _, value = pair.rpartition("=")
            yield name, value


def _to_snake_case(name: str) -> str:
    return re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).lower()


def _has_key_shape(value: str) -> bool:
    """Return whether `value` looks generated. A UUID is an identifier, and a slug has no long mixed segment."""
    if not _LONG_WORD.fullmatch(value) or _UUID.search(value):
        return False
    segments = re.findall(r"[A-Za-z\d]{10,}", value)
    return any(not (segment.isalpha() or segment.isdigit()) for segment in segments)


def _hide_generated_key(match: re.Match[str]) -> str:
    is_reference_number = match[0].isupper() and len(match[0]) < 32  # a parcel's or an account's
    return _hide_unless_identifier(match) if _has_key_shape(match[0]) and not is_reference_number else match[0]


def _hide_unless_identifier(match: re.Match[str]) -> str:
    """Hide the group `secret`, unless a label such as "order" or "tracking number" directly precedes it."""
    start = match.start("secret")
    prefix = _to_snake_case(match.string[max(0, start - _MAX_LABEL_CHARS) : start])
    return match[0] if _IDENTIFIER_LABEL.search(prefix) else _hide_secret_group(match)


def _hide_secret_group(match: re.Match[str]) -> str:
    start, end = match.span("secret")
    return match.string[match.start() : start] + HIDDEN + match.string[end : match.end()]


def _walk_exceptions(error: BaseException) -> list[BaseException]:
    """Return `error`, its causes and contexts, and the members of any group among them."""
    found = [error]
    for current in found:
        members = current.exceptions if isinstance(current, BaseExceptionGroup) else ()
        for linked in (current.__cause__, current.__context__, *members):
            if linked is not None and not any(linked is seen for seen in found):
                found.append(linked)
    return found


def _scan_variables(error: BaseException) -> Iterator[NamedValue]:
    """Yield the strings that the frames of `error` can reach, breadth first, with their names."""
    frames = [frame for linked in _walk_exceptions(error) for frame, _ in traceback.walk_tb(linked.__traceback__)]
    frames = [frame for frame in frames if not str(frame.f_globals.get("__name__")).startswith("voiceagent.")]
    scopes = [*(dict(frame.f_locals) for frame in frames), *(frame.f_globals for frame in frames)]
    queue = deque[tuple[str, Any, int]](("", scope, 0) for scope in scopes)
    visited: set[int] = set()
    budget = _MAX_SCANNED_VALUES
    while queue and budget > 0:
        container_name, container, depth = queue.popleft()
        if id(container) in visited:
            continue
        visited.add(id(container))
        for name, value in _get_members(container_name, container):
            budget -= 1
            # Not `isinstance`, which runs the code of a lazy proxy.
            if type(value) in (str, bytes):
                if _MIN_SECRET_CHARS <= len(value) <= _MAX_SECRET_CHARS:
                    yield name, value if isinstance(value, str) else value.decode(errors="replace")
            elif depth + 1 < _MAX_SCAN_DEPTH and not issubclass(type(container), ModuleType | type):
                queue.append((name, value, depth + 1))


def _get_members(container_name: str, container: Any) -> list[tuple[str, Any]]:
    """Return a dict's items, an object's attributes, or a sequence's items under the sequence's own name."""
    if type(container) in (list, tuple):
        return [(container_name, item) for item in container[:_MAX_SCANNED_MEMBERS]]
    with suppress(Exception):  # it has no attributes, or another thread is changing them
        members = container if issubclass(type(container), dict) else object.__getattribute__(container, "__dict__")
        items = list(islice(members.items(), _MAX_SCANNED_MEMBERS))
        return [(name, value) for name, value in items if type(name) is str and not name.startswith("__")]
    return []
