"""The disk cache of a manifest's transcripts. They are callers' words, so it is private, and its entries expire."""

import hashlib
import json
import time
from contextlib import suppress
from pathlib import Path

from pydantic import TypeAdapter

from voiceagent.audio.frames import Samples
from voiceagent.profile import Profile
from voiceagent.providers.local.store import cache_folder
from voiceagent.providers.protocols import Hypothesis

MAX_AGE_S = 72 * 3600
MAX_ENTRY_COUNT = 10_000

_FINALS = TypeAdapter(list[Hypothesis])
_RECOGNITION_VERSION = 5  # raise it when the same model would transcribe the same audio differently
# Every other `asr` setting is part of the key, so a new one is too.
_SETTINGS_WITHOUT_EFFECT = {"api_key_env", "fallback", "partial_ms", "timeout_s"}


class TranscriptCache:
    """A context manager that prunes the cache on entry and on exit. Any failure of the disk is a cache miss."""

    def __init__(self) -> None:
        self._directory = cache_folder() / "transcripts"

    def __enter__(self) -> TranscriptCache:
        self.prune_entries()
        return self

    def __exit__(self, *_: object) -> None:
        self.prune_entries()

    def read_finals(self, key: str) -> list[Hypothesis] | None:
        with suppress(OSError, ValueError):
            return _FINALS.validate_json((self._directory / f"{key}.json").read_bytes())
        return None

    def write_finals(self, key: str, finals: list[Hypothesis]) -> None:
        path = self._directory / f"{key}.json"
        with suppress(OSError):
            self._directory.mkdir(0o700, parents=True, exist_ok=True)
            path.touch(0o600)
            path.write_bytes(_FINALS.dump_json(finals))

    def prune_entries(self) -> None:
        """Delete the expired entries and the oldest beyond `MAX_ENTRY_COUNT`, and make the rest private."""
        entries = []
        with suppress(OSError):
            self._directory.chmod(0o700)
        for path in self._directory.glob("*.json"):
            with suppress(OSError):  # another process may be pruning too
                entries.append((path.stat().st_mtime, path))
        for index, (modified, path) in enumerate(sorted(entries, reverse=True)):
            with suppress(OSError):
                if index < MAX_ENTRY_COUNT and time.time() - modified < MAX_AGE_S:
                    path.chmod(0o600)
                else:
                    path.unlink()


def compute_cache_key(pieces: list[Samples], profile: Profile) -> str:
    """Hash all that affects a transcript: the audio and its pauses, the language, the settings and a model's files."""
    model = Path(profile.asr.model).expanduser()
    model_files = [file for file in [model, *sorted(model.glob("*"))] if file.is_file()]
    inputs = [
        _RECOGNITION_VERSION,
        profile.language,
        profile.asr.model_dump(mode="json", exclude=_SETTINGS_WITHOUT_EFFECT),
        [(str(file.resolve()), file.stat().st_size, file.stat().st_mtime_ns) for file in model_files],
        [len(piece) for piece in pieces],
    ]
    digest = hashlib.sha256(json.dumps(inputs, sort_keys=True).encode())
    for piece in pieces:
        digest.update(piece.tobytes())
    return digest.hexdigest()[:32]
