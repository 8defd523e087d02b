"""The last resort when no synthesiser works: a stored apology, made by scripts/make_demo.py."""

from collections.abc import AsyncGenerator
from pathlib import Path

import soundfile

from voiceagent.providers.protocols import Speech

CLIP = Path(__file__).with_name("apology.flac")


class StoredApology:
    async def synthesize(self, text: str) -> AsyncGenerator[Speech]:
        yield Speech(*soundfile.read(CLIP, dtype="int16"))
