"""The call page in Chromium on a phone's screen, against a real server. The page's clock moves only when told to."""

import json
import re
from types import SimpleNamespace
from urllib.parse import quote

import numpy as np
import pytest
import soundfile
from call_page_rig import SPY, PageServer, faint_texts, other_caller, say, start, turn_server
from conftest import chromium
from loopback import coturn
from loopback.served import Hearing
from playwright.sync_api import expect, sync_playwright
from virtual_sound import wait_for

from voiceagent import Agent, Conversation, Providers
from voiceagent.errors import Refused
from voiceagent.events import ToolCall
from voiceagent.server import gate
from voiceagent.testing import replay
from voiceagent.testing.scripted import ScriptedTTS

STORY = "Once upon a time. " * 100
REPLIES = {
    "story": STORY,
    "tools": ToolCall("1", "find_parcel", "{}"),
    "shipped": ToolCall("2", "refund", "{}"),
    "bye": ToolCall("3", "leave", "{}"),
}
PLAIN_HOST = "voice.test"  # a name for this machine that a browser does not take for a secure one
WEBSOCKET = {"webrtc.enabled": False}
expect.set_options(timeout=30_000)


class Clerk:
    """Answers the last word at once."""

    async def generate(self, messages, tools):
        word = messages[-1].text.split()[-1]
        if word == "fail":
            raise Refused("no credit left")
        if word == "recap":
            yield ", ".join(message.text for message in messages if message.role == "user")
        else:
            yield REPLIES.get(word, "Fine.")


async def find_parcel(conversation: Conversation) -> str:
    """Asks for the parcel's number."""
    return "shipped" if await conversation.keys(8) == "42*" else "unknown"


def refund() -> str:
    """Always fails."""
    raise ValueError("no funds")


async def leave(conversation: Conversation) -> None:
    """Ends the call."""
    await conversation.hang_up()


@pytest.fixture(scope="module")
def tab(tmp_path_factory):
    """One for the module, since a new one costs more than most tests do."""
    hum = tmp_path_factory.mktemp("microphone") / "hum.wav"  # not silence, and not speech
    soundfile.write(hum, 0.02 * np.sin(2 * np.pi * 1000 * np.arange(48_000) / 48_000), 48_000)
    flags = [
        "--use-fake-device-for-media-stream",
        f"--use-file-for-fake-audio-capture={hum}",
        "--deny-permission-prompts",
        f"--host-resolver-rules=MAP {PLAIN_HOST} 127.0.0.1",
        "--no-proxy-server",
    ]
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium(), args=flags)
        context = browser.new_context(viewport={"width": 390, "height": 700})
        context.add_init_script(SPY)
        context.clock.install(time=0)
        context.clock.pause_at(3600)
        yield context.new_page()


@pytest.fixture
def serve(monkeypatch):
    servers = []

    def serve(token="", settings=None, record=None, greeting=None, loss=0):
        monkeypatch.setenv("VOICEAGENT_TOKEN", token)
        agent = Agent(
            settings={"cache.enabled": False, "keypad.wait_s": 60, "tools.timeout_s": 60} | (settings or {}),
            providers=Providers(Hearing(), Clerk(), ScriptedTTS(first_audio_ms=0)),
            tools=[find_parcel, refund, leave],
            greeting=greeting,
        )
        servers.append(PageServer(agent, record, loss))
        return servers[-1]

    yield serve
    for server in servers:
        server.stop()


@pytest.fixture
def visit(tab, serve):
    """After `serve`, so that the page leaves before its server does."""
    errors = []

    def note(line):
        if "Content Security Policy" in line.text:
            errors.append(line.text)

    def visit(url):
        tab.goto(url)
        return tab

    def crash(error):
        errors.append(error)

    tab.context.grant_permissions(["microphone"])
    tab.on("console", note)
    tab.on("pageerror", crash)
    yield visit
    tab.goto("about:blank")
    tab.unroute_all()
    tab.remove_listener("console", note)
    tab.remove_listener("pageerror", crash)
    assert errors == []


def answers(page, text, reply="Fine."):
    """Types it, and waits for the reply that follows it."""
    say(page, text)
    expect(page.locator(".user:not(.unsent)").last).to_have_text(text)
    expect(page.locator(".user:not(.unsent)").last.locator("~ .agent")).to_have_text(reply)


