"""What `language` alone brings: models, a voice from the hub, and Chinese numbers and chunks."""

import json

import anyio
import pytest

from voiceagent import Agent, BadInput, Providers
from voiceagent import events as ev
from voiceagent.calling.words import in_digits
from voiceagent.languages import language_for
from voiceagent.profile_files import fallback_profile, in_language, load_profile
from voiceagent.providers.local import piper_weights
from voiceagent.providers.local.piper import Piper
from voiceagent.providers.local.scheduler import Scheduler
from voiceagent.testing import Call, ScriptedLLM
from voiceagent.testing.scripted import ScriptedASR
from voiceagent.text.writing_systems import readable
from voiceagent.transports.caller import Caller, Typed
from voiceagent.tuning.wer import word_error_rate

CHINESE = language_for("zh")


def test_the_language_chooses_the_models_unless_the_profile_does():
    chinese = load_profile("fast", {"language": "zh"})
    assert (chinese.asr.model, chinese.tts.model, chinese.chunking.min_chars) == ("openai/whisper-small", "zh", 20)
    assert in_language(load_profile("fast"), "zh").model_dump(include={"asr", "tts"}) == chinese.model_dump(
        include={"asr", "tts"}
    )
    own = load_profile(overrides={"language": "zh", "asr.model": "openai/whisper-base", "tts.provider": "openai"})
    assert (own.asr.model, own.tts.model) == ("openai/whisper-base", "tts-1")


def test_an_agents_language_can_be_changed_from_outside_with_its_defaults():
    changed = (
        Agent("Be brief.").assembly.with_settings({"language": "zh", "endpointing.mode": "fixed"}, "--set").profile
    )
    assert (changed.tts.model, changed.instructions, changed.endpointing.max_ms) == ("zh", "Be brief.", 1400)


@pytest.mark.parametrize("code", ["zh-CN", "ZH", "Mandarin", ""])
def test_a_language_that_is_no_bare_code_is_refused_with_examples(code):
    with pytest.raises(BadInput, match=r'language: .*no country.*"zh"'):
        load_profile(overrides={"language": code})


def test_a_local_fallback_speaks_the_language_too():
    profile = load_profile(overrides={"language": "de", "tts.provider": "openai", "tts.fallback": "default"})
    assert fallback_profile(profile, "tts").tts.model == "de"


@pytest.mark.parametrize(
    ("written", "spoken"),
    [
        ("一共¥35.5，涨了20%", "一共三十五点五元, 涨了百分之二十"),
        ("2024年3月5日下午2:05", "二零二四年三月五日下午两点零五分"),
        ("请拨打110或138-0013-8000", "请拨打幺幺零或幺三八, 零零幺三, 八零零零"),
        ("500-1000元，¥1000000，1,000,000人", "五百到一千元, 一百万元, 一百万人"),
        ("5号100元，2020-2024年，有1000年历史", "五号一百元, 二零二零到二零二四年, 有一千年历史"),
        ("¥1200-1500，价格是1000000", "一千二百到一千五百元, 价格是一百万"),
        ("电话13800000000，大约1200-1500", "电话幺三八零零零零零零零零, 大约一千二百到一千五百"),
        ("2001-2005，第 2 个", "二零零一到二零零五年, 第 二 个"),
        ("第2名有2个，12个", "第二名有两个, 十二个"),
        ("今天-5℃，要3-5天，1,200人", "今天零下五度, 要三到五天, 一千二百人"),
    ],
)
def test_numbers_are_read_as_a_person_would(written, spoken):
    assert CHINESE.as_spoken(written) == spoken


@pytest.mark.parametrize(
    ("said", "digits"),
    [
        ("我要两杯，三十五块", "我要2杯，35块"),
        ("号码是幺三八零", "号码是1380"),
        ("三四个人，三点零五分", "三四个人，3点05分"),
        ("周一十点，星期三三点，两周三次", "周一10点，星期三3点，2周3次"),
        ("有一点冷，下午一点", "有一点冷，下午1点"),
        ("一起去，十分好，万一", "一起去，十分好，万一"),
    ],
)
def test_spoken_numbers_reach_a_tool_as_digits(said, digits):
    assert in_digits(said, "zh") == digits


