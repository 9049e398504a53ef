"""Runs a group case by case, with each contender in turn.

The processes of every contender live for the whole run and sleep between their turns. So the figures that are
compared are taken within a moment of each other, nearly always under one placement.
"""

import json
import os
import re
import subprocess
import sys
import time
from contextlib import ExitStack
from dataclasses import dataclass
from typing import IO, Any

from .contenders import FLOOR, Contender
from .results import PLACEMENTS, Cell, Results


@dataclass(frozen=True)
class Plan:
    cases: str
    rounds: int
    # For every benchmark program.
    options: list[str]
    count_packets: bool


class Driver:
    """One contender's benchmark program, which runs the cases that it is asked for."""

    def __init__(self, contender: Contender, plan: Plan, log: IO[str], stack: ExitStack) -> None:
        self.name = contender.name
        environment = {**os.environ, **contender.environment}
        listing = subprocess.check_output(
            [*contender.command, "--benchmark_list_tests"], env=environment, text=True
        )
        names = ["/".join(line.split("/")[:2]) for line in listing.split()]
        self.cases = [
            name for name in names if re.search(plan.cases, name) and re.search(contender.cases, name)
        ]
        self._process = stack.enter_context(
            subprocess.Popen(
                [*contender.command, *plan.options, "--serve"],
                env=environment,
                text=True,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
            )
        )

    def run(self, case: str) -> dict[str, Any]:
        """Returns Google Benchmark's record of the case."""
        assert self._process.stdin and self._process.stdout
        print(f"^{case}/", file=self._process.stdin, flush=True)
        document = ""
        for line in self._process.stdout:
            document += line
            if line == "}\n":
                record: dict[str, Any] = json.loads(document)["benchmarks"][0]
                return record
        raise ChildProcessError(f"the benchmark of {self.name} ended")


class Progress:
    """A line that is rewritten on a terminal; otherwise one line a round."""

    def __init__(self, group: str, rounds: int, cases: int) -> None:
        self._group, self._rounds, self._cases = group, rounds, cases
        self._start = time.monotonic()
        self._live = sys.stderr.isatty()

    def turn(self, round_index: int, case_index: int, what: str) -> None:
        if self._live:
            self._show(
                f"round {round_index + 1}/{self._rounds}, case {case_index + 1}/{self._cases}: {what}", end=""
            )

    def say(self, text: str) -> None:
        self._show(text, end="\n")

    def _show(self, text: str, end: str) -> None:
        erase = "\r\x1b[K" if self._live else ""
        print(
            f"{erase}[{time.monotonic() - self._start:4.0f} s] {self._group}: {text}",
            end=end,
            file=sys.stderr,
            flush=True,
        )


def packets_sent() -> int:
    """By all Soft-RoCE devices of this host, acknowledgements included."""
    ports = json.loads(subprocess.check_output(["rdma", "-j", "stat", "show"]))
    return sum(port.get("sent_pkts", 0) for port in ports)


def take_turn(driver: Driver, case: str, results: Results, count_packets: bool) -> Cell:
    cell = results.cells[case].setdefault(driver.name, Cell())
    record = driver.run(case)
    if record.get("error_occurred"):
        # A failure in one round voids the figures of the others.
        cell = results.cells[case][driver.name] = Cell(error=record["error_message"])
        return cell
    if count_packets and cell.packets is None:
        # In a second run, whose endpoints are already connected.
        before = packets_sent()
        if operations := driver.run(case).get("operations"):
            cell.packets = (packets_sent() - before) / operations
    cell.discarded_batches += int(record["discarded"])
    for placement in PLACEMENTS:
        if nanoseconds := record.get(f"{placement}_ns"):
            cell.nanoseconds.setdefault(placement, []).append(nanoseconds)
        if line := record.get(f"{placement}_line"):
            results.cache_line.setdefault(placement, []).append(line)
    return cell


def run_group(group: str, contenders: list[Contender], plan: Plan, log: IO[str]) -> Results:
    results = Results(group, {contender.name: list(contender.rivals) for contender in contenders})
    with ExitStack() as stack:
        drivers = [Driver(contender, plan, log, stack) for contender in contenders]
        # The floor knows every case, also those that this group's interface cannot express.
        deciding = [driver for driver in drivers if driver.name != FLOOR] or drivers
        results.cells = {case: {} for driver in deciding for case in driver.cases}
        progress = Progress(group, plan.rounds, len(results.cells))
        for round_index in range(plan.rounds):
            for case_index, case in enumerate(results.cells):
                for driver in reversed(drivers) if round_index % 2 else drivers:
                    if case not in driver.cases or results.cell(case, driver.name).error:
                        continue
                    progress.turn(round_index, case_index, f"{case} on {driver.name}")
                    if error := take_turn(driver, case, results, plan.count_packets).error:
                        progress.say(f"{case} on {driver.name}: {error}")
            progress.say(f"round {round_index + 1} of {plan.rounds} done")
    return results
