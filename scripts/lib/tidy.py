#!/usr/bin/python3
"""Runs clang-tidy on the given sources, many to a translation unit.

usage: tidy.py BUILD SOURCE...

Nearly all of clang-tidy's time goes on library headers, so sources with the same flags are checked as one
unit. Those that cannot share it, say because two define the same private name, move to a unit of their own.
"""

import json
import os
import re
import shlex
import subprocess
import sys
import tempfile
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

Flags = tuple[str, ...]


def meaningful_flags(command: str) -> Flags:
    joined = re.sub(r" (-isystem|-include) ", r" \1", command)
    return tuple(word for word in shlex.split(joined) if word.startswith(("-I", "-D", "-std=", "-i")))


def flags_by_source(build: Path) -> dict[Path, Flags]:
    flags: dict[Path, Flags] = {}
    for entry in json.loads((build / "compile_commands.json").read_text()):
        compiled = Path(entry["file"])
        members = [compiled]
        if compiled.parent.name == "Unity":
            members = [Path(name) for name in re.findall(r'#include "(.*)"', compiled.read_text())]
        for member in members:
            flags.setdefault(member.resolve(), meaningful_flags(entry["command"]))
    return flags


def run(command: list[str]) -> tuple[bool, str]:
    done = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, check=False)
    return done.returncode == 0, done.stdout


def check(sources: list[Path], flags: Flags) -> str:
    """Returns the findings, which are empty if there are none."""
    with tempfile.NamedTemporaryFile("w", suffix=sources[0].suffix) as unit:
        unit.writelines(f'#include "{source}"\n' for source in sources)
        unit.flush()
        if len(sources) > 1:
            compiles, errors = run(["clang", "-fsyntax-only", "-w", "-ferror-limit=0", *flags, unit.name])
            if not compiles:
                blamed = set(re.findall(r"^(.+?):\d+:\d+: error:", errors, re.MULTILINE))
                moved = [source for source in sources if str(source) in blamed]
                if len(moved) in (0, len(sources)):
                    moved = sources[len(sources) // 2:]
                kept = [source for source in sources if source not in moved]
                return check(kept, flags) + check(moved, flags)
        clean, findings = run(["clang-tidy", "--quiet", "--config-file=.clang-tidy", unit.name, "--", *flags])
        return "" if clean else findings or f"clang-tidy failed on {sources}\n"


def main() -> int:
    known = flags_by_source(Path(sys.argv[1]))
    groups: dict[Flags, list[Path]] = defaultdict(list)
    findings = ""
    for source in (Path(name).resolve() for name in sys.argv[2:]):
        if source in known:
            groups[known[source]].append(source)
        else:
            findings += f"{source}: no target compiles this file\n"

    largest_first = sorted(groups, key=lambda flags: -len(groups[flags]))
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        findings += "".join(pool.map(lambda flags: check(groups[flags], flags), largest_first))
    print(findings, end="")
    return 1 if findings else 0


if __name__ == "__main__":
    sys.exit(main())