def test_a_transcript_is_in_simplified_characters_and_its_digits_are_no_errors():
    assert CHINESE.as_written("我們的經濟") == "我们的经济"
    assert word_error_rate([("二零一五年增长百分之八", "2015年，增长8%。")]) == 0


def test_a_chinese_reply_is_cut_by_how_long_it_takes_to_say():
    sentence = "您的订单已经确认，我们会在明天上午送到您家。"
    call = Call("好的。" + sentence * 3, settings={"language": "zh"}, profile="default")
    call.user_says("你好")
    assert max(map(len, call.turns[0].chunks)) < 2 * len(sentence)


@pytest.mark.parametrize(
    ("text", "language", "kept", "left_out"),
    [
        ("It is 你好 or Привет.", "en", "It is   or  .", "你好 Привет"),
        ("Café, 2π, naïve.", "en", "Café, 2π, naïve.", ""),
        ("打开 Wi-Fi。", "zh", "打开 Wi-Fi。", ""),
        ("コーヒーです", "zh", " ", "コーヒーです"),
    ],
)
def test_a_voice_is_given_only_the_letters_that_it_can_read(text, language, kept, left_out):
    found = readable(text, language)
    assert (found[0].split(), found[1].replace(" ", "")) == (kept.split(), left_out.replace(" ", ""))


@pytest.mark.models
def test_a_voice_of_another_language_is_refused_with_the_fix():
    with pytest.raises(BadInput, match=r"speaks 'en', and language is 'zh'.*set it to \"zh\""):
        Piper(load_profile().tts, Scheduler(), 1, "zh")


@pytest.mark.models
def test_text_that_the_voice_cannot_read_is_a_notice_each_time_and_is_not_spelled_out():
    async def main():
        voice = Piper(load_profile().tts, Scheduler(), 2)
        agent = Agent(providers=Providers(ScriptedASR(list, 0), ScriptedLLM("今天天气很好，我们去公园吧。"), voice))
        async with agent, agent.converse(Caller([Typed("Hi."), Typed("Again.")])) as conversation:
            return [event async for event in conversation]

    events = anyio.run(main)
    assert len([e for e in events if isinstance(e, ev.Notice) and "今天天气很好" in e.text]) == 2
    assert not any(any(event.pcm) for event in events if isinstance(event, ev.AudioReady))


def relabelled_voice(folder, monkeypatch, language, labels):
    """The English voice's weights under another's settings: no other can be fetched everywhere."""
    english = piper_weights.fetch(load_profile().tts.model)
    config = json.loads((english / "config.json").read_text("utf-8"))
    (folder / "config.json").write_text(json.dumps(config | {"language": {}} | labels))
    for name in ("encoder.onnx", "vocoder.onnx"):
        (folder / name).symlink_to(english / name)
    monkeypatch.setattr("voiceagent.providers.local.piper.fetch", lambda _: folder)
    return Piper(load_profile(overrides={"language": language}).tts, Scheduler(), 2, language)


@pytest.mark.models
def test_a_voice_that_names_no_language_is_taken_to_speak_the_profiles(tmp_path, monkeypatch):
    monkeypatch.setattr("voiceagent.providers.local.piper.language_of", lambda _: "")
    voice = relabelled_voice(tmp_path, monkeypatch, "nn", {})
    assert next(voice.pieces("Hei.")).samples.any()


@pytest.mark.models
def test_a_chinese_voice_is_given_characters_for_digits(tmp_path, monkeypatch):
    voice = relabelled_voice(tmp_path, monkeypatch, "zh", {"espeak": {"voice": "cmn"}})
    first, in_words = (next(voice.pieces(text)) for text in ("涨了20%。", "涨了百分之二十。"))
    assert not first.unspoken
    assert first.words[-1].end_s == pytest.approx(in_words.words[-1].end_s, rel=0.25)
