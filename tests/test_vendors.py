"""The vendor clients, over real sockets to the simulated vendors, on virtual time."""

import asyncio
import json
import logging
from contextlib import aclosing
from typing import Literal

import anyio
import pytest
from loopback import KEY, KEYS, Vendors, tones
from pydantic import TypeAdapter

from voiceagent import Agent, BadInput, Hypothesis, VoiceAgentError
from voiceagent import events as ev
from voiceagent.analysis.summary import Report
from voiceagent.analysis.turns import Turns
from voiceagent.clock import run_on_virtual_time
from voiceagent.hearing.whole_track import recognise_pieces
from voiceagent.profile_files import load_profile
from voiceagent.providers.load import open_stages
from voiceagent.providers.protocols import Utterance
from voiceagent.recording.reader import Recording
from voiceagent.testing import Call, replay
from voiceagent.transports.caller import Caller, Line

LONG = "Please tell me about your last big project."
COUNT = "One two three four five six seven eight nine ten."
STACKS = [
    ("nova-3", "anthropic", "elevenlabs"),
    ("flux-general-en", "openai", "cartesia"),
    ("nova-3", "openai", "openai"),
]


@pytest.fixture(autouse=True)
def keys(monkeypatch):
    for name, key in KEYS.items():
        monkeypatch.setenv(name, key)


def says(text, **cue):
    return Line(tones.speak(text), **cue)


def hold(vendors, lines, stack=(), settings=None, record=None, **options):
    async def main():
        async with vendors.serving():
            chosen = vendors.settings(*stack) | {"audio.echo_cancellation": False} | (settings or {})
            agent = Agent(profile="cloud", settings=chosen, **options)
            async with agent, agent.converse(Caller(lines), record=record) as conversation:
                vendors.before_the_call = set(vendors.connections)
                events = [event async for event in conversation]
        return [message.text for message in conversation.history], events

    return run_on_virtual_time(main)


def using(vendors, stage, settings, work, stack=()):
    """Loads one stage, as an agent does, and gives its provider to `work`."""

    async def main():
        async with vendors.serving():
            profile = load_profile("cloud", vendors.settings(*stack) | settings)
            async with open_stages(profile, [stage]) as made:
                return await work(made[stage], profile)

    return run_on_virtual_time(main)


def notices(events):
    return [(event.level, event.text) for event in events if isinstance(event, ev.Notice)]


def faults(stage, *planned):
    left = list(planned)
    return lambda asked: left.pop(0) if asked == stage and left else None


def weather(city: str) -> str:
    """Today's forecast."""
    return f"Sunny in {city}"


def with_a_tool(messages):
    done = "Sunny" in json.dumps(messages[-1])
    return ["It is sunny."] if done else ["Let me check.", ("weather", {"city": "Oslo"}), ("weather", {"city": "Rome"})]


@pytest.mark.parametrize("stack", STACKS)
def test_a_call_with_a_barge_in_keeps_the_heard_words_and_replays(stack, tmp_path, caplog):
    caplog.set_level(logging.DEBUG)
    lines = [says(LONG), says("and stop.", into_reply_s=1.15)]
    history, events = hold(Vendors(lambda _: [COUNT]), lines, stack, record=tmp_path)
    assert history == [LONG, "One two three four", "and stop.", COUNT]
    assert notices(events) == []
    assert list(replay(tmp_path).lines()) == []
    assert KEY not in caplog.text
    assert not any(KEY.encode() in file.read_bytes() for file in tmp_path.iterdir())


