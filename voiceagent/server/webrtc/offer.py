"""Reads the request that begins a call: an SDP offer, alone or in a form beside the session's settings."""

import re
from typing import NamedTuple

from voiceagent.errors import BadInput

_MOST_SECTIONS, _MOST_CANDIDATES = 4, 100
# aiortc parses on the event loop, in time that is quadratic in the number of lines.
MAX_SDP_BYTES, MAX_SDP_LINES = 65_536, 1000
_MAX_FORM_FIELDS = 8
_BOUNDARY = re.compile(r'(?i);\s*boundary="?([^";]{1,70})')
_FIELD_NAME = re.compile(rb'(?i); ?name="?(\w+)')
_END_OF_HEADERS = re.compile(rb"\r?\n\r?\n")
# An mDNS name would be asked of the whole local network. The caller's own checks show its address instead, and
# they come after what the offer calls the end. aiortc uses no RTCP feedback for audio, yet copies each to every codec.
_LEFT_OUT = re.compile(r"a=candidate:.* \S+\.local |a=end-of-candidates|a=rtcp-fb:")


class CallRequest(NamedTuple):
    sdp: str
    session: str  # JSON, or empty


def read_offer(content_type: str, body: bytes) -> CallRequest:
    if not content_type.lower().startswith("multipart/form-data"):
        return CallRequest(_tidied(body), "")
    fields = _parse_form(content_type, body)
    return CallRequest(_tidied(fields.get(b"sdp", b"")), _text(fields.get(b"session", b"")).strip())


def _parse_form(content_type: str, body: bytes) -> dict[bytes, bytes]:
    """Split a multipart form in linear time. The `email` parser takes seconds on many or nested parts."""
    if not (boundary := _BOUNDARY.search(content_type)):
        raise BadInput("a multipart form's Content-Type must have a boundary")
    parts = (b"\n" + body).split(b"\n--" + boundary[1].strip().encode("latin-1"))[1:]
    if len(parts) > _MAX_FORM_FIELDS + 1:  # the last follows the closing boundary
        raise BadInput(f"a form may have {_MAX_FORM_FIELDS} fields at most")
    fields = {}
    for part in parts:
        headers, *content = _END_OF_HEADERS.split(part, maxsplit=1)
        if content and (name := _FIELD_NAME.search(headers)):
            fields[name[1]] = content[0]
    return fields


def _text(data: bytes) -> str:
    return data.decode("utf-8-sig", errors="replace")


def _tidied(data: bytes) -> str:
    if len(data) > MAX_SDP_BYTES:
        raise BadInput(f"an offer may have {MAX_SDP_BYTES} bytes at most, got {len(data)}")
    sdp = _text(data).strip()
    if (line_count := len(sdp.splitlines())) > MAX_SDP_LINES:
        raise BadInput(f"an offer may have {MAX_SDP_LINES} lines at most, got {line_count}")
    lines = [line for line in sdp.splitlines() if not _LEFT_OUT.match(line)]
    if lines[:1] != ["v=0"]:
        raise BadInput("the body, or its form's field sdp, must be an SDP offer")
    if sum(line.startswith("m=") for line in lines) > _MOST_SECTIONS:
        raise BadInput(f"an offer may have {_MOST_SECTIONS} media sections at most")
    if sum(line.startswith("a=candidate:") for line in lines) > _MOST_CANDIDATES:
        raise BadInput(f"an offer may have {_MOST_CANDIDATES} candidates at most")
    if sum(line.startswith("m=audio ") for line in lines) != 1 or " opus/48000" not in sdp.lower():
        raise BadInput("an offer must have one audio section, with Opus")
    return "\r\n".join([*lines, ""])