def test_without_a_microphone_the_reason_is_given_and_the_call_goes_on_by_typing(serve, visit):
    page = visit(serve().url)
    page.context.clear_permissions()
    start(page, "microphone off")
    expect(page.locator("#problem")).to_contain_text("microphone is blocked")
    answers(page, "hello")
    page.context.grant_permissions(["microphone"])
    for name, reason in (("NotFoundError", "No microphone was found"), ("NotReadableError", "Another program")):
        page.evaluate("name => { window.beforeOpening = () => { throw new DOMException('', name) } }", name)
        page.get_by_role("button", name="Unmute").click()
        expect(page.locator("#problem")).to_contain_text(reason)
    page.evaluate("window.beforeOpening = null")
    page.get_by_role("button", name="Unmute").click()
    expect(page.locator("#state")).to_have_text("listening")
    expect(page.locator("#problem")).to_be_hidden()


def test_an_unanswered_question_about_the_microphone_holds_up_neither_typing_nor_hanging_up(serve, visit):
    page = visit(serve().url)
    page.evaluate("() => { window.beforeOpening = () => new Promise((allow) => window.allow = allow) }")
    start(page, "asking for the microphone")
    answers(page, "hello")
    page.click("#call")
    page.evaluate("allow()")
    assert wait_for(lambda: page.evaluate("tracks.map((track) => track.readyState)")) == ["ended"]


def test_a_plain_http_page_says_why_it_has_no_sound_and_is_answered_in_writing(serve, visit):
    server = serve("secret", greeting="Good day.")
    page = visit(f"{server.url.replace('127.0.0.1', PLAIN_HOST)}#token=secret")
    page.click("#call")
    expect(page.locator("#problem")).to_contain_text("https")
    expect(page.locator(".agent")).to_have_text("Good day.")
    answers(page, "hello")


def test_with_no_speaker_the_call_is_in_writing(serve, visit):
    page = visit(serve().url)
    page.evaluate("() => { AudioContext.prototype.resume = () => new Promise(() => {}) }")
    say(page, "hello")
    wait_for(lambda: page.clock.run_for(1000) or page.locator("#problem").is_visible())
    expect(page.locator("#problem")).to_contain_text("cannot play sound")
    expect(page.locator(".agent")).to_have_text("Fine.")


def test_a_frozen_server_is_noticed_and_forgiven_a_pause_and_no_message_is_lost(serve, visit):
    server = serve()
    page = visit(server.url)
    start(page)
    with server.frozen():
        page.clock.run_for(3000)
        assert page.locator("#problem").is_hidden()
        page.clock.run_for(1000)
        expect(page.locator("#problem")).to_contain_text("not answering")
        expect(page.locator("#state")).to_have_text("no answer")
        assert faint_texts(page) == set()
    expect(page.locator("#problem")).to_be_hidden()
    answers(page, "still there?")
    expect(page.locator("#state")).to_have_text("listening")
    page.clock.fast_forward(60_000)  # as in a background tab
    assert page.locator("#problem").is_hidden()
    with server.frozen():
        say(page, "my address")
        wait_for(lambda: page.clock.run_for(1000) or page.inner_text("#state") == "ready")
    expect(page.locator("#problem")).to_contain_text("stopped answering")
    expect(page.locator("#text")).to_have_value("my address")
    assert page.evaluate("tracks[0].readyState") == "ended"
    start(page)


@pytest.mark.parametrize(("settings", "why"), [(WEBSOCKET, "connection to the server was lost"), ({}, "shutting down")])
def test_a_server_that_has_gone_is_told_during_a_call_and_at_the_next_press(serve, visit, settings, why):
    server = serve(settings=settings)
    page = visit(server.url)
    start(page)
    server.stop()
    expect(page.locator("#problem")).to_contain_text(why)
    page.get_by_role("button", name="Start talking").click()
    expect(page.locator("#problem")).to_contain_text("The server cannot be reached")
    say(page, "anyone?")
    expect(page.locator("#text")).to_have_value("anyone?")
    assert page.locator("#token").is_hidden()


