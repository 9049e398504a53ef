#!/usr/bin/python3
"""Holds the plug-in to its costs. Instruction counts repeat, so this is no timed test.

usage: count_instructions.py budget PROGRAM     the per-message path on verbs
       count_instructions.py scaling PROGRAM    work that must not grow with the size of the job
"""

import re
import subprocess
import sys
import tempfile
from pathlib import Path

MESSAGES = 12800
BUDGETS = {"send": 150, "receive": 250}
SMALL_JOB, LARGE_JOB = 1000, 100_000


def profile(program: str, side: str, messages: int) -> tuple[int, int, list[int]]:
    """Returns the plug-in's instructions, the main thread's system calls, and what the test double counted."""
    with tempfile.TemporaryDirectory() as folder:
        device = subprocess.check_output(
            ["valgrind", "--quiet", "--tool=callgrind", "--collect-atstart=no", "--collect-systime=yes",
             "--separate-threads=yes", "--compress-strings=no", f"--callgrind-out-file={folder}/out",
             program, side, str(messages)], text=True)
        report = Path(folder, "out.1-01").read_text()
    # callgrind_annotate would merge the functions of different libraries that share a name.
    own_costs = re.sub(r"^calls=.*\n.*\n", "", report, flags=re.MULTILINE)
    plug_in = "".join(re.findall(r"^ob=\S*libweft-fi\.so$(.*?)(?=^ob=|^totals:)", own_costs, re.MULTILINE | re.DOTALL))
    instructions = sum(map(int, re.findall(r"^[-+*\d]\S* (\d+)", plug_in, re.MULTILINE)))
    (calls,) = re.findall(r"^summary: \d+ ?(\d*)", report, re.MULTILINE)
    return instructions, int(calls or 0), [int(count) for count in device.split()]


def measure(program: str, side: str) -> list[str]:
    """Prints one side's figures, and returns what is wrong with them."""
    total, calls, (requests, signalled, kernel_calls) = profile(program, side, MESSAGES)
    instructions = total / MESSAGES
    print(f"{side}: {instructions:.1f} instructions, {requests / MESSAGES:.3f} work requests, "
          f"{signalled / MESSAGES:.4f} signalled")

    checks = {
        f"{side} is not within {BUDGETS[side]} instructions": 0 < instructions <= BUDGETS[side],
        # The few beyond return credit.
        "a message is not one work request": MESSAGES <= requests <= MESSAGES * 1.001,
        "more than one request in 32 is signalled": signalled * 32 <= requests + 32,
        # Timed work, such as a keepalive, can fall into the run.
        f"{side} makes system calls": kernel_calls + calls < MESSAGES / 200,
    }
    return [fault for fault, holds in checks.items() if not holds]


def compare_sizes(program: str, work: str) -> list[str]:
    """The program prints how many operations it counted."""
    runs = [profile(program, work, size) for size in (SMALL_JOB, LARGE_JOB)]
    small, large = (instructions / operations for instructions, _, (operations,) in runs)
    print(f"{work}: {small:.1f} instructions among {SMALL_JOB}, {large:.1f} among {LARGE_JOB}")
    return [] if 0 < large <= 1.5 * small else [f"{work} costs more in a larger job"]


if __name__ == "__main__":
    modes = {"budget": (measure, [*BUDGETS]), "scaling": (compare_sizes, ["poll", "match", "insert"])}
    check, subjects = modes[sys.argv[1]]
    sys.exit("\n".join(fault for subject in subjects for fault in check(sys.argv[2], subject)) or None)
