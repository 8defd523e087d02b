"""What is found out when remote providers load: models and voices that are gone, and whom TLS trusts."""

import shutil
import ssl
import subprocess

import pytest
from loopback import Vendors
from test_extra import nothing, speak
from test_llm_quirks import HELLO
from test_profile import write
from test_vendors import STACKS, keys, using  # noqa: F401

from voiceagent import BadInput, VoiceAgentError
from voiceagent.clock import run_on_virtual_time
from voiceagent.net.endpoint import Endpoint
from voiceagent.profile_files import load_profile
from voiceagent.providers.load import open_stages

NAMES = [
    *((stack, key) for stack in STACKS[:2] for key in ("asr.model", "llm.model")),
    *((stack, key) for stack in STACKS for key in ("tts.model", "tts.voice")),
]


def requests(vendors):
    return [name for name, _ in vendors.log if name.endswith(" request")]


@pytest.mark.parametrize(("stack", "key"), NAMES)
def test_a_model_or_a_voice_that_is_gone_stops_the_start_and_names_its_key(stack, key):
    name = f"{stack[0]}-old"
    with pytest.raises(BadInput, match=f"^{key}: .*'{name}'"):
        using(Vendors(gone=(name,)), key[:3], {key: name}, nothing, stack)


@pytest.mark.parametrize("stack", STACKS)
@pytest.mark.parametrize("stage", ["llm", "tts"])
def test_names_that_are_listed_cost_no_request(stack, stage):
    using(vendors := Vendors(), stage, {}, nothing, stack)
    assert requests(vendors) == []


@pytest.mark.parametrize(("stack", "key"), [(stack, key) for stack, key in NAMES if key in ("llm.model", "tts.model")])
def test_a_name_that_is_unlisted_but_works_is_taken(stack, key):
    using(vendors := Vendors(), key[:3], {key: "an-alias"}, nothing, stack)
    assert requests(vendors)


@pytest.mark.parametrize("trouble", [{"fault": lambda _: 503}, {"first_audio_s": 1000}])
def test_a_server_that_is_busy_or_slow_is_not_taken_to_lack_the_model(trouble):
    using(vendors := Vendors(**trouble), "tts", {"tts.model": "an-alias"}, nothing, STACKS[1])
    assert requests(vendors) == ["cartesia request"]


def test_a_server_with_no_list_starts_and_its_first_refusal_names_the_key():
    async def work(llm, _):
        with pytest.raises(VoiceAgentError, match=r"^llm\.model: 'old'") as error:
            await llm.warm(HELLO, ())
        return error

    assert using(Vendors(models=None, gone=("old",)), "llm", {"llm.model": "old"}, work, STACKS[1])


@pytest.mark.parametrize(
    ("settings", "status", "said", "key"),
    [
        ({}, 400, "cosyvoice2 is not a valid model ID", "tts.model"),
        ({}, 404, "No endpoints found for cosyvoice2.", "tts.model"),
        ({}, 400, "Model Not Exist", "tts.model"),
        ({}, 400, "The provided model identifier is invalid.", "tts.model"),
        ({}, 404, "The model cosyvoice2 does not exist", "tts.model"),
        ({}, 404, "There is no anna here", "tts.voice"),
        ({"tts.extra.language": "xx"}, 400, "No such model/language combination found", "tts.extra.language"),
        ({}, 400, "cosyvoice2 cannot speak so fast", "http"),
    ],
)
def test_a_refusal_is_laid_to_the_key_that_it_is_about(settings, status, said, key):
    own = {
        "tts.provider": "openai",
        "tts.base_url": "http://127.0.0.1:1",
        "tts.model": "cosyvoice2",
        "tts.voice": "anna",
    }
    endpoint = Endpoint(load_profile("default", own | settings).tts, "https://vendor.example", "OPENAI_API_KEY")
    assert str(endpoint.refusal(status, said)).startswith(f"{key}:")


