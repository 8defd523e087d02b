"""`doctor`."""

import contextlib
from collections.abc import AsyncIterator
from dataclasses import asdict, dataclass
from typing import Any

import anyio
import numpy as np
import typer
from rich.text import Text

from voiceagent.audio.frames import FRAME, RATE, Samples, from_float, level_db
from voiceagent.audio.ports import Captured
from voiceagent.cli.options import AsJson, Assignments, ProfileName
from voiceagent.cli.output import console, plain, print_json
from voiceagent.errors import VoiceAgentError
from voiceagent.events import Message
from voiceagent.hearing.echo import LONGEST_DELAY, find_echo
from voiceagent.profile import Profile
from voiceagent.profile_files import careful_profile, fallback_profile, load_profile, parse_overrides
from voiceagent.providers.load import open_providers
from voiceagent.providers.protocols import Loads, Usage
from voiceagent.transports.device import Devices
from voiceagent.transports.portaudio import list_devices


@dataclass
class Check:
    name: str
    ok: bool
    detail: str


def doctor(profile: ProfileName = "default", assignments: Assignments = None, as_json: AsJson = False) -> None:
    """Check devices, echo, models and keys. Plays a second of soft noise, and fetches any missing model."""
    settings = load_profile(profile, parse_overrides(assignments or []))
    checks: list[Check] = []

    async def examine() -> None:
        for name, found in (("sound", _sound(settings)), ("models", _models(settings))):
            try:
                async for check in found:
                    show(check)
            except VoiceAgentError as error:
                show(Check(name, False, str(error)))

    def show(check: Check) -> None:
        checks.append(check)
        verdict = ("ok    ", "green") if check.ok else ("FAIL  ", "bold red")
        console(stderr=as_json).print(Text.assemble(verdict, f"{check.name:<14}", plain(check.detail)))

    anyio.run(examine)
    ok = all(check.ok for check in checks)
    if as_json:
        print_json({"ok": ok, "checks": [asdict(check) for check in checks]})
    raise typer.Exit(0 if ok else 1)


async def _sound(profile: Profile) -> AsyncIterator[Check]:
    devices = Devices(profile.audio)
    for name, chosen, every in (
        ("microphone", devices.microphone, list_devices("input")),
        ("speaker", devices.speaker, list_devices("output")),
    ):
        others = ", ".join(repr(device.name) for device in every if device != chosen) or "none"
        yield Check(name, True, f"{chosen.name!r} at {chosen.rate} Hz; others: {others}")

    blocks: list[Captured] = []
    heard_s, playing = 0.0, False
    async with devices.open() as reports:
        async for report in reports:
            if isinstance(report, Captured):
                blocks.append(report)
                heard_s += len(report.mic) / RATE
                if heard_s >= 0.7 and not playing:
                    playing = True
                    devices.play(0, 0, from_float(np.random.default_rng(0).normal(0, 0.03, devices.rate)))
                if heard_s >= 2.4:
                    break
    mic, speaker = np.concatenate([b.mic for b in blocks]), np.concatenate([b.speaker for b in blocks])
    if mic.any():
        yield Check("level", True, f"the room is at {level_db(mic[: RATE // 2]):.0f} dBFS")
        yield _echo(mic, speaker, profile.audio.echo_cancellation)
    else:
        yield Check("level", False, "pure silence: unmute the microphone, or allow this terminal to use it")


def _echo(mic: Samples, speaker: Samples, cancelled: bool) -> Check:
    echo = find_echo(mic[RATE * 6 // 10 :], speaker)
    if echo is None:
        return Check("echo", True, "none: the microphone does not hear the speaker")
    found = f"{level_db(mic) - level_db(speaker):.0f} dB after {echo.delay * 1000 // RATE} ms"
    if not cancelled:
        return Check("echo", False, f"{found}; set audio.echo_cancellation = true, or use headphones")
    if echo.delay > LONGEST_DELAY * FRAME:
        return Check("echo", False, f"{found}, too late to cancel reliably; use headphones or a wired speaker")
    return Check("echo", True, f"{found}; it will be cancelled")


async def _models(profile: Profile) -> AsyncIterator[Check]:
    async with open_providers(profile) as providers:
        checks = [await _try(name, provider, profile) for name, provider in vars(providers).items() if provider]
    for check in checks:
        yield check


async def _try(name: str, provider: Any, profile: Profile) -> Check:
    stage, _, role = name.partition("_")
    lender = careful_profile(profile) if role == "careful" else fallback_profile(profile, stage) if role else profile
    settings = getattr(lender, stage)
    try:
        if isinstance(provider, Loads):
            await provider.ready()
        with anyio.fail_after(settings.timeout_s):
            if stage != "asr":
                stream = (
                    provider.synthesize("Hi.") if stage == "tts" else provider.generate([Message("user", "Hi.")], ())
                )
                async with contextlib.aclosing(stream):
                    async for item in stream:
                        if not isinstance(item, Usage):
                            break
            elif settings.provider != "local":
                await provider.link.open()
    except (VoiceAgentError, TimeoutError) as error:
        return Check(name, False, f"{settings.model}: {str(error) or 'no answer in time'}")
    return Check(name, True, f"{settings.model} {'is ready' if stage == 'asr' else 'answers'}")
