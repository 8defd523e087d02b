"""Works out, from when each side spoke and what they said, which speech answers which. It is pure."""

import bisect
import math
from dataclasses import dataclass, field

from voiceagent.importing.sides import Burst, Spell
from voiceagent.providers.protocols import Hypothesis
from voiceagent.turns.interruptions import is_backchannel, is_objection

_LONGEST_PAUSE_S = 3.0  # within a turn; after it, the caller is asking again
_LONGEST_WAIT_S = 20.0  # for a reply; later speech answers nothing
_LONGEST_GAP_S = 5.0  # within a reply
_YIELDS_WITHIN_S = 1.0  # of the caller's last word, if the agent stops for it; and it resumes as soon
_REACTION_S = 0.4  # someone who speaks this soon after a change is not reacting to it
_SEPARATE_SOUND_S = 0.3


@dataclass(frozen=True)
class Stretch:
    """What the caller said in one go, with all its words so far at each pause."""

    bursts: list[Burst]
    finals: list[Hypothesis]

    @property
    def start(self) -> float:
        return self.bursts[0].started.onset

    @property
    def end(self) -> float:
        return self.bursts[-1].stopped.speech_end

    @property
    def text(self) -> str:
        return next((final.text for final in reversed(self.finals) if final.text), "")

    def without_trailing_noise(self) -> Stretch:
        """A cough while the caller waits adds no word, and must not shorten the latency."""
        kept = len(self.bursts)
        while kept > 1 and self._is_noise(kept - 1):
            kept -= 1
        return Stretch(self.bursts[:kept], self.finals[:kept])

    def _is_noise(self, number: int) -> bool:
        silence_s = self.bursts[number].started.onset - self.bursts[number - 1].stopped.speech_end
        before, after = (sum(map(str.isalnum, final.text)) for final in self.finals[number - 1 : number + 1])
        return silence_s > _SEPARATE_SOUND_S and after <= before and before > 0


@dataclass(frozen=True)
class Saying:
    """A spell of the agent's speech, with its words."""

    start: float
    end: float
    text: str

    @property
    def asks(self) -> bool:
        return self.text.endswith(("?", "？"))


@dataclass
class Exchange:
    """A turn and its reply. A greeting has no turn, and an unanswered turn no sayings."""

    turn: Stretch | None
    sayings: list[Saying] = field(default_factory=list)
    asides: list[Stretch] = field(default_factory=list)  # backchannels and noises, which got no reply
    interrupted: bool = False
    too_soon: bool = False  # the next turn is the rest of this one


def in_one_go(bursts: list[Burst], spells: list[Spell]) -> list[list[Burst]]:
    groups: list[list[Burst]] = []
    for burst in bursts:
        if groups and not _are_apart(groups[-1][-1], burst, spells):
            groups[-1].append(burst)
        else:
            groups.append([burst])
    return groups


def _are_apart(first: Burst, second: Burst, spells: list[Spell]) -> bool:
    paused, resumed = first.stopped.speech_end, second.started.onset
    begun = bisect.bisect(spells, second.stopped.speech_end, key=lambda spell: spell.start)
    latest = spells[begun - 1] if begun else Spell(-math.inf, -math.inf)
    agent_began = latest.start >= paused
    agent_went_on = min(latest.end, resumed) > paused + _YIELDS_WITHIN_S
    return agent_began or agent_went_on or resumed - paused > _LONGEST_PAUSE_S


def pair_up(stretches: list[Stretch], sayings: list[Saying], language: str) -> list[Exchange]:
    """The first exchange holds only what comes before anyone has said a word."""
    exchanges = [Exchange(None)]
    # A stretch is judged once it is known what the agent did during it.
    order: list[Stretch | Saying] = [*stretches, *sayings]
    order.sort(key=lambda each: each.end if isinstance(each, Stretch) else each.start)
    for each, following in zip(order, [*order[1:], None], strict=True):
        if isinstance(each, Saying):
            _add_saying(exchanges, each)
        else:
            answered_after_s = following.start - each.end if isinstance(following, Saying) else math.inf
            _add_stretch(exchanges, each, answered_after_s, language)
    return exchanges


def _add_saying(exchanges: list[Exchange], saying: Saying) -> None:
    current = exchanges[-1]
    if current.sayings:
        belongs = saying.start - current.sayings[-1].end <= _LONGEST_GAP_S
    else:
        belongs = current.turn is not None and saying.start - current.turn.end <= _LONGEST_WAIT_S
    if belongs:
        current.sayings.append(saying)
    else:
        exchanges.append(Exchange(None, [saying]))


def _add_stretch(exchanges: list[Exchange], stretch: Stretch, answered_after_s: float, language: str) -> None:
    current = exchanges[-1]
    agent_went_on = bool(current.sayings) and current.sayings[-1].end > stretch.end + _YIELDS_WITHIN_S
    if agent_went_on and _was_talked_over(stretch, current, language):
        if current.turn:
            exchanges.append(Exchange(stretch, current.sayings))
            current.sayings, current.interrupted, current.too_soon = [], True, True
        else:
            current.turn = stretch
    elif agent_went_on or _got_no_reply(stretch, current, answered_after_s, language):
        current.asides.append(stretch)
    else:
        if current.sayings:
            last = current.sayings[-1]
            current.too_soon = _goes_on(stretch, current) and not is_objection(stretch.text, language)
            current.interrupted = current.too_soon or (stretch.start < last.end and not last.asks)
        exchanges.append(Exchange(stretch))


def _goes_on(stretch: Stretch, current: Exchange) -> bool:
    """Whether it is the rest of the turn that the agent has begun to answer."""
    if not current.turn or stretch.start - current.turn.end > _LONGEST_PAUSE_S:
        return False
    return stretch.start < current.sayings[0].start + _REACTION_S


def _was_talked_over(stretch: Stretch, current: Exchange, language: str) -> bool:
    """Whether the agent began its reply to this before it was over."""
    if current.sayings[0].start < stretch.start or _only_acknowledges(stretch, language):
        return False
    return not current.turn or _goes_on(stretch, current)


def _got_no_reply(stretch: Stretch, current: Exchange, answered_after_s: float, language: str) -> bool:
    """Whether it is a noise or a backchannel, and what the agent says next is not for it."""
    if not _only_acknowledges(stretch, language):
        return False
    if current.turn and not current.sayings:  # an earlier turn still waits
        return True
    last = current.sayings[-1] if current.sayings else None
    if last and stretch.start < last.end + _REACTION_S and not last.asks:
        return not _YIELDS_WITHIN_S < answered_after_s <= _LONGEST_GAP_S
    return not stretch.text and answered_after_s > _LONGEST_GAP_S


def _only_acknowledges(stretch: Stretch, language: str) -> bool:
    return is_backchannel(stretch.text, language=language)
