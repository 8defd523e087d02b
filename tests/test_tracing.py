import json
import sys
import threading
from collections import Counter
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import anyio
import numpy as np
import pytest
import soundfile
from opentelemetry import trace
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.sdk.trace import SpanProcessor, TracerProvider
from opentelemetry.util._once import Once

from voiceagent import Agent, Conversation
from voiceagent import events as ev
from voiceagent.analysis.turns import STAGES
from voiceagent.cli import telemetry
from voiceagent.extensions.tracing import call_trace
from voiceagent.testing import Call, replay
from voiceagent.testing.scripted import babble


class Spans(SpanProcessor):
    def __init__(self):
        self.started, self.ended = [], []

    def on_start(self, span, parent_context=None):
        self.started.append(span)

    def on_end(self, span):
        self.ended.append(span)

    def named(self, name):
        return [span for span in self.ended if span.name == name]

    def under(self, parent):
        children = [span for span in self.ended if span.parent and span.parent.span_id == parent.context.span_id]
        return sorted(children, key=lambda span: span.start_time)

    def text(self):
        return "".join(span.to_json() for span in self.ended)


KEPT, PROVIDER = Spans(), TracerProvider(shutdown_on_exit=False)  # one, since a library's tracer keeps its first
PROVIDER.add_span_processor(KEPT)


@pytest.fixture
def unconfigured(monkeypatch):
    """The API lets a process set its provider only once."""
    monkeypatch.setattr(trace, "_TRACER_PROVIDER", None)
    monkeypatch.setattr(trace, "_TRACER_PROVIDER_SET_ONCE", Once())


@pytest.fixture
def spans(unconfigured):
    trace.set_tracer_provider(PROVIDER)
    KEPT.started, KEPT.ended = [], []
    yield KEPT
    assert len(KEPT.ended) == len(KEPT.started)


def stages_ms(spans):
    """Of (name, start, end)."""
    totals = Counter()
    for name, start, end in spans:
        totals[name] += (end - start) / 1e6
    return {name: totals[name] for name in STAGES if name != "unknown"}


def assert_agrees(children, stages):
    assert stages_ms(children) == pytest.approx({name: stages[name] for name in STAGES if name != "unknown"}, abs=1)


def times(spans):
    return [(span.name, span.start_time, span.end_time) for span in spans]


def use(name, **arguments):
    return ev.ToolCall(name, name, json.dumps(arguments))


async def slow(word: str) -> str:
    with trace.get_tracer("app").start_as_current_span("async work"):
        await anyio.sleep(0.4)
    return f"found {word}"


def threaded(word: str) -> str:
    with trace.get_tracer("app").start_as_current_span("threaded work"):
        pass
    raise ValueError(f"no {word}")


def test_a_call_has_a_span_for_each_turn_of_its_report(spans, command, tmp_path):
    replies = [use("slow", word="a"), use("threaded", word="b")], "It is on its way to you right now.", "Oh.", "Fine."
    agent = Agent(greeting="Hi.", tools=[slow, threaded])
    call = Call(*replies, agent=agent, record=tmp_path / "call", settings={"recording.compact": True})
    call.user_says("Where is")
    call.user_says("it?", after_ms=250)
    call.user_says("Stop that.", into_reply_ms=1200)
    call.user_types("Typed.")
    call.events(ev.Event)
    rows = json.loads(command("report", tmp_path / "call", "--json")[1])["turns"]

    [conversation] = spans.named("conversation")
    assert (conversation.parent, conversation.attributes["voiceagent.ending"]) == (None, "caller_hung_up")
    assert [span.name for span in spans.under(conversation)] == ["reply", "turn", "draft", "turn", "turn"]
    turns = sorted(spans.named("turn"), key=lambda span: span.start_time)
    for turn, row in zip(turns, rows, strict=True):
        assert turn.attributes["voiceagent.interrupted"] == row["interrupted"]
        assert turn.attributes.get("voiceagent.latency_ms") == row["latency_ms"]
        assert (turn.start_time - conversation.start_time) / 1e9 == pytest.approx(row["at_s"], abs=0.001)
        assert_agrees(times(spans.under(turn)), Counter(row["stages_ms"]))
    assert rows[0]["interrupted"] and rows[0]["stages_ms"]["tool"] >= 400

    children = {span.name: span for span in spans.under(turns[0])}
    assert children["chat"].attributes["gen_ai.operation.name"] == "chat"
    assert [span.name for span in spans.under(children["execute_tool slow"])] == ["async work"]
    assert [span.name for span in spans.under(children["execute_tool threaded"])] == ["threaded work"]
    assert children["execute_tool threaded"].attributes["error.type"] == "tool_error"

    count = len(spans.started)
    assert replay(tmp_path / "call").same and len(spans.started) == count


