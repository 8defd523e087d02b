import hashlib
import json
import os
import re
import shutil
import subprocess
import sys
import threading
import types
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import anyio
import gguf
import huggingface_hub
import numpy as np
import pytest

from voiceagent import BadInput, VoiceAgentError
from voiceagent.clock import run_on_virtual_time
from voiceagent.profile_files import load_profile
from voiceagent.providers.load import open_stages
from voiceagent.providers.local import llama_weights, piper_weights, whisper_weights
from voiceagent.providers.local.scheduler import Priority, Scheduler
from voiceagent.providers.local.store import cache_folder, converted

CONTENT = bytes(range(200))


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("VOICEAGENT_CACHE", str(tmp_path / "cache"))
    for variable in ("HF_HUB_CACHE", "HF_HOME"):
        monkeypatch.delenv(variable, raising=False)


@pytest.fixture
def hub(monkeypatch):
    """One repository on loopback, each of whose files holds CONTENT. Lists what was sent, and from which byte."""
    offered = ["m-f16.gguf", "m-q4_k_m-00001-of-00002.gguf", "m-q4_k_m-00002-of-00002.gguf", "m-q8_0.gguf"]
    offered += ["model.bin", "config.json", "vocabulary.txt", "README.md"]
    fetched = []

    class Files(BaseHTTPRequestHandler):
        def do_HEAD(self):
            start = int(self.headers.get("Range", "bytes=0-")[6:].partition("-")[0])
            self.send_response(206 if start else 200)
            for name, value in {"Content-Length": len(CONTENT) - start, "ETag": "1", "X-Repo-Commit": "abc"}.items():
                self.send_header(name, value)
            self.send_header("X-HF-Warning", f"{self.server.server_port}; You are sending unauthenticated requests.")
            self.end_headers()
            return start

        def do_GET(self):
            start = self.do_HEAD()
            fetched.append((self.path.rpartition("/")[2], start))
            self.wfile.write(CONTENT[start:])

    with ThreadingHTTPServer(("127.0.0.1", 0), Files) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}"
        monkeypatch.setattr(huggingface_hub, "list_repo_files", lambda repository: offered)
        monkeypatch.setattr(huggingface_hub, "hf_hub_url", lambda repository, file, revision="": f"{url}/{file}")
        yield fetched
        server.shutdown()


def test_a_hub_name_fetches_one_quantisation_once(hub):
    for _ in range(2):
        assert llama_weights.fetch("owner/m-GGUF").name == "m-q4_k_m-00001-of-00002.gguf"
        assert llama_weights.fetch("owner/m-GGUF:Q8_0").name == "m-q8_0.gguf"
    assert len(hub) == 3
    with pytest.raises(BadInput, match="'Q2_K' in its name"):
        llama_weights.fetch("owner/m-GGUF:Q2_K")


def test_a_ready_made_whisper_is_used_as_it_is(hub):
    folder = whisper_weights.fetch("owner/faster-whisper")
    assert whisper_weights.fetch(str(folder)) == folder
    assert [file for file, _ in hub] == ["model.bin", "config.json", "vocabulary.txt"]


def test_an_interrupted_download_goes_on_from_where_it_was(hub):
    part = cache_folder() / "downloads/owner/m/abc/m-q8_0.gguf.part"
    part.parent.mkdir(parents=True)
    part.write_bytes(CONTENT[:120])
    assert llama_weights.fetch("owner/m:q8").read_bytes() == CONTENT
    assert hub == [("m-q8_0.gguf", 120)]


def test_a_huge_metadata_timeout_does_not_fail_the_download(hub, monkeypatch):
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_ETAG_TIMEOUT", 1_500_000_000)
    assert llama_weights.fetch("owner/m:q8").read_bytes() == CONTENT