def test_a_retired_model_that_is_still_listed_stops_the_start_and_an_announced_end_is_a_warning(caplog):
    models = {"old": {"lifecycle": "retired"}, "aging": {"retires_at": "2027-01-22T00:00:00Z"}}
    with pytest.raises(BadInput, match=r"llm\.model"):
        using(Vendors(models=models, gone=("old",)), "llm", {"llm.model": "old"}, nothing)
    using(Vendors(models=models), "llm", {"llm.model": "aging"}, nothing)
    assert "llm.model: the vendor gives 2027-01-22" in caplog.text


def start_with_a_fallback(folder, first, second, first_is_up=True):
    vendors = Vendors(gone=("old",))

    async def main():
        async with Vendors().serving() as stopped:
            pass
        async with vendors.serving():
            address = f'base_url = "{vendors.url}/v1", api_key_env = "OPENAI_API_KEY"'
            spare = write(folder, f'llm = {{provider = "openai", model = "{second}", {address}}}')
            settings = (vendors if first_is_up else stopped).settings()
            profile = load_profile("cloud", settings | {"llm.model": first, "llm.fallback": str(spare)})
            async with open_stages(profile, ["llm"]) as made:
                return set(made)

    return run_on_virtual_time(main)


def test_a_fallback_covers_a_vendor_that_is_down_but_not_a_name_that_is_gone(tmp_path):
    assert start_with_a_fallback(tmp_path, "old", "good", first_is_up=False) == {"llm", "llm_fallback"}
    with pytest.raises(BadInput, match=r"^llm\.model: 'old'"):
        start_with_a_fallback(tmp_path, "old", "good")
    with pytest.raises(BadInput, match=r"llm\.fallback names, llm\.model: 'old'"):
        start_with_a_fallback(tmp_path, "good", "old")


def test_elevenlabs_speaks_in_a_library_voice_if_the_plan_allows_and_otherwise_does_not_start():
    voices = {"stock": "default", "borrowed": "community"}
    assert using(Vendors(voices=voices), "tts", {}, speak)
    with pytest.raises(BadInput, match=r"^tts\.voice: .*library voices"):
        using(Vendors(voices=voices, free_plan=True), "tts", {}, nothing)


def test_a_default_voice_that_has_ended_stops_the_start_though_it_can_still_be_looked_up():
    with pytest.raises(BadInput, match=r"^tts\.voice: 'stock'"):
        using(Vendors(gone=("stock",)), "tts", {"tts.voice": "stock"}, nothing)


@pytest.fixture(scope="module")
def certificate(tmp_path_factory):
    if not shutil.which("openssl"):
        pytest.skip("needs openssl on PATH")
    path = tmp_path_factory.mktemp("tls") / "loopback.pem"
    words = "openssl req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256 -subj /CN=loopback -keyout - -out -"
    made = subprocess.run([*words.split(), "-addext", "subjectAltName=IP:127.0.0.1"], capture_output=True, check=True)
    path.write_bytes(made.stdout)
    return str(path)


@pytest.mark.parametrize("stage", ["asr", "llm", "tts"])
def test_websockets_and_http_trust_the_systems_roots_and_load_them_only_at_the_start(stage, certificate, monkeypatch):
    made = []

    def of_the_system(**_):
        made.append(ssl.create_default_context(cafile=certificate))
        return made[-1]

    async def connect_again(provider, _):
        at_the_start = len(made)
        await provider.link.open()
        return len(made) - at_the_start

    monkeypatch.setattr("httpcore2.default_ssl_context", of_the_system)
    assert using(Vendors(certificate=certificate), stage, {}, connect_again) == 0


@pytest.mark.parametrize("stage", ["asr", "llm"])
def test_a_certificate_that_is_not_trusted_is_named_as_the_cause_and_so_is_the_remedy(stage, certificate, monkeypatch):
    with pytest.raises(VoiceAgentError, match=r"certificate that is not trusted.*SSL_CERT_FILE$"):
        using(Vendors(certificate=certificate), stage, {}, nothing)
    monkeypatch.setenv("SSL_CERT_FILE", certificate)
    using(Vendors(certificate=certificate), stage, {}, nothing)
