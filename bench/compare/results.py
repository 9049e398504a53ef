"""The figures of one group of contenders, and their JSON form."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from statistics import median
from typing import Optional

PLACEMENTS = ("near", "far", "remote", "any")


@dataclass
class Cell:
    """One contender in one case. Each list has an entry for every round that saw it."""

    nanoseconds: dict[str, list[float]] = field(default_factory=dict)
    packets: Optional[float] = None
    discarded_batches: int = 0
    error: str = ""


@dataclass
class Results:
    group: str
    # Every contender in the order of the columns, with its rivals.
    contenders: dict[str, list[str]]
    # By case, then by contender.
    cells: dict[str, dict[str, Cell]] = field(default_factory=dict)
    # Nanoseconds for a cache line to pass, by placement.
    cache_line: dict[str, list[float]] = field(default_factory=dict)

    def cell(self, case: str, contender: str) -> Cell:
        return self.cells.get(case, {}).get(contender, Cell())

    def time(self, case: str, contender: str, placement: str) -> Optional[float]:
        rounds = self.cell(case, contender).nanoseconds.get(placement)
        return median(rounds) if rounds else None

    def cases(self, placement: str) -> list[str]:
        return [
            case for case, row in self.cells.items() if any(placement in c.nanoseconds for c in row.values())
        ]

    def placements(self) -> list[str]:
        return [placement for placement in PLACEMENTS if self.cases(placement)]

    def subjects(self) -> list[str]:
        return [name for name, rivals in self.contenders.items() if rivals]

    def best_rival(self, case: str, subject: str, placement: str) -> Optional[float]:
        """None if a rival that can do the case was never seen in this placement: it may be the best."""
        rivals = [name for name in self.contenders[subject] if self.cell(case, name).nanoseconds]
        times = [time for name in rivals if (time := self.time(case, name, placement))]
        return min(times) if times and len(times) == len(rivals) else None

    def ratio(self, case: str, subject: str, placement: str) -> Optional[float]:
        """Above 1 where the subject is faster than its best rival."""
        own, rival = self.time(case, subject, placement), self.best_rival(case, subject, placement)
        return rival / own if own and rival else None


def save(groups: list[Results], path: Path) -> None:
    path.write_text(json.dumps([asdict(results) for results in groups], indent=1) + "\n")


def load(path: Path) -> list[Results]:
    groups = []
    for group in json.loads(path.read_text()):
        for row in group["cells"].values():
            row.update({name: Cell(**cell) for name, cell in row.items()})
        groups.append(Results(**group))
    return groups