def test_the_microphone_can_be_chosen_changed_muted_and_unplugged(serve, visit):
    def live_microphones():
        return page.evaluate("tracks.filter((track) => track.readyState === 'live').map((track) => track.label)")

    page = visit(serve(settings=WEBSOCKET).url)
    page.select_option("#microphone", label="Fake Audio Input 1")
    start(page)
    assert live_microphones() == ["Fake Audio Input 1"]
    wait_for(lambda: page.evaluate("window.silent === false"))
    page.get_by_role("button", name="Mute").click()
    wait_for(lambda: page.evaluate("window.silent"))
    page.select_option("#microphone", label="Fake Audio Input 2")
    wait_for(lambda: live_microphones() == ["Fake Audio Input 2"])
    assert (page.inner_text("#state"), page.evaluate("tracks[1].enabled")) == ("muted", False)
    page.get_by_role("button", name="Unmute").click()
    wait_for(lambda: page.evaluate("!window.silent"))
    page.evaluate("tracks[1].stop(); tracks[1].dispatchEvent(new Event('ended'))")
    expect(page.locator("#problem")).to_contain_text("microphone was disconnected")
    expect(page.locator("#state")).to_have_text("microphone off")
    page.select_option("#microphone", label="Fake Audio Input 1")
    expect(page.locator("#state")).to_have_text("listening")
    expect(page.locator("#problem")).to_be_hidden()
    page.evaluate("navigator.mediaDevices.enumerateDevices = async () => []")  # as WebKit tells of it
    page.evaluate("navigator.mediaDevices.dispatchEvent(new Event('devicechange'))")
    expect(page.locator("#problem")).to_contain_text("microphone was disconnected")
    assert live_microphones() == []


def test_a_missing_token_a_wrong_one_and_a_refused_host_are_told_apart_and_a_token_can_be_entered(serve, visit):
    page = visit(serve(token := "pass (word) 100% 密").url)
    page.click("#call")
    expect(page.locator("#problem")).to_contain_text("needs a token")
    expect(page.get_by_label("Token")).to_be_focused()
    assert faint_texts(page) == set()
    page.keyboard.type("guess\n")
    expect(page.locator("#problem")).to_contain_text("token is wrong")
    page.keyboard.type(f"{token}\n")
    expect(page.locator("#state")).to_have_text("listening")
    expect(page.locator("#call")).to_be_focused()
    page.goto(serve().url.replace("127.0.0.1", PLAIN_HOST))
    page.click("#call")
    expect(page.locator("#problem")).to_contain_text("only programs and pages on this machine")


def test_any_token_can_be_added_to_an_open_page_and_reaches_no_address_or_recording(serve, visit, tmp_path):
    token = "s3cret%(a)&b=+ é密#%41%ff"
    server = serve(token, record=tmp_path)
    page = visit(f"{server.url}?name=Ann")
    addresses = []
    page.on("request", lambda request: addresses.append(request.url))
    page.on("websocket", lambda socket: addresses.append(socket.url))
    page.click("#call")
    expect(page.locator("#problem")).to_contain_text("needs a token")
    for written in (token, quote(token, safe="")):
        page.evaluate(
            "hash => new Promise((done) => { addEventListener('hashchange', done); location.hash = hash })",
            f"token={written}",
        )
        expect(page.locator("#problem")).to_be_hidden()
        start(page)
        start(page, "ready")
    server.stop()
    recorded = b"".join(file.read_bytes() for file in tmp_path.rglob("*.json*"))
    assert (b"Ann" in recorded, b"s3cret" in recorded) == (True, False)
    assert f"{server.url}v1/realtime/calls?name=Ann&voiceagent=1" in addresses and "s3cret" not in str(addresses)


def test_a_link_with_a_client_secret_calls_until_it_expires(serve, visit, monkeypatch):
    server = serve("the token")
    page = visit(server.url)
    issued = page.request.post(f"{server.url}v1/realtime/client_secrets", headers={"authorization": "Bearer the token"})
    page.goto(f"{server.url}#token={issued.json()['value']}")
    start(page)
    start(page, "ready")
    too_late = issued.json()["expires_at"] + 1
    monkeypatch.setattr(gate, "time", SimpleNamespace(time=lambda: too_late))
    page.click("#call")
    expect(page.locator("#problem")).to_contain_text("link has expired")


