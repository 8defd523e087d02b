"""Accepts a replay's behaviour as the expected one. What was recorded is never overwritten."""

import itertools
from pathlib import Path

from voiceagent.recording import format as fmt
from voiceagent.recording.folder import open_private
from voiceagent.replay.offline import Plan
from voiceagent.replay.result import Replay


def accept(result: Replay, plan: Plan) -> None:
    """Beside the recording, which stays the source of audio and answers."""
    header = result.recording.expected.header.model_copy(update={"profile": result.profile.model_dump()})
    header.tools_ran |= plan.run_tools
    if agent := plan.agent:
        header.agent = fmt.Author(settings=agent.own_settings, tools=agent.role.toolset.tools)
    draft = result.recording.folder / f"{fmt.ACCEPTED}.unfinished"
    with open_private(draft) as file:
        file.writelines([fmt.header_line(header), *map(fmt.event_line, result.events)])
    draft.replace(draft.with_name(fmt.ACCEPTED))


def replace(folder: Path, new: Path) -> None:
    """Put a live replay's recording in the old one's place, and the old one in a folder inside it."""
    kept = next(path for n in itertools.count(1) if not (path := folder / f"replaced-{n}").exists())
    kept.mkdir(0o700)
    for name in fmt.FILES:
        if (folder / name).exists():
            (folder / name).rename(kept / name)
    for file in new.iterdir():
        file.rename(folder / file.name)
