#!/usr/bin/python3
"""Prints the Ninja targets that the tests with one label need, so that a sanitizer build makes no others.

usage: test_targets.py BUILD LABEL

A test needs each program or library that its command or environment names, and each shared library in a
directory that they name. ctest cannot be asked: it does not show a command until that has been built.
"""

import re
import subprocess
import sys
from pathlib import Path


def named_paths(build: Path, label: str) -> set[Path]:
    paths: set[Path] = set()
    for listing in build.rglob("CTestTestfile.cmake"):
        for test in listing.read_text().split("add_test(")[1:]:
            labels = re.search(r' LABELS "(.*?)"', test)
            if labels and label in labels[1].split(";"):
                test = re.sub(r'WORKING_DIRECTORY ".*?"', "", test)
                paths.update(map(Path, re.findall(re.escape(f"{build}/") + r'([^";:\s\\]+)', test)))
    return paths


def main() -> int:
    build, label = Path(sys.argv[1]).resolve(), sys.argv[2]
    paths = named_paths(build, label)
    listing = subprocess.check_output(["ninja", "-C", str(build), "-t", "targets", "all"], text=True)
    rules = (line.rpartition(": ") for line in listing.splitlines())
    outputs = [Path(output) for output, _, rule in rules if rule != "phony"]
    needed = [path for path in outputs if path in paths or (".so" in path.suffixes and path.parent in paths)]
    if not needed:
        sys.exit(f"no test labelled {label} names anything that is built in {build}")
    print(*needed, sep="\n")
    return 0


if __name__ == "__main__":
    sys.exit(main())
