"""How the turns' latencies are spread. Each bin is a row that names its own range."""

import itertools
from collections.abc import Iterator, Sequence

import numpy as np

from voiceagent.analysis.page.markup import Markup, tag

_MOST_BINS = 10
_TAIL = 98  # the percentile past which turns share one bin, so that an outlier does not flatten the rest


def histogram(latencies: Sequence[int], over_budget: Sequence[int]) -> Markup:
    """`over_budget` are those of `latencies` that exceeded their own profile's budget."""
    bins = {span: sum(ms in span for ms in latencies) for span in _bins(latencies)}
    tallest = max(bins.values())
    rows = []
    for span, count in bins.items():
        over = sum(ms in span for ms in over_budget)
        parts = {"within": count - over, "over": over}
        bar = (tag("i", class_=kind, style=f"width:{part / tallest:.1%}") for kind, part in parts.items() if part)
        rows.append(tag("tr", tag("th", f"{span[0]}–{span[-1]} ms", scope="row"), tag("td", count), tag("td", bar)))
    key = tag("i", "within budget", class_="within"), tag("i", "over budget", class_="over")
    return tag("div", tag("table", rows, class_="histogram"), tag("p", key, class_="key"))


def _bins(latencies: Sequence[int]) -> Iterator[range]:
    low, high = min(latencies), int(np.percentile(latencies, _TAIL, method="lower"))
    if len(latencies) <= _MOST_BINS:
        high = max(latencies)
    widths = (step * 10**power for power in itertools.count(1) for step in (1, 2, 5))
    width = next(width for width in widths if high // width - low // width < _MOST_BINS)
    end = (high // width + 1) * width
    for start in range(low // width * width, end, width):
        yield range(start, start + width)
    if max(latencies) >= end:
        yield range(end, max(latencies) + 1)