def test_the_vendors_own_models_accept_what_both_sides_sent():
    from anthropic.types import RawMessageStreamEvent
    from anthropic.types.message_create_params import MessageCreateParams
    from cartesia.types import GenerationRequest, WebsocketResponse
    from deepgram.listen.v1.types import ListenV1Finalize, ListenV1KeepAlive, ListenV1Results
    from deepgram.listen.v2.types import ListenV2TurnInfo
    from elevenlabs.types import AudioOutputMulti, FinalOutputMulti, WebsocketTtsClientMessageMulti
    from openai.types.audio import SpeechCreateParams
    from openai.types.chat import ChatCompletionChunk, CompletionCreateParams

    class FinalWithNullAudio(FinalOutputMulti):
        audio: None  # which the service may send, and the SDK's model does not declare

    models = {
        "nova": ListenV1Results,
        "deepgram control": ListenV1Finalize | ListenV1KeepAlive,
        "flux": ListenV2TurnInfo,
        "anthropic": RawMessageStreamEvent,
        "anthropic request": MessageCreateParams,
        "openai": ChatCompletionChunk,
        "openai request": CompletionCreateParams,
        "elevenlabs": AudioOutputMulti | FinalWithNullAudio,
        "elevenlabs request": WebsocketTtsClientMessageMulti,
        "cartesia": WebsocketResponse,
        "cartesia request": GenerationRequest,
        "speech request": SpeechCreateParams,
    }
    vendors = Vendors(with_a_tool)
    for stack in STACKS:
        history, _ = hold(vendors, [says(LONG)], stack, tools=[weather])
        assert history == [LONG, "Let me check.", "Sunny in Oslo", "Sunny in Rome", "It is sunny."]
    for name, model in models.items():
        adapter = TypeAdapter(model)
        assert vendors.messages(name), name
        for message in vendors.messages(name):
            checked = adapter.validate_python(message)
            assert not getattr(checked, "model_extra", None), (name, message)
            adapter.dump_python(checked, mode="json", warnings=False)  # iterables are checked only as they are read


@pytest.mark.parametrize("stack", STACKS)
def test_connections_open_before_the_call_and_a_turn_after_minutes_of_silence_finds_them_open(stack):
    vendors = Vendors()
    _, events = hold(vendors, [says("tell me it."), says("tell me it.", after_s=320)], stack)
    first, second = Turns(events).turns
    assert abs(first.latency_ms - second.latency_ms) <= 10 and notices(events) == []
    opened = {port for _, port in vendors.before_the_call}
    assert len(opened) == 3 + (stack[2] != "openai")  # a synthesiser on a websocket looks its names up over HTTP
    assert {
        port for path, port in vendors.connections if path.endswith(("messages", "completions", "speech"))
    } <= opened


def test_calls_that_take_sockets_while_a_spare_is_opening_leave_none_behind():
    async def work(tts, _):
        async def speak(after_s):
            await anyio.sleep(after_s)
            assert [piece async for piece in tts.synthesize("One two.")]

        before = len(asyncio.all_tasks())
        async with anyio.create_task_group() as calls:
            for number in range(20):
                calls.start_soon(speak, 0.03 * number)
        await anyio.sleep(5)
        return len(asyncio.all_tasks()) - before

    assert using(Vendors(connect_s=0.1), "tts", {}, work) <= 4  # both ends of one more spare


def test_flux_decides_when_the_turn_ends():
    lines = [says("Please tell me about"), says("your project.", after_s=1)]
    history, events = hold(Vendors(), lines, STACKS[1])
    assert history[0] == "Please tell me about your project."
    assert [e.reason for e in events if isinstance(e, ev.Committed)] == ["the recogniser ended the turn"]
    assert Turns(events).turns[0].commit_ms < 480


@pytest.mark.parametrize("last_samples", [0, 1600, 3200])
def test_flux_answers_all_of_a_turn_whose_audio_stops_as_in_push_to_talk(last_samples):
    """Its updates come with the audio, so the last words have none."""
    words = tones.speak("tell me about your")

    async def work(asr, profile):
        utterance = Utterance(0)
        async with aclosing(asr.transcribe(utterance)) as hypotheses:
            utterance.append(words[: len(words) - last_samples])
            utterance.mark_pause()
            await anext(hypotheses)
            utterance.append(words[len(words) - last_samples :])
            utterance.mark_pause()
            with anyio.fail_after(profile.asr.timeout_s):
                while not (heard := await anext(hypotheses)).turn_over:
                    pass
        return heard

    heard = using(vendors := Vendors(), "asr", {}, work, STACKS[1])
    assert (heard.text, heard.covers, heard.final) == ("tell me about your", len(words), True)
    assert vendors.messages("deepgram control") == [{"type": "ForceEndTurn"}]


