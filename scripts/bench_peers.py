"""Times voiceagent, Pipecat and LiveKit Agents from the outside, on the same models, instructions and turns.

meter.py speaks MANIFEST's turns into a virtual microphone and listens to a virtual speaker. With --loopback, simulated
providers with fixed delays replace the models, which leaves each agent's turn-taking, orchestration and buffers.
"""

import argparse
import contextlib
import json
import os
import platform
import re
import secrets
import socket
import subprocess
import sys
import tempfile
import time
from importlib.metadata import version
from pathlib import Path

import httpx2
from peers import install

from voiceagent.profile_files import load_profile
from voiceagent.providers.local.store import cache_folder

INSTRUCTIONS = "You are a friendly barista at a coffee shop. Answer in one or two short spoken sentences."
PROFILES = {"voiceagent": "default", "voiceagent-fast": "fast"}
PEERS = {"pipecat": "pipecat-ai", "livekit": "livekit-agents"}
# The fastest local recogniser that Pipecat ships and that comes from the same hub. LiveKit ships none of its own.
FASTEST, FASTEST_ASR = "-tiny", "openai/whisper-tiny"
ROW = "{:<17}{:>8}{:>8}{:>10}{:>9}{:>12}"
KEY = secrets.token_hex()
SCRIPTS = Path(__file__).resolve().parent


def offline_environment():
    """Without the user's LiveKit account, telemetry collector or proxy, and with a throwaway key."""
    kept = {name: value for name, value in os.environ.items() if not name.startswith(("LIVEKIT_", "OTEL_"))}
    return kept | {"VOICEAGENT_TOKEN": KEY, "NO_PROXY": "127.0.0.1", "no_proxy": "127.0.0.1"}


@contextlib.contextmanager
def providers(loopback):
    """The address of a fresh server, so that no agent inherits another's prompt cache."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = str(probe.getsockname()[1])
    # The peers never forget a turn, so the context is made as long as the model allows.
    engines = ["voiceagent", "engines", "--set", "llm.history_chars=6500", "--port"]
    command = [sys.executable, "-m", *(["peers.simulated"] if loopback else engines), port]
    server = subprocess.Popen(command, cwd=SCRIPTS, env=offline_environment(), stdout=subprocess.DEVNULL)
    url = f"http://127.0.0.1:{port}"
    try:
        while not answers(url):
            if server.poll() is not None:
                sys.exit(f"`{' '.join(command)}` did not start")
            time.sleep(0.5)
        yield url
    finally:
        server.kill()
        server.wait()


def answers(url):
    try:
        return httpx2.get(f"{url}/v1/models", headers={"Authorization": f"Bearer {KEY}"}, trust_env=False).is_success
    except httpx2.TransportError:
        return False


@contextlib.contextmanager
def ours(name, args):
    """The command that runs the agent, and what it adds to the environment."""
    command = [sys.executable, "-m", "voiceagent", "talk", "--instructions", INSTRUCTIONS, "--profile", PROFILES[name]]
    command += ["--set", "cache.enabled=false"]  # or an opening that comes again would cost nothing
    if args.keep:
        command += ["--record", args.keep / name]
    if not args.loopback:
        yield command, {}
        return
    with providers(loopback=True) as url:
        services = [("asr", "deepgram", "nova-3"), ("llm", "openai", "simulated"), ("tts", "openai", "simulated")]
        for stage, provider, model in services:
            settings = {
                "provider": provider,
                "model": model,
                "base_url": f"{url}/v1",
                "api_key_env": "VOICEAGENT_TOKEN",
            }
            command += [f"--set={stage}.{setting}={value}" for setting, value in settings.items()]
        yield command, {}


@contextlib.contextmanager
def peer(name, args):
    profile = load_profile("default", {"asr.model": FASTEST_ASR} if name.endswith(FASTEST) else {})
    name = name.removesuffix(FASTEST)
    command = [install.environment(name, args.envs), SCRIPTS / "peers" / f"{name}_agent.py"]
    if name == "livekit":
        command.append("console")
    settings = {"instructions": INSTRUCTIONS, "max_tokens": profile.llm.max_tokens, "loopback": args.loopback}
    if not args.loopback:
        settings["whisper"] = str(install.whisper_folder(profile.asr.model, args.envs))
        settings["piper"] = str(install.piper_voice(profile.tts.model))
    with providers(args.loopback) as url:
        yield command, {"PEER_SETTINGS": json.dumps(settings | {"url": url, "key": KEY})}


def measure(name, args, folder):
    """The meter's figures, or None if it failed."""
    log = folder / f"{name}.log"
    meter = [sys.executable, args.meter, args.manifest, f"--turns={args.turns}", f"--seed={args.seed}", f"--log={log}"]
    meter += [f"--busy={args.busy}", f"--wav={folder / name}.wav"]
    with (ours if name in PROFILES else peer)(name, args) as (command, env):
        run = subprocess.run([*meter, "--", *command], env=offline_environment() | env, stdout=subprocess.PIPE)
    if run.returncode:
        print(log.read_text(errors="replace")[-2000:] if log.exists() else "", file=sys.stderr)
        return None
    (folder / f"{name}.json").write_bytes(run.stdout)
    return json.loads(run.stdout)


