"""What a redacted recording's header keeps. A setting that is not listed here gets its default."""

from dataclasses import replace
from datetime import UTC, datetime
from functools import cache

from voiceagent.languages import REDACTED_LANGUAGE, language_for
from voiceagent.profile import STAGES, Profile
from voiceagent.profile_files import Table, flatten, load_profile, restore_profile, shipped_names
from voiceagent.recording import format as fmt
from voiceagent.recording.verdicts import Verdicts
from voiceagent.replay.redaction.kept_fields import REMOVED
from voiceagent.turns.earlier import Earlier, Manners


def _keys(**sections: str) -> frozenset[str]:
    return frozenset(f"{section}.{name}" for section, names in sections.items() for name in names.split())


KEPT_SETTINGS = _keys(
    audio="buffer_ms echo_cancellation echo_filter",
    vad="model aggressiveness margin_db start_ms pause_ms preroll_ms",
    endpointing="mode model min_ms max_ms unsure_ms patience_ms max_turn_s",
    interruptions="enabled resume_ms acknowledgements answer_words",
    chunking="enabled min_chars first_min_chars first_clause_chars first_ms breaks max_chars stall_ms",
    lookahead="sentences seconds draft",
    asr="provider timeout_s partial_ms send_ms",
    llm="provider timeout_s max_tokens history_chars context_tokens temperature reasoning",
    tts="provider timeout_s stream speed",
    keepalive="enabled ttl_s max_count",
    tools="timeout_s max_rounds",
    idle="after_s hang_up_s",
    keypad="tones wait_s as_turns record",
    cache="enabled entries disk disk_entries disk_hours fill_chars",
    lanes="slips min_confidence",
    cues="tone tone_after_ms holding_after_ms longest_silence_ms",
    serve="max_conversations max_waiting wait_s silent_s client_instructions client_tools max_minutes drain_s "
    "require_recording",
    webrtc="enabled",
    tracing="content",
    budget="total_ms capture_ms endpoint_ms recognition_ms first_token_ms first_chunk_ms first_audio_ms playback_ms",
)
NAMES = {"name"} | _keys(asr="model", llm="model", tts="model")  # kept if a shipped profile has them
REPLACED_SETTINGS = {"instructions", "apology", "language", "cues.holding_phrase", "recording.compact"}
EMPTIED_SETTINGS = {"greeting", "pronunciations"} | _keys(
    audio="input_device output_device",
    asr="base_url api_key_env fallback extra vocabulary",
    llm="base_url api_key_env fallback extra draft_model",
    tts="base_url api_key_env fallback extra voice",
    idle="prompt",
    cache="phrases",
    lanes="quick careful_words careful_llm",
    serve="waiting_notice origins twilio_api",
    webrtc="stun turn relay_only",
)
KEPT_MANNERS = "turns", "replies", "cut_offs", "has_sounded", "written", "held", "answers", "interrupts"

_NO_DATE = datetime(2000, 1, 1, tzinfo=UTC)


def public_name(name: str) -> str:
    """Any other may be a path, or a customer's own model."""
    return name if name in _shipped() else name and REMOVED


@cache
def _shipped() -> set[str]:
    profiles = [load_profile(name) for name in shipped_names()]
    return {*shipped_names(), *(getattr(profile, stage).model for profile in profiles for stage in STAGES)}


def redacted_profile(profile: Profile, apology: str, holding_phrase: str) -> Profile:
    values = flatten(profile.model_dump())
    kept: Table = {key: values[key] for key in KEPT_SETTINGS}
    kept |= {key: public_name(values[key]) for key in NAMES}
    kept |= {key: type(values[key])() for key in EMPTIED_SETTINGS}
    kept |= {
        "instructions": profile.instructions and REMOVED,
        "apology": apology,
        "language": REDACTED_LANGUAGE,
        "cues.holding_phrase": holding_phrase,
        "recording.compact": True,
    }
    return restore_profile(kept, "the redacted profile")


def redacted_earlier(earlier: Earlier, kept_turns: str | None) -> Earlier:
    manners = Manners(**{name: getattr(earlier.manners, name) for name in KEPT_MANNERS})
    return Earlier(earlier.instructions and REMOVED, (), (), replace(manners, kept=kept_turns), earlier.muted)


def redacted_header(
    header: fmt.Header, language: str, profile: Profile, earlier: Earlier | None, verdicts: Verdicts
) -> fmt.Header:
    return fmt.Header(
        started=_NO_DATE,
        clock=header.clock,
        speaker_rate=header.speaker_rate,
        profile=profile.model_dump(),
        note=f"Redacted ({language_for(language).code or 'other language'})",
        agent=header.agent and fmt.Author(settings={}, tools=()),
        imported=header.imported,
        earlier=earlier,
        redacted=verdicts,
    )
