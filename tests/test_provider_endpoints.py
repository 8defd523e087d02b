"""Which credentials a remote provider's server gets, and which setting its errors name."""

import threading
from contextlib import aclosing, contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import anyio
import pytest

from voiceagent import VoiceAgentError
from voiceagent.errors import Gone
from voiceagent.events import Event, Message, Notice
from voiceagent.net.endpoint import Endpoint
from voiceagent.profile_files import load_profile
from voiceagent.providers.load import open_stages
from voiceagent.testing import Call

SECRET = "private-0123456789abcdef"
SERVICES = [
    ("asr", "deepgram"),
    ("llm", "openai"),
    ("llm", "anthropic"),
    ("tts", "openai"),
    ("tts", "elevenlabs"),
    ("tts", "cartesia"),
]


@pytest.fixture(autouse=True)
def vendor_environment(monkeypatch):
    for _, provider in SERVICES:
        monkeypatch.setenv(f"{provider.upper()}_API_KEY", SECRET)
    for name in ("OPENAI_ORG_ID", "OPENAI_PROJECT_ID", "OPENAI_ADMIN_KEY"):
        monkeypatch.setenv(name, f"{name}-{SECRET}")
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", f"X-Gateway-Key: {SECRET}\nAuthorization: Bearer {SECRET}")


@contextmanager
def serve_constant_response(status, body="", headers=None):
    """Yield a server's URL and the headers of its requests. `{path}` in `body` echoes the request's path."""
    received_headers = []

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True

        def do_GET(self):
            self.rfile.read(int(self.headers.get("Content-Length", 0)))
            received_headers.append(str(self.headers))
            content = body.replace("{path}", self.path).encode()
            self.send_response(status)
            for name, value in {"Content-Length": len(content), "Connection": "close", **(headers or {})}.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(content)

        do_POST = do_GET

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.005], daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}", received_headers
        finally:
            server.shutdown()


def get_first_error(stage, provider, url, **settings):
    """Load one stage and make one request. Returns the message of the error that either raises."""

    async def main():
        overrides = {
            f"{stage}.{key}": value for key, value in ({"provider": provider, "base_url": url} | settings).items()
        }
        async with open_stages(load_profile("default", overrides), [stage]) as made:
            request = (
                made[stage].synthesize("Hi.") if stage == "tts" else made[stage].generate([Message("user", "Hi.")], ())
            )
            async with aclosing(request):
                await anext(request)

    with pytest.raises(VoiceAgentError) as error:
        anyio.run(main)
    return str(error.value)


@pytest.mark.parametrize(("stage", "provider"), SERVICES)
def test_another_server_gets_no_vendor_variable_and_its_401_names_api_key_env(stage, provider):
    with serve_constant_response(401) as (url, received_headers):
        assert f"set {stage}.api_key_env" in get_first_error(stage, provider, url)
    assert received_headers and SECRET not in str(received_headers)


def test_the_openai_sdks_own_variables_are_sent_only_with_openais_key(monkeypatch):
    monkeypatch.setenv("OTHER_KEY", "other-key")
    with serve_constant_response(400) as (url, received_headers):
        get_first_error("llm", "openai", url)
        get_first_error("llm", "openai", url, api_key_env="OTHER_KEY")
        assert SECRET not in str(received_headers) and "Bearer other-key" in received_headers[-1]
        get_first_error("llm", "openai", url, api_key_env="OPENAI_API_KEY")
        assert f"OPENAI_ORG_ID-{SECRET}" in received_headers[-1]


@pytest.mark.parametrize(("stage", "provider"), SERVICES)
def test_a_named_key_is_sent_but_follows_no_redirect(stage, provider):
    with (
        serve_constant_response(400) as (target_url, target_headers),
        serve_constant_response(307, headers={"Location": target_url}) as (url, received_headers),
    ):
        message = get_first_error(stage, provider, url, api_key_env=f"{provider.upper()}_API_KEY")
    assert SECRET in received_headers[0] and target_headers == []
    assert f"{stage}.base_url" in message


