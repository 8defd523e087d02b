import chaos
from loopback import KEYS


def test_seeded_faults_leave_no_silence_and_nothing_behind(monkeypatch):
    for name, key in KEYS.items():
        monkeypatch.setenv(name, key)
    counts = chaos.run(20, seed=2, turns_a_call=5)
    assert counts["turns"] == 20
    assert all(
        counts[fault]
        for fault in ("vendors' faults", "stalls of the machine", "full disks", "handoffs", "tools that exited")
    )
    assert {harm: counts[harm] for harm in chaos.HARMS} == dict.fromkeys(chaos.HARMS, 0)
