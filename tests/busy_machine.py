"""A machine that is slow and stalls, on virtual time: each look at the clock finds it a little later."""

import contextlib
import random

import pytest

from voiceagent import clock


@contextlib.contextmanager
def busy_machine(seed):
    dice = random.Random(seed)
    usual_s, stalls = dice.choice([1e-5, 1e-4, 3e-4]), dice.choice([0, 3e-4, 1e-3])

    def time(loop):
        loop.jumps.now += dice.expovariate(1 / usual_s)
        if dice.random() < stalls:
            loop.jumps.now += dice.choice([0.03, 0.1, 0.3, 2]) * dice.random()
        return loop.jumps.now

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(vars(clock)["_VirtualLoop"], "time", time)
        yield
