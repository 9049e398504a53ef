"""Markdown tables of figures and ratios."""

import math
from statistics import median
from typing import Optional

from .contenders import FLOOR
from .results import Results

EMPTY_QUEUES = "latency/8"
# Families that add a burden to the case above.
BURDENED = {
    "posted",
    "wildcard",
    "unexpected",
    "posted_random",
    "unexpected_random",
    "masks",
    "thread_safe",
    "idle_peers",
}
LEGEND = """\
Times are for one message or operation; latency is half a round trip. "NAME ratio" is the time of NAME's
fastest rival over its own: above 1, Weft is faster. "From floor" is where Weft lies between the floor
(0) and that rival (1). "Over empty" is Weft's time over its own in latency/8. An empty cell was not run
or not seen in that placement.
"""


def duration(nanoseconds: float) -> str:
    for unit, scale in (("ms", 1e6), ("us", 1e3)):
        if nanoseconds >= 10 * scale:
            return f"{nanoseconds / scale:,.1f} {unit}"
    return f"{nanoseconds:,.{1 if nanoseconds < 100 else 0}f} ns"


def _number(value: Optional[float]) -> str:
    return "" if value is None else f"{value:,.2f}"


def _markdown(rows: list[list[str]]) -> str:
    """The first row is the heading. Columns with nothing in them are left out."""
    columns = [column for column in zip(*rows) if any(column[1:])]
    padded = []
    for index, (heading, *cells) in enumerate(columns):
        width = max(4, len(heading), *map(len, cells))
        align, rule = (str.rjust, "-" * (width - 1) + ":") if index else (str.ljust, "-" * width)
        padded.append([align(text, width) for text in (heading, rule, *cells)])
    return "".join(f"| {' | '.join(row)} |\n" for row in zip(*padded))


def _figure(results: Results, case: str, contender: str, placement: str) -> str:
    if error := results.cell(case, contender).error:
        return error.split(":")[0]
    time = results.time(case, contender, placement)
    return duration(time) if time else ""


def _position(results: Results, case: str, subject: str, placement: str) -> list[str]:
    own = results.time(case, subject, placement)
    floor = results.time(case, FLOOR, placement)
    rival = results.best_rival(case, subject, placement)
    empty = results.time(EMPTY_QUEUES, subject, placement) if case.split("/")[0] in BURDENED else None
    return [
        _number((own - floor) / (rival - floor) if own and floor and rival and rival > floor else None),
        _number(own / empty if own and empty else None),
    ]


def _placement_table(results: Results, placement: str, worst_first: bool) -> str:
    subjects = results.subjects()
    cases = results.cases(placement)
    if worst_first and subjects:
        first = subjects[0]
        cases.sort(
            key=lambda case: 0
            if results.cell(case, first).error
            else results.ratio(case, first, placement) or math.inf
        )
    rows = [
        ["Case", *results.contenders, *(f"{name} ratio" for name in subjects), "From floor", "Over empty"]
    ]
    for case in cases:
        rows.append(
            [
                case,
                *(_figure(results, case, name, placement) for name in results.contenders),
                *(_number(results.ratio(case, name, placement)) for name in subjects),
                *(_position(results, case, subjects[0], placement) if subjects else ["", ""]),
            ]
        )
    title = f"{results.group}, {placement} placement"
    if lines := results.cache_line.get(placement):
        title += f" (a cache line passes in {median(lines):.0f} ns)"
    return f"### {title}\n\n{_markdown(rows)}"


def _packet_table(results: Results) -> str:
    rows = [
        [case, *(_number(results.cell(case, name).packets) for name in results.contenders)]
        for case in results.cells
    ]
    if not any(any(row[1:]) for row in rows):
        return ""
    return (
        f"### {results.group}, packets for one message\n\n{_markdown([['Case', *results.contenders], *rows])}"
    )


def _errors(results: Results) -> str:
    lines = [
        f"- {case} on {name}: {cell.error}\n"
        for case, row in results.cells.items()
        for name, cell in row.items()
        if cell.error
    ]
    return f"### {results.group}, not measured\n\n{''.join(lines)}" if lines else ""


def report(groups: list[Results], worst_first: bool) -> str:
    parts = []
    for results in groups:
        parts += [_placement_table(results, placement, worst_first) for placement in results.placements()]
        parts += [_packet_table(results), _errors(results)]
    return "\n".join([*filter(None, parts), LEGEND])