def test_an_anonymous_download_logs_no_warning(hub, caplog):
    huggingface_hub.logging.get_logger("huggingface_hub").addHandler(caplog.handler)
    try:
        llama_weights.fetch("owner/m:q8")
    finally:
        huggingface_hub.logging.get_logger("huggingface_hub").removeHandler(caplog.handler)
    assert [record.message for record in caplog.records if record.levelname == "WARNING"] == []


def convert_twice(source, conversions):
    """Convert `source`, and then the result, as Whisper's weights are. Each run is added to `conversions`."""

    def write_model(target):
        conversions.append(target)
        (target / "model").write_bytes(b"converted")

    return converted("second", converted("first", source, write_model) / "model", write_model)


def compute_version_0_1_keys(source, stat):
    return [hashlib.sha256(repr((str(source), str(stat.st_size), str(stat.st_mtime_ns))).encode()).hexdigest()[:16]]


@pytest.mark.parametrize("history", ["moved", "copied without times", "written by 0.1 and moved"])
def test_a_cache_at_a_new_path_needs_no_download_and_no_conversion(hub, monkeypatch, tmp_path, history):
    conversions = []
    with monkeypatch.context() as patch:
        if history == "written by 0.1 and moved":
            patch.setattr("voiceagent.providers.local.store._list_conversion_keys", compute_version_0_1_keys)
        convert_twice(llama_weights.fetch("owner/m:q8"), conversions)
    monkeypatch.setattr(huggingface_hub, "list_repo_files", None)
    for new_cache in (tmp_path / "downloads", tmp_path / "third"):
        if history == "copied without times":
            shutil.copytree(cache_folder(), new_cache, copy_function=shutil.copyfile)
        else:
            cache_folder().rename(new_cache)
        monkeypatch.setenv("VOICEAGENT_CACHE", str(new_cache))
        source = llama_weights.fetch("owner/m:q8")
        assert source.is_relative_to(new_cache) and convert_twice(source, conversions).is_relative_to(new_cache)
    assert (len(hub), len(conversions)) == (1, 2)


def test_a_moved_hub_cache_needs_no_download(hub, monkeypatch, tmp_path):
    monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
    llama_weights.fetch("owner/m:q8")
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str((tmp_path / "hub").rename(tmp_path / "moved")))
    monkeypatch.setattr(huggingface_hub, "list_repo_files", None)
    assert llama_weights.fetch("owner/m:q8").read_bytes() == CONTENT


def test_a_users_own_file_in_the_cache_is_converted_again_when_it_changes():
    source, conversions = cache_folder() / "mine.onnx", []
    source.parent.mkdir()
    for time_s in (1, 2):
        source.write_bytes(b"same size")
        os.utime(source, (time_s, time_s))
        convert_twice(source, conversions)
    assert len(conversions) == 4


def test_a_full_disk_is_found_before_anything_is_fetched(hub, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda folder: types.SimpleNamespace(free=399))
    with pytest.raises(VoiceAgentError, match=r"owner/m needs .* GB is free.*VOICEAGENT_CACHE"):
        llama_weights.fetch("owner/m")
    assert hub == []


def write_tiny_llama(folder):
    folder.mkdir()
    sizes = {"hidden_size": 64, "intermediate_size": 64, "num_attention_heads": 2, "num_key_value_heads": 2}
    config = {"model_type": "llama", "num_hidden_layers": 3, "max_position_embeddings": 64, "rope_theta": 1e4}
    (folder / "config.json").write_text(json.dumps(config | sizes | {"rms_norm_eps": 1e-5}))
    splitters = {"pretokenizers": [{"type": "Digits"}, {"type": "ByteLevel"}]}
    model = {"vocab": {"a": 0, "b": 1, "ab": 2}, "merges": ["a b"]}
    (folder / "tokenizer.json").write_text(json.dumps({"pre_tokenizer": splitters, "added_tokens": [], "model": model}))
    (folder / "tokenizer_config.json").write_text("{}")
    weights = np.random.default_rng(0).standard_normal((3, 64, 64), np.float32)
    spans = [[n * weights[0].nbytes, (n + 1) * weights[0].nbytes] for n in range(3)]
    entries = [{"dtype": "F32", "shape": [64, 64], "data_offsets": span} for span in spans]
    header = json.dumps({f"model.layers.{n}.mlp.up_proj.weight": entry for n, entry in enumerate(entries)}).encode()
    (folder / "model.safetensors").write_bytes(len(header).to_bytes(8, "little") + header + weights.tobytes())
    return weights


