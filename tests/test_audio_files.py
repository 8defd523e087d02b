import av
import numpy as np
import pytest
import soundfile

from voiceagent.audio.files import read_audio
from voiceagent.audio.frames import RATE, level_db


def save(path, rate=44100, channels=2, subtype=None):
    wave = 0.3 * np.sin(2 * np.pi * 440 * np.arange(3 * rate) / rate)
    if path.suffix in (".m4a", ".webm"):
        with av.open(path, "w") as file:
            stream = file.add_stream("aac" if path.suffix == ".m4a" else "libopus", rate=rate, layout="mono")
            frame = av.AudioFrame.from_ndarray(wave[None].astype("f4"), "fltp", "mono")
            frame.sample_rate, frame.pts = rate, 0
            file.mux([*stream.encode(frame), *stream.encode(None)])
    else:
        soundfile.write(path, np.tile(wave[:, None], channels), rate, subtype)
    return path


@pytest.mark.parametrize(
    ("name", "rate", "channels", "subtype"),
    [
        ("a.wav", 8000, 1, "ULAW"),
        ("a.wav", 11025, 1, "PCM_U8"),
        ("a.wav", 96000, 6, "PCM_24"),
        ("a.wav", 48000, 2, "FLOAT"),
        ("a.flac", 44100, 2, None),
        ("a.aiff", 22050, 1, None),
        ("a.ogg", 32000, 2, None),
        ("a.mp3", 44100, 2, None),
        ("a.m4a", 44100, 1, None),
        ("a.webm", 48000, 1, None),
    ],
)
def test_any_common_audio_gives_the_same_sound(tmp_path, name, rate, channels, subtype):
    audio = read_audio(save(tmp_path / name, rate, channels, subtype))
    assert len(audio) / RATE == pytest.approx(3, abs=0.06)
    assert level_db(audio) == pytest.approx(-13.5, abs=0.5)
    assert np.abs(np.fft.rfft(audio[:RATE])).argmax() == 440


def save_headerless(path, rate, subtype):
    """Three seconds of 440 Hz, after 0.5 s of silence, which in μ-law resembles an MP3 header."""
    wave = np.pad(0.3 * np.sin(2 * np.pi * 440 * np.arange(3 * rate) / rate), (rate // 2, 0))
    if subtype == "G722":
        with av.open(path, "w", "g722") as file:
            stream = file.add_stream("g722", rate=rate, layout="mono")
            frame = av.AudioFrame.from_ndarray(wave[None].astype("f4"), "fltp", "mono")
            frame.sample_rate, frame.pts = rate, 0
            file.mux([*stream.encode(frame), *stream.encode(None)])
    else:
        soundfile.write(path, wave, rate, subtype, format="RAW")
    return path


@pytest.mark.parametrize(
    ("extension", "rate", "subtype"),
    [
        *((extension, 8000, "ULAW") for extension in ("ulaw", "ul", "mulaw", "PCMU")),
        *((extension, 8000, "ALAW") for extension in ("alaw", "al", "pcma")),
        ("sln", 8000, "PCM_16"),
        ("sln16", 16000, "PCM_16"),
        ("sln44", 44100, "PCM_16"),
        ("gsm", 8000, "GSM610"),
        ("g722", 16000, "G722"),
    ],
)
def test_headerless_audio_is_read_at_the_rate_that_its_extension_defines(tmp_path, extension, rate, subtype):
    audio = read_audio(save_headerless(tmp_path / f"a.{extension}", rate, subtype))
    assert len(audio) / RATE == pytest.approx(3.5, abs=0.02)
    assert level_db(audio[RATE:]) == pytest.approx(-13.5, abs=0.7)
    assert np.abs(np.fft.rfft(audio[RATE : 2 * RATE])).argmax() == 440


@pytest.mark.parametrize("extension", ["raw", "pcm", "sw", "sb", "ub", "uw", "s16le", "au", "vox", "g726", "wav"])
def test_headerless_audio_of_unknown_rate_is_refused(command, tmp_path, extension):
    status, _, err = command("talk", "--input", save_headerless(tmp_path / f"a.{extension}", 8000, "PCM_16"))
    assert (status, err.count("\n"), "no header" in err) == (2, 1, True)


@pytest.mark.parametrize("extension", ["ulaw", "sln", "raw", "au"])
def test_a_header_overrides_the_extension(tmp_path, extension):
    path = save(tmp_path / "a.wav", 22050, 1).rename(tmp_path / f"a.{extension}")
    assert len(read_audio(path)) == 3 * RATE


def test_a_wav_that_was_written_to_a_pipe_is_whole(tmp_path):
    data = bytearray(save(tmp_path / "a.wav").read_bytes())
    data[4:8] = data[40:44] = b"\xff" * 4
    (tmp_path / "a.wav").write_bytes(data)
    assert len(read_audio(tmp_path / "a.wav")) == 3 * RATE


def test_channels_in_opposite_phase_do_not_cancel(tmp_path):
    wave = soundfile.read(save(tmp_path / "a.wav"))[0]
    soundfile.write(tmp_path / "a.wav", wave * [1, -1], 44100)
    assert level_db(read_audio(tmp_path / "a.wav")) == pytest.approx(-13.5, abs=0.5)


@pytest.mark.parametrize("suffix", ["wav", "flac", "aiff", "ogg", "mp3", "m4a", "webm"])
def test_a_truncated_file_gets_one_message(command, tmp_path, suffix):
    path = save(tmp_path / f"a.{suffix}", 48000)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 3 // 4])
    status, _, err = command("talk", "--input", path)
    assert (status, err.count("\n")) == (2, 1)
    assert str(path) in err and "truncated" in err


@pytest.mark.parametrize(
    ("make", "said"),
    [
        (lambda path: None, "no such file"),
        (lambda path: path.mkdir(), "a folder"),
        (lambda path: path.touch(), "is empty"),
        (lambda path: path.write_text("hello, world\n" * 99), "not an audio file"),
        (lambda path: soundfile.write(path, np.zeros(0), RATE), "holds no audio"),
        (lambda path: soundfile.write(path, np.zeros(RATE), RATE), "pure silence"),
    ],
)
def test_a_file_without_sound_gets_one_message(command, tmp_path, make, said):
    make(tmp_path / "bad.wav")
    status, _, err = command("talk", "--input", save(tmp_path / "good.wav"), tmp_path / "bad.wav")
    assert (status, err.count("\n")) == (2, 1)
    assert "bad.wav" in err and said in err