def row(name, figures):
    latency, reply, turns = figures.get("latency_ms", {}), figures.get("reply_ms", {}), figures["turns"]
    times = latency.get("p50", "-"), latency.get("p95", "-"), reply.get("p50", "-")
    return ROW.format(name, *times, f"{figures['cut_off']}/{turns}", f"{figures['unanswered']}/{turns}")


def describe(names):
    versions = [f"voiceagent {version('voiceagent')}", *(install.pinned(n, PEERS[n]) for n in names if n in PEERS)]
    print(f"{', '.join(versions)}; Python {platform.python_version()}")
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    print(f"{model[1] if model else platform.machine()}, {len(os.sched_getaffinity(0))} cores")


def arguments():
    names = [*PROFILES, *PEERS, *(name + FASTEST for name in PEERS)]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("meter", metavar="METER", type=Path, nargs="?", default=SCRIPTS / "meter.py")
    parser.add_argument("manifest", metavar="MANIFEST", type=Path)
    parser.add_argument("--turns", type=int, default=20)
    parser.add_argument("--seed", type=int, default=0, help="which turns are drawn")
    parser.add_argument("--busy", type=int, default=0, help="programs that each keep a core busy meanwhile")
    parser.add_argument("--loopback", action="store_true", help="simulated providers in place of the models")
    parser.add_argument("--only", nargs="+", choices=names, default=names, metavar="NAME", help=", ".join(names))
    parser.add_argument("--envs", type=Path, default=cache_folder() / "peers", help="holds the peers' environments")
    parser.add_argument("--keep", type=Path, help="save the meter's figures and audio, logs and our recordings")
    args = parser.parse_args()
    if missing := [path for path in (args.meter, args.manifest) if not path.is_file()]:
        parser.error(f"{missing[0]} is not a file")
    if args.keep and (taken := [name for name in args.only if (args.keep / f"{name}.json").exists()]):
        parser.error(f"{args.keep} already holds a run of {taken[0]}")
    return args


def main():
    args, failed = arguments(), False
    for name in args.only:  # first, so that a failed installation wastes no measuring
        if name not in PROFILES:
            install.environment(name.removesuffix(FASTEST), args.envs)
    print(
        f"{'Simulated providers' if args.loopback else 'Local models'}; ms from the last syllable to the first sound."
    )
    print(ROW.format("agent", "p50", "p95", "reply ms", "cut off", "unanswered"), flush=True)
    with tempfile.TemporaryDirectory() as scratch:
        folder = args.keep or Path(scratch)
        folder.mkdir(parents=True, exist_ok=True)
        for name in args.only:
            figures = measure(name, args, folder)
            print(row(name, figures) if figures else f"{name:<17}failed", flush=True)
            failed |= not figures
    describe(args.only)
    sys.exit(failed)


if __name__ == "__main__":
    main()
