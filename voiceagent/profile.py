"""Settings: their names and ranges. Defaults are in configs/."""

import re
from typing import Annotated, Any, ClassVar, Literal, Self
from urllib.parse import urlsplit

from pydantic import BaseModel, ConfigDict, Field, field_validator, model_validator

LONGEST_INSTRUCTIONS = 100_000
LANGUAGE_CODE = re.compile("[a-z]{2,3}")
_HOST_AND_PORT = r"[A-Za-z0-9.-]+(:[0-9]{1,5})?"

Name = Annotated[str, Field(min_length=1)]
Phrase = Annotated[str, Field(max_length=2000, pattern=r"\w")]
Allowance = Annotated[int, Field(ge=0, le=60_000)]
Timeout = Annotated[float, Field(gt=0, le=600)]
StunUrl = Annotated[str, Field(pattern=rf"^stun:{_HOST_AND_PORT}$")]
TurnUrl = Annotated[str, Field(pattern=rf"^turns?:{_HOST_AND_PORT}(\?transport=(udp|tcp))?$")]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, strict=True, allow_inf_nan=False)


class Audio(Section):
    input_device: str
    output_device: str
    buffer_ms: int = Field(ge=5, le=500)
    echo_cancellation: bool
    echo_filter: Literal["room", "webrtc"]


class Vad(Section):
    model: Literal["silero", "webrtc"]
    aggressiveness: int = Field(ge=0, le=3)
    margin_db: float = Field(ge=0, le=40)
    start_ms: int = Field(ge=10, le=500)
    pause_ms: int = Field(ge=30, le=2000)
    preroll_ms: int = Field(ge=0, le=2000)


class Endpointing(Section):
    mode: Literal["adaptive", "fixed"]
    model: Literal["conversation", "dictation"]
    min_ms: int = Field(ge=0, le=10_000)
    max_ms: int = Field(ge=0, le=10_000)
    unsure_ms: int = Field(ge=0, le=10_000)
    patience_ms: int = Field(ge=0, le=2000)
    max_turn_s: float = Field(ge=1, le=600)

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        if self.mode == "adaptive" and self.min_ms > self.max_ms:
            raise ValueError(f"min_ms ({self.min_ms}) must not exceed max_ms ({self.max_ms})")
        return self


class Interruptions(Section):
    enabled: bool
    resume_ms: int = Field(ge=0, le=5000)
    acknowledgements: Literal["composed", "listed"]
    answer_words: int = Field(ge=1, le=20)


class Chunking(Section):
    enabled: bool
    min_chars: int = Field(ge=0, le=2000)
    first_min_chars: int = Field(ge=0, le=2000)
    first_clause_chars: int = Field(ge=0, le=2000)
    first_ms: int = Field(ge=0, le=10_000)
    breaks: Literal["phrases", "words"]
    max_chars: int = Field(ge=20, le=2000)
    stall_ms: int = Field(ge=10, le=10_000)

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        if self.min_chars > self.max_chars:
            raise ValueError(f"min_chars ({self.min_chars}) must not exceed max_chars ({self.max_chars})")
        return self


class Lookahead(Section):
    sentences: int = Field(ge=0, le=1000)
    seconds: float = Field(ge=0, le=600)
    draft: bool


class Service(Section):
    stage: ClassVar[str]

    provider: str
    model: Name
    base_url: str
    api_key_env: str = Field(pattern=r"^([A-Z_][A-Z0-9_]*)?$")
    timeout_s: Timeout
    fallback: str
    extra: dict[str, Any]

    @field_validator("base_url")
    @classmethod
    def _plain_url(cls, url: str) -> str:
        parts = urlsplit(url)
        if url and (parts.scheme not in ("http", "https", "ws", "wss") or not parts.hostname or parts.port == 0):
            raise ValueError("must start with http://, https://, ws:// or wss:// and name a host")
        if "@" in parts.netloc or parts.query:  # profiles are printed and recorded
            raise ValueError("must hold no password or query; keys go in the variable that api_key_env names")
        return url

    @model_validator(mode="after")
    def _url_is_used(self) -> Self:
        if self.base_url and self.provider == "local":
            raise ValueError('base_url needs a provider other than "local"')
        return self


class Asr(Service):
    stage = "asr"

    provider: Literal["local", "deepgram"]
    partial_ms: int = Field(ge=0, le=30_000)
    send_ms: int = Field(ge=10, le=1000)
    vocabulary: list[Annotated[str, Field(max_length=100, pattern=r"\w")]] = Field(max_length=1000)


class Llm(Service):
    stage = "llm"

    provider: Literal["local", "openai", "anthropic"]
    draft_model: str
    max_tokens: int = Field(ge=1, le=8192)
    history_chars: int = Field(ge=200, le=400_000)
    context_tokens: Annotated[int, Field(ge=256, le=1_000_000)] | Literal[0]
    temperature: float | None = Field(default=None, ge=0, le=2)
    reasoning: Literal["lowest", "", "none", "minimal", "low", "medium", "high", "xhigh", "max"]