def test_flux_keeps_its_place_in_audio_that_stops_and_goes_on():
    short = [tones.speak(word)[:3200] for word in ("me", "about", "your")]

    async def work(asr, _):
        return await recognise_pieces(asr, [tones.speak("Please tell")[:9600], *short], 1, "the call")

    finals = using(Vendors(), "asr", {}, work, STACKS[1])
    assert [final.text.split()[-1] for final in finals] == ["tell", "me", "about", "your"]


@pytest.mark.parametrize(("model", "hint"), [("flux-general-multi", "de"), ("flux-general-en", None)])
def test_flux_is_told_the_language_or_the_user_is_told_that_it_cannot_be(model, hint, caplog):
    async def first_query(*_):
        return vendors.messages("query")[0]

    vendors = Vendors()
    assert using(vendors, "asr", {"language": "de"}, first_query, (model,)).get("language_hint") == hint
    assert ("hears only English" in caplog.text) == (hint is None)


def test_a_finalize_that_gets_no_answer_does_not_hold_up_the_turn():
    vendors = Vendors()
    history, events = hold(vendors, [says("tell me about your project.")], settings={"vad.preroll_ms": 550})
    assert not any(result.get("from_finalize") for result in vendors.messages("nova"))
    assert history[0] == "tell me about your project." and notices(events) == []
    assert Turns(events).turns[0].commit_ms < 600


@pytest.mark.parametrize("stack", STACKS[:2])
def test_a_dropped_recogniser_loses_and_doubles_no_word(stack):
    history, events = hold(Vendors(fault=faults("asr", "drop", "drop")), [says(LONG)], stack)
    assert history == [LONG, "All right."]
    assert [level for level, _ in notices(events)] == ["warning"] * 2


@pytest.mark.parametrize("stack", STACKS)
def test_a_dropped_synthesiser_goes_on_from_the_next_word(stack, tmp_path):
    vendors = Vendors(lambda _: [COUNT], faults("tts", "drop"))
    history, _ = hold(vendors, [says("book it.")], stack, record=tmp_path)
    whole, rest = vendors.messages("spoken")
    # It broke off in the middle of "five". OpenAI's API has no timings, so there the place is an estimate.
    assert rest in (COUNT[COUNT.index("five") :], COUNT[COUNT.index("six") :])
    assert history[1] == whole == COUNT
    assert replay(tmp_path).same


@pytest.mark.parametrize("stack", STACKS[:2])
def test_refusals_are_retried_after_the_wait_that_the_vendor_names(stack):
    history, events = hold(Vendors(fault=faults("llm", 429, 503)), [says("book it.")], stack)
    assert history[1] == "All right."
    asked, token = (next(e.at for e in events if isinstance(e, kind)) for kind in (ev.LLMRequested, ev.Token))
    assert token - asked == pytest.approx(1 + 0.2 + 0.1, abs=0.01)


@pytest.mark.parametrize("stack", STACKS[:2])
def test_a_reply_cut_off_inside_a_tool_call_runs_nothing(stack):
    _, events = hold(Vendors(with_a_tool, faults("llm", "drop")), [says("book it.")], stack, tools=[weather])
    assert not any(isinstance(event, ev.ToolStarted) for event in events)
    assert [e.heard[:12] for e in events if isinstance(e, ev.ReplyEnded)] == ["Let me check", "Sorry, somet"]


