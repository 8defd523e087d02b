"""What a Realtime client may set, for its session or for one response. Other fields have no effect."""

from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BaseModel, BeforeValidator, Field, model_validator

from voiceagent.audio.pcm import A_LAW, MU_LAW, Law
from voiceagent.server.realtime.refusals import validated
from voiceagent.server.wire import Json

PCM_RATE, LAW_RATE = 24_000, 8000
LONGEST_TEXT = 16_000
FUNCTION_NAME = r"^[a-zA-Z0-9_-]{1,64}$"
_LONGEST_TOOLS = 4 * LONGEST_TEXT
LONGEST_REQUEST = 2**19  # in bytes, of one that holds a session
_LAWS = {"audio/pcmu": MU_LAW, "audio/pcma": A_LAW}


class Fields(BaseModel):
    @model_validator(mode="before")
    @classmethod
    def _without_nulls(cls, given: Any) -> Any:
        """SDKs send null for what was not set. Only `turn_detection` means something by it."""
        if not isinstance(given, dict):
            return given
        return {key: value for key, value in given.items() if value is not None or key == "turn_detection"}


class Format(Fields):
    type: Literal["audio/pcm", "audio/pcmu", "audio/pcma"] = "audio/pcm"
    rate: int = 0

    @property
    def law(self) -> Law | None:
        return _LAWS.get(self.type)

    @model_validator(mode="after")
    def _at_its_one_rate(self) -> Self:
        if not self.law and self.rate not in (0, PCM_RATE):
            raise ValueError(f"the rate of audio/pcm must be {PCM_RATE}")
        self.rate = LAW_RATE if self.law else PCM_RATE
        return self


class Detection(Fields):
    type: Literal["server_vad", "semantic_vad"] = "server_vad"
    create_response: bool = True
    interrupt_response: bool = True


class Input(Fields):
    format: Format = Format()
    turn_detection: Detection | None = Detection()


class Output(Fields):
    format: Format = Format()


class Sides(Fields):
    input: Input = Input()
    output: Output = Output()


class _Keywords(BaseModel):
    """Those of a JSON schema that a tool's parameters are read from."""

    properties: dict[str, _Keywords] | None = None
    enum: list[Any] | None = None
    items: _Keywords | list[Any] | None = None
    any_of: list[_Keywords] | None = Field(default=None, alias="anyOf")
    one_of: list[_Keywords] | None = Field(default=None, alias="oneOf")
    definitions: dict[str, _Keywords] | None = Field(default=None, alias="$defs")

    @model_validator(mode="before")
    @classmethod
    def _may_be_a_flag(cls, given: Any) -> Any:
        return {} if isinstance(given, bool) else given


def _well_formed(schema: Json) -> Json:
    _Keywords.model_validate(schema)
    return schema


class Function(Fields):
    type: Literal["function"] = "function"
    name: str = Field(pattern=FUNCTION_NAME)
    description: str = Field(default="", max_length=LONGEST_TEXT)
    parameters: Annotated[Json, AfterValidator(_well_formed)] = {"type": "object", "properties": {}}


class NamedFunction(Fields):
    type: Literal["function"] = "function"
    name: str = Field(pattern=FUNCTION_NAME)


def _is_mcp(tool: Any) -> bool:
    return isinstance(tool, dict) and tool.get("type") == "mcp"


def _without_mcp(tools: Any) -> Any:
    """The server connects to nothing that a caller names."""
    return [tool for tool in tools if not _is_mcp(tool)] if isinstance(tools, list) else tools


def _distinct_and_short(functions: list[Function]) -> list[Function]:
    if len(repr(functions)) > _LONGEST_TOOLS:
        raise ValueError(f"the tools may take {_LONGEST_TOOLS} characters at most")
    return list({function.name: function for function in functions}.values())


def _unforced(choice: Any) -> Any:
    """An LLM can be kept from calling, but not made to."""
    return "auto" if choice == "required" or _is_mcp(choice) else choice


def _one_modality(modalities: list[str]) -> list[str]:
    """Audio comes with its transcript."""
    return ["audio"] if "audio" in modalities else ["text"]


Instructions = Annotated[str, Field(max_length=LONGEST_TEXT)]
Modalities = Annotated[list[Literal["audio", "text"]], Field(min_length=1), AfterValidator(_one_modality)]
Functions = Annotated[
    list[Function], Field(max_length=64), BeforeValidator(_without_mcp), AfterValidator(_distinct_and_short)
]
ToolChoice = Annotated[Literal["auto", "none"] | NamedFunction, BeforeValidator(_unforced)]
Metadata = Annotated[
    dict[Annotated[str, Field(max_length=64)], Annotated[str, Field(max_length=512)]], Field(max_length=16)
]


class Settings(Fields):
    type: Literal["realtime"] = "realtime"
    instructions: Instructions | None = None
    output_modalities: Modalities = ["audio"]
    audio: Sides = Sides()
    tools: Functions = []
    tool_choice: ToolChoice = "auto"

    @property
    def detection(self) -> Detection:
        return self.audio.input.turn_detection or Detection()

    def updated(self, changes: Json) -> Settings:
        return validated(Settings, _merged(self.model_dump(), changes), "session")

    def shown(self, id: str) -> Json:
        """As a session. The agent's own instructions and tools are not the caller's to read."""
        shown: Json = {"id": id, "object": "realtime.session", "model": "voiceagent"} | self.model_dump()
        for side in shown["audio"].values():
            if side["format"]["type"] in _LAWS:
                del side["format"]["rate"]
        return shown


class ResponseOptions(Fields):
    """None is the session's."""

    instructions: Annotated[str, Field(max_length=2 * LONGEST_TEXT)] | None = None  # LiveKit repeats the session's
    output_modalities: Modalities | None = None
    tools: Functions | None = None
    tool_choice: ToolChoice | None = None
    metadata: Metadata | None = None


def _merged(old: Json, changes: Json) -> Json:
    """A format or a turn detection is replaced whole."""
    merged = old | changes
    for group in old.keys() & changes.keys() & {"audio", "input", "output"}:
        if isinstance(changes[group], dict | None):
            merged[group] = _merged(old[group], changes[group] or {})
    return merged