class Tts(Service):
    stage = "tts"

    provider: Literal["local", "elevenlabs", "cartesia", "openai"]
    voice: str
    stream: bool
    speed: float = Field(ge=0.5, le=2)


class Keepalive(Section):
    enabled: bool
    ttl_s: float = Field(ge=1, le=86_400)
    max_count: int = Field(ge=0, le=1000)


class Tools(Section):
    timeout_s: Timeout
    max_rounds: int = Field(ge=1, le=50)


class Idle(Section):
    after_s: float = Field(ge=0, le=86_400)
    prompt: str = Field(max_length=2000)
    hang_up_s: float = Field(ge=0, le=86_400)


class Keys(Section):
    tones: bool
    wait_s: Timeout
    as_turns: bool
    record: bool


class Cache(Section):
    enabled: bool
    entries: int = Field(ge=1, le=10_000)
    disk: bool
    disk_entries: int = Field(ge=1, le=100_000)
    disk_hours: float = Field(gt=0, le=8760)
    phrases: list[Phrase] = Field(max_length=1000)
    fill_chars: int = Field(ge=0, le=10_000_000)


class QuickReply(Section):
    when: list[Phrase] = Field(min_length=1, max_length=100)
    reply: Phrase


class Lanes(Section):
    quick: list[QuickReply] = Field(max_length=1000)
    slips: int = Field(ge=0, le=3)
    min_confidence: float = Field(ge=0, le=1)
    careful_words: list[Phrase] = Field(max_length=1000)
    careful_llm: str


class Cues(Section):
    tone: bool
    tone_after_ms: Allowance
    holding_phrase: str = Field(max_length=200)
    holding_after_ms: Allowance
    longest_silence_ms: Annotated[int, Field(ge=100, le=10_000)] | Literal[0]


class Storage(Section):
    compact: bool


class Serve(Section):
    max_conversations: int = Field(ge=0, le=10_000)
    max_waiting: int | None = Field(default=None, ge=0, le=1000)
    wait_s: float = Field(gt=0, le=3600)
    waiting_notice: str = Field(max_length=200)
    silent_s: float = Field(ge=1, le=86_400)
    client_instructions: bool | None = None
    client_tools: bool | None = None
    require_recording: bool
    max_minutes: float = Field(gt=0, le=1000)
    drain_s: float = Field(ge=0, le=86_400)
    origins: list[Annotated[str, Field(pattern=r"^https?://[^/*\s]+$")]]
    twilio_api: str = Field(pattern=r"^(https?://[^/@?\s]+)?$")


class WebRtc(Section):
    enabled: bool
    stun: list[StunUrl] = Field(max_length=8)
    turn: list[TurnUrl] = Field(max_length=8)
    relay_only: bool

    @field_validator("stun", "turn")
    @classmethod
    def _real_ports(cls, urls: list[str]) -> list[str]:
        for url in urls:
            _ = urlsplit(url.replace(":", "://", 1)).port  # raises if it is out of range
        return urls

    @model_validator(mode="after")
    def _has_a_relay(self) -> Self:
        if self.relay_only and not self.turn:
            raise ValueError("relay_only needs a server in turn")
        return self


class Tracing(Section):
    content: bool


class Budget(Section):
    total_ms: Allowance
    capture_ms: Allowance
    endpoint_ms: Allowance
    recognition_ms: Allowance
    first_token_ms: Allowance
    first_chunk_ms: Allowance
    first_audio_ms: Allowance
    playback_ms: Allowance


class Profile(Section):
    name: str
    instructions: str = Field(max_length=LONGEST_INSTRUCTIONS)
    greeting: str = Field(max_length=2000)
    apology: str = Field(max_length=2000)
    language: str
    pronunciations: dict[Phrase, Phrase] = Field(max_length=1000)
    audio: Audio
    vad: Vad
    endpointing: Endpointing
    interruptions: Interruptions
    chunking: Chunking
    lookahead: Lookahead
    asr: Asr
    llm: Llm
    tts: Tts
    keepalive: Keepalive
    tools: Tools
    idle: Idle
    keypad: Keys
    cache: Cache
    lanes: Lanes
    cues: Cues
    recording: Storage
    serve: Serve
    webrtc: WebRtc
    tracing: Tracing
    budget: Budget

    @field_validator("language")
    @classmethod
    def _bare_code(cls, code: str) -> str:
        if not LANGUAGE_CODE.fullmatch(code):
            raise ValueError('must be a code in lower case and with no country, such as "en", "de" or "zh"')
        return code


# Every dotted key, with its type.
KEYS: dict[str, Any] = {}
for _name, _field in Profile.model_fields.items():
    if _inner := getattr(_field.annotation, "model_fields", None):
        KEYS |= {f"{_name}.{key}": field.annotation for key, field in _inner.items()}
    else:
        KEYS[_name] = _field.annotation

STAGES = ("asr", "llm", "tts")