def test_a_turn_that_was_cut_off_is_one_span_with_its_rest(spans):
    call = Call("Yes, what?")
    call.user_says("I want one.")
    call.user_says("A big one.", into_reply_ms=50)
    [turn], [span] = call.turns, spans.named("turn")
    assert turn.cut_off and span.attributes["voiceagent.cut_off"]
    assert_agrees(times(spans.under(span)), turn.stages_ms)


@pytest.mark.parametrize("content", [False, True])
def test_what_was_said_is_in_spans_only_if_the_profile_asks(spans, tmp_path, content):
    async def pin(conversation: Conversation) -> str:
        return f"keys {await conversation.keys(4)}"

    def before_reply(turn):
        raise ValueError(f"zz-hook {turn.text}")

    server = [sys.executable, "-S", Path(__file__).with_name("plain_mcp_server.py"), tmp_path / "notes"]
    agent = Agent("zz-instructions", tools=[slow, threaded, pin], mcp=[server], before_reply=before_reply)
    calls = [use("slow", word="zz-a"), use("threaded", word="zz-b"), use("object", word="zz-c"), use("environment")]
    calls += [ev.ToolCall("1", "zz-made-up", "{}"), use("pin")]
    call = Call(calls, "Said zz-reply.", agent=agent, caller={"from": "zz-who"}, settings={"tracing.content": content})
    call.user_types("zz-user")
    call.user_presses("4*1*")
    results = {ended.call.name: ended.result for ended in call.events(ev.ToolEnded)}

    text = spans.text()
    private = ["zz-instructions", "zz-user", "zz-reply", "zz-who", "zz-hook", "found zz-a", "no zz-b", "zz-c", "4*1*"]
    assert [word for word in private if word in text] == (private if content else [])
    assert content or "zz-" not in text
    [sent] = spans.under(spans.named("execute_tool environment")[0])
    assert f"{sent.context.trace_id:032x}-{sent.context.span_id:016x}" in results["environment"]


def test_every_span_ends_when_a_call_fails_in_a_tool(spans):
    call = Call(use("slow", word="a"), tools=[slow])
    call.user_types("Go.")

    def notify(self, event):
        if isinstance(event, ev.ToolStarted):
            raise OSError("zz-private")

    with pytest.MonkeyPatch.context() as patch, pytest.raises(OSError):
        patch.setattr("voiceagent.transports.caller.Caller.notify", notify)
        call.events(ev.Event)
    [conversation] = spans.named("conversation")
    assert (conversation.attributes["error.type"], len(spans.named("turn"))) == ("OSError", 1)
    assert spans.named("execute_tool slow") and "zz-" not in spans.text()


def test_the_last_measure_of_the_network_is_on_the_conversation(spans, monkeypatch):
    def begin(application):
        application.submit(ev.NetworkMeasured(anyio.current_time(), "direct"))
        application.submit(ev.NetworkMeasured(anyio.current_time(), "relay", lost=3))

    monkeypatch.setattr("voiceagent.extensions.application.Application.begin", begin)
    Call().events(ev.Event)
    attributes = spans.named("conversation")[0].attributes
    assert (attributes["voiceagent.network.path"], attributes["voiceagent.network.lost"]) == ("relay", 3)


def test_with_no_sdk_nothing_follows_the_call(unconfigured, monkeypatch):
    monkeypatch.setattr(call_trace, "CallTrace", None)
    call = Call("Hello.")
    call.user_types("Hi.")
    assert call.history[-1].text == "Hello."