@pytest.mark.parametrize("name", KEYS)
def test_a_wrong_key_is_one_clear_error_at_the_start(name, monkeypatch):
    monkeypatch.setenv(name, "sk-wrong")
    vendors = Vendors()
    with pytest.raises(VoiceAgentError, match=f"refused the key; check {name}$"):
        hold(vendors, [], STACKS[name in ("OPENAI_API_KEY", "CARTESIA_API_KEY")])
    assert set(vendors.connections.values()) == {1}


def test_a_key_revoked_during_a_call_is_reported_once_and_not_sent_again():
    vendors = Vendors(fault=faults("llm", 401))
    _, events = hold(vendors, [says("book it.")] * 3)
    assert [(level, "check ANTHROPIC_API_KEY" in text) for level, text in notices(events)] == [("error", True)]
    assert sum(bool(body.get("stream")) for body in vendors.messages("anthropic request")) == 1
    assert [e.reason for e in events if isinstance(e, ev.Committed)].count("apology") == 3


def test_a_missing_key_is_named_before_anything_connects(monkeypatch):
    monkeypatch.delenv("DEEPGRAM_API_KEY")
    with pytest.raises(BadInput, match="Set DEEPGRAM_API_KEY"):
        anyio.run(Agent(profile="cloud").__aenter__)


def test_a_profile_names_another_as_its_fallback(tmp_path):
    vendors = Vendors(fault=faults("llm", 400))

    async def main():
        async with vendors.serving():
            (tmp_path / "spare.toml").write_text(
                f'[llm]\nprovider = "openai"\nbase_url = "{vendors.url}/v1"\napi_key_env = "OPENAI_API_KEY"'
            )
            (tmp_path / "main.toml").write_text('extends = "cloud"\nllm.fallback = "spare"')
            agent = Agent(profile=tmp_path / "main.toml", settings=vendors.settings())
            async with agent, agent.converse(Caller([says("book it.")])) as conversation:
                return [event async for event in conversation]

    assert Turns(run_on_virtual_time(main)).turns[0].heard == "All right."
    assert [body["model"] for body in vendors.messages("openai request")] == ["gpt-5.4-mini"]


@pytest.mark.parametrize("stack", STACKS[:2])
@pytest.mark.parametrize("enabled", [True, False])
def test_after_twice_the_caches_life_in_silence_a_turn_is_warm_only_with_keepalive(stack, enabled, tmp_path):
    life_s = 300 if enabled and stack == STACKS[0] else 30  # the real one once, since it is slow to sit through
    vendors = Vendors(cold_s=1.05, cached_s=0.31, cache_ttl_s=life_s)
    lines = [says(LONG), says(LONG), says(LONG, after_s=2 * life_s)]
    settings = {"keepalive.enabled": enabled} | ({} if life_s == 300 else {"keepalive.ttl_s": life_s})
    history, events = hold(vendors, lines, stack, settings, tmp_path)
    _, warm, late = (turn.latency_ms for turn in Turns(events).turns)
    assert late == pytest.approx(warm if enabled else warm + 740, abs=20)
    assert len(history) == 6
    (report := Report()).add_recording(Recording(tmp_path))
    assert report.summary()["keepalive"]["requests"] == 3 * enabled
    assert report.summary()["cache"] == {"hits": 3 if enabled else 1, "requests": 3}


def test_keepalive_is_the_cheapest_request_and_stops_at_its_count():
    vendors = Vendors()
    _, events = hold(vendors, [says("book it.", after_s=20)], settings={"keepalive.ttl_s": 2, "keepalive.max_count": 3})
    assert [body["max_tokens"] for body in vendors.messages("anthropic request")[:5]] == [0, 0, 0, 0, 400]
    assert "renewed 3 times" in notices(events)[0][1]


@pytest.mark.parametrize("stack", STACKS[:2])
def test_a_prompt_too_short_to_cache_gets_one_warning(stack):
    lines = [says("book it.", after_s=10)] * 2
    _, events = hold(Vendors(shortest_cached=4096), lines, stack, {"keepalive.ttl_s": 2})
    assert ["too short" in text for _, text in notices(events)] == [True]