def test_the_llms_conversion_goes_on_from_where_it_was(tmp_path, monkeypatch):
    weights, quantised, quantise = write_tiny_llama(tmp_path / "tiny"), [], gguf.quantize

    def stop_at_the_third(tensor, kind):
        quantised.append(tensor)
        if len(quantised) == 3:
            raise KeyboardInterrupt
        return quantise(tensor, kind)

    monkeypatch.setattr(gguf, "quantize", stop_at_the_third)
    with pytest.raises(KeyboardInterrupt):
        llama_weights.fetch(str(tmp_path / "tiny"))
    tensors = gguf.GGUFReader(llama_weights.fetch(str(tmp_path / "tiny"))).tensors
    assert len(quantised) == 4
    assert np.abs([gguf.dequantize(tensor.data, tensor.tensor_type) for tensor in tensors] - weights).max() < 0.5


def test_a_process_that_converts_a_model_and_exits_abruptly_prints_nothing(tmp_path):
    write_tiny_llama(tmp_path / "tiny")
    program = f"import os, sys, {llama_weights.__name__} as weights; weights.fetch(sys.argv[1]); os._exit(0)"
    result = subprocess.run(
        [sys.executable, "-c", program, tmp_path / "tiny"], capture_output=True, text=True, check=True
    )
    assert result.stderr == ""


def test_a_file_or_its_folder_will_do(tmp_path):
    (tmp_path / "mine.gguf").touch()
    assert (
        llama_weights.fetch(str(tmp_path)) == llama_weights.fetch(str(tmp_path / "mine.gguf")) == tmp_path / "mine.gguf"
    )


@pytest.mark.parametrize(
    ("kind", "setting"), [(llama_weights, "llm"), (whisper_weights, "asr"), (piper_weights, "tts")]
)
def test_a_missing_model_names_its_setting(tmp_path, kind, setting):
    with pytest.raises(BadInput, match=f"{setting}.model: .* does not hold"):
        kind.fetch(str(tmp_path))
    with pytest.raises(BadInput, match=f"{setting}.model: .* is not a file, a folder or a hub name"):
        kind.fetch(str(tmp_path / "absent"))


def test_an_interrupted_conversion_starts_again(tmp_path):
    def fail(target):
        (target / "half").touch()
        raise OSError("disk full")

    (tmp_path / "source").touch()
    with pytest.raises(OSError, match="disk full"):
        converted("kind", tmp_path / "source", fail)
    folder = converted("kind", tmp_path / "source", lambda target: (target / "whole").touch())
    assert [file.name for file in folder.iterdir()] == ["whole"]


def test_the_scheduler_runs_the_most_urgent_job_next():
    order, release = [], threading.Event()

    async def main():
        scheduler = Scheduler()
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(scheduler.run, Priority.MORE_AUDIO, release.wait)
            for priority in reversed(Priority):
                tasks.start_soon(scheduler.run, priority, lambda p=priority: order.append(p))
            await anyio.wait_all_tasks_blocked()
            release.set()
        assert not scheduler.reading_ahead

    anyio.run(main)
    assert order == list(Priority)


def test_the_llm_lets_the_chunk_that_its_token_ends_be_synthesised_first():
    order, scheduler = [], Scheduler()

    async def work(priority):
        async with scheduler.turn(priority):
            order.append(priority)
            await anyio.sleep(0.1)

    async def main():
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(work, Priority.MORE_TOKENS)
            await anyio.sleep(0.002)
            tasks.start_soon(work, Priority.FIRST_AUDIO)

    run_on_virtual_time(main)
    assert order == [Priority.FIRST_AUDIO, Priority.MORE_TOKENS]