APP = """
from voiceagent import Agent, Hypothesis
from voiceagent.testing import ScriptedLLM, ScriptedTTS

class Ears:
    async def transcribe(self, utterance):
        while True:
            if utterance.pause:
                yield Hypothesis("Are you open?", utterance.pause, True)
            await utterance.changed()

agent = Agent(asr=Ears(), llm=ScriptedLLM("Yes.", first_token_ms=500), tts=ScriptedTTS())
"""


def test_a_collector_gets_the_trace_of_a_command_and_it_agrees_with_the_report(
    unconfigured, command, tmp_path, monkeypatch
):
    received = []

    class Collector(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            received.extend(ExportTraceServiceRequest.FromString(body).resource_spans)
            self.send_response(200)
            self.end_headers()

    (tmp_path / "traced.py").write_text(APP)
    speech = np.concatenate([babble(0.9, 120, "open"), np.zeros(8000)])
    noise = np.random.default_rng(0).normal(0, 30, len(speech))
    soundfile.write(tmp_path / "in.wav", (speech + noise).astype(np.int16), 16_000)
    with HTTPServer(("127.0.0.1", 0), Collector) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,)).start()
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setattr(telemetry, "_LONGEST_FLUSH_S", 60)
        files = "--input", tmp_path / "in.wav", "--output", tmp_path / "out.wav", "--record", tmp_path / "call"
        try:
            status, *_ = command("talk", f"{tmp_path}/traced.py:agent", *files)
        finally:
            server.shutdown()

    assert status == 0
    assert {one.key: one.value.string_value for one in received[0].resource.attributes}["service.name"] == "voiceagent"
    found = [span for batch in received for scope in batch.scope_spans for span in scope.spans]
    [turn], [conversation] = ([span for span in found if span.name == name] for name in ("turn", "conversation"))
    assert turn.parent_span_id == conversation.span_id
    [row] = json.loads(command("report", tmp_path / "call", "--json")[1])["turns"]
    children = [span for span in found if span.parent_span_id == turn.span_id]
    assert_agrees([(s.name, s.start_time_unix_nano, s.end_time_unix_nano) for s in children], row["stages_ms"])


@pytest.mark.parametrize(
    ("variables", "exports", "warning"),
    [
        ({"SERVICE_NAME": "shop"}, False, ""),
        ({"TRACES_EXPORTER": "console"}, True, ""),
        ({"TRACES_EXPORTER": "console", "SDK_DISABLED": "True"}, False, ""),
        ({"TRACES_EXPORTER": "none", "EXPORTER_OTLP_ENDPOINT": "http://127.0.0.1:1"}, False, ""),
        ({"TRACES_EXPORTER": "zipkin"}, False, "may be otlp, console or none"),
        ({"TRACES_EXPORTER": "otlp", "EXPORTER_OTLP_PROTOCOL": "grpc"}, False, "must be http/protobuf"),
        ({"TRACES_EXPORTER": "otlp"}, False, 'pip install ".[otel]"'),
    ],
)
def test_the_variables_choose_the_export(unconfigured, monkeypatch, capsys, variables, exports, warning):
    monkeypatch.setitem(sys.modules, "opentelemetry.exporter.otlp.proto.http.trace_exporter", None)
    for name, value in variables.items():
        monkeypatch.setenv(f"OTEL_{name}", value)
    telemetry.start_export()
    assert isinstance(trace.get_tracer_provider(), TracerProvider) == exports
    complaint = capsys.readouterr().err
    assert warning in complaint and bool(complaint) == bool(warning)


def test_a_collector_that_hangs_does_not_hold_up_the_exit(unconfigured, monkeypatch, capsys):
    released = threading.Event()
    provider = TracerProvider(shutdown_on_exit=False)
    provider.force_flush = released.wait
    trace.set_tracer_provider(provider)
    monkeypatch.setattr(telemetry, "_LONGEST_FLUSH_S", 0.01)
    telemetry.flush_export()
    released.set()
    assert "The last spans are lost" in capsys.readouterr().err