def test_where_udp_is_blocked_the_call_goes_over_the_websocket_and_does_not_queue_behind_its_own_try(serve, visit):
    token = "pass (word) 100% 密"
    page = visit(f"{serve(token, {'serve.max_conversations': 1}, loss=1).url}?name=Ann#token={quote(token)}")
    with page.expect_websocket() as opening:
        say(page, "hello")
        wait_for(lambda: page.clock.run_for(1000) or page.inner_text("#route") == "over a websocket")
    assert opening.value.url.endswith("/voice/v1/realtime?name=Ann&voiceagent=1")
    expect(page.locator(".agent")).to_have_text("Fine.")


def test_over_webrtc_the_track_follows_the_microphone_and_leaving_the_page_frees_the_place(serve, visit):
    url = serve().url
    page = visit(url)
    start(page)
    page.select_option("#microphone", label="Fake Audio Input 2")
    wait_for(lambda: page.evaluate("sender.track?.label") == "Fake Audio Input 2")
    page.click("#mute")
    assert page.evaluate("[sender.track.enabled, sent['input_audio_buffer.append']]") == [False, None]
    assert faint_texts(page) == set()
    page.reload()
    wait_for(lambda: "voiceagent_conversations 0" in page.request.get(f"{url}metrics").text(), 15)


def test_the_transcript_follows_whatever_grows_unless_the_reader_has_scrolled_back(serve, visit):
    def hidden_below():
        return page.locator("#log").evaluate("log => log.scrollHeight - log.scrollTop - log.clientHeight")

    page = visit(serve().url)
    answers(page, "A long one. " * 80 + "End.")
    answers(page, "This message is long enough to take three lines on the screen of a phone, or more.")
    assert hidden_below() < 2
    page.fill("#text", "one\ntwo\nthree")
    page.click("#show-keypad")
    wait_for(lambda: hidden_below() < 2)
    page.locator("#log").evaluate("log => log.scrollTop = 0")
    page.get_by_role("button", name="1").click()
    assert page.locator("#log").evaluate("log => log.scrollTop") == 0
    answers(page, "one\ntwo\nthree")
    assert hidden_below() < 2


@pytest.mark.parametrize("route", ["a websocket", "WebRTC, direct", "WebRTC, relayed"])
def test_a_message_typed_while_the_agent_speaks_is_a_turn_on_any_route(serve, visit, tmp_path, monkeypatch, route):
    monkeypatch.setenv("VOICEAGENT_TURN_SECRET", coturn.SECRET)
    with turn_server() as turn:
        settings = {"webrtc.enabled": "WebRTC" in route, "webrtc.turn": [turn], "webrtc.relay_only": "relay" in route}
        server = serve(settings=settings, record=tmp_path)
        page = visit(server.url)
        page.click("#call")
        expect(page.locator("#route")).to_have_text(f"over {route}")
        say(page, "story")
        expect(page.locator(".agent")).to_contain_text("Once")
        answers(page, "recap", "story, recap")
        expect(page.locator(".agent").first).to_have_class("agent interrupted")
        assert page.locator("#problem").is_hidden()
        start(page, "ready")
        server.stop()
    assert list(replay(next(tmp_path.iterdir())).lines()) == []


def test_a_long_paste_is_answered_and_one_past_the_limit_stays_in_the_box(serve, visit):
    page = visit(serve().url)
    answers(page, "你好世界" * 500)
    say(page, too_long := "你" * 16_001)
    expect(page.locator("#problem")).to_contain_text("the limit is 16000")
    assert page.input_value("#text") == too_long
    page.fill("#text", "ni")
    page.dispatch_event("#text", "keydown", {"key": "Enter", "isComposing": True})
    assert page.input_value("#text") == "ni"
    answers(page, "你好")
    assert (page.locator("#problem").is_hidden(), page.evaluate("tracks.length")) == (True, 0)


def test_a_call_after_an_error_starts_clean_and_apart_from_the_last(serve, visit):
    page = visit(serve().url)
    start(page)
    page.click("#mute")
    say(page, "fail")
    expect(page.locator("#problem")).to_contain_text("LLM failed")
    say(page, "bye")
    expect(page.locator("#state")).to_have_text("ready")
    assert page.locator("#problem").is_hidden()
    page.route("**/v1/realtime", lambda route: route.fulfill(status=502), times=1)
    page.click("#call")
    expect(page.locator("#problem")).to_contain_text("cannot be reached")
    start(page)
    assert page.locator("#problem").is_hidden()
    answers(page, "recap", "recap")
    assert re.search(r"^Call 1 .*fail.*Call ended\s+Call 2 .*recap", page.inner_text("#log"), re.DOTALL)