@pytest.mark.parametrize(
    ("language", "voice"),
    [("zh", "zh_CN-huayan-medium"), ("de", "de_DE-thorsten-medium"), ("nn", "no_NO-talesyntese-low"), ("sw", None)],
)
def test_a_language_gets_the_best_voice_that_the_hub_has_for_it(hub, monkeypatch, language, voice):
    names = "zh_CN-chaowen-medium zh_CN-huayan-x_low zh_CN-huayan-medium de_AT-anna-medium de_DE-eva_k-x_low"
    names += " de_DE-thorsten-high de_DE-thorsten-medium no_NO-talesyntese-low en_US-amy-medium"
    files = [f"{name[:2]}/{name[:5]}/{name}.onnx{end}" for name in names.split() for end in ("", ".json")]
    monkeypatch.setattr(huggingface_hub, "list_repo_files", lambda repository: files)
    monkeypatch.setattr(piper_weights, "_split", lambda *_: None)
    model = load_profile(overrides={"language": language}).tts.model
    if voice:
        piper_weights.fetch(model)
        assert [file for file, _ in hub] == [f"{voice}.onnx", f"{voice}.onnx.json"]
    else:
        with pytest.raises(BadInput, match=r"a voice for the language 'sw'\. Set tts\.model"):
            piper_weights.fetch(model)


@pytest.mark.parametrize("damage", [lambda file: file.write_bytes(b"wh"), lambda file: file.unlink()])
def test_a_converted_file_that_is_cut_short_or_lost_is_made_again(tmp_path, damage):
    def convert():
        return converted("kind", tmp_path / "source", lambda target: (target / "model").write_bytes(b"whole"))

    (tmp_path / "source").touch()
    damage(convert() / "model")
    assert (convert() / "model").read_bytes() == b"whole"


def load(stage, model):
    async def main():
        async with open_stages(load_profile(overrides={f"{stage}.model": str(model)}), [stage]) as made:
            await made[stage].ready()

    anyio.run(main)


@pytest.mark.parametrize("stage", ["asr", "llm", "tts"])
@pytest.mark.parametrize("in_hub_cache", [False, True])
def test_a_damaged_download_names_the_folder_whose_deletion_mends_it(hub, monkeypatch, tmp_path, stage, in_hub_cache):
    offered = ["model.bin", "config.json", "vocabulary.txt", "m.gguf", "v.onnx", "v.onnx.json"]
    monkeypatch.setattr(huggingface_hub, "list_repo_files", lambda repository: offered)
    folder = cache_folder() / "downloads/owner/m"
    if in_hub_cache:
        monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path / "hub"))
        monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
        folder = tmp_path / "hub/models--owner--m"
    for _ in range(2):
        hub.clear()
        with pytest.raises(BadInput, match=f"{stage}.model: .* Delete {re.escape(str(folder))};"):
            load(stage, "owner/m")
        assert hub
        assert bool(huggingface_hub.try_to_load_from_cache("owner/m", hub[0][0])) == in_hub_cache
        shutil.rmtree(folder)


def test_a_conversion_that_is_damaged_within_says_what_to_delete(tmp_path):
    write_tiny_llama(tmp_path / "tiny")
    model = llama_weights.fetch(str(tmp_path / "tiny"))
    model.write_bytes(bytes(model.stat().st_size))
    with pytest.raises(BadInput, match=f"Delete {re.escape(str(model.parent))};"):
        load("llm", tmp_path / "tiny")


def test_a_damaged_model_of_your_own_is_to_be_replaced_and_not_deleted(tmp_path):
    for name in ("v.onnx", "v.onnx.json"):
        (tmp_path / name).touch()
    with pytest.raises(BadInput, match=r"is damaged.*vocoder\. Replace .* with a whole copy\.$"):
        load("tts", tmp_path)
