"""Classifies every setting by what a replay can show of a change to it."""

from enum import Flag, auto

from voiceagent.profile import Profile


class Effect(Flag):
    """What follows when a what-if changes a setting."""

    REPLAYED = auto()  # the replay runs the code that reads it
    NONE = auto()  # it cannot change anything that a caller hears or says
    HEARING = auto()  # the echo canceller and the VAD run again
    ASR = auto()  # the recorded answers of this stage no longer hold
    LLM = auto()
    TTS = auto()
    LIVE_ONLY = auto()  # only `replay --live` tries it
    UNTRIED = auto()  # no replay tries it
    LANE_CHOICE = auto()  # it chooses between two LLMs, if `lanes.careful_llm` names a second one


_KEYS_BY_EFFECT = {
    Effect.REPLAYED: """
        instructions greeting apology
        endpointing.mode endpointing.model endpointing.min_ms endpointing.max_ms endpointing.unsure_ms
        endpointing.patience_ms endpointing.max_turn_s
        interruptions.enabled interruptions.resume_ms interruptions.acknowledgements interruptions.answer_words
        chunking.enabled chunking.min_chars chunking.first_min_chars chunking.first_clause_chars chunking.first_ms
        chunking.breaks chunking.max_chars chunking.stall_ms
        lookahead.sentences lookahead.seconds lookahead.draft
        llm.history_chars tts.stream tools.timeout_s tools.max_rounds lanes.quick lanes.slips
        cues.tone cues.tone_after_ms cues.holding_phrase cues.holding_after_ms
    """,
    Effect.NONE: """
        name recording.compact keypad.record tracing.content
        budget.total_ms budget.capture_ms budget.endpoint_ms budget.recognition_ms budget.first_token_ms
        budget.first_chunk_ms budget.first_audio_ms budget.playback_ms
    """,
    Effect.HEARING: """
        audio.echo_cancellation audio.echo_filter vad.model vad.aggressiveness vad.margin_db vad.start_ms vad.pause_ms
    """,
    Effect.HEARING | Effect.UNTRIED: "keypad.tones",  # the recorded key presses are repeated in any case
    Effect.ASR: "asr.provider asr.model asr.base_url asr.timeout_s asr.vocabulary asr.extra vad.preroll_ms",
    Effect.ASR | Effect.TTS: "language",
    Effect.LLM: """
        llm.provider llm.model llm.base_url llm.timeout_s llm.temperature llm.max_tokens llm.reasoning llm.extra
        llm.context_tokens llm.draft_model lanes.careful_llm
    """,
    Effect.TTS: """
        tts.provider tts.model tts.base_url tts.voice tts.timeout_s tts.speed tts.extra
        pronunciations cues.longest_silence_ms
    """,
    Effect.LANE_CHOICE: "lanes.min_confidence lanes.careful_words",
    Effect.LIVE_ONLY: """
        asr.partial_ms asr.send_ms asr.api_key_env llm.api_key_env tts.api_key_env
        cache.enabled cache.entries cache.disk cache.disk_entries cache.disk_hours cache.phrases cache.fill_chars
    """,
    Effect.UNTRIED: """
        audio.input_device audio.output_device audio.buffer_ms asr.fallback llm.fallback tts.fallback
        keepalive.enabled keepalive.ttl_s keepalive.max_count idle.after_s idle.prompt idle.hang_up_s
        keypad.wait_s keypad.as_turns
        serve.max_conversations serve.max_waiting serve.wait_s serve.waiting_notice serve.silent_s
        serve.client_instructions serve.client_tools serve.require_recording serve.max_minutes serve.drain_s
        serve.origins serve.twilio_api webrtc.enabled webrtc.stun webrtc.turn webrtc.relay_only
    """,
}
EFFECTS = {key: effect for effect, keys in _KEYS_BY_EFFECT.items() for key in keys.split()}


def get_effect(key: str) -> Effect:
    return EFFECTS.get(key, Effect.UNTRIED)


def is_tried(key: str, profile: Profile, live: bool) -> bool:
    """Return whether a replay under `profile` shows all that follows from a change to `key`."""
    effect = get_effect(key)
    needs_live = Effect.LIVE_ONLY in effect or (Effect.LANE_CHOICE in effect and bool(profile.lanes.careful_llm))
    return Effect.UNTRIED not in effect and (live or not needs_live)
