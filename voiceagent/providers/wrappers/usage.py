"""Which chunks are spoken most, and which tends to follow which."""

from collections import Counter, OrderedDict

_REMEMBERED = 2000
_FOLLOWERS = 8
_LIKELY = 0.65


class ChunkUsage:
    def __init__(self) -> None:
        self._uses = OrderedDict[str, int]()
        self._followers: dict[str, Counter[str]] = {}

    def add(self, previous: str | None, text: str) -> None:
        self._uses[text] = self._uses.pop(text, 0) + 1
        if previous in self._uses:
            followers = self._followers.setdefault(previous or "", Counter())
            if text in followers or len(followers) < _FOLLOWERS:
                followers[text] += 1
        if len(self._uses) > _REMEMBERED:
            self._followers.pop(self._uses.popitem(last=False)[0], None)

    def most_used(self, count: int) -> list[str]:
        return [text for text, uses in Counter(self._uses).most_common(count) if uses > 1]

    def likely_after(self, text: str) -> str | None:
        """The count for `text` includes the use just made, so one earlier pair gives a half, and is not enough."""
        for follower, count in self._followers.get(text, Counter()).most_common(1):
            if count / self._uses[text] > _LIKELY:
                return follower
        return None
