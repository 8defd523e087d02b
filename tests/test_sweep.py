import json
from dataclasses import replace
from pathlib import Path

import pytest

from voiceagent import events as ev
from voiceagent.replay.sweep import choose_points
from voiceagent.speaking.player import Player
from voiceagent.turns.history import History

ROOT = Path(__file__).parents[1]
SHIPPED = sorted(path.parent for folder in ("recordings", "examples") for path in (ROOT / folder).rglob("events.jsonl"))


@pytest.mark.parametrize("recording", SHIPPED, ids=lambda path: path.name)
def test_every_shipped_recording_may_be_interrupted_anywhere(command, recording):
    status, out, _ = command("replay", recording, "--sweep", "--json")
    [result] = json.loads(out)["recordings"]
    assert (status, result["faults"]) == (0, [])
    assert result["interruptions"] >= 20


@pytest.mark.parametrize("chunk_count", [10, 100])
def test_point_count_does_not_grow_with_the_reply(chunk_count):
    commit = ev.Committed(0, 1, 1, "Talk.", reason="")
    requests = [ev.TTSRequested(index + 0.5, 1, index, "Words.") for index in range(chunk_count)]
    points = choose_points(commit, [commit, *requests, ev.ReplyEnded(chunk_count, 1, "", False, reason="")])
    assert len(points) == 19
    assert {requests[0].at + 0.001, requests[-1].at + 0.001} <= set(points)


def remembering(change):
    add_reply = vars(History)["_add_reply"]
    return History, "_add_reply", lambda self, ended: add_reply(self, change(ended) if ended.interrupted else ended)


@pytest.mark.parametrize(
    ("fault", "said"),
    [
        (remembering(lambda ended: replace(ended, heard=f"{ended.heard} and more")), "history ends in"),
        (remembering(lambda ended: replace(ended, heard="")), "history ends in"),
        ((Player, "_heard_end", property(lambda self: len(vars(self)["_text"]))), "counts as heard"),
        ((Player, "pause", lambda self: None), "not silenced"),
    ],
    ids=["unheard words", "heard words lost", "all counts as heard", "plays on"],
)
def test_a_planted_fault_is_caught_in_a_call_that_nobody_interrupted(command, monkeypatch, fault, said):
    monkeypatch.setattr(*fault)
    status, out, _ = command("replay", ROOT / "recordings/thinking-pause", "--sweep", "--json")
    assert status == 1 and said in out