def test_a_keepalive_under_way_does_not_delay_a_turn():
    vendors = Vendors(cold_s=5, cached_s=0.31)
    _, events = hold(vendors, [says(LONG)])
    assert Turns(events).turns[0].stages_ms["first_token"] == 310


@pytest.mark.parametrize("stack", STACKS[:2])
def test_on_turn_gets_structured_answers(stack):
    from dataclasses import dataclass

    @dataclass
    class Score:
        points: int

    scores = []

    async def score(turn):
        scores.append(await turn.ask("Score it", Score))

    hold(
        Vendors(lambda m: ['{"points": 4}' if "Score" in str(m) else "Good."]), [says("book it.")], stack, on_turn=score
    )
    assert scores == [Score(4)]


def test_a_recogniser_that_drops_late_in_a_long_turn_is_tried_again():
    class Dropping:
        tries = 0

        async def transcribe(self, utterance):
            self.tries += 1
            while utterance.pause is None:
                await utterance.changed()
                if self.tries == 1 and utterance.length > 4 * 16000:
                    raise OSError("dropped")
            yield Hypothesis("All of it.", utterance.pause, final=True)
            await anyio.sleep_forever()

    call = Call(asr=Dropping(), settings={"asr.timeout_s": 3})
    call.user_says("All of it.", lasting_ms=4500)
    assert call.history[0].text == "All of it."


def test_elevenlabs_speaks_in_the_accounts_own_voice_unless_one_is_named():
    for settings, voice in (({}, "own"), ({"tts.voice": "stock"}, "stock")):
        vendors = Vendors(voices={"stock": "default", "borrowed": "community", "own": "personal"})
        assert hold(vendors, [says("tell me it.")], settings=settings)[0][-1] == "All right."
        assert set(vendors.messages("elevenlabs voice")) == {voice}


@pytest.mark.parametrize(("settings", "cause"), [({}, "is not set"), ({"tts.voice": "gone"}, "no voice 'gone'")])
def test_an_elevenlabs_voice_that_is_not_there_stops_the_start(settings, cause):
    with pytest.raises(VoiceAgentError, match=f"tts.voice.*{cause}"):
        hold(Vendors(voices={"stock": "default"}), [], settings=settings)


@pytest.mark.parametrize("url", ["", "https://api.openai.com/v1", "https://eu.api.openai.com/v1"])
def test_openais_own_speech_is_refused_with_the_reason(url):
    with pytest.raises(BadInput, match=r"tts\.base_url: .* end on 2027-01-06"):
        hold(Vendors(), [], STACKS[2], {"tts.base_url": url})


@pytest.mark.parametrize(
    ("model", "key"), [("nova-3", "keyterm"), ("flux-general-en", "keyterm"), ("nova-2", "keywords")]
)
def test_deepgram_is_told_the_vocabulary_and_the_tools_values(model, key):
    def order(drink: Literal["flat_white", "tea"]) -> None: ...

    hold(vendors := Vendors(), [], (model,), {"asr.vocabulary": ["Zoë"]}, tools=[order])
    assert vendors.messages("query")[0].getlist(key) == ["Zoë", "flat white", "tea"]


@pytest.mark.parametrize("stack", STACKS[:2])
def test_calls_made_together_and_calls_made_in_turn_stay_so_on_the_wire(stack):
    def script(messages):
        rounds = [[("weather", {"city": "Oslo"}), ("weather", {"city": "Rome"})], [("weather", {"city": "Bern"})]]
        return rounds[str(messages).count("Sunny") // 2] if "Sunny in Bern" not in str(messages) else ["Sunny."]

    vendors = Vendors(script)
    hold(vendors, [says("book it."), says("and stop.")], stack, tools=[weather])
    for request in vendors.messages(f"{stack[1]} request")[-2:]:  # within the reply, and from history
        calls = [len(m.get("tool_calls", [])) + str(m["content"]).count("'tool_use'") for m in request["messages"]]
        assert [count for count in calls if count] == [2, 1]