@pytest.mark.parametrize(
    ("url", "is_vendor"),
    [
        ("", True),
        ("wss://api.deepgram.com/v1/listen", True),
        ("https://api.eu.deepgram.com", True),
        ("https://eu.api.deepgram.com", True),
        ("http://api.deepgram.com", False),
        ("https://community.deepgram.com", False),
        ("https://api.deepgram.com.example", False),
        ("https://api.notdeepgram.com", False),
        ("https://proxy.example/api.deepgram.com", False),
    ],
)
def test_the_vendors_key_is_chosen_only_for_its_api_hosts_over_tls(url, is_vendor):
    settings = load_profile("default", {"asr.provider": "deepgram", "asr.base_url": url}).asr
    assert (Endpoint(settings, "https://api.deepgram.com", "DEEPGRAM_API_KEY").key == SECRET) == is_vendor


def test_a_401_names_the_variable_that_api_key_env_names_if_that_is_unset():
    with serve_constant_response(401) as (url, _):
        assert "set UNSET_KEY" in get_first_error("llm", "openai", url, api_key_env="UNSET_KEY")


@pytest.mark.parametrize(("stage", "provider"), SERVICES)
@pytest.mark.parametrize(
    ("status", "body"),
    [(404, "{path} not found"), (405, ""), (200, "<html>Welcome</html>")],
    ids=["404", "405", "page"],
)
def test_an_unknown_route_is_blamed_on_base_url(stage, provider, status, body):
    with serve_constant_response(status, body, {"Content-Type": "text/html"}) as (url, _):
        assert f"{stage}.base_url: " in get_first_error(stage, provider, url)


def test_an_echoed_path_is_not_taken_for_a_missing_voice():
    with serve_constant_response(404, "Cannot GET {path}") as (url, _):
        message = get_first_error("tts", "elevenlabs", url, voice="anna")
    assert "tts.base_url: " in message and "tts.voice" not in message


def test_a_bare_403_to_a_websocket_names_both_of_its_causes():
    with serve_constant_response(403) as (url, _):
        message = get_first_error("asr", "deepgram", url)
    assert "asr.api_key_env" in message and "asr.base_url" in message


def build_endpoint(key):
    settings = load_profile("default", {"llm.provider": "openai", "llm.base_url": "http://127.0.0.1:1/v1"}).llm
    return Endpoint(settings, "https://api.openai.com/v1", "OPENAI_API_KEY", key)


@pytest.mark.parametrize("key", ["x", "1", "not", "model", "requested", "EMPTY"])
def test_a_dummy_key_leaves_an_error_intact(key):
    detail = "The requested model 'm1' does not exist"
    error = build_endpoint(key).refusal(404, detail)
    assert isinstance(error, Gone) and detail in str(error)


@pytest.mark.parametrize("key", [SECRET, "hunter2pass", "correcthorsebatterystaple"])
def test_a_real_key_that_the_server_echoes_is_masked(key):
    error = build_endpoint(key).refusal(400, f"bad header: Bearer {key}")
    assert key not in str(error) + error.detail and "[key]" in str(error)


def test_a_password_in_the_exception_of_an_applications_provider_reaches_no_event_or_log(caplog):
    class FailingLLM:
        async def warm(self, messages, tools):
            raise ConnectionError("cannot connect to https://me:hunter2pass@llm.example/v1")

        async def prefill(self, messages, tools):
            if len(messages) > 1:
                await self.warm(messages, tools)

        async def generate(self, messages, tools):
            yield await self.warm(messages, tools)

    call = Call(llm=FailingLLM())
    call.user_says("Hello.")
    notices = " ".join(notice.text for notice in call.events(Notice))
    assert all(text in notices for text in ("be warmed", "read ahead", "LLM failed", "llm.example"))
    assert "hunter2pass" not in repr(call.events(Event)) + caplog.text