def test_by_keyboard_alone_keys_reach_a_tool_and_the_tools_are_shown(serve, visit):
    def press(*keys):
        for key in keys:
            page.keyboard.press(key)

    page = visit(serve().url)
    press("Tab", "Enter")
    expect(page.locator("#state")).to_have_text("listening")
    expect(page.locator("#call")).to_be_focused()
    press(*["Tab"] * 5)
    page.keyboard.type("tools\n")
    expect(page.locator(".tool")).to_have_text("Tool find_parcel running")
    expect(page.locator("#text")).to_be_focused()
    assert faint_texts(page) == set()
    press("Shift+Tab", "Enter", "4", "Tab", "Tab", "Space", "*", "#")
    expect(page.locator(".keys")).to_have_text("42*#")
    expect(page.locator(".tool")).to_have_text(["Tool find_parcel done", "Tool refund failed"])
    expect(page.locator(".tool ~ .agent").last).to_have_text("Fine.")
    assert faint_texts(page) == set()
    page.locator("#text").evaluate("box => { box.value = 'bye'; box.form.requestSubmit() }")
    expect(page.locator("#keypad")).to_be_hidden()
    expect(page.locator("#call")).to_be_focused()


def test_a_long_word_scrolls_nothing_sideways_and_markup_stays_text(serve, visit):
    word = "<b>" + "W" * 300
    page = visit(serve().url)
    page.route("**/v1/realtime", lambda route: route.fulfill(status=403, json={"error": {"message": word}}), times=1)
    too_wide = "all => all.filter((each) => each.scrollWidth > each.clientWidth).map((each) => each.tagName)"
    page.click("#call")
    expect(page.locator("#problem")).to_contain_text(word)
    assert page.locator("html, #controls").evaluate_all(too_wide) == []
    answers(page, word)
    assert page.locator("html, #controls, #log").evaluate_all(too_wide) == []
    assert faint_texts(page) == set()


def test_a_caller_in_line_sees_the_place_and_one_too_many_is_told_why(serve, visit):
    url = serve(settings={"serve.max_conversations": 1, "serve.max_waiting": 1, "serve.silent_s": 600}).url
    page = visit(url)
    with other_caller(url, until="session.created"):
        with other_caller(url, until="voiceagent.waiting"):
            say(page, "hello")
            expect(page.locator("#problem")).to_contain_text("Busy")
            expect(page.locator("#text")).to_have_value("hello")
        wait_for(lambda: "voiceagent_waiting 0" in page.request.get(f"{url}metrics").text())
        page.click("#send")
        expect(page.locator("#state")).to_have_text("number 1 in line")
        page.clock.run_for(1000)
        assert (page.evaluate("sent['voiceagent.ping']"), faint_texts(page)) == (1, set())
    expect(page.locator(".user, .agent")).to_have_text(["hello", "Fine."])


def test_resampling_keeps_speech_and_drops_what_would_alias(serve, visit):
    resample = """async ([from, to, hertz]) => {
      const resampler = new (await import("./resampler.js")).Resampler(from, to), output = [];
      for (let n = 0; n < from / 5; n++) {
        while (!resampler.needsInput) output.push(resampler.pull());
        resampler.push(Math.sin(2 * Math.PI * hertz * n / from));
      }
      return JSON.stringify(output); // much quicker to pass than numbers
    }"""
    page = visit(serve().url)
    for source, target, hertz, kept in (
        (48_000, 24_000, 7000, 1),
        (44_100, 24_000, 7000, 1),
        (24_000, 44_100, 7000, 1),
        (16_000, 24_000, 3000, 1),
        (48_000, 24_000, 17_000, 0),
    ):
        output = json.loads(page.evaluate(resample, [source, target, hertz]))
        assert abs(len(output) - target / 5) <= 1
        levels = abs(np.fft.rfft(output[-target // 10 :])) * 20 / target  # 10 Hz apart
        wanted = kept * (np.arange(len(levels)) == hertz // 10)
        assert abs(levels - wanted).max() < 0.01
