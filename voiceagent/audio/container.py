"""Opens an audio file with FFmpeg. A headerless file gets the format that its extension defines, or is refused."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from voiceagent.errors import BadInput

HEADERLESS_ADVICE = (
    "name 8 kHz mono phone audio .ulaw, .alaw or .sln, or add a header,"
    " as in: ffmpeg -f s16le -ar 16000 -ac 1 -i FILE out.wav"
)


class RawFormat(NamedTuple):
    demuxer: str  # FFmpeg's name for it
    sample_rate: int | None = None  # None if the codec has only one


_ASTERISK_RATES = (12_000, 16_000, 24_000, 32_000, 44_100, 48_000, 96_000, 192_000)
_RAW_FORMATS = {
    **dict.fromkeys(("ulaw", "ul", "ulw", "mulaw", "mu", "pcmu", "g711u"), RawFormat("mulaw", 8000)),
    **dict.fromkeys(("alaw", "al", "alw", "pcma", "g711a"), RawFormat("alaw", 8000)),
    **dict.fromkeys(("sln", "slin"), RawFormat("s16le", 8000)),
    **{f"{name}{rate // 1000}": RawFormat("s16le", rate) for name in ("sln", "slin") for rate in _ASTERISK_RATES},
    **dict.fromkeys(("g722", "722"), RawFormat("g722")),
    "g729": RawFormat("g729"),
    "gsm": RawFormat("gsm"),
}
# Without a header, these define no rate or no encoding. FFmpeg or libsndfile would guess some of them.
_AMBIGUOUS_EXTENSION = re.compile(
    r"raw|pcm|l16|au|snd|g711|g726.*|vox\d?|dfpwm|aptx(hd)?|[su][bw]|[suf](8|16|24|32|64)([lb]e)?"
)
_SIGNATURES = (
    b"RIFF",
    b"RIFX",
    b"RF64",
    b"riff",
    b"FORM",
    b".snd",
    b"dns.",
    b"fLaC",
    b"OggS",
    b"caff",
    b"NIST",
    b"ID3",
)


def find_raw_format(path: Path) -> RawFormat | None:
    """Return the format of a headerless file, or None for any other file.

    The extension decides, since raw samples can resemble a header: μ-law silence looks like an MP3 frame.

    Raises:
        BadInput: The file is headerless, and its extension does not define its format.
    """
    extension = path.suffix.lower().removeprefix(".")
    if extension not in _RAW_FORMATS and not _AMBIGUOUS_EXTENSION.fullmatch(extension):
        return None
    with path.open("rb") as file:
        if file.read(4).startswith(_SIGNATURES):
            return None
    if extension not in _RAW_FORMATS:
        raise BadInput(f"{path}: it has no header, so its sample rate and encoding are unknown; {HEADERLESS_ADVICE}")
    return _RAW_FORMATS[extension]


@contextmanager
def open_container(path: Path) -> Iterator[Any]:
    """Open `path` as a PyAV input container."""
    import av

    options = {"protocol_whitelist": "none"}  # a playlist must not lead to other files or to the network
    raw_format = find_raw_format(path)
    if raw_format and raw_format.sample_rate:
        options["sample_rate"] = str(raw_format.sample_rate)
    demuxer = raw_format.demuxer if raw_format else None
    with path.open("rb") as file, av.open(file, "r", demuxer, options) as container:
        yield container
