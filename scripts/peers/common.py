"""What both peers share. Like them, it runs in their environments, where voiceagent is not installed."""

import json
import os
from functools import partial
from types import SimpleNamespace

os.environ.update(ORT_DISABLE_TELEMETRY="1", HF_HUB_OFFLINE="1")  # before onnxruntime is imported

import numpy as np

# From bench_peers.py: instructions, url, key, max_tokens and loopback; without loopback, whisper and piper too.
SETTINGS = SimpleNamespace(**json.loads(os.environ["PEER_SETTINGS"]))


def greedy_and_warm(whisper):
    """faster-whisper's own default is a beam of five with retries, which is slower than what voiceagent does."""
    whisper.transcribe = partial(whisper.transcribe, language="en", beam_size=1, temperature=0)
    list(whisper.transcribe(np.zeros(16_000, np.float32), max_new_tokens=8)[0])
    return whisper
